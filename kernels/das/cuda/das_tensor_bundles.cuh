/* The list of what each patch multiplies, for multiply_by_wgmma. A bundle is one transmit's traces
 * at four receivers, and takes one slot of shared memory. If its windows are longer than a slot's,
 * it is listed once for each of several passes, each of which does the steps that start in one
 * stretch of the windows. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_TENSOR_BUNDLES_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_TENSOR_BUNDLES_CUH

#include "kernels/das/cuda/das_tensor.cuh"

namespace das_tensor
{

constexpr int MAX_WIDTH_SAMPLES = 128; /* a box of the copy engine is at most 256 elements wide */
constexpr int WIDTH_UNIT = 8;
constexpr unsigned ONLY_PASS = UINT16_MAX;

struct alignas(8) bundle {
    uint16_t transmit_row, receive_rows; /* in the patch's tables; the second counts in fours */
    uint16_t pass;
    uint8_t width_samples;
    bool begins_transmit;
};

/* A patch's bundles. */
struct alignas(16) bundle_run {
    unsigned patch, first, count;
};

struct bundle_list {
    bundle *bundles;
    bundle_run *runs;
    size_t n_runs;
};

/* The windows of the bundles, estimated or measured. */
struct window_census {
    static constexpr int N_WIDTHS = 32;
    double share[N_WIDTHS]; /* of each multiple of WIDTH_UNIT; the last has all that are wider */
    double steps;           /* of a tile in a trace, on average */
};

__host__ __device__ inline int width_index(int width_samples)
{
    return SONO_MIN(width_samples / WIDTH_UNIT, window_census::N_WIDTHS) - 1;
}

/* Adds a share of bundles, given the most between the delays of a tile and of a patch. */
void add_to_census(window_census *census, double share, double tile_spread, double patch_spread,
                   weighting by, const sono_das_problem *problem);

/* n_bundles is 0 if delays spread too far to be tabulated so. */
sono_status measure_census(window_census *out, size_t *n_bundles, const tables &geometry,
                           weighting by, sono_error *err);

/* The most that are listed for a patch of so many legs, on average. */
inline size_t most_bundles(size_t n_transmits, size_t n_receivers)
{
    return 2 * n_transmits * sono_ceil_div(n_receivers, BUNDLE_LEGS) + 16;
}

inline size_t bundle_list_bytes(size_t n_patches, size_t n_transmits, size_t n_receivers)
{
    return n_patches *
               (most_bundles(n_transmits, n_receivers) * sizeof(bundle) + sizeof(bundle_run)) +
           4 * ARRAY_SLACK_BYTES + 512;
}

/* `fits` is false if there would be more than `most` bundles. */
sono_status bundle_list_create(bundle_list *out, bool *fits, const tables &geometry, weighting by,
                               int slot_samples, size_t most, sono_error *err);

/* Leaves out the patches that have no bundle, but for one if all are so. */
sono_status drop_empty_runs(bundle_list *list, sono_error *err);
void bundle_list_destroy(bundle_list *list);

/* From one pass to the next. */
__host__ __device__ inline int pass_stride(int slot_samples, weighting by)
{
    return slot_samples - step_samples(by);
}

__host__ __device__ inline int count_passes(int width_samples, int slot_samples, weighting by)
{
    const int stride = pass_stride(slot_samples, by);
    return width_samples <= slot_samples ? width_samples > 0
                                         : (width_samples + stride - 1) / stride;
}

/* a and b are rows of the transmit and receive tables. */
__device__ inline int trace_between(const tables &g, size_t a, size_t b)
{
    const int transmit = g.transmit.legs[a], receiver = g.receive.legs[b];
    return receiver < 0 ? -1 : g.trace_of[transmit * g.n_receivers + receiver];
}

/* What a tile reads of a trace, from where its first step can start. */
__device__ inline window stepped_window(const tables &g, span a, span b, weighting by)
{
    window w = window_of(a, b, g.reach, g.record);
    if (by == SPARSE && w.first <= w.last)
        w.first -= (w.first - g.record.first) & (SPARSE_RUN - 1);
    return w;
}

__device__ inline int count_steps(window w, weighting by)
{
    return (w.last - w.first) / step_samples(by) + 1;
}

__device__ inline bundle load_bundle(const bundle *from)
{
    const uint2 bits = __ldg((const uint2 *)from);
    return reinterpret_cast<const bundle &>(bits);
}

} // namespace das_tensor

#endif
