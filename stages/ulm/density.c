/* density: the map of all the run's bubbles so far, on a grid much finer than the images'. */
#include <stdlib.h>

#include "kernels/track/tracker.h"
#include "model/keys.h"
#include "stages/beamform/coverage.h"
#include "stages/list.h"
#include "stages/ulm/bubbles.h"

enum { MOST_SMOOTHED_FRAMES = 8 };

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
    double wavelength_m;
    double first_m[3], per_m[3]; /* along x, y and z; per_m is 0 for an axis of one pixel */
    bool has_tracks;
    pixel_sums *sums;
    float *map;
    uint64_t run, next_sequence; /* of bubbles, which come again where ensembles overlap */
} density;

static const sono_option options[] = {
    {SONO_OPTION(density, grid), .json_types = "object",
     .help = "x_m, y_m and z_m, each [first, last, count]; an axis that is left out covers the "
             "images in steps of a tenth of a wavelength\n"
             "\"y_m\": [0, 0, 1] projects a volume. The default is coarsened, with a warning, to "
             "stay within 2^25 pixels."},
    {SONO_OPTION(density, quantity), .choices = quantities,
     .help = "the number of bubbles seen in each pixel, or their mean speed"},
    {SONO_OPTION(density, interpolate),
     .help = "draw each track as a smooth line, so that count is the number of bubbles that "
             "crossed a pixel, whatever their speed\n"
             "It smooths each track over a wavelength in both directions."},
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
    const double wavelength_m = d->wavelength_m;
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
    SONO_TRY(sono_bubbles_wavelength(&d->wavelength_m, in, err));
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

/* An axis of one pixel takes everything, so a plane is a projection. */
static void deposit(density *d, sono_point at_m, double weight, double speed)
{
    const size_t counts[3] = {d->pixels.x.count, d->pixels.y.count, d->pixels.z.count};
    const double along_m[3] = {at_m.x, at_m.y, at_m.z};
    size_t pixel = 0;
    for (int a = 2; a >= 0; a--) {
        const double index = (along_m[a] - d->first_m[a]) * d->per_m[a] + 0.5;
        if (!(index >= 0 && index < (double)counts[a]))
            return;
        pixel = pixel * counts[a] + (size_t)index;
    }
    pixel_sums *sums = &d->sums[pixel];
    sums->weight += weight;
    sums->weighted_speed += weight * speed;
    d->map[pixel] =
        (float)(d->quantity == SPEED ? sums->weighted_speed / sums->weight : sums->weight);
}

/* The line that a bubble draws from half a frame before its image to half a frame after. A pixel
 * gets the length of the line within it, so one that is crossed straight gets 1. */
static void draw_line(density *d, sono_point middle_m, sono_point move_m, double speed)
{
    const double most_steps = 4096;
    const double length = sono_length(
        (sono_point){move_m.x * d->per_m[0], move_m.y * d->per_m[1], move_m.z * d->per_m[2]});
    const int n = length > 0 ? (int)SONO_MIN(length + 1, most_steps) : 0;
    for (int i = 0; i < n; i++)
        deposit(d, sono_step(middle_m, (i + 0.5) / n - 0.5, move_m), length / n, speed);
}

static sono_point place_of(const sono_bubble *b) { return (sono_point){b->x_m, b->y_m, b->z_m}; }

static sono_point velocity_of(const sono_track_point *p)
{
    return (sono_point){p->vx_m_per_s, p->vy_m_per_s, p->vz_m_per_s};
}

/* The mean of the places that a track's points within a wavelength give for point i, when each is
 * moved along to that time. A longer stretch would cut the vessel's bends. */
static sono_point smooth(const sono_track_point *points, size_t n, size_t i, double reach_frames,
                         double frame_rate_hz)
{
    const sono_track_point *own = &points[i];
    const uint64_t reach =
        reach_frames < MOST_SMOOTHED_FRAMES ? (uint64_t)reach_frames : MOST_SMOOTHED_FRAMES;
    sono_point sum_m = {0, 0, 0};
    double n_points = 0, sum_frames = 0;
    for (size_t k = i - SONO_MIN(i, reach); k < SONO_MIN(i + reach + 1, n); k++) {
        const sono_bubble *b = &points[k].bubble;
        if (points[k].track != own->track || b->sequence + reach - own->bubble.sequence > 2 * reach)
            continue;
        sum_m = (sono_point){sum_m.x + b->x_m, sum_m.y + b->y_m, sum_m.z + b->z_m};
        sum_frames += (double)(int64_t)(b->sequence - own->bubble.sequence);
        n_points++;
    }
    sum_m = sono_step(sum_m, -sum_frames / frame_rate_hz, velocity_of(own));
    return sono_step((sono_point){0, 0, 0}, 1 / n_points, sum_m);
}

static void add_table(density *d, const sono_frames *table)
{
    const double rate_hz = table->format->frame_rate_hz;
    const size_t n = sono_table_n_rows(table->format, table->data);
    const sono_bubble *bubbles = table->data;
    const sono_track_point *points = table->data;
    for (size_t i = 0; i < n && !d->has_tracks; i++)
        if (bubbles[i].sequence >= d->next_sequence)
            deposit(d, place_of(&bubbles[i]), 1, 0);
    for (size_t i = 0; i < n && d->has_tracks; i++) {
        const sono_point velocity = velocity_of(&points[i]);
        const double speed = sono_length(velocity);
        if (d->interpolate)
            draw_line(d, smooth(points, n, i, d->wavelength_m * rate_hz / speed, rate_hz),
                      sono_step((sono_point){0, 0, 0}, 1 / rate_hz, velocity), speed);
        else
            deposit(d, place_of(&points[i].bubble), 1, speed);
    }
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    density *d = state;
    (void)err;
    for (size_t i = 0; i < work->in.n_frames; i++) {
        const sono_frames in = sono_frames_part(&work->in, i, 1);
        if (work->positions[i].run != d->run)
            d->next_sequence = 0;
        add_table(d, &in);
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
    .help = "The map of the run's bubbles so far: their number or their mean speed in each "
            "pixel\n"
            "It takes the tables of track, or those of localize to count bubbles that are not "
            "linked.\n\n"
            "save stores every map, while image draws only the newest.\n\n"
            "Under MPI or --resume, the maps are made last, from the stored tracks. Unless the "
            "config saves those as .h5, they go to a temporary file such as "
            "map.png.tracks.job.h5.",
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
