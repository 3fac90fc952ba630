/* The making of the tables of das_tensor.cuh, for patches that are rectangles or are sorted. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_TENSOR_TABLES_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_TENSOR_TABLES_CUH

#include "kernels/das/cuda/das_tensor.cuh"

namespace das_tensor
{

enum side { TRANSMIT, RECEIVE };

/* Some neighbouring transmits with some neighbouring receivers. Each array is by side. */
struct subaperture {
    window places[2]; /* in the order of the legs */
};

/* Which legs each patch sums. Without subapertures, it sums all of them. */
struct patch_legs {
    subaperture *subapertures;
    int *order[2];
    unsigned n_patches; /* for each subaperture */
    size_t most[2];     /* legs in one */
};

/* The delay, in samples, halfway between those of a subaperture's outermost legs on one side. */
__device__ inline double middle_delay(const leg_source &from, const int *order, window places,
                                      sono_pixel at)
{
    const double delay = 0.5 * from.sample_rate_hz *
                         (sono_leg_term(&from.legs[order[places.first]], at).time_s +
                          sono_leg_term(&from.legs[order[places.last]], at).time_s);
    return fabs(delay) < MAX_LEG_SAMPLES ? delay : 0;
}

size_t tables_bytes(const sono_das_problem *problem, size_t n_patches, size_t patch_transmits,
                    size_t patch_receivers);

/* Begins the tables, with patches that are rectangles. */
sono_status tile_pixels(tables *out, const tiling &tiles, sono_error *err);

/* Finishes tables that have their pixels. `scene` is the problem on the device. */
sono_status tabulate_legs(tables *out, const sono_das_problem *problem,
                          const sono_das_problem &scene, const patch_legs &legs,
                          const trace_list &traces, sono_error *err);
void tables_destroy(tables *geometry);

} // namespace das_tensor

#endif
