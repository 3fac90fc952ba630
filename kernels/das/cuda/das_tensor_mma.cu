/* multiply_by_mma: the products of das_tensor.cuh by warp-level mma, for sm_80 and later. They are
 * transposed, with frames as rows, so that what a lane loads is an operand as it stands.
 * Layout:  packed frames with real and imaginary parts side by side, read through L1, so that a
 *          window may have any width; complex64 [frame][pixel] out.
 * Threads: a warp for each tile and 32 to 64 frames. A lane finds one pixel's delay and turn for
 *          each trace, and the lanes that hold that pixel's column fetch them by shuffle.
 * Bound:   instruction issue: about four instructions for each mma at 64 frames. */
#include "kernels/das/cuda/das_tensor.cuh"

namespace das_tensor
{

/* An mma multiplies a band of frames by a slice of pixels. */
constexpr int BAND_FRAMES = 16, SLICE_PIXELS = 8, SLICES = TILE_PIXELS / SLICE_PIXELS;

/* [band][slice][re, im][frame 2 (lane / 4) + 0, 1][pixel 2 (lane % 4) + 0, 1] */
template <int BANDS> using tile_sums = float[BANDS][SLICES][2][2][2];

/* A lane's part of one step: samples lane % 4 and 4 later, each for two frames of a band. */
template <int BANDS> struct step {
    uint2 samples[BANDS][2];
    entry heard;
    float delay_samples;
};

__device__ static void mma(float (&sums)[2][2], const uint2 (&samples)[2], half2 turn, half2 share)
{
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0][0]), "+f"(sums[0][1]), "+f"(sums[1][0]), "+f"(sums[1][1])
        : "r"(samples[0].x), "r"(samples[0].y), "r"(samples[1].x), "r"(samples[1].y),
          "r"(bits_of(turn * __low2half2(share))), "r"(bits_of(turn * __high2half2(share))));
#else
    __trap();
#endif
}

template <int BANDS, bool CUBIC>
__device__ static void add_step(tile_sums<BANDS> &sums, const step<BANDS> &s, entry sent)
{
    const int lane = threadIdx.x % 32;
    const float delay = s.delay_samples + sent.delay_samples + s.heard.delay_samples;
    const half2 turn = product(s.heard.turn, sent.turn, quarter_turn(sent.turn));
#pragma unroll
    for (int slice = 0; slice < SLICES; slice++) {
        const int owner = slice * SLICE_PIXELS + lane / 4;
        const float u = __shfl_sync(ALL_LANES, delay, owner) - (float)(lane % 4);
        const half2 w = __shfl_sync(ALL_LANES, turn, owner), share = shares<CUBIC>(u, u - 4);
#pragma unroll
        for (int band = 0; band < BANDS; band++) {
            mma(sums[band][slice][0], s.samples[band], conjugate(w), share);
            mma(sums[band][slice][1], s.samples[band], swap_parts(w), share);
        }
    }
}

/* What a tile reads of one trace. */
struct tile_reading {
    size_t offset_bytes; /* of its first sample in the packed frames */
    int n_steps;
    float delay_samples; /* added to a pixel's entries, its delay from that sample */
};

constexpr size_t SAMPLE_BYTES = OCTET * sizeof(half2);

/* `b` is a row of the receive table. */
__device__ static tile_reading plan_reading(const job &work, const int32_t *trace_of, span a_span,
                                            size_t b)
{
    const tables &g = work.geometry;
    const span b_span = g.receive.spans[b * PATCH_TILES + threadIdx.x / 32];
    const int trace = trace_of[g.receive.legs[b]];
    const window w = window_of(a_span, b_span, g.reach, g.record);
    if (trace < 0 || w.first > w.last)
        return {};
    const size_t start = (size_t)trace * work.frames.n_octets * work.frames.pitch_samples;
    return {(start + (w.first - g.record.first)) * SAMPLE_BYTES,
            (w.last - w.first) / STEP_SAMPLES + 1, delay_from(w.first, a_span, b_span)};
}

/* Goes through the steps of 32 receivers, whose readings are held one by each lane. */
struct walk {
    tile_reading mine, now;
    unsigned waiting; /* a bit for each receiver with steps that is yet to begin */
    int row;

    template <int BANDS>
    __device__ bool fetch(step<BANDS> *out, const char *const (&bands)[BANDS], const entry *entries)
    {
        if (now.n_steps == 0) {
            if (!waiting)
                return false;
            row = __ffs(waiting) - 1;
            waiting &= waiting - 1;
            now = {__shfl_sync(ALL_LANES, mine.offset_bytes, row),
                   __shfl_sync(ALL_LANES, mine.n_steps, row),
                   __shfl_sync(ALL_LANES, mine.delay_samples, row)};
        }
        out->heard = entries[row * PATCH_PIXELS];
        out->delay_samples = now.delay_samples;
#pragma unroll
        for (int i = 0; i < 2 * BANDS; i++)
            out->samples[i / 2][i % 2] =
                __ldg((const uint2 *)(bands[i / 2] + now.offset_bytes + i % 2 * 4 * SAMPLE_BYTES));
        now = {now.offset_bytes + STEP_SAMPLES * SAMPLE_BYTES, now.n_steps - 1,
               now.delay_samples - STEP_SAMPLES};
        return true;
    }
};

