/* What the stages that work along an ensemble share. */
#ifndef SONO_STAGES_FLOW_SLOW_TIME_H
#define SONO_STAGES_FLOW_SLOW_TIME_H

#include "kernels/flow/flow.h"
#include "pipeline/stage.h"
#include "stages/input.h"

/* Takes ensembles of complex64 images. A real image's phase cannot be told from its level. */
static inline sono_status sono_need_ensemble(const sono_stage *stage, const sono_format *in,
                                             sono_error *err)
{
    if (sono_format_has_grid(in) && sono_format_holds(in, SONO_SIGNAL) && in->dtype != SONO_C64)
        return sono_stage_refuse_input(
            stage, "Doppler needs complex64 IQ; add demodulate after the source", err);
    SONO_TRY(sono_stage_need_images(stage, SONO_ENSEMBLE, "put it after ensemble", err));
    if (!sono_format_holds(in, SONO_SIGNAL))
        return sono_stage_refuse_input(stage, "Doppler needs the phase, which that has lost", err);
    return SONO_OK;
}

/* An ensemble's output becomes one float32 image. */
static inline void sono_give_map(sono_format *out, const char *quantity)
{
    sono_format_stack(out, NULL, 0);
    sono_format_set_quantity(out, quantity);
    out->dtype = SONO_F32;
}

static inline sono_ensemble_view sono_view_of(const sono_frames *ensemble)
{
    const sono_format *f = ensemble->format;
    return (sono_ensemble_view){ensemble->data, f->dtype, f->n_transmits, sono_grid_size(&f->grid)};
}

static inline float *sono_frame_at(const sono_frames *frames, size_t index)
{
    return sono_frames_part(frames, index, 1).data;
}

#endif
