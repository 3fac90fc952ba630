#ifndef SONO_STAGES_BEAMFORM_METHOD_REFERENCE_H
#define SONO_STAGES_BEAMFORM_METHOD_REFERENCE_H

#include "kernels/das/das.h"
#include "pipeline/stage.h"

/* beamform's answer for a method other than delay and sum. Its images have n_pixels, which lie at
 * `places` in the problem's grid unless that is NULL. */
sono_status sono_answer_by_method(sono_stage *stage, sono_query *query,
                                  const sono_das_problem *problem, const uint32_t *places,
                                  size_t n_pixels, sono_error *err);

/* Gives the values of one pixel: indices[i] into the query, for i below n. Returns the summed power
 * of their terms, or -1 if memory ran out. */
typedef double sono_pixel_ref(const void *context, const sono_query *query, size_t pixel,
                              const size_t *indices, size_t n);

/* Answers a query about images of n_pixels, pixel by pixel, on the graph's threads. */
sono_status sono_answer_by_pixel(sono_stage *stage, sono_query *query, size_t n_pixels,
                                 sono_pixel_ref *answer, const void *context, sono_error *err);

#endif
