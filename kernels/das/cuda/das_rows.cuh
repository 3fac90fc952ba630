/* prepare: turns a frame into rows of pieces, folding it if the problem is reciprocal.
 * Layout:  a bundle is 16 transmits, and a row their traces for one receiver. Rows are
 *          [frame][row][quarter][knot], and hold only the samples that some pixel reads. A window's
 *          length of zeros lies between quarters, so a window may overhang the record.
 * Scale:   in half precision a row shares a power of two. It is written with the one it had last
 *          time while its peak is measured, and written again only if that no longer suits, so a
 *          steady stream is read once.
 * Threads: a block per row. A warp reads a trace, a stretch at a time, and a quarter's four warps
 *          write its knots together. Further blocks clear the image.
 * Bound:   DRAM for IQ; the filter's multiply-adds for RF. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_ROWS_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_ROWS_CUH

#include "kernels/das/cuda/das_pieces.cuh"
#include "kernels/demodulate/cuda/demodulate.cuh"

namespace sono_das
{

struct row_store {
    char *pieces;
    float *units;      /* [frame][row]: what 1 in a row's pieces stands for; 0 = not yet known */
    uint8_t *quarters; /* [row]: a bit for each quarter that holds a trace */
    size_t n_rows;     /* in a frame */
    int first_sample, n_knots; /* of each quarter */
    int gap;                   /* the zeros before each quarter, and after the last */
};

__host__ __device__ inline unsigned count_bundles(const sono_das_problem &p)
{
    return (unsigned)sono_ceil_div(p.n_transmits, BUNDLE);
}

/* Folded, a bundle has no receivers beyond its own last transmit. */
__host__ __device__ inline unsigned count_rows(const sono_das_problem &p, unsigned bundle)
{
    return p.reciprocal ? (bundle + 1) * BUNDLE - lead_slots(p) : (unsigned)p.n_receivers;
}

__host__ __device__ inline size_t first_row(const sono_das_problem &p, size_t bundle)
{
    return p.reciprocal ? bundle * (bundle + 1) / 2 * BUNDLE - bundle * lead_slots(p)
                        : bundle * p.n_receivers;
}

inline size_t count_frame_rows(const sono_das_problem &p) { return first_row(p, count_bundles(p)); }

/* Rows are counted on through the frames. */
__host__ __device__ inline size_t first_knot(const row_store &store, size_t row, unsigned quarter)
{
    return (row * N_QUARTERS + quarter) * size_t(store.gap + store.n_knots) + store.gap;
}

/* Some bundles of some frames. */
struct portion {
    const char *in;
    size_t frame_bytes;
    float2 *out;
    float *powers; /* or NULL */
    unsigned first_bundle, end_bundle;
};

constexpr int PREPARE_THREADS = BUNDLE * WARP, PIXELS_CLEARED = 16 * PREPARE_THREADS;

/* A row's peak is brought to 2^8 units or just over, and may drift between these. At the top, 16
 * terms in phase still fit half precision; at the bottom, an echo 110 dB down keeps its bits. */
constexpr float LEAST_PEAK = 32, MOST_PEAK = 2048;

/* `power` is the peak, rounded down to a power of two. */
__device__ inline float unit_for(float power)
{
    return fminf(fmaxf(power / 256, 0x1p-120f), 0x1p120f);
}

/* A deterministic sum may not depend on the frames before it. */
__device__ inline bool suits(float unit, float power, bool deterministic)
{
    const bool near = power >= LEAST_PEAK * unit && power < MOST_PEAK * unit;
    return unit == unit_for(power) || (near && !deterministic);
}

/* A source gives a warp a stretch of IQ, in shared memory: the sum of a pair's traces from sample
 * `first` on, with zeros outside the record. BLOCKS should fit on a multiprocessor. */
struct iq_source {
#if __CUDA_ARCH__ == 750
    static constexpr int RUN = 5, BLOCKS = 2; /* it holds only 1024 threads */
#else
    static constexpr int RUN = 5, BLOCKS = 3;
#endif
    struct stretch {
        static constexpr int LENGTH = RUN * WARP;
        float2 iq[LENGTH];
    };

    static __device__ void read(stretch &to, const sono_das_problem &scene,
                                const sono_gpu_demodulation &, const void *frame, int2 traces,
                                int first)
    {
        const int lane = threadIdx.x % WARP, n_samples = (int)scene.n_samples;
        const float2 *one = (const float2 *)frame + traces.x * (ptrdiff_t)n_samples + first + lane;
        const float2 *twin = (const float2 *)frame + traces.y * (ptrdiff_t)n_samples + first + lane;
        float2 a[RUN] = {}, b[RUN] = {};
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            const bool recorded = unsigned(first + lane + i * WARP) < (unsigned)n_samples;
            if (recorded)
                a[i] = __ldcs(one + i * WARP);
            if (recorded && traces.y >= 0)
                b[i] = __ldcs(twin + i * WARP);
        }
#pragma unroll
        for (int i = 0; i < RUN; i++)
            to.iq[lane + i * WARP] = add_scaled(a[i], b[i], 1);
    }
};

/* Folding comes before the filter, and halves its work. */
struct rf_source {
    static constexpr int RUN = 11, BLOCKS = 1;
    using stretch = sono_iq_span<RUN>;

    static __device__ void read(stretch &to, const sono_das_problem &,
                                const sono_gpu_demodulation &d, const void *frame, int2 traces,
                                int first)
    {
        sono_demodulate_span(to, d, frame, traces.x, traces.y, first);
    }
};

