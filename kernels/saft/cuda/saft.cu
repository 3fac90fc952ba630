/* saft: pulse-echo delay and sum, around the arithmetic that the CPU runs too.
 * Reference: sono_das_ref.
 * Layout:  see saft_unit.h. A warp reads 128 contiguous bytes of a ray, and one stretch of a trace.
 * Threads: a warp for 32 depths of a column, and 8 neighbouring columns a block; grid.y strides
 *          over frames.
 * Bound:   instruction issue. */
#include "base/cuda/pieces.h"
#include "kernels/saft/saft_lanes.h"

namespace
{

constexpr int WARPS = 8;

template <bool CUBIC>
__global__ void __launch_bounds__(WARPS *LANES)
    saft(const __grid_constant__ sono_saft_job job, const __grid_constant__ sono_das_call call,
         unsigned first_block)
{
    const size_t n_columns = job.grid.x.count * job.grid.y.count, n_depths = job.grid.z.count;
    const size_t item = size_t(first_block + blockIdx.x) * WARPS + threadIdx.x / LANES;
    const size_t column = item % n_columns, first = item / n_columns * LANES;
    for (size_t f = blockIdx.y; f < call.n_frames && first < n_depths; f += gridDim.y) {
        const float *frame = (const float *)call.in + 2 * f * job.frame_size;
        const vc sum = sum_positions(&job, frame, column, first, CUBIC);
        const size_t z = first + lane_numbers();
        if (z < n_depths)
            ((float2 *)call.out)[(f * n_depths + z) * n_columns + column] = {sum.re, sum.im};
    }
}

} // namespace

sono_status sono_saft_cuda(const sono_saft_job *job, const sono_das_call *call, sono_threads *,
                           sono_error *err)
{
    const size_t n_warps = job->grid.x.count * job->grid.y.count * job->n_blocks;
    const auto kernel = job->is_cubic ? saft<true> : saft<false>;
    const auto launch = [&](unsigned first, unsigned count) {
        const dim3 blocks(count, (unsigned)SONO_MIN(call->n_frames, 65535));
        kernel<<<blocks, WARPS * LANES, 0, call->stream>>>(*job, *call, first);
    };
    const double block_cycles =
        SONO_TERM_CYCLES * WARPS * LANES * job->n_positions * call->n_frames;
    return sono_in_pieces("saft", sono_ceil_div(n_warps, WARPS), block_cycles, call->stream, err,
                          launch);
}
