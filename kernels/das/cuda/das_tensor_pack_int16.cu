/* pack_int16: frames of int16 RF to packed IQ, filtered on integer tensor cores, from sm_80 on.
 *
 * The filter is a matrix product: (frames x samples) times (samples x outputs). A sample is two
 * bytes and a tap is rounded to two bytes, so three products of bytes give the sum exactly, and the
 * RF is used as it was loaded. Its range is known, so one scale serves every frame, unless they are
 * packed as integers.
 *
 * Layout:  [frame][trace][sample] in, with any alignment; packed_frames out, in any order.
 * Threads: a block stages a segment of 32 traces in shared memory: one trace in 32 frames or, for
 *          lines, the eight slots of a row, each with a quad. A warp makes a group of 8 outputs at
 *          a time, and a lane gets two of them for four frames.
 * Bound:   DRAM and instruction issue, about equally. */
#include "kernels/das/cuda/das_ranges.cuh"

namespace das_tensor
{

constexpr int WARPS = 4, BLOCK_FRAMES = 32;
constexpr int GROUP_OUTPUTS = 8, SLICE_SAMPLES = 16;

/* A staged row is an odd multiple of 16 bytes, so that eight rows lie on different banks. */
constexpr int ROW_SAMPLES = 320, ROW_BYTES = (ROW_SAMPLES + 8) * sizeof(int16_t);
constexpr int STAGE_BYTES = BLOCK_FRAMES * ROW_BYTES;

/* Longer filters would leave a segment too few groups. */
constexpr size_t MAX_SLICES = 10;
constexpr int LEAST_SLICES = 2;

constexpr double LARGEST_TAP = 32000;

struct rf_input {
    const int16_t *frames;
    size_t frame_samples;
    unsigned n_frames;
    unsigned first_sample, n_used; /* of IQ */
    unsigned n_segments, segment_groups;
    float output_scale;
    bool is_second_pass;
};

#if __CUDA_ARCH__ >= 800
constexpr int LANE_FRAMES = QUAD;

/* What the lanes 4 g to 4 g + 3 of a block work on. */
template <sample_order ORDER, int TRANSMITS> struct lane_work {
    static constexpr int FRAMES = LANE_FRAMES / TRANSMITS;
    size_t packed; /* the trace or slot */
    unsigned first_frame;

    __device__ lane_work(size_t trace_or_row, unsigned g)
        : packed(ORDER >= HALF_LINES ? trace_or_row * GROUP_RECEIVERS + g : trace_or_row),
          first_frame(ORDER >= HALF_LINES ? blockIdx.y * FRAMES
                                          : blockIdx.y * BLOCK_FRAMES + g * LANE_FRAMES)
    {
    }

    __device__ const trace_source *source_of(const packed_frames &to, unsigned value) const
    {
        return &to.sources[packed * TRANSMITS + value / FRAMES];
    }
};

/* Two samples, masked and then raised by 32768, in one instruction. */
__device__ static unsigned made_unsigned(unsigned samples, unsigned mask)
{
    unsigned result;
    asm("lop3.b32 %0, %1, %2, 0x80008000, 0x6A;" : "=r"(result) : "r"(samples), "r"(mask));
    return result;
}

/* Row 8 i + g holds value i of those lanes. Samples are made unsigned; the taps add up to zero, so
 * the offset leaves nothing, and neither does the constant that stands for a missing trace. */
template <class Work>
__device__ static void stage_traces(char *stage, const packed_frames &to, const rf_input &from,
                                    size_t trace_or_row, bool twins, int first, int n_wanted)
{
    constexpr int PAIRS = ROW_SAMPLES / 64, TOGETHER = 4;
    const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int n_samples = to.demodulation.n_samples, mine = first + 2 * lane;
    const Work work(trace_or_row, lane % 8);
    const int trace = __ldg(&work.source_of(to, warp)->trace + twins);
    const size_t own_start =
        (size_t)max(trace, 0) * n_samples +
        frame_in_quad(work.first_frame, warp % Work::FRAMES, from.n_frames) * from.frame_samples;
    const uint64_t own_row = (uint64_t)(from.frames + own_start);
    const unsigned present = __ballot_sync(ALL_LANES, trace >= 0);
    unsigned *pairs = (unsigned *)(stage + 8 * warp * ROW_BYTES) + lane;

    /* A pair is cut from the two aligned words about it, even where those are another trace's.
     * They must lie within the frames. */
    const int64_t start = (int64_t)own_start + first;
    const bool are_within =
        __all_sync(ALL_LANES, start >= 2 && start + ROW_SAMPLES + 2 <=
                                                int64_t(from.n_frames * from.frame_samples));
#pragma unroll 1
    for (int g = 0; g < 8 && are_within; g += TOGETHER) {
        unsigned words[TOGETHER][PAIRS][2], shifts[TOGETHER];
#pragma unroll
        for (int k = 0; k < TOGETHER; k++) {
            const uint64_t address =
                __shfl_sync(ALL_LANES, own_row, g + k) + mine * sizeof(int16_t);
            const unsigned *at = (const unsigned *)(address & ~3ull);
            shifts[k] = (unsigned)address * 8;
#pragma unroll
            for (int i = 0; i < 2 * PAIRS; i++)
                words[k][i / 2][i % 2] = __ldg(at + i / 2 * 32 + i % 2);
        }
#pragma unroll
        for (int k = 0; k < TOGETHER; k++) {
            const unsigned mask = present >> (g + k) & 1 ? ~0u : 0;
#pragma unroll
            for (int i = 0; i < PAIRS; i++)
                pairs[(g + k) * (ROW_BYTES / 4) + 32 * i] =
                    made_unsigned(__funnelshift_r(words[k][i][0], words[k][i][1], shifts[k]), mask);
        }
    }

    /* Beyond its ends, a trace is held at its first or last value. Near the ends of the frames,
     * every pair is loaded here. */
    const int least = are_within ? 0 : INT_MAX, most = n_samples - 2;
    if (first >= least && first + n_wanted - 2 <= most)
        return;
#pragma unroll 1
    for (int i = 0; i < PAIRS; i++) {
        const bool is_missing =
            2 * (int)lane + 64 * i < n_wanted && (mine + 64 * i < least || mine + 64 * i > most);
        if (!__any_sync(ALL_LANES, is_missing))
            continue;
        const unsigned even = min(max(mine + 64 * i, 0), n_samples - 1);
        const unsigned odd = min(max(mine + 64 * i + 1, 0), n_samples - 1);
        unsigned held[8];
#pragma unroll
        for (int g = 0; g < 8; g++) {
            const uint16_t *row = (const uint16_t *)__shfl_sync(ALL_LANES, own_row, g);
            held[g] = __byte_perm(__ldg(row + even), __ldg(row + odd), 0x5410);
        }
#pragma unroll
        for (int g = 0; g < 8; g++)
            if (is_missing)
                pairs[g * (ROW_BYTES / 4) + 32 * i] =
                    made_unsigned(held[g], present >> g & 1 ? ~0u : 0);
    }
}

__device__ static void add_product(int (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1)
{
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/* The indices are: output lane % 4 or the one four later; the pair of frames; the weight, which is
 * 65536, 256 or 1; and the real and imaginary parts of each frame of the pair. */
using group_sums = int[2][2][3][4];

/* `address` is where this lane's row of the slice lies in shared memory. */
__device__ static void add_slice(group_sums &sums, unsigned address, uint4 taps)
{
#pragma unroll
    for (int pair = 0; pair < 2; pair++) {
        unsigned a[4];
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                     : "r"(address + pair * 16 * ROW_BYTES));
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const unsigned b0 = half ? taps.z : taps.x, b1 = half ? taps.w : taps.y;
            auto &to = sums[half][pair];
            add_product(to[0], a, __byte_perm(b0, 0, 0x2404), __byte_perm(b1, 0, 0x2404));
            add_product(to[1], a, b0, b1);
            add_product(to[2], a, __byte_perm(b0, 0, 0x4341), __byte_perm(b1, 0, 0x4341));
        }
    }
}

/* Where a lane stores its four frames, which are a slot or half of an octet. */
template <sample_order ORDER> struct frames_writer {
    char *at;

    template <class Work>
    __device__ frames_writer(const packed_frames &to, Work work, unsigned sample)
    {
        const size_t row =
            (work.packed * to.n_octets + work.first_frame / OCTET) * 2 * to.pitch_samples;
        const unsigned half = work.first_frame / LANE_FRAMES % 2;
        if (ORDER >= HALF_LINES)
            at = (char *)slot_of(to, blockIdx.y, work.packed / GROUP_RECEIVERS,
                                 work.packed % GROUP_RECEIVERS);
        else
            at = (char *)(to.data + row) + half * sizeof(uint2);
        advance(sample);
    }

    /* After the first, by whole runs. */
    __device__ void advance(unsigned n_samples)
    {
        at += sizeof(uint4) *
              (ORDER >= HALF_LINES ? n_samples * GROUP_RECEIVERS : real_place(ORDER, n_samples));
        asm("" : "+l"(at)); /* or it is worked out for every sample */
    }

    __device__ void store_parts(const packed_frames &to, char *start, unsigned ahead,
                                const float2 (&z)[LANE_FRAMES]) const
    {
        const auto pair = [](float a, float b) { return bits_of(__floats2half2_rn(a, b)); };
        uint4 *row = (uint4 *)start + real_place(ORDER, ahead);
        __stcg((uint2 *)row, {pair(z[0].x, z[1].x), pair(z[2].x, z[3].x)});
        __stcg((uint2 *)(row + to_imaginary(to, ORDER)),
               {pair(z[0].y, z[1].y), pair(z[2].y, z[3].y)});
    }

    __device__ void store(const packed_frames &to, unsigned ahead, float2 (&z)[LANE_FRAMES]) const
    {
        if constexpr (ORDER >= HALF_LINES) {
            store_slot(to, ORDER, (uint4 *)at, ahead, z);
        } else {
            store_parts(to, at, ahead, z);
            if (!to.remainders)
                return;
#pragma unroll
            for (float2 &value : z)
                value = remainder_of(value);
            store_parts(to, at + ((char *)to.remainders - (char *)to.data), ahead, z);
        }
    }
};
#endif

template <sample_order ORDER, int TRANSMITS = 1>
__global__ static void __launch_bounds__(32 * WARPS, 5)
    pack_int16(const __grid_constant__ packed_frames to, const __grid_constant__ rf_input from)
{
#if __CUDA_ARCH__ >= 800
    extern __shared__ __align__(16) char stages[];
    const sono_gpu_demodulation &d = to.demodulation;
    const int16_filter &filter = to.filter;
    const unsigned lane = threadIdx.x % 32, trace_or_row = blockIdx.x / from.n_segments;
    using Work = lane_work<ORDER, TRANSMITS>;
    const Work work(trace_or_row, lane / 4);
    const unsigned frame = work.first_frame;
    const bool is_packed = frame / OCTET * OCTET < from.n_frames;
    [[maybe_unused]] quad_ranges ranges;
    if constexpr (ORDER == INTEGER_LINES) {
        if (!ranges.begin(to, from.output_scale, from.is_second_pass))
            return;
    } else if (blockIdx.x == 0 && threadIdx.x < 32 && is_packed) {
        to.output_scales[frame + lane % Work::FRAMES] = from.output_scale;
    }
    const window used = used_samples(to, trace_or_row);
    const int n_sources =
        __any_sync(ALL_LANES, __ldg(&work.source_of(to, lane % 4)->twin) >= 0) ? 2 : 1;
    const int first_group =
        used.first / GROUP_OUTPUTS + blockIdx.x % from.n_segments * from.segment_groups;
    const int n_groups =
        min((int)from.segment_groups, (used.last + GROUP_OUTPUTS) / GROUP_OUTPUTS - first_group);
    if (n_groups <= 0)
        return;
    const int group_samples = GROUP_OUTPUTS * d.decimation;
    for (int i = 0; i < n_sources; i++)
        stage_traces<Work>(stages + i * STAGE_BYTES, to, from, trace_or_row, i,
                           (int)(from.first_sample * d.decimation + first_group * group_samples) -
                               filter.lead_samples,
                           (n_groups - 1) * group_samples + filter.n_slices * SLICE_SAMPLES);

    /* The taps mix each output down from the first of its group, so a group needs one phase. */
    const unsigned warp = threadIdx.x / 32, first_sample = (first_group + warp) * GROUP_OUTPUTS;
    const uint32_t phase_step = uint32_t(WARPS * GROUP_OUTPUTS * d.phase_step >> 32);
    uint32_t phases[TRANSMITS];
#pragma unroll
    for (int t = 0; t < TRANSMITS; t++)
        phases[t] = d.phases[max(work.source_of(to, t * Work::FRAMES)->trace, 0)] +
                    uint32_t((from.first_sample + first_sample) * d.phase_step >> 32);

    /* Most filters have two slices, and the permutations of those are worked out only once. */
    const uint4 *taps = filter.taps + lane;
    const uint4 first_taps[LEAST_SLICES] = {__ldg(taps), __ldg(taps + 32)};
    frames_writer<ORDER> writer(to, work, first_sample + lane % 4);
    int n_left = ORDER >= HALF_LINES || is_packed ? from.n_used - first_sample - lane % 4 : 0;
    const unsigned group_bytes = group_samples * sizeof(int16_t);
    unsigned address = sono_das::kept(sono_das::shared_address(stages) + lane % 16 * ROW_BYTES +
                                      lane / 16 * 16 + warp * group_bytes);
    __syncthreads();
#pragma unroll 1
    for (int group = warp; group < n_groups; group += WARPS) {
        group_sums sums = {};
        const auto add_trace = [&](unsigned at) {
            constexpr unsigned SLICE_BYTES = SLICE_SAMPLES * sizeof(int16_t);
#pragma unroll
            for (int slice = 0; slice < LEAST_SLICES; slice++)
                add_slice(sums, at + slice * SLICE_BYTES, first_taps[slice]);
#pragma unroll 1
            for (int slice = LEAST_SLICES; slice < filter.n_slices; slice++)
                add_slice(sums, at + slice * SLICE_BYTES, __ldg(taps + slice * 32));
        };
        add_trace(address);
        if (n_sources > 1)
            add_trace(address + STAGE_BYTES);
        float2 turns[TRANSMITS];
#pragma unroll
        for (int t = 0; t < TRANSMITS; t++) {
            turns[t] = sono_das::phasor((float)(int32_t)phases[t] * (float)(-SONO_PI / (1u << 31)),
                                        filter.gain);
            phases[t] += phase_step;
        }
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float2 z[LANE_FRAMES];
#pragma unroll
            for (int i = 0; i < LANE_FRAMES; i++) {
                const auto total = [&](int part) {
                    const auto &by = sums[half][i / 2];
                    const int k = i % 2 * 2 + part;
                    return fmaf((float)(256 * by[0][k] + by[1][k]), 256, (float)by[2][k]);
                };
                const float2 turn = turns[i / Work::FRAMES];
                const float re = total(0), im = total(1);
                z[i] = {fmaf(re, turn.x, -im * turn.y), fmaf(re, turn.y, im * turn.x)};
            }
            if (4 * half >= n_left)
                continue;
            if constexpr (ORDER == INTEGER_LINES)
                ranges.scale(z);
            writer.store(to, 4 * half, z);
        }
        writer.advance(WARPS * GROUP_OUTPUTS);
        n_left -= WARPS * GROUP_OUTPUTS;
        address += WARPS * group_bytes;
    }
    if (ORDER == INTEGER_LINES && !from.is_second_pass)
        ranges.note_peaks(to);
#else
    __trap();
#endif
}

