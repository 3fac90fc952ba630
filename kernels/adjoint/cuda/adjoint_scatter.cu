/* scatter: the adjoint, which spreads each pixel over the samples that it read. Reference:
 * sono_adjoint_ref.
 * Layout:  a tile's share of 32 traces is summed in shared memory, as [sample][part][receiver], and
 *          then added to the output. Shared memory adds integers atomically, but not floats. So
 *          terms are rounded to 22 bits of the largest that the tile can give, and 256 of them fit.
 *          One set of windows is emptied while the other fills. Where a window is too long for
 *          them, its terms go straight to the output.
 * Threads: a block for each tile (grid.x), 32 receivers and range of transmits (grid.y), and frame
 *          (grid.z). A lane is a receiver, so no two lanes meet in a bank. It keeps its delays and
 *          phasors for 32 slots in registers, and a transmit's are broadcast from shared memory.
 * Bound:   shared memory, at four atomic additions and one read for a sum. */
#include "kernels/adjoint/cuda/adjoint.cuh"

namespace sono_adjoints
{
namespace
{

constexpr int SAMPLE_WORDS = 2 * WARP, MOST_TRANSMITS = 128; /* of a block */
constexpr float FULL_SCALE = 0x1p22f / 1.42f; /* for the larger part of the brightest pixel */

struct scattering {
    sono_adjoint_tables tables;
    float2 *out;
    const float2 *images;
    float turns_per_sample;
    unsigned n_groups; /* of 32 receivers */
    unsigned block_transmits, window_samples;
};

/* A transmit at one slot. The phasor has the pixel's value in it, unless the receivers' have. */
struct alignas(16) staged_term {
    float2 phasor;
    float delay;
};

/* What a lane holds of its receiver. */
struct receiver {
    float delays[WARP];
    float2 phasors[WARP];
};

/* The largest part of the tile's pixels in these images; not a number if one of them is not. */
__device__ float find_level(const float2 *images, size_t n_images, size_t n_points, int place)
{
    __shared__ unsigned largest;
    unsigned bits = 0;
    for (size_t i = 0; i < n_images; i++)
        bits = max(bits, larger_part_bits(read_pixel(images + i * n_points, place)));
    for (int step = WARP / 2; step; step /= 2)
        bits = max(bits, __shfl_xor_sync(ALL_LANES, bits, step));
    if (threadIdx.x == 0)
        largest = 0;
    __syncthreads();
    if (threadIdx.x % WARP == 0)
        atomicMax(&largest, bits);
    __syncthreads();
    return __uint_as_float(largest);
}

/* The conjugate of a leg's phasor, with its weight over the heaviest in the tile. */
__device__ inline float2 scaled_phasor(sono_tile_span span, float turns_per_sample, float delay,
                                       float weight)
{
    return conjugate(slot_phasor(span.turns, turns_per_sample, delay,
                                 span.heaviest > 0 ? __fdividef(weight, span.heaviest) : 0));
}

__device__ inline int rounded(float value, float share)
{
    return __float_as_int(fmaf(value, share, ROUNDER));
}

template <int N_TAPS>
__device__ inline void add_to_windows(int *windows, const receiver &b, const staged_term *terms)
{
    constexpr unsigned SAMPLE_BYTES = SAMPLE_WORDS * sizeof(int);
    const unsigned start =
        sono_das::shared_address(windows + threadIdx.x % WARP) - WHOLE_BIAS * SAMPLE_BYTES;
    staged_term next = terms[0]; /* The compiler moves no read ahead of an atomic addition. */
#pragma unroll
    for (int i = 0; i < WARP; i++) {
        const staged_term a = next;
        next = terms[min(i + 1, WARP - 1)];
        float f;
        int *to =
            sono_das::shared_at<int>(start + split_delay(&f, a.delay + b.delays[i]) * SAMPLE_BYTES);
        const float2 term = product(a.phasor, b.phasors[i]);
#pragma unroll
        for (int part = 0; part < 2; part++) {
            const float value = part ? term.y : term.x;
#pragma unroll
            for (int k = 0; k < N_TAPS; k++)
                atomicAdd(to + k * SAMPLE_WORDS + part * WARP,
                          N_TAPS == 2 && k == 0
                              ? rounded(value, 1) - rounded(value, f)
                              : rounded(value, SONO_TAP(N_TAPS, k, f)) - __float_as_int(ROUNDER));
        }
    }
}

/* What a block shares beside its windows. Its list has the transmits whose windows fit from the
 * front, and the others from the back. */
struct block_state {
    staged_term terms[2][SLOTS];
    float2 pixels[SLOTS]; /* in full scale, if the frame has one image; else 1 */
    alignas(16) sono_tile_span receivers[WARP], transmits[MOST_TRANSMITS];
    unsigned indices[MOST_TRANSMITS], n_fitting, n_others;
    int longest; /* of the windows that fit */
    float gain;  /* to full scale */
};

__device__ inline unsigned first_receiver(const scattering &s)
{
    return blockIdx.y % s.n_groups * WARP;
}

/* Lanes past the last receiver repeat it. */
__device__ inline unsigned receiver_of(const scattering &s, unsigned lane)
{
    return min(first_receiver(s) + lane, unsigned(s.tables.sides[1].n_legs) - 1);
}

__device__ inline const float2 *kept_image(const scattering &s, size_t leg)
{
    return s.images + (blockIdx.z * sono_kept_images(&s.tables) + leg) * s.tables.n_points;
}

__device__ inline float2 scaled_pixel(const scattering &s, size_t leg, int slot, float gain)
{
    const float2 y =
        read_pixel(kept_image(s, leg), sono_tile_slots(&s.tables, blockIdx.x)[slot].place);
    return {y.x * gain, y.y * gain};
}

__device__ inline float2 receiver_phasor(const scattering &s, const sono_tile_row &row, int slot,
                                         float delay, float gain)
{
    const float2 b =
        scaled_phasor(row.span, s.turns_per_sample, delay, row.weights ? row.weights[slot] : 1);
    return s.tables.kept != SONO_KEPT_RECEIVERS
               ? b
               : product(b, scaled_pixel(s, receiver_of(s, threadIdx.x % WARP), slot, gain));
}

/* A phase that is not a number makes the weight one too, since integers cannot carry that. */
__device__ inline float heaviest_of(sono_tile_span span) { return span.heaviest + 0 * span.turns; }

/* Fills the state but for its terms, and clears the windows. False if the block has nothing to add.
 */
__device__ inline bool open_block(block_state &state, int *windows, const scattering &s,
                                  sono_tile_span own, int n_taps)
{
    const sono_adjoint_tables &t = s.tables;
    const size_t first = blockIdx.y / s.n_groups * s.block_transmits;
    const size_t n = min(size_t(s.block_transmits), t.sides[0].n_legs - first);
    const bool keeps_transmits = t.kept == SONO_KEPT_TRANSMITS;
    const size_t first_image = keeps_transmits            ? first
                               : t.kept == SONO_KEPT_NONE ? 0
                                                          : first_receiver(s);
    if (threadIdx.x == 0)
        state.n_fitting = state.n_others = state.longest = 0;
    const float found =
        find_level(kept_image(s, first_image),
                   keeps_transmits ? n : min(sono_kept_images(&t) - first_image, size_t(WARP)),
                   t.n_points, sono_tile_slots(&t, blockIdx.x)[threadIdx.x].place);
    int longest = own.length;
    for (int step = WARP / 2; step; step /= 2)
        longest = max(longest, __shfl_xor_sync(ALL_LANES, longest, step));
    if (found == 0 || longest < 0)
        return false;
    const float level = raised_level(found), gain = FULL_SCALE / level;
    state.pixels[threadIdx.x] =
        t.kept == SONO_KEPT_NONE ? scaled_pixel(s, 0, threadIdx.x, gain) : float2{1, 0};
    if (threadIdx.x < WARP) {
        const bool is_heard =
            own.length >= 0 && first_receiver(s) + threadIdx.x < t.sides[1].n_legs;
        /* The length becomes that of its window for a transmit of none, and the weight its scale.
         */
        state.receivers[threadIdx.x] = {own.first - (n_taps / 2 - 1), max(own.length, 0) + n_taps,
                                        0, is_heard ? level / FULL_SCALE * heaviest_of(own) : 0};
    }
    if (threadIdx.x == 0)
        state.gain = gain;
    const sono_tile_span span =
        t.sides[0].spans[blockIdx.x * t.sides[0].n_legs + first + min(size_t(threadIdx.x), n - 1)];
    if (threadIdx.x < n && span.length >= 0) {
        const int length = span.length + longest + n_taps;
        const bool fits = length <= int(s.window_samples);
        const unsigned at = fits ? atomicAdd(&state.n_fitting, 1)
                                 : MOST_TRANSMITS - 1 - atomicAdd(&state.n_others, 1);
        atomicMax(&state.longest, fits ? length : 0);
        state.transmits[at] = span;
        state.indices[at] = first + threadIdx.x;
    }
    __syncthreads();
    for (int word = threadIdx.x; word < 2 * state.longest * SAMPLE_WORDS; word += SLOTS)
        windows[word] = 0;
    return state.n_fitting + state.n_others;
}

/* A listed transmit's delay and weight at this thread's slot. */
__device__ inline float2 read_transmit(const block_state &state, const scattering &s, unsigned at)
{
    const sono_table_side &side = s.tables.sides[0];
    const size_t i =
        size_t(blockIdx.x * unsigned(side.n_legs) + state.indices[at]) * SLOTS + threadIdx.x;
    return {side.delays[i], side.weights ? side.weights[i] : 1};
}

__device__ inline void stage_term(block_state &state, const scattering &s, unsigned side,
                                  unsigned at, float2 entry)
{
    const float2 y = s.tables.kept == SONO_KEPT_TRANSMITS
                         ? scaled_pixel(s, state.indices[at], threadIdx.x, state.gain)
                         : state.pixels[threadIdx.x];
    state.terms[side][threadIdx.x] = {
        product(y, scaled_phasor(state.transmits[at], s.turns_per_sample, entry.x, entry.y)),
        entry.x};
}

__device__ inline int find_trace(const block_state &state, const scattering &s, unsigned at,
                                 unsigned receiver)
{
    return s.tables.trace_of[state.indices[at] * unsigned(s.tables.sides[1].n_legs) + receiver];
}

/* Where a pair's window goes. */
struct destination {
    float2 *trace;
    int first, length;
    unsigned n_samples; /* none if the pair has no part in the tile */
    float scale;

