/* gather_frames: delay and sum of many frames without tensor cores. Each pixel reads just the two
 * samples that it needs, so a coarse grid costs little more than a fine one.
 * Layout:  packed frames in lines, read through L1; complex64 [frame][pixel] out.
 * Threads: a block for each patch, chunk of frames and share of the traces, with two warps for each
 *          tile. The lanes that share a pixel load one line between them, 16 bytes each. They sum a
 *          run of receivers in the samples' own precision, and then apply the transmit's turn to
 *          that sum in float32. A pixel's next samples are requested as soon as its last are used.
 * Bound:   L1, of which a sum reads 8 bytes, or 16 in float32; instruction issue is close behind.
 *          On Hopper, prefetching to L2 and doubling the warps gain next to nothing. */
#include "kernels/das/cuda/das_pieces.cuh"
#include "kernels/das/cuda/das_tensor.cuh"

namespace das_tensor
{

constexpr int THREADS = 2 * PATCH_PIXELS, MAX_SHARES = 32;
constexpr int LANE_BYTES = sizeof(uint4);

/* A delay is a whole number, with this many bits for its fraction of a sample. */
constexpr int FRACTION_BITS = 10, ONE_SAMPLE = 1 << FRACTION_BITS;

/* The two samples on either side of a pixel's delay in one trace, for a lane's frames. */
struct neighbours {
    uint4 before, after;
    unsigned delay;
    half2 turn;
};

/* A run of terms that are summed in half precision. Each is scaled down so that the sum cannot
 * overflow. */
struct half_run {
    static constexpr int FRAMES = 4, MAX_TERMS = 16;
    static constexpr float SCALE = 0.5f / MAX_TERMS;
    half2 sums[FRAMES] = {};

    __device__ void add(const neighbours &x)
    {
        /* A half between 1 and 2 has as many bits of fraction as a delay. */
        const half2 past_one =
            __low2half2(from_bits(sono_das::keep_and_set(x.delay, ONE_SAMPLE - 1, 0x3C00)));
        const half2 shares = __hfma2(past_one, __floats2half2_rn(-SCALE, SCALE),
                                     __floats2half2_rn(2 * SCALE, -SCALE));
        const half2 j_turn = quarter_turn(x.turn);
#pragma unroll
        for (int f = 0; f < FRAMES; f++) {
            const half2 z = __hfma2(from_bits((&x.before.x)[f]), __low2half2(shares),
                                    from_bits((&x.after.x)[f]) * __high2half2(shares));
            sums[f] = __hfma2(__low2half2(z), x.turn, __hfma2(__high2half2(z), j_turn, sums[f]));
        }
    }

    __device__ float2 total(int frame) const { return __half22float2(sums[frame]); }
};

struct float_run {
    static constexpr int FRAMES = 2, MAX_TERMS = 32;
    static constexpr float SCALE = 1;
    float2 sums[FRAMES] = {};

    __device__ void add(const neighbours &x)
    {
        const float share = __uint_as_float(sono_das::keep_and_set(x.delay, ONE_SAMPLE - 1,
                                                                   __float_as_uint(8192))) -
                            8192;
        const float2 turn = __half22float2(x.turn);
#pragma unroll
        for (int f = 0; f < FRAMES; f++) {
            const float2 a = ((const float2 *)&x.before)[f], b = ((const float2 *)&x.after)[f];
            const float2 z = {fmaf(share, b.x - a.x, a.x), fmaf(share, b.y - a.y, a.y)};
            sums[f] = sono_das::add_product(sums[f], z, turn);
        }
    }

    __device__ float2 total(int frame) const { return sums[frame]; }
};

/* What a tile needs to read one trace. */
struct trace_place {
    unsigned first_line;
    int delay; /* added to a pixel's entries, its delay from that line */
};

/* Goes through the receivers of a warp's 32 rows that have something to read. Past the last one it
 * gives that one again. */
struct row_walk {
    unsigned waiting;
    int row;

