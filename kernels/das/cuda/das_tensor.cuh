/* Delay and sum of many frames at once, as matrix products on tensor cores.
 *
 * The 32 pixels of a tile read only a short window of each trace, with weights that are the same
 * for every frame. So a trace's share of a tile is (pixels x window) times (window x frames). One
 * step of that product covers 8 samples: its 16 columns are their real and imaginary parts, and
 * each pixel has a row for the real part of its sum and a row for the imaginary part. Wider
 * windows take more steps. A patch of 8 tiles is the work of one block of threads.
 *
 * For exact_samples, what rounding to a half takes from a sample is kept as a second half, and a
 * second product adds the image of those. Together they hold 22 bits.
 *
 * On a coarse grid nearly all of those weights are zero, and it is faster for each pixel to gather
 * its own two samples. That uses the same tables, and needs no tensor cores.
 *
 * This file holds what the parts share: das_tensor_tiling.cu shapes the tiles, das_tensor_tables.cu
 * tabulates the legs, das_tensor_traces.cu lists the traces, and das_tensor_pack.cu and
 * das_tensor_pack_int16.cu turn frames into halves. das_tensor_wgmma.cu and das_tensor_mma.cu
 * multiply, and das_tensor_gather.cu gathers. das_tensor.cu joins them into variants, which choose
 * by the estimates of das_tensor_costs.cu. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_TENSOR_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_TENSOR_CUH

#include <cuda_fp16.h>

#include "kernels/das/cuda/das_scene.cuh"
#include "kernels/demodulate/cuda/demodulate.cuh"

namespace das_tensor
{

using sono_das::ALL_LANES, sono_das::ARRAY_SLACK_BYTES, sono_das::free_array, sono_das::make_array;

constexpr int TILE_BITS = 5, TILE_PIXELS = 1 << TILE_BITS;
constexpr int PATCH_BITS = 3, PATCH_TILES = 1 << PATCH_BITS;
constexpr int PATCH_PIXELS = PATCH_TILES * TILE_PIXELS;
constexpr int STEP_SAMPLES = 8;
constexpr int OCTET = 8;       /* frames that are packed side by side */
constexpr int BUNDLE_LEGS = 4; /* a patch's list of legs is padded to a multiple of this */

constexpr int TICK_BITS = 6; /* spans count in 64ths of a sample */
constexpr int TICKS_PER_SAMPLE = 1 << TICK_BITS;
constexpr int MAX_SAMPLES = 1 << 21;
constexpr int MAX_LEG_SAMPLES = 2 * MAX_SAMPLES; /* a longer leg, either way, misses the record */
constexpr int NEVER_TICKS = (1 << 30) - 1;       /* past the record, whatever span is added */

/* Axes are in the order x, y, z. */
struct tiling {
    unsigned count[3], n_patches[3];
    unsigned tile_bits[3];  /* log2 of a tile's pixels along each axis */
    unsigned patch_bits[3]; /* log2 of a patch's tiles */
};

/* One leg at one pixel. */
struct alignas(8) entry {
    float delay_samples; /* beyond the tile's span.low */
    half2 turn;          /* weight * exp(j phase) */
};

/* The delays of one leg over those pixels of a tile where it has weight; else NEVER_TICKS. */
struct alignas(8) span {
    int low, high;
};

/* Each patch has n_rows rows, and the legs that have weight in it take the first n_live. */
struct leg_table {
    entry *entries; /* [patch][row][entry_index] */
    span *spans;    /* [patch][row][tile] */
    int *legs;      /* [patch][row]; -1 = padding */
    int *n_live;    /* [patch] */
    int n_rows;
};

/* Both ends are included; empty if first > last. */
struct window {
    int first, last;
};

struct tables {
    tiling tiles;
    int *pixels; /* [patch][tile][pixel]: its place in the image, or -1 */
    size_t n_pixels;
    leg_table transmit, receive;
    window *bundles;   /* [transmit row]: the bundles of receive rows that it needs */
    int32_t *trace_of; /* [transmit][receiver]: the packed trace, or -1 */
    size_t n_transmits, n_receivers;
    float turn_scale;   /* undoes the scales of the two turns */
    int reach;          /* samples read beyond those that linear interpolation reads, each side */
    window record;      /* the part of the record that any pixel reads */
    int widest_samples; /* the longest window of any patch, in any trace */
    int widest_tile_samples;
};

/* What is known of a frame's largest magnitude, as the bits of floats. */
struct level {
    unsigned guess;  /* from a few samples */
    unsigned excess; /* the true one if the guess was too low to serve, else 0 */
};

