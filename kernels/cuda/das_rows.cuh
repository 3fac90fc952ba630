/* prepare: turns a frame into rows of pieces, folding it if the problem is reciprocal.
 * Layout:  a bundle is 16 transmits, and a row their traces for one receiver. Rows are
 *          [frame][row][transmit][piece], and hold only the samples that some pixel reads. Between
 *          traces lies a window's length of zeros, so a window is copied with no test of its ends.
 * Scale:   in half precision a row shares a power of two. It is written with the one it had last
 *          time while its peak is measured, and written again only if that no longer suits, so a
 *          steady stream is read once.
 * Threads: a block per row and a warp per trace. Further blocks clear the image.
 * Bound:   DRAM. */
#ifndef SONO_KERNELS_CUDA_DAS_ROWS_CUH
#define SONO_KERNELS_CUDA_DAS_ROWS_CUH

#include "kernels/cuda/das_pieces.cuh"
#include "kernels/cuda/demodulate.cuh"

namespace sono_das
{

struct row_store {
    char *pieces;
    float *units;      /* [frame][row]: what 1 in a row's pieces stands for; 0 = not yet known */
    uint8_t *quarters; /* [row]: a bit for each quarter that holds a trace */
    size_t n_rows;     /* in a frame */
    int first_sample, n_pieces; /* of each trace */
    int gap;                    /* the zeros before each trace, and after the last */
};

__host__ __device__ inline unsigned count_bundles(const sono_das_problem &p)
{
    return (unsigned)sono_ceil_div(p.n_transmits, BUNDLE);
}

/* Folded, a bundle has no receivers beyond its own last transmit. */
__host__ __device__ inline unsigned count_rows(const sono_das_problem &p, unsigned bundle)
{
    const unsigned n = (unsigned)p.n_receivers;
    return p.reciprocal ? SONO_MIN(n, (bundle + 1) * BUNDLE) : n;
}

__host__ __device__ inline size_t first_row(const sono_das_problem &p, size_t bundle)
{
    return p.reciprocal ? bundle * (bundle + 1) / 2 * BUNDLE : bundle * p.n_receivers;
}

/* The rows of all bundles before `end`, which is not 0. */
inline size_t end_row(const sono_das_problem &p, unsigned end)
{
    return first_row(p, end - 1) + count_rows(p, end - 1);
}

/* The index of a trace's first piece; rows are counted on through the frames. */
__host__ __device__ inline size_t trace_start(const row_store &store, size_t row, unsigned slot)
{
    return (row * BUNDLE + slot) * size_t(store.gap + store.n_pieces) + store.gap;
}

/* Some bundles of some frames. */
struct portion {
    const char *in;
    size_t frame_bytes;
    float2 *out;
    unsigned first_bundle, end_bundle;
};

constexpr int PREPARE_THREADS = BUNDLE * WARP, PIXELS_CLEARED = 16 * PREPARE_THREADS;

/* A row's peak is brought to 2^8 units or just over, and may drift between these. At the top, 16
 * terms in phase still fit half precision; at the bottom, an echo 110 dB down keeps its bits. */
constexpr float LEAST_PEAK = 32, MOST_PEAK = 2048;

__device__ inline float unit_for(float peak)
{
    const float power = __uint_as_float(__float_as_uint(peak) & 0x7F800000);
    return fminf(fmaxf(power / 256, 0x1p-120f), 0x1p120f);
}

/* A deterministic sum may not depend on the frames before it. */
__device__ inline bool suits(float unit, float peak, bool deterministic)
{
    if (peak == 0 || unit == unit_for(peak))
        return true;
    return !deterministic && peak >= LEAST_PEAK * unit && peak < MOST_PEAK * unit;
}

/* A source gives a warp a stretch of IQ, in shared memory: the sum of a pair's traces from sample
 * `first` on, with zeros outside the record. */
struct iq_source {
    static constexpr int RUN = 5, BLOCKS = 3;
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
        __syncwarp();
#pragma unroll
        for (int i = 0; i < RUN; i++)
            to.iq[lane + i * WARP] = add_scaled(a[i], b[i], 1);
        __syncwarp();
    }
};

