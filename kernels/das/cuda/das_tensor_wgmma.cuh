/* multiply_by_wgmma: the products of das_tensor.cuh by wgmma, fed by the copy engine, for sm_90a.
 * Layout:  planar packed frames. A patch's window of a trace lies in shared memory as
 *          [octet][re, im][sample][frame], unswizzled, so that a tile's operand may start at any
 *          sample; complex64 [frame][pixel] or partial images out. For sparse products the samples
 *          are in runs. A bundle's windows are only as long as it needs.
 * Threads: a block for each multiprocessor, taking one task after another. Four warps take turns
 *          to fill a ring of slots, each slot with a bundle of four traces, their legs' entries
 *          and each tile's cues. Teams of four warps empty them: a team owns two or four tiles,
 *          makes their weights in registers, and multiplies while it makes the next.
 * Bound:   from 64 frames up the tensor cores, at 32 multiply-adds for each sum and step, or for
 *          sparse products shared memory, which is busy about 70% of the time. With fewer frames,
 *          issue: 17 to 22 instructions a product. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_TENSOR_WGMMA_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_TENSOR_WGMMA_CUH

#include "kernels/das/cuda/das_tensor_ring.cuh"

namespace das_tensor
{

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
template <class T> struct pair {
    T of[2];
};

/* In one load, which stays where it is written. */
template <class T> __device__ static pair<T> load_pair(unsigned address)
{
    uint4 bits;
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
                 : "r"(address)
                 : "memory");
    return reinterpret_cast<const pair<T> &>(bits);
}

/* The transmit leg at a thread's pixel. The delay counts from the sample of the thread's first
 * column, or for sparse weights from sparse_middle(). */
struct sending {
    float delay_samples;
    half2 turn, j_turn;
};

/* A thread's part of a step's weights: two rows, by two samples' real and imaginary columns. */
template <bool IS_CUBIC>
__device__ static void make_weights(unsigned (&a)[4], const sending &sent, entry heard, cue step)
{
    const float u = sent.delay_samples + step.delay_samples + heard.delay_samples;
    const half2 share = shares<IS_CUBIC>(u, u - 1), w = product(heard.turn, sent.turn, sent.j_turn);
    a[0] = a[3] = bits_of(share * __low2half2(w));
    a[1] = bits_of(share * __high2half2(w));
    a[2] = a[1] ^ 0x80008000;
    for (unsigned &part : a)
        pin(part);
}

/* Of each run, a thread has the two even samples or the two odd ones. This lies between them, in
 * its first run. */
__device__ static float sparse_middle()
{
    return threadIdx.x % 4 / 2 * SPARSE_RUN + threadIdx.x % 2 + 1;
}

/* A thread's part of a sparse step: two rows, by the real and imaginary parts of one sample in each
 * of two runs. A pixel reads one even sample and one odd one; this returns which they are. Every
 * run has that choice, and in the runs that are not the pixel's the shares come out as zero.
 * `rounder` is sparse_middle(), plus what leaves a float no bits for a fraction. */
__device__ static unsigned make_sparse_weights(unsigned (&a)[4], const sending &sent, entry heard,
                                               cue step, float rounder)
{
    /* A byte for each place of the earlier sample: 8 stands for a pair's first, and D for its
     * second. */
    constexpr unsigned CHOICES = 0xD8DD8D88;
    const float u = sent.delay_samples + step.delay_samples + heard.delay_samples;
    unsigned places;
    asm("prmt.b32.rc8 %0, %1, 0, %2;"
        : "=r"(places)
        : "r"(CHOICES), "r"(__float_as_uint(__fadd_rd(u, rounder))));
    const half2 one = __float2half2_rn(1);
    const half2 from_samples = __habs2(__floats2half2_rn(u, u - 2 * SPARSE_RUN)) - one;
    const half2 share = __hsub2_sat(one, __habs2(from_samples));
    const half2 w = product(heard.turn, sent.turn, sent.j_turn);
    a[0] = bits_of(__low2half2(share) * conjugate(w));
    a[1] = bits_of(__low2half2(share) * swap_parts(w));
    a[2] = bits_of(__high2half2(share) * conjugate(w));
    a[3] = bits_of(__high2half2(share) * swap_parts(w));
    for (unsigned &part : a)
        pin(part);
    pin(places);
    return places;
}

/* Each thread frees a slot that it and its products have finished with; 0 is none. */
__device__ static void release(unsigned *emptied)
{
    if (*emptied)
        barrier_arrive(*emptied);
    *emptied = 0;
}

/* What two products need. */
struct operands {
    pair<entry> heard;
    pair<cue> step;
};

__device__ static operands load_operands(unsigned entries, unsigned cues, int leg, int tile)
{
    return {load_pair<entry>(entries + (leg * PATCH_PIXELS + entry_index(tile, 0)) * sizeof(entry)),
            load_pair<cue>(cues + (leg * PATCH_TILES + tile) * sizeof(cue))};
}

/* Starts one step of a bundle for a team's tiles, two products at a time, while PENDING such pairs
 * are still under way. The slot before is released as soon as its last products have ended. */
