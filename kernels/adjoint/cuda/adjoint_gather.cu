/* gather: the forward product, or the gradient by the legs. References: sono_das_ref and
 * sono_adjoint_gradient_ref.
 * Layout:  a tile's pixels read a short window of each trace. As many windows as fit are copied to
 *          shared memory, with zeros beyond the record. Very long ones are read where they lie.
 * Threads: a block for each tile (grid.x), range of bundles (grid.y) and frame (grid.z), and a
 *          thread for each slot. It holds a bundle of one side's delays and sums in registers,
 * while the other side's legs go by. The held side is the one whose images are kept apart. Bound:
 * instruction issue, at about 16 for a sum, or 30 with its gradient. */
#include <cuda_pipeline.h>

#include "kernels/adjoint/cuda/adjoint.cuh"

namespace sono_adjoints
{
namespace
{

constexpr int BUNDLE = 8;
constexpr int STAGED_LEGS = SLOTS / BUNDLE; /* of the passing side, at a time */

constexpr int POOL_SAMPLES = 4096;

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

/* A pair's trace, and the sample that the first tap reads at a delay of 0. */
struct alignas(16) staged_pair {
    const float2 *trace;
    unsigned first, n_samples; /* no samples if the pair has no part in the tile */
};

/* *length is that of the window that its delays reach, whether or not it has a part. */
__device__ staged_pair stage_pair(int *length, const gathering &g, const float2 *frame,
                                  size_t held_leg, size_t passing_leg)
{
    const sono_adjoint_tables &t = g.tables;
    *length = 0;
    if (held_leg >= g.held.n_legs || passing_leg >= g.passing.n_legs)
        return {frame, 0, 0};
    const sono_tile_span a = g.held.spans[blockIdx.x * g.held.n_legs + held_leg],
                         b = g.passing.spans[blockIdx.x * g.passing.n_legs + passing_leg];
    const int trace =
        t.trace_of[held_leg * g.held.pair_stride + passing_leg * g.passing.pair_stride];
    const sono_trace_window window = sono_trace_window_of(a, b, t.n_taps);
    *length = max(a.length, 0) + max(b.length, 0) + t.n_taps;
    if (trace < 0 || a.length < 0 || b.length < 0 || !sono_window_meets_record(window, t.n_samples))
        return {frame, 0, 0};
    return {frame + trace * t.n_samples, unsigned(window.first), unsigned(t.n_samples)};
}

/* The two sources of a bundle's samples. Each gives a tap of pair k, for biased whole samples. */
struct pooled_windows {
    unsigned start, stride; /* in bytes of shared memory; the start has the bias taken off */

    __device__ float2 read(int k, unsigned whole, int tap) const
    {
        return sono_das::shared_at<float2>(start + k * stride +
                                           whole * unsigned(sizeof(float2)))[tap];
    }
};

struct whole_traces {
    const staged_pair *pairs;

