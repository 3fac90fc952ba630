/* What a beamformer sums, for the checks that look into it. */
#ifndef SONO_STAGES_BEAMFORM_PROBLEM_H
#define SONO_STAGES_BEAMFORM_PROBLEM_H

#include "kernels/das/das.h"
#include "pipeline/stage.h"

/* From a stage's state; NULL if it is not a beamformer. */
const sono_das_problem *sono_beamform_problem(const sono_stage_class *type, const void *state);

#endif
