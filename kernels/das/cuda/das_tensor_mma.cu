/* multiply_by_mma: the products of das_tensor.cuh by sparse warp-level mma, for sm_80 and later.
 * Method:  a pixel reads at most four neighbouring samples, so never both of two that are four
 *          apart. With the parts of those two side by side, two weights in any four are zero, and
 *          one sparse product takes a step of two traces for the price of a dense step of one.
 * Layout:  planar packed frames. A segment of a patch's window lies in shared memory as
 *          [octet][re, im][sample][frame], and a longer window takes several segments. Complex64
 *          [frame][pixel] out.
 * Threads: a block for each patch and 32 to 64 frames, and a warp for each tile. The block plans 32
 *          bundles at a time, and then copies each while it multiplies the one before.
 * Bound:   on cards for graphics the tensor cores, at 16 multiply-adds for each sum and step. On
 *          Hopper they are busy for half of the time, and the rest is the latency of a warp's own
 *          work. */
#include <cuda_pipeline_primitives.h>

#include "base/cuda/pieces.h"
#include "kernels/das/cuda/das_tensor.cuh"

namespace das_tensor
{
namespace
{

using sono_das::WARP;

/* A product multiplies a slice of pixels by an octet of frames, in a pair of traces. */
constexpr int SLICE_PIXELS = 8, SLICES = TILE_PIXELS / SLICE_PIXELS, PAIRS = BUNDLE_LEGS / 2;
constexpr int LEG_THREADS = PATCH_PIXELS / BUNDLE_LEGS; /* that copy one segment */
constexpr unsigned ROW_BYTES = OCTET * sizeof(half);

/* What a tile does with a segment. Both traces of a pair take the same number of steps, at least
 * one. */
struct alignas(8) cue {
    float delay_samples; /* added to a pixel's entries, its delay from the first step */
    uint16_t skip;       /* samples before that step */
    uint16_t n_steps;
};

struct alignas(16) segment {
    const uint4 *first;        /* in the packed frames, for octet 0 */
    int n_samples, n_recorded; /* the rest are zeros */
};

struct bundle_plan {
    segment segments[BUNDLE_LEGS];
    cue cues[PATCH_TILES][BUNDLE_LEGS];
    unsigned transmit_row, receive_row;
    bool has_steps;
};

/* It fits in 99 KB, and with four octets two fit. The two spare rows of a plane put the eight
 * rows that are read together on different banks. */
template <int OCTETS> struct block_memory {
    static constexpr int SEGMENT_SAMPLES = OCTETS == 4 ? 32 : OCTETS == 6 ? 56 : 40;
    static constexpr unsigned PLANE_BYTES = (SEGMENT_SAMPLES + 2) * ROW_BYTES;
    static constexpr unsigned SEGMENT_BYTES = 2 * OCTETS * PLANE_BYTES;
    bundle_plan plans[1 + WARP]; /* the first is empty, and follows the last that has steps */
    alignas(ROW_BYTES) char buffers[2][BUNDLE_LEGS][SEGMENT_BYTES];
};

/* A warp plans a bundle, with a lane for each trace and tile. This is what a lane looks up. */
struct lane_reading {
    unsigned a, b; /* rows of the transmit and receive tables */
    span a_span, b_span;
    int trace; /* or -1 */
};

__device__ lane_reading look_up(const tables &g, unsigned a, unsigned b, bool exists)
{
    const int lane = threadIdx.x % WARP;
    const int receiver = g.receive.legs[b + lane / PATCH_TILES];
    const int recorded = __ldg(g.trace_of + g.transmit.legs[a] * g.n_receivers + max(receiver, 0));
    return {a, b, g.transmit.spans[(size_t)a * PATCH_TILES + lane % PATCH_TILES],
            g.receive.spans[(size_t)b * PATCH_TILES + lane],
            exists && receiver >= 0 ? recorded : -1};
}

/* Plans one part of the windows, and returns whether this lane's goes on into the next. */
template <int SEGMENT_SAMPLES>
__device__ bool plan_bundle(bundle_plan *out, const job &work, const lane_reading &seen, int part)
{
    const tables &g = work.geometry;
    const int lane = threadIdx.x % WARP, tile = lane % PATCH_TILES, leg = lane / PATCH_TILES;
    const auto [a, b, a_span, b_span, trace] = seen;
    const window w = window_of(a_span, b_span, g.reach, g.record);
    const bool reads = trace >= 0 && w.first <= w.last;

    int start = reads ? w.first : g.record.last;
    for (int other = 1; other < PATCH_TILES; other *= 2)
        start = min(start, __shfl_xor_sync(ALL_LANES, start, other));
    start += part * SEGMENT_SAMPLES;
    const int first = max(w.first - start, 0), last = min(w.last - start, SEGMENT_SAMPLES - 1);
    const bool live = reads && first <= last;
    int n_steps = live ? (last - first) / STEP_SAMPLES + 1 : 1;
    n_steps = max(n_steps, __shfl_xor_sync(ALL_LANES, n_steps, PATCH_TILES));
    /* Steps that would run off the segment's end start earlier instead. */
    const int skip = live ? min(first, SEGMENT_SAMPLES - n_steps * STEP_SAMPLES) : 0;
    out->cues[tile][leg] = {live ? delay_from(start + skip, a_span, b_span) : INFINITY,
                            (uint16_t)skip, (uint16_t)n_steps};

    int n_samples = skip + n_steps * STEP_SAMPLES;
    for (int other = 1; other < PATCH_TILES; other *= 2)
        n_samples = max(n_samples, __shfl_xor_sync(ALL_LANES, n_samples, other));
    const size_t trace_items = (size_t)2 * work.frames.n_octets * work.frames.pitch_samples;
    const uint4 *halves = work.of_remainders ? work.frames.remainders : work.frames.data;
    if (tile == 0)
        out->segments[leg] = {halves + max(trace, 0) * trace_items + (start - g.record.first),
                              n_samples, trace < 0 ? 0 : g.record.last + 1 - start};
    const bool has_steps = __any_sync(ALL_LANES, live);
    if (lane == 0)
        out->transmit_row = a, out->receive_row = b, out->has_steps = has_steps;
    return reads && w.last - start >= SEGMENT_SAMPLES;
}

/* A pixel's delay and turn in one trace. The lanes 4 g to 4 g + 3 have pixel g of each slice among
 * them: a lane has trace lane % 2 of a pair, in the slices lane / 2 % 2 and 2 later. */
using lane_terms = entry[2];

/* The weights of one step. */
struct sparse_weights {
    unsigned values[SLICES][4]; /* for each trace, the rows of the real and the imaginary sum */
    unsigned places[2];         /* of this lane's own terms */
};

/* Lane % 4 has the columns of that sample and of the one four later, and fills the nearer. */
template <bool CUBIC> __device__ sparse_weights make_weights(const lane_terms &own)
{
    constexpr unsigned EARLY_THEN_LATE = 0x4444EEEE;
    const float middle = (float)(threadIdx.x % 4 + 2);
    sparse_weights w;
#pragma unroll
    for (int i = 0; i < 2; i++) {
        const float early_share = __saturatef(fmaf(own[i].delay_samples, -0.25f, 5.5f / 4));
        const unsigned n_early = __float_as_uint(fmaf(early_share, 4, 0x1p23f));
        w.places[i] = __byte_perm(__funnelshift_r(EARLY_THEN_LATE, 0, 4 * n_early), 0, 0x1010);
    }
#pragma unroll
    for (int slice = 0; slice < SLICES; slice++) {
        float distance[2];
        half2 turn[2];
#pragma unroll
        for (int trace = 0; trace < 2; trace++) {
            const int owner = slice % 2 * 2 + trace;
            const float delay = __shfl_sync(ALL_LANES, own[slice / 2].delay_samples, owner, 4);
            distance[trace] = fabsf(delay - middle) - 2;
            turn[trace] = from_bits(__shfl_sync(ALL_LANES, bits_of(own[slice / 2].turn), owner, 4));
        }
        const half2 share = shares<CUBIC>(distance[0], distance[1]);
#pragma unroll
        for (int trace = 0; trace < 2; trace++) {
            const half2 weight = turn[trace] * (trace ? __high2half2(share) : __low2half2(share));
            w.values[slice][2 * trace] = bits_of(conjugate(weight));
            w.values[slice][2 * trace + 1] = bits_of(swap_parts(weight));
        }
    }
    return w;
}

#if CUDART_VERSION >= 12050
#define SPARSE_MMA "mma.sp::ordered_metadata"
#else
#define SPARSE_MMA "mma.sp"
#endif

/* The sums are [re, im][frame 2 (lane % 4) + 0, 1] of pixel lane / 4. */
template <int SLICE>
__device__ void add_product(float (&sums)[4], const sparse_weights &w, const unsigned (&b)[4])
{
#if __CUDA_ARCH__ >= 800
    const unsigned(&a)[4] = w.values[SLICE];
    asm(SPARSE_MMA ".sync.aligned.m16n8k32.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, "
                   "{%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, %13;"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(b[2]), "r"(b[3]),
          "r"(w.places[SLICE / 2]), "n"(SLICE % 2));
#else
    __trap();
#endif
}

/* Warps reach this barrier from different places. */
__device__ void await_segments()
{
    __pipeline_wait_prior(0);
    asm volatile("bar.sync 1, %0;" ::"n"(PATCH_PIXELS) : "memory");
}

/* A row that is not recorded is filled with zeros. */
__device__ void copy_row(unsigned to, const uint4 *from, bool is_wanted, bool is_recorded)
{
#if __CUDA_ARCH__ >= 800
    asm volatile("{ .reg .pred wanted; setp.ne.b32 wanted, %2, 0;\n"
                 "@wanted cp.async.cg.shared.global [%0], [%1], 16, %3; }"
                 :
                 : "r"(to), "l"(from), "r"((int)is_wanted), "r"(is_recorded ? ROW_BYTES : 0)
                 : "memory");
#endif
}

__device__ void prefetch_line(const void *at, bool is_wanted)
{
    asm volatile(
        "{ .reg .pred wanted; setp.ne.b32 wanted, %1, 0; @wanted prefetch.global.L2 [%0]; }"
        :
        : "l"(at), "r"((int)is_wanted));
}

template <int OCTETS, bool CUBIC> struct tile_sums {
    using memory = block_memory<OCTETS>;
    const job &work;
    memory &shared;
    unsigned first_frame;
    float sums[OCTETS][SLICES][4] = {};
    lane_terms sent, heard[PAIRS]; /* of the bundle that is being fetched */

    /* Planes past the last repeat it, and their sums are not stored. */
    __device__ size_t to_plane(unsigned plane) const
    {
        return (size_t)min(2 * first_frame / OCTET + plane, 2 * work.frames.n_octets - 1) *
               work.frames.pitch_samples;
    }

    __device__ void copy_segments(const bundle_plan &plan, int buffer) const
    {
        constexpr int PLANES = 4, RUN = LEG_THREADS / PLANES;
        const unsigned leg = threadIdx.x / LEG_THREADS, plane = threadIdx.x % LEG_THREADS / RUN;
        const int mine = threadIdx.x % RUN;
        const segment s = plan.segments[leg];
        const unsigned to = sono_das::shared_address(shared.buffers[buffer][leg]) +
                            plane * memory::PLANE_BYTES + mine * ROW_BYTES;
#pragma unroll
        for (int later = 0; later < 2 * OCTETS; later += PLANES) {
            const uint4 *from = s.first + to_plane(plane + later) + mine;
#pragma unroll
            for (int i = 0; i < memory::SEGMENT_SAMPLES; i += RUN)
                copy_row(to + later * memory::PLANE_BYTES + i * ROW_BYTES, from + i,
                         mine + i < s.n_samples, mine + i < s.n_recorded);
        }
        __pipeline_commit();
    }

    /* Brings a later bundle's samples and receive entries into L2. Reading them from DRAM takes
     * longer than the products of the one bundle that a copy overlaps. */
    __device__ void prefetch(const bundle_plan &plan) const
    {
        constexpr int LINE_ROWS = 128 / ROW_BYTES, LINES = 4;
        constexpr int ENTRIES = BUNDLE_LEGS; /* for each thread */
        const int mine = threadIdx.x % LINES * LINE_ROWS;
        const segment s = plan.segments[threadIdx.x / LEG_THREADS];
        const uint4 *from =
            s.first + to_plane(min(threadIdx.x % LEG_THREADS / LINES, 2 * OCTETS - 1));
        prefetch_line(from + min(mine, s.n_samples - 1),
                      mine < min(s.n_samples + LINE_ROWS - 1, s.n_recorded));
        prefetch_line(work.geometry.receive.entries + (size_t)plan.receive_row * PATCH_PIXELS +
                          ENTRIES * threadIdx.x,
                      true);
    }

    __device__ void load_terms(const bundle_plan &plan)
    {
        const tables &g = work.geometry;
        const int lane = threadIdx.x % WARP;
        const int mine = entry_index(threadIdx.x / WARP, lane / 2 % 2 * SLICE_PIXELS + lane / 4);
        const entry *a = g.transmit.entries + (size_t)plan.transmit_row * PATCH_PIXELS + mine;
        const entry *b =
            g.receive.entries + (size_t)(plan.receive_row + lane % 2) * PATCH_PIXELS + mine;
        const auto load = [](const entry *from) {
            const uint2 bits = __ldg((const uint2 *)from);
            return entry{__uint_as_float(bits.x), from_bits(bits.y)};
        };
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const int later = entry_index(0, 2 * SLICE_PIXELS * i);
            sent[i] = load(a + later);
#pragma unroll
            for (int pair = 0; pair < PAIRS; pair++)
                heard[pair][i] = load(b + 2 * pair * PATCH_PIXELS + later);
        }
    }

