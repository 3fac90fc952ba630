/* density: the map of all the run's bubbles so far, on a grid much finer than the images'. */
#include <stdlib.h>

#include "kernels/track/tracker.h"
#include "model/keys.h"
#include "stages/beamform/coverage.h"
#include "stages/list.h"
#include "stages/ulm/bubbles.h"

enum { COUNT, SPEED };
static const char *const quantities[] = {"count", "speed", NULL};

/* A float32 would stop growing in a long run. */
typedef struct {
    double weight, weighted_speed;
} pixel_sums;

typedef struct {
    const cJSON *grid;
    int quantity;
    bool interpolate;

    sono_grid pixels;
    double first_m[3], per_m[3]; /* along x, y and z; per_m is 0 for an axis of one pixel */
    bool has_tracks;
    pixel_sums *sums;
    float *map;
    uint64_t run, next_sequence; /* of bubbles, which come again where ensembles overlap */
} density;

static const sono_option options[] = {
    {SONO_OPTION(density, grid), .json_types = "object",
     .help = "x_m, y_m and z_m, each [first, last, count]; an axis that is left out covers the "
             "images in steps of a tenth of a wavelength"},
    {SONO_OPTION(density, quantity), .choices = quantities,
     .help = "the number of bubbles seen in each pixel, or their mean speed"},
    {SONO_OPTION(density, interpolate),
     .help = "draw each track as a line, so that count is the number of bubbles that crossed a "
             "pixel, whatever their speed"},
    {0},
};

static sono_axis span(double first_m, double last_m, double step_m)
{
    double n_steps = fmin(ceil((last_m - first_m) / step_m - 1e-6), SONO_MAX_AXIS - 1);
    return n_steps < 1 ? (sono_axis){first_m, first_m, 1}
                       : (sono_axis){first_m, last_m, 1 + (size_t)n_steps};
}

/* Each buffer holds a whole map, so the default grid of a large volume is coarser. */
static sono_status choose_grid(density *d, sono_stage *stage, const sono_format *in,
                               sono_error *err)
{
    const double most_pixels = 1 << 25;
    const sono_point low = in->region_m.low_m, high = in->region_m.high_m;
    double wavelength_m;
    SONO_TRY(sono_bubbles_wavelength(&wavelength_m, in, err));
    double step_m = wavelength_m / 10;
    sono_grid whole = {0};
    for (;; step_m *= 1.02) {
        whole.x = span(low.x, high.x, step_m);
        whole.y = span(low.y, high.y, step_m);
        whole.z = span(low.z, high.z, step_m);
        if ((double)whole.x.count * (double)whole.y.count * (double)whole.z.count <= most_pixels)
            break;
    }
    d->pixels = whole;
    if (d->grid)
        SONO_TRY(sono_grid_parse_over(&d->pixels, d->grid, &whole, err));
    if (d->pixels.kind != SONO_GRID_CARTESIAN)
        return sono_refuse(err, "grid", "a map's is x_m, z_m and perhaps y_m");
    if (step_m > wavelength_m / 10 && sono_grid_is_partial(d->grid))
        sono_stage_warn(stage,
                        "grid: a tenth of a wavelength would take over %.0f million pixels, so the "
                        "default has steps of %.2g wavelengths; give a grid for finer ones",
                        1e-6 * most_pixels, step_m / wavelength_m);
    return SONO_OK;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    density *d = state;
    const density *first = sono_stage_first_state(stage);
    d->has_tracks = sono_format_is_bubbles(in, true);
    if (!d->has_tracks && !sono_format_is_bubbles(in, false))
        return sono_stage_refuse_input(stage, "density needs the table of track or localize", err);
    if (!d->has_tracks && (d->quantity == SPEED || d->interpolate))
        return sono_refuse(err, d->interpolate ? "interpolate" : "quantity",
                           "needs the bubbles' velocities; put track before this stage");
    if (d->interpolate && !in->frame_rate_hz)
        return sono_refuse(err, "interpolate", "needs the frame rate, which the table lacks");
    if (first)
        d->pixels = first->pixels;
    else
        SONO_TRY(choose_grid(d, stage, in, err));
    const sono_axis *axes[3] = {&d->pixels.x, &d->pixels.y, &d->pixels.z};
    for (int a = 0; a < 3; a++) {
        d->first_m[a] = axes[a]->first;
        d->per_m[a] = axes[a]->count > 1 ? 1 / sono_axis_step(axes[a]) : 0;
    }
    char text[128];
    sono_stage_note(stage, "%s", sono_grid_text(text, sizeof text, &d->pixels));
    sono_stage_declare_source_lead_in(stage, SONO_WHOLE_RUN);
    sono_format_clear(out);
    out->grid = d->pixels;
    sono_format_set_quantity(out, quantities[d->quantity]);
    return sono_unit_copy(out->unit, d->quantity == SPEED ? "m/s" : NULL, "unit", err);
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    const density *d = state;
    (void)err;
    sono_stage_declare_memory(stage, SONO_HOST,
                              sono_grid_size(&d->pixels) * (sizeof *d->sums + sizeof *d->map));
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    density *d = state;
    if (sono_stage_first_state(stage))
        return SONO_OK;
    d->sums = calloc(sono_grid_size(&d->pixels), sizeof *d->sums);
    d->map = calloc(sono_grid_size(&d->pixels), sizeof *d->map);
    return d->sums && d->map ? SONO_OK : sono_fail_memory(err);
}

