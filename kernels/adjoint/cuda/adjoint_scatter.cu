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

constexpr int SAMPLE_WORDS = 2 * WARP;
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

__device__ inline float2 in_full_scale(float2 y, float level)
{
    return {y.x / level * FULL_SCALE, y.y / level * FULL_SCALE};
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

/* Where a pair's window goes. */
struct destination {
    float2 *trace; /* NULL if the pair has no part in the tile */
    sono_trace_window window;
    float scale;
};

/* A span whose phase is not a number makes the scale one too, since integers cannot carry that. */
__device__ inline destination find_destination(const scattering &s, int trace, sono_tile_span a,
                                               sono_tile_span b, float level)
{
    const sono_adjoint_tables &t = s.tables;
    return {trace < 0 || b.length < 0 ? nullptr
                                      : s.out + (blockIdx.z * t.n_traces + trace) * t.n_samples,
            sono_trace_window_of(a, b, t.n_taps),
            level / FULL_SCALE * a.heaviest * b.heaviest + 0 * (a.turns + b.turns)};
}

__device__ inline void add_to_trace(const destination &to, int i, float2 value, size_t n_samples)
{
    const float2 scaled = {value.x * to.scale, value.y * to.scale};
    if (to.trace && unsigned(to.window.first + i) < n_samples && (scaled.x != 0 || scaled.y != 0))
        add_atomically(to.trace + to.window.first + i, scaled);
}

/* Four neighbouring lanes take one receiver, so that their additions share a sector. */
__device__ inline unsigned emptied_receiver() { return threadIdx.x / 4 % WARP; }

__device__ inline void empty_windows(int *windows, const destination &to, size_t n_samples)
{
    for (int i = threadIdx.x % 4 + threadIdx.x / (4 * WARP) * 4; i < to.window.length;
         i += SLOTS / WARP) {
        int *at = windows + i * SAMPLE_WORDS + emptied_receiver();
        add_to_trace(to, i, {float(atomicExch(at, 0)), float(atomicExch(at + WARP, 0))}, n_samples);
    }
}

__device__ inline float2 receiver_phasor(const scattering &s, const sono_tile_row &row, int slot,
                                         float delay, const float2 *own_image, float level)
{
    const float2 b =
        scaled_phasor(row.span, s.turns_per_sample, delay, row.weights ? row.weights[slot] : 1);
    if (!own_image)
        return b;
    const int place = sono_tile_slots(&s.tables, blockIdx.x)[slot].place;
    return product(b, in_full_scale(read_pixel(own_image, place), level));
}

/* A block's part of the work. */
struct assignment {
    size_t first_receiver, first_transmit, end_transmit;
    const float2 *images; /* the frame's */
    int place;
    float level;

    /* Lanes past the last receiver repeat it, and have no trace. */
    __device__ size_t receiver_of(const scattering &s, unsigned lane) const
    {
        return min(first_receiver + lane, s.tables.sides[1].n_legs - 1);
    }

    __device__ int trace_of(const scattering &s, size_t transmit, unsigned lane) const
    {
        const size_t n = s.tables.sides[1].n_legs;
        return first_receiver + lane < n ? s.tables.trace_of[transmit * n + first_receiver + lane]
                                         : -1;
    }

    __device__ const float2 *own_image(const scattering &s) const
    {
        return s.tables.kept == SONO_KEPT_RECEIVERS
                   ? images + receiver_of(s, threadIdx.x % WARP) * s.tables.n_points
                   : nullptr;
    }
};

template <int N_TAPS>
__device__ inline void add_directly(const scattering &s, const assignment &job, size_t transmit,
                                    sono_tile_span span, const staged_term *terms)
{
    const unsigned lane = threadIdx.x % WARP;
    const sono_tile_row row =
        sono_tile_row_of(&s.tables.sides[1], blockIdx.x, job.receiver_of(s, lane));
    const destination to =
        find_destination(s, job.trace_of(s, transmit, lane), span, row.span, job.level);
#pragma unroll 1
    for (int slot = threadIdx.x - lane; slot < threadIdx.x - lane + WARP; slot++) {
        float f;
        const int whole = split_delay(&f, terms[slot].delay + row.delays[slot]) - WHOLE_BIAS;
        const float2 term =
            product(terms[slot].phasor,
                    receiver_phasor(s, row, slot, row.delays[slot], job.own_image(s), job.level));
#pragma unroll
        for (int k = 0; k < N_TAPS; k++)
            add_to_trace(to, whole + k, add_scaled({0, 0}, term, SONO_TAP(N_TAPS, k, f)),
                         s.tables.n_samples);
    }
}

__device__ inline bool take_assignment(assignment &job, const scattering &s)
{
    const sono_adjoint_tables &t = s.tables;
    job.first_receiver = blockIdx.y % s.n_groups * WARP;
    job.first_transmit = blockIdx.y / s.n_groups * s.block_transmits;
    job.end_transmit = min(job.first_transmit + s.block_transmits, t.sides[0].n_legs);
    job.images = s.images + blockIdx.z * sono_kept_images(&t) * t.n_points;
    job.place = sono_tile_slots(&t, blockIdx.x)[threadIdx.x].place;
    const size_t first = t.kept == SONO_KEPT_NONE        ? 0
                         : t.kept == SONO_KEPT_TRANSMITS ? job.first_transmit
                                                         : job.first_receiver;
    const size_t end =
        t.kept == SONO_KEPT_TRANSMITS ? job.end_transmit : min(first + WARP, sono_kept_images(&t));
    job.level = find_level(job.images + first * t.n_points, end - first, t.n_points, job.place);
    return job.level != 0;
}

/* What the block needs of a transmit, as it comes from memory. */
struct transmit_entry {
    float delay, weight;
};

__device__ inline transmit_entry read_transmit(const scattering &s, size_t transmit)
{
    const sono_table_side &side = s.tables.sides[0];
    const size_t i = (blockIdx.x * side.n_legs + transmit) * SLOTS + threadIdx.x;
    return {side.delays[i], side.weights ? side.weights[i] : 1};
}

__device__ inline sono_tile_span transmit_span(const scattering &s, size_t transmit)
{
    return s.tables.sides[0].spans[blockIdx.x * s.tables.sides[0].n_legs + transmit];
}

template <int N_TAPS>
__global__ void __launch_bounds__(SLOTS, 2) scatter(const __grid_constant__ scattering s)
{
    extern __shared__ int windows[];
    __shared__ staged_term terms[2][SLOTS];
    __shared__ float2 pixels[SLOTS];
    __shared__ sono_tile_span spans[WARP];
    const sono_adjoint_tables &t = s.tables;
    const unsigned lane = threadIdx.x % WARP, first_slot = threadIdx.x - lane;
    assignment job;
    if (!take_assignment(job, s))
        return;
    const sono_tile_row row = sono_tile_row_of(&t.sides[1], blockIdx.x, job.receiver_of(s, lane));
    int longest = row.span.length;
    for (int step = WARP / 2; step; step /= 2)
        longest = max(longest, __shfl_xor_sync(ALL_LANES, longest, step));
    if (longest < 0)
        return;
    if (threadIdx.x < WARP)
        spans[lane] = row.span;
    pixels[threadIdx.x] = t.kept == SONO_KEPT_NONE
                              ? in_full_scale(read_pixel(job.images, job.place), job.level)
                              : float2{1, 0};
    receiver b;
#pragma unroll
    for (int i = 0; i < WARP; i += 4) {
        const float4 four = *(const float4 *)(row.delays + first_slot + i);
        b.delays[i] = four.x, b.delays[i + 1] = four.y, b.delays[i + 2] = four.z;
        b.delays[i + 3] = four.w;
    }
#pragma unroll
    for (int i = 0; i < WARP; i++)
        b.phasors[i] =
            receiver_phasor(s, row, first_slot + i, b.delays[i], job.own_image(s), job.level);

    /* Round i stages transmit i, and adds transmit i - 1. */
    unsigned n_cleared = 0;
    for (unsigned i = job.first_transmit; i <= job.end_transmit; i++) {
        const bool stages = i < job.end_transmit;
        const transmit_entry entry = stages ? read_transmit(s, i) : transmit_entry{};
        const int before = i > job.first_transmit ? transmit_span(s, i - 1).length : -1;
        const bool fits = before >= 0 && before + longest + N_TAPS <= s.window_samples;
        int *filled = windows + i % 2 * s.window_samples * SAMPLE_WORDS;
        const int trace = fits ? job.trace_of(s, i - 1, emptied_receiver()) : -1;
        if (fits)
            add_to_windows<N_TAPS>(filled, b, terms[(i - 1) % 2] + first_slot);
        else if (before >= 0)
            add_directly<N_TAPS>(s, job, i - 1, transmit_span(s, i - 1), terms[(i - 1) % 2]);
        if (stages) {
            const sono_tile_span span = transmit_span(s, i);
            const float2 y =
                t.kept == SONO_KEPT_TRANSMITS
                    ? in_full_scale(read_pixel(job.images + i * t.n_points, job.place), job.level)
                    : pixels[threadIdx.x];
            terms[i % 2][threadIdx.x] = {
                product(y, scaled_phasor(span, s.turns_per_sample, entry.delay, entry.weight)),
                entry.delay};
            /* Only as much is cleared as comes to be used. */
            const unsigned n = min(span.length + longest + N_TAPS, s.window_samples) * SAMPLE_WORDS;
            for (unsigned word = n_cleared + threadIdx.x; word < n; word += SLOTS)
                windows[word] = windows[s.window_samples * SAMPLE_WORDS + word] = 0;
            n_cleared = max(n_cleared, n);
        }
        __syncthreads();
        if (fits) {
            sono_tile_span its = spans[emptied_receiver()];
            const int its_trace = its.length < 0 ? -1 : trace;
            its.length = max(its.length, 0);
            empty_windows(filled,
                          find_destination(s, its_trace, transmit_span(s, i - 1), its, job.level),
                          t.n_samples);
        }
    }
}

} // namespace

