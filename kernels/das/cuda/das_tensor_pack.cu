/* pack: frames of IQ or RF to scaled halves or floats, eight frames side by side.
 * Layout:  [frame][trace][sample] in; packed_frames out, holding only the traces and samples that
 *          are read, with reciprocal traces added together.
 * Threads: one per sample of an octet of frames, so that loads and stores both coalesce. RF is
 *          first demodulated into shared memory, by a warp for each frame.
 * Bound:   DRAM: 12 bytes moved per IQ sample. Searching for each frame's peak would add 8 more, so
 *          the scale comes from a few samples, and a frame that overflows it is packed again. */
#include "kernels/das/cuda/das_tensor.cuh"

namespace das_tensor
{

constexpr int THREADS = 32 * OCTET, GUESS_THREADS = 256;
constexpr int MAX_REPACK_BLOCKS = 256;
constexpr float LARGEST_HALF = 65504;

struct input {
    const char *frames;
    sono_dtype dtype;
    size_t trace_samples, frame_bytes;
    unsigned n_frames;
    unsigned first_sample, n_used; /* of IQ */
    unsigned decimation;           /* 1 for IQ */
    float turn_scale;
};

/* One sample of one packed trace, in the block's octet of frames. */
struct place {
    size_t trace;
    unsigned sample;
};

/* The blocks that write the octets of the same lines are neighbours, so that the lines reach memory
 * whole. */
__device__ static unsigned octet_of(const packed_frames &to)
{
    return blockIdx.y << to.chunk_bits | (blockIdx.x & ((1u << to.chunk_bits) - 1));
}

__device__ static unsigned first_part(const packed_frames &to)
{
    return blockIdx.x >> to.chunk_bits;
}
__device__ static unsigned part_step(const packed_frames &to) { return gridDim.x >> to.chunk_bits; }

/* A NaN counts as nothing: it reaches the image by itself. */
__device__ static float magnitude(float2 z) { return fmaxf(fmaxf(fabsf(z.x), fabsf(z.y)), 0); }

__device__ static unsigned largest_in_warp(float value)
{
    for (int other = 1; other < 32; other *= 2)
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, other));
    return __float_as_uint(value);
}

/* The size of the input, IQ or RF, at a place that `random` picks. */
__device__ static float probe(const packed_frames &to, const input &from, unsigned frame,
                              uint64_t random)
{
    const size_t trace = to.sources[__umulhi((unsigned)random, (unsigned)to.n_traces)].trace;
    const size_t sample = (size_t)from.first_sample * from.decimation +
                          __umulhi((unsigned)(random >> 32), from.n_used * from.decimation);
    const size_t i = trace * from.trace_samples + min(sample, from.trace_samples - 1);
    const char *values = from.frames + frame * from.frame_bytes;
    return magnitude(from.dtype == SONO_C64
                         ? ((const float2 *)values)[i]
                         : float2{(float)sono_dtype_load(values, from.dtype, i), 0});
}

/* A block for each frame of whole octets. */
__global__ static void __launch_bounds__(GUESS_THREADS) guess_levels(packed_frames to, input from)
{
    __shared__ unsigned of_warp[GUESS_THREADS / 32];
    admit_next_kernel();
    const unsigned peak = largest_in_warp(
        blockIdx.x < from.n_frames ? probe(to, from, blockIdx.x, scatter(threadIdx.x)) : 0);
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = peak;
    __syncthreads();
    if (threadIdx.x < 32) {
        const unsigned guess =
            largest_in_warp(__uint_as_float(of_warp[threadIdx.x % SONO_COUNT(of_warp)]));
        if (threadIdx.x == 0)
            to.levels[blockIdx.x] = {guess, 0};
    }
}

/* The log2 of a frame's scale. A guess is brought to 16, which leaves 66 dB of room above it and
 * 160 dB below; a true peak is brought near the top. */
__device__ static int scale_exponent(level peak)
{
    const int exponent = peak.excess ? 14 - (int)(peak.excess >> 23) : 4 - (int)(peak.guess >> 23);
    return min(exponent + 127, 110);
}

__device__ static float power_of_two(int exponent)
{
    return __int_as_float((exponent + 127) << 23);
}

/* Settles the octet's output scales, and tells whether a frame in it overflowed, which is rare.
 * An infinite sample spoils its whole frame. */
