#include "tools/bench/sweep.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/json_build.h"

static const double speed_mm_per_us = 1.54;

/* The limits of a job. The last two are those of a job that is cut for a CPU. */
static const double least_sums = 5e8, most_sums = 1e11, most_bytes = 4e9;
static const double most_cpu_sums = 3e9, most_cpu_bytes = 256e6;

typedef enum { LINEAR, CURVED, PHASED, MATRIX } probe_kind;
static const char *const probe_names[] = {"linear", "curved", "phased", "matrix"};

static double uniform(uint64_t *state, double low, double high)
{
    return low + (high - low) * (1 + workload_noise(state)) / 2;
}

static size_t whole(uint64_t *state, size_t low, size_t high)
{
    return (size_t)uniform(state, (double)low, (double)high + 1);
}

/* Draws from a log-uniform distribution. */
static size_t by_octaves(uint64_t *state, size_t low, size_t high)
{
    return (size_t)exp(uniform(state, log((double)low), log((double)high + 1)));
}

static double wavelength_mm(const scan *s) { return speed_mm_per_us / s->center_mhz; }

static double half_aperture_mm(const scan *s)
{
    return 0.5 * s->pitch_mm * (double)(s->elements_x - 1);
}

static size_t count_elements(const scan *s) { return s->elements_x * s->elements_y; }
static size_t count_transmits(const scan *s)
{
    return s->n_angles ? s->n_angles : count_elements(s);
}

static void draw_probe(sweep_job *job, probe_kind kind, uint64_t *state)
{
    static const struct {
        size_t least_elements, most_elements;
        double least_pitch, most_pitch, least_depth, most_depth; /* in wavelengths */
    } ranges[] = {[LINEAR] = {64, 256, 0.5, 1.5, 80, 300},
                  [CURVED] = {96, 192, 0.7, 1.5, 150, 350},
                  [PHASED] = {64, 128, 0.5, 0.6, 150, 300},
                  [MATRIX] = {16, 32, 0.5, 1.5, 40, 120}};
    scan *s = &job->scan;
    s->center_mhz = uniform(state, 2.5, 15);
    double unit_mm = wavelength_mm(s);
    s->elements_x = whole(state, ranges[kind].least_elements, ranges[kind].most_elements);
    s->elements_y = kind == MATRIX ? s->elements_x : 1;
    s->pitch_mm = unit_mm * uniform(state, ranges[kind].least_pitch, ranges[kind].most_pitch);
    s->first_z_mm = unit_mm * uniform(state, 5, 20);
    s->last_z_mm = unit_mm * uniform(state, ranges[kind].least_depth, ranges[kind].most_depth);
    s->half_width_mm = half_aperture_mm(s);
    s->max_angle_deg =
        kind == CURVED || kind == PHASED ? uniform(state, 30, 45) : uniform(state, 5, 18);
    if (kind == CURVED)
        job->workload.radius_mm = half_aperture_mm(s) / (s->max_angle_deg * SONO_PI / 180);
    if (kind == CURVED || kind == PHASED)
        job->workload.pixels = SONO_GRID_SECTOR;
}

/* Returns what the transmits are called. */
static const char *draw_transmits(sweep_job *job, probe_kind kind, uint64_t *state)
{
    scan *s = &job->scan;
    workload *w = &job->workload;
    double choice = uniform(state, 0, 1);
    if (choice < 0.15)
        return "single elements";
    if (choice < 0.3 && kind != MATRIX) {
        s->n_angles = whole(state, 32, 128);
        w->source_z_mm = s->last_z_mm * uniform(state, 0.3, 0.7);
        return "focused lines";
    }
    s->n_angles = by_octaves(state, 1, 75);
    if (w->pixels != SONO_GRID_SECTOR && choice < 0.85)
        return "plane waves";
    w->source_z_mm = -fmax(w->radius_mm, half_aperture_mm(s) * uniform(state, 0.7, 2));
    return "diverging waves";
}

/* Returns the input's samples a period. RF is demodulated as it is by default. */
static double draw_sampling(sweep_job *job, uint64_t *state)
{
    double choice = uniform(state, 0, 1);
    double per_period = choice < 0.35  ? 4
                        : choice < 0.7 ? uniform(state, 4, 10)
                                       : (double)(1u << whole(state, 0, 2));
    job->workload.decimation = choice < 0.7 ? (size_t)(per_period / 4) : 0;
    job->scan.iq_rate_mhz =
        job->scan.center_mhz * per_period / (double)SONO_MAX(job->workload.decimation, 1);
    return per_period;
}

/* The record holds every echo of the grid, because peers treat its ends differently. No wave
 * arrives earlier than the probe's half width before time zero. */
static void fit_record(sweep_job *job)
{
    scan *s = &job->scan;
    double across_mm = half_aperture_mm(s) * (s->elements_y > 1 ? M_SQRT2 : 1);
    double furthest_mm = job->workload.pixels == SONO_GRID_SECTOR
                             ? s->last_z_mm + 2 * across_mm
                             : hypot(s->last_z_mm, 2 * across_mm);
    job->workload.lead_us = s->n_angles ? across_mm / speed_mm_per_us : 0;
    s->n_samples =
        (size_t)((job->workload.lead_us + 2 * furthest_mm / speed_mm_per_us) * s->iq_rate_mhz) + 16;
}