sono_status run_adjoint(const sono_adjoint_call *call, sono_error *err)
{
    constexpr size_t STATIC_BYTES = 12 << 10, MOST_BYTES = 96 << 10;
    constexpr size_t BYTES_PER_SAMPLE = 2 * SAMPLE_WORDS * sizeof(int);
    if (suits_tensor_cores(call))
        return run_on_tensor_cores(call, err);
    const sono_adjoint_tables &t = *call->tables;
    const size_t bytes = SONO_MIN(call->target->gpu.shared_bytes - STATIC_BYTES, MOST_BYTES);
    const size_t n_groups = sono_ceil_div(t.sides[1].n_legs, WARP);
    const size_t block_transmits =
        sono_ceil_div(t.sides[0].n_legs, count_parts(call, t.n_tiles * n_groups * call->n_frames));
    const auto kernel = t.n_taps == 2 ? scatter<2> : scatter<4>;
    SONO_CUDA(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, int(bytes)));
    for (size_t first = 0; first < call->n_frames; first += MOST_BLOCKS) {
        const scattering s = {t,
                              (float2 *)call->out + first * t.n_traces * t.n_samples,
                              (const float2 *)call->images +
                                  first * sono_kept_images(&t) * t.n_points,
                              float(t.turns_per_sample),
                              unsigned(n_groups),
                              unsigned(block_transmits),
                              unsigned(bytes / BYTES_PER_SAMPLE)};
        const dim3 blocks(unsigned(t.n_tiles),
                          unsigned(n_groups * sono_ceil_div(t.sides[0].n_legs, block_transmits)),
                          unsigned(SONO_MIN(call->n_frames - first, MOST_BLOCKS)));
        kernel<<<blocks, SLOTS, bytes, call->stream>>>(s);
        SONO_TRY(sono_gpu_check(cudaGetLastError(), "scatter", err));
    }
    return SONO_OK;
}

} // namespace sono_adjoints
