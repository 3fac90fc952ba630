/* The variants of delay and sum on tensor cores: which problems they take, and their plans. */
#include <stdlib.h>

#include "kernels/das/cuda/sorted/das_sorted.cuh"

namespace das_tensor
{

constexpr size_t MIN_FRAMES = 4, MIN_SORTED_FRAMES = 16;

struct plan {
    const sono_das_problem *problem;
    job work;
    wgmma_plan *wgmma; /* or NULL, for mma */
};

static sono_status find_sorted_layout(sorted_layout *out, leg_orders *orders,
                                      const sono_das_problem *problem, const sono_gpu *gpu,
                                      sono_error *err)
{
    out->time = {INFINITY, nullptr};
    SONO_TRY(leg_orders_create(orders, problem, err));
    *out = choose_sorted_layout(problem, *orders, gpu);
    return SONO_OK;
}

/* Its time is infinite if memory ran out. */
static sorted_layout sorted_layout_of(const sono_das_problem *problem, const sono_gpu *gpu)
{
    sorted_layout layout;
    leg_orders orders = {};
    sono_error ignored;
    find_sorted_layout(&layout, &orders, problem, gpu, &ignored);
    leg_orders_destroy(&orders);
    return layout;
}

timing time_sorted(const sono_das_problem *problem, const sono_gpu *gpu)
{
    return sorted_layout_of(problem, gpu).time;
}

/* The rectangles of a variant, and for ensemble_sorted those that it falls back on. */
static tiled_layout tiled_layout_of(way by, const sono_das_problem *problem, const slopes &seen,
                                    const sono_gpu *gpu)
{
    tiling_cost cost;
    if (by == BY_MMA || by == BY_SORTING)
        return {choose_tiling(&cost, problem, seen), {}, {}};
    return choose_tiled_layout(problem, seen, by == BY_SPARSE, gpu);
}

static bool is_too_large(way by, const sono_das_problem *p, size_t n_patches)
{
    const size_t n_legs = SONO_MAX(p->n_transmits, p->n_receivers) + BUNDLE_LEGS;
    if (n_patches * SONO_MAX(n_legs, p->max_frames) > INT_MAX)
        return true;
    const size_t patch_bundles = most_bundles(p->n_transmits, p->n_receivers);
    return by != BY_MMA &&
           (n_legs > UINT16_MAX || n_patches * patch_bundles > INT_MAX ||
            p->n_transmits * p->n_receivers * sono_ceil_div(p->max_frames, OCTET) > INT_MAX / 2);
}

/* Where a table gives a leg no weight, its time may mean nothing, and pixels cannot be sorted by
 * it. */
static bool has_gaps_in_times(const sono_leg *legs, size_t n_legs)
{
    for (const sono_leg *leg = legs; leg < legs + n_legs; leg++)
        if (leg->is_shaded && leg->timing != SONO_TIMING_MAPPED)
            return true;
    return false;
}

template <way BY>
static const char *declines(const sono_das_problem *problem, const sono_target *target)
{
    const sono_gpu *gpu = &target->gpu;
    const bool is_choice = !problem->is_variant_forced;
    if (const char *why =
            cannot_batch(problem, BY == BY_SORTING && is_choice ? MIN_SORTED_FRAMES : MIN_FRAMES))
        return why;
    if (BY != BY_MMA && !wgmma_is_present(gpu))
        return "needs a Hopper card, and a build for sm_90a";
    if (!has_mma(gpu))
        return "needs compute capability 8.0, and a build for it";
    if (BY == BY_SPARSE && problem->interpolation != SONO_LINEAR)
        return "interpolates linearly";
    if (BY == BY_SORTING && (problem->grid.kind == SONO_GRID_POINTS || problem->grid.z.count < 2))
        return "the grid has no depth to sort along";
    if (BY == BY_SORTING && is_choice &&
        (has_gaps_in_times(problem->transmit_legs, problem->n_transmits) ||
         has_gaps_in_times(problem->receive_legs, problem->n_receivers)))
        return "some flight times are missing";
    tiling_cost cost;
    const slopes seen = sample_slopes(problem);
    choose_tiling(&cost, problem, seen);
    if (cost.spread_samples > MAX_SPREAD_SAMPLES)
        return "the grid is too coarse";
    if (is_too_large(BY, problem, count_patches(tiled_layout_of(BY, problem, seen, gpu).tiles)) ||
        (BY == BY_SORTING && !is_choice && isinf(time_sorted(problem, gpu).ps)))
        return "too large";
    return declines_as_slower(BY, problem, seen, gpu);
}

template <way BY> static size_t bytes(const sono_das_problem *p, const sono_target *target)
{
    const size_t n_patches =
        count_patches(tiled_layout_of(BY, p, sample_slopes(p), &target->gpu).tiles);
    size_t most = tables_bytes(p, n_patches, p->n_transmits, p->n_receivers);
    if (BY == BY_WGMMA || BY == BY_SPARSE)
        most += bundle_list_bytes(n_patches, p->n_transmits, p->n_receivers);
    if (BY == BY_SORTING) {
        const sorted_layout layout = sorted_layout_of(p, &target->gpu);
        most = isinf(layout.time.ps) ? most : SONO_MAX(most, sorted_bytes(layout, p));
    }
    return most + packed_bytes(p);
}

/* What only the making of a plan needs. */
struct scaffold {
    sono_das_problem scene;
    leg_orders orders;
    trace_list traces;
};

static void destroy_geometry(job *work)
{
    tables_destroy(&work->geometry);
    free_array(work->partial.data);
    free_array(work->partial.places);
    work->geometry = {};
    work->partial = {};
}

/* Leaves no geometry if the estimate of the windows proves far wrong. */
static sono_status build_sorted(plan *p, weighting *by, scaffold *s, const sono_gpu *gpu,
                                sono_error *err)
{
    const sono_das_problem *problem = p->problem;
    sorted_layout l;
    SONO_TRY(find_sorted_layout(&l, &s->orders, problem, gpu, err));
    SONO_TRY(trace_list_create(&s->traces, problem, s->orders.of[RECEIVE], err));
    if (isinf(l.time.ps))
        return SONO_OK;
    *by = l.load.by;
    SONO_TRY(sorted_tables_create(&p->work, l, s->orders, problem, s->scene, s->traces, err));
    SONO_TRY(wgmma_create(&p->wgmma, p->work.geometry, l.load,
                          most_bundles(l.most_legs[TRANSMIT], l.most_legs[RECEIVE]),
                          problem->max_frames, gpu, err));
    if (!p->wgmma)
        destroy_geometry(&p->work);
    return SONO_OK;
}

static sono_status build_tiled(plan *p, weighting *by, way asked, const scaffold &s,
                               const sono_gpu *gpu, sono_error *err)
{
    const sono_das_problem *problem = p->problem;
    const tiled_layout l = tiled_layout_of(asked, problem, sample_slopes(problem), gpu);
    const patch_legs all = {nullptr, {}, 0, {problem->n_transmits, problem->n_receivers}};
    SONO_TRY(tile_pixels(&p->work.geometry, l.tiles, err));
    SONO_TRY(tabulate_legs(&p->work.geometry, problem, s.scene, all, s.traces, err));
    *by = l.load.by;
    return asked == BY_MMA || asked == BY_SORTING
               ? SONO_OK
               : wgmma_create(&p->wgmma, p->work.geometry, l.load,
                              most_bundles(problem->n_transmits, problem->n_receivers),
                              problem->max_frames, gpu, err);
}

/* If the tables show that wgmma cannot do the work, mma does it, as that takes any window. */
static sono_status build(plan *p, scaffold *s, way asked, const sono_gpu *gpu, sono_error *err)
{
    weighting by = LINEAR;
    SONO_TRY(sono_das::scene_create(&s->scene, p->problem, err));
    SONO_TRY(asked == BY_SORTING ? build_sorted(p, &by, s, gpu, err)
                                 : trace_list_create(&s->traces, p->problem, nullptr, err));
    if (!p->wgmma)
        SONO_TRY(build_tiled(p, &by, asked, *s, gpu, err));
    const sample_order order = p->wgmma && by == SPARSE ? RUNS : PLANAR;
    SONO_TRY(packed_create(&p->work.frames, p->problem, s->traces, &p->work.geometry, order, err));
    p->work.frames.is_eager = code_capability(gpu) >= 90;
    return p->wgmma ? wgmma_describe_frames(p->wgmma, p->work.frames, err)
                    : mma_prepare(p->work, err);
}

template <way BY>
static sono_status create(void **out, const sono_das_problem *problem, const sono_target *target,
                          sono_error *err)
{
    plan *p = (plan *)(*out = calloc(1, sizeof(plan)));
    if (!p)
        return sono_fail_memory(err);
    p->problem = problem;
    scaffold s = {};
    const sono_status status = build(p, &s, BY, &target->gpu, err);
    sono_das::scene_destroy(&s.scene);
    leg_orders_destroy(&s.orders);
    trace_list_destroy(&s.traces);
    return status;
}

static sono_status multiply(const plan *p, const job &work, sono_stream stream, sono_error *err)
{
    if (!p->wgmma)
        return mma_multiply(work, stream, err);
    SONO_TRY(wgmma_multiply(p->wgmma, work, stream, err));
    return work.partial.data ? add_partial_images(work, stream, err) : SONO_OK;
}

static sono_status run(void *opaque, const sono_das_call *call, sono_error *err)
{
    const plan *p = (const plan *)opaque;
    job work = p->work;
    work.out = (float2 *)call->out;
    work.n_frames = (unsigned)call->n_frames;
    SONO_TRY(pack(work.frames, p->problem, call->in, work.n_frames, call->stream, err));
    SONO_TRY(multiply(p, work, call->stream, err));
    work.of_remainders = true;
    return work.frames.remainders ? multiply(p, work, call->stream, err) : SONO_OK;
}

static void destroy(void *opaque)
{
    plan *p = (plan *)opaque;
    if (!p)
        return;
    wgmma_destroy(p->wgmma);
    packed_destroy(&p->work.frames);
    destroy_geometry(&p->work);
    free(p);
}

template <way BY> constexpr sono_das_variant variant(const char *name, const char *suits)
{
    return {name, suits, SONO_UNIT_CUDA, declines<BY>, bytes<BY>, create<BY>, run, destroy};
}

} // namespace das_tensor

extern "C" const sono_das_variant sono_das_ensemble_sorted =
    das_tensor::variant<das_tensor::BY_SORTING>(
        "ensemble_sorted", "batches of frames on coarse grids, on Hopper's tensor cores");
extern "C" const sono_das_variant sono_das_ensemble_wgmma =
    das_tensor::variant<das_tensor::BY_WGMMA>("ensemble_wgmma",
                                              "batches of frames on Hopper's tensor cores");
extern "C" const sono_das_variant sono_das_ensemble_sparse =
    das_tensor::variant<das_tensor::BY_SPARSE>(
        "ensemble_sparse", "long batches on grids of medium steps, on Hopper's tensor cores");
extern "C" const sono_das_variant sono_das_ensemble_mma =
    das_tensor::variant<das_tensor::BY_MMA>("ensemble_mma", "batches of frames on tensor cores");