static size_t count_slices(const sono_iq_filter &filter)
{
    const size_t n_samples = filter.n_taps + (GROUP_OUTPUTS - 1) * filter.decimation;
    return SONO_MAX(sono_ceil_div(n_samples, SLICE_SAMPLES), LEAST_SLICES);
}

bool int16_filter_suits(const sono_demodulation *d)
{
    return d && d->dtype == SONO_I16 && count_slices(d->filter) <= MAX_SLICES;
}

size_t int16_filter_bytes() { return MAX_SLICES * 32 * sizeof(uint4) + ARRAY_SLACK_BYTES; }

/* Running sums are rounded, not the taps themselves, so that the taps still add up to zero. */
static void round_taps(int (*out)[2], const sono_iq_filter &filter, double scale, double turn_rad)
{
    for (int part = 0; part < 2; part++) {
        double sum = 0;
        long before = 0;
        for (size_t k = 0; k < filter.n_taps; k++) {
            const double *tap = filter.taps[k];
            sum += scale * (tap[part] * cos(turn_rad) + (part ? tap[0] : -tap[1]) * sin(turn_rad));
            out[k][part] = (int)(lround(sum) - before);
            before = lround(sum);
        }
    }
}

/* A tap's high byte meets a sample's low byte, and its low byte the sample's high byte. Both are
 * signed. */
