/* pack_int16: frames of int16 RF to packed IQ, filtered on integer tensor cores, from sm_80 on.
 *
 * The filter is a matrix product: (frames x samples) times (samples x outputs). A sample is two
 * bytes and a tap is rounded to two bytes, so three products of bytes give the sum exactly, and the
 * RF is used as it was loaded. Its range is known, so one scale serves every frame.
 *
 * Layout:  [frame][trace][sample] in, with any alignment; packed_frames out, in any order.
 * Threads: a block for each segment of a trace and 32 frames, which it stages in shared memory. A
 *          warp makes a group of 8 outputs at a time, and a lane gets two of them for four frames.
 * Bound:   DRAM and instruction issue, about equally. */
#include "kernels/das/cuda/das_tensor.cuh"

namespace das_tensor
{

constexpr int WARPS = 4, BLOCK_FRAMES = 32;
constexpr int GROUP_OUTPUTS = 8, SLICE_SAMPLES = 16;

/* A staged row is an odd multiple of 16 bytes, so that eight rows lie on different banks. */
constexpr int ROW_SAMPLES = 352, ROW_BYTES = (ROW_SAMPLES + 8) * sizeof(int16_t);
constexpr int STAGE_BYTES = BLOCK_FRAMES * ROW_BYTES;

/* Longer filters would leave a segment too few groups. */
constexpr size_t MAX_SLICES = 10;

constexpr double LARGEST_TAP = 32000, LARGEST_PACKED = 60000;

struct rf_input {
    const int16_t *frames;
    size_t frame_samples;
    unsigned n_frames;
    unsigned first_sample, n_used; /* of IQ */
    unsigned n_segments, segment_groups;
    float output_scale;
};

#if __CUDA_ARCH__ >= 800
constexpr int LANE_FRAMES = 4;

/* Row 8 i + g holds frame 4 g + i, which gives each lane of a product four frames in a row. Samples
 * are made unsigned; the taps add up to zero, so the offset leaves nothing. */
__device__ static void stage_trace(char *stage, const rf_input &from, const int16_t *trace,
                                   int first, int n_wanted, int n_samples)
{
    const unsigned warp = threadIdx.x / 32, first_frame = blockIdx.y * BLOCK_FRAMES + warp;
    const uint16_t *frames[8];
#pragma unroll
    for (int g = 0; g < 8; g++)
        frames[g] = (const uint16_t *)trace +
                    min(first_frame + LANE_FRAMES * g, from.n_frames - 1) * from.frame_samples;
#pragma unroll 2
    for (int i = threadIdx.x % 32 * 2; i < n_wanted; i += 64) {
        const unsigned even = min(max(first + i, 0), n_samples - 1);
        const unsigned odd = min(max(first + i + 1, 0), n_samples - 1);
        unsigned pairs[8];
#pragma unroll
        for (int g = 0; g < 8; g++)
            pairs[g] = __byte_perm(__ldg(frames[g] + even), __ldg(frames[g] + odd), 0x5410);
#pragma unroll
        for (int g = 0; g < 8; g++)
            *(unsigned *)(stage + (8 * warp + g) * ROW_BYTES + i * sizeof(int16_t)) =
                pairs[g] ^ 0x80008000;
    }
}

__device__ static void add_product(int (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1)
{
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/* [output lane % 4 or 4 later][pair of frames][weight 65536, 256 or 1][frame of the pair; re, im]
 */
using group_sums = int[2][2][3][4];

/* `address` is where this lane's row of the group's first slice lies in shared memory. */
__device__ static void filter_group(group_sums &sums, unsigned address, const int16_filter &filter)
{
#pragma unroll 2
    for (int slice = 0; slice < filter.n_slices; slice++) {
        const uint4 taps = __ldg(filter.taps + slice * 32 + threadIdx.x % 32);
#pragma unroll
        for (int pair = 0; pair < 2; pair++) {
            unsigned a[4];
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                         : "r"(address + pair * 16 * ROW_BYTES +
                               slice * SLICE_SAMPLES * (int)sizeof(int16_t)));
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
}

/* Stores one sample of four frames, which are half of an octet. */
template <sample_order ORDER>
__device__ static void store_frames(const packed_frames &to, size_t trace, unsigned sample,
                                    unsigned frame, const float2 (&z)[LANE_FRAMES])
{
    const unsigned octet = frame / OCTET, half = frame / LANE_FRAMES % 2;
    if constexpr (ORDER == FLOAT_LINES) {
        float4 *at = (float4 *)octet_in_line(to, trace, sample, octet, OCTET / 2) + 2 * half;
        at[0] = {z[0].x, z[0].y, z[1].x, z[1].y};
        at[1] = {z[2].x, z[2].y, z[3].x, z[3].y};
    } else {
        const auto store = [&](uint4 *data, const unsigned(&h)[LANE_FRAMES]) {
            uint4 *row = data + (trace * to.n_octets + octet) * 2 * to.pitch_samples;
            if constexpr (ORDER == PLANAR) {
                ((uint2 *)(row + sample))[half] = {__byte_perm(h[0], h[1], 0x5410),
                                                   __byte_perm(h[2], h[3], 0x5410)};
                ((uint2 *)(row + to.pitch_samples + sample))[half] = {
                    __byte_perm(h[0], h[1], 0x7632), __byte_perm(h[2], h[3], 0x7632)};
            } else {
                uint4 *at = ORDER == HALF_LINES ? octet_in_line(to, trace, sample, octet, OCTET / 4)
                                                : row + 2 * sample;
                at[half] = {h[0], h[1], h[2], h[3]};
            }
        };
        unsigned h[LANE_FRAMES];
#pragma unroll
        for (int i = 0; i < LANE_FRAMES; i++)
            h[i] = bits_of(__float22half2_rn(z[i]));
        store(to.data, h);
        if (!to.remainders)
            return;
#pragma unroll
        for (int i = 0; i < LANE_FRAMES; i++)
            h[i] = remainder_of(z[i], h[i]);
        store(to.remainders, h);
    }
}
#endif

template <sample_order ORDER>
__global__ static void __launch_bounds__(32 * WARPS, 5)
    pack_int16(const __grid_constant__ packed_frames to, const __grid_constant__ rf_input from)
{
#if __CUDA_ARCH__ >= 800
    extern __shared__ __align__(16) char stages[];
    const sono_gpu_demodulation &d = to.demodulation;
    const int16_filter &filter = to.filter;
    const unsigned lane = threadIdx.x % 32, trace = blockIdx.x / from.n_segments;
    const unsigned first_group = blockIdx.x % from.n_segments * from.segment_groups;
    const int n_groups = min(from.segment_groups, to.pitch_samples / GROUP_OUTPUTS - first_group);
    const int group_samples = GROUP_OUTPUTS * d.decimation;
    const trace_source source = to.sources[trace];
    const int n_sources = source.twin < 0 ? 1 : 2;
    for (int i = 0; i < n_sources; i++)
        stage_trace(stages + i * STAGE_BYTES, from,
                    from.frames + (size_t)(i ? source.twin : source.trace) * d.n_samples,
                    (int)(from.first_sample * d.decimation + first_group * group_samples) -
                        filter.lead_samples,
                    (n_groups - 1) * group_samples + filter.n_slices * SLICE_SAMPLES, d.n_samples);
    const unsigned frame = blockIdx.y * BLOCK_FRAMES + lane / 4 * LANE_FRAMES;
    const bool is_packed = frame / OCTET * OCTET < from.n_frames;
    if (blockIdx.x == 0 && threadIdx.x < 32 && is_packed)
        to.output_scales[frame + lane % 4] = from.output_scale;
    const uint32_t first_phase = d.phases[source.trace];
    __syncthreads();

    const unsigned my_row =
        sono_das::shared_address(stages) + lane % 16 * ROW_BYTES + lane / 16 * 16;
    for (int group = threadIdx.x / 32; group < n_groups; group += WARPS) {
        group_sums sums = {};
        const unsigned address = my_row + group * group_samples * (int)sizeof(int16_t);
        filter_group(sums, address, filter);
        if (n_sources > 1)
            filter_group(sums, address + STAGE_BYTES, filter);
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const unsigned sample = (first_group + group) * GROUP_OUTPUTS + 4 * half + lane % 4;
            const uint32_t phase =
                first_phase + (uint32_t)((from.first_sample + sample) * d.phase_step >> 32);
            const float2 turn =
                sono_das::phasor((float)(int32_t)phase * (float)(-SONO_PI / (1u << 31)),
                                 sample < from.n_used ? filter.gain : 0);
            float2 z[LANE_FRAMES];
#pragma unroll
            for (int i = 0; i < LANE_FRAMES; i++) {
                const auto total = [&](int part) {
                    const auto &by = sums[half][i / 2];
                    const int k = i % 2 * 2 + part;
                    return fmaf((float)(256 * by[0][k] + by[1][k]), 256, (float)by[2][k]);
                };
                const float re = total(0), im = total(1);
                z[i] = {fmaf(re, turn.x, -im * turn.y), fmaf(re, turn.y, im * turn.x)};
            }
            if (is_packed)
                store_frames<ORDER>(to, trace, sample, frame, z);
        }
    }
#else
    __trap();
#endif
}

static size_t count_slices(const sono_iq_filter &filter)
{
    return sono_ceil_div(filter.n_taps + (GROUP_OUTPUTS - 1) * filter.decimation, SLICE_SAMPLES);
}

bool int16_filter_suits(const sono_demodulation *d)
{
    return d && d->dtype == SONO_I16 && count_slices(d->filter) <= MAX_SLICES;
}

size_t int16_filter_bytes() { return MAX_SLICES * 32 * sizeof(uint4) + ARRAY_SLACK_BYTES; }

/* Running sums are rounded, not the taps themselves, so that the taps still add up to zero. */
static void round_taps(int (*out)[2], const sono_iq_filter &filter, double scale)
{
    for (int part = 0; part < 2; part++) {
        double sum = 0;
        long before = 0;
        for (size_t k = 0; k < filter.n_taps; k++) {
            sum += scale * filter.taps[k][part];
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

sono_status int16_filter_create(int16_filter *out, const sono_demodulation *d, bool is_folded,
                                sono_error *err)
{
    const sono_iq_filter &f = d->filter;
    double largest = 0, total = 0;
    for (size_t k = 0; k < f.n_taps; k++) {
        largest = fmax(largest, hypot(f.taps[k][0], f.taps[k][1]));
        total += hypot(f.taps[k][0], f.taps[k][1]);
    }
    int taps[MAX_SLICES * SLICE_SAMPLES][2];
    round_taps(taps, f, LARGEST_TAP / largest);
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
        const int k = sample - (4 * half + lane / 8) * (int)f.decimation;
        operands[slice][lane][half][late][i % 2] =
            k >= 0 && k < (int)f.n_taps ? crossed_bytes(taps[k][lane / 4 % 2]) : 0;
    }
    return make_array(&out->taps, out->n_slices * 32, operands, err);
}

sono_status pack_int16(const job &work, const sono_demodulation *d, const void *in,
                       sono_stream stream, sono_error *err)
{
    static void (*const kernels[])(packed_frames,
                                   rf_input) = {pack_int16<PLANAR>, pack_int16<INTERLEAVED>,
                                                pack_int16<HALF_LINES>, pack_int16<FLOAT_LINES>};
    const packed_frames &to = work.frames;
    const window record = work.geometry.record;
    const size_t n_groups = to.pitch_samples / GROUP_OUTPUTS;
    const size_t most_groups = (ROW_SAMPLES - to.filter.n_slices * SLICE_SAMPLES) /
                                   (GROUP_OUTPUTS * d->filter.decimation) +
                               1;
    rf_input from = {};
    from.frames = (const int16_t *)in;
    from.frame_samples = d->n_traces * d->n_samples;
    from.n_frames = work.n_frames;
    from.first_sample = record.first;
    from.n_used = record.last - record.first + 1;
    from.segment_groups = (unsigned)sono_ceil_div(n_groups, sono_ceil_div(n_groups, most_groups));
    from.n_segments = (unsigned)sono_ceil_div(n_groups, from.segment_groups);
    from.output_scale = work.geometry.turn_scale / to.filter.scale;
    const dim3 blocks(to.n_traces * from.n_segments, sono_ceil_div(work.n_frames, BLOCK_FRAMES));
    return sono_gpu_check(launch(kernels[to.order], blocks, 32 * WARPS,
                                 (to.filter.is_folded ? 2 : 1) * STAGE_BYTES, false, stream, to,
                                 from),
                          "pack_int16", err);
}

} // namespace das_tensor
