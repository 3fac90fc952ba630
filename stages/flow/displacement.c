/* displacement: how far tissue has moved along the beam since the frame before. */
#include "base/own_memory.h"
#include "kernels/flow/steps.h"
#include "stages/flow/motion.h"
#include "stages/list.h"

typedef struct {
    const cJSON *kernel_m;

    sono_motion_stage motion;
    bool takes_ensembles;
    void *last_image;
    uint64_t last_run; /* 0 if there is no last image to compare with */
} displacement;

static const sono_option options[] = {
    {SONO_OPTION(displacement, kernel_m), .live = true, .json_types = "number array",
     .help = "the width to average over: one for all axes, [x, z] or [x, y, z]; default 2 "
             "wavelengths\n"
             "It is measured as for color_doppler."},
    {0},
};

/* Each of its times is that of a pair's later frame, counted from the ensemble's first. */
static sono_status add_time_axis(sono_format *out, const sono_format *in, sono_error *err)
{
    sono_frame_axis time = {.name = "time", .length = in->n_transmits - 1};
    if (in->frame_rate_hz)
        time = (sono_frame_axis){"time",
                                 time.length,
                                 .is_even = true,
                                 .first = 1 / in->frame_rate_hz,
                                 .last = (double)time.length / in->frame_rate_hz,
                                 .unit = "s"};
    return sono_format_add_axis(out, &time, err);
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    displacement *d = state;
    d->takes_ensembles = sono_format_is_stack(in, SONO_ENSEMBLE);
    if (!d->takes_ensembles)
        SONO_TRY(sono_stage_need_images(stage, NULL, "put it after accumulate or ensemble", err));
    if (!sono_format_holds(in, SONO_SIGNAL) || in->dtype != SONO_C64)
        return sono_stage_refuse_input(
            stage,
            "motion is found from the phase of complex64 IQ; add demodulate after the "
            "source, and take the image before any envelope",
            err);
    if (d->takes_ensembles && in->n_transmits < 2)
        return sono_stage_refuse_input(stage, "a displacement needs two frames or more", err);
    if (in->n_wavelengths)
        return sono_stage_refuse_input(
            stage, "its frames take several wavelengths in turn; give the source one of them", err);
    SONO_TRY(sono_motion_stage_configure(&d->motion, stage, in, SONO_MOTION_DISPLACEMENT,
                                         d->kernel_m, 2, err));
    sono_stage_note(stage, "it wraps round beyond %.4g um a frame",
                    1e6 * SONO_PI / d->motion.problem.radians_per_m);
    sono_stage_declare_lead_in(stage, !d->takes_ensembles);
    sono_give_map(out, SONO_DISPLACEMENT);
    SONO_TRY(sono_unit_copy(out->unit, "m", "unit", err));
    return d->takes_ensembles ? add_time_axis(out, in, err) : SONO_OK;
}

static size_t image_bytes(const displacement *d)
{
    return sono_grid_size(&d->motion.problem.grid) * sono_dtype_bytes(SONO_C64);
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    displacement *d = state;
    const sono_plan *plan = sono_stage_plan(stage);
    size_t n =
        d->takes_ensembles ? sono_stage_input(stage, 0)->n_transmits - 1 : plan->batch_frames;
    (void)err;
    sono_stage_declare_memory(stage, sono_target_space(plan->target),
                              sono_motion_stage_prepare(&d->motion, n) + image_bytes(d));
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    displacement *d = state;
    SONO_TRY(sono_motion_stage_start(&d->motion, stage, err));
    return sono_own_memory_create(&d->last_image, d->motion.space, image_bytes(d), err);
}

/* A change above it may alter the images, and that is not motion. */
static sono_status retune(sono_stage *stage, void *state, const void *new_state,
                          const sono_format *in, sono_error *err)
{
    displacement *d = state;
    (void)stage, (void)in, (void)err;
    sono_motion_stage_retune(&d->motion, &((const displacement *)new_state)->motion);
    d->last_run = 0;
    return SONO_OK;
}

/* Takes n images of one run, from `first` on. */
static sono_status follow_images(displacement *d, const sono_work *work, size_t first, size_t n,
                                 sono_error *err)
{
    const float *in = sono_frame_at(&work->in, first);
    float *out = sono_frame_at(&work->out, first);
    if (work->positions[first].run == d->last_run)
        SONO_TRY(sono_motion_stage_run(&d->motion, out, d->last_image, in, 1, work, err));
    else
        SONO_TRY(sono_target_clear(work->target, out, sono_format_bytes(work->out.format),
                                   work->stream, err));
    SONO_TRY(sono_motion_stage_run(&d->motion, sono_frame_at(&work->out, first + 1), in,
                                   sono_frame_at(&work->in, first + 1), n - 1, work, err));
    d->last_run = work->positions[first].run;
    return sono_queue_copy(&(sono_step_queue){work->target, work->stream, err}, d->last_image,
                           sono_frame_at(&work->in, first + n - 1), image_bytes(d));
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    displacement *d = state;
    (void)stage;
    for (size_t i = 0, n = 1; i < work->in.n_frames; i += n, n = 1) {
        sono_frames in = sono_frames_part(&work->in, i, 1);
        if (d->takes_ensembles) {
            SONO_TRY(sono_motion_stage_run(&d->motion, sono_frame_at(&work->out, i), in.data,
                                           sono_second_image(&in), in.format->n_transmits - 1, work,
                                           err));
            continue;
        }
        while (i + n < work->in.n_frames && work->positions[i + n].run == work->positions[i].run)
            n++;
        SONO_TRY(follow_images(d, work, i, n, err));
    }
    return SONO_OK;
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    const displacement *d = state;
    const sono_frames *earlier = &query->earlier;
    if (d->takes_ensembles)
        return sono_motion_stage_answer(&d->motion, stage, query, query->in.data,
                                        sono_second_image(&query->in), err);
    return earlier->n_frames
               ? sono_motion_stage_answer(&d->motion, stage, query,
                                          sono_frame_at(earlier, earlier->n_frames - 1),
                                          query->in.data, err)
               : SONO_OK;
}

static void release(void *state)
{
    displacement *d = state;
    sono_memory_destroy(d->last_image, d->motion.space);
    sono_motion_stage_release(&d->motion);
}

const sono_stage_class sono_stage_displacement = {
    .name = "displacement",
    .help = "Axial motion in metres since the frame before, of complex images or through an "
            "ensemble; +z is away from the probe\n"
            "An ensemble of n frames gives [time][z][x], with n - 1 times. Single images give "
            "[z][x], which is 0 for the first, and after a seek or a live change. A frame after "
            "a gap is compared with the last that came.",
    .state_bytes = sizeof(displacement),
    .options = options,
    .placement = SONO_ON_TARGET,
    .has_memory = true,
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .retune = retune,
    .process = process,
    .reference = reference,
    .reference_reads_earlier = true,
    .release = release,
};
