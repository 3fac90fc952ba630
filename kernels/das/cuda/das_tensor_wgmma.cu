/* The host's side of multiply_by_wgmma: its ring of slots, its tensor maps and its schedule. */
#include <atomic>
#include <cudaTypedefs.h>

#include "base/os/library.h"
#include "kernels/das/cuda/das_tensor_products.cuh"
#include "kernels/das/cuda/das_tensor_wgmma.cuh"

namespace das_tensor
{

constexpr int MIN_SLOTS = 2, MAX_SLOTS = 8, MAX_SHARES = 16;

/* A kernel, for one weighting and one width of chunk. */
struct shape {
    weighting by;
    unsigned n_frames, n_teams, n_tiles;
    double product_cycles; /* on Hopper, with its weights */
    void (*kernel)(frame_maps, job, bundle_list, ring, division);
};

/* The more registers the sums take, the fewer are left for teams and for weights. A team with few
 * to spare waits for its own products, while the others keep the tensor cores busy. */
template <weighting BY, int FRAMES> constexpr shape shape_of(double product_cycles)
{
    constexpr int TEAMS = FRAMES <= 64 ? 4 : 2, TILES = FRAMES == 96 ? 4 : 2;
    constexpr int PENDING = FRAMES == 32 || FRAMES == 128 || (FRAMES == 48 && BY == LINEAR);
    return {BY,
            FRAMES,
            TEAMS,
            TEAMS * TILES,
            product_cycles,
            multiply_by_wgmma<FRAMES, TEAMS, TILES, PENDING, BY>};
}

static const shape shapes[] = {
    shape_of<LINEAR, 32>(32), shape_of<LINEAR, 48>(35),  shape_of<LINEAR, 64>(40),
    shape_of<LINEAR, 96>(52), shape_of<LINEAR, 128>(63), shape_of<CUBIC, 32>(42),
    shape_of<CUBIC, 64>(52),  shape_of<CUBIC, 96>(66),   shape_of<SPARSE, 32>(39),
    shape_of<SPARSE, 48>(42), shape_of<SPARSE, 64>(47),  shape_of<SPARSE, 96>(69)};
constexpr int N_SHAPES = SONO_COUNT(shapes);

struct wgmma_plan {
    frame_maps frames[N_SHAPES], remainders[N_SHAPES];
    bundle_list list;
    wgmma_load load;
    int slot_samples;
    sono_gpu gpu;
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
        sono_gpu_check(cudaFuncGetAttributes(&attributes, shapes[0].kernel), "wgmma", &ignored) ==
            SONO_OK &&
        attributes.maxThreadsPerBlock > TEAM_THREADS)
        is_found = true;
    return is_found;
}

static ring lay_out_ring(const shape &by, int slot_samples, const sono_gpu *gpu)
{
    ring slots;
    slots.windows_offset = sizeof(slot_head) + slot_samples / step_samples(by.by) * STEP_CUES_BYTES;
    slots.window_bytes = slot_samples * by.n_frames * sizeof(half2);
    slots.slot_bytes = slots.windows_offset + BUNDLE_LEGS * slots.window_bytes;
    slots.n_slots = (int)SONO_MIN(gpu->shared_bytes / slots.slot_bytes, MAX_SLOTS);
    return slots;
}

struct schedule {
    const shape *by; /* NULL if none fits */
    int slot_samples;
    division parts;
    double cycles;
    const char *limit;
};

/* In cycles, by a model that is within 5% on Hopper. Multiplying and fetching both use shared
 * memory, so they overlap only in part. */
