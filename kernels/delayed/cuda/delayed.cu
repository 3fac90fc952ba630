/* Delayed channels and the adaptive methods, around the arithmetic that the CPU runs too.
 * Reference: sono_delayed_channel_ref and sono_delayed_method_ref.
 * Layout:  see delayed_unit.h and delay_lanes.h.
 * Threads: tabulate and delay take 32 pixels a block, one in each lane, so a warp reads
 * neighbouring samples of one trace. delay's 8 warps take 32 channels, and transpose them in shared
 *          memory. in combine a warp takes one pixel at a time, with channels across its lanes.
 * Bound:   delay by reading its table from DRAM, or with many transmits by the cache; combine by
 *          shared memory. */
#include "base/cuda/pieces.h"
#include "kernels/das/cuda/das_scene.cuh"
#include "kernels/delayed/cuda/slsc_half.cuh"
#include "kernels/delayed/delay_lanes.h"

namespace
{

constexpr int COMBINING_WARPS = 4, PIXELS_A_WARP = 4;
constexpr int WARPS = 8, BLOCK_CHANNELS = WARPS * CHANNELS;
static_assert(BLOCK_CHANNELS == SONO_MOST_LANES, "a block writes whole planes of scratch");

__global__ void __launch_bounds__(WARPS *LANES)
    tabulate_strip(const __grid_constant__ sono_delayed_plan plan,
                   const __grid_constant__ sono_strip strip, unsigned first_block)
{
    tabulate_pixel(&plan, &strip, size_t(first_block + blockIdx.x) * LANES + lane_numbers(),
                   threadIdx.x / LANES, WARPS);
}

template <bool CUBIC>
__global__ void __launch_bounds__(WARPS *LANES)
    delay_strip(const __grid_constant__ sono_delayed_plan plan,
                const __grid_constant__ sono_strip strip, unsigned first_block)
{
    __shared__ float planes[SONO_SCRATCH_PLANES][BLOCK_CHANNELS][LANES + 1];
    const int lane = lane_numbers(), warp = threadIdx.x / LANES;
    const unsigned block = first_block + blockIdx.x;
    const size_t first_pixel = size_t(block) * LANES;
    const size_t first_channel = size_t(blockIdx.y) * BLOCK_CHANNELS;
    vc values[CHANNELS];
    vf weights[CHANNELS];
    delay_channels(values, weights, &plan, &strip, block, first_channel + warp * CHANNELS, CUBIC);
    if (plan.options.output == SONO_DELAYED_CHANNELS) {
        float2 *out = (float2 *)strip.out + strip.first_column + first_pixel + lane;
#pragma unroll
        for (int c = 0; c < CHANNELS; c++) {
            const size_t channel = first_channel + warp * CHANNELS + c;
            if (channel < plan.problem.n_receivers && first_pixel + lane < strip.n_pixels)
                out[channel * plan.n_columns] = {values[c].re, values[c].im};
        }
        return;
    }
#pragma unroll
    for (int c = 0; c < CHANNELS; c++) {
        planes[0][warp * CHANNELS + c][lane] = values[c].re;
        planes[1][warp * CHANNELS + c][lane] = values[c].im;
        planes[2][warp * CHANNELS + c][lane] = weights[c];
    }
    __syncthreads();
    for (int i = warp; i < LANES && first_pixel + i < strip.n_pixels; i += WARPS) {
        float *to = strip.scratch + (first_pixel + i) * SONO_SCRATCH_PLANES * plan.n_padded;
#pragma unroll
        for (int plane = 0; plane < SONO_SCRATCH_PLANES; plane++)
            to[plane * plan.n_padded + first_channel + lane] = planes[plane][lane][i];
    }
}

template <sono_delayed_output METHOD, bool SHARED, bool HALF = false>
__global__ void __launch_bounds__(COMBINING_WARPS *LANES,
                                  METHOD == SONO_DELAYED_MINIMUM_VARIANCE ? 4 : 8)
    combine_strip(const __grid_constant__ sono_delayed_plan plan,
                  const __grid_constant__ sono_strip strip, size_t first_pixel, size_t end_pixel)
{
    extern __shared__ __align__(16) float shared[];
    const unsigned n_warps = blockDim.x / LANES, warp = threadIdx.x / LANES;
    const size_t first = size_t(blockIdx.x) * n_warps + warp;
    float *workspace = SHARED ? shared + warp * unsigned(plan.workspace_size)
                              : strip.workspace + first * plan.workspace_size;
    for (size_t i = first_pixel + first; i < end_pixel; i += size_t(gridDim.x) * n_warps) {
        aperture a = find_aperture(&plan, &strip, i, workspace);
        write_pixel(&plan, &strip, i,
                    HALF ? short_lag_coherence_in_half(&a, &plan.options)
                         : apply_method(&a, &plan.options, METHOD));
    }
}

unsigned count_blocks(const sono_strip *strip)
{
    return (unsigned)sono_ceil_div(strip->n_pixels, LANES);
}

sono_status tabulate(const sono_delayed_plan *plan, const sono_strip *strip, sono_stream stream,
                     sono_error *err)
{
    const auto launch = [&](unsigned first, unsigned count) {
        tabulate_strip<<<count, WARPS * LANES, 0, stream>>>(*plan, *strip, first);
    };
    const double block_cycles =
        SONO_LEG_CYCLES * LANES * (plan->problem.n_transmits + plan->problem.n_receivers);
    return sono_in_pieces("tabulate_strip", count_blocks(strip), block_cycles, stream, err, launch);
}

sono_status delay(const sono_delayed_plan *plan, const sono_strip *strip, sono_stream stream,
                  sono_error *err)
{
    const auto kernel =
        plan->problem.interpolation == SONO_CUBIC ? delay_strip<true> : delay_strip<false>;
    const auto launch = [&](unsigned first, unsigned count) {
        const dim3 blocks(count, unsigned(plan->n_padded / BLOCK_CHANNELS));
        kernel<<<blocks, WARPS * LANES, 0, stream>>>(*plan, *strip, first);
    };
    const double block_cycles =
        SONO_TERM_CYCLES * LANES * plan->problem.n_transmits * plan->n_padded;
    return sono_in_pieces("delay_strip", count_blocks(strip), block_cycles, stream, err, launch);
}

template <bool SHARED> auto kernel_for(sono_delayed_output method)
{
    return method == SONO_DELAYED_MINIMUM_VARIANCE
               ? combine_strip<SONO_DELAYED_MINIMUM_VARIANCE, SHARED>
           : method == SONO_DELAYED_SLSC ? combine_strip<SONO_DELAYED_SLSC, SHARED>
                                         : combine_strip<SONO_DELAYED_PHASE_COHERENCE, SHARED>;
}

void combine_pixels(const sono_delayed_plan *plan, const sono_strip *strip, size_t first,
                    size_t count, sono_stream stream)
{
    if (plan->n_workspaces) {
        kernel_for<false>(plan->options.output)<<<(unsigned)plan->n_workspaces, LANES, 0, stream>>>(
            *plan, *strip, first, first + count);
    } else {
        const size_t n_warps =
            SONO_MIN(SONO_SHARED_WORKSPACE / plan->workspace_size, COMBINING_WARPS);
        const bool is_half = plan->options.output == SONO_DELAYED_SLSC &&
                             plan->problem.precision == SONO_PRECISION_AUTO;
        const auto kernel = is_half ? combine_strip<SONO_DELAYED_SLSC, true, true>
                                    : kernel_for<true>(plan->options.output);
        kernel<<<(unsigned)sono_ceil_div(count, n_warps * PIXELS_A_WARP), unsigned(n_warps * LANES),
                 n_warps * plan->workspace_size * sizeof(float), stream>>>(*plan, *strip, first,
                                                                           first + count);
    }
}

/* No method passes over its work space more often than there are channels. */
sono_status combine(const sono_delayed_plan *plan, const sono_strip *strip, sono_stream stream,
                    sono_error *err)
{
    const double pixel_cycles = 4 * SONO_TAP_CYCLES * plan->workspace_size * plan->n_padded;
    const auto launch = [&](size_t first, size_t count) {
        combine_pixels(plan, strip, first, count, stream);
    };
    return sono_in_pieces("combine_strip", strip->n_pixels, pixel_cycles, stream, err, launch);
}

} // namespace

extern "C" const sono_delayed_unit sono_delayed_cuda = {tabulate, delay, combine};

sono_status sono_delayed_upload(sono_das_problem *out, const sono_das_problem *problem,
                                sono_error *err)
{
    return sono_das::scene_create(out, problem, err);
}

void sono_delayed_unload(const sono_das_problem *copy) { sono_das::scene_destroy(copy); }