template <int FRAMES, int TILES, int PENDING, weighting BY>
__device__ static void add_step(float (&sums)[TILES][FRAMES / 2], const sending (&sent)[TILES],
                                const operands &of_first, unsigned entries, unsigned cues,
                                unsigned octet_stride, float rounder, unsigned *slot_before)
{
#pragma unroll
    for (int first = 0; first < BUNDLE_LEGS * TILES; first += 2) {
        const int leg = first / TILES, tile = first % TILES;
        const auto [heard, step] = first ? load_operands(entries, cues, leg, tile) : of_first;
        products_wait<PENDING>();
        if (first == 2 * PENDING)
            release(slot_before);
        unsigned a[2][4], places[2];
#pragma unroll
        for (int i = 0; i < 2; i++)
            if constexpr (BY == SPARSE)
                places[i] =
                    make_sparse_weights(a[i], sent[tile + i], heard.of[i], step.of[i], rounder);
            else
                make_weights<BY == CUBIC>(a[i], sent[tile + i], heard.of[i], step.of[i]);
        products_begin();
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const uint64_t b = (uint64_t)octet_stride << 32 | step.of[i].operand;
            if constexpr (BY == SPARSE)
                add_sparse_product<FRAMES>(sums[tile + i], a[i], places[i], b);
            else
                add_product<FRAMES>(sums[tile + i], a[i], b);
        }
        products_commit();
    }
}

template <int TILES, weighting BY>
__device__ static void load_transmit(sending (&sent)[TILES], unsigned entries)
{
    const float first_column = BY == SPARSE ? sparse_middle() : threadIdx.x % 4 * 2;
#pragma unroll
    for (int tile = 0; tile < TILES; tile++) {
        const entry e =
            load_pair<entry>(entries + entry_index(tile & ~1, 0) * sizeof(entry)).of[tile % 2];
        sent[tile] = {e.delay_samples - first_column, e.turn, quarter_turn(e.turn)};
    }
}

template <int FRAMES, int TILES, int PENDING, weighting BY>
__device__ static void add_task(float (&sums)[TILES][FRAMES / 2], cursor *at, const ring &slots,
                                int first_tile)
{
    const unsigned my_bytes =
        kept(entry_index(first_tile, threadIdx.x % TEAM_THREADS / 4) * (unsigned)sizeof(entry));
    const float rounder = BY == SPARSE ? kept(sparse_middle() + 0x1.8p23f) : 0;
    unsigned slot_before = 0;
    sending sent[TILES] = {};
    orders told;
    do {
        barrier_wait(at->filled(), at->lap);
        const unsigned entries = at->entries() + my_bytes;
        unsigned cues = at->cues() + first_tile * sizeof(cue);
        const unsigned own_bits = *shared_at<unsigned>(at->orders_of(first_tile));
        operands of_first = load_operands(entries, cues, 0, 0); /* while the orders arrive */
        const unsigned bits = common(own_bits);
        told = reinterpret_cast<const orders &>(bits);
        if (told.has_transmit)
            load_transmit<TILES, BY>(sent, at->transmit() + my_bytes);
        if (told.n_steps == 0) {
            products_wait<0>();
            release(&slot_before);
        } else {
#pragma unroll 1
            for (int n_left = told.n_steps;;) {
                add_step<FRAMES, TILES, PENDING, BY>(sums, sent, of_first, entries, cues,
                                                     2 * told.width_samples, rounder, &slot_before);
                if (--n_left == 0)
                    break;
                cues += STEP_CUES_BYTES;
                of_first = load_operands(entries, cues, 0, 0);
            }
        }
        slot_before = at->emptied();
        at->advance(1, slots);
    } while (!told.ends_task);
    products_wait<0>();
    release(&slot_before);
    for (auto &of_tile : sums)
        for (float &sum : of_tile)
            pin(sum);
}

/* One of the two frames that a thread has of an octet. */
__device__ static float2 sum_of(const float *sums, int octet, int frame)
{
    return {sums[4 * octet + frame], sums[4 * octet + 2 + frame]};
}

__device__ static void store_piece(const partial_images &to, size_t piece,
                                   const float2 (&z)[PIECE_FRAMES])
{
    const auto half_of = [&](int f) { return bits_of(__float22half2_rn(z[f])); };
    if (to.are_floats) {
        __stcg((float4 *)to.data + 2 * piece, {z[0].x, z[0].y, z[1].x, z[1].y});
        __stcg((float4 *)to.data + 2 * piece + 1, {z[2].x, z[2].y, z[3].x, z[3].y});
    } else {
        __stcg(to.data + piece, {half_of(0), half_of(1), half_of(2), half_of(3)});
    }
}

