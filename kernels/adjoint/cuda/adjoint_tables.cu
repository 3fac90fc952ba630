/* tabulate: fills a plan's tables. sum_legs: the sums of leg_sums.h.
 * Threads: a thread for each of a tile's slots. A block of tabulate takes one tile and every few
 *          legs, and a block of sum_legs one leg and every few tiles.
 * Bound:   float64 arithmetic. */
#include "kernels/adjoint/cuda/adjoint.cuh"
#include "kernels/adjoint/leg_sums.h"
#include "kernels/traces/cuda/block_sum.cuh"

namespace sono_adjoints
{
namespace
{

/* Of the slots that count. */
struct extremes {
    double least, greatest;
    float heaviest;

    __device__ void add(const extremes &e)
    {
        *this = {fmin(least, e.least), fmax(greatest, e.greatest), fmaxf(heaviest, e.heaviest)};
    }

    __device__ void add_lanes(int n_lanes)
    {
        for (int step = n_lanes / 2; step; step /= 2)
            add({__shfl_xor_sync(ALL_LANES, least, step),
                 __shfl_xor_sync(ALL_LANES, greatest, step),
                 __shfl_xor_sync(ALL_LANES, heaviest, step)});
    }
};

/* A warp takes a leg, and each of its lanes eight slots. */
__global__ void __launch_bounds__(SLOTS) tabulate(const __grid_constant__ sono_adjoint_tables t)
{
    constexpr int N_WARPS = SLOTS / WARP;
    __shared__ sono_point points[SLOTS];
    __shared__ sono_slot slots[SLOTS];
    __shared__ sono_slot_term terms[N_WARPS][SLOTS];
    const unsigned warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    slots[threadIdx.x] = sono_tile_slots(&t, blockIdx.x)[threadIdx.x];
    points[threadIdx.x] = sono_grid_pixel(&t.grid, slots[threadIdx.x].pixel);
    __syncthreads();
    for (size_t of_all = blockIdx.y * N_WARPS + warp;
         of_all < t.sides[0].n_legs + t.sides[1].n_legs; of_all += gridDim.y * N_WARPS) {
        const sono_table_side &side = t.sides[of_all >= t.sides[0].n_legs];
        const size_t leg = of_all - side.first_leg, row = blockIdx.x * side.n_legs + leg;
        extremes all = {INFINITY, -INFINITY, 0};
        bool has_nan = false;
#pragma unroll 1
        for (unsigned i = lane; i < SLOTS; i += WARP) {
            const sono_slot_term term = terms[warp][i] =
                sono_slot_term_of(&t, &side, leg, slots[i], {points[i], slots[i].pixel});
            if (term.weight == 0)
                continue;
            all.add({term.delay_samples, term.delay_samples, fabsf(term.weight)});
            has_nan |= isnan(term.delay_samples + term.weight);
        }
        all.add_lanes(WARP);
        const sono_tile_span span = sono_tile_span_of(&t, of_all, all.least, all.greatest,
                                                      all.heaviest, __any_sync(ALL_LANES, has_nan));
        if (lane == 0)
            side.spans[row] = span;
        for (unsigned i = lane; i < SLOTS; i += WARP) {
            side.delays[row * SLOTS + i] = sono_slot_delay(terms[warp][i], span);
            if (side.weights)
                side.weights[row * SLOTS + i] = terms[warp][i].weight;
        }
    }
}

sono_status run_tabulate(const sono_adjoint_call *call, sono_error *err)
{
    const sono_adjoint_tables &t = *call->tables;
    const size_t n_groups = sono_ceil_div(t.sides[0].n_legs + t.sides[1].n_legs, SLOTS / WARP);
    const auto launch = [&](const sono_adjoint_tables &some) {
        const dim3 blocks(unsigned(some.n_tiles),
                          unsigned(SONO_MIN(n_groups, 2 * count_parts(call, some.n_tiles))));
        tabulate<<<blocks, SLOTS, 0, call->stream>>>(some);
    };
    return for_tiles("tabulate", t, SONO_LEG_CYCLES * count_legs(t), call->stream, err, launch);
}

__global__ void __launch_bounds__(SLOTS) sum_legs(const __grid_constant__ sono_adjoint_tables t,
                                                  const __grid_constant__ sono_leg_sums job)
{
    const int side = blockIdx.x >= t.sides[0].n_legs;
    sono_leg leg = t.legs[blockIdx.x];
    sono_leg_sum sum = {};
    for (size_t tile = blockIdx.y; tile < t.n_tiles; tile += gridDim.y) {
        const sono_slot slot = sono_tile_slots(&t, tile)[threadIdx.x];
        if (slot.place >= 0)
            sono_add_leg_sum(&sum, &t, &job, side, blockIdx.x - t.sides[side].first_leg, &leg,
                             slot);
    }
    for (int k = 0; job.legs && k < SONO_N_LEG_NUMBERS; k++) {
        const double all = sono_warp_sum(sum.by[k]);
        if (threadIdx.x % WARP == 0 && all != 0)
            atomicAdd(&job.legs[blockIdx.x].by[k], all);
    }
}

} // namespace
} // namespace sono_adjoints

using namespace sono_adjoints;

sono_status sono_sum_legs_cuda(const sono_adjoint_tables *t, const sono_leg_sums *sums,
                               sono_stream stream, sono_error *err)
{
    constexpr size_t BLOCK_TILES = 32;
    const auto launch = [&](const sono_adjoint_tables &some) {
        const size_t n_parts = SONO_MIN(sono_ceil_div(some.n_tiles, BLOCK_TILES), MOST_BLOCKS);
        const dim3 blocks(unsigned(count_legs(some)), unsigned(n_parts));
        sum_legs<<<blocks, SLOTS, 0, stream>>>(some, *sums);
    };
    /* A derivative is a difference, so a leg is evaluated for each of its numbers. */
    const double leg_cycles = SONO_LEG_CYCLES * SONO_N_LEG_NUMBERS;
    return for_tiles("sum_legs", *t, leg_cycles * count_legs(*t), stream, err, launch);
}

extern "C" const sono_adjoint_unit sono_adjoint_cuda = {
    nullptr, run_tabulate, run_forward, run_adjoint, run_gradient, sono_remodulate_cuda};
