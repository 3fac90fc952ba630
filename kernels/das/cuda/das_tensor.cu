/* The variants of delay and sum on tensor cores: which problems they take, and their plans. */
#include <stdlib.h>

#include "kernels/das/cuda/das_tensor.cuh"

namespace das_tensor
{

constexpr size_t MIN_FRAMES = 4;

/* Delays are floats that count from a tile's earliest, and beyond this they lose their fraction. */
constexpr double MAX_SPREAD_SAMPLES = 4096;

struct plan {
    const sono_das_problem *problem;
    job work;
    wgmma_plan *wgmma; /* or NULL, for mma */
};

template <way BY>
static const char *declines(const sono_das_problem *problem, const sono_target *target)
{
    if (const char *why = cannot_batch(problem, MIN_FRAMES))
        return why;
    if (BY != BY_MMA && !wgmma_is_present(&target->gpu))
        return "needs a Hopper card, and a build for sm_90a";
    if (!has_mma(&target->gpu))
        return "needs compute capability 8.0, and a build for it";
    if (BY == BY_SPARSE && problem->interpolation != SONO_LINEAR)
        return "interpolates linearly";
    tiling_cost cost;
    const slopes seen = sample_slopes(problem);
    const size_t n_patches = count_patches(choose_tiling(&cost, problem, seen));
    if (cost.spread_samples > MAX_SPREAD_SAMPLES ||
        (BY != BY_MMA && !wgmma_holds(BY, cost.widest_samples)))
        return "the grid is too coarse";
    const size_t n_legs = SONO_MAX(problem->n_transmits, problem->n_receivers) + BUNDLE_LEGS;
    if (n_patches * SONO_MAX(n_legs, problem->max_frames) > INT_MAX ||
        (BY == BY_SPARSE &&
         problem->n_transmits * problem->n_receivers * sono_ceil_div(problem->max_frames, OCTET) >
             INT_MAX / 2))
        return "too large";
    return declines_as_slower(BY, problem, seen, &target->gpu);
}

static size_t bytes(const sono_das_problem *problem, const sono_target *)
{
    tiling_cost cost;
    return tables_bytes(problem, choose_tiling(&cost, problem, sample_slopes(problem))) +
           packed_bytes(problem);
}

static sono_status build(plan *p, const trace_list &traces, const sono_gpu *gpu, way by,
                         sono_error *err)
{
    tiling_cost cost;
    tables *geometry = &p->work.geometry;
    SONO_TRY(tables_create(geometry, p->problem,
                           choose_tiling(&cost, p->problem, sample_slopes(p->problem)), traces,
                           err));
    /* The estimate can miss a window that outgrows shared memory; mma takes any. */
    if (!wgmma_holds(by, geometry->widest_samples))
        by = BY_MMA;
    SONO_TRY(packed_create(&p->work.frames, p->problem, traces, *geometry,
                           by == BY_SPARSE ? RUNS : PLANAR, err));
    p->work.frames.is_eager = code_capability(gpu) >= 90;
    return by != BY_MMA
               ? wgmma_create(&p->wgmma, p->work, cost, p->problem->deterministic, gpu, err)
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
    trace_list traces = {};
    sono_status status = trace_list_create(&traces, problem, err);
    if (status == SONO_OK)
        status = build(p, traces, &target->gpu, BY, err);
    trace_list_destroy(&traces);
    return status;
}

static sono_status multiply(const plan *p, const job &work, sono_stream stream, sono_error *err)
{
    return p->wgmma ? wgmma_multiply(p->wgmma, work, stream, err) : mma_multiply(work, stream, err);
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
    tables_destroy(&p->work.geometry);
    free(p);
}

template <way BY> constexpr sono_das_variant variant(const char *name, const char *suits)
{
    return {name, suits, SONO_UNIT_CUDA, declines<BY>, bytes, create<BY>, run, destroy};
}

} // namespace das_tensor

extern "C" const sono_das_variant sono_das_ensemble_wgmma =
    das_tensor::variant<das_tensor::BY_WGMMA>("ensemble_wgmma",
                                              "batches of frames on Hopper's tensor cores");
extern "C" const sono_das_variant sono_das_ensemble_sparse =
    das_tensor::variant<das_tensor::BY_SPARSE>(
        "ensemble_sparse", "long batches on grids of medium steps, on Hopper's tensor cores");
extern "C" const sono_das_variant sono_das_ensemble_mma =
    das_tensor::variant<das_tensor::BY_MMA>("ensemble_mma", "batches of frames on tensor cores");
