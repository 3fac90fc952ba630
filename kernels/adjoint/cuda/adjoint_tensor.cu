/* scatter_frames: the adjoint of many frames as matrix products in half precision, from sm_80 on.
 * Reference: sono_adjoint_ref.
 * Layout:  a tile's share of a trace is (frames x pixels) times (pixels x samples), and the second
 *          matrix is the same for every frame. One product covers 16 frames, 8 pixels and 4
 * samples, with real and imaginary parts side by side. The weights of a chunk of samples lie in
 *          shared memory as [sample][part][slot], and one chunk is written while another is read.
 *          Products are left out where 32 slots have no weight in those 4 samples.
 * Threads: a block for each tile (grid.x), range of pairs (grid.y) and group of frames (grid.z). A
 *          warp keeps the whole tile of 16 frames in registers, each scaled by its brightest pixel.
 *          The first 256 threads also write a slot's weights each.
 * Bound:   atomic additions in the L2 cache, and then shared memory. */
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include "kernels/adjoint/cuda/adjoint.cuh"

namespace sono_adjoints
{
namespace
{

constexpr int WARP_FRAMES = 16, N_WARPS = 12, THREADS = N_WARPS * WARP;
constexpr int ROW_WORDS = SLOTS + 16; /* so that two rows fall in different banks */

struct batch {
    sono_adjoint_tables tables;
    float2 *out;
    size_t frame_values;
    const float2 *images;
    float turns_per_sample;
    unsigned n_frames, block_frames, block_pairs;
    int chunk_samples;
};

#if __CUDA_ARCH__ >= 800

constexpr int STEP_SAMPLES = 4;
constexpr float FULL_SCALE = 0x1p14f;

struct listed_pair {
    int trace, first, end; /* its window, whose end is 0 if it has no part in the tile */
    float turns, heaviest;
    unsigned transmit, receiver;
};

__device__ listed_pair list_pair(const sono_adjoint_tables &t, size_t pair)
{
    const size_t n = t.sides[1].n_legs;
    if (pair >= t.sides[0].n_legs * n)
        return {};
    const sono_tile_span a = t.sides[0].spans[blockIdx.x * t.sides[0].n_legs + pair / n],
                         b = t.sides[1].spans[blockIdx.x * n + pair % n];
    const sono_trace_window w = sono_trace_window_of(a, b, t.n_taps);
    if (t.trace_of[pair] < 0 || a.length < 0 || b.length < 0 ||
        !sono_window_meets_record(w, t.n_samples))
        return {};
    return {t.trace_of[pair],
            w.first,
            min(w.first + w.length, int(t.n_samples)),
            a.turns + b.turns,
            a.heaviest * b.heaviest,
            unsigned(pair / n),
            unsigned(pair % n)};
}

__device__ inline unsigned packed(float low, float high)
{
    const half2 pair = __floats2half2_rn(low, high);
    return *(const unsigned *)&pair;
}

/* A lane has rows lane / 4 and 8 more, and four neighbouring slots of every 16. */
struct held_frames {
    unsigned pixels[SLOTS / 4][2];
    float levels[2];
};

__device__ inline void hold_frames(held_frames &held, const batch &b, const int *places,
                                   size_t first_frame, size_t end_frame)
{
    const int *own = places + threadIdx.x % 4 * 4;
#pragma unroll
    for (int row = 0; row < 2; row++) {
        const size_t frame = first_frame + 8 * row;
        const float2 *image = b.images + frame * b.tables.n_points;
        unsigned bits = 0;
#pragma unroll 8
        for (int i = 0; i < SLOTS / 4; i++)
            bits = max(bits, larger_part_bits(read_pixel(
                                 image, frame < end_frame ? own[i / 4 * 16 + i % 4] : -1)));
        bits = max(bits, __shfl_xor_sync(ALL_LANES, bits, 1));
        bits = max(bits, __shfl_xor_sync(ALL_LANES, bits, 2));
        const float level = raised_level(__uint_as_float(bits));
        const float gain = FULL_SCALE / level;
        held.levels[row] = level / FULL_SCALE;
#pragma unroll
        for (int i = 0; i < SLOTS / 4; i++) {
            const float2 y = read_pixel(image, frame < end_frame ? own[i / 4 * 16 + i % 4] : -1);
            held.pixels[i][row] = packed(y.x * gain, y.y * gain);
        }
    }
}

/* Adds the product for two of the lane's slots, from i on. */
__device__ inline void multiply(float4 &sum, const held_frames &held, int i, unsigned first,
                                unsigned second)
{
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
        : "r"(held.pixels[i][0]), "r"(held.pixels[i][1]), "r"(held.pixels[i + 1][0]),
          "r"(held.pixels[i + 1][1]), "r"(first), "r"(second));
}

/* A pair, and where in its trace a chunk starts. */
struct chunk {
    unsigned pair;
    int first;
};

/* Adds the products of four groups of 32 slots, from `first` on. Each has a byte of `groups`. */
__device__ inline void multiply_groups(float4 sums[2], const held_frames &held, const uint4 *row,
                                       int first, unsigned groups)
{
    if (!(groups & 0x01010101))
        return;
#pragma unroll
    for (int g = first; g < first + 4; g++) {
        if (!(groups & 1 << 8 * (g - first)))
            continue;
        const uint4 early = row[8 * g], late = row[8 * g + 4];
        multiply(sums[0], held, 8 * g, early.x, early.y);
        multiply(sums[1], held, 8 * g + 2, early.z, early.w);
        multiply(sums[0], held, 8 * g + 4, late.x, late.y);
        multiply(sums[1], held, 8 * g + 6, late.z, late.w);
    }
}

/* Byte g of `reach` has a bit for each step in which group g has a weight. n_frames are left from
 * the lane's first on. */
__device__ inline void add_chunk(const batch &b, const held_frames &held, const unsigned *weights,
                                 uint2 reach, const listed_pair &pair, int first, unsigned frame,
                                 int n_frames)
{
    const unsigned lane = threadIdx.x % WARP;
    unsigned steps = reach.x | reach.y;
    steps |= steps >> 16;
    steps = (steps | steps >> 8) & 0xFF;
    const uint4 *row = (const uint4 *)(weights + lane / 4 * ROW_WORDS) + lane % 4;
    float2 *to =
        b.out + frame * b.frame_values + pair.trace * b.tables.n_samples + first + lane % 4;
    const float heaviest = pair.heaviest;
    for (int n_left = pair.end - first - lane % 4; steps; n_left -= STEP_SAMPLES) {
        float4 sums[2] = {};
        multiply_groups(sums, held, row, 0, reach.x);
        multiply_groups(sums, held, row, 4, reach.y);
        const float one = held.levels[0] * heaviest, two = held.levels[1] * heaviest;
        if (steps & 1 && n_left > 0 && n_frames > 0)
            add_atomically(to, {(sums[0].x + sums[1].x) * one, (sums[0].y + sums[1].y) * one});
        if (steps & 1 && n_left > 0 && n_frames > 8)
            add_atomically(to + 8 * b.frame_values,
                           {(sums[0].z + sums[1].z) * two, (sums[0].w + sums[1].w) * two});
        steps >>= 1;
        reach = {reach.x >> 1, reach.y >> 1};
        row += 2 * STEP_SAMPLES * ROW_WORDS / 4;
        to += STEP_SAMPLES;
    }
}

/* Both legs' delays and weights at a slot. They come through shared memory, so that they take no
 * registers while they are on their way. */
struct fetched_terms {
    float delays[2][SLOTS], weights[2][SLOTS];
};

__device__ inline void fetch_terms(fetched_terms &to, const sono_adjoint_tables &t,
                                   const listed_pair &pair)
{
#pragma unroll
    for (int s = 0; s < 2; s++) {
        const sono_table_side &side = t.sides[s];
        const size_t i =
            (blockIdx.x * side.n_legs + (s ? pair.receiver : pair.transmit)) * SLOTS + threadIdx.x;
        __pipeline_memcpy_async(&to.delays[s][threadIdx.x], side.delays + i, sizeof(float));
        if (side.weights)
            __pipeline_memcpy_async(&to.weights[s][threadIdx.x], side.weights + i, sizeof(float));
    }
    __pipeline_commit();
}

/* The pair's delay and weight. */
__device__ inline float2 await_terms(const fetched_terms &from)
{
    __pipeline_wait_prior(0);
    return {from.delays[0][threadIdx.x] + from.delays[1][threadIdx.x],
            from.weights[0][threadIdx.x] * from.weights[1][threadIdx.x]};
}

/* Takes out the slot's weights that start at sample `*start` of the chunk, and puts in its new
 * ones. Returns a bit for each step that has some. */
__device__ inline unsigned write_weights(unsigned *weights, int *start, const batch &b,
                                         const listed_pair &pair, int first, float2 term)
{
    float f;
    const int n = int(split_delay(&f, term.x) - WHOLE_BIAS) + pair.first - first;
    const float2 w = conjugate(slot_phasor(pair.turns, b.turns_per_sample, term.x,
                                           term.y == 0 ? 0 : __fdividef(term.y, pair.heaviest)));
    unsigned steps = 0;
    for (int k = 0; k < b.tables.n_taps; k++)
        if (unsigned(*start + k) < b.chunk_samples)
            weights[2 * (*start + k) * ROW_WORDS] = weights[(2 * (*start + k) + 1) * ROW_WORDS] = 0;
    for (int k = 0; k < b.tables.n_taps && term.y != 0; k++) {
        if (unsigned(n + k) >= b.chunk_samples)
            continue;
        const float share = SONO_TAP(b.tables.n_taps, k, f);
        weights[2 * (n + k) * ROW_WORDS] = packed(share * w.x, -share * w.y);
        weights[(2 * (n + k) + 1) * ROW_WORDS] = packed(share * w.y, share * w.x);
        steps |= 1 << unsigned(n + k) / STEP_SAMPLES;
    }
    *start = n;
    return steps;
}

/* The chunk after this one. Its pair is n_pairs at the end. Chunks start on a sector. */
__device__ inline chunk next_chunk(chunk c, const listed_pair *pairs, const batch &b)
{
    if (c.pair < b.block_pairs && c.first + b.chunk_samples < pairs[c.pair].end)
        return {c.pair, c.first + b.chunk_samples};
    for (c.pair++; c.pair < b.block_pairs; c.pair++)
        if (pairs[c.pair].end)
            return {c.pair, max(pairs[c.pair].first, 0) & -STEP_SAMPLES};
    return {b.block_pairs, 0};
}

#endif

__global__ void __launch_bounds__(THREADS, 1) scatter_frames(const __grid_constant__ batch b)
{
#if __CUDA_ARCH__ >= 800
    extern __shared__ uint4 chunks[];
    __shared__ listed_pair pairs[THREADS];
    __shared__ int places[SLOTS];
    __shared__ uint2 reaches[2];
    __shared__ fetched_terms terms;
    const unsigned chunk_words = 2 * b.chunk_samples * ROW_WORDS, warp = threadIdx.x / WARP;
    const unsigned block_frame = blockIdx.z * b.block_frames;
    const unsigned end_frame = min(block_frame + b.block_frames, b.n_frames);
    const unsigned warp_frame = block_frame + warp * WARP_FRAMES,
                   frame = warp_frame + threadIdx.x % WARP / 4;
    pairs[threadIdx.x] = list_pair(b.tables, size_t(blockIdx.y) * b.block_pairs + threadIdx.x);
    if (threadIdx.x < SLOTS) {
        places[threadIdx.x] = sono_tile_slots(&b.tables, blockIdx.x)[threadIdx.x].place;
        terms.weights[0][threadIdx.x] = terms.weights[1][threadIdx.x] = 1;
    }
    for (unsigned i = threadIdx.x; i < 2 * chunk_words / 4; i += THREADS)
        chunks[i] = {};
    __syncthreads();
    chunk now = {b.block_pairs, 0}, next = next_chunk({~0u, 0}, pairs, b);
    if (next.pair == b.block_pairs)
        return;
    held_frames held;
    hold_frames(held, b, places, frame, end_frame);

    int starts[2] = {0,
                     0}; /* of the slot's weights in the chunk that is written, and in the other */
    for (unsigned side = 0; now.pair < b.block_pairs || next.pair < b.block_pairs; side ^= 1) {
        const bool writes = threadIdx.x < SLOTS && next.pair < b.block_pairs;
        if (writes)
            fetch_terms(terms, b.tables, pairs[next.pair]);
        if (now.pair < b.block_pairs && warp_frame < end_frame)
            add_chunk(b, held, (unsigned *)chunks + (side ^ 1) * chunk_words, reaches[side ^ 1],
                      pairs[now.pair], now.first, frame, int(end_frame - frame));
        if (writes) {
            const unsigned steps = __reduce_or_sync(
                ALL_LANES,
                write_weights((unsigned *)chunks + side * chunk_words + threadIdx.x, starts, b,
                              pairs[next.pair], next.first, await_terms(terms)));
            if (threadIdx.x % WARP == 0)
                ((unsigned char *)&reaches[side])[warp] = steps;
        }
        const int written = starts[0];
        starts[0] = starts[1];
        starts[1] = written;
        now = next;
        next = next_chunk(now, pairs, b);
        __syncthreads();
    }
#endif
}

} // namespace

