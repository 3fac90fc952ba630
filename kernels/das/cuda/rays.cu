/* The rays through layers, once for a plan. The host runs the same functions, which are in
 * model/refraction/wavefront.h.
 * spread:  a block for each source and drift fills its contours, one interface after another.
 * solve:   a thread for each element and pixel. A warp takes a patch of 8 x 4 pixels, whose
 *          searches read the same forks and end in cells close together.
 * gather:  a thread for each wavefront and pixel reads the elements' times.
 * Bound:   instruction issue, or float64 on devices that have little of it. */
#include "base/cuda/pieces.h"
#include "kernels/das/cuda/das_scene.cuh"
#include "kernels/das/rays.h"

namespace
{

using namespace sono_das;

constexpr unsigned SPREAD_THREADS = 512, THREADS = 256, PATCH_WIDTH = 8;
constexpr size_t MOST_BLOCKS = 65535;

__global__ void __launch_bounds__(SPREAD_THREADS)
    spread(const __grid_constant__ sono_medium m, unsigned first_source)
{
    sono_medium_spread(&m, int(first_source + blockIdx.x), (int)blockIdx.y, (int)threadIdx.x,
                       SPREAD_THREADS);
}

/* A block's pixels are `width` columns of some lines of the grid. */
struct blocking {
    unsigned width, n_across;
};

template <bool MAY_DRIFT>
__global__ void __launch_bounds__(THREADS, MAY_DRIFT ? 2 : 4)
    solve(const __grid_constant__ sono_refraction r, const __grid_constant__ sono_grid grid,
          blocking blocks, unsigned first_block)
{
    const unsigned block = first_block + blockIdx.x;
    const unsigned ix = block % blocks.n_across * blocks.width + threadIdx.x % blocks.width;
    const unsigned line =
        block / blocks.n_across * (THREADS / blocks.width) + threadIdx.x / blocks.width;
    const unsigned ny = (unsigned)grid.y.count;
    const size_t e = blockIdx.z * gridDim.y + blockIdx.y;
    if (ix >= grid.x.count || line >= ny * grid.z.count || e >= r.n_elements)
        return;
    const sono_pixel p = sono_pixel_at(&grid, ix, line % ny, line / ny);
    sono_refraction_store(&r, e, p.index, sono_element_term(&r, e, p.at_m, MAY_DRIFT));
}

/* Blocks that follow each other take the same pixels, whose times are then in the cache. */
__global__ void __launch_bounds__(THREADS)
    gather(const __grid_constant__ sono_refraction r, const __grid_constant__ sono_grid grid,
           size_t first, size_t end)
{
    for (size_t i = first + size_t(blockIdx.y) * THREADS + threadIdx.x; i < end;
         i += size_t(gridDim.y) * THREADS)
        sono_refraction_store(
            &r, r.n_elements + blockIdx.x, i,
            sono_wavefront_term(&r, &r.wavefronts[blockIdx.x], sono_pixel_of(&grid, i)));
}

/* Calls visit(pointer, count) for each array that the host has filled. */
template <class Visit> void each_array(sono_refraction *r, Visit visit)
{
    sono_medium *m = &r->medium;
    visit(&m->layers.vertices, (size_t)m->layers.n_vertices);
    visit(&m->nodes, (size_t)m->first_node[m->layers.count - 1]);
    visit(&m->drifts_s_per_m, (size_t)m->n_drifts);
    visit(&m->sources, (size_t)m->n_sources);
    visit(&r->elements, r->n_elements);
    visit(&r->source_of, r->n_elements);
    visit(&r->wavefronts, r->n_wavefronts);
    visit(&r->wavelets, r->n_wavelets);
}

/* Points r to one new block on the device, with those arrays in it and room for the contours. */
sono_status move_to_device(char **block, sono_refraction *r, sono_error *err)
{
    constexpr size_t ALIGNMENT = 16;
    size_t n_bytes = 0, at = 0, n_nodes = sono_medium_size(&r->medium);
    each_array(r, [&](auto **array, size_t n) {
        n_bytes += sono_round_up(n * sizeof **array, ALIGNMENT);
    });
    SONO_TRY(sono_gpu_create_pooled(
        (void **)block, n_bytes + n_nodes * (sizeof(sono_fork) + sizeof(sono_arrival)), err));
    r->medium.forks = (sono_fork *)(*block + n_bytes);
    r->medium.arrivals = (sono_arrival *)(r->medium.forks + n_nodes);
    char *packed = (char *)calloc(n_bytes, 1);
    if (!packed)
        return sono_fail_memory(err);
    each_array(r, [&](auto **array, size_t n) {
        if (n)
            memcpy(packed + at, *array, n * sizeof **array);
        *array = (decltype(+*array))(*block + at);
        at += sono_round_up(n * sizeof **array, ALIGNMENT);
    });
    /* Pageable memory has been read by the time that the call returns. */
    sono_status status = sono_gpu_copy(*block, packed, n_bytes, cudaStreamPerThread, err);
    free(packed);
    return status;
}

sono_status launch_all(const sono_refraction &r, const sono_grid &grid, sono_error *err)
{
    const sono_medium &m = r.medium;
    const auto spread_some = [&](unsigned first, unsigned count) {
        spread<<<dim3(count, m.n_drifts), SPREAD_THREADS, 0, cudaStreamPerThread>>>(m, first);
    };
    const double source_cycles = SONO_RAY_CYCLES * sono_medium_size(&m) / SONO_MAX(m.n_sources, 1);
    SONO_TRY(sono_in_pieces("spread", m.n_sources, source_cycles, cudaStreamPerThread, err,
                            spread_some));
    const size_t n_lines = grid.y.count * grid.z.count;
    blocking blocks = {PATCH_WIDTH, 0};
    while (blocks.width < THREADS && THREADS / blocks.width > n_lines)
        blocks.width *= 2;
    blocks.n_across = (unsigned)sono_ceil_div(grid.x.count, blocks.width);
    const auto kernel = m.n_drifts > 1 ? solve<true> : solve<false>;
    const auto solve_some = [&](unsigned first, unsigned count) {
        const dim3 all(count, (unsigned)SONO_MIN(r.n_elements, MOST_BLOCKS),
                       (unsigned)sono_ceil_div(r.n_elements, MOST_BLOCKS));
        kernel<<<all, THREADS, 0, cudaStreamPerThread>>>(r, grid, blocks, first);
    };
    const size_t n_blocks = blocks.n_across * sono_ceil_div(n_lines, THREADS / blocks.width);
    const double block_cycles = SONO_RAY_CYCLES * THREADS * r.n_elements * SONO_MIN(m.n_drifts, 4);
    SONO_TRY(sono_in_pieces("solve", n_blocks, block_cycles, cudaStreamPerThread, err, solve_some));
    return sono_rays_gather_cuda(&r, &grid, cudaStreamPerThread, err);
}

} // namespace

