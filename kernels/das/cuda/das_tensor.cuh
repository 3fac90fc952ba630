/* Delay and sum of many frames at once, as matrix products on tensor cores.
 *
 * The 32 pixels of a tile read only a short window of each trace, with weights that are the same
 * for every frame. So a trace's share of a tile is (pixels x window) times (window x frames). One
 * step of that product covers 8 samples: its 16 columns are their real and imaginary parts, and
 * each pixel has a row for the real part of its sum and a row for the imaginary part. Wider
 * windows take more steps. A patch of 8 tiles is the work of one block of threads.
 *
 * A pixel reads two neighbouring samples, so at most two weights in any four are not zero. Hopper
 * multiplies such a sparse matrix twice as fast, with steps of 16 samples.
 *
 * For exact_samples, what rounding to a half takes from a sample is kept as a second half, and a
 * second product adds the image of those. Together they hold 22 bits.
 *
 * On a coarse grid a rectangular tile has a long window, and nearly all of those weights are zero.
 * das_sorted.cuh then makes tiles of pixels with similar delays, and in das_gather.cuh, which packs
 * frames in the same way, each pixel gathers its own two samples.
 *
 * This file holds what the parts share: das_tensor_tiling.cu shapes the tiles, das_tensor_tables.cu
 * tabulates the legs, das_tensor_traces.cu lists the traces, and das_tensor_pack.cu and
 * das_tensor_pack_int16.cu turn frames into halves. das_tensor_wgmma.cu and das_tensor_mma.cu
 * multiply, the first from the list of das_tensor_bundles.cuh. das_tensor.cu joins them into
 * variants, and das_costs.cu chooses among all the ways to sum a batch. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_TENSOR_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_TENSOR_CUH

#include <cuda_fp16.h>
#include <limits.h>

#include "kernels/das/cuda/das_scene.cuh"
#include "kernels/demodulate/cuda/demodulate.cuh"

namespace das_tensor
{

using sono_das::ALL_LANES, sono_das::ARRAY_SLACK_BYTES, sono_das::free_array, sono_das::make_array;

constexpr int TILE_BITS = 5, TILE_PIXELS = 1 << TILE_BITS;
constexpr int PATCH_BITS = 3, PATCH_TILES = 1 << PATCH_BITS;
constexpr int PATCH_PIXELS = PATCH_TILES * TILE_PIXELS;
constexpr int STEP_SAMPLES = 8;
constexpr int SPARSE_RUN = 4;  /* a sparse step starts at a multiple of this many samples */
constexpr int OCTET = 8;       /* frames that are packed side by side */
constexpr int BUNDLE_LEGS = 4; /* a patch's list of legs is padded to a multiple of this */

constexpr int TICK_BITS = 6; /* spans count in 64ths of a sample */
constexpr int TICKS_PER_SAMPLE = 1 << TICK_BITS;
constexpr int MAX_SAMPLES = 1 << 21;
constexpr int MAX_LEG_SAMPLES = 2 * MAX_SAMPLES; /* a longer leg, either way, misses the record */
constexpr int NEVER_TICKS = (1 << 30) - 1;       /* past the record, whatever span is added */

/* The length of the heaviest leg's turn. Two multiplied still fit a half, and light ones keep their
 * precision. */
constexpr double FULL_TURN = 128;

/* Delays are floats that count from a tile's earliest, and beyond this they lose their fraction. */
constexpr int MAX_SPREAD_SAMPLES = 4096;

/* How a step's weights are laid out. Sparse ones interpolate linearly. */
enum weighting { LINEAR, CUBIC, SPARSE };

__host__ __device__ constexpr int step_samples(weighting by)
{
    return by == SPARSE ? 2 * STEP_SAMPLES : STEP_SAMPLES;
}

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

/* Joining it changes nothing. */
__host__ __device__ inline window empty_window() { return {INT_MAX, INT_MIN}; }

__device__ inline window join(window a, window b)
{
    return {min(a.first, b.first), max(a.last, b.last)};
}