    __device__ void add_step(const sparse_weights &w, unsigned my_row)
    {
#pragma unroll
        for (int octet = 0; octet < OCTETS; octet++) {
            unsigned b[4];
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                         : "r"(my_row + 2 * octet * memory::PLANE_BYTES));
            add_product<0>(sums[octet][0], w, b);
            add_product<1>(sums[octet][1], w, b);
            add_product<2>(sums[octet][2], w, b);
            add_product<3>(sums[octet][3], w, b);
        }
    }

    /* `waiting` has a bit for each plan with steps. A lane points to one column of the weights,
     * which are in the order [trace][sample 0 to 3][that one, or four later][re, im].
     *
     * A warp that follows makes its first weights after the barrier and the others before it, so
     * that each half of the block multiplies while the other prepares. The first steps have no
     * branch between them. */
    template <bool FOLLOWS> __device__ void add_bundles(unsigned waiting)
    {
        const unsigned lane = threadIdx.x % WARP, tile = threadIdx.x / WARP;
        const unsigned my_column = lane / 16 * memory::SEGMENT_BYTES +
                                   lane % 2 * memory::PLANE_BYTES +
                                   (lane / 4 % 4 + lane / 2 % 2 * 4) * ROW_BYTES;
        load_terms(shared.plans[__ffs(waiting)]);
        copy_segments(shared.plans[__ffs(waiting)], 0);
        for (int buffer = 0; waiting; buffer ^= 1) {
            const cue *cues = shared.plans[__ffs(waiting)].cues[tile];
            waiting &= waiting - 1;
            const bundle_plan &next = shared.plans[__ffs(waiting)];
            if (FOLLOWS) {
                await_segments();
                copy_segments(next, buffer ^ 1);
            }
            lane_terms own[PAIRS];
            unsigned my_rows[PAIRS], n_steps[PAIRS];
#pragma unroll
            for (int pair = 0; pair < PAIRS; pair++) {
                const float delay = cues[2 * pair + lane % 2].delay_samples;
                const cue read = cues[2 * pair + lane / 16];
                my_rows[pair] = sono_das::shared_address(shared.buffers[buffer][2 * pair]) +
                                my_column + read.skip * ROW_BYTES;
                n_steps[pair] = sono_das::uniform(read.n_steps);
#pragma unroll
                for (int i = 0; i < 2; i++)
                    own[pair][i] = {
                        delay + sent[i].delay_samples + heard[pair][i].delay_samples,
                        product(heard[pair][i].turn, sent[i].turn, quarter_turn(sent[i].turn))};
            }
            /* Otherwise the next terms are loaded into spare registers, and waited for at once. */
#pragma unroll
            for (int i = 0; i < 2 * PAIRS; i++)
                asm volatile(""
                             : "+f"(own[i / 2][i % 2].delay_samples),
                               "+r"((unsigned &)own[i / 2][i % 2].turn));
            const sparse_weights first = make_weights<CUBIC>(own[0]);
            if (!FOLLOWS)
                await_segments();
            add_step(first, my_rows[0]);
            if (!FOLLOWS)
                copy_segments(next, buffer ^ 1);
            load_terms(next);
            const unsigned later = waiting & (waiting - 1);
            prefetch(shared.plans[__ffs(later & (later - 1))]);
            add_step(make_weights<CUBIC>(own[1]), my_rows[1]);
#pragma unroll
            for (int pair = 0; pair < PAIRS; pair++)
#pragma unroll 1
                for (unsigned step = 1; step < n_steps[pair]; step++) {
                    for (entry &term : own[pair])
                        term.delay_samples -= STEP_SAMPLES;
                    add_step(make_weights<CUBIC>(own[pair]),
                             my_rows[pair] + step * STEP_SAMPLES * ROW_BYTES);
                }
        }
    }

