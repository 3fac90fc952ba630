#include "kernels/das/cuda/das_tensor_bundles.cuh"

namespace das_tensor
{

using sono_das::WARP;

/* Passes are counted in 16 bits. */
constexpr int MAX_WINDOW_SAMPLES = 1 << 16;

struct bundle_size {
    int width_samples; /* 0 if it reads nothing */
    int n_steps;       /* of all its tiles, which go in pairs */
    bool is_too_spread;
};

__device__ static bundle_size size_of(const tables &g, size_t a, size_t first_b, weighting by)
{
    bundle_size size = {};
    int pair_steps[PATCH_TILES / 2] = {};
#pragma unroll 1
    for (size_t b = first_b; b < first_b + BUNDLE_LEGS; b++) {
        if (trace_between(g, a, b) < 0)
            continue;
        window all = empty_window();
#pragma unroll
        for (int tile = 0; tile < PATCH_TILES; tile++) {
            const span sent = g.transmit.spans[a * PATCH_TILES + tile];
            const span heard = g.receive.spans[b * PATCH_TILES + tile];
            const window w = stepped_window(g, sent, heard, by);
            if (w.first > w.last)
                continue;
            all = join(all, w);
            pair_steps[tile / 2] = max(pair_steps[tile / 2], count_steps(w, by));
            size.is_too_spread |= max(sent.high - sent.low, heard.high - heard.low) >
                                  MAX_SPREAD_SAMPLES * TICKS_PER_SAMPLE;
        }
        if (all.first <= all.last)
            size.width_samples =
                max(size.width_samples, (all.last - all.first + WIDTH_UNIT) & -WIDTH_UNIT);
    }
#pragma unroll
    for (int n : pair_steps) {
        size.width_samples = max(size.width_samples, n * step_samples(by));
        size.n_steps += 2 * n;
    }
    size.is_too_spread |= size.width_samples > MAX_WINDOW_SAMPLES;
    return size;
}

/* A warp calls `visit` for all the bundles of its block's patch, in order and 32 at a time. Lanes
 * past the end get one that reads nothing. */
template <class Visit>
__device__ static void walk_bundles(const tables &g, weighting by, Visit visit)
{
    const size_t patch = blockIdx.x;
    const unsigned n_across = (g.receive.n_live[patch] + BUNDLE_LEGS - 1) / BUNDLE_LEGS;
    const unsigned n_bundles = g.transmit.n_live[patch] * n_across;
    for (unsigned i = threadIdx.x; i - threadIdx.x < n_bundles; i += WARP) {
        const unsigned row = i / n_across, rows = i % n_across;
        visit(row, rows,
              i < n_bundles ? size_of(g, patch * g.transmit.n_rows + row,
                                      patch * g.receive.n_rows + rows * BUNDLE_LEGS, by)
                            : bundle_size{});
    }
}

struct tally {
    unsigned long long of_width[window_census::N_WIDTHS], n_steps;
    int is_too_spread;
};

__global__ static void count_widths(tally *out, tables g, weighting by)
{
    static_assert(window_census::N_WIDTHS == WARP);
    __shared__ unsigned of_width[WARP];
    unsigned long long n_steps = 0;
    of_width[threadIdx.x] = 0;
    __syncwarp();
    walk_bundles(g, by, [&](unsigned, unsigned, bundle_size size) {
        if (size.width_samples)
            atomicAdd(&of_width[width_index(size.width_samples)], 1);
        if (size.is_too_spread)
            out->is_too_spread = 1;
        n_steps += size.n_steps;
    });
    __syncwarp();
    if (of_width[threadIdx.x])
        atomicAdd(&out->of_width[threadIdx.x], of_width[threadIdx.x]);
    if (n_steps)
        atomicAdd(&out->n_steps, n_steps);
}

/* The sum over this lane and those before it. */
__device__ static unsigned sum_up_to_here(unsigned value)
{
    for (int distance = 1; distance < WARP; distance *= 2) {
        const unsigned before = __shfl_up_sync(ALL_LANES, value, distance);
        value += threadIdx.x >= distance ? before : 0;
    }
    return value;
}

__global__ static void list_bundles(bundle_list out, unsigned long long *n_listed, size_t most,
                                    tables g, weighting by, int slot_samples)
{
    unsigned long long count = 0, first = 0;
    walk_bundles(g, by, [&](unsigned, unsigned, bundle_size size) {
        count += count_passes(size.width_samples, slot_samples, by);
    });
    for (int other = 1; other < WARP; other *= 2)
        count += __shfl_xor_sync(ALL_LANES, count, other);
    if (threadIdx.x == 0)
        first = atomicAdd(n_listed, count);
    first = __shfl_sync(ALL_LANES, first, 0);
    if (first + count > most)
        return;
    if (threadIdx.x == 0)
        out.runs[blockIdx.x] = {blockIdx.x, (unsigned)first, (unsigned)count};
    bundle *const mine = out.bundles + first, *next = mine;
    walk_bundles(g, by, [&](unsigned row, unsigned rows, bundle_size size) {
        const unsigned n_passes = count_passes(size.width_samples, slot_samples, by);
        const unsigned end = sum_up_to_here(n_passes);
        for (unsigned pass = 0; pass < n_passes; pass++)
            next[end - n_passes + pass] = {
                uint16_t(row), uint16_t(rows),
                uint16_t(size.width_samples > slot_samples ? pass : ONLY_PASS),
                uint8_t(min(size.width_samples, slot_samples)), false};
        next += __shfl_sync(ALL_LANES, end, WARP - 1);
    });
    __syncwarp();
    for (unsigned i = 1 + threadIdx.x; i < count; i += WARP)
        mine[i].begins_transmit = mine[i].transmit_row != mine[i - 1].transmit_row;
}

/* Runs a warp for each patch, whose first parameter is a result that starts as zeros. */
template <class Result, class Start>
static sono_status survey_patches(Result *out, sono_error *err, Start start)
{
    Result *on_device = nullptr;
    sono_status status = make_array(&on_device, 1, nullptr, err);
    if (status == SONO_OK)
        status = sono_gpu_check(start(on_device), "listing bundles", err);
    if (status == SONO_OK)
        status = sono_gpu_copy(out, on_device, sizeof *out, cudaStreamPerThread, err);
    if (status == SONO_OK)
        status = sono_stream_finish(cudaStreamPerThread, err);
    free_array(on_device);
    return status;
}

sono_status measure_census(window_census *out, size_t *n_bundles, const tables &g, weighting by,
                           sono_error *err)
{
    tally seen;
    SONO_TRY(survey_patches(&seen, err, [&](tally *result) {
        return launch(count_widths, g.n_patches, WARP, 0, false, cudaStreamPerThread, result, g,
                      by);
    }));
    size_t total = 0;
    for (unsigned long long count : seen.of_width)
        total += count;
    total = SONO_MAX(total, 1);
    for (int i = 0; i < window_census::N_WIDTHS; i++)
        out->share[i] = (double)seen.of_width[i] / (double)total;
    out->steps = (double)seen.n_steps / (double)(total * PATCH_TILES);
    *n_bundles = seen.is_too_spread ? 0 : total;
    return SONO_OK;
}

sono_status bundle_list_create(bundle_list *out, bool *fits, const tables &g, weighting by,
                               int slot_samples, size_t most, sono_error *err)
{
    SONO_TRY(make_array(&out->bundles, most, nullptr, err));
    out->n_runs = g.n_patches;
    SONO_TRY(make_array(&out->runs, g.n_patches, nullptr, err));
    unsigned long long n_listed;
    SONO_TRY(survey_patches(&n_listed, err, [&](unsigned long long *result) {
        return launch(list_bundles, g.n_patches, WARP, 0, false, cudaStreamPerThread, *out, result,
                      most, g, by, slot_samples);
    }));
    *fits = n_listed <= most;
    return SONO_OK;
}

static sono_status copy_runs(bundle_run *to, const bundle_run *from, size_t count, sono_error *err)
{
    SONO_TRY(sono_gpu_copy(to, from, count * sizeof *to, cudaStreamPerThread, err));
    return sono_stream_finish(cudaStreamPerThread, err);
}

sono_status drop_empty_runs(bundle_list *list, sono_error *err)
{
    bundle_run *runs;
    SONO_TRY(sono_memory_create((void **)&runs, SONO_HOST, list->n_runs * sizeof *runs, err));
    sono_status status = copy_runs(runs, list->runs, list->n_runs, err);
    if (status == SONO_OK) {
        size_t n_kept = 0;
        for (const bundle_run *run = runs; run < runs + list->n_runs; run++)
            if (run->count)
                runs[n_kept++] = *run;
        list->n_runs = SONO_MAX(n_kept, 1);
        status = copy_runs(list->runs, runs, list->n_runs, err);
    }
    sono_memory_destroy(runs, SONO_HOST);
    return status;
}

void bundle_list_destroy(bundle_list *list)
{
    free_array(list->bundles);
    free_array(list->runs);
}

void add_to_census(window_census *census, double share, double tile_spread, double patch_spread,
                   weighting by, const sono_das_problem *problem)
{
    /* A window holds the samples on both sides of its delays, and a sparse step may start early. */
    const double margin = (by == CUBIC ? 4 : 2) + (by == SPARSE ? SPARSE_RUN - 1.5 : 0);
    const double longest = (double)SONO_MIN(problem->n_samples, (size_t)MAX_WINDOW_SAMPLES);
    const double steps = ceil(fmin(tile_spread + margin, longest) / step_samples(by));
    const double width = fmax(fmin(patch_spread + margin, longest), steps * step_samples(by));
    census->steps += share * steps;
    census->share[width_index((int)sono_round_up((size_t)ceil(width), WIDTH_UNIT))] += share;
}

} // namespace das_tensor
