/* The rays of one frame. The host runs the same functions (kernels/views/fronts.h).
 * Threads: fill_fronts has a block for each element, which takes one interface after another.
 *          fill_anchors has a thread for each anchor, and trace one for each pixel; grid.y counts
 *          elements and grid.z paths. A warp's pixels lie in a row, so they try the same few nodes
 *          and write whole cache lines.
 * Bound:   instruction issue. */
#include "kernels/das/rays.h"
#include "kernels/views/cuda/packed_leg.cuh"
#include "kernels/views/tracer.h"

namespace
{

using namespace sono_views;

constexpr unsigned THREADS = 256, FRONT_THREADS = 512, MOST_BLOCKS = 65535;

__global__ void __launch_bounds__(FRONT_THREADS) fill_fronts(const __grid_constant__ sono_fronts f)
{
    /* The two fronts at the back wall start from the same one, and are filled together. */
    for (int front = 0; front < SONO_MIN(f.n_fronts, f.n_interfaces); front++) {
        const int n_together = front + 1 == f.n_interfaces ? f.n_fronts - front : 1;
        for (int i = (int)threadIdx.x; i < n_together * f.n_nodes; i += FRONT_THREADS)
            sono_front_fill(&f, front + i / f.n_nodes, (int)blockIdx.x, i % f.n_nodes);
        __syncthreads();
    }
}

__global__ void __launch_bounds__(THREADS) fill_spots(const __grid_constant__ sono_fronts f)
{
    const unsigned pixel = blockIdx.x * THREADS + threadIdx.x;
    if (pixel < f.n_pixels)
        sono_spot_fill(&f, pixel);
}

__global__ void __launch_bounds__(THREADS)
    fill_anchors(const __grid_constant__ sono_fronts f, unsigned n_items)
{
    const unsigned item = blockIdx.x * THREADS + threadIdx.x;
    for (unsigned e = blockIdx.y; item < n_items && e < (unsigned)f.n_elements; e += gridDim.y)
        sono_anchor_fill(&f, &f.paths[blockIdx.z], (int)e, item);
}

/* A thread takes its pixel for several elements, which share the work of finding its row. */
__global__ void __launch_bounds__(THREADS)
    trace(const __grid_constant__ sono_fronts f, float sample_rate_hz, float turns_per_sample)
{
    const unsigned pixel = blockIdx.x * THREADS + threadIdx.x;
    if (pixel >= f.n_pixels)
        return;
    const sono_front_path *path = &f.paths[blockIdx.z];
    const unsigned row = pixel / f.n_columns, column = pixel % f.n_columns;
    for (unsigned e = blockIdx.y; e < (unsigned)f.n_elements; e += gridDim.y) {
        const sono_front_term term = sono_front_path_term(&f, path, (int)e, row, column);
        const size_t at = size_t(e) * f.n_pixels + pixel;
        sono_front_path_store(path, at, term);
        if (path->packed)
            ((packed_leg *)path->packed)[at] =
                pack_leg<float>((float)term.time_s * sample_rate_hz, turns_per_sample, term.weight);
    }
}

} // namespace

sono_status sono_tracer_run_cuda(const sono_tracer *tracer, sono_stream stream, sono_error *err)
{
    constexpr unsigned ELEMENTS_A_THREAD = 8;
    const sono_fronts &f = tracer->fronts;
    const unsigned n_elements = (unsigned)f.n_elements, n_paths = (unsigned)f.n_paths;
    const unsigned n_runs = (unsigned)sono_ceil_div(f.n_pixels, THREADS);
    const unsigned n_anchors = f.n_pixels / f.n_columns * f.n_anchors;
    fill_fronts<<<n_elements, FRONT_THREADS, 0, stream>>>(f);
    SONO_CUDA(cudaGetLastError());
    fill_spots<<<n_runs, THREADS, 0, stream>>>(f);
    SONO_CUDA(cudaGetLastError());
    const dim3 anchors((unsigned)sono_ceil_div(n_anchors, THREADS),
                       SONO_MIN(n_elements, MOST_BLOCKS), n_paths);
    fill_anchors<<<anchors, THREADS, 0, stream>>>(f, n_anchors);
    SONO_CUDA(cudaGetLastError());
    const dim3 rays(n_runs, (unsigned)sono_ceil_div(n_elements, ELEMENTS_A_THREAD), n_paths);
    trace<<<rays, THREADS, 0, stream>>>(f, (float)tracer->job.sample_rate_hz,
                                        float(tracer->job.radians_per_sample / (2 * SONO_PI)));
    SONO_CUDA(cudaGetLastError());
    for (unsigned p = 0; p < n_paths; p++)
        SONO_TRY(sono_rays_gather_cuda(&tracer->placed[p], &f.grid, stream, err));
    return SONO_OK;
}
