#include "render/colour_scale.h"

#include <stdio.h>
#include <string.h>

#include "render/ruler.h"

/* The viewer's are the same (tools/viewer/page/palettes.js). */
static const uint32_t grey[] = {0x000000, 0xffffff};
static const uint32_t hot[] = {0x000000, 0x8c0a00, 0xf04800, 0xffc020, 0xffffe0};
static const uint32_t blue_red[] = {0x90f0ff, 0x2090ff, 0x1038d0, 0x000000,
                                    0xd01408, 0xff7010, 0xffe060};

/* Interpolates the shades evenly between the stops. */
static void ramp(sono_colour_scale *s, const uint32_t *stops, size_t n_stops)
{
    for (size_t shade = 0; shade < SONO_N_SHADES; shade++) {
        double place = (double)(shade * (n_stops - 1)) / (SONO_N_SHADES - 1);
        size_t below = SONO_MIN((size_t)place, n_stops - 2);
        for (int part = 0; part < 3; part++) {
            double from = stops[below] >> (16 - 8 * part) & 255;
            double to = stops[below + 1] >> (16 - 8 * part) & 255;
            s->colours[shade][part] = (uint8_t)lround(from + (place - (double)below) * (to - from));
        }
    }
}

bool sono_format_has_flow(const sono_format *f)
{
    return sono_format_is_overlay(f) || sono_format_holds(f, SONO_VELOCITY) ||
           sono_format_is_power(f);
}

static void choose_velocity(sono_colour_scale *s, double nyquist_m_per_s, double fastest_m_per_s)
{
    bool is_slow = fastest_m_per_s < 0.1;
    s->is_velocity = true;
    s->low = (float)-fastest_m_per_s;
    s->high = (float)fastest_m_per_s;
    /* Blending across the point where a velocity aliases would show blood at rest. */
    s->sampling.jump = (float)nyquist_m_per_s;
    s->bar_per_unit = is_slow ? 1000 : 1;
    snprintf(s->title, sizeof s->title, "velocity (%s)", is_slow ? "mm/s" : "m/s");
    ramp(s, blue_red, SONO_COUNT(blue_red));
}

static void choose_decibels(sono_colour_scale *s, const char *name, double range_db, double level)
{
    s->low = s->sampling.nothing = (float)-range_db;
    snprintf(s->title, sizeof s->title, isnan(level) ? "%s (dB)" : "%s (dB), 0 dB = %.4g", name,
             level);
}

static void choose_linear(sono_colour_scale *s, const sono_format *f, float peak, bool has_negative)
{
    bool is_signal = sono_format_holds(f, SONO_SIGNAL);
    s->high = peak > 0 ? peak : 1;
    s->low = is_signal || has_negative ? -s->high : 0;
    s->has_long_numbers = true;
    if (sono_format_holds(f, SONO_POWER))
        snprintf(s->title, sizeof s->title, "power (%s)",
                 *f->unit ? f->unit : "input units squared");
    else if (is_signal || sono_format_holds(f, SONO_MAGNITUDE))
        snprintf(s->title, sizeof s->title, "amplitude (%s)", *f->unit ? f->unit : "input units");
    else
        snprintf(s->title, sizeof s->title, *f->unit ? "%s (%s)" : "%s", f->quantity, f->unit);
}

bool sono_colour_scale_choose(sono_colour_scale *out, const sono_format *format, size_t plane,
                              const float *values, float level, double fastest_m_per_s)
{
    bool may_have_gaps = plane == 1 || sono_format_holds(format, SONO_VELOCITY);
    bool is_sound = true, has_negative = false;
    float peak = 0;
    for (size_t i = 0, n = sono_grid_size(&format->grid); i < n; i++) {
        is_sound &= isfinite(values[i]) || (may_have_gaps && isnan(values[i]));
        peak = SONO_MAX(peak, fabsf(values[i]));
        has_negative |= values[i] < 0;
    }
    *out = (sono_colour_scale){.sampling.jump = INFINITY, .bar_per_unit = 1};
    if (sono_format_is_overlay(format) && plane == 0) {
        choose_decibels(out, "echo", format->range_db, NAN);
        ramp(out, grey, SONO_COUNT(grey));
    } else if (sono_format_holds(format, SONO_POWER_OVERLAY)) {
        /* This scale has no black, which could not be told from the B-mode image's. */
        choose_decibels(out, "power Doppler", format->flow_range_db, NAN);
        ramp(out, hot + 1, SONO_COUNT(hot) - 1);
    } else if (sono_format_has_velocity(format)) {
        choose_velocity(out, format->nyquist_m_per_s, fastest_m_per_s);
    } else {
        bool is_power = sono_format_has_flow(format);
        if (sono_format_holds(format, SONO_DECIBELS))
            choose_decibels(out, is_power ? "power" : "level", format->range_db, level);
        else
            choose_linear(out, format, peak, has_negative);
        ramp(out, is_power ? hot : grey, is_power ? SONO_COUNT(hot) : SONO_COUNT(grey));
    }
    return is_sound;
}

static void put(uint8_t *pixel, const uint8_t colour[3], bool in_colour)
{
    if (in_colour)
        memcpy(pixel, colour, 3);
    else
        *pixel = colour[0];
}

void sono_colour_scale_paint(const sono_colour_scale *scale, sono_canvas *canvas,
                             sono_rectangle box, const float *projected)
{
    const double last = SONO_N_SHADES - 1, per_unit = last / ((double)scale->high - scale->low);
    double offset = (double)scale->sampling.nothing - scale->low;
    int n_parts = sono_canvas_n_parts(canvas);
    for (int y = 0; y < box.height; y++) {
        uint8_t *pixel = sono_canvas_pixel(canvas, box.x, box.y + y);
        for (int x = 0; x < box.width; x++, pixel += n_parts) {
            double shade = (*projected++ + offset) * per_unit + 0.5;
            if (!isnan(shade))
                put(pixel, scale->colours[shade > 0 ? (int)SONO_MIN(shade, last) : 0], n_parts > 1);
        }
    }
}

void sono_colour_scale_draw_bar(const sono_colour_scale *scale, sono_canvas *canvas,
                                sono_rectangle box)
{
    enum { LAST = SONO_N_SHADES - 1, CAPTION_GAP = 18 };
    for (int y = 0; y < box.height; y++)
        for (int x = 0; x < box.width; x++)
            put(sono_canvas_pixel(canvas, box.x + x, box.y + y),
                scale->colours[LAST - LAST * y / (box.height - 1)],
                sono_canvas_n_parts(canvas) > 1);
    sono_ruler_draw(canvas, box, SONO_SIDE_RIGHT, scale->high * scale->bar_per_unit,
                    scale->low * scale->bar_per_unit);
    int title_x = scale->has_long_numbers ? 108 : scale->is_velocity ? 88 : 76;
    sono_canvas_text_upwards(canvas, box.x + title_x, box.y + box.height / 2, scale->title,
                             SONO_GREY_LABEL);
    if (!scale->is_velocity)
        return;
    sono_canvas_text(canvas, box.x, box.y - CAPTION_GAP, SONO_ALIGN_LEFT, "towards probe",
                     SONO_GREY_LABEL);
    sono_canvas_text(canvas, box.x, box.y + box.height + CAPTION_GAP, SONO_ALIGN_LEFT, "away",
                     SONO_GREY_LABEL);
}
