/* The pairs of stages that one kernel can run, and what each stage offers the rules for them. */
#ifndef SONO_STAGES_FUSION_H
#define SONO_STAGES_FUSION_H

#include "kernels/demodulate/demodulate.h"
#include "pipeline/stage.h"

extern const sono_fusion_rule sono_fusion_rules[];

/* Each function takes the state of the stage that it is named after. */

/* NULL if the input is IQ already. */
const sono_demodulation *sono_demodulate_problem(const void *state);

bool sono_accumulate_is_coherent(const void *state);

/* Makes beamform sum over transmits as well as over receivers. */
void sono_beamform_sum_transmits(void *state);

/* Makes beamform take RF, if the kernel that is fastest on IQ can and has memory to spare. If it
 * `must`, and that kernel cannot, the stage demodulates first. Returns whether it takes RF. */
bool sono_beamform_take_rf(sono_stage *stage, void *state, const sono_demodulation *demodulation,
                           bool must);

/* Makes clutter_filter give the power of the filtered ensemble. */
void sono_clutter_filter_give_power(void *state);

#endif
