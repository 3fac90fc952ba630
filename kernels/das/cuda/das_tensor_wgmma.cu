/* The host's side of multiply_by_wgmma: its ring of slots, its tensor maps and its schedule. */
#include <atomic>
#include <cudaTypedefs.h>

#include "base/os/library.h"
#include "kernels/das/cuda/das_tensor_wgmma.cuh"

namespace das_tensor
{

constexpr int MIN_SLOTS = 2, MAX_SLOTS = 8, MAX_SHARES = 16;

/* One width of chunk. */
struct shape {
    unsigned n_frames, n_teams, n_tiles;
    void (*kernel[3])(frame_maps, job, ring, division); /* by weighting; the last may be NULL */
};

template <int FRAMES, int TEAMS, int TILES, int TOGETHER> constexpr shape shape_of()
{
    shape s = {FRAMES,
               TEAMS,
               TEAMS * TILES,
               {multiply_by_wgmma<FRAMES, TEAMS, TILES, TOGETHER, LINEAR>,
                multiply_by_wgmma<FRAMES, TEAMS, TILES, TOGETHER, CUBIC>, nullptr}};
    /* Windows that call for sparse products are too long for more frames. */
    if constexpr (FRAMES <= 96)
        s.kernel[SPARSE] = multiply_by_wgmma<FRAMES, TEAMS, TILES, TOGETHER, SPARSE>;
    return s;
}

/* The more registers the sums take, the fewer are left for teams and for weights. */
static const shape shapes[] = {shape_of<32, 4, 2, 2>(), shape_of<48, 4, 2, 2>(),
                               shape_of<64, 4, 2, 1>(), shape_of<96, 2, 4, 1>(),
                               shape_of<128, 2, 2, 2>()};
constexpr int N_SHAPES = SONO_COUNT(shapes);

struct wgmma_plan {
    frame_maps frames[N_SHAPES], remainders[N_SHAPES];
    ring slots[N_SHAPES];
    unsigned n_multiprocessors;
    size_t patch_bundles; /* if it needs every trace */
    double mean_steps;
    unsigned max_shares;
    weighting by;
    double fetched_share; /* of the widest windows, on average */
};

/* A yes is kept: a plan that rests on it must not hear a no because a later call has failed. */
bool wgmma_is_present(const sono_gpu *gpu)
{
    static std::atomic<bool> is_found;
    cudaFuncAttributes attributes;
    sono_error ignored;
    if (gpu->capability != 90)
        return false;
    if (!is_found &&
        sono_gpu_check(cudaFuncGetAttributes(&attributes, shapes[0].kernel[0]), "wgmma",
                       &ignored) == SONO_OK &&
        attributes.maxThreadsPerBlock > TEAM_THREADS)
        is_found = true;
    return is_found;
}

bool wgmma_holds(way by, double widest_samples)
{
    return widest_samples + (by == BY_SPARSE ? SPARSE_RUN - 1 : 0) <= MAX_WIDTH_SAMPLES;
}

static ring lay_out_ring(const tables &g, weighting by, int n_frames, size_t shared_bytes)
{
    ring slots;
    slots.width_samples = (int)sono_round_up(SONO_MAX(g.widest_tile_samples, 1), STEP_SAMPLES);
    slots.width_samples = SONO_MAX(slots.width_samples, g.widest_samples);
    if (by == SPARSE)
        slots.width_samples = (int)SONO_MAX(
            sono_round_up(g.widest_tile_samples + SPARSE_RUN - 1, SPARSE_STEP_SAMPLES),
            sono_round_up(g.widest_samples + SPARSE_RUN - 1, WIDTH_UNIT));
    slots.windows_offset = sizeof(slot_head) + slots.width_samples / STEP_SAMPLES * STEP_CUES_BYTES;
    slots.window_bytes =
        (unsigned)sono_round_up(slots.width_samples * n_frames * sizeof(half2), 128);
    slots.slot_bytes = slots.windows_offset + BUNDLE_LEGS * slots.window_bytes;
    slots.n_slots = (int)SONO_MIN(shared_bytes / slots.slot_bytes, MAX_SLOTS);
    return slots;
}

/* The packed frames as a tensor of 8-byte items, with a window as its box. Planar ones are
 * [trace][octet, part][half a sample], and runs are [trace, octet][run][item]. */
static sono_status describe_window(CUtensorMap *out, const packed_frames &frames, uint4 *halves,
                                   int width_samples, int n_frames, sono_error *err)
{
    PFN_cuTensorMapEncodeTiled_v12000 encode = nullptr;
    /* No one call of the runtime gives a function of the driver in all toolkits from 12.0 on. */
    const sono_symbol symbols[] = {{"cuTensorMapEncodeTiled", &encode}, {}};
    SONO_TRY(sono_library_load("libcuda.so.1", false, symbols, "update the driver", err));
    const cuuint64_t pitch = frames.pitch_samples, n_rows = 2 * frames.n_octets;
    const cuuint32_t width = width_samples, n_octets = n_frames / OCTET, every[3] = {1, 1, 1};
    constexpr cuuint32_t RUN_BYTES = 2 * SPARSE_RUN * SAMPLE_BYTES;
    struct tensor {
        cuuint64_t sizes[3], strides_bytes[2];
        cuuint32_t box[3];
    };
    const tensor planar = {{2 * pitch, n_rows, frames.n_traces},
                           {pitch * SAMPLE_BYTES, n_rows * pitch * SAMPLE_BYTES},
                           {2 * width, 2 * n_octets, 1}};
    const tensor runs = {{RUN_BYTES / 8, pitch / SPARSE_RUN, frames.n_traces * frames.n_octets},
                         {RUN_BYTES, 2 * pitch * SAMPLE_BYTES},
                         {RUN_BYTES / 8, width / SPARSE_RUN, n_octets}};
    const tensor &t = frames.order == RUNS ? runs : planar;
    const CUresult result =
        encode(out, CU_TENSOR_MAP_DATA_TYPE_UINT64, 3, halves, t.sizes, t.strides_bytes, t.box,
               every, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
               CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (result != CUDA_SUCCESS)
        return sono_fail(err, SONO_ERR_DEVICE, "CUDA", "cuTensorMapEncodeTiled: error %d", result);
    return SONO_OK;
}

static sono_status describe_frames(frame_maps *out, const packed_frames &frames, uint4 *halves,
                                   int width_samples, int n_frames, sono_error *err)
{
    if (frames.order == PLANAR)
        return describe_window(out->by_width, frames, halves, width_samples, n_frames, err);
    for (int i = 0; i < width_samples / WIDTH_UNIT; i++)
        SONO_TRY(describe_window(out->by_width + i, frames, halves, (i + 1) * WIDTH_UNIT, n_frames,
                                 err));
    return SONO_OK;
}

sono_status wgmma_create(wgmma_plan **out, const job &work, tiling_cost cost, bool deterministic,
                         const sono_gpu *gpu, sono_error *err)
{
    SONO_TRY(sono_memory_create((void **)out, SONO_HOST, sizeof **out, err));
    wgmma_plan *plan = *out;
    plan->n_multiprocessors = gpu->n_multiprocessors;
    plan->patch_bundles = sono_ceil_div(work.frames.n_traces, BUNDLE_LEGS);
    plan->by = work.frames.order == RUNS ? SPARSE : work.geometry.reach ? CUBIC : LINEAR;
    plan->mean_steps = plan->by == SPARSE ? cost.sparse_steps : cost.steps;
    plan->fetched_share =
        plan->by == SPARSE ? fmin((cost.mean_samples + WIDTH_UNIT) / cost.widest_samples, 1) : 1;
    plan->max_shares =
        deterministic ? 1 : SONO_MIN(work.geometry.receive.n_rows / BUNDLE_LEGS, MAX_SHARES);
    for (int i = 0; i < N_SHAPES; i++) {
        plan->slots[i] =
            lay_out_ring(work.geometry, plan->by, shapes[i].n_frames, gpu->shared_bytes);
        if (!shapes[i].kernel[plan->by])
            plan->slots[i].n_slots = 0;
        if (plan->slots[i].n_slots < MIN_SLOTS)
            continue;
        SONO_TRY(describe_frames(&plan->frames[i], work.frames, work.frames.data,
                                 plan->slots[i].width_samples, shapes[i].n_frames, err));
        if (work.frames.remainders)
            SONO_TRY(describe_frames(&plan->remainders[i], work.frames, work.frames.remainders,
                                     plan->slots[i].width_samples, shapes[i].n_frames, err));
        SONO_CUDA(cudaFuncSetAttribute(shapes[i].kernel[plan->by],
                                       cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       (int)gpu->shared_bytes));
    }
    return SONO_OK;
}

void wgmma_destroy(wgmma_plan *plan) { sono_memory_destroy(plan, SONO_HOST); }

struct schedule {
    int shape;
    division parts;
};

/* A model fitted to Hopper: a bundle takes as long as the slower of multiplying and fetching, and
 * writing a task's sums as long as a few bundles; adding them takes more. */
static double estimate_cycles(const wgmma_plan *plan, const schedule &s)
{
    constexpr double PRODUCT_CYCLES = 22, CYCLES_PER_FRAME = 0.4, BYTES_PER_CYCLE = 24;
    constexpr double STORE_IN_BUNDLES = 3, ADD_IN_BUNDLES = 12;
    const shape &by = shapes[s.shape];
    const double n_products = BUNDLE_LEGS * by.n_tiles * plan->mean_steps;
    const double bundle_cycles =
        fmax(n_products * (PRODUCT_CYCLES + CYCLES_PER_FRAME * by.n_frames),
             plan->fetched_share * plan->slots[s.shape].slot_bytes / BYTES_PER_CYCLE);
    const double n_bundles = (double)plan->patch_bundles / s.parts.n_shares +
                             (s.parts.n_shares > 1 ? ADD_IN_BUNDLES : STORE_IN_BUNDLES);
    return (double)sono_ceil_div(s.parts.n_tasks, plan->n_multiprocessors) * n_bundles *
           bundle_cycles;
}

/* Shares are only for a device that would otherwise stand partly idle. */
static schedule choose_schedule(const wgmma_plan *plan, const job &work)
{
    schedule best = {};
    double least_cycles = INFINITY;
    for (int i = 0; i < N_SHAPES; i++) {
        if (plan->slots[i].n_slots < MIN_SLOTS)
            continue;
        const unsigned n_sections = PATCH_TILES / shapes[i].n_tiles;
        const unsigned n_chunks = (unsigned)sono_ceil_div(work.n_frames, shapes[i].n_frames);
        const unsigned n_whole =
            (unsigned)count_patches(work.geometry.tiles) * n_sections * n_chunks;
        const unsigned max_shares = n_whole < 8 * plan->n_multiprocessors ? plan->max_shares : 1;
        for (unsigned n_shares = 1; n_shares <= max_shares; n_shares++) {
            const schedule s = {i, {n_sections, n_chunks, n_shares, n_whole * n_shares}};
            const double cycles = estimate_cycles(plan, s);
            if (cycles < least_cycles) {
                least_cycles = cycles;
                best = s;
            }
        }
    }
    return best;
}

sono_status wgmma_multiply(const wgmma_plan *plan, const job &work, sono_stream stream,
                           sono_error *err)
{
    const schedule s = choose_schedule(plan, work);
    const shape &by = shapes[s.shape];
    const ring &slots = plan->slots[s.shape];
    const bool adds = s.parts.n_shares > 1 || work.of_remainders;
    if (adds && !work.of_remainders)
        SONO_TRY(sono_gpu_clear(work.out, work.n_frames * work.geometry.n_pixels * sizeof *work.out,
                                stream, err));
    return sono_gpu_check(
        launch(by.kernel[plan->by], SONO_MIN(s.parts.n_tasks, plan->n_multiprocessors),
               (by.n_teams + 1) * TEAM_THREADS, slots.n_slots * slots.slot_bytes, !adds, stream,
               (work.of_remainders ? plan->remainders : plan->frames)[s.shape], work, slots,
               s.parts),
        "multiply_by_wgmma", err);
}

} // namespace das_tensor
