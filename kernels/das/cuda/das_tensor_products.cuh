/* multiply_by_wgmma, as the variants of das_tensor.cu see it. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_TENSOR_PRODUCTS_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_TENSOR_PRODUCTS_CUH

#include "kernels/das/cuda/das_tensor_bundles.cuh"

namespace das_tensor
{

/* What the time of multiply_by_wgmma depends on, besides the number of frames. */
struct wgmma_load {
    weighting by;
    window_census windows;
    size_t n_patches;
    double patch_bundles; /* on average */
    bool is_sorted;
    bool may_share; /* a patch's bundles may be shared among blocks, which add to the image */
};

/* How a problem is best done with rectangular patches. */
struct tiled_layout {
    tiling tiles;
    wgmma_load load;
    timing time; /* less packing */
};

tiled_layout choose_tiled_layout(const sono_das_problem *problem, const slopes &seen,
                                 bool is_sparse, const sono_gpu *gpu);

bool wgmma_is_present(const sono_gpu *gpu);
timing time_wgmma(const wgmma_load &load, const sono_das_problem *problem, const sono_gpu *gpu);

struct wgmma_plan;

/* Leaves *out NULL if the windows prove far longer than was estimated. `load` has the estimates,
 * and patch_bundles is the most that a patch may have on average. */
sono_status wgmma_create(wgmma_plan **out, const tables &geometry, wgmma_load load,
                         size_t patch_bundles, size_t max_frames, const sono_gpu *gpu,
                         sono_error *err);
sono_status wgmma_describe_frames(wgmma_plan *plan, const packed_frames &frames, sono_error *err);
void wgmma_destroy(wgmma_plan *plan);
sono_status wgmma_multiply(const wgmma_plan *plan, const job &work, sono_stream stream,
                           sono_error *err);

} // namespace das_tensor

#endif