/* A block takes nearly as long for 16 frames as for 192, and longer for longer windows. The least
 * number of frames that repays it is fitted to Hopper. */
bool suits_tensor_cores(const sono_adjoint_call *call)
{
    return call->may_round && call->target->gpu.capability >= 80 &&
           SONO_MIN(call->n_frames, size_t(N_WARPS * WARP_FRAMES)) >=
               48 + 1.5 * call->usual_window &&
           call->n_frames <= MOST_BLOCKS && call->tables->kept == SONO_KEPT_NONE &&
           call->tables->sides[0].n_legs * call->tables->sides[1].n_legs <=
               MOST_BLOCKS * THREADS / 2;
}

sono_status run_on_tensor_cores(const sono_adjoint_call *call, sono_error *err)
{
    constexpr size_t SAMPLE_BYTES = 2 * 2 * ROW_WORDS * sizeof(unsigned), STATIC_BYTES = 20 << 10;
    constexpr size_t LEAST_PAIRS = 32; /* which repay the reading of the frames */
    const sono_adjoint_tables &t = *call->tables;
    const size_t n_pairs = t.sides[0].n_legs * t.sides[1].n_legs;
    const size_t n_groups = sono_ceil_div(call->n_frames, N_WARPS * WARP_FRAMES);
    const size_t block_frames = sono_round_up(sono_ceil_div(call->n_frames, n_groups), WARP_FRAMES);
    const size_t n_parts =
        SONO_MAX(sono_ceil_div(n_pairs, THREADS), SONO_MIN(count_parts(call, t.n_tiles * n_groups),
                                                           sono_ceil_div(n_pairs, LEAST_PAIRS)));
    const int chunk_samples =
        32 * SAMPLE_BYTES + STATIC_BYTES <= call->target->gpu.shared_bytes ? 32 : 16;
    batch b = {t,
               (float2 *)call->out,
               t.n_traces * t.n_samples,
               (const float2 *)call->images,
               float(t.turns_per_sample),
               unsigned(call->n_frames),
               unsigned(block_frames),
               unsigned(sono_ceil_div(n_pairs, n_parts)),
               chunk_samples};
    const size_t bytes = chunk_samples * SAMPLE_BYTES;
    SONO_CUDA(cudaFuncSetAttribute(scatter_frames, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   int(bytes)));
    const auto launch = [&](const sono_adjoint_tables &some) {
        const dim3 blocks(unsigned(some.n_tiles), unsigned(sono_ceil_div(n_pairs, b.block_pairs)),
                          unsigned(sono_ceil_div(call->n_frames, block_frames)));
        b.tables = some;
        scatter_frames<<<blocks, THREADS, bytes, call->stream>>>(b);
    };
    const double slot_cycles = SONO_STAGED_TERM_CYCLES * n_pairs * n_groups * N_WARPS * WARP_FRAMES;
    return for_tiles("scatter_frames", t, slot_cycles, call->stream, err, launch);
}

} // namespace sono_adjoints