/* Stretches overlap by enough for a cubic piece; their knots still start on a 128-byte line. */
constexpr int OVERLAP = 4;

/* The padding puts a quarter's four stretches on different banks. */
template <class Source> struct padded_stretch {
    typename Source::stretch samples;
    char padding[32];
};

/* A quarter's threads write the knots of its stretches; each returns the largest part it read. */
template <class Format, class Source>
__device__ float write_knots(typename Format::piece *to, int n_knots,
                             const padded_stretch<Source> *from, float scale)
{
    constexpr int LENGTH = Source::stretch::LENGTH;
    const unsigned member = threadIdx.x % (QUARTER * WARP);
    const float2 *samples = from[member % QUARTER].samples.iq + member / QUARTER;
    float peak = 0;
#pragma unroll
    for (int i = 0; i < LENGTH; i += WARP) {
        if (i + int(member / QUARTER) >= min(n_knots, LENGTH - OVERLAP))
            continue;
        float2 x[Format::TAPS], c[Format::TAPS];
#pragma unroll
        for (int k = 0; k < Format::TAPS; k++) {
            const float2 sample = samples[i + k];
            peak = fmaxf(peak, fmaxf(fabsf(sample.x), fabsf(sample.y)));
            x[k] = {sample.x * scale, sample.y * scale};
        }
        fit(c, x);
        to[i * QUARTER + member] = Format::make_piece(c);
    }
    return peak;
}

/* A barrier whose number is not a constant would reserve all 16. */
__device__ inline void sync_quarter(unsigned quarter)
{
    switch (quarter) {
    case 0: __barrier_sync_count(1, QUARTER * WARP); break;
    case 1: __barrier_sync_count(2, QUARTER * WARP); break;
    case 2: __barrier_sync_count(3, QUARTER * WARP); break;
    default: __barrier_sync_count(4, QUARTER * WARP); break;
    }
}

/* The power of two at or below the block's greatest value, voted on a bit at a time. */
__device__ inline float greatest_power(float value)
{
    unsigned power = 0;
#pragma unroll 1
    for (unsigned bit = 1u << 30; bit >= 1u << 23; bit /= 2)
        power |= __syncthreads_or(__float_as_uint(value) >= (power | bit)) ? bit : 0;
    return __uint_as_float(power);
}

__device__ inline void clear_pixels(portion work, size_t n_pixels, size_t part)
{
    const size_t end = min(n_pixels, (part + 1) * PIXELS_CLEARED);
    for (size_t i = part * PIXELS_CLEARED + threadIdx.x; i < end; i += PREPARE_THREADS) {
        work.out[blockIdx.y * n_pixels + i] = {0, 0};
        if (work.powers)
            work.powers[blockIdx.y * n_pixels + i] = 0;
    }
}

template <class Format, class Source>
__global__ void __launch_bounds__(PREPARE_THREADS, Source::BLOCKS)
    prepare(row_store store, const __grid_constant__ sono_das_problem scene,
            const __grid_constant__ sono_gpu_demodulation demodulation, portion work)
{
    constexpr int LENGTH = Source::stretch::LENGTH;
    extern __shared__ __align__(128) char shared[];
    unsigned bundle = work.first_bundle, receiver = blockIdx.x;
    for (; bundle < work.end_bundle && receiver >= count_rows(scene, bundle); bundle++)
        receiver -= count_rows(scene, bundle);
    if (bundle == work.end_bundle) {
        clear_pixels(work, sono_grid_size(&scene.grid), receiver);
        return;
    }

    const unsigned slot = threadIdx.x / WARP, quarter = slot / QUARTER;
    const size_t frame_row = first_row(scene, bundle) + receiver;
    const size_t row = blockIdx.y * store.n_rows + frame_row;
    const int n_knots = store.quarters[frame_row] >> quarter & 1 ? store.n_knots : 0;
    const int2 traces = traces_of_pair(scene, transmit_in(scene, bundle * BUNDLE + slot), receiver);
    const char *frame = work.in + blockIdx.y * work.frame_bytes;
    auto *to = (typename Format::piece *)store.pieces + first_knot(store, row, quarter) * QUARTER;
    auto *stretches = (padded_stretch<Source> *)shared;
    float unit = store.units[row] > 0 ? store.units[row] : 1;
    for (int i = threadIdx.x % WARP; i < LENGTH && traces.x < 0; i += WARP)
        stretches[slot].samples.iq[i] = {0, 0};

    for (bool again = false;; again = true) {
        float peak = 0;
        for (int i = 0; i < n_knots; i += LENGTH - OVERLAP) {
            if (traces.x >= 0)
                Source::read(stretches[slot].samples, scene, demodulation, frame, traces,
                             store.first_sample + i + 1 - Format::TAPS / 2);
            sync_quarter(quarter);
            peak = fmaxf(peak, write_knots<Format>(to + i * QUARTER, n_knots - i,
                                                   stretches + quarter * QUARTER, 1 / unit));
            sync_quarter(quarter);
        }
        if (!Format::SCALED || again)
            break;
        const float power = greatest_power(peak);
        if (suits(unit, power, scene.deterministic))
            break;
        unit = unit_for(power);
    }
    if (Format::SCALED && threadIdx.x == 0)
        store.units[row] = unit;
}

} // namespace sono_das

#endif
