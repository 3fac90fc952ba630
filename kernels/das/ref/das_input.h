#ifndef SONO_KERNELS_DAS_REF_DAS_INPUT_H
#define SONO_KERNELS_DAS_REF_DAS_INPUT_H

#include "kernels/das/das.h"

/* sono_das_ref_sums on a frame as a variant takes it: RF with `demodulation`, and else complex64.
 */
void sono_das_ref_input_sums(sono_das_sums *out, const sono_das_problem *problem, const void *in,
                             size_t pixel, size_t first_transmit, size_t n_transmits);

#endif
