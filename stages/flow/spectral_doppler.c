/* spectral_doppler: the spectrum of velocities in a gate, for each ensemble. */
#include <stdlib.h>

#include "kernels/fft/fft.h"
#include "kernels/flow/spectrum.h"
#include "stages/beamform/coverage.h"
#include "stages/flow/motion.h"
#include "stages/list.h"
#include "stages/reference.h"

typedef struct {
    const cJSON *gate_m, *kernel_m;
    size_t n_velocities;

    double center_m[3], size_m[3];
    uint32_t *gate;
    sono_spectrum problem;
    sono_spectrum_plan *plan;
} spectral_doppler;

static const sono_field_spec gate_field = {
    .name = "gate_m", .unit = "m", .type = SONO_NUMBER_F64, .shape = {3}};

static const sono_option options[] = {
    {SONO_OPTION(spectral_doppler, gate_m), .required = true, .live = true, .json_types = "array",
     .help = "the middle of the gate: [x, z] or [x, y, z]\n"
             "Between pixels it takes the nearest."},
    {SONO_OPTION(spectral_doppler, kernel_m), .live = true, .json_types = "number array",
     .help = "the gate's size: one for all axes, [x, z] or [x, y, z]; default 2 wavelengths\n"
             "The gate is a box."},
    {SONO_OPTION(spectral_doppler, n_velocities), .min = 2, .max = 65536,
     .help = "the least number of bins; there are never fewer than the ensemble's frames\n"
             "More bins interpolate the spectrum. The number is rounded up to suit the FFT."},
    {0},
};

static bool is_in_gate(const spectral_doppler *s, sono_point p)
{
    return fabs(p.x - s->center_m[0]) <= s->size_m[0] / 2 &&
           fabs(p.y - s->center_m[1]) <= s->size_m[1] / 2 &&
           fabs(p.z - s->center_m[2]) <= s->size_m[2] / 2;
}

/* The gate is the pixels in its box, or else the nearest one, if that is within a pixel's diagonal.
 */
static sono_status find_gate(spectral_doppler *s, size_t *nearest, const sono_grid *grid,
                             sono_error *err)
{
    const sono_point center = {s->center_m[0], s->center_m[1], s->center_m[2]};
    size_t n_pixels = sono_grid_size(grid), n = 0;
    double least_m = INFINITY, diagonal_m = 1e-9;
    for (size_t pixel = 0; pixel < n_pixels; pixel++) {
        sono_point p = sono_grid_pixel(grid, pixel);
        n += is_in_gate(s, p);
        if (sono_distance(p, center) < least_m)
            least_m = sono_distance(p, center), *nearest = pixel;
    }
    for (int axis = 0; axis < 3 && grid->kind != SONO_GRID_POINTS; axis++)
        diagonal_m = hypot(diagonal_m, sono_motion_step_m(grid, axis));
    char text[128];
    if (!n && least_m > diagonal_m)
        return sono_refuse(err, "gate_m",
                           "it is %.4g mm from the nearest pixel of the grid, which has %s",
                           1e3 * least_m, sono_grid_text(text, sizeof text, grid));
    s->problem.n_gated = SONO_MAX(n, 1);
    s->problem.gate = s->gate = calloc(s->problem.n_gated, sizeof *s->gate);
    if (!s->gate)
        return sono_fail_memory(err);
    s->gate[0] = (uint32_t)*nearest;
    for (size_t pixel = 0, i = 0; i < n; pixel++)
        if (is_in_gate(s, sono_grid_pixel(grid, pixel)))
            s->gate[i++] = (uint32_t)pixel;
    return SONO_OK;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    spectral_doppler *s = state;
    const sono_grid *grid = &in->grid;
    double nyquist;
    size_t nearest = 0, n_bins = sono_fft_length(SONO_MAX(in->n_transmits, s->n_velocities));
    SONO_TRY(sono_need_velocities(&nyquist, stage, in, err));
    s->center_m[1] = sono_grid_pixel(grid, 0).y;
    SONO_TRY(sono_read_xyz(s->center_m, s->gate_m, grid, "gate_m", err));
    SONO_TRY(sono_read_kernel(s->size_m, s->kernel_m,
                              2 * in->sound_speed_m_per_s / in->center_frequency_hz, grid, err));
    s->problem = (sono_spectrum){in->n_transmits, sono_grid_size(grid), .n_bins = n_bins};
    SONO_TRY(find_gate(s, &nearest, grid, err));
    nyquist *= sono_relative_speed(in, nearest);
    sono_stage_note(stage, "a gate of %zu pixel%s", s->problem.n_gated,
                    s->problem.n_gated > 1 ? "s" : "");
    sono_format_clear(out);
    sono_format_set_quantity(out, SONO_POWER);
    sono_frame_axis axis = {"velocity",
                            n_bins,
                            .is_even = true,
                            .first = -nyquist,
                            .last = nyquist * (1 - 2 / (double)n_bins),
                            .unit = "m/s"};
    SONO_TRY(sono_format_add_axis(out, &axis, err));
    return sono_format_add_field(out, &gate_field, err);
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    const sono_target *target = sono_stage_plan(stage)->target;
    sono_stage_declare_memory(stage, sono_target_space(target),
                              sono_spectrum_bytes(&((spectral_doppler *)state)->problem, target));
    return sono_fft_check(target, err);
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    spectral_doppler *s = state;
    return sono_spectrum_create(&s->plan, &s->problem, sono_stage_plan(stage)->target, err);
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    const spectral_doppler *s = state;
    (void)stage;
    for (size_t i = 0; i < work->in.n_frames; i++) {
        memcpy(sono_frames_field(&work->out, gate_field.name, i), s->center_m, sizeof s->center_m);
        SONO_TRY(sono_spectrum_run(s->plan, sono_frame_at(&work->out, i),
                                   sono_frame_at(&work->in, i), work->stream, err));
    }
    return SONO_OK;
}

static void exact_value(double out[2], const void *problem, const sono_frames *in, size_t bin)
{
    sono_ensemble_view x = sono_view_of(in);
    out[0] = sono_spectrum_ref(problem, &x, bin);
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    (void)err;
    sono_answer_each(stage, query, exact_value, &((const spectral_doppler *)state)->problem);
    return SONO_OK;
}

static void release(void *state)
{
    spectral_doppler *s = state;
    sono_spectrum_destroy(&s->plan);
    free(s->gate);
}

const sono_stage_class sono_stage_spectral_doppler = {
    .name = "spectral_doppler",
    .help = "Power at each velocity towards the probe, in a gate: one line of a spectrogram for "
            "each ensemble\n"
            "The bins add up to the mean power.",
    .state_bytes = sizeof(spectral_doppler),
    .options = options,
    .placement = SONO_ON_TARGET,
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .process = process,
    .reference = reference,
    .release = release,
};
