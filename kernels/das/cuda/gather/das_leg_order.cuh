/* Orders of the transmits or the receivers in which neighbours have similar delays. */
#ifndef SONO_KERNELS_DAS_CUDA_GATHER_DAS_LEG_ORDER_CUH
#define SONO_KERNELS_DAS_CUDA_GATHER_DAS_LEG_ORDER_CUH

#include "kernels/das/das.h"

namespace sono_das
{

/* The size of the first half of a cluster of n legs, which is halved in multiples of n_together. */
inline size_t first_half(size_t n, size_t n_together)
{
    return sono_ceil_div(n, n_together) / 2 * n_together;
}

enum leg_ordering {
    IN_CLUSTERS, /* halved across their longest side, again and again */
    AS_NUMBERED_IF_CLOSE,
};

/* Makes a host array of the legs' numbers, padded with -1 to a multiple of n_together. */
sono_status order_legs(int **out, const sono_leg *legs, size_t n, size_t n_together,
                       leg_ordering ordering, sono_error *err);

} // namespace sono_das

#endif
