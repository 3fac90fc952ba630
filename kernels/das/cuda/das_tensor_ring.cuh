/* The ring of slots in shared memory that multiply_by_wgmma works from, its tasks, and the warps
 * that fill it. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_TENSOR_RING_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_TENSOR_RING_CUH

#include "kernels/das/cuda/das_tensor_bundles.cuh"
#include "kernels/das/cuda/das_tensor_hopper.cuh"

namespace das_tensor
{

constexpr int TEAM_THREADS = 128;
constexpr unsigned SAMPLE_BYTES = OCTET * sizeof(half); /* also the unit of a wgmma descriptor */

/* The packed frames, with a window of each width as the box. */
struct frame_maps {
    CUtensorMap by_width[MAX_WIDTH_SAMPLES / WIDTH_UNIT];
};

/* What a tile needs for one step of one trace. */
struct alignas(8) cue {
    float delay_samples; /* added to a pixel's entries, its delay from the step's first sample */
    unsigned operand;    /* the low half of the wgmma descriptor */
};

/* What a team is to do with a slot. */
struct alignas(4) orders {
    uint8_t n_steps;
    uint8_t width_samples;
    bool has_transmit; /* the slot holds the entries of a new one */
    bool ends_task;
};

/* A slot starts with this. Then come cues [step][leg][tile], and a window for each leg. */
struct alignas(128) slot_head {
    uint64_t filled, emptied; /* barriers */
    orders of_tile[PATCH_TILES];
    alignas(128) entry entries[BUNDLE_LEGS][PATCH_PIXELS];
    entry transmit[PATCH_PIXELS];
};

constexpr unsigned STEP_CUES_BYTES = BUNDLE_LEGS * PATCH_TILES * sizeof(cue);

struct ring {
    int n_slots;
    unsigned windows_offset, window_bytes, slot_bytes;
};

/* The work is cut into tasks: a section of a patch's tiles, a chunk of frames and a share of the
 * patch's bundles. */
struct division {
    unsigned n_sections, n_chunks, n_shares, n_tasks;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
using namespace hopper;
using sono_das::shared_address, sono_das::shared_at;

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
    __device__ unsigned orders_of(int tile) const
    {
        return slot + offsetof(slot_head, of_tile) + tile * sizeof(orders);
    }
    __device__ unsigned transmit() const { return slot + offsetof(slot_head, transmit); }
    __device__ unsigned entries() const { return slot + offsetof(slot_head, entries); }
    __device__ unsigned cues() const { return slot + sizeof(slot_head); }
};

struct task {
    unsigned patch, section, chunk, share;
    unsigned first_bundle, n_bundles; /* of the patch */
};

/* Behind an f-number the work grows with depth, so the blocks are dealt tasks from the deepest up,
 * in turn forwards and backwards. False when this block has no more. */
__device__ static bool deal(task *out, const bundle_list &list, const division &parts,
                            unsigned round)
{
    const unsigned dealt =
        round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    if (dealt >= parts.n_tasks)
        return false;
    const unsigned index = parts.n_tasks - 1 - dealt;
    const unsigned chunks = index / parts.n_sections, shares = chunks / parts.n_chunks;
    const uint4 run = __ldg((const uint4 *)list.runs + shares / parts.n_shares);
    *out = {
        run.x, index % parts.n_sections, chunks % parts.n_chunks, shares % parts.n_shares, run.y,
        run.z};
    return true;
}

/* What a filling lane knows of its tile, in its trace of a bundle. */
struct reading {
    int trace, n_steps;
    int start; /* the first sample of the patch's window, in the packed trace */
    int skip;  /* from there to the tile's first step */
    float delay_samples;
};

/* a and b are rows of the transmit and receive tables. */
template <weighting BY>
__device__ static reading plan_reading(const tables &g, unsigned a, unsigned b, bundle listed)
{
    constexpr int STEP = step_samples(BY);
    const int lane = threadIdx.x % 32;
    const span a_span = g.transmit.spans[(size_t)a * PATCH_TILES + lane % PATCH_TILES];
    const span b_span = g.receive.spans[(size_t)b * PATCH_TILES + lane];
    reading r;
    r.trace = trace_between(g, a, b + lane / PATCH_TILES);
    const window w = stepped_window(g, a_span, b_span, BY);
    const bool live = r.trace >= 0 && w.first <= w.last;
    int first = live ? w.first : g.record.last;
    for (int other = 1; other < PATCH_TILES; other *= 2)
        first = min(first, __shfl_xor_sync(ALL_LANES, first, other));
    r.n_steps = live ? count_steps(w, BY) : 0;
    if (listed.pass == ONLY_PASS) {
        /* Steps that would run off the window's end start earlier instead. */
        r.skip = min(w.first - first, listed.width_samples - r.n_steps * STEP);
    } else {
        const int stride = pass_stride(listed.width_samples, BY);
        first += listed.pass * stride;
        const int n_done = max(first - w.first + STEP - 1, 0) / STEP;
        r.skip = w.first + n_done * STEP - first;
        r.n_steps = max(min(r.n_steps - n_done, (stride - r.skip + STEP - 1) / STEP), 0);
    }
    r.start = first - g.record.first;
    r.delay_samples = delay_from(first + r.skip, a_span, b_span);
    return r;
}