    __device__ int next()
    {
        row = waiting ? __ffs(waiting) - 1 : row;
        waiting &= waiting - 1;
        return row;
    }
};

/* A thread's pixels, each for the frames of one lane. */
template <class Run, int LANES> struct pixel_sums {
    static constexpr int PIXELS = LANES / 2, LINE_BYTES = LANES * LANE_BYTES;
    float2 sums[PIXELS][Run::FRAMES] = {};

    static __device__ int tile() { return threadIdx.x / 64; }

    static __device__ int pixel(int m)
    {
        return threadIdx.x / 32 % 2 * 16 + m * (32 / LANES) + threadIdx.x % 32 / LANES;
    }

    static __device__ entry entry_in(const entry *row, int m)
    {
        const uint2 bits =
            __ldg((const uint2 *)(row + entry_index(tile(), pixel(0)) + 2 * m * (32 / LANES)));
        return {__uint_as_float(bits.x), from_bits(bits.y)};
    }

    /* A delay outside the trace is brought to the zeros that follow it. */
    static __device__ neighbours fetch(const char *trace, int trace_delay, float sent_delay,
                                       entry heard, unsigned last_line)
    {
        const unsigned delay =
            __float2int_rn(fmaf(heard.delay_samples, ONE_SAMPLE, sent_delay)) + trace_delay;
        const char *line;
        asm("mad.wide.u32 %0, %1, %2, %3;" /* which the compiler would spread over three */
            : "=l"(line)
            : "r"(min(delay >> FRACTION_BITS, last_line)), "n"(LINE_BYTES), "l"(trace));
        return {__ldg((const uint4 *)line), __ldg((const uint4 *)(line + LINE_BYTES)), delay,
                heard.turn};
    }

    /* Each lane holds the place of one row's trace, and `rows` says which of those are read. */
    __device__ void add_receivers(const char *lines, unsigned last_line, trace_place mine,
                                  row_walk rows, const entry *sent, const entry *heard)
    {
        float sent_delay[PIXELS];
        entry next[PIXELS];
        neighbours x[PIXELS];
        int n_left = __popc(rows.waiting), row = rows.next();
        const auto advance = [&](auto use) {
            const char *trace =
                lines + (size_t)__shfl_sync(ALL_LANES, mine.first_line, row) * LINE_BYTES;
            const int trace_delay = __shfl_sync(ALL_LANES, mine.delay, row);
            row = rows.next();
#pragma unroll
            for (int m = 0; m < PIXELS; m++) {
                use(m);
                x[m] = fetch(trace, trace_delay, sent_delay[m], next[m], last_line);
                next[m] = entry_in(heard + row * PATCH_PIXELS, m);
            }
        };
#pragma unroll
        for (int m = 0; m < PIXELS; m++) {
            sent_delay[m] = entry_in(sent, m).delay_samples * ONE_SAMPLE;
            next[m] = entry_in(heard + row * PATCH_PIXELS, m);
        }
        advance([](int) {});
        for (; n_left > 0; n_left -= Run::MAX_TERMS) {
            Run runs[PIXELS];
#pragma unroll 1
            for (int n = min(n_left, Run::MAX_TERMS); n > 0; n--)
                advance([&](int m) { runs[m].add(x[m]); });
#pragma unroll
            for (int m = 0; m < PIXELS; m++) {
                const float2 turn = __half22float2(entry_in(sent, m).turn);
#pragma unroll
                for (int f = 0; f < Run::FRAMES; f++)
                    sums[m][f] = sono_das::add_product(sums[m][f], runs[m].total(f), turn);
            }
        }
    }

    __device__ void write(const job &work, unsigned patch, unsigned chunk, bool adds) const
    {
        const unsigned first_frame = (chunk * LANES + threadIdx.x % LANES) * Run::FRAMES;
#pragma unroll
        for (int m = 0; m < PIXELS; m++) {
            float2 *out = output_of(work, patch, tile(), pixel(m));
#pragma unroll
            for (int f = 0; f < Run::FRAMES; f++) {
                const unsigned frame = first_frame + f;
                if (!out || frame >= work.n_frames)
                    continue;
                const float scale = work.frames.output_scales[frame] / Run::SCALE;
                const float2 value = {sums[m][f].x * scale, sums[m][f].y * scale};
                if (adds)
                    sono_das::add_atomically(out + frame * work.geometry.n_pixels, value);
                else
                    out[frame * work.geometry.n_pixels] = value;
            }
        }
    }
};

/* a and b are rows of the transmit and receive tables. False if the tile reads nothing there. */
__device__ static bool place_trace(trace_place *out, const job &work, size_t a, size_t b, int tile)
{
    const tables &g = work.geometry;
    const span a_span = g.transmit.spans[a * PATCH_TILES + tile];
    const span b_span = g.receive.spans[b * PATCH_TILES + tile];
    const int trace = g.trace_of[g.transmit.legs[a] * g.n_receivers + g.receive.legs[b]];
    const window w = window_of(a_span, b_span, g.reach, g.record);
    const unsigned ticks = a_span.low + b_span.low - (g.record.first - 1) * TICKS_PER_SAMPLE;
    *out = {trace * work.frames.pitch_samples, (int)(ticks << (FRACTION_BITS - TICK_BITS))};
    return trace >= 0 && w.first <= w.last;
}

/* grid.x counts patches, grid.y shares and grid.z chunks. */
template <class Run, int LANES>
__global__ static void __launch_bounds__(THREADS, LANES == 8 ? 1 : 2)
    gather_frames(const __grid_constant__ job work)
{
    using sums_type = pixel_sums<Run, LANES>;
    const tables &g = work.geometry;
    /* Deep patches go first: behind an f-number they have the most to do. */
    const unsigned patch = gridDim.x - 1 - blockIdx.x, lane = threadIdx.x % 32;
    const size_t chunk_lines = work.frames.n_traces * work.frames.pitch_samples;
    const char *lines = (const char *)work.frames.data + lane % LANES * LANE_BYTES +
                        blockIdx.z * chunk_lines * sums_type::LINE_BYTES;
    asm("" : "+l"(lines)); /* or its parts are added for every load */
    const unsigned last_line = g.record.last - g.record.first + 2;
    const unsigned n_receive = g.receive.n_live[patch], n_groups = (n_receive + 31) / 32;
    const unsigned n_items = g.transmit.n_live[patch] * n_groups;
    sums_type sums;
    for (unsigned item = blockIdx.y; item < n_items; item += gridDim.y) {
        const unsigned first_row = item % n_groups * 32;
        const size_t a = (size_t)patch * g.transmit.n_rows + item / n_groups;
        const size_t b = (size_t)patch * g.receive.n_rows + first_row;
        trace_place mine = {};
        const unsigned live =
            __ballot_sync(ALL_LANES, first_row + lane < n_receive &&
                                         place_trace(&mine, work, a, b + lane, sums_type::tile()));
        if (live)
            sums.add_receivers(lines, last_line, mine, {live, 0},
                               g.transmit.entries + a * PATCH_PIXELS,
                               g.receive.entries + b * PATCH_PIXELS);
    }
    sums.write(work, patch, blockIdx.z, gridDim.y > 1);
}

/* The number of shares that leaves the device least idle. Work is counted in items of 32 traces,
 * and adding a share's sums to the image costs more of them than storing does. */
static unsigned choose_shares(size_t n_tasks, size_t n_items, size_t n_resident)
{
    unsigned best = 1;
    double least = INFINITY;
    for (unsigned n = 1; n <= SONO_MIN(n_items, MAX_SHARES); n++) {
        const double cost = (double)sono_ceil_div(n_tasks * n, n_resident) *
                            ((double)sono_ceil_div(n_items, n) + (n > 1 ? 0.5 : 0.15));
        if (cost < least) {
            least = cost;
            best = n;
        }
    }
    return best;
}

sono_status gather(const job &work, bool deterministic, unsigned n_multiprocessors,
                   sono_stream stream, sono_error *err)
{
    static void (*const kernels[2][3])(job) = {
        {gather_frames<half_run, 2>, gather_frames<half_run, 4>, gather_frames<half_run, 8>},
        {gather_frames<float_run, 4>, gather_frames<float_run, 8>}};
    const tables &g = work.geometry;
    const packed_frames &frames = work.frames;
    const bool is_float = frames.order == FLOAT_LINES;
    const unsigned n_patches = (unsigned)count_patches(g.tiles);
    const unsigned n_chunks = (unsigned)sono_ceil_div(work.n_frames, OCTET << frames.chunk_bits);
    const unsigned n_shares =
        deterministic
            ? 1
            : choose_shares((size_t)n_patches * n_chunks,
                            g.n_transmits * sono_ceil_div(g.n_receivers, 32),
                            n_multiprocessors * (frames.chunk_bits + is_float == 2 ? 1 : 2));
    if (n_shares > 1)
        SONO_TRY(
            sono_gpu_clear(work.out, work.n_frames * g.n_pixels * sizeof *work.out, stream, err));
    return sono_gpu_check(launch(kernels[is_float][frames.chunk_bits],
                                 dim3(n_patches, n_shares, n_chunks), THREADS, 0, false, stream,
                                 work),
                          "gather_frames", err);
}

} // namespace das_tensor