sono_status sono_rays_place_cuda(char **block, sono_refraction *tables, sono_error *err)
{
    SONO_TRY(move_to_device(block, tables, err));
    return sono_stream_finish(cudaStreamPerThread, err);
}

sono_status sono_rays_gather_cuda(const sono_refraction *placed, const sono_grid *grid,
                                  sono_stream stream, sono_error *err)
{
    if (!placed->n_wavefronts)
        return SONO_OK;
    const auto launch = [&](size_t first, size_t count) {
        const dim3 runs((unsigned)placed->n_wavefronts, (unsigned)SONO_MIN(count, MOST_BLOCKS));
        const size_t end = SONO_MIN((first + count) * THREADS, placed->n_pixels);
        gather<<<runs, THREADS, 0, stream>>>(*placed, *grid, first * THREADS, end);
    };
    const double pixel_cycles =
        SONO_LEG_CYCLES * placed->n_wavefronts + SONO_TERM_CYCLES * 4 * placed->n_wavelets;
    return sono_in_pieces("gather", sono_ceil_div(placed->n_pixels, THREADS),
                          THREADS * pixel_cycles, stream, err, launch);
}

sono_status sono_rays_solve_cuda(const sono_refraction *tables, const sono_grid *grid,
                                 sono_error *err)
{
    if (tables->medium.layers.has_auto)
        return SONO_OK;
    sono_refraction r = *tables;
    char *block = nullptr;
    sono_status status = move_to_device(&block, &r, err);
    if (status == SONO_OK)
        status = launch_all(r, *grid, err);
    sono_error later;
    sono_status finished =
        sono_stream_finish(cudaStreamPerThread, status == SONO_OK ? err : &later);
    free_array(block);
    return status == SONO_OK ? finished : status;
}
