/* overlay_pixels: flow over B-mode. Reference: sono_overlay_ref.
 * Layout:  as overlay.h has it.
 * Threads: one a pixel, 256 a block; grid.y counts frames, of which a batch has 4096 at most.
 * Bound:   the launch. */
#include "kernels/flow/overlay.h"

namespace
{

constexpr unsigned THREADS = 256;

__global__ void overlay_pixels(const sono_overlay_job job)
{
    size_t pixel = (size_t)blockIdx.x * THREADS + threadIdx.x;
    if (pixel < job.n_pixels)
        sono_overlay_pixel(&job, blockIdx.y, pixel);
}

} // namespace

sono_status sono_overlay_cuda(const sono_overlay_job *job, sono_stream stream, sono_error *err)
{
    dim3 grid(sono_ceil_div(job->n_pixels, THREADS), job->n_frames);
    overlay_pixels<<<grid, THREADS, 0, stream>>>(*job);
    return sono_gpu_check(cudaGetLastError(), "overlay kernel", err);
}