static timing time_bundle(const wgmma_load &load, const shape &by, int slot_samples)
{
    constexpr double PASS_CYCLES = 65, BYTES_PER_CYCLE = 32, NOT_OVERLAPPED = 0.45;
    double n_passes = 0, fetched_samples = 0;
    for (int i = 0; i < window_census::N_WIDTHS; i++) {
        const int width = (i + 1) * WIDTH_UNIT;
        if (load.windows.share[i] == 0)
            continue;
        const double passes = load.windows.share[i] * count_passes(width, slot_samples, by.by);
        n_passes += passes;
        fetched_samples += passes * SONO_MIN(width, slot_samples);
    }
    const double products = BUNDLE_LEGS * by.n_tiles * load.windows.steps *
                                sqrt(fmax(n_passes, 1)) * by.product_cycles +
                            PASS_CYCLES * n_passes;
    const double fetching = (n_passes * sizeof(slot_head::entries) +
                             BUNDLE_LEGS * fetched_samples * by.n_frames * sizeof(half2)) /
                            BYTES_PER_CYCLE;
    const char *unit = by.by == SPARSE     ? "shared memory"
                       : by.n_frames <= 48 ? "instruction issue"
                                           : "tensor cores";
    const timing slower = slower_of({products, unit}, {fetching, "L2"});
    return {slower.ps + NOT_OVERLAPPED * fmin(products, fetching), slower.limit};
}

/* Tries one shape. Shares are only for a device that would otherwise stand partly idle. */
static void try_shape(schedule *best, const wgmma_load &load, const shape &by, int slot_samples,
                      size_t n_frames, const sono_gpu *gpu)
{
    constexpr double STORE_CYCLES = 40, ADD_CYCLES = 400; /* for a frame of a patch */
    if (by.by != load.by || lay_out_ring(by, slot_samples, gpu).n_slots < MIN_SLOTS)
        return;
    timing bundle = time_bundle(load, by, slot_samples);
    if (lay_out_ring(by, slot_samples, gpu).n_slots == MIN_SLOTS)
        bundle.ps *= 1.03; /* the teams then sometimes wait for a copy */
    const unsigned n_sections = PATCH_TILES / by.n_tiles;
    const unsigned n_chunks = (unsigned)sono_ceil_div(n_frames, by.n_frames);
    const size_t n_whole = load.n_patches * n_sections * n_chunks;
    const bool shares = load.may_share && n_whole < 8 * (size_t)gpu->n_multiprocessors;
    for (unsigned n = 1; n == 1 || (shares && n <= fmin(load.patch_bundles, MAX_SHARES)); n++) {
        const double task_cycles = load.patch_bundles / n * bundle.ps +
                                   (n > 1 ? ADD_CYCLES : STORE_CYCLES) * by.n_frames / n_sections;
        const double cycles =
            (double)sono_ceil_div(n_whole * n, gpu->n_multiprocessors) * task_cycles;
        if (cycles < best->cycles)
            *best = {&by,
                     slot_samples,
                     {n_sections, n_chunks, n, unsigned(n_whole * n)},
                     cycles,
                     bundle.limit};
    }
}

/* Slots are as wide as the widest window, or as leaves room for two or for three of them. */
static schedule choose_slots(const wgmma_load &load, size_t n_frames, const sono_gpu *gpu)
{
    const int narrowest = step_samples(load.by) + WIDTH_UNIT; /* that allows passes */
    int widest = window_census::N_WIDTHS * WIDTH_UNIT;
    while (widest > step_samples(load.by) && load.windows.share[width_index(widest)] == 0)
        widest -= WIDTH_UNIT;
    widest = SONO_MIN(widest, MAX_WIDTH_SAMPLES);
    schedule best = {nullptr, 0, {}, INFINITY, nullptr};
    for (const shape &by : shapes) {
        int width = widest;
        for (int n_slots = MIN_SLOTS; n_slots <= 3 && by.by == load.by; n_slots++) {
            while (width > narrowest && lay_out_ring(by, width, gpu).n_slots < n_slots)
                width -= WIDTH_UNIT;
            try_shape(&best, load, by, width, n_frames, gpu);
        }
    }
    return best;
}

