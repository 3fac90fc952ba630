#ifndef SONO_STAGES_BEAMFORM_METHOD_REFERENCE_H
#define SONO_STAGES_BEAMFORM_METHOD_REFERENCE_H

#include "kernels/das/das.h"
#include "pipeline/stage.h"

/* beamform's answer for a method other than delay and sum. Its images have n_pixels, which lie at
 * `places` in the problem's grid unless that is NULL. */
sono_status sono_answer_by_method(sono_stage *stage, sono_query *query,
                                  const sono_das_problem *problem, const uint32_t *places,
                                  size_t n_pixels, sono_error *err);

#endif