    __device__ destination(const block_state &state, const scattering &s, unsigned at,
                           unsigned lane, int index)
    {
        const sono_tile_span a = state.transmits[at], b = state.receivers[lane];
        const unsigned n = unsigned(s.tables.n_samples);
        trace = s.out +
                (size_t(blockIdx.z) * unsigned(s.tables.n_traces) + unsigned(max(index, 0))) * n;
        first = a.first + b.first;
        length = a.length + b.length;
        n_samples = index < 0 || b.heaviest == 0 ? 0 : n;
        scale = heaviest_of(a) * b.heaviest;
    }

    __device__ void add(int i, float2 value) const
    {
        if (unsigned(first + i) < n_samples)
            add_atomically(trace + unsigned(first + i), {value.x * scale, value.y * scale});
    }
};

/* Four neighbouring lanes take one receiver, so that their additions share a sector. */
__device__ inline unsigned emptied_lane() { return threadIdx.x / 4 % WARP; }

__device__ inline void empty_windows(int *windows, const destination &to)
{
#pragma unroll 1
    for (int i = threadIdx.x % 4 + threadIdx.x / (4 * WARP) * 4; i < to.length; i += SLOTS / WARP) {
        int *at = windows + i * SAMPLE_WORDS + emptied_lane();
        const int real = at[0], imaginary = at[WARP];
        at[0] = at[WARP] = 0;
        if (real | imaginary)
            to.add(i, {float(real), float(imaginary)});
    }
}

template <int N_TAPS>
__device__ inline void add_through_windows(block_state &state, int *windows, const scattering &s,
                                           const sono_tile_row &row)
{
    const unsigned first_slot = threadIdx.x / WARP * WARP;
    receiver b;
#pragma unroll
    for (int i = 0; i < WARP; i += 4) {
        const float4 four = *(const float4 *)(row.delays + first_slot + i);
        b.delays[i] = four.x, b.delays[i + 1] = four.y, b.delays[i + 2] = four.z;
        b.delays[i + 3] = four.w;
    }
#pragma unroll
    for (int i = 0; i < WARP; i++)
        b.phasors[i] = receiver_phasor(s, row, first_slot + i, b.delays[i], state.gain);
    stage_term(state, s, 0, 0, read_transmit(state, s, 0));
    const unsigned emptied = receiver_of(s, emptied_lane());
    __syncthreads();
    for (unsigned at = 0; at < state.n_fitting; at++) {
        const float2 entry = read_transmit(state, s, min(at + 1, state.n_fitting - 1));
        const int trace = find_trace(state, s, at, emptied);
        add_to_windows<N_TAPS>(windows + at % 2 * state.longest * SAMPLE_WORDS, b,
                               state.terms[at % 2] + first_slot);
        stage_term(state, s, (at + 1) % 2, min(at + 1, state.n_fitting - 1), entry);
        __syncthreads();
        empty_windows(windows + at % 2 * state.longest * SAMPLE_WORDS,
                      destination(state, s, at, emptied_lane(), trace));
    }
}

/* A warp reads only the terms that it has staged itself. */
template <int N_TAPS>
__device__ inline void add_directly(block_state &state, const scattering &s, unsigned at)
{
    const unsigned lane = threadIdx.x % WARP, own = receiver_of(s, lane);
    const sono_tile_row row = sono_tile_row_of(&s.tables.sides[1], blockIdx.x, own);
    const destination to(state, s, at, lane, find_trace(state, s, at, own));
    __syncwarp();
    stage_term(state, s, 0, at, read_transmit(state, s, at));
    __syncwarp();
#pragma unroll 1
    for (int slot = threadIdx.x - lane; slot < threadIdx.x - lane + WARP; slot++) {
        float f;
        const staged_term a = state.terms[0][slot];
        const int whole = split_delay(&f, a.delay + row.delays[slot]) - WHOLE_BIAS;
        const float2 term =
            product(a.phasor, receiver_phasor(s, row, slot, row.delays[slot], state.gain));
#pragma unroll
        for (int k = 0; k < N_TAPS; k++)
            if (term.x != 0 || term.y != 0)
                to.add(whole + k, add_scaled({0, 0}, term, SONO_TAP(N_TAPS, k, f)));
    }
}

template <int N_TAPS>
__global__ void __launch_bounds__(SLOTS, 2) scatter(const __grid_constant__ scattering s)
{
    extern __shared__ int windows[];
    __shared__ block_state state;
    const sono_tile_row row =
        sono_tile_row_of(&s.tables.sides[1], blockIdx.x, receiver_of(s, threadIdx.x % WARP));
    if (!open_block(state, windows, s, row.span, N_TAPS))
        return;
    if (state.n_fitting)
        add_through_windows<N_TAPS>(state, windows, s, row);
    for (unsigned i = 0; i < state.n_others; i++)
        add_directly<N_TAPS>(state, s, MOST_TRANSMITS - 1 - i);
}

} // namespace

sono_status run_adjoint(const sono_adjoint_call *call, sono_error *err)
{
    constexpr size_t STATIC_BYTES = 14 << 10, MOST_BYTES = 96 << 10;
    constexpr size_t BYTES_PER_SAMPLE = 2 * SAMPLE_WORDS * sizeof(int);
    if (suits_tensor_cores(call))
        return run_on_tensor_cores(call, err);
    const sono_adjoint_tables &t = *call->tables;
    const size_t bytes = SONO_MIN(call->target->gpu.shared_bytes - STATIC_BYTES, MOST_BYTES);
    const size_t n_groups = sono_ceil_div(t.sides[1].n_legs, WARP);
    const size_t n_parts = SONO_MAX(count_parts(call, t.n_tiles * n_groups * call->n_frames),
                                    sono_ceil_div(t.sides[0].n_legs, MOST_TRANSMITS));
    const size_t block_transmits = sono_ceil_div(t.sides[0].n_legs, n_parts);
    const auto kernel = t.n_taps == 2 ? scatter<2> : scatter<4>;
    SONO_CUDA(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, int(bytes)));
    for (size_t first = 0; first < call->n_frames; first += MOST_BLOCKS) {
        const size_t n_frames = SONO_MIN(call->n_frames - first, MOST_BLOCKS);
        scattering s = {t,
                        (float2 *)call->out + first * t.n_traces * t.n_samples,
                        (const float2 *)call->images + first * sono_kept_images(&t) * t.n_points,
                        float(t.turns_per_sample),
                        unsigned(n_groups),
                        unsigned(block_transmits),
                        unsigned(bytes / BYTES_PER_SAMPLE)};
        const auto launch = [&](const sono_adjoint_tables &some) {
            const dim3 blocks(
                unsigned(some.n_tiles),
                unsigned(n_groups * sono_ceil_div(t.sides[0].n_legs, block_transmits)),
                unsigned(n_frames));
            s.tables = some;
            kernel<<<blocks, SLOTS, bytes, call->stream>>>(s);
        };
        const double slot_cycles = SONO_SCATTERED_TERM_CYCLES * count_pairs(t) * n_frames;
        SONO_TRY(for_tiles("scatter", t, slot_cycles, call->stream, err, launch));
    }
    return SONO_OK;
}

} // namespace sono_adjoints