    __device__ void add_patch(unsigned patch)
    {
        const tables &g = work.geometry;
        const unsigned n_across = (g.receive.n_live[patch] + BUNDLE_LEGS - 1) / BUNDLE_LEGS;
        const unsigned n_bundles = g.transmit.n_live[patch] * n_across;
        if (threadIdx.x < sizeof(bundle_plan) / sizeof(int))
            ((int *)shared.plans)[threadIdx.x] = 0;
        for (unsigned first = 0; first < n_bundles; first += WARP)
            for (int part = 0, goes_on = true; goes_on; part++) {
                constexpr int EACH = WARP / PATCH_TILES;
                const unsigned mine = threadIdx.x / WARP * EACH;
                lane_reading seen[EACH];
#pragma unroll
                for (int i = 0; i < EACH; i++) {
                    const unsigned bundle = min(first + mine + i, n_bundles - 1);
                    seen[i] = look_up(g, patch * g.transmit.n_rows + bundle / n_across,
                                      patch * g.receive.n_rows + bundle % n_across * BUNDLE_LEGS,
                                      first + mine + i < n_bundles);
                }
                goes_on = false;
#pragma unroll
                for (int i = 0; i < EACH; i++)
                    goes_on |= plan_bundle<memory::SEGMENT_SAMPLES>(&shared.plans[1 + mine + i],
                                                                    work, seen[i], part);
                goes_on = __syncthreads_or(goes_on);
                const unsigned waiting =
                    __ballot_sync(ALL_LANES, shared.plans[1 + threadIdx.x % WARP].has_steps);
                if (OCTETS == 8 && sono_das::uniform(threadIdx.x >= PATCH_PIXELS / 2))
                    add_bundles<true>(waiting);
                else
                    add_bundles<false>(waiting);
                __syncthreads();
            }
    }

