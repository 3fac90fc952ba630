/* gather: the forward product, or the gradient by the legs. References: sono_das_ref and
 * sono_adjoint_gradient_ref.
 * Layout:  reads samples where they lie. A tile's pixels read a short stretch of each trace, which
 *          the L1 cache holds.
 * Threads: a block for each tile (grid.x), range of bundles (grid.y) and frame (grid.z), and a
 *          thread for each slot. It holds a bundle of one side's delays and sums in registers,
 * while the other side's legs go by. The held side is the one whose images are kept apart. Bound:
 * instruction issue, at about 19 for a sum, or 33 with its gradient. */
#include "kernels/adjoint/cuda/adjoint.cuh"

namespace sono_adjoints
{
namespace
{

constexpr int BUNDLE = 8;
constexpr int STAGED_LEGS = SLOTS / BUNDLE; /* of the passing side, at a time */

struct gathering {
    sono_adjoint_tables tables;
    sono_table_side held, passing;
    sono_side_gradient held_gradient, passing_gradient;
    float2 *out;
    const float2 *iq, *images;
    float turns_per_sample;
    unsigned block_legs; /* of the held side */
    unsigned n_frames;
};

/* A pair's trace. Its sample `first` plus a biased delay is the first tap's. */
struct alignas(16) staged_pair {
    const float2 *trace;
    unsigned first, n_samples; /* no samples if the pair has no part in the tile */
};

__device__ staged_pair stage_pair(const gathering &g, const float2 *frame, size_t held_leg,
                                  size_t passing_leg)
{
    const sono_adjoint_tables &t = g.tables;
    if (held_leg >= g.held.n_legs || passing_leg >= g.passing.n_legs)
        return {frame, 0, 0};
    const sono_tile_span a = g.held.spans[blockIdx.x * g.held.n_legs + held_leg],
                         b = g.passing.spans[blockIdx.x * g.passing.n_legs + passing_leg];
    const int trace =
        t.trace_of[held_leg * g.held.pair_stride + passing_leg * g.passing.pair_stride];
    const sono_trace_window window = sono_trace_window_of(a, b, t.n_taps);
    if (trace < 0 || a.length < 0 || b.length < 0 || !sono_window_meets_record(window, t.n_samples))
        return {frame, 0, 0};
    return {frame + trace * t.n_samples, window.first - WHOLE_BIAS, unsigned(t.n_samples)};
}

template <int N_TAPS>
__device__ inline float2 interpolate(float2 *slope, staged_pair pair, float delay)
{
    float f;
    const int n = int(split_delay(&f, delay) + pair.first);
    const float2 *from = pair.trace + n;
    float2 taps[N_TAPS], x = {0, 0};
#pragma unroll
    for (int k = 0; k < N_TAPS; k++)
        taps[k] = unsigned(n + k) < pair.n_samples ? __ldg(from + k) : float2{0, 0};
    if (N_TAPS == 2) {
        *slope = {taps[1].x - taps[0].x, taps[1].y - taps[0].y};
        return add_scaled(taps[0], *slope, f);
    }
    *slope = {0, 0};
#pragma unroll
    for (int k = 0; k < N_TAPS; k++) {
        x = add_scaled(x, taps[k], SONO_TAP(4, k, f));
        *slope = add_scaled(*slope, taps[k], SONO_CUBIC_SLOPE(k, f));
    }
    return x;
}

/* One leg at this thread's slot. */
struct slot_entry {
    float delay, weight, first_turns;
};

__device__ inline slot_entry read_entry(const sono_table_side &side, size_t leg)
{
    const size_t row = blockIdx.x * side.n_legs + leg, i = row * SLOTS + threadIdx.x;
    return {__ldg(side.delays + i), side.weights ? __ldg(side.weights + i) : 1,
            __ldg(&side.spans[row].turns)};
}

/* What a thread holds of a bundle. The forward product needs only the delays and the terms. */
struct bundle {
    float delays[BUNDLE], weights[BUNDLE], slopes[BUNDLE];
    float2 phasors[BUNDLE], terms[BUNDLE];
};

template <int N_TAPS, bool DIFFERENTIATES, int N_HELD>
__device__ inline void pass_leg(bundle &held, const gathering &g, const staged_pair *pairs,
                                slot_entry e, size_t leg, int place)
{
    const float2 b =
        slot_phasor(e.first_turns, g.turns_per_sample, e.delay, DIFFERENTIATES ? 1 : e.weight);
    float2 terms = {0, 0};
    float slopes = 0;
#pragma unroll
    for (int k = 0; k < N_HELD; k++) {
        float2 slope;
        const float2 x = interpolate<N_TAPS>(&slope, pairs[k], held.delays[k] + e.delay);
        if (!DIFFERENTIATES) {
            held.terms[k] = add_product(held.terms[k], b, x);
            continue;
        }
        const float2 both = product(held.phasors[k], b), term = product(both, x);
        const float term_slope = product(both, slope).x;
        held.terms[k] = add_scaled(held.terms[k], term, e.weight);
        held.slopes[k] = fmaf(term_slope, e.weight, held.slopes[k]);
        terms = add_scaled(terms, term, held.weights[k]);
        slopes = fmaf(term_slope, held.weights[k], slopes);
    }
    if (DIFFERENTIATES && place >= 0)
        sono_add_leg_gradient(g.passing_gradient, &g.tables, leg * g.tables.n_points + place,
                              e.weight, terms.x, terms.y, slopes);
}

template <int N_TAPS, bool DIFFERENTIATES>
__device__ inline void pass_legs(bundle &held, const gathering &g, const float2 *frame,
                                 size_t first_held, unsigned n_held, int place)
{
    __shared__ staged_pair pairs[STAGED_LEGS][BUNDLE];
    for (size_t first = 0; first < g.passing.n_legs; first += STAGED_LEGS) {
        const staged_pair own =
            stage_pair(g, frame, first_held + threadIdx.x % BUNDLE, first + threadIdx.x / BUNDLE);
        __syncthreads();
        pairs[threadIdx.x / BUNDLE][threadIdx.x % BUNDLE] = own;
        __syncthreads();
        unsigned reach = 0;
#pragma unroll
        for (int k = 0; k < BUNDLE; k++)
            reach |= pairs[threadIdx.x % WARP][(k + threadIdx.x) % BUNDLE].n_samples;
        unsigned to_come = __ballot_sync(ALL_LANES, reach != 0);
        if (!to_come)
            continue;
        /* The next leg's entry is on its way while this one's sums are made. */
        slot_entry next = read_entry(g.passing, first + __ffs(to_come) - 1);
        while (to_come) {
            const unsigned j = __ffs(to_come) - 1;
            const slot_entry e = next;
            to_come &= to_come - 1;
            if (to_come)
                next = read_entry(g.passing, first + __ffs(to_come) - 1);
            if (n_held > BUNDLE / 2)
                pass_leg<N_TAPS, DIFFERENTIATES, BUNDLE>(held, g, pairs[j], e, first + j, place);
            else if (n_held > 1)
                pass_leg<N_TAPS, DIFFERENTIATES, BUNDLE / 2>(held, g, pairs[j], e, first + j,
                                                             place);
            else
                pass_leg<N_TAPS, DIFFERENTIATES, 1>(held, g, pairs[j], e, first + j, place);
        }
    }
}

template <int N_TAPS, bool DIFFERENTIATES>
__global__ void __launch_bounds__(SLOTS, DIFFERENTIATES ? 2 : 3)
    gather(const __grid_constant__ gathering g)
{
    const sono_adjoint_tables &t = g.tables;
    const int place = sono_tile_slots(&t, blockIdx.x)[threadIdx.x].place;
    const size_t begin = size_t(blockIdx.y) * g.block_legs,
                 end = min(begin + g.block_legs, g.held.n_legs);
    const size_t image_stride = t.kept == SONO_KEPT_NONE ? 0 : t.n_points;
    for (size_t frame = blockIdx.z; frame < g.n_frames; frame += gridDim.z) {
        const size_t pixel = frame * sono_kept_images(&t) * t.n_points + max(place, 0);
        float2 sum = {0, 0};
        for (size_t first = begin; first < end; first += BUNDLE) {
            const unsigned n = unsigned(min(end - first, size_t(BUNDLE)));
            bundle held = {};
#pragma unroll
            for (int k = 0; k < BUNDLE; k++) {
                if (k >= n)
                    continue;
                const slot_entry e = read_entry(g.held, first + k);
                held.delays[k] = e.delay;
                held.weights[k] = e.weight;
                if (DIFFERENTIATES)
                    held.phasors[k] =
                        product(conjugate(g.images[pixel + (first + k) * image_stride]),
                                slot_phasor(e.first_turns, g.turns_per_sample, e.delay, 1));
            }
            pass_legs<N_TAPS, DIFFERENTIATES>(held, g, g.iq + frame * t.n_traces * t.n_samples,
                                              first, n, place);
#pragma unroll
            for (int k = 0; k < BUNDLE; k++) {
                if (k >= n || place < 0)
                    continue;
                if (DIFFERENTIATES) {
                    sono_add_leg_gradient(g.held_gradient, &t, (first + k) * t.n_points + place,
                                          held.weights[k], held.terms[k].x, held.terms[k].y,
                                          held.slopes[k]);
                    continue;
                }
                const slot_entry e = read_entry(g.held, first + k);
                const float2 term =
                    product(held.terms[k],
                            slot_phasor(e.first_turns, g.turns_per_sample, e.delay, e.weight));
                sum = {sum.x + term.x, sum.y + term.y};
                if (image_stride)
                    g.out[pixel + (first + k) * image_stride] = term;
            }
        }
        if (!DIFFERENTIATES && !image_stride && place >= 0)
            add_atomically(g.out + pixel, sum);
    }
}

template <bool DIFFERENTIATES> sono_status launch(const sono_adjoint_call *call, sono_error *err)
{
    const sono_adjoint_tables &t = *call->tables;
    const int side = t.kept == SONO_KEPT_RECEIVERS;
    const size_t n_bundles = sono_ceil_div(t.sides[side].n_legs, BUNDLE);
    const size_t n_parts = 4 * count_parts(call, t.n_tiles * call->n_frames) - 3;
    const size_t block_bundles = sono_ceil_div(n_bundles, n_parts);
    const gathering g = {t,
                         t.sides[side],
                         t.sides[!side],
                         sono_side_gradient_of(&call->gradient, side),
                         sono_side_gradient_of(&call->gradient, !side),
                         (float2 *)call->out,
                         (const float2 *)call->iq,
                         (const float2 *)call->images,
                         float(t.turns_per_sample),
                         unsigned(block_bundles * BUNDLE),
                         unsigned(call->n_frames)};
    const dim3 blocks(unsigned(t.n_tiles), unsigned(sono_ceil_div(n_bundles, block_bundles)),
                      unsigned(SONO_MIN(call->n_frames, MOST_BLOCKS)));
    const auto kernel = t.n_taps == 2 ? gather<2, DIFFERENTIATES> : gather<4, DIFFERENTIATES>;
    kernel<<<blocks, SLOTS, 0, call->stream>>>(g);
    return sono_gpu_check(cudaGetLastError(), "gather", err);
}

} // namespace

sono_status run_forward(const sono_adjoint_call *call, sono_error *err)
{
    return launch<false>(call, err);
}

sono_status run_gradient(const sono_adjoint_call *call, sono_error *err)
{
    return launch<true>(call, err);
}

} // namespace sono_adjoints
