/* The step that turns a variant's sums into the image of the problem's method. For SONO_METHOD_DAS
 * there is nothing to do, and every call of a finisher returns at once. */
#ifndef SONO_KERNELS_DAS_METHOD_H
#define SONO_KERNELS_DAS_METHOD_H

#include "kernels/das/das.h"

SONO_BEGIN_C

/* Arrays are in the target's space. */
typedef struct {
    const sono_das_problem *problem;
    const sono_target *target;
    float *powers;  /* for every sono_das_call; NULL if the method has none */
    float *weights; /* [pixel]: the sum of |w| over all pairs; NULL if every w is 1 */
    size_t n_pairs;
} sono_finisher;

/* sums[pixel], in the target's space, is the sum of |w| over all pairs. Complete on return. */
sono_status sono_sum_weights(float *sums, const sono_das_problem *problem,
                             const sono_target *target, sono_error *err);

size_t sono_finisher_bytes(const sono_das_problem *problem);

/* The problem and the target outlive it. Destroy it after a failure too. */
sono_status sono_finisher_create(sono_finisher *out, const sono_das_problem *problem,
                                 const sono_target *target, sono_error *err);
void sono_finisher_destroy(sono_finisher *finisher);

/* Clears one frame's sums, before groups of transmits add to them. It is needed for every
 * method. */
sono_status sono_finisher_clear(const sono_finisher *finisher, float *images, sono_stream stream,
                                sono_error *err);

/* Applies the method in place, once every transmit of the frames has been summed. */
sono_status sono_finisher_run(const sono_finisher *finisher, float *images, size_t n_frames,
                              sono_stream stream, sono_error *err);

SONO_END_C

#endif