    __device__ void store(unsigned patch) const
    {
        float2 *out[SLICES];
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++)
            out[slice] = output_of(work, patch, threadIdx.x / WARP,
                                   slice * SLICE_PIXELS + threadIdx.x % WARP / 4);
        const auto frame_of = [&](int f) {
            return first_frame + f / 2 * OCTET + threadIdx.x % 4 * 2 + f % 2;
        };
        float scales[2 * OCTETS];
#pragma unroll
        for (int f = 0; f < 2 * OCTETS; f++)
            scales[f] = __ldg(work.frames.output_scales + min(frame_of(f), work.n_frames - 1));
        const auto write_all = [&](auto write) {
#pragma unroll
            for (int i = 0; i < 2 * OCTETS * SLICES; i++) {
                const int f = i / SLICES, slice = i % SLICES;
                const float *sum = &sums[f / 2][slice][f % 2];
                if (out[slice] && frame_of(f) < work.n_frames)
                    write(out[slice] + frame_of(f) * work.geometry.n_pixels,
                          float2{sum[0] * scales[f], sum[2] * scales[f]});
            }
        };
        if (work.of_remainders)
            write_all([](float2 *pixel, float2 value) { sono_das::add_atomically(pixel, value); });
        else
            write_all([](float2 *pixel, float2 value) { *pixel = value; });
    }
};

