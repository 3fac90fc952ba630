/* The tables of waves through a sound-speed map. The host runs the same functions.
 * Threads: one for each node of a run; grid.y strides over elements, and then over waves.
 * Bound:   reading every element's time for every wave, mostly from the cache. */
#include "base/cuda/pieces.h"
#include "kernels/das/cuda/das_scene.cuh"
#include "kernels/eikonal/map_waves.h"

namespace
{

using namespace sono_das;

constexpr unsigned THREADS = 256, MOST_ROWS = 256;

template <bool ARE_WAVES>
__global__ void __launch_bounds__(THREADS)
    fill(const __grid_constant__ sono_map_waves w, unsigned first_block)
{
    const size_t i = size_t(first_block + blockIdx.x) * THREADS + threadIdx.x;
    if (i >= w.waves.n_pixels || w.first_node + i >= sono_lattice_size(&w.nodes))
        return;
    const sono_point at_m = sono_lattice_point(&w.nodes, w.first_node + i);
    const size_t n_rows = ARE_WAVES ? w.waves.n_wavefronts : w.waves.n_elements;
    for (size_t row = blockIdx.y; row < n_rows; row += gridDim.y)
        if (ARE_WAVES)
            sono_map_waves_store(&w, row, i, at_m);
        else
            sono_map_waves_time_element(&w, row, i, at_m);
}

sono_status launch_all(sono_map_waves *w, const sono_refraction *host, sono_error *err)
{
    sono_refraction *r = &w->waves;
    const size_t n_nodes = sono_lattice_size(&w->nodes);
    r->n_pixels = sono_map_waves_run(r->n_elements, n_nodes);
    SONO_TRY(make_array(&r->elements, r->n_elements, host->elements, err));
    SONO_TRY(make_array(&r->wavefronts, r->n_wavefronts, host->wavefronts, err));
    SONO_TRY(make_array(&r->wavelets, r->n_wavelets, host->wavelets, err));
    SONO_TRY(make_array(&r->times_s, r->n_elements * r->n_pixels, nullptr, err));
    const unsigned n_blocks = (unsigned)sono_ceil_div(r->n_pixels, THREADS);
    const auto launch = [&](unsigned first, unsigned count) {
        fill<false><<<dim3(count, (unsigned)SONO_MIN(r->n_elements, 16)), THREADS, 0,
                      cudaStreamPerThread>>>(*w, first);
        fill<true><<<dim3(count, (unsigned)SONO_MIN(r->n_wavefronts, MOST_ROWS)), THREADS, 0,
                     cudaStreamPerThread>>>(*w, first);
    };
    const double node_cycles =
        SONO_LEG_CYCLES * (r->n_elements + r->n_wavefronts) + 4 * SONO_TERM_CYCLES * r->n_wavelets;
    for (w->first_node = 0; w->first_node < n_nodes; w->first_node += r->n_pixels)
        SONO_TRY(sono_in_pieces("fill", n_blocks, THREADS * node_cycles, cudaStreamPerThread, err,
                                launch));
    return SONO_OK;
}

} // namespace

sono_status sono_map_waves_cuda(const sono_map_waves *waves, sono_error *err)
{
    sono_map_waves w = *waves;
    w.waves.elements = nullptr;
    w.waves.wavefronts = nullptr;
    w.waves.wavelets = nullptr;
    const sono_status status = launch_all(&w, &waves->waves, err);
    sono_error later;
    const sono_status finished =
        sono_stream_finish(cudaStreamPerThread, status == SONO_OK ? err : &later);
    free_array(w.waves.elements);
    free_array(w.waves.wavefronts);
    free_array(w.waves.wavelets);
    free_array(w.waves.times_s);
    return status == SONO_OK ? finished : status;
}
