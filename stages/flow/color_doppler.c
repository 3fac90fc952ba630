/* color_doppler: each pixel's speed towards the probe, from its mean turn of phase between frames.
 */
#include <stdlib.h>

#include "base/own_memory.h"
#include "kernels/traces/traces.h"
#include "stages/flow/motion.h"
#include "stages/list.h"
#include "stages/reference.h"

typedef struct {
    const cJSON *kernel_m;
    double range_db;

    bool averages;
    sono_motion_stage motion; /* runs if it averages; otherwise the members below do */

    sono_velocity problem;
    sono_space space;
    void *levels; /* NULL if every pixel is kept */

    /* If the grid spans several layers, a map is scaled as one long trace, by each pixel's sound
     * speed over the format's. Otherwise these are empty. */
    sono_trace_problem scaling;
    sono_trace_kernel *scaler;
    void *unscaled;
} color_doppler;

static const sono_option options[] = {
    {SONO_OPTION(color_doppler, kernel_m), .live = true, .json_types = "number array",
     .help = "the width to average the autocorrelation over: one for all axes, [x, z] or [x, y, "
             "z]; default 0\n"
             "It is the half-height width of a Hann window. On a sector, x is measured across "
             "the beams at the middle depth. A list of points cannot be averaged."},
    {SONO_OPTION(color_doppler, range_db), .live = true, .max = 400,
     .help = "a pixel whose power is more than this under the strongest pixel's gets velocity 0; "
             "0 = keep them all"},
    {0},
};

static sono_status tabulate_speeds(sono_trace_problem *scaling, sono_stage *stage,
                                   const sono_format *in, sono_error *err)
{
    size_t n = sono_grid_size(&in->grid), pixel = 0;
    while (in->layers && pixel < n && sono_relative_speed(in, pixel) == 1)
        pixel++;
    if (!in->layers || pixel == n)
        return SONO_OK;
    *scaling = (sono_trace_problem){.operation = SONO_TRACES_GAIN,
                                    .dtype = SONO_F32,
                                    .n_traces = 1,
                                    .n_samples = n,
                                    .weights = calloc(n, sizeof *scaling->weights),
                                    .n_weights = n,
                                    .curve_of = calloc(1, sizeof *scaling->curve_of)};
    if (!scaling->weights || !scaling->curve_of)
        return sono_fail_memory(err);
    for (pixel = 0; pixel < n; pixel++)
        scaling->weights[pixel] = sono_relative_speed(in, pixel);
    sono_stage_declare_held(stage, n * sizeof *scaling->weights);
    sono_stage_note(stage, "pixels in other layers take their own sound speed, and Nyquist limit");
    return SONO_OK;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    color_doppler *c = state;
    const double *kernel_m = c->motion.problem.kernel_m;
    SONO_TRY(sono_need_velocities(&out->nyquist_m_per_s, stage, in, err));
    if (c->kernel_m)
        SONO_TRY(sono_motion_stage_configure(&c->motion, stage, in, SONO_MOTION_COLOR, c->kernel_m,
                                             0, err));
    c->averages = kernel_m[0] + kernel_m[1] + kernel_m[2] > 0;
    c->motion.problem.range_db = c->range_db;
    sono_give_map(out, SONO_VELOCITY);
    out->flow_range_db = c->range_db;
    c->problem = (sono_velocity){in->n_transmits, sono_grid_size(&in->grid), out->nyquist_m_per_s,
                                 c->range_db, 0};
    return c->averages ? SONO_OK : tabulate_speeds(&c->scaling, stage, in, err);
}

static size_t levels_bytes(const color_doppler *c)
{
    return c->range_db ? (c->problem.n_pixels + 1) * sizeof(float) : 0;
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    color_doppler *c = state;
    const sono_target *target = sono_stage_plan(stage)->target;
    size_t bytes = c->averages ? sono_motion_stage_prepare(&c->motion, 1) : levels_bytes(c);
    (void)err;
    if (c->scaling.weights)
        bytes += c->problem.n_pixels * sizeof(float) + sono_trace_kernel_bytes(&c->scaling, target);
    c->space = sono_target_space(target);
    sono_stage_declare_memory(stage, c->space, bytes);
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    color_doppler *c = state;
    if (c->averages)
        return sono_motion_stage_start(&c->motion, stage, err);
    if (c->scaling.weights) {
        SONO_TRY(sono_own_memory_create(&c->unscaled, c->space, c->problem.n_pixels * sizeof(float),
                                        err));
        SONO_TRY(
            sono_trace_kernel_create(&c->scaler, &c->scaling, sono_stage_plan(stage)->target, err));
    }
    return c->range_db ? sono_own_memory_create(&c->levels, c->space, levels_bytes(c), err)
                       : SONO_OK;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    color_doppler *c = state;
    (void)stage;
    for (size_t i = 0; i < work->in.n_frames; i++) {
        float *out = sono_frame_at(&work->out, i);
        sono_frames in = sono_frames_part(&work->in, i, 1);
        if (c->averages) {
            SONO_TRY(sono_motion_stage_run(&c->motion, out, in.data, sono_second_image(&in), 1,
                                           work, err));
            continue;
        }
        SONO_TRY(sono_color_doppler(c->scaler ? c->unscaled : out, c->levels, in.data, &c->problem,
                                    work->target, work->stream, err));
        if (c->scaler)
            SONO_TRY(sono_trace_kernel_run(c->scaler, out, c->unscaled, 0, 1, work->stream, err));
    }
    return SONO_OK;
}

typedef struct {
    sono_exact_velocity velocity;
    const double *scales;
} exact_map;

static void exact_value(double out[2], const void *context, const sono_frames *in, size_t pixel)
{
    const exact_map *map = context;
    (void)in;
    out[0] = sono_velocity_ref(&map->velocity, pixel) * (map->scales ? map->scales[pixel] : 1);
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    const color_doppler *c = state;
    if (c->averages)
        return sono_motion_stage_answer(&c->motion, stage, query, query->in.data,
                                        sono_second_image(&query->in), err);
    exact_map exact = {sono_exact_velocity_of(sono_view_of(&query->in), &c->problem),
                       c->scaling.weights};
    sono_answer_each(stage, query, exact_value, &exact);
    return SONO_OK;
}

static void release(void *state)
{
    color_doppler *c = state;
    sono_motion_stage_release(&c->motion);
    sono_memory_destroy(c->levels, c->space);
    sono_memory_destroy(c->unscaled, c->space);
    sono_trace_kernel_destroy(&c->scaler);
    sono_trace_problem_destroy(&c->scaling);
}

const sono_stage_class sono_stage_color_doppler = {
    .name = "color_doppler",
    .help = "Velocity towards the probe in m/s, from an ensemble's lag-one autocorrelation\n"
            "The velocity is nyquist / pi * angle(sum of x[n + 1] conj(x[n])). With transmits "
            "of type none, sound travels one way, so the Nyquist limit is twice as high. With "
            "layers, the limit that is reported is the deepest layer's. Correlations are "
            "averaged, not velocities, so aliased flow averages correctly.",
    .state_bytes = sizeof(color_doppler),
    .options = options,
    .placement = SONO_ON_TARGET,
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .process = process,
    .reference = reference,
    .release = release,
};