/* `at` counts pixels. An axis of one pixel takes everything, so a plane is a projection. */
static void deposit(density *d, const double at[3], double weight, double speed)
{
    const size_t counts[3] = {d->pixels.x.count, d->pixels.y.count, d->pixels.z.count};
    size_t pixel = 0;
    for (int a = 2; a >= 0; a--) {
        if (!(at[a] + 0.5 >= 0 && at[a] + 0.5 < (double)counts[a]))
            return;
        pixel = pixel * counts[a] + (size_t)(at[a] + 0.5);
    }
    pixel_sums *sums = &d->sums[pixel];
    sums->weight += weight;
    sums->weighted_speed += weight * speed;
    d->map[pixel] =
        (float)(d->quantity == SPEED ? sums->weighted_speed / sums->weight : sums->weight);
}

/* The line that a bubble draws from half a frame before its image to half a frame after. A pixel
 * gets the length of the line within it, so one that is crossed straight gets 1. */
static void draw_line(density *d, const double at[3], const double velocity[3], double speed,
                      double frame_rate_hz)
{
    const double most_steps = 4096;
    double move[3];
    for (int a = 0; a < 3; a++)
        move[a] = velocity[a] * d->per_m[a] / frame_rate_hz;
    const double length = sono_length((sono_point){move[0], move[1], move[2]});
    const int n = length > 0 ? (int)SONO_MIN(length + 1, most_steps) : 0;
    for (int i = 0; i < n; i++) {
        const double share = (i + 0.5) / n - 0.5;
        deposit(d,
                (const double[]){at[0] + share * move[0], at[1] + share * move[1],
                                 at[2] + share * move[2]},
                length / n, speed);
    }
}

static void add_row(density *d, const sono_bubble *b, double frame_rate_hz)
{
    double at[3] = {b->x_m, b->y_m, b->z_m};
    for (int a = 0; a < 3; a++)
        at[a] = (at[a] - d->first_m[a]) * d->per_m[a];
    if (!d->has_tracks) {
        if (b->sequence >= d->next_sequence)
            deposit(d, at, 1, 0);
        return;
    }
    const sono_track_point *p = (const sono_track_point *)b;
    const double v[3] = {p->vx_m_per_s, p->vy_m_per_s, p->vz_m_per_s};
    const double speed = sono_length((sono_point){v[0], v[1], v[2]});
    if (d->interpolate)
        draw_line(d, at, v, speed, frame_rate_hz);
    else
        deposit(d, at, 1, speed);
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    density *d = state;
    const sono_format *format = work->in.format;
    (void)err;
    for (size_t i = 0; i < work->in.n_frames; i++) {
        const sono_frames in = sono_frames_part(&work->in, i, 1);
        if (work->positions[i].run != d->run)
            d->next_sequence = 0;
        for (size_t row = 0, n = sono_table_n_rows(format, in.data); row < n; row++)
            add_row(d, (const void *)((const char *)in.data + row * format->row_bytes),
                    format->frame_rate_hz);
        d->run = work->positions[i].run;
        d->next_sequence = in.stamps->sequence + 1;
        sono_threads_copy(sono_stage_threads(stage), sono_frames_part(&work->out, i, 1).data,
                          d->map, sono_format_bytes(work->out.format));
    }
    return SONO_OK;
}

static void release(void *state)
{
    density *d = state;
    sono_grid_destroy(&d->pixels);
    free(d->sums);
    free(d->map);
}

const sono_stage_class sono_stage_density = {
    .name = "density",
    .help = "The map of the run's bubbles so far: their number or their mean speed in each pixel",
    .state_bytes = sizeof(density),
    .options = options,
    .size_key = "grid",
    .placement = SONO_ON_HOST,
    .has_memory = true,
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .process = process,
    .release = release,
};
