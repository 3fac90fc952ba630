#include "render/spectrogram.h"

#include <float.h>
#include <stdlib.h>

#include "base/list.h"
#include "render/colour_scale.h"
#include "render/layout.h"
#include "render/ruler.h"

enum { WIDTH = 900, HEIGHT = 400, MOST_SPECTRA = 4096, MOST_VALUES = 1 << 24, RANGE_DB = 40 };
enum { FLOOR_DB = -400 }; /* Levels count from here, so that the strongest is the largest. */

struct sono_spectrogram {
    sono_format decibels; /* the format, as it is drawn */
    const sono_style *style;
    sono_rectangle box;
    size_t n_bins, capacity, n_added;
    double times_s[MOST_SPECTRA]; /* a ring, as `powers` is */
    sono_footprint rows[HEIGHT];
    float pixels[HEIGHT][WIDTH];
    float *column, *powers;
};

sono_status sono_spectrogram_create(sono_spectrogram **out, sono_rectangle *whole,
                                    const sono_format *format, const sono_style *style,
                                    sono_error *err)
{
    sono_spectrogram *s = *out = calloc(1, sizeof *s);
    if (!s)
        return sono_fail_memory(err);
    const sono_frame_axis *velocity = format->axes;
    s->decibels = *format;
    sono_format_set_quantity(&s->decibels, SONO_DECIBELS);
    s->decibels.range_db = RANGE_DB;
    s->decibels.of_power = true;
    s->style = style;
    s->n_bins = velocity->length;
    s->capacity = SONO_MIN(sono_ceil_div(MOST_VALUES, s->n_bins), (size_t)MOST_SPECTRA);
    *whole = s->box = (sono_rectangle){0, 0, WIDTH, HEIGHT};
    if (!style->bare) {
        s->box = (sono_rectangle){SONO_MARGIN_LEFT, SONO_MARGIN_TOP, WIDTH, HEIGHT};
        whole->width += SONO_MARGIN_LEFT + SONO_MARGIN_RIGHT;
        whole->height += SONO_MARGIN_TOP + SONO_MARGIN_BOTTOM;
    }
    sono_resample_plan(s->rows, HEIGHT, s->n_bins, velocity->first < velocity->last);
    s->column = calloc(s->n_bins, sizeof *s->column);
    s->powers = calloc(s->capacity * s->n_bins, sizeof *s->powers);
    return s->column && s->powers ? SONO_OK : sono_fail_memory(err);
}

void sono_spectrogram_destroy(sono_spectrogram **spectrogram)
{
    if (!*spectrogram)
        return;
    free((*spectrogram)->column);
    free((*spectrogram)->powers);
    free(*spectrogram);
    *spectrogram = NULL;
}

static double time_of(const sono_spectrogram *s, size_t i) { return s->times_s[i % s->capacity]; }

void sono_spectrogram_add(sono_spectrogram *s, const float *powers, double time_s)
{
    if (s->n_added && time_s < time_of(s, s->n_added - 1))
        s->n_added = 0;
    else if (s->n_added && time_s == time_of(s, s->n_added - 1))
        s->n_added--;
    size_t slot = s->n_added++ % s->capacity;
    s->times_s[slot] = time_s;
    memcpy(s->powers + slot * s->n_bins, powers, s->n_bins * sizeof *powers);
}

/* A spectrum covers the step that most of them are apart, so a pause stays empty. */
static double find_step_s(const sono_spectrogram *s, size_t first)
{
    double steps_s[MOST_SPECTRA];
    size_t n = s->n_added - first - 1;
    for (size_t i = 0; i < n; i++)
        steps_s[i] = time_of(s, first + i + 1) - time_of(s, first + i);
    sono_sort_doubles(steps_s, n);
    return n ? steps_s[(n - 1) / 2] : 0;
}

/* Shows the strongest of the spectra from `first` to before `end`. Returns their peak power. */
static float fill_column(sono_spectrogram *s, int x, size_t first, size_t end)
{
    float peak = 0;
    for (size_t bin = 0; bin < s->n_bins; bin++) {
        float power = NAN;
        for (size_t i = first; i < end; i++)
            power = sono_stronger(power, s->powers[i % s->capacity * s->n_bins + bin]);
        s->column[bin] = 10 * log10f(isnan(power) ? power : fmaxf(power, FLT_MIN)) - FLOOR_DB;
        peak = fmaxf(peak, power);
    }
    for (int y = 0; y < HEIGHT; y++)
        sono_resample(&s->pixels[y][x], s->column, 1, s->rows[y], INFINITY);
    return peak;
}

static void draw_axes(const sono_spectrogram *s, sono_canvas *canvas, double begin_s, double end_s)
{
    const sono_frame_axis *v = s->decibels.axes;
    double half_step = 0.5 * fabs(sono_axis_step(&(sono_axis){v->first, v->last, v->length}));
    double top = fmax(v->first, v->last) + half_step, bottom = fmin(v->first, v->last) - half_step;
    double per_unit = fmax(top, -bottom) < 0.1 ? 1000 : 1;
    sono_canvas_frame(canvas, s->box);
    sono_ruler_draw_axis(canvas, s->box, SONO_SIDE_BOTTOM, begin_s, end_s, "time (s)");
    sono_ruler_draw_axis(canvas, s->box, SONO_SIDE_LEFT, per_unit * top, per_unit * bottom,
                         per_unit > 1 ? "velocity towards probe (mm/s)"
                                      : "velocity towards probe (m/s)");
}

void sono_spectrogram_draw(sono_spectrogram *s, sono_canvas *canvas)
{
    const double slack = 0.2, long_ago_s = 1e6;
    size_t first = s->n_added - SONO_MIN(s->n_added, s->capacity), end = first;
    double step_s = find_step_s(s, first), reach_s = (0.5 + slack) * step_s;
    double begin_s = time_of(s, first) - step_s / 2,
           end_s = time_of(s, s->n_added - 1) + step_s / 2;
    double pixel_s = (end_s - begin_s) / WIDTH;
    /* A clock that counts from long ago would make numbers too long to read. */
    double zero_s = fabs(begin_s) > long_ago_s ? time_of(s, first) : 0;
    float peak = 0;
    for (int x = 0; x < WIDTH; x++) {
        double at_s = begin_s + (x + 0.5) * pixel_s;
        size_t from = end;
        while (end < s->n_added && time_of(s, end) <= at_s + pixel_s / 2)
            end++;
        size_t before = end > first ? end - 1 : first, after = SONO_MIN(end, s->n_added - 1);
        size_t nearest = at_s - time_of(s, before) <= time_of(s, after) - at_s ? before : after;
        bool is_near = fabs(time_of(s, nearest) - at_s) <= reach_s;
        peak = fmaxf(peak, from < end ? fill_column(s, x, from, end)
                                      : fill_column(s, x, nearest, nearest + is_near));
    }
    sono_colour_scale scale;
    sono_colour_scale_choose(&scale, &s->decibels, s->style, (sono_scaled){.level = peak});
    float peak_db = 10 * log10f(peak > 0 ? peak : 1) - FLOOR_DB;
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            s->pixels[y][x] -= peak_db + scale.sampling.nothing;
    if (!s->style->bare) {
        draw_axes(s, canvas, begin_s - zero_s, end_s - zero_s);
        sono_colour_scale_draw_bar(
            &scale, canvas,
            (sono_rectangle){s->box.x + WIDTH + SONO_BAR_GAP, s->box.y, SONO_BAR_WIDTH, HEIGHT});
    }
    sono_colour_scale_paint(&scale, canvas, s->box, s->pixels[0]);
}
