/* multiply_by_wgmma: the products of das_tensor.cuh by wgmma, fed by the copy engine, for sm_90a.
 * Layout:  planar packed frames. A patch's window of a trace lies in shared memory as
 *          [octet][re, im][sample][frame], unswizzled, so that a tile's operand may start at any
 *          sample; complex64 [frame][pixel] out. For sparse products the samples are in runs, and a
 *          bundle's windows are only as long as it needs.
 * Threads: a block for each multiprocessor, taking one task after another. Four warps take turns
 *          to fill a ring of slots, each slot with a bundle of four traces, their receive entries
 *          and each tile's cues. Teams of four warps empty them: a team owns two or four tiles,
 *          makes their weights in registers, and multiplies while it makes the next.
 * Bound:   from 64 frames up the tensor cores, at 32 multiply-adds for each sum and step, and L2
 *          where windows are long. With fewer frames, issue: about 23 instructions a product. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_TENSOR_WGMMA_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_TENSOR_WGMMA_CUH

#include "kernels/das/cuda/das_tensor.cuh"
#include "kernels/das/cuda/das_tensor_hopper.cuh"

namespace das_tensor
{

constexpr int TEAM_THREADS = 128;
constexpr unsigned SAMPLE_BYTES = OCTET * sizeof(half); /* also the unit of a wgmma descriptor */

enum weighting { LINEAR, CUBIC, SPARSE /* linear */ };

constexpr int MAX_WIDTH_SAMPLES = 128; /* a box is at most 256 elements wide */
constexpr int WIDTH_UNIT = 8;

/* The packed frames, with a window as the box: the widest, or if sparse each multiple of the unit.
 */
struct frame_maps {
    CUtensorMap by_width[MAX_WIDTH_SAMPLES / WIDTH_UNIT];
};

/* What a tile needs for one step of one trace. */
struct alignas(8) cue {
    float delay_samples; /* added to a pixel's entries, its delay from the step's first sample */
    unsigned operand;    /* the low half of the wgmma descriptor */
};

/* A slot starts with this. Then come cues [step][leg][tile], and a window for each leg. */
struct alignas(128) slot_head {
    uint64_t filled, emptied; /* barriers */
    int n_steps, width_samples;
    alignas(128) entry entries[BUNDLE_LEGS][PATCH_PIXELS];
};

constexpr unsigned STEP_CUES_BYTES = BUNDLE_LEGS * PATCH_TILES * sizeof(cue);

struct ring {
    int n_slots, width_samples;
    unsigned windows_offset, window_bytes, slot_bytes;
};

/* The work is cut into tasks: a section of a patch's tiles, a chunk of frames and a share of the
 * receivers. */
struct division {
    unsigned n_sections, n_chunks, n_shares, n_tasks;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
using namespace hopper;

constexpr int N_FILLERS = TEAM_THREADS / 32;

/* The value, from a source that the assembler cannot recompute in an inner loop. */
template <class T> __device__ static T kept(T value)
{
    return __shfl_xor_sync(ALL_LANES, value, 0);
}

/* The same for a value that the lanes have in common, which can then live in a uniform register. */
template <class T> __device__ static T common(T value) { return __shfl_sync(ALL_LANES, value, 0); }

/* A place in the ring. */
struct cursor {
    unsigned slot, end; /* addresses */
    unsigned lap;       /* its parity */

    __device__ cursor(unsigned first_slot, const ring &slots)
        : slot(first_slot), end(first_slot + slots.n_slots * slots.slot_bytes), lap(0)
    {
    }

    __device__ void advance(int by, const ring &slots)
    {
        slot += by * slots.slot_bytes;
        if (slot >= end) {
            slot -= slots.n_slots * slots.slot_bytes;
            lap ^= 1;
        }
    }