/* Each step is fetched while the one before it is multiplied. */
template <int BANDS, bool CUBIC>
__device__ static void add_receivers(tile_sums<BANDS> &sums, const char *const (&bands)[BANDS],
                                     const tile_reading &mine, entry sent, const entry *entries)
{
    walk steps = {mine, {}, __ballot_sync(ALL_LANES, mine.n_steps), 0};
    step<BANDS> even, odd;
    for (bool more = steps.fetch(&even, bands, entries); more;) {
        more = steps.fetch(&odd, bands, entries);
        add_step<BANDS, CUBIC>(sums, even, sent);
        if (!more)
            break;
        more = steps.fetch(&even, bands, entries);
        add_step<BANDS, CUBIC>(sums, odd, sent);
    }
}

template <int BANDS>
__device__ static void store_tile(const job &work, const tile_sums<BANDS> &sums, unsigned patch,
                                  unsigned my_frame)
{
    float2 *out[2 * SLICES];
#pragma unroll
    for (int p = 0; p < 2 * SLICES; p++)
        out[p] = output_of(work, patch, threadIdx.x / 32,
                           p / 2 * SLICE_PIXELS + threadIdx.x % 4 * 2 + p % 2);
#pragma unroll
    for (int f = 0; f < 2 * BANDS; f++) {
        const unsigned frame = my_frame + f / 2 * BAND_FRAMES + f % 2;
        if (frame >= work.n_frames)
            break;
        const float scale = work.frames.output_scales[frame];
#pragma unroll
        for (int p = 0; p < 2 * SLICES; p++) {
            const auto &sum = sums[f / 2][p / 2];
            if (!out[p])
                continue;
            float2 &pixel = out[p][frame * work.geometry.n_pixels];
            const float2 before = work.of_remainders ? pixel : float2{0, 0};
            pixel = {before.x + sum[0][f % 2][p % 2] * scale,
                     before.y + sum[1][f % 2][p % 2] * scale};
        }
    }
}

template <int BANDS, bool CUBIC>
__global__ static void __launch_bounds__(PATCH_PIXELS, BANDS == 2 ? 2 : 1)
    multiply_by_mma(job work, unsigned n_chunks)
{
    const tables &g = work.geometry;
    /* Deep patches go first: behind an f-number they have the most to do. */
    const unsigned patch = (gridDim.x - 1 - blockIdx.x) / n_chunks;
    const int tile = threadIdx.x / 32, lane = threadIdx.x % 32, mine = entry_index(tile, lane);
    const unsigned my_frame = blockIdx.x % n_chunks * BANDS * BAND_FRAMES + lane / 4 * 2;
    const int n_transmit = g.transmit.n_live[patch], n_receive = g.receive.n_live[patch];
    tile_sums<BANDS> sums = {};
    /* Where this lane reads in trace 0. Rows past the last frame repeat it, and are not stored. */
    const char *halves =
        (const char *)(work.of_remainders ? work.frames.remainders : work.frames.data);
    const char *bands[BANDS];
#pragma unroll
    for (int band = 0; band < BANDS; band++) {
        const size_t frame = min(my_frame + band * BAND_FRAMES, work.n_frames - 1);
        bands[band] = halves + frame % OCTET / 2 * sizeof(uint2) +
                      (frame / OCTET * work.frames.pitch_samples + lane % 4) * SAMPLE_BYTES;
    }

    for (int i = 0; i < n_transmit; i++) {
        const size_t a = (size_t)patch * g.transmit.n_rows + i;
        const span a_span = g.transmit.spans[a * PATCH_TILES + tile];
        const entry sent = g.transmit.entries[a * PATCH_PIXELS + mine];
        const int32_t *trace_of = g.trace_of + g.transmit.legs[a] * g.n_receivers;
        for (int first_row = 0; first_row < n_receive; first_row += 32) {
            const size_t b = (size_t)patch * g.receive.n_rows + first_row;
            const tile_reading r = first_row + lane < n_receive
                                       ? plan_reading(work, trace_of, a_span, b + lane)
                                       : tile_reading{};
            add_receivers<BANDS, CUBIC>(sums, bands, r, sent,
                                        g.receive.entries + b * PATCH_PIXELS + mine);
        }
    }
    store_tile<BANDS>(work, sums, patch, my_frame);
}

sono_status mma_multiply(const job &work, sono_stream stream, sono_error *err)
{
    constexpr int MIN_BANDS = 2, MAX_BANDS = 4;
    static void (*const kernels[][2])(job, unsigned) = {
        {multiply_by_mma<2, false>, multiply_by_mma<2, true>},
        {multiply_by_mma<3, false>, multiply_by_mma<3, true>},
        {multiply_by_mma<4, false>, multiply_by_mma<4, true>}};
    const size_t n_chunks = sono_ceil_div(work.n_frames, MAX_BANDS * BAND_FRAMES);
    const size_t n_bands =
        SONO_MAX(sono_ceil_div(work.n_frames, n_chunks * BAND_FRAMES), MIN_BANDS);
    return sono_gpu_check(launch(kernels[n_bands - MIN_BANDS][work.geometry.reach],
                                 count_patches(work.geometry.tiles) * n_chunks, PATCH_PIXELS, 0,
                                 false, stream, work, (unsigned)n_chunks),
                          "multiply_by_mma", err);
}

} // namespace das_tensor
