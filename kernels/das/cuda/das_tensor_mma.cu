/* multiply_by_mma: the products of das_tensor.cuh by sparse warp-level mma, for sm_80 and later.
 * Method:  a pixel reads at most four neighbouring samples, so never both of two that are four
 *          apart. With the parts of those two side by side, two weights in any four are zero, and
 *          one sparse product takes a step of two traces for the price of a dense step of one.
 * Layout:  planar packed frames. A segment of a patch's window lies in shared memory as
 *          [octet][re, im][sample][frame], and a longer window takes several segments. Complex64
 *          [frame][pixel] out.
 * Threads: a block for each patch and 32 to 64 frames, and a warp for each tile. The block plans 32
 *          bundles at a time, and then copies each while it multiplies the one before.
 * Bound:   the tensor cores, at 16 multiply-adds for each sum and step. */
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
constexpr unsigned ROW_BYTES = OCTET * sizeof(half);

/* What a tile does with a segment. Both traces of a pair have the same number of steps. */
struct alignas(8) cue {
    float delay_samples; /* added to a pixel's entries, its delay from the first step */
    uint16_t skip;       /* samples before that step */
    uint16_t n_steps;
};

struct alignas(16) segment {
    size_t first_item;         /* in the packed frames, for octet 0 */
    int n_samples, n_recorded; /* the rest are zeros */
};

struct bundle_plan {
    segment segments[BUNDLE_LEGS];
    cue cues[PATCH_TILES][BUNDLE_LEGS];
    unsigned transmit_row, receive_row;
    bool has_steps;
};

/* It fits in 99 KB, and twice over with four octets. The two spare rows of a plane put the eight
 * rows that are read together on different banks. */
template <int OCTETS> struct block_memory {
    static constexpr int SEGMENT_SAMPLES = OCTETS == 4 ? 32 : OCTETS == 6 ? 56 : 40;
    static constexpr unsigned PLANE_BYTES = (SEGMENT_SAMPLES + 2) * ROW_BYTES;
    static constexpr unsigned SEGMENT_BYTES = 2 * OCTETS * PLANE_BYTES;
    bundle_plan plans[WARP];
    alignas(ROW_BYTES) char buffers[2][BUNDLE_LEGS][SEGMENT_BYTES];
};

/* A warp plans one part of a bundle's windows, with a lane for each trace and tile. It returns
 * whether this lane's window goes on into the next part. */
