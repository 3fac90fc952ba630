/* power_doppler: the mean power of each pixel over an ensemble. */
#include "stages/flow/slow_time.h"
#include "stages/list.h"
#include "stages/reference.h"

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    (void)state;
    sono_give_map(out, SONO_POWER);
    return sono_need_ensemble(stage, in, err);
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    sono_ensemble_view x = sono_view_of(&work->in);
    (void)stage, (void)state;
    for (size_t i = 0; i < work->in.n_frames; i++)
        SONO_TRY(sono_power_doppler(sono_frame_at(&work->out, i), sono_frame_at(&work->in, i),
                                    x.n_frames, x.n_pixels, work->target, work->stream, err));
    return SONO_OK;
}

static void exact_value(double out[2], const void *context, const sono_frames *in, size_t pixel)
{
    sono_ensemble_view x = sono_view_of(in);
    (void)context;
    out[0] = sono_power_doppler_ref(&x, pixel);
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    (void)state, (void)err;
    sono_answer_each(stage, query, exact_value, NULL);
    return SONO_OK;
}

const sono_stage_class sono_stage_power_doppler = {
    .name = "power_doppler",
    .help = "Mean squared magnitude over an ensemble, in the square of the input's units\n"
            "The sums are float32, so the magnitudes of pixels must lie between about 1e-18 and "
            "1e17. That holds for color_doppler, vector_doppler and displacement too.",
    .placement = SONO_ON_TARGET,
    .configure = configure,
    .process = process,
    .reference = reference,
    .reference_by_pixel = true,
};
