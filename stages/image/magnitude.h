/* The rule for stages that take magnitudes. */
#ifndef SONO_STAGES_IMAGE_MAGNITUDE_H
#define SONO_STAGES_IMAGE_MAGNITUDE_H

#include "pipeline/stage.h"

/* Takes complex64, magnitudes, powers and signed photoacoustic images. The magnitude of any other
 * real RF would be striped by its carrier. */
static inline sono_status sono_need_envelope(const sono_stage *stage, const sono_format *in,
                                             sono_error *err)
{
    if (sono_format_is_table(in))
        return sono_stage_refuse_input(stage, "a table has no envelope", err);
    if (sono_format_holds(in, SONO_DECIBELS))
        return sono_stage_refuse_input(stage, "it is in decibels already", err);
    if (sono_format_holds(in, SONO_VELOCITY))
        return sono_stage_refuse_input(
            stage, "a velocity would lose its sign; image and overlay take it as it is", err);
    if (sono_format_is_overlay(in))
        return sono_stage_refuse_input(
            stage, "an overlay is compressed already; image takes it as it is", err);
    if (sono_format_is_stack(in, SONO_ENSEMBLE))
        return sono_stage_refuse_input(
            stage,
            "an ensemble is many images; add power_doppler, or take the stage before ensemble",
            err);
    if (sono_format_holds(in, SONO_SIGNAL) && in->dtype != SONO_C64 && !sono_format_is_pressure(in))
        return sono_stage_refuse_input(
            stage, "an envelope needs complex64 IQ; add demodulate after the source", err);
    if (in->dtype != SONO_F32 && in->dtype != SONO_C64)
        return sono_stage_refuse_input(stage, "an envelope needs float32 or complex64", err);
    return SONO_OK;
}

#endif