/* The recorded traces whose sum is a packed one. */
struct alignas(8) trace_source {
    int32_t trace, twin; /* twin may be -1 */
};

/* In host memory. */
struct trace_list {
    size_t count; /* at least 1, though none may be used */
    trace_source *sources;
    int32_t *trace_of;
};

/* A line holds one sample of one trace, [frame][re, im], for a chunk of one, two or four octets.
 * Each trace of lines begins with a line of zeros. */
enum sample_order {
    PLANAR,      /* halves, [trace][octet][re, im][sample][frame] */
    INTERLEAVED, /* halves, [trace][octet][sample][frame][re, im] */
    HALF_LINES,  /* [chunk][trace][line] */
    FLOAT_LINES,
};

__host__ __device__ inline bool is_in_lines(sample_order order) { return order >= HALF_LINES; }

/* A demodulation's taps as operands of integer products. */
struct int16_filter {
    uint4 *taps; /* NULL if it is not used */
    int n_slices, lead_samples;
    float scale; /* of packed IQ */
    float gain;  /* brings a sum of products to that scale */
    bool is_folded;
};

/* The used part of each trace, scaled by a power of two for each frame. */
struct packed_frames {
    uint4 *data;
    uint4 *remainders;     /* likewise: what rounding took from them; or NULL */
    level *levels;         /* [frame] */
    float *output_scales;  /* [frame]: turns its sums into the input's units */
    trace_source *sources; /* [trace] */
    size_t n_traces;
    unsigned n_octets, pitch_samples;
    sample_order order;
    unsigned chunk_bits;                /* log2 of a line's octets; 0 for the other orders */
    sono_gpu_demodulation demodulation; /* if the input is RF */
    int16_filter filter;
};

/* What a multiplying kernel is given. */
struct job {
    tables geometry;
    packed_frames frames;
    float2 *out;
    unsigned n_frames;
    bool of_remainders; /* it multiplies those, and adds to `out` */
};

/* Estimates, for choosing. */
struct tiling_cost {
    double steps;          /* for a tile and a trace, on average */
    double widest_samples; /* of a patch's window */
    double spread_samples; /* the most between a tile's delays, inside the record or not */
};

enum way { BY_WGMMA, BY_MMA, BY_GATHER };

double estimate_ps(way by, const sono_das_problem *problem, tiling_cost cost);
double estimate_single_frames_ps(const sono_das_problem *problem, tiling_cost cost);

tiling choose_tiling(tiling_cost *cost, const sono_das_problem *problem);

size_t count_traces(const sono_das_problem *problem);
sono_status trace_list_create(trace_list *out, const sono_das_problem *problem, sono_error *err);
void trace_list_destroy(trace_list *traces);

size_t tables_bytes(const sono_das_problem *problem, const tiling &tiles);

/* The turn of the heaviest leg is full_turn long. */
sono_status tables_create(tables *out, const sono_das_problem *problem, const tiling &tiles,
                          const trace_list &traces, double full_turn, sono_error *err);
void tables_destroy(tables *geometry);

size_t packed_bytes(const sono_das_problem *problem, sample_order order);
sono_status packed_create(packed_frames *out, const sono_das_problem *problem,
                          const trace_list &traces, window record, sample_order order, bool has_mma,
                          sono_error *err);
void packed_destroy(packed_frames *frames);
sono_status pack(const job &work, const sono_das_problem *problem, const void *in,
                 sono_stream stream, sono_error *err);

bool int16_filter_suits(const sono_demodulation *d);
size_t int16_filter_bytes();
sono_status int16_filter_create(int16_filter *out, const sono_demodulation *d, bool is_folded,
                                sono_error *err);
sono_status pack_int16(const job &work, const sono_demodulation *d, const void *in,
                       sono_stream stream, sono_error *err);

sono_status mma_multiply(const job &work, sono_stream stream, sono_error *err);

sono_status gather(const job &work, bool deterministic, unsigned n_multiprocessors,
                   sono_stream stream, sono_error *err);

struct wgmma_plan;
bool wgmma_is_present(const sono_gpu *gpu);
bool wgmma_holds(double widest_samples);
sono_status wgmma_create(wgmma_plan **out, const job &work, tiling_cost cost, bool deterministic,
                         const sono_gpu *gpu, sono_error *err);
void wgmma_destroy(wgmma_plan *plan);
sono_status wgmma_multiply(const wgmma_plan *plan, const job &work, sono_stream stream,
                           sono_error *err);