template <int OCTETS> constexpr unsigned N_RESIDENT = OCTETS == 4 ? 2 : 1;

template <int OCTETS, bool CUBIC>
__global__ void __launch_bounds__(PATCH_PIXELS, N_RESIDENT<OCTETS>)
    multiply_by_mma(const __grid_constant__ job work, unsigned n_chunks, unsigned last_block)
{
    extern __shared__ uint4 shared[];
    /* Deep patches go first: behind an f-number they have the most to do. */
    const unsigned block = last_block - blockIdx.x, patch = block / n_chunks;
    tile_sums<OCTETS, CUBIC> tile = {work, *(block_memory<OCTETS> *)shared,
                                     block % n_chunks * OCTETS * OCTET};
    tile.add_patch(patch);
    tile.store(patch);
}

/* One width of chunk. */
struct shape {
    unsigned n_frames, shared_bytes, n_resident;
    double wave_time; /* of that many blocks on each multiprocessor, as a share of the widest's */
    void (*kernel[2])(job, unsigned, unsigned); /* linear and cubic */
};

template <int OCTETS> constexpr shape shape_of(double wave_time)
{
    static_assert(sizeof(block_memory<OCTETS>) <= (99 / N_RESIDENT<OCTETS>) << 10);
    return {OCTETS * OCTET,
            sizeof(block_memory<OCTETS>),
            N_RESIDENT<OCTETS>,
            wave_time,
            {multiply_by_mma<OCTETS, false>, multiply_by_mma<OCTETS, true>}};
}