__device__ static bool begin_second_pass(const packed_frames &to, const input &from)
{
    await_earlier_kernels();
    const unsigned frame = octet_of(to) * OCTET + threadIdx.x % OCTET;
    const level peak = to.levels[frame];
    if (first_part(to) == 0 && threadIdx.x < OCTET)
        to.output_scales[frame] = isinf(__uint_as_float(max(peak.guess, peak.excess)))
                                      ? nanf("")
                                      : from.turn_scale * power_of_two(-scale_exponent(peak));
    return __any_sync(ALL_LANES, peak.excess);
}

__device__ static void read_scales(float scale[OCTET], const packed_frames &to, bool second_pass)
{
    await_earlier_kernels();
#pragma unroll
    for (int i = 0; i < OCTET; i++) {
        const level *known = &to.levels[octet_of(to) * OCTET + i];
        scale[i] = power_of_two(scale_exponent({known->guess, second_pass ? known->excess : 0}));
    }
}

__device__ static void note_overflows(const packed_frames &to, const float2 z[OCTET],
                                      const float scale[OCTET])
{
    bool overflows = false;
#pragma unroll
    for (int i = 0; i < OCTET; i++)
        overflows |= magnitude(z[i]) * scale[i] > LARGEST_HALF;
    if (!__any_sync(ALL_LANES, overflows))
        return;
#pragma unroll
    for (int i = 0; i < OCTET; i++) {
        const unsigned peak = largest_in_warp(magnitude(z[i]));
        unsigned *excess = &to.levels[octet_of(to) * OCTET + i].excess;
        if (threadIdx.x % 32 == 0 && __uint_as_float(peak) * scale[i] > LARGEST_HALF &&
            peak > __ldcg(excess))
            atomicMax(excess, peak);
    }
}

__device__ static void store_halves(uint4 *row, const packed_frames &to, unsigned sample,
                                    const unsigned h[OCTET])
{
    if (to.order == PLANAR) {
        const auto part = [&](unsigned bytes) {
            return uint4{__byte_perm(h[0], h[1], bytes), __byte_perm(h[2], h[3], bytes),
                         __byte_perm(h[4], h[5], bytes), __byte_perm(h[6], h[7], bytes)};
        };
        row[sample] = part(0x5410);
        row[to.pitch_samples + sample] = part(0x7632);
    } else {
        row[2 * sample] = {h[0], h[1], h[2], h[3]};
        row[2 * sample + 1] = {h[4], h[5], h[6], h[7]};
    }
}

/* Whole warps call this; places outside the packed frames are passed over. */
__device__ static void store_octet(const packed_frames &to, place at, const float2 z[OCTET],
                                   const float scale[OCTET])
{
    note_overflows(to, z, scale);
    if (at.trace >= to.n_traces || at.sample >= to.pitch_samples)
        return;
    if (to.order == FLOAT_LINES) {
        float4 *octet = (float4 *)octet_in_line(to, at.trace, at.sample, octet_of(to), OCTET / 2);
#pragma unroll
        for (int i = 0; i < OCTET; i += 2)
            octet[i / 2] = {z[i].x * scale[i], z[i].y * scale[i], z[i + 1].x * scale[i + 1],
                            z[i + 1].y * scale[i + 1]};
        return;
    }
    unsigned h[OCTET];
#pragma unroll
    for (int i = 0; i < OCTET; i++)
        h[i] = bits_of(__floats2half2_rn(z[i].x * scale[i], z[i].y * scale[i]));
    if (to.order == HALF_LINES)
        return store_halves(octet_in_line(to, at.trace, at.sample, octet_of(to), OCTET / 4), to, 0,
                            h);
    const size_t row = (at.trace * to.n_octets + octet_of(to)) * 2 * to.pitch_samples;
    store_halves(to.data + row, to, at.sample, h);
    if (!to.remainders)
        return;
#pragma unroll
    for (int i = 0; i < OCTET; i++)
        h[i] = remainder_of({z[i].x * scale[i], z[i].y * scale[i]}, h[i]);
    store_halves(to.remainders + row, to, at.sample, h);
}

__device__ static void add_iq(float2 z[OCTET], const packed_frames &to, const input &from,
                              size_t trace, unsigned sample)
{
    const char *at = from.frames + octet_of(to) * OCTET * from.frame_bytes +
                     (trace * from.trace_samples + from.first_sample + sample) * sizeof(float2);
    float2 loaded[OCTET];
#pragma unroll
    for (int i = 0; i < OCTET; i++, at += from.frame_bytes)
        loaded[i] =
            octet_of(to) * OCTET + i < from.n_frames ? __ldcs((const float2 *)at) : float2{0, 0};
#pragma unroll
    for (int i = 0; i < OCTET; i++)
        z[i] = {z[i].x + loaded[i].x, z[i].y + loaded[i].y};
}