timing time_wgmma(const wgmma_load &load, const sono_das_problem *p, const sono_gpu *gpu)
{
    constexpr double CYCLE_PS = 540.0 / 132; /* of one of Hopper's multiprocessors */
    const schedule s = choose_slots(load, p->max_frames, gpu);
    const double n_sums = (double)sono_grid_size(&p->grid) * (double)p->n_transmits *
                          (double)(p->n_receivers * p->max_frames);
    return {s.cycles * CYCLE_PS * gpu->n_multiprocessors * (p->exact_samples ? 2 : 1) / n_sums,
            s.limit};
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

sono_status wgmma_describe_frames(wgmma_plan *plan, const packed_frames &frames, sono_error *err)
{
    for (int i = 0; i < N_SHAPES; i++) {
        const shape &by = shapes[i];
        if (by.by != plan->load.by ||
            lay_out_ring(by, plan->slot_samples, &plan->gpu).n_slots < MIN_SLOTS)
            continue;
        for (int width = WIDTH_UNIT; width <= plan->slot_samples; width += WIDTH_UNIT) {
            const int k = width_index(width);
            SONO_TRY(describe_window(&plan->frames[i].by_width[k], frames, frames.data, width,
                                     by.n_frames, err));
            if (frames.remainders)
                SONO_TRY(describe_window(&plan->remainders[i].by_width[k], frames,
                                         frames.remainders, width, by.n_frames, err));
        }
        SONO_CUDA(cudaFuncSetAttribute(by.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       (int)plan->gpu.shared_bytes));
    }
    return SONO_OK;
}

sono_status wgmma_create(wgmma_plan **out, const tables &geometry, wgmma_load load,
                         size_t patch_bundles, size_t max_frames, const sono_gpu *gpu,
                         sono_error *err)
{
    size_t n_bundles;
    SONO_TRY(measure_census(&load.windows, &n_bundles, geometry, load.by, err));
    if (!n_bundles)
        return SONO_OK;
    load.n_patches = geometry.n_patches;
    load.patch_bundles = (double)n_bundles / (double)geometry.n_patches;
    SONO_TRY(sono_memory_create((void **)out, SONO_HOST, sizeof **out, err));
    wgmma_plan *plan = *out;
    plan->list = {};
    plan->load = load;
    plan->gpu = *gpu;
    plan->slot_samples = choose_slots(load, max_frames, gpu).slot_samples;
    bool fits;
    SONO_TRY(bundle_list_create(&plan->list, &fits, geometry, load.by, plan->slot_samples,
                                geometry.n_patches * patch_bundles, err));
    if (!fits) {
        wgmma_destroy(plan);
        *out = nullptr;
    } else if (load.is_sorted) { /* their partial images stay zero */
        SONO_TRY(drop_empty_runs(&plan->list, err));
        plan->load.n_patches = plan->list.n_runs;
        plan->load.patch_bundles = (double)n_bundles / (double)plan->list.n_runs;
    }
    return SONO_OK;
}

void wgmma_destroy(wgmma_plan *plan)
{
    if (plan)
        bundle_list_destroy(&plan->list);
    sono_memory_destroy(plan, SONO_HOST);
}

sono_status wgmma_multiply(const wgmma_plan *plan, const job &work, sono_stream stream,
                           sono_error *err)
{
    schedule s = {nullptr, 0, {}, INFINITY, nullptr};
    for (const shape &by : shapes)
        try_shape(&s, plan->load, by, plan->slot_samples, work.n_frames, &plan->gpu);
    const ring slots = lay_out_ring(*s.by, s.slot_samples, &plan->gpu);
    const bool adds = s.parts.n_shares > 1 || work.of_remainders;
    if (adds && !work.of_remainders)
        SONO_TRY(sono_gpu_clear(work.out, work.n_frames * work.geometry.n_pixels * sizeof *work.out,
                                stream, err));
    return sono_gpu_check(
        launch(s.by->kernel, SONO_MIN(s.parts.n_tasks, (unsigned)plan->gpu.n_multiprocessors),
               (s.by->n_teams + 1) * TEAM_THREADS, slots.n_slots * slots.slot_bytes, !adds, stream,
               (work.of_remainders ? plan->remainders : plan->frames)[s.by - shapes], work,
               plan->list, slots, s.parts),
        "multiply_by_wgmma", err);
}

} // namespace das_tensor