/* A sector has its step across at half its depth. */
static void fit_grid(sweep_job *job, double across_mm, double down_mm)
{
    const scan *s = &job->scan;
    workload *w = &job->workload;
    double half_mm = w->pixels == SONO_GRID_SECTOR
                         ? (w->radius_mm + s->last_z_mm / 2) * s->max_angle_deg * SONO_PI / 180
                         : s->half_width_mm;
    w->nx = (size_t)(2 * half_mm / across_mm) + 1;
    w->ny = s->elements_y > 1 ? w->nx : 1;
    w->nz = (size_t)((s->last_z_mm - s->first_z_mm) / down_mm) + 2;
}

static double frame_sums(const workload *w)
{
    return (double)(w->nx * w->ny * w->nz) *
           (double)(count_transmits(w->scan) * count_elements(w->scan));
}

/* Of a frame's input or of its image, whichever is larger. */
static double frame_bytes(const workload *w)
{
    const scan *s = w->scan;
    size_t sample_bytes = w->decimation ? w->decimation * sizeof(int16_t) : sizeof(float[2]);
    return fmax((double)(count_transmits(s) * count_elements(s) * s->n_samples * sample_bytes),
                (double)(w->nx * w->ny * w->nz * sizeof(float[2])));
}

static void cut_for_cpu(sweep_job *job)
{
    workload *w = &job->workload;
    scan *s = &job->scan;
    double share = fmin(most_cpu_sums / frame_sums(w), most_cpu_bytes / frame_bytes(w));
    w->n_frames = SONO_MIN(w->n_frames, SONO_MAX((size_t)share, 1));
    if (share >= 1)
        return;
    size_t nz = SONO_MAX((size_t)(share * (double)w->nz), 2);
    s->last_z_mm =
        s->first_z_mm + (s->last_z_mm - s->first_z_mm) * (double)(nz - 1) / (double)(w->nz - 1);
    w->nz = nz;
    fit_record(job);
}

/* False if the job is outside the limits. */
static bool draw(sweep_job *job, uint64_t *state, bool is_for_cpu)
{
    static const probe_kind kinds[] = {LINEAR, LINEAR, LINEAR, CURVED, PHASED, MATRIX};
    workload *w = &job->workload;
    *job = (sweep_job){.workload = {.name = job->name,
                                    .description = job->description,
                                    .kind = WORKLOAD_DRAWN,
                                    .scan = &job->scan}};
    probe_kind kind = kinds[whole(state, 0, SONO_COUNT(kinds) - 1)];
    draw_probe(job, kind, state);
    const char *transmits = draw_transmits(job, kind, state);
    double per_period = draw_sampling(job, state);
    double across = uniform(state, 0.5, 1.5), down = uniform(state, 0.25, 1);
    fit_grid(job, across * wavelength_mm(w->scan), down * wavelength_mm(w->scan));
    fit_record(job);
    w->n_frames = uniform(state, 0, 1) < 0.25 ? 1 : by_octaves(state, 1, 1000);
    double sums = (double)w->n_frames * frame_sums(w);
    if (sums < least_sums || sums > most_sums || (double)w->n_frames * frame_bytes(w) > most_bytes)
        return false;
    if (is_for_cpu)
        cut_for_cpu(job);
    snprintf(job->description, sizeof job->description,
             "%s %zu, %zu %s, %zu frames of %s at %.2g a period, steps %.2f x %.2f",
             probe_names[kind], count_elements(w->scan), count_transmits(w->scan), transmits,
             w->n_frames, w->decimation ? "RF" : "IQ", per_period, across, down);
    return true;
}

void sweep_draw(sweep_job *out, uint64_t seed, size_t index, bool is_for_cpu)
{
    uint64_t state = (seed + 1) * 0x9E3779B97F4A7C15u;
    state = (state ^ state >> 29) + (index + 1) * 0xD6E8FEB86659FD93u;
    while (!draw(out, &state, is_for_cpu))
        continue;
    snprintf(out->name, sizeof out->name, "sweep-%" PRIu64 "-%zu", seed, index);
}

sono_status sweep_describe(cJSON *row, const sweep_job *job, sono_error *err)
{
    const workload *w = &job->workload;
    sono_grid grid;
    SONO_TRY(workload_grid(&grid, w, err));
    sono_json_add_number(row, "n_frames", (double)w->n_frames);
    sono_json_add(row, "grid", sono_grid_describe(&grid));
    sono_grid_destroy(&grid);
    sono_format input;
    sono_acquisition *acquisition = NULL;
    sono_status status = workload_format(&input, &acquisition, w, w->decimation > 0, err);
    if (status == SONO_OK)
        sono_json_add(row, "input", sono_format_describe(&input));
    sono_acquisition_destroy(&acquisition);
    SONO_TRY(status);
    return sono_json_check_built(row, err);
}
