/* A finisher's two kernels, around the arithmetic of method_pixel.h. Reference: sono_das_ref.
 * Threads: one per pixel; grid.y strides over frames.
 * Bound:   weigh, which runs once for a plan, by float64; finish by DRAM, or for one image by the
 *          launch. */
#include "base/cuda/pieces.h"
#include "kernels/das/cuda/das_scene.cuh"
#include "kernels/das/method_pixel.h"

namespace sono_das
{
namespace
{

constexpr unsigned THREADS = 256;

__global__ void __launch_bounds__(THREADS)
    weigh(float *weights, const __grid_constant__ sono_das_problem scene, const uint64_t *masks,
          unsigned first_block)
{
    const size_t pixel = size_t(first_block + blockIdx.x) * THREADS + threadIdx.x;
    if (pixel < sono_grid_size(&scene.grid))
        weights[pixel] = sono_weigh_pixel(&scene, masks, pixel);
}

__global__ void __launch_bounds__(THREADS) finish(const __grid_constant__ sono_finish_job job)
{
    const size_t pixel = size_t(blockIdx.x) * THREADS + threadIdx.x;
    for (size_t frame = blockIdx.y; frame < job.n_frames && pixel < job.n_pixels;
         frame += gridDim.y)
        sono_finish_pixel(&job, frame, pixel);
}

sono_status weigh_scene(float *weights, sono_das_problem *scene, uint64_t **device_masks,
                        const sono_das_problem *p, const uint64_t *masks, sono_error *err)
{
    SONO_TRY(scene_create(scene, p, err));
    SONO_TRY(make_array(device_masks, sono_count_masks(p), masks, err));
    const unsigned n_blocks = (unsigned)sono_ceil_div(sono_grid_size(&p->grid), THREADS);
    const double pixel_cycles = SONO_LEG_CYCLES * (p->n_transmits + sono_count_masks(p));
    const auto launch = [&](unsigned first, unsigned count) {
        weigh<<<count, THREADS, 0, cudaStreamPerThread>>>(weights, *scene, *device_masks, first);
    };
    SONO_TRY(sono_in_pieces("weigh", n_blocks, THREADS * pixel_cycles, cudaStreamPerThread, err,
                            launch));
    return sono_stream_finish(cudaStreamPerThread, err);
}

} // namespace
} // namespace sono_das

sono_status sono_weigh_cuda(float *weights, const sono_das_problem *problem, const uint64_t *masks,
                            sono_error *err)
{
    sono_das_problem scene;
    uint64_t *device_masks = nullptr;
    sono_status status = sono_das::weigh_scene(weights, &scene, &device_masks, problem, masks, err);
    sono_das::free_array(device_masks);
    sono_das::scene_destroy(&scene);
    return status;
}

sono_status sono_finish_cuda(const sono_finish_job *job, sono_stream stream, sono_error *err)
{
    using sono_das::THREADS;
    const dim3 blocks((unsigned)sono_ceil_div(job->n_pixels, THREADS),
                      (unsigned)SONO_MIN(job->n_frames, 65535));
    sono_das::finish<<<blocks, THREADS, 0, stream>>>(*job);
    return sono_gpu_check(cudaGetLastError(), "finish", err);
}