template <int FRAMES, int TILES>
__device__ static void write_partial(const job &work, const float (&sums)[TILES][FRAMES / 2],
                                     const task &now, int first_tile)
{
    const partial_images &to = work.partial;
    const size_t run_pieces = work.geometry.n_patches * (PATCH_PIXELS * RUN_PIECES);
    size_t piece = now.chunk * (FRAMES / RUN_FRAMES) * run_pieces +
                   ((size_t)now.patch * PATCH_TILES + first_tile) * TEAM_THREADS +
                   threadIdx.x % TEAM_THREADS;
#pragma unroll
    for (int run = 0; run < FRAMES / RUN_FRAMES; run++, piece += run_pieces) {
        if (now.chunk * FRAMES + run * RUN_FRAMES >= work.n_frames)
            return;
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) {
            float2 z[PIECE_FRAMES];
#pragma unroll
            for (int i = 0; i < PIECE_FRAMES; i++) {
                const float2 sum = sum_of(sums[tile], 2 * run + i / 2, i % 2);
                z[i] = {sum.x * to.scale, sum.y * to.scale};
            }
            store_piece(to, piece + tile * TEAM_THREADS, z);
        }
    }
}

/* Stores a team's sums or, if they are only a share, adds them. A thread holds two frames of each
 * octet, and each lane fetches the scales of one octet for those that hold the same frames. */
template <int FRAMES, int TILES>
__device__ static void write_tiles(const job &work, const float (&sums)[TILES][FRAMES / 2],
                                   const task &now, int first_tile, bool add)
{
    const unsigned lane = threadIdx.x % 32, first_frame = now.chunk * FRAMES + lane % 4 * 2;
    float2 *out[TILES];
#pragma unroll
    for (int tile = 0; tile < TILES; tile++)
        out[tile] = output_of(work, now.patch, first_tile + tile, threadIdx.x % TEAM_THREADS / 4);
    float2 scales[2] = {};
#pragma unroll
    for (int i = 0; 64 * i < FRAMES; i++) {
        const unsigned frame = now.chunk * FRAMES + 64 * i + 2 * lane;
        if (frame < work.n_frames)
            scales[i] = *(const float2 *)&work.frames.output_scales[frame];
    }
#pragma unroll
    for (int i = 0; i < FRAMES / 4; i++) {
        const int octet = i / 2;
        const unsigned frame = first_frame + octet * OCTET + i % 2;
        const float scale = __shfl_sync(
            ALL_LANES, i % 2 ? scales[octet / 8].y : scales[octet / 8].x, octet % 8 * 4 + lane % 4);
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) {
            const float2 sum = sum_of(sums[tile], octet, i % 2);
            const bool wanted = out[tile] && frame < work.n_frames;
            put(out[tile] + frame * work.geometry.n_pixels, {sum.x * scale, sum.y * scale},
                wanted && !add, wanted && add);
        }
    }
}

template <int FRAMES, int TEAMS, int TILES, int PENDING, weighting BY>
__device__ static void multiply(cursor at, const ring &slots, const job &work,
                                const bundle_list &list, const division &parts)
{
    const int team = common(threadIdx.x / TEAM_THREADS);
    task now;
    for (unsigned round = 0; deal(&now, list, parts, round); round++) {
        const int first_tile =
            (TEAMS * TILES < PATCH_TILES ? common(now.section) * TEAMS + team : team) * TILES;
        float sums[TILES][FRAMES / 2] = {};
        add_task<FRAMES, TILES, PENDING, BY>(sums, &at, slots, first_tile);
        await_earlier_kernels();
        if (!work.partial.data)
            write_tiles<FRAMES, TILES>(work, sums, now, first_tile,
                                       parts.n_shares > 1 || work.of_remainders);
        else
            write_partial<FRAMES, TILES>(work, sums, now, first_tile);
    }
}

#define LAUNCH_BOUNDS(TEAMS) __launch_bounds__((TEAMS + 1) * TEAM_THREADS, 1)
#else
/* By this limit the host tells that the device was given no Hopper code. */
#define LAUNCH_BOUNDS(TEAMS) __launch_bounds__(32)
#endif

template <int FRAMES, int TEAMS, int TILES, int PENDING, weighting BY>
__global__ static void LAUNCH_BOUNDS(TEAMS)
    multiply_by_wgmma(const __grid_constant__ frame_maps maps, const __grid_constant__ job work,
                      const bundle_list list, const ring slots, const division parts)
{
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    extern __shared__ slot_head first_slot[];
    const cursor start(common(shared_address(first_slot)), slots);
    if (threadIdx.x < slots.n_slots) {
        cursor mine = start;
        mine.advance(threadIdx.x, slots);
        barrier_init(mine.filled(), 1);
        barrier_init(mine.emptied(), TEAMS * TEAM_THREADS);
        publish_barriers();
    }
    __syncthreads();
    if (common(threadIdx.x / TEAM_THREADS) == TEAMS) {
        lower_registers<TEAMS == 4 ? 32 : 40>();
        fill<FRAMES, TILES, BY>(start, slots, work, list, parts, maps);
    } else {
        raise_registers<TEAMS == 4 ? 112 : 232>();
        multiply<FRAMES, TEAMS, TILES, PENDING, BY>(start, slots, work, list, parts);
    }
#endif
}

} // namespace das_tensor

#endif