template <int SEGMENT_SAMPLES>
__device__ bool plan_bundle(bundle_plan *out, const job &work, unsigned a, unsigned b, int part,
                            bool exists)
{
    const tables &g = work.geometry;
    const int lane = threadIdx.x % WARP, tile = lane % PATCH_TILES, leg = lane / PATCH_TILES;
    const span a_span = g.transmit.spans[(size_t)a * PATCH_TILES + tile];
    const span b_span = g.receive.spans[(size_t)b * PATCH_TILES + lane];
    const int receiver = g.receive.legs[b + leg];
    const int recorded = g.trace_of[g.transmit.legs[a] * g.n_receivers + max(receiver, 0)];
    const int trace = exists && receiver >= 0 ? recorded : -1;
    const window w = window_of(a_span, b_span, g.reach, g.record);
    const bool reads = trace >= 0 && w.first <= w.last;

    int start = reads ? w.first : g.record.last;
    for (int other = 1; other < PATCH_TILES; other *= 2)
        start = min(start, __shfl_xor_sync(ALL_LANES, start, other));
    start += part * SEGMENT_SAMPLES;
    const int first = max(w.first - start, 0), last = min(w.last - start, SEGMENT_SAMPLES - 1);
    const bool live = reads && first <= last;
    int n_steps = live ? (last - first) / STEP_SAMPLES + 1 : 0;
    n_steps = max(n_steps, __shfl_xor_sync(ALL_LANES, n_steps, PATCH_TILES));
    /* Steps that would run off the segment's end start earlier instead. */
    const int skip = live ? min(first, SEGMENT_SAMPLES - n_steps * STEP_SAMPLES) : 0;
    out->cues[tile][leg] = {live ? delay_from(start + skip, a_span, b_span) : INFINITY,
                            (uint16_t)skip, (uint16_t)n_steps};

    int n_samples = skip + n_steps * STEP_SAMPLES;
    for (int other = 1; other < PATCH_TILES; other *= 2)
        n_samples = max(n_samples, __shfl_xor_sync(ALL_LANES, n_samples, other));
    const size_t trace_items = (size_t)2 * work.frames.n_octets * work.frames.pitch_samples;
    if (tile == 0)
        out->segments[leg] = {max(trace, 0) * trace_items + (start - g.record.first), n_samples,
                              trace < 0 ? 0 : g.record.last + 1 - start};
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

template <int OCTETS, bool CUBIC> struct tile_sums {
    using memory = block_memory<OCTETS>;
    const job &work;
    memory &shared;
    unsigned first_frame;
    float sums[OCTETS][SLICES][4] = {};
    lane_terms sent, heard[PAIRS]; /* of the bundle that is being fetched */

    /* Two warps copy each segment. Planes past the last repeat it, and their sums are not stored.
     */
    __device__ void copy_segments(const bundle_plan &plan, int buffer) const
    {
        constexpr int THREADS = PATCH_PIXELS / BUNDLE_LEGS, PLANES = 4, RUN = THREADS / PLANES;
        const packed_frames &frames = work.frames;
        const unsigned leg = threadIdx.x / THREADS, plane = threadIdx.x % THREADS / RUN;
        const segment s = plan.segments[leg];
        const uint4 *halves = work.of_remainders ? frames.remainders : frames.data;
        const unsigned to =
            sono_das::shared_address(shared.buffers[buffer][leg]) + plane * memory::PLANE_BYTES;
#pragma unroll 1
        for (int i = threadIdx.x % RUN; i < s.n_samples; i += RUN) {
            const uint4 *from = halves + (i < s.n_recorded ? s.first_item + i : 0);
#pragma unroll
            for (int later = 0; later < 2 * OCTETS; later += PLANES) {
                const unsigned source =
                    min(2 * first_frame / OCTET + plane + later, 2 * frames.n_octets - 1);
#if __CUDA_ARCH__ >= 800
                asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                             :
                             : "r"(to + later * memory::PLANE_BYTES + i * ROW_BYTES),
                               "l"(from + (size_t)source * frames.pitch_samples),
                               "r"(i < s.n_recorded ? ROW_BYTES : 0)
                             : "memory");
#endif
            }
        }
        __pipeline_commit();
    }

    __device__ void fetch(const bundle_plan &plan, int buffer)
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
        copy_segments(plan, buffer);
    }

    __device__ void add_step(const lane_terms &own, unsigned my_row)
    {
        const sparse_weights w = make_weights<CUBIC>(own);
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
     * which are in the order [trace][sample 0 to 3][that one, or four later][re, im]. */
    __device__ void add_bundles(unsigned waiting)
    {
        const unsigned lane = threadIdx.x % WARP, tile = threadIdx.x / WARP;
        const unsigned my_column = lane / 16 * memory::SEGMENT_BYTES +
                                   lane % 2 * memory::PLANE_BYTES +
                                   (lane / 4 % 4 + lane / 2 % 2 * 4) * ROW_BYTES;
        if (waiting)
            fetch(shared.plans[__ffs(waiting) - 1], 0);
        for (int buffer = 0; waiting; buffer ^= 1) {
            const cue *cues = shared.plans[__ffs(waiting) - 1].cues[tile];
            lane_terms own[PAIRS];
            cue read[PAIRS];
#pragma unroll
            for (int pair = 0; pair < PAIRS; pair++) {
                const float delay = cues[2 * pair + lane % 2].delay_samples;
                read[pair] = cues[2 * pair + lane / 16];
#pragma unroll
                for (int i = 0; i < 2; i++)
                    own[pair][i] = {
                        delay + sent[i].delay_samples + heard[pair][i].delay_samples,
                        product(heard[pair][i].turn, sent[i].turn, quarter_turn(sent[i].turn))};
            }
            __pipeline_wait_prior(0);
            __syncthreads();
            if (waiting &= waiting - 1)
                fetch(shared.plans[__ffs(waiting) - 1], buffer ^ 1);
#pragma unroll
            for (int pair = 0; pair < PAIRS; pair++) {
                unsigned my_row = sono_das::shared_address(shared.buffers[buffer][2 * pair]) +
                                  my_column + read[pair].skip * ROW_BYTES;
#pragma unroll 1
                for (int n = sono_das::uniform(read[pair].n_steps); n; n--) {
                    add_step(own[pair], my_row);
                    my_row += STEP_SAMPLES * ROW_BYTES;
                    for (entry &term : own[pair])
                        term.delay_samples -= STEP_SAMPLES;
                }
            }
        }
    }

    __device__ void add_patch(unsigned patch)
    {
        const tables &g = work.geometry;
        const unsigned n_across = (g.receive.n_live[patch] + BUNDLE_LEGS - 1) / BUNDLE_LEGS;
        const unsigned n_bundles = g.transmit.n_live[patch] * n_across;
        for (unsigned first = 0; first < n_bundles; first += WARP)
            for (int part = 0, goes_on = true; goes_on; part++) {
                goes_on = false;
#pragma unroll
                for (unsigned i = 0; i < WARP; i += PATCH_TILES) {
                    const unsigned place = i + threadIdx.x / WARP;
                    const unsigned bundle = min(first + place, n_bundles - 1);
                    goes_on |= plan_bundle<memory::SEGMENT_SAMPLES>(
                        &shared.plans[place], work, patch * g.transmit.n_rows + bundle / n_across,
                        patch * g.receive.n_rows + bundle % n_across * BUNDLE_LEGS, part,
                        first + place < n_bundles);
                }
                goes_on = __syncthreads_or(goes_on);
                add_bundles(__ballot_sync(ALL_LANES, shared.plans[threadIdx.x % WARP].has_steps));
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
#pragma unroll
        for (int f = 0; f < 2 * OCTETS; f++) {
            const unsigned frame = first_frame + f / 2 * OCTET + threadIdx.x % 4 * 2 + f % 2;
            const float scale = __ldg(work.frames.output_scales + min(frame, work.n_frames - 1));
#pragma unroll
            for (int slice = 0; slice < SLICES; slice++) {
                if (!out[slice] || frame >= work.n_frames)
                    continue;
                const float *sum = &sums[f / 2][slice][f % 2];
                float2 *pixel = out[slice] + frame * work.geometry.n_pixels;
                if (work.of_remainders)
                    sono_das::add_atomically(pixel, {sum[0] * scale, sum[2] * scale});
                else
                    *pixel = {sum[0] * scale, sum[2] * scale};
            }
        }
    }
};

template <int OCTETS, bool CUBIC>
__global__ void __launch_bounds__(PATCH_PIXELS, OCTETS == 4 ? 2 : 1)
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
    unsigned n_frames, shared_bytes;
    void (*kernel[2])(job, unsigned, unsigned); /* linear and cubic */
};

template <int OCTETS> constexpr shape shape_of()
{
    static_assert(sizeof(block_memory<OCTETS>) <= (OCTETS == 4 ? 49 : 99) << 10);
    return {OCTETS * OCTET,
            sizeof(block_memory<OCTETS>),
            {multiply_by_mma<OCTETS, false>, multiply_by_mma<OCTETS, true>}};
}

const shape shapes[] = {shape_of<4>(), shape_of<6>(), shape_of<8>()};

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
    const shape *by = shapes;
    while (by->n_frames * sono_ceil_div(work.n_frames, 64) < work.n_frames)
        by++;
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