    __device__ float2 read(int k, unsigned whole, int tap) const
    {
        const unsigned n = pairs[k].first + (whole - WHOLE_BIAS) + tap;
        return n < pairs[k].n_samples ? __ldg(pairs[k].trace + n) : float2{0, 0};
    }
};

template <int N_TAPS, class Source>
__device__ inline float2 interpolate(float2 *slope, Source source, int pair, float delay)
{
    float f;
    const unsigned whole = split_delay(&f, delay);
    float2 taps[N_TAPS], x = {0, 0};
#pragma unroll
    for (int k = 0; k < N_TAPS; k++)
        taps[k] = source.read(pair, whole, k);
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
    const unsigned row = blockIdx.x * unsigned(side.n_legs) + unsigned(leg);
    const size_t i = size_t(row) * SLOTS + threadIdx.x;
    return {__ldg(side.delays + i), side.weights ? __ldg(side.weights + i) : 1,
            __ldg(&side.spans[row].turns)};
}

/* What a thread holds of a bundle. The forward product needs only the delays and the terms. */
struct bundle {
    float delays[BUNDLE], weights[BUNDLE], slopes[BUNDLE];
    float2 phasors[BUNDLE], terms[BUNDLE];
};

template <int N_TAPS, bool DIFFERENTIATES, int N_HELD, class Source>
__device__ inline void pass_leg(bundle &held, const gathering &g, Source source, slot_entry e,
                                size_t leg, int place)
{
    const float2 b =
        slot_phasor(e.first_turns, g.turns_per_sample, e.delay, DIFFERENTIATES ? 1 : e.weight);
    float2 terms = {0, 0};
    float slopes = 0;
#pragma unroll
    for (int k = 0; k < N_HELD; k++) {
        float2 slope;
        const float2 x = interpolate<N_TAPS>(&slope, source, k, held.delays[k] + e.delay);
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

struct stage {
    staged_pair pairs[STAGED_LEGS][BUNDLE];
    int lengths[SLOTS / WARP]; /* the longest window that each warp has found */
    float2 pool[POOL_SAMPLES];
};

/* Copies n_held windows of `length` samples for each of the legs from `first` on that has a bit. */
__device__ inline void fill_pool(stage &s, unsigned first, unsigned legs, unsigned n_held,
                                 unsigned length)
{
    const unsigned log_held = __ffs(n_held) - 1, n_windows = (WARP - __clz(legs)) << log_held;
    __syncthreads();
    for (unsigned w = threadIdx.x / WARP; w < n_windows; w += SLOTS / WARP) {
        const staged_pair pair = s.pairs[first + (w >> log_held)][w & (n_held - 1)];
        float2 *to = s.pool + w * length;
#pragma unroll 1
        for (unsigned i = threadIdx.x % WARP; i < length; i += WARP)
            if (pair.first + i < pair.n_samples)
                __pipeline_memcpy_async(to + i, pair.trace + (pair.first + i), sizeof(float2));
            else
                to[i] = {0, 0};
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
}

/* Stages the pairs of the passing legs from `first` on. Returns a bit for each of those legs that
 * has a part in the tile, and sets the length of the longest window. */
__device__ inline unsigned stage_pairs(unsigned *length, stage &s, const gathering &g,
                                       const float2 *frame, size_t first_held, size_t first)
{
    int longest;
    const staged_pair own = stage_pair(&longest, g, frame, first_held + threadIdx.x % BUNDLE,
                                       first + threadIdx.x / BUNDLE);
    for (int step = WARP / 2; step; step /= 2)
        longest = max(longest, __shfl_xor_sync(ALL_LANES, longest, step));
    __syncthreads();
    s.pairs[threadIdx.x / BUNDLE][threadIdx.x % BUNDLE] = own;
    if (threadIdx.x % WARP == 0)
        s.lengths[threadIdx.x / WARP] = longest;
    __syncthreads();
    for (const int other : s.lengths)
        longest = max(longest, other);
    *length = sono_das::uniform(longest);
    unsigned reach = 0;
#pragma unroll
    for (int k = 0; k < BUNDLE; k++)
        reach |= s.pairs[threadIdx.x % WARP][(k + threadIdx.x) % BUNDLE].n_samples;
    return __ballot_sync(ALL_LANES, reach != 0);
}

/* The legs from `first` on that have a bit, whose windows are in the pool. The next leg's entry is
 * on its way while this one's sums are made. */
template <int N_TAPS, bool DIFFERENTIATES, int N_HELD>
__device__ inline void pass_pooled(bundle &held, const gathering &g, const stage &s, size_t first,
                                   unsigned legs, unsigned length, int place)
{
    const unsigned stride = length * sizeof(float2);
    const unsigned start = sono_das::shared_address(s.pool) - WHOLE_BIAS * unsigned(sizeof(float2));
    slot_entry next = read_entry(g.passing, first + __ffs(legs) - 1);
    while (legs) {
        const unsigned j = __ffs(legs) - 1;
        const slot_entry e = next;
        legs &= legs - 1;
        if (legs)
            next = read_entry(g.passing, first + __ffs(legs) - 1);
        pass_leg<N_TAPS, DIFFERENTIATES, N_HELD>(
            held, g, pooled_windows{start + j * N_HELD * stride, stride}, e, first + j, place);
    }
}

template <int N_TAPS, bool DIFFERENTIATES>
__device__ inline void pass_legs(bundle &held, const gathering &g, const float2 *frame,
                                 size_t first_held, unsigned n, int place)
{
    __shared__ stage s;
    const unsigned n_held = n > BUNDLE / 2 ? BUNDLE : n > 1 ? BUNDLE / 2 : 1;
    for (size_t first = 0; first < g.passing.n_legs; first += STAGED_LEGS) {
        unsigned length;
        const unsigned all = stage_pairs(&length, s, g, frame, first_held, first);
        const unsigned n_fitting = min(POOL_SAMPLES / (n_held * length), unsigned(STAGED_LEGS));
        for (unsigned j = 0; j < STAGED_LEGS; j += max(n_fitting, 1u)) {
            const unsigned legs = all >> j & ~0u >> (WARP - max(n_fitting, 1u));
            if (!legs)
                continue;
            if (!n_fitting) {
                pass_leg<N_TAPS, DIFFERENTIATES, BUNDLE>(held, g, whole_traces{s.pairs[j]},
                                                         read_entry(g.passing, first + j),
                                                         first + j, place);
                continue;
            }
            fill_pool(s, j, legs, n_held, length);
            if (n_held == BUNDLE)
                pass_pooled<N_TAPS, DIFFERENTIATES, BUNDLE>(held, g, s, first + j, legs, length,
                                                            place);
            else if (n_held > 1)
                pass_pooled<N_TAPS, DIFFERENTIATES, BUNDLE / 2>(held, g, s, first + j, legs, length,
                                                                place);
            else
                pass_pooled<N_TAPS, DIFFERENTIATES, 1>(held, g, s, first + j, legs, length, place);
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
    const auto kernel = t.n_taps == 2 ? gather<2, DIFFERENTIATES> : gather<4, DIFFERENTIATES>;
    const auto launch_some = [&](const sono_adjoint_tables &some) {
        const gathering g = {some,
                             some.sides[side],
                             some.sides[!side],
                             sono_side_gradient_of(&call->gradient, side),
                             sono_side_gradient_of(&call->gradient, !side),
                             (float2 *)call->out,
                             (const float2 *)call->iq,
                             (const float2 *)call->images,
                             float(t.turns_per_sample),
                             unsigned(block_bundles * BUNDLE),
                             unsigned(call->n_frames)};
        const dim3 blocks(unsigned(some.n_tiles), unsigned(sono_ceil_div(n_bundles, block_bundles)),
                          unsigned(SONO_MIN(call->n_frames, MOST_BLOCKS)));
        kernel<<<blocks, SLOTS, 0, call->stream>>>(g);
    };
    const double term_cycles = DIFFERENTIATES ? SONO_SCATTERED_TERM_CYCLES : SONO_TERM_CYCLES;
    return for_tiles("gather", t, term_cycles * count_pairs(t) * call->n_frames, call->stream, err,
                     launch_some);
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
