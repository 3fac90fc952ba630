/* envelope: magnitude. */
#include "kernels/pixels/pixels.h"
#include "stages/image/magnitude.h"
#include "stages/list.h"
#include "stages/reference.h"

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    (void)state;
    SONO_TRY(sono_need_envelope(stage, in, err));
    if (sono_format_holds(in, SONO_POWER))
        return sono_stage_refuse_input(
            stage, "a power has no envelope; log_compress takes it as it is", err);
    if (sono_format_holds(in, SONO_MAGNITUDE))
        sono_stage_bypass(stage);
    out->dtype = SONO_F32;
    sono_format_set_quantity(out, SONO_MAGNITUDE);
    return SONO_OK;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    (void)stage, (void)state;
    return sono_magnitude(work->out.data, work->in.data, work->in.format->dtype,
                          sono_work_size(work), work->target, work->stream, err);
}

static void exact_value(double out[2], const void *context, const sono_frames *in, size_t index)
{
    (void)context;
    sono_magnitude_ref(out, sono_value_at(in, index), in->format->dtype, 1);
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    (void)state, (void)err;
    sono_answer_each(stage, query, exact_value, NULL);
    return SONO_OK;
}

const sono_stage_class sono_stage_envelope = {
    .name = "envelope",
    .help = "Magnitude, in the input's units",
    .placement = SONO_ON_TARGET,
    .configure = configure,
    .process = process,
    .reference = reference,
    .reference_by_pixel = true,
};