/* Writes each tile's cues, and each team's orders. */
template <int TILES, weighting BY>
__device__ static void write_cues(const cursor &at, const ring &slots, const reading &r,
                                  orders told)
{
    constexpr int STEP = step_samples(BY);
    constexpr int UNITS = BY == SPARSE ? 2 : 1; /* from one sample to the next */
    const int lane = threadIdx.x % 32;
    const unsigned mine = at.slot + slots.windows_offset + lane / PATCH_TILES * slots.window_bytes;
    /* The descriptor's second field leads from eight columns of weights to the next eight. */
    const unsigned operand = mine / SAMPLE_BYTES + ((BY == SPARSE ? 8 : told.width_samples) << 16);
    int team_steps = r.n_steps;
#pragma unroll
    for (int other = 1; other < 32; other *= 2)
        if (other < TILES || other >= PATCH_TILES)
            team_steps = max(team_steps, __shfl_xor_sync(ALL_LANES, team_steps, other));
#pragma unroll 1
    for (int step = 0; step < team_steps; step++)
        *shared_at<cue>(at.cues() + step * STEP_CUES_BYTES + lane * sizeof(cue)) =
            step < r.n_steps
                ? cue{r.delay_samples - step * STEP, operand + (r.skip + step * STEP) * UNITS}
                : cue{INFINITY, operand};
    told.n_steps = team_steps;
    if (lane < PATCH_TILES)
        *shared_at<orders>(at.orders_of(lane)) = told;
    __syncwarp();
}

template <int FRAMES, weighting BY>
__device__ static void start_copies(const cursor &at, const ring &slots, const reading &r,
                                    orders told, const job &work, unsigned a, unsigned b,
                                    const frame_maps &maps, unsigned chunk)
{
    const bool issues = elected();
    if (issues) {
        constexpr unsigned ENTRIES_BYTES = sizeof(slot_head::entries),
                           TRANSMIT_BYTES = sizeof(slot_head::transmit);
        const tables &g = work.geometry;
        barrier_expect(at.filled(), ENTRIES_BYTES + told.has_transmit * TRANSMIT_BYTES +
                                        BUNDLE_LEGS * told.width_samples * FRAMES * sizeof(half2));
        copy_bytes(at.entries(), g.receive.entries + (size_t)b * PATCH_PIXELS, ENTRIES_BYTES,
                   at.filled());
        if (told.has_transmit)
            copy_bytes(at.transmit(), g.transmit.entries + (size_t)a * PATCH_PIXELS, TRANSMIT_BYTES,
                       at.filled());
    }
    const CUtensorMap *map = maps.by_width + told.width_samples / WIDTH_UNIT - 1;
#pragma unroll
    for (int leg = 0; leg < BUNDLE_LEGS; leg++) {
        const int start = __shfl_sync(ALL_LANES, r.start, leg * PATCH_TILES);
        const int trace = __shfl_sync(ALL_LANES, r.trace, leg * PATCH_TILES);
        const unsigned to = at.slot + slots.windows_offset + leg * slots.window_bytes;
        if (issues && BY != SPARSE)
            copy_box(to, map, 2 * start, chunk * (2 * FRAMES / OCTET), trace, at.filled());
        /* Octets past the last are another trace's, and their sums are not stored. */
        if (issues && BY == SPARSE)
            copy_box(to, map, 0, (unsigned)start / SPARSE_RUN,
                     trace < 0 ? -FRAMES
                               : int(trace * work.frames.n_octets + chunk * (FRAMES / OCTET)),
                     at.filled());
    }
}

/* A task with no bundles still takes a slot, which tells the teams so. */
__device__ static void report_empty_task(const cursor &at)
{
    barrier_wait(at.emptied(), at.lap ^ 1);
    if (threadIdx.x % 32 < PATCH_TILES)
        *shared_at<orders>(at.orders_of(threadIdx.x % 32)) = {0, 0, false, true};
    __syncwarp();
    if (elected())
        barrier_arrive(at.filled());
}

/* A filler may be no more than a lap ahead, so a short ring leaves some of them idle. */
template <int FRAMES, int TILES, weighting BY>
__device__ static void fill(cursor at, const ring &slots, const job &work, const bundle_list &list,
                            const division &parts, const frame_maps &maps)
{
    const tables &g = work.geometry;
    const int n_fillers = min(N_FILLERS, slots.n_slots);
    int n_ahead = common(threadIdx.x / 32 % N_FILLERS); /* slots before this filler's next */
    if (n_ahead >= n_fillers)
        return;
    at.advance(n_ahead, slots);
    task now;
    for (unsigned round = 0; deal(&now, list, parts, round); round++) {
        const int first = common(now.first_bundle + now.n_bundles * now.share / parts.n_shares);
        const int end = common(now.first_bundle + now.n_bundles * (now.share + 1) / parts.n_shares);
        const int end_of_slots = max(end, first + 1);
        int i = first + n_ahead;
        for (; i < end_of_slots; i += n_fillers, at.advance(n_fillers, slots)) {
            if (first == end) {
                report_empty_task(at);
                continue;
            }
            const bundle listed = load_bundle(list.bundles + i);
            const unsigned a = now.patch * g.transmit.n_rows + listed.transmit_row;
            const unsigned b = now.patch * g.receive.n_rows + listed.receive_rows * BUNDLE_LEGS;
            const reading r = plan_reading<BY>(g, a, b, listed);
            const orders told = {0, listed.width_samples, listed.begins_transmit || i == first,
                                 i + 1 == end};
            await_earlier_kernels();
            barrier_wait(at.emptied(), at.lap ^ 1);
            write_cues<TILES, BY>(at, slots, r, told);
            start_copies<FRAMES, BY>(at, slots, r, told, work, a, b, maps, now.chunk);
        }
        n_ahead = i - end_of_slots;
    }
}

#endif

} // namespace das_tensor

#endif