#if CUDART_VERSION >= 12040
#define FEW_REGISTERS __maxnreg__(48)
#else
#define FEW_REGISTERS __launch_bounds__(THREADS)
#endif

/* A part is THREADS samples, running on from one trace into the next. */
__global__ static void FEW_REGISTERS pack_iq(packed_frames to, input from, size_t n_parts,
                                             bool second_pass)
{
    admit_next_kernel();
    if (octet_of(to) * OCTET >= from.n_frames || (second_pass && !begin_second_pass(to, from)))
        return;
    for (size_t part = first_part(to); part < n_parts; part += part_step(to)) {
        const size_t index = part * THREADS + threadIdx.x;
        const place at = {index / to.pitch_samples, (unsigned)(index % to.pitch_samples)};
        float2 z[OCTET] = {};
        if (at.trace < to.n_traces && at.sample < from.n_used) {
            const trace_source source = to.sources[at.trace];
            add_iq(z, to, from, source.trace, at.sample);
            if (source.twin >= 0)
                add_iq(z, to, from, source.twin, at.sample);
        }
        float scale[OCTET];
        read_scales(scale, to, second_pass);
        store_octet(to, at, z, scale);
    }
}

/* A part is a span of one trace. */
template <int RUN>
__global__ static void __launch_bounds__(THREADS, 3)
    pack_rf(packed_frames to, input from, size_t n_parts, bool second_pass)
{
    __shared__ sono_iq_span<RUN> spans[OCTET];
    constexpr unsigned LENGTH = sono_iq_span<RUN>::LENGTH;
    admit_next_kernel();
    if (octet_of(to) * OCTET >= from.n_frames || (second_pass && !begin_second_pass(to, from)))
        return;
    const unsigned parts_per_trace = (to.pitch_samples + LENGTH - 1) / LENGTH;
    const unsigned frame = octet_of(to) * OCTET + threadIdx.x / 32;
    for (size_t part = first_part(to); part < n_parts; part += part_step(to)) {
        const size_t trace = part / parts_per_trace;
        const unsigned first = part % parts_per_trace * LENGTH;
        if (frame < from.n_frames)
            sono_demodulate_span(spans[threadIdx.x / 32], to.demodulation,
                                 from.frames + frame * from.frame_bytes, to.sources[trace].trace,
                                 to.sources[trace].twin, from.first_sample + first);
        float scale[OCTET];
        read_scales(scale, to, second_pass);
        __syncthreads();
        for (unsigned n = threadIdx.x; n < LENGTH; n += THREADS) {
            float2 z[OCTET] = {};
#pragma unroll
            for (int i = 0; i < OCTET; i++)
                if (octet_of(to) * OCTET + i < from.n_frames && first + n < from.n_used)
                    z[i] = spans[i].iq[n];
            store_octet(to, {trace, first + n}, z, scale);
        }
        __syncthreads();
    }
}

struct packer {
    void (*kernel)(packed_frames, input, size_t, bool);
    size_t n_parts;
};

/* For RF, the length of span that demodulates fewer samples in vain. */
static packer choose_packer(const packed_frames &to, bool rf)
{
    if (!rf)
        return {pack_iq, sono_ceil_div(to.n_traces * to.pitch_samples, THREADS)};
    constexpr size_t SHORT = sono_iq_span<7>::LENGTH, LONG = sono_iq_span<9>::LENGTH;
    if (sono_round_up(to.pitch_samples, SHORT) < sono_round_up(to.pitch_samples, LONG))
        return {pack_rf<7>, to.n_traces * sono_ceil_div(to.pitch_samples, SHORT)};
    return {pack_rf<9>, to.n_traces * sono_ceil_div(to.pitch_samples, LONG)};
}