static uint16_t crossed_bytes(int tap)
{
    const int low = (int8_t)(tap & 0xFF), high = (tap - low) / 256;
    return (uint16_t)((high & 0xFF) | (low & 0xFF) << 8);
}

sono_status int16_filter_create(int16_filter *out, const sono_demodulation *d, uint64_t phase_step,
                                bool is_folded, sono_error *err)
{
    const sono_iq_filter &f = d->filter;
    double largest = 0, total = 0;
    for (size_t k = 0; k < f.n_taps; k++) {
        largest = fmax(largest, hypot(f.taps[k][0], f.taps[k][1]));
        total += hypot(f.taps[k][0], f.taps[k][1]);
    }
    int taps[GROUP_OUTPUTS][MAX_SLICES * SLICE_SAMPLES][2];
    for (int output = 0; output < GROUP_OUTPUTS; output++)
        round_taps(taps[output], f, LARGEST_TAP / largest,
                   -2 * SONO_PI * 0x1p-64 * double(output * phase_step));
    out->n_slices = (int)count_slices(f);
    out->lead_samples = (int)(f.n_taps / 2);
    out->is_folded = is_folded;
    out->scale = (float)(LARGEST_PACKED / (total * 32768 * (is_folded ? 2 : 1)));
    out->gain = (float)(out->scale * largest / LARGEST_TAP);

    /* [slice][lane][outputs 0 to 3, or 4 to 7][samples 0 to 7, or 8 to 15][two samples] */
    uint16_t operands[MAX_SLICES][32][2][2][2];
    for (int i = 0; i < out->n_slices * 32 * 8; i++) {
        const int slice = i / 256, lane = i / 8 % 32, half = i / 4 % 2, late = i / 2 % 2;
        const int sample = slice * SLICE_SAMPLES + 8 * late + lane % 4 * 2 + i % 2;
        const int output = 4 * half + lane / 8, k = sample - output * (int)f.decimation;
        operands[slice][lane][half][late][i % 2] =
            k >= 0 && k < (int)f.n_taps ? crossed_bytes(taps[output][k][lane / 4 % 2]) : 0;
    }
    return make_array(&out->taps, out->n_slices * 32, operands, err);
}