    __device__ unsigned filled() const { return slot + offsetof(slot_head, filled); }
    __device__ unsigned emptied() const { return slot + offsetof(slot_head, emptied); }
    __device__ unsigned n_steps() const { return slot + offsetof(slot_head, n_steps); }
    __device__ unsigned entries() const { return slot + offsetof(slot_head, entries); }
    __device__ unsigned cues() const { return slot + sizeof(slot_head); }
};

struct task {
    unsigned patch, section, chunk, share;
};

/* Behind an f-number the work grows with depth, so the blocks are dealt tasks from the deepest up,
 * in turn forwards and backwards. False when this block has no more. */
__device__ static bool deal(task *out, const division &parts, unsigned round)
{
    const unsigned dealt =
        round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    const unsigned index = parts.n_tasks - 1 - dealt;
    const unsigned chunks = index / parts.n_sections, shares = chunks / parts.n_chunks;
    *out = {shares / parts.n_shares, index % parts.n_sections, chunks % parts.n_chunks,
            shares % parts.n_shares};
    return dealt < parts.n_tasks;
}

/* A task's share of the bundles that a transmit needs. */
__device__ static window share_of(window bundles, unsigned share, const division &parts)
{
    const unsigned n = bundles.last - bundles.first + 1;
    return {bundles.first + (int)(n * share / parts.n_shares),
            bundles.first + (int)(n * (share + 1) / parts.n_shares) - 1};
}

/* What a filling lane knows of its tile, in its trace of a bundle. */
struct reading {
    int trace, n_steps, width_samples;
    int start; /* the first sample of the patch's window, in the packed trace */
    int skip;  /* from there to the tile's first step */
    float delay_samples;
};

/* a and b are rows of the transmit and receive tables. */
template <weighting BY>
__device__ static reading plan_reading(const tables &g, unsigned a, unsigned b, int width_samples)
{
    const int lane = threadIdx.x % 32;
    const span a_span = g.transmit.spans[(size_t)a * PATCH_TILES + lane % PATCH_TILES];
    const span b_span = g.receive.spans[(size_t)b * PATCH_TILES + lane];
    const int transmit = g.transmit.legs[a], receiver = g.receive.legs[b + lane / PATCH_TILES];
    window w = window_of(a_span, b_span, g.reach, g.record);

    constexpr int STEP = BY == SPARSE ? SPARSE_STEP_SAMPLES : STEP_SAMPLES;
    reading r;
    r.trace = receiver < 0 ? -1 : g.trace_of[transmit * g.n_receivers + receiver];
    const bool live = r.trace >= 0 && w.first <= w.last;
    if (BY == SPARSE)
        w.first -= (w.first - g.record.first) & (SPARSE_RUN - 1);
    r.n_steps = __reduce_max_sync(ALL_LANES, live ? (w.last - w.first) / STEP : 0) + 1;
    int first = live ? w.first : g.record.last;
    for (int other = 1; other < PATCH_TILES; other *= 2)
        first = min(first, __shfl_xor_sync(ALL_LANES, first, other));
    r.start = first - g.record.first;
    r.width_samples = width_samples;
    if (BY == SPARSE) {
        const int last = __reduce_max_sync(ALL_LANES, live ? w.last - first : 0);
        r.width_samples = max((last + WIDTH_UNIT) & -WIDTH_UNIT, r.n_steps * STEP);
    }
    /* Steps that would run off the window's end start earlier instead. */
    r.skip = live ? min(w.first - first, r.width_samples - r.n_steps * STEP) : 0;
    r.delay_samples = live ? delay_from(first + r.skip, a_span, b_span) : INFINITY;
    return r;
}

template <int FRAMES, weighting BY>
__device__ static void fill_slot(const cursor &at, const ring &slots, const reading &r,
                                 const entry *entries, const frame_maps &maps, unsigned n_octets,
                                 unsigned chunk)
{
    const int lane = threadIdx.x % 32;
    const unsigned windows = at.slot + slots.windows_offset;
    const unsigned mine = windows + lane / PATCH_TILES * slots.window_bytes;
    /* The descriptor's second field leads from eight columns to the next eight. */
    constexpr int STEP = BY == SPARSE ? SPARSE_STEP_SAMPLES : STEP_SAMPLES;
    constexpr int UNITS = BY == SPARSE ? 2 : 1; /* from one sample to the next */
    const unsigned operand = mine / SAMPLE_BYTES + UNITS * r.skip +
                             ((BY == SPARSE ? 2 * SPARSE_RUN : r.width_samples) << 16);
#pragma unroll 1
    for (int step = 0; step < r.n_steps; step++)
        *pointer_to<cue>(at.cues() + step * STEP_CUES_BYTES + lane * sizeof(cue)) = {
            r.delay_samples - step * STEP, operand + step * STEP * UNITS};
    if (lane == 0)
        *pointer_to<int2>(at.n_steps()) = {r.n_steps, r.width_samples};
    __syncwarp();

    const bool issues = elected();
    if (issues) {
        constexpr unsigned ENTRIES_BYTES = sizeof(slot_head::entries);
        barrier_expect(at.filled(),
                       ENTRIES_BYTES + BUNDLE_LEGS * r.width_samples * FRAMES * sizeof(half2));
        copy_bytes(at.entries(), entries, ENTRIES_BYTES, at.filled());
    }
#pragma unroll
    for (int leg = 0; leg < BUNDLE_LEGS; leg++) {
        const int start = __shfl_sync(ALL_LANES, r.start, leg * PATCH_TILES);
        const int trace = __shfl_sync(ALL_LANES, r.trace, leg * PATCH_TILES);
        const unsigned to = windows + leg * slots.window_bytes;
        if (issues && BY != SPARSE)
            copy_box(to, maps.by_width, 2 * start, chunk * (2 * FRAMES / OCTET), trace,
                     at.filled());
        /* Octets past the last are another trace's, and their sums are not stored. */
        if (issues && BY == SPARSE)
            copy_box(to, maps.by_width + r.width_samples / WIDTH_UNIT - 1, 0,
                     (unsigned)start / SPARSE_RUN,
                     trace < 0 ? -FRAMES : int(trace * n_octets + chunk * (FRAMES / OCTET)),
                     at.filled());
    }
}

/* A filler may be no more than a lap ahead, so a short ring leaves some of them idle. */
template <int FRAMES, weighting BY>
__device__ static void fill(cursor at, const ring &slots, const job &work, const division &parts,
                            const frame_maps &maps)
{
    const tables &g = work.geometry;
    const int n_fillers = min(N_FILLERS, slots.n_slots);
    int n_ahead = common(threadIdx.x / 32 % N_FILLERS); /* bundles before this filler's next */
    if (n_ahead >= n_fillers)
        return;
    at.advance(n_ahead, slots);
    task now;
    for (unsigned round = 0; deal(&now, parts, round); round++) {
        const unsigned first_row = now.patch * g.transmit.n_rows;
        const unsigned end_row = first_row + common(g.transmit.n_live[now.patch]);
        for (unsigned a = first_row; a < end_row; a++) {
            const window bundles = share_of(g.bundles[a], now.share, parts);
            const int end = common(bundles.last + 1);
            int bundle = common(bundles.first) + n_ahead;
            for (; bundle < end; bundle += n_fillers, at.advance(n_fillers, slots)) {
                const unsigned b = now.patch * g.receive.n_rows + bundle * BUNDLE_LEGS;
                const reading r = plan_reading<BY>(g, a, b, slots.width_samples);
                await_earlier_kernels();
                barrier_wait(at.emptied(), at.lap ^ 1);
                fill_slot<FRAMES, BY>(at, slots, r, g.receive.entries + (size_t)b * PATCH_PIXELS,
                                      maps, work.frames.n_octets, now.chunk);
            }
            n_ahead = bundle - end;
        }
    }
}

template <class T> struct pair {
    T of[2];
};

/* In one load. */
template <class T> __device__ static pair<T> load_pair(unsigned address)
{
    const uint4 bits = *pointer_to<uint4>(address);
    return reinterpret_cast<const pair<T> &>(bits);
}

/* The transmit leg at a thread's pixel. For dense products the delay counts from the thread's first
 * column. For sparse ones, a thread with imaginary columns has the turn times j. */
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

/* A thread's part of a sparse step: two rows, by two of the four samples in each of two runs.
 * Returns which two. Every run has the pair that holds the pixel's own samples, and in the others
 * their shares come out as zero. `middle` is that of the thread's first run. */
__device__ static unsigned make_sparse_weights(unsigned (&a)[4], const sending &sent, entry heard,
                                               cue step, float middle)
{
    /* By the place of the earlier sample, the pairs are 0 1, 1 2, 2 3 and 0 3. Their distances from
     * the middle of a run are halves whose low bytes are zero. */
    constexpr unsigned PAIRS = 0xCCEE9944, FIRSTS = 0xBE38B8BE, SECONDS = 0x3E3E38B8;
    const float u = sent.delay_samples + step.delay_samples + heard.delay_samples;
    const unsigned whole = __float_as_uint(__fadd_rd(u, 0x1.8p23f));
    unsigned places, distances;
    asm("prmt.b32.rc8 %0, %1, 0, %2;" : "=r"(places) : "r"(PAIRS), "r"(whole));
    asm("prmt.b32 %0, %1, %2, %3;"
        : "=r"(distances)
        : "r"(FIRSTS), "r"(SECONDS), "r"(whole % SPARSE_RUN * 0x1010 + 0x4F0F));
    const half2 from_middles = __floats2half2_rn(u - middle, u - middle - 2 * SPARSE_RUN);
    const half2 w = product(heard.turn, sent.turn, sent.j_turn);
#pragma unroll
    for (int run = 0; run < 2; run++) {
        const half2 from_middle = run ? __high2half2(from_middles) : __low2half2(from_middles);
        const half2 share =
            __hsub2_sat(__float2half2_rn(1), __habs2(from_middle - from_bits(distances)));
        a[2 * run] = bits_of(share * __low2half2(w));
        a[2 * run + 1] = bits_of(share * __high2half2(w));
    }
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

/* Starts one step of a bundle for a team's tiles, TOGETHER products at a time. The slot before is
 * released as soon as its last products are known to have ended. */
template <int FRAMES, int TILES, int TOGETHER, weighting BY>
__device__ static void add_step(float (&sums)[TILES][FRAMES / 2], const sending (&sent)[TILES],
                                unsigned entries, unsigned cues, unsigned octet_stride,
                                float middle, unsigned *slot_before)
{
    constexpr int N_PRODUCTS = BUNDLE_LEGS * TILES;
    pair<entry> heard[N_PRODUCTS / 2];
    pair<cue> step[N_PRODUCTS / 2];
    const auto load = [&](int first, int end) {
#pragma unroll
        for (int i = first + first % 2; i < min(end, N_PRODUCTS); i += 2) {
            const int leg = i / TILES, tile = i % TILES;
            heard[i / 2] = load_pair<entry>(entries + (leg * PATCH_PIXELS + entry_index(tile, 0)) *
                                                          sizeof(entry));
            step[i / 2] = load_pair<cue>(cues + (leg * PATCH_TILES + tile) * sizeof(cue));
        }
    };
#pragma unroll
    for (int first = 0; first < N_PRODUCTS; first += TOGETHER) {
        unsigned a[TOGETHER][4], places[TOGETHER];
        load(first, first + TOGETHER);
        products_wait<1>();
        if (first == TOGETHER)
            release(slot_before);
#pragma unroll
        for (int i = first; i < first + TOGETHER; i++)
            if constexpr (BY == SPARSE)
                places[i - first] =
                    make_sparse_weights(a[i - first], sent[i % TILES], heard[i / 2].of[i % 2],
                                        step[i / 2].of[i % 2], middle);
            else
                make_weights<BY == CUBIC>(a[i - first], sent[i % TILES], heard[i / 2].of[i % 2],
                                          step[i / 2].of[i % 2]);
        products_begin();
#pragma unroll
        for (int i = first; i < first + TOGETHER; i++) {
            const uint64_t b = (uint64_t)octet_stride << 32 | step[i / 2].of[i % 2].operand;
            if constexpr (BY == SPARSE)
                add_sparse_product<FRAMES>(sums[i % TILES], a[i - first], places[i - first], b);
            else
                add_product<FRAMES>(sums[i % TILES], a[i - first], b);
        }
        products_commit();
    }
}

template <int FRAMES, int TILES, int TOGETHER, weighting BY>
__device__ static void add_task(float (&sums)[TILES][FRAMES / 2], cursor *at, const ring &slots,
                                const tables &g, const division &parts, const task &now,
                                int first_tile)
{
    const int mine = entry_index(first_tile, threadIdx.x % TEAM_THREADS / 4);
    const unsigned first_row = now.patch * g.transmit.n_rows;
    const unsigned end_row = first_row + common(g.transmit.n_live[now.patch]);
    const float middle = BY == SPARSE ? kept(threadIdx.x % 4 / 2 * SPARSE_RUN + 1.5f) : 0;
    unsigned slot_before = 0;
    for (unsigned a = first_row; a < end_row; a++) {
        const window bundles = share_of(g.bundles[a], now.share, parts);
        sending sent[TILES];
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) {
            const entry *e =
                &g.transmit.entries[(size_t)a * PATCH_PIXELS + mine + entry_index(tile, 0)];
            const half2 turn = BY == SPARSE && threadIdx.x % 2 ? quarter_turn(e->turn) : e->turn;
            const float first_column = BY == SPARSE ? 0 : (float)(threadIdx.x % 4 * 2);
            sent[tile] = {kept(e->delay_samples - first_column), BY == SPARSE ? kept(turn) : turn,
                          kept(quarter_turn(turn))};
            if (a + 1 < end_row)
                prefetch(e + PATCH_PIXELS);
        }
        const unsigned my_bytes = kept(mine * (unsigned)sizeof(entry));
        for (int n = common(bundles.last - bundles.first); n >= 0; n--, at->advance(1, slots)) {
            barrier_wait(at->filled(), at->lap);
            const int2 head = *pointer_to<int2>(at->n_steps());
            const int width_samples = BY == SPARSE ? head.y : slots.width_samples;
            int n_steps = head.x;
            unsigned cues = at->cues() + first_tile * sizeof(cue);
#pragma unroll 1
            do {
                add_step<FRAMES, TILES, TOGETHER, BY>(sums, sent, at->entries() + my_bytes, cues,
                                                      2 * width_samples, middle, &slot_before);
                cues += STEP_CUES_BYTES;
            } while (--n_steps);
            slot_before = at->emptied();
        }
    }
    products_wait<0>();
    release(&slot_before);
    for (auto &of_tile : sums)
        for (float &sum : of_tile)
            pin(sum);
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
            const float *sum = &sums[tile][4 * octet + i % 2];
            const bool wanted = out[tile] && frame < work.n_frames;
            put(out[tile] + frame * work.geometry.n_pixels, {sum[0] * scale, sum[2] * scale},
                wanted && !add, wanted && add);
        }
    }
}