/* Folding comes before the filter, and halves its work. */
template <int RUN, int B> struct rf_source {
    static constexpr int BLOCKS = B;
    using stretch = sono_iq_span<RUN>;

    static __device__ void read(stretch &to, const sono_das_problem &,
                                const sono_gpu_demodulation &d, const void *frame, int2 traces,
                                int first)
    {
        sono_demodulate_span(to, d, frame, traces.x, traces.y, first);
    }
};

/* Stretches overlap by enough for a cubic piece; their pieces still start on a 32-byte sector. */
constexpr int OVERLAP = 4;

/* A warp writes the pieces of a stretch, and each lane returns the largest part that it read. */
template <class Format, class Stretch>
__device__ float write_pieces(typename Format::piece *to, int n_pieces, const Stretch &from,
                              float scale)
{
    float peak = 0;
#pragma unroll
    for (int start = 0; start < Stretch::LENGTH; start += WARP) {
        const int i = start + threadIdx.x % WARP;
        if (i >= min(n_pieces, Stretch::LENGTH - OVERLAP))
            continue;
        float2 x[Format::TAPS], c[Format::TAPS];
#pragma unroll
        for (int k = 0; k < Format::TAPS; k++) {
            const float2 sample = from.iq[i + k];
            peak = fmaxf(peak, fmaxf(fabsf(sample.x), fabsf(sample.y)));
            x[k] = {sample.x * scale, sample.y * scale};
        }
        fit(c, x);
        to[i] = Format::make_piece(c);
    }
    return peak;
}

__device__ inline float greatest_in_block(float value)
{
    __shared__ float of_warp[BUNDLE];
    for (int step = 1; step < WARP; step *= 2)
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, step));
    if (threadIdx.x % WARP == 0)
        of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    for (float other : of_warp)
        value = fmaxf(value, other);
    return value;
}

__device__ inline void clear_pixels(float2 *image, size_t n_pixels, size_t part)
{
    const size_t end = min(n_pixels, (part + 1) * PIXELS_CLEARED);
    for (size_t i = part * PIXELS_CLEARED + threadIdx.x; i < end; i += PREPARE_THREADS)
        image[i] = {0, 0};
}

template <class Format, class Source>
__global__ void __launch_bounds__(PREPARE_THREADS, Source::BLOCKS)
    prepare(row_store store, const __grid_constant__ sono_das_problem scene,
            const __grid_constant__ sono_gpu_demodulation demodulation, portion work)
{
    using stretch = typename Source::stretch;
    extern __shared__ __align__(128) char stretches[];
    unsigned bundle = work.first_bundle, receiver = blockIdx.x;
    for (; bundle < work.end_bundle && receiver >= count_rows(scene, bundle); bundle++)
        receiver -= count_rows(scene, bundle);
    if (bundle == work.end_bundle) {
        const size_t n_pixels = sono_grid_size(&scene.grid);
        clear_pixels(work.out + blockIdx.y * n_pixels, n_pixels, receiver);
        return;
    }

    const unsigned slot = threadIdx.x / WARP;
    const size_t row = blockIdx.y * store.n_rows + first_row(scene, bundle) + receiver;
    const int2 traces = traces_of_pair(scene, size_t(bundle) * BUNDLE + slot, receiver);
    const char *frame = work.in + blockIdx.y * work.frame_bytes;
    auto *to = (typename Format::piece *)store.pieces + trace_start(store, row, slot);
    stretch &samples = ((stretch *)stretches)[slot];
    float unit = store.units[row] > 0 ? store.units[row] : 1;

    for (bool again = false;; again = true) {
        float peak = 0;
        for (int i = 0; i < store.n_pieces && traces.x >= 0; i += stretch::LENGTH - OVERLAP) {
            Source::read(samples, scene, demodulation, frame, traces,
                         store.first_sample + i + 1 - Format::TAPS / 2);
            peak = fmaxf(peak, write_pieces<Format>(to + i, store.n_pieces - i, samples, 1 / unit));
        }
        if (!Format::SCALED || again)
            break;
        peak = greatest_in_block(peak);
        if (suits(unit, peak, scene.deterministic))
            break;
        unit = unit_for(peak);
    }
    if (Format::SCALED && threadIdx.x == 0)
        store.units[row] = unit;
}

} // namespace sono_das

#endif
