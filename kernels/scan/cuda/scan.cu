/* gate and stitch, around the arithmetic of scan_pixel.h.
 * Reference: sono_gate_ref and sono_stitch_ref.
 * Threads: one for each column that is gated, and for each pixel that a frame may reach. A warp's
 *          lie side by side in x.
 * Bound:   gate by DRAM; stitch by the float64 of its coordinates. */
#include "kernels/scan/scan_pixel.h"

namespace
{

constexpr unsigned THREADS = 256;

__global__ void __launch_bounds__(THREADS) gate(const __grid_constant__ sono_gate_job job)
{
    const size_t i = size_t(blockIdx.x) * THREADS + threadIdx.x;
    if (i < job.n_values)
        sono_gate_column(&job, i);
}

__global__ void __launch_bounds__(THREADS) stitch(const __grid_constant__ sono_stitch_job job)
{
    const size_t i = size_t(blockIdx.x) * THREADS + threadIdx.x;
    if (i < job.n_pixels)
        sono_stitch_pixel(&job, i);
}

} // namespace

sono_status sono_gate_cuda(const sono_gate_job *job, sono_stream stream, sono_error *err)
{
    gate<<<(unsigned)sono_ceil_div(job->n_values, THREADS), THREADS, 0, stream>>>(*job);
    return sono_gpu_check(cudaGetLastError(), "gate", err);
}

sono_status sono_stitch_cuda(const sono_stitch_job *job, sono_stream stream, sono_error *err)
{
    stitch<<<(unsigned)sono_ceil_div(job->n_pixels, THREADS), THREADS, 0, stream>>>(*job);
    return sono_gpu_check(cudaGetLastError(), "stitch", err);
}