template <int FRAMES, int TEAMS, int TILES, int TOGETHER, weighting BY>
__device__ static void multiply(cursor at, const ring &slots, const job &work,
                                const division &parts)
{
    const int team = common(threadIdx.x / TEAM_THREADS);
    task now;
    for (unsigned round = 0; deal(&now, parts, round); round++) {
        const int first_tile =
            (TEAMS * TILES < PATCH_TILES ? common(now.section) * TEAMS + team : team) * TILES;
        float sums[TILES][FRAMES / 2] = {};
        add_task<FRAMES, TILES, TOGETHER, BY>(sums, &at, slots, work.geometry, parts, now,
                                              first_tile);
        await_earlier_kernels();
        write_tiles<FRAMES, TILES>(work, sums, now, first_tile,
                                   parts.n_shares > 1 || work.of_remainders);
    }
}

#define LAUNCH_BOUNDS(TEAMS) __launch_bounds__((TEAMS + 1) * TEAM_THREADS, 1)
#else
/* By this limit the host tells that the device was given no Hopper code. */
#define LAUNCH_BOUNDS(TEAMS) __launch_bounds__(32)
#endif

template <int FRAMES, int TEAMS, int TILES, int TOGETHER, weighting BY>
__global__ static void LAUNCH_BOUNDS(TEAMS)
    multiply_by_wgmma(const __grid_constant__ frame_maps maps, const __grid_constant__ job work,
                      const ring slots, const division parts)
{
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    extern __shared__ slot_head first_slot[];
    const cursor start(common(address_of(first_slot)), slots);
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
        fill<FRAMES, BY>(start, slots, work, parts, maps);
    } else {
        raise_registers<TEAMS == 4 ? 112 : 232>();
        multiply<FRAMES, TEAMS, TILES, TOGETHER, BY>(start, slots, work, parts);
    }
#endif
}

} // namespace das_tensor

#endif