/* An eager kernel may start before the one ahead of it ends, and calls await_earlier_kernels. */
template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), dim3 blocks, int threads, size_t shared_bytes,
                   bool eager, sono_stream stream, const Arguments &...arguments)
{
    cudaLaunchAttribute overlap = {};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {blocks, dim3(threads), shared_bytes, stream, &overlap, eager};
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

__device__ inline void admit_next_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void await_earlier_kernels()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* The same spread-out numbers on every run. */
__host__ __device__ inline uint64_t scatter(uint64_t n)
{
    n = (n + 1) * 0x9E3779B97F4A7C15;
    n = (n ^ n >> 31) * 0xD6E8FEB86659FD93;
    return n ^ n >> 32;
}

__host__ __device__ inline size_t count_patches(const tiling &t)
{
    return (size_t)t.n_patches[0] * t.n_patches[1] * t.n_patches[2];
}

/* Tiles go in pairs, so that one load fetches a pixel of each. */
__device__ inline int entry_index(int tile, int pixel)
{
    return (tile / 2 * TILE_PIXELS + pixel) * 2 + tile % 2;
}

/* What a tile reads of one trace; first > last if nothing. */
__device__ inline window window_of(span a, span b, int reach, window record)
{
    return {max(((a.low + b.low) >> TICK_BITS) - reach, record.first),
            min(((a.high + b.high) >> TICK_BITS) + 1 + reach, record.last)};
}

/* Added to a pixel's two entries, this gives its delay counted from `sample`. */
__device__ inline float delay_from(int sample, span a, span b)
{
    return (float)(a.low + b.low - sample * TICKS_PER_SAMPLE) / TICKS_PER_SAMPLE;
}

/* The shares of two samples that lie u0 and u1 samples from the place being read. */
template <bool CUBIC> __device__ half2 shares(float u0, float u1)
{
    const auto both = [](float value) { return __float2half2_rn(value); };
    const half2 u = __habs2(__floats2half2_rn(u0, u1));
    const half2 near = __hsub2_sat(both(1), u);
    if (!CUBIC)
        return near;
    /* Catmull-Rom's two pieces, each written so that it vanishes outside its own range. */
    const half2 far = __hsub2_sat(both(2), u);
    const half2 inner = __hfma2(__hfma2(near, both(-1.5f), both(2)), near, both(0.5f));
    return __hfma2(near, inner, far * far * __hfma2(far, both(0.5f), both(-0.5f)));
}

__device__ inline unsigned bits_of(half2 value) { return reinterpret_cast<unsigned &>(value); }
__device__ inline half2 from_bits(unsigned bits) { return reinterpret_cast<half2 &>(bits); }

/* These work on the bits, which takes one instruction each. */
__device__ inline half2 conjugate(half2 z) { return from_bits(bits_of(z) ^ 0x80000000); }
__device__ inline half2 swap_parts(half2 z)
{
    return from_bits(__byte_perm(bits_of(z), 0, 0x1032));
}

/* j times a complex number. */
__device__ inline half2 quarter_turn(half2 z) { return swap_parts(conjugate(z)); }

/* The complex product a b, given b and j b. */
__device__ inline half2 product(half2 a, half2 b, half2 jb)
{
    return __hfma2(__low2half2(a), b, __high2half2(a) * jb);
}

/* What rounding a value to `rounded` took from it. */
__device__ inline unsigned remainder_of(float2 value, unsigned rounded)
{
    const float2 kept = __half22float2(from_bits(rounded));
    return bits_of(__floats2half2_rn(value.x - kept.x, value.y - kept.y));
}

/* An octet's place in the line of a sample, where it is `width` items wide. */
__device__ inline uint4 *octet_in_line(const packed_frames &to, size_t trace, unsigned sample,
                                       unsigned octet, unsigned width)
{
    const size_t line =
        ((octet >> to.chunk_bits) * to.n_traces + trace) * to.pitch_samples + sample + 1;
    return to.data + ((line << to.chunk_bits) + (octet & ((1u << to.chunk_bits) - 1))) * width;
}

/* Where frame 0 of a tile's pixel goes; NULL beyond the grid. */
__device__ inline float2 *output_of(const job &work, size_t patch, int tile, int pixel)
{
    const int index = work.geometry.pixels[patch * PATCH_PIXELS + tile * TILE_PIXELS + pixel];
    return index < 0 ? nullptr : work.out + index;
}

} // namespace das_tensor

#endif
