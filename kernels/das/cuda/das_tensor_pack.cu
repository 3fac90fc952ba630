/* pack: frames of IQ or RF to scaled halves, eight frames side by side.
 * Layout:  [frame][trace][sample] in; packed_frames out, holding only the traces and samples that
 *          are read, with reciprocal traces added together.
 * Threads: one per sample of an octet of frames, so that loads and stores both coalesce. RF is
 *          first demodulated into shared memory, by a warp for each frame.
 * Bound:   DRAM: 12 bytes moved per IQ sample. */
#include "kernels/das/cuda/das_levels.cuh"

namespace das_tensor
{

constexpr int THREADS = PACK_THREADS, GUESS_THREADS = 256;
constexpr int MAX_REPACK_BLOCKS = 256;

/* One sample of one packed trace, in the block's octet of frames. */
struct place {
    size_t trace;
    unsigned sample;
};

__device__ static bool is_used(const packed_frames &to, place at)
{
    /* Whole runs, so that whole sectors are stored. */
    const window used = used_samples(to, min(at.trace, to.n_traces - 1));
    return at.trace < to.n_traces && int(at.sample | (SPARSE_RUN - 1)) >= used.first &&
           ((int)at.sample & -SPARSE_RUN) <= used.last;
}

/* The size of the input, IQ or RF, at a place that `random` picks. */
__device__ static float probe(const packed_frames &to, const input &from, unsigned frame,
                              uint64_t random)
{
    const int trace =
        to.sources[__umulhi((unsigned)random, (unsigned)to.n_traces * to.set_transmits)].trace;
    if (trace < 0)
        return 0;
    const size_t sample = (size_t)from.first_sample * from.decimation +
                          __umulhi((unsigned)(random >> 32), from.n_used * from.decimation);
    const size_t i = trace * from.trace_samples + min(sample, from.trace_samples - 1);
    const char *values = from.frames + frame * from.frame_bytes;
    return magnitude(from.dtype == SONO_C64
                         ? ((const float2 *)values)[i]
                         : float2{(float)sono_dtype_load(values, from.dtype, i), 0});
}

/* A block for each frame, and for those that fill up the last block of the packer. */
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

__device__ static void store_halves(uint4 *row, const packed_frames &to, unsigned sample,
                                    const unsigned h[OCTET])
{
    const auto part = [&](unsigned bytes) {
        return uint4{__byte_perm(h[0], h[1], bytes), __byte_perm(h[2], h[3], bytes),
                     __byte_perm(h[4], h[5], bytes), __byte_perm(h[6], h[7], bytes)};
    };
    row += real_place(to.order, sample);
    row[0] = part(0x5410);
    row[to_imaginary(to, to.order)] = part(0x7632);
}

/* Whole warps call this; places that are not read are passed over. */
__device__ static void store_octet(const packed_frames &to, place at, bool is_read,
                                   const float2 (&z)[OCTET], const float (&scale)[OCTET])
{
    note_overflows(to, z, scale);
    if (!is_read)
        return;
    unsigned h[OCTET];
#pragma unroll
    for (int i = 0; i < OCTET; i++)
        h[i] = bits_of(__floats2half2_rn(z[i].x * scale[i], z[i].y * scale[i]));
    const size_t row = (at.trace * to.n_octets + blockIdx.y) * 2 * to.pitch_samples;
    store_halves(to.data + row, to, at.sample, h);
    if (!to.remainders)
        return;
#pragma unroll
    for (int i = 0; i < OCTET; i++)
        h[i] = bits_of(__float22half2_rn(remainder_of({z[i].x * scale[i], z[i].y * scale[i]})));
    store_halves(to.remainders + row, to, at.sample, h);
}

__device__ static void add_iq(float2 z[OCTET], const packed_frames &to, const input &from,
                              size_t trace, unsigned sample)
{
    const char *at = from.frames + (size_t)blockIdx.y * OCTET * from.frame_bytes +
                     (trace * from.trace_samples + from.first_sample + sample) * sizeof(float2);
    float2 loaded[OCTET];
#pragma unroll
    for (int i = 0; i < OCTET; i++, at += from.frame_bytes)
        loaded[i] =
            blockIdx.y * OCTET + i < from.n_frames ? __ldcs((const float2 *)at) : float2{0, 0};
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
    if (second_pass && !begin_second_pass(to))
        return;
    for (size_t part = blockIdx.x; part < n_parts; part += gridDim.x) {
        const size_t index = part * THREADS + threadIdx.x;
        const place at = {index / to.pitch_samples, (unsigned)(index % to.pitch_samples)};
        float2 z[OCTET] = {};
        const trace_source source = to.sources[min(at.trace, to.n_traces - 1)];
        const bool is_read = is_used(to, at);
        if (is_read && at.sample < from.n_used) {
            add_iq(z, to, from, source.trace, at.sample);
            if (source.twin >= 0)
                add_iq(z, to, from, source.twin, at.sample);
        }
        float scale[OCTET];
        read_scales(scale, to, second_pass);
        store_octet(to, at, is_read, z, scale);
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
    if (second_pass && !begin_second_pass(to))
        return;
    const unsigned parts_per_trace = (to.pitch_samples + LENGTH - 1) / LENGTH;
    const unsigned frame = blockIdx.y * OCTET + threadIdx.x / 32;
    for (size_t part = blockIdx.x; part < n_parts; part += gridDim.x) {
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
                if (blockIdx.y * OCTET + i < from.n_frames && first + n < from.n_used)
                    z[i] = spans[i].iq[n];
            store_octet(to, {trace, first + n}, is_used(to, {trace, first + n}), z, scale);
        }
        __syncthreads();
    }
}

/* For RF, the length of span that demodulates fewer samples in vain. */
static packer choose_packer(const packed_frames &to, bool rf)
{
    if (is_in_lines(to.order))
        return choose_line_packer(to, rf);
    if (!rf)
        return {pack_iq, sono_ceil_div(to.n_traces * to.pitch_samples, THREADS)};
    constexpr size_t SHORT = sono_iq_span<7>::LENGTH, LONG = sono_iq_span<9>::LENGTH;
    if (sono_round_up(to.pitch_samples, SHORT) < sono_round_up(to.pitch_samples, LONG))
        return {pack_rf<7>, to.n_traces * sono_ceil_div(to.pitch_samples, SHORT)};
    return {pack_rf<9>, to.n_traces * sono_ceil_div(to.pitch_samples, LONG)};
}

sono_status pack(packed_frames to, const sono_das_problem *problem, const void *in,
                 unsigned n_frames, sono_stream stream, sono_error *err)
{
    const sono_demodulation *rf = problem->demodulation;
    if (to.filter.taps)
        return pack_int16(to, rf, in, n_frames, stream, err);
    to.n_frames = n_frames;
    input from = {};
    from.frames = (const char *)in;
    from.dtype = rf ? rf->dtype : SONO_C64;
    from.trace_samples = rf ? rf->n_samples : problem->n_samples;
    from.frame_bytes = problem->n_traces * from.trace_samples * sono_dtype_bytes(from.dtype);
    from.n_frames = n_frames;
    from.first_sample = to.record.first;
    from.n_used = to.record.last - to.record.first + 1;
    from.decimation = rf ? (unsigned)rf->filter.decimation : 1;

    const packer by = choose_packer(to, rf);
    const size_t n_across = sono_ceil_div(n_frames, to.block_frames);
    const size_t n_few = SONO_MIN(by.n_parts, sono_ceil_div(MAX_REPACK_BLOCKS, n_across));
    const dim3 all(by.n_parts, n_across), few(n_few, n_across);
    SONO_CUDA(launch(guess_levels, n_across * to.block_frames, GUESS_THREADS, 0, false, stream, to,
                     from));
    SONO_CUDA(launch(by.kernel, all, THREADS, 0, to.is_eager, stream, to, from, by.n_parts, false));
    SONO_CUDA(launch(by.kernel, few, THREADS, 0, to.is_eager, stream, to, from, by.n_parts, true));
    return SONO_OK;
}

/* Rows start on whole cache lines. */
static size_t pitch_for(size_t n_samples) { return sono_round_up(n_samples, 8); }

size_t packing_bytes(const sono_das_problem *problem, size_t n_traces)
{
    return sono_round_up(problem->max_frames, OCTET) * (sizeof(level) + sizeof(float)) +
           n_traces * sizeof(trace_source) + 5 * ARRAY_SLACK_BYTES +
           (problem->demodulation
                ? sono_gpu_demodulation_bytes(problem->demodulation) + int16_filter_bytes()
                : 0);
}

sono_status prepare_packing(packed_frames *out, const sono_das_problem *problem,
                            const trace_source *sources, bool has_mma, sono_error *err)
{
    const size_t n_frames = sono_round_up(problem->max_frames, OCTET);
    if (problem->demodulation)
        SONO_TRY(sono_gpu_demodulation_create(&out->demodulation, problem->demodulation, err));
    /* Unless it makes lines, pack_int16 filters 32 frames at a time, which is too slow for 8. */
    if (has_mma && int16_filter_suits(problem->demodulation) &&
        (is_in_lines(out->order) || n_frames > OCTET))
        SONO_TRY(int16_filter_create(&out->filter, problem->demodulation,
                                     out->demodulation.phase_step, problem->reciprocal, err));
    SONO_TRY(make_array(&out->levels, n_frames, nullptr, err));
    SONO_TRY(make_array(&out->output_scales, n_frames, nullptr, err));
    return make_array(&out->sources, out->n_traces * out->set_transmits, sources, err);
}

size_t packed_bytes(const sono_das_problem *problem)
{
    const size_t n_traces = count_traces(problem);
    const size_t frame_bytes =
        n_traces * pitch_for(problem->n_samples) * sizeof(half2) * (problem->exact_samples ? 2 : 1);
    return sono_round_up(problem->max_frames, OCTET) * frame_bytes +
           packing_bytes(problem, n_traces);
}

sono_status packed_create(packed_frames *out, const sono_das_problem *problem,
                          const trace_list &traces, tables *geometry, sample_order order,
                          sono_error *err)
{
    out->n_traces = traces.count;
    out->n_octets = (unsigned)sono_ceil_div(problem->max_frames, OCTET);
    out->record = geometry->record;
    out->used = geometry->used;
    geometry->used = nullptr;
    out->turn_scale = geometry->turn_scale;
    out->pitch_samples = (unsigned)pitch_for(out->record.last - out->record.first + 1);
    out->order = order;
    out->block_frames = OCTET;
    out->set_transmits = 1;
    const size_t n_items = out->n_traces * out->n_octets * 2 * out->pitch_samples;
    SONO_TRY(make_array(&out->data, n_items, nullptr, err));
    if (problem->exact_samples)
        SONO_TRY(make_array(&out->remainders, n_items, nullptr, err));
    return prepare_packing(out, problem, traces.sources, true, err);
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
    free_array(frames->used);
}

} // namespace das_tensor