sono_status pack(const job &work, const sono_das_problem *problem, const void *in,
                 sono_stream stream, sono_error *err)
{
    const packed_frames &to = work.frames;
    const window record = work.geometry.record;
    const sono_demodulation *rf = problem->demodulation;
    if (to.filter.taps)
        return pack_int16(work, rf, in, stream, err);
    input from = {};
    from.frames = (const char *)in;
    from.dtype = rf ? rf->dtype : SONO_C64;
    from.trace_samples = rf ? rf->n_samples : problem->n_samples;
    from.frame_bytes = problem->n_traces * from.trace_samples * sono_dtype_bytes(from.dtype);
    from.turn_scale = work.geometry.turn_scale;
    from.n_frames = work.n_frames;
    from.first_sample = record.first;
    from.n_used = record.last - record.first + 1;
    from.decimation = rf ? (unsigned)rf->filter.decimation : 1;

    const packer by = choose_packer(to, rf);
    const size_t n_octets = sono_ceil_div(work.n_frames, OCTET);
    const size_t n_chunks = sono_ceil_div(n_octets, 1u << to.chunk_bits);
    const size_t n_few = SONO_MIN(by.n_parts, sono_ceil_div(MAX_REPACK_BLOCKS, n_octets));
    const dim3 all(by.n_parts << to.chunk_bits, n_chunks), few(n_few << to.chunk_bits, n_chunks);
    const bool eager = to.order == PLANAR; /* that is made only for Hopper's own code */
    SONO_CUDA(launch(guess_levels, n_octets * OCTET, GUESS_THREADS, 0, false, stream, to, from));
    SONO_CUDA(launch(by.kernel, all, THREADS, 0, eager, stream, to, from, by.n_parts, false));
    SONO_CUDA(launch(by.kernel, few, THREADS, 0, eager, stream, to, from, by.n_parts, true));
    return SONO_OK;
}

/* Rows start on whole cache lines. Those that are not planar end with zeros for a last step. */
static size_t pitch_for(size_t n_samples, sample_order order)
{
    return sono_round_up(n_samples + (order == PLANAR ? 0 : STEP_SAMPLES - 1), 8);
}

constexpr size_t MAX_LINE_BYTES = 128;

/* The longest lines that the frames fill to more than a half. */
static unsigned chunk_bits_for(size_t max_frames, sample_order order)
{
    const unsigned most = order == HALF_LINES ? 2 : order == FLOAT_LINES ? 1 : 0;
    unsigned bits = 0;
    while (bits < most && max_frames > (size_t)OCTET << bits)
        bits++;
    return bits;
}

size_t packed_bytes(const sono_das_problem *problem, sample_order order)
{
    const size_t n_traces = count_traces(problem);
    const size_t frame_bytes = n_traces * pitch_for(problem->n_samples, INTERLEAVED) *
                               sizeof(half2) * (problem->exact_samples ? 2 : 1);
    return sono_round_up(problem->max_frames, OCTET << chunk_bits_for(problem->max_frames, order)) *
               (frame_bytes + sizeof(level) + sizeof(float)) +
           n_traces * sizeof(trace_source) + MAX_LINE_BYTES + 5 * ARRAY_SLACK_BYTES +
           (problem->demodulation
                ? sono_gpu_demodulation_bytes(problem->demodulation) + int16_filter_bytes()
                : 0);
}

sono_status packed_create(packed_frames *out, const sono_das_problem *problem,
                          const trace_list &traces, window record, sample_order order, bool has_mma,
                          sono_error *err)
{
    out->n_traces = traces.count;
    out->chunk_bits = chunk_bits_for(problem->max_frames, order);
    out->n_octets = (unsigned)sono_round_up(problem->max_frames, OCTET << out->chunk_bits) / OCTET;
    out->pitch_samples = (unsigned)pitch_for(record.last - record.first + 1, order);
    out->order = order;
    if (problem->demodulation)
        SONO_TRY(sono_gpu_demodulation_create(&out->demodulation, problem->demodulation, err));
    /* That kernel always filters four octets, which does not pay for one. */
    if (has_mma && int16_filter_suits(problem->demodulation) && problem->max_frames > OCTET)
        SONO_TRY(
            int16_filter_create(&out->filter, problem->demodulation, problem->reciprocal, err));
    SONO_TRY(make_array(&out->levels, (size_t)out->n_octets * OCTET, nullptr, err));
    SONO_TRY(make_array(&out->output_scales, (size_t)out->n_octets * OCTET, nullptr, err));
    const size_t n_items = out->n_traces * out->n_octets * 2 * out->pitch_samples;
    SONO_TRY(make_array(&out->data,
                        n_items * (order == FLOAT_LINES ? 2 : 1) + MAX_LINE_BYTES / sizeof(uint4),
                        nullptr, err));
    if (problem->exact_samples && order != FLOAT_LINES)
        SONO_TRY(make_array(&out->remainders, n_items, nullptr, err));
    return make_array(&out->sources, traces.count, traces.sources, err);
}

void packed_destroy(packed_frames *frames)
{
    sono_gpu_demodulation_destroy(&frames->demodulation);
    free_array(frames->filter.taps);
    free_array(frames->data);
    free_array(frames->remainders);
    free_array(frames->levels);
    free_array(frames->output_scales);
    free_array(frames->sources);
}

} // namespace das_tensor
