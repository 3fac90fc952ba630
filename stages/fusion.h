/* What beamform needs to know of the neighbours whose work it takes on. */
#ifndef SONO_STAGES_BEAMFORM_FUSION_H
#define SONO_STAGES_BEAMFORM_FUSION_H

#include "kernels/demodulate/demodulate.h"

/* From a demodulate stage's state; NULL if its input is complex. */
const sono_demodulation *sono_demodulate_problem(const void *state);

/* From an accumulate stage's state. */
bool sono_accumulate_is_coherent(const void *state);

#endif
