/* The products of das_tensor.cuh on coarse grids, with tiles that follow the wavefronts.
 *
 * A tile's window is short if its pixels have nearly the same delay. Along a curve of equal delay
 * that holds even for pixels that lie far apart, but the curve's slope depends on the transmit and
 * the receiver. So the legs are divided into subapertures, within which it differs little, and each
 * subaperture has patches of its own: the grid is cut into columns, a column's pixels are sorted by
 * their delay, and every 256 of them are a patch. Halving a patch three times, across the column or
 * by delay, gives its tiles. Pixels that a subaperture does not reach are left out.
 *
 * Each subaperture gives a partial image, and those are added at the end. More subapertures mean
 * shorter windows, but larger tables and more to add. das_sorted_layout.cu weighs that,
 * das_sorted_pixels.cu sorts, and das_sorted_images.cu adds. */
#ifndef SONO_KERNELS_DAS_CUDA_SORTED_DAS_SORTED_CUH
#define SONO_KERNELS_DAS_CUDA_SORTED_DAS_SORTED_CUH

#include "kernels/das/cuda/das_tensor_products.cuh"
#include "kernels/das/cuda/das_tensor_tables.cuh"

namespace das_tensor
{

constexpr int BY_DELAY = 2; /* in place of the axis z */

struct columns {
    unsigned count[3];             /* of the grid's pixels along x, y and z */
    unsigned size[2], n_across[2]; /* along x and y */
    unsigned n_levels;             /* patches in one */
    unsigned halvings[PATCH_BITS]; /* their axes */
};

struct sorted_layout {
    columns cut;
    unsigned n_halvings[2]; /* of the legs, by side */
    size_t most_legs[2];    /* in a subaperture */
    size_t n_subapertures;  /* at most */
    bool has_float_images;
    double live_share; /* of the sums, which have a weight */
    wgmma_load load;
    timing time; /* less packing; infinite if there is no layout */
};

__host__ __device__ inline size_t count_patches(const columns &c)
{
    return (size_t)c.n_across[0] * c.n_across[1] * c.n_levels;
}

/* In host memory. */
struct leg_orders {
    int *of[2];
};

sono_status leg_orders_create(leg_orders *out, const sono_das_problem *problem, sono_error *err);
void leg_orders_destroy(leg_orders *orders);

/* The places in its order of the group that holds `place`, after so many halvings. */
window group_of(const sono_das_problem *problem, side of, unsigned n_halvings, int place);

sorted_layout choose_sorted_layout(const sono_das_problem *problem, const leg_orders &orders,
                                   const sono_gpu *gpu);

/* Of the tables, the list of bundles and the partial images. */
size_t sorted_bytes(const sorted_layout &layout, const sono_das_problem *problem);

/* Makes the tables and the partial images. */
sono_status sorted_tables_create(job *out, const sorted_layout &layout, const leg_orders &orders,
                                 const sono_das_problem *problem, const sono_das_problem &scene,
                                 const trace_list &traces, sono_error *err);

inline size_t count_partial_items(size_t n_patches, size_t n_frames, bool are_floats)
{
    return sono_ceil_div(n_frames, RUN_FRAMES) * n_patches * PATCH_PIXELS * RUN_PIECES *
           (are_floats ? 2 : 1);
}

sono_status add_partial_images(const job &work, sono_stream stream, sono_error *err);

} // namespace das_tensor

#endif