sono_status pack_int16(const packed_frames &to, const sono_demodulation *d, const void *in,
                       unsigned n_frames, sono_stream stream, sono_error *err)
{
    static void (*const kernels[])(packed_frames, rf_input) = {
        pack_int16<PLANAR>, pack_int16<RUNS>, pack_int16<HALF_LINES>, pack_int16<FLOAT_LINES>,
        pack_int16<INTEGER_LINES>};
    const auto kernel = to.set_transmits == 1   ? kernels[to.order]
                        : to.set_transmits == 2 ? pack_int16<HALF_LINES, 2>
                                                : pack_int16<HALF_LINES, 4>;
    const window record = to.record;
    const size_t n_groups = (to.pitch_samples - to.gap_lines) / GROUP_OUTPUTS;
    const size_t most_groups = (ROW_SAMPLES - to.filter.n_slices * SLICE_SAMPLES) /
                                   (GROUP_OUTPUTS * d->filter.decimation) +
                               1;
    rf_input from = {};
    from.frames = (const int16_t *)in;
    from.frame_samples = d->n_traces * d->n_samples;
    from.n_frames = n_frames;
    from.first_sample = record.first;
    from.n_used = record.last - record.first + 1;
    from.segment_groups = (unsigned)sono_ceil_div(n_groups, sono_ceil_div(n_groups, most_groups));
    from.n_segments = (unsigned)sono_ceil_div(n_groups, from.segment_groups);
    from.output_scale = to.turn_scale / to.filter.scale;
    const unsigned block_traces = is_in_lines(to.order) ? GROUP_RECEIVERS : 1;
    const dim3 blocks(
        to.n_traces / block_traces * from.n_segments,
        sono_ceil_div(n_frames, is_in_lines(to.order) ? to.block_frames : BLOCK_FRAMES));
    const size_t shared_bytes = (to.filter.is_folded ? 2 : 1) * STAGE_BYTES;
    if (to.order == INTEGER_LINES) {
        SONO_CUDA(launch(guess_ranges, blocks.y, QUAD, 0, false, stream, to.levels));
        SONO_CUDA(launch(kernel, blocks, 32 * WARPS, shared_bytes, false, stream, to, from));
        from.is_second_pass = true;
    }
    return sono_gpu_check(launch(kernel, blocks, 32 * WARPS, shared_bytes, false, stream, to, from),
                          "pack_int16", err);
}

} // namespace das_tensor