__device__ inline window join_warp(window w)
{
    for (int other = 1; other < 32; other *= 2)
        w = join(w, {__shfl_xor_sync(ALL_LANES, w.first, other),
                     __shfl_xor_sync(ALL_LANES, w.last, other)});
    return w;
}

/* The transmit legs or the receive legs, on the device. */
struct leg_source {
    const sono_leg *legs;
    const double *phase_rad; /* [leg], or NULL for 0 */
    int n_legs;
    double weight_scale;
    sono_grid grid;
    double sample_rate_hz, radians_per_sample;
};

/* `scene` is the problem on the device. The turn of the heaviest leg is to be full_turn long, and
 * the result undoes the scales of the two turns. */
float describe_legs(leg_source *transmits, leg_source *receivers, const sono_das_problem *problem,
                    const sono_das_problem &scene, double full_turn);

__device__ inline half2 turn_of(const leg_source &from, int leg, double delay_samples,
                                double weight)
{
    const double phase_rad =
        from.radians_per_sample * delay_samples + (from.phase_rad ? from.phase_rad[leg] : 0);
    return __float22half2_rn(
        sono_das::phasor(sono_das::wrapped(phase_rad), (float)(weight * from.weight_scale)));
}

struct tables {
    size_t n_patches;
    int *pixels; /* [patch][tile][pixel]: its place in the image, or -1 */
    size_t n_pixels;
    leg_table transmit, receive;
    int32_t *trace_of; /* [transmit][receiver]: the packed trace, or -1 */
    size_t n_transmits, n_receivers;
    float turn_scale; /* undoes the scales of the two turns */
    int reach;        /* samples read beyond those that linear interpolation reads, each side */
    window record;    /* the part of the record that any pixel reads */
    window *used;     /* [packed trace]: likewise; until packed_create takes it */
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

/* These are for the lines of das_gather.cuh. They are packed a quad of values at a time. */
constexpr int GROUP_RECEIVERS = 8, SLOT_BYTES = 16, LINE_BYTES = GROUP_RECEIVERS * SLOT_BYTES;
constexpr int QUAD = 4;

enum sample_order {
    PLANAR,     /* halves, [trace][octet][re, im][sample][frame] */
    RUNS,       /* halves, [trace][octet][run][even, odd][re, im][sample][frame] */
    HALF_LINES, /* [chunk][row][line][slot][transmit][frame][re, im] */
    FLOAT_LINES,
    INTEGER_LINES, /* of int16 */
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

/* The difference of two packed samples still fits a half. */
constexpr float LARGEST_PACKED = 30000;

/* The used part of each trace, scaled as das_levels.cuh says. From int16 RF the scale is instead
 * the filter's, or for integer lines that of das_ranges.cuh. */
struct packed_frames {
    uint4 *data;
    uint4 *remainders;      /* likewise: what rounding took from them; or NULL */
    level *levels;          /* [frame] */
    float *output_scales;   /* [frame]: turns its sums into the input's units */
    trace_source *sources;  /* [trace]; in lines, [row][slot][transmit] */
    size_t n_traces;        /* in lines, the slots of all the rows */
    unsigned block_frames;  /* that are packed together: an octet, or what a quad holds */
    unsigned set_transmits; /* that share a slot; 1 if there are no lines */
    unsigned n_frames;      /* in the call */
    unsigned n_octets, pitch_samples;
    sample_order order;
    window record;      /* the samples that are packed */
    window *used;       /* [trace or row]: the samples that are read, perhaps beyond the record */
    unsigned gap_lines; /* zeros before each row and after the last; part of the pitch */
    float turn_scale;   /* the output scales include it */
    sono_gpu_demodulation demodulation; /* if the input is RF */
    int16_filter filter;
    bool is_eager; /* the kernels that pack it overlap, which takes Hopper's code */
};

/* The image of each subaperture, in the order of its patches' pixels. A piece holds the four frames
 * that one thread has of two octets: 2 i, 2 i + 1, 2 i + 8 and 2 i + 9. */
constexpr int PIECE_FRAMES = 4, RUN_PIECES = 4, RUN_FRAMES = RUN_PIECES * PIECE_FRAMES;

struct partial_images {
    uint4 *data; /* [run of frames][patch][pixel][piece], with two items for a piece of floats */
    int *places; /* [subaperture][pixel of the grid]: patch and pixel; negative if it has none */
    unsigned n_subapertures;
    bool are_floats; /* or halves */
    float scale;     /* brings any sum within a half's range */
};

/* What a multiplying kernel is given. */
struct job {
    tables geometry;
    packed_frames frames;
    float2 *out;
    unsigned n_frames;
    bool of_remainders;     /* it multiplies those, and adds to `out` */
    partial_images partial; /* if they have data, sums go there and not to `out` */
};

/* Estimates, for choosing. */
struct tiling_cost {
    double steps;          /* for a tile and a trace, on average */
    double widest_samples; /* of a patch's window */
    double spread_samples; /* the most between a tile's delays, inside the record or not */
};

/* How fast delays change along each axis, at some places. */
struct slopes {
    static constexpr int MOST = 128;
    double samples_per_pixel[MOST][3];
    int count;
};

slopes sample_slopes(const sono_das_problem *problem);
tiling choose_tiling(tiling_cost *cost, const sono_das_problem *problem, const slopes &seen,
                     weighting by = LINEAR);

/* A leg's change of delay to the next pixel along each axis, in samples. Returns whether it has
 * weight there. */
bool find_slope(double slope[3], const sono_das_problem *problem, const sono_leg *leg,
                const size_t at[3]);

/* The architecture that the device's code was written for, such as 80. */
int code_capability(const sono_gpu *gpu);
inline bool has_mma(const sono_gpu *gpu) { return code_capability(gpu) >= 80; }

enum way { BY_SORTING, BY_WGMMA, BY_SPARSE, BY_MMA, BY_GATHER, BY_STAGING };

/* These give a reason, or NULL, as a variant's `declines` does. */
const char *cannot_batch(const sono_das_problem *problem, size_t least_frames);
const char *declines_as_slower(way by, const sono_das_problem *problem, const slopes &seen,
                               const sono_gpu *gpu);

/* The time of a sum, in picoseconds on Hopper or as many cycles of a multiprocessor on another
 * card, and the unit that most of it goes to. */
struct timing {
    double ps;
    const char *limit;
};

inline timing slower_of(timing a, timing b) { return a.ps >= b.ps ? a : b; }

/* What das_gather.cuh takes, less packing; infinite if it cannot. */
timing time_gather(const sono_das_problem *problem, const slopes &seen, const sono_gpu *gpu);

/* The same for das_sorted.cuh. */
timing time_sorted(const sono_das_problem *problem, const sono_gpu *gpu);

/* A count is worked on in units, and a unit costs the same whether it is full or not. */
inline double padding(size_t count, size_t unit)
{
    return (double)sono_round_up(count, unit) / (double)count;
}

/* What pair (t, r) is packed from; trace -1 if nothing. Of two reciprocal pairs, one yields its
 * trace to the other. */
trace_source source_of(const sono_das_problem *problem, size_t t, size_t r, bool yields);

size_t count_traces(const sono_das_problem *problem);

/* A pair yields if its receiver comes after its transmit in `order`. If that is NULL, the legs are
 * in the order of their numbers. */
sono_status trace_list_create(trace_list *out, const sono_das_problem *problem, const int *order,
                              sono_error *err);
void trace_list_destroy(trace_list *traces);

size_t packed_bytes(const sono_das_problem *problem);
sono_status packed_create(packed_frames *out, const sono_das_problem *problem,
                          const trace_list &traces, tables *geometry, sample_order order,
                          sono_error *err);
void packed_destroy(packed_frames *frames);

/* Makes all but the data, for frames whose layout is set. */
sono_status prepare_packing(packed_frames *out, const sono_das_problem *problem,
                            const trace_source *sources, bool has_mma, sono_error *err);
size_t packing_bytes(const sono_das_problem *problem, size_t n_traces);

sono_status pack(packed_frames to, const sono_das_problem *problem, const void *in,
                 unsigned n_frames, sono_stream stream, sono_error *err);

bool int16_filter_suits(const sono_demodulation *d);
size_t int16_filter_bytes();
sono_status int16_filter_create(int16_filter *out, const sono_demodulation *d, uint64_t phase_step,
                                bool is_folded, sono_error *err);
sono_status pack_int16(const packed_frames &to, const sono_demodulation *d, const void *in,
                       unsigned n_frames, sono_stream stream, sono_error *err);

sono_status mma_prepare(const job &work, sono_error *err);
sono_status mma_multiply(const job &work, sono_stream stream, sono_error *err);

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

/* What rounding a value to halves takes from it. */
__device__ inline float2 remainder_of(float2 value)
{
    const float2 kept = __half22float2(__float22half2_rn(value));
    return {value.x - kept.x, value.y - kept.y};
}

/* Where the real parts of a sample lie in a row of PLANAR or RUNS. */
__device__ inline unsigned real_place(sample_order order, unsigned sample)
{
    return order == RUNS ? sample / SPARSE_RUN * 8 + sample % 2 * 4 + sample / 2 % 2 : sample;
}

/* From there to its imaginary parts. */
__device__ inline unsigned to_imaginary(const packed_frames &frames, sample_order order)
{
    return order == RUNS ? 2 : frames.pitch_samples;
}

/* Among a chunk's lines. The sample counts from the first that is packed. */
__device__ inline unsigned line_of(const packed_frames &frames, size_t row, int sample)
{
    return unsigned(row) * frames.pitch_samples + frames.gap_lines + sample;
}

__device__ inline uint4 *first_line_of(const packed_frames &frames, size_t chunk)
{
    return frames.data + chunk * frames.n_traces * frames.pitch_samples;
}

/* Those of a row's packed samples that are read, counted likewise. */
__device__ inline window used_samples(const packed_frames &frames, size_t row)
{
    const window used = frames.used[row], record = frames.record;
    return {max(used.first, record.first) - record.first,
            min(used.last, record.last) - record.first};
}

/* The frame of a quad's value. A last chunk is filled up with copies of its first frame, or of its
 * first two. */
__device__ inline unsigned frame_in_quad(unsigned first_frame, unsigned value, unsigned n_frames)
{
    return first_frame + value < n_frames ? first_frame + value
                                          : min(first_frame + value % 2, n_frames - 1);
}

/* Where a slot of a row begins, for a quad. */
__device__ inline uint4 *slot_of(const packed_frames &to, unsigned quad, size_t row, unsigned slot)
{
    return first_line_of(to, to.order == FLOAT_LINES ? 2 * quad : quad) +
           (size_t)line_of(to, row, 0) * GROUP_RECEIVERS + slot;
}

__device__ inline void store_slot(const packed_frames &to, sample_order order, uint4 *slot,
                                  unsigned sample, const float2 (&z)[QUAD])
{
    uint4 *at = slot + sample * GROUP_RECEIVERS;
    const auto half_of = [&](int f) { return bits_of(__float22half2_rn(z[f])); };
    if (order == HALF_LINES) {
        __stcg(at, {half_of(0), half_of(1), half_of(2), half_of(3)});
    } else if (order == INTEGER_LINES) {
        const auto pair_of = [&](int f) {
            constexpr float ROUNDER = 0x1.8p23f;
            return __byte_perm(__float_as_uint(z[f].x + ROUNDER), __float_as_uint(z[f].y + ROUNDER),
                               0x5410);
        };
        __stcg(at, {pair_of(0), pair_of(1), pair_of(2), pair_of(3)});
    } else {
        __stcg((float4 *)at, {z[0].x, z[0].y, z[1].x, z[1].y});
        __stcg((float4 *)at + to.n_traces * to.pitch_samples, {z[2].x, z[2].y, z[3].x, z[3].y});
    }
}

/* Where frame 0 of a tile's pixel goes; NULL beyond the grid. */
__device__ inline float2 *output_of(const job &work, size_t patch, int tile, int pixel)
{
    const int index = work.geometry.pixels[patch * PATCH_PIXELS + tile * TILE_PIXELS + pixel];
    return index < 0 ? nullptr : work.out + index;
}

} // namespace das_tensor

#endif