const shape shapes[] = {shape_of<4>(1.2), shape_of<6>(0.82), shape_of<8>(1)};

sono_status choose_shape(const shape **out, const job &work, sono_error *err)
{
    int device, n_multiprocessors;
    SONO_CUDA(cudaGetDevice(&device));
    SONO_CUDA(cudaDeviceGetAttribute(&n_multiprocessors, cudaDevAttrMultiProcessorCount, device));
    const auto time_of = [&](const shape &s) {
        const size_t n_blocks = work.geometry.n_patches * sono_ceil_div(work.n_frames, s.n_frames);
        const size_t n_each = sono_ceil_div(n_blocks, n_multiprocessors);
        return s.wave_time * (double)n_each / s.n_resident;
    };
    *out = shapes;
    for (const shape &s : shapes)
        if (time_of(s) < time_of(**out))
            *out = &s;
    return SONO_OK;
}

} // namespace

sono_status mma_prepare(const job &work, sono_error *err)
{
    for (const shape &s : shapes)
        SONO_CUDA(cudaFuncSetAttribute(s.kernel[work.geometry.reach],
                                       cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       (int)s.shared_bytes));
    return SONO_OK;
}

sono_status mma_multiply(const job &work, sono_stream stream, sono_error *err)
{
    const shape *by;
    SONO_TRY(choose_shape(&by, work, err));
    const tables &g = work.geometry;
    const unsigned n_chunks = (unsigned)sono_ceil_div(work.n_frames, by->n_frames);
    const unsigned n_blocks = (unsigned)g.n_patches * n_chunks;
    const double block_terms = (double)work.frames.n_traces * PATCH_PIXELS * by->n_frames;
    return sono_in_pieces(
        "multiply_by_mma", n_blocks, block_terms * SONO_STAGED_TERM_CYCLES, stream, err,
        [&](unsigned first, unsigned count) {
            by->kernel[g.reach]<<<count, PATCH_PIXELS, by->shared_bytes, stream>>>(
                work, n_chunks, n_blocks - 1 - first);
        });
}

} // namespace das_tensor
