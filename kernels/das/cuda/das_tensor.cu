/* The variants of delay and sum for many frames: which problems they take, and their plans. */
#include <atomic>
#include <limits.h>
#include <stdlib.h>

#include "kernels/das/cuda/das_tensor.cuh"

namespace das_tensor
{

constexpr size_t MIN_FRAMES = 4, MAX_FRAMES = 1 << 16;

/* Delays are floats that count from a tile's earliest, and beyond this they lose their fraction. */
constexpr double MAX_SPREAD_SAMPLES = 4096;

/* The length of the heaviest leg's turn. For a product, two multiplied still fit a half and light
 * ones keep their precision. Gathering multiplies samples by it, in half precision. */
constexpr double PRODUCT_TURN = 128, GATHER_TURN = 1;

struct plan {
    const sono_das_problem *problem;
    job work;
    wgmma_plan *wgmma; /* for planar frames */
    unsigned n_multiprocessors;
};

/* Spans leave out a leg that is longer than any record; only such an offset could bring it back. */
static bool has_vast_offset(const sono_leg *legs, size_t n_legs, double sample_rate_hz)
{
    for (size_t i = 0; i < n_legs; i++)
        if (fabs(legs[i].offset_s) * sample_rate_hz > MAX_SAMPLES)
            return true;
    return false;
}

static const char *declines_either(tiling_cost *cost, const sono_das_problem *problem)
{
    if (problem->max_frames < MIN_FRAMES || problem->group_transmits < problem->n_transmits)
        return "too few frames at a time";
    if (problem->precision != SONO_PRECISION_AUTO)
        return "works in half precision";
    if (problem->method != SONO_METHOD_DAS)
        return "the method is not a matrix product";
    if (problem->per_transmit)
        return "gives only the sum over transmits";
    if (problem->n_samples > MAX_SAMPLES || problem->max_frames > MAX_FRAMES ||
        sono_grid_size(&problem->grid) > INT_MAX ||
        problem->n_transmits * problem->n_receivers > INT_MAX)
        return "too large";
    if (has_vast_offset(problem->transmit_legs, problem->n_transmits, problem->sample_rate_hz) ||
        has_vast_offset(problem->receive_legs, problem->n_receivers, problem->sample_rate_hz))
        return "the record starts too late";
    const size_t n_patches = count_patches(choose_tiling(cost, problem));
    if (cost->spread_samples > MAX_SPREAD_SAMPLES)
        return "the grid is too coarse";
    const size_t n_legs = SONO_MAX(problem->n_transmits, problem->n_receivers) + BUNDLE_LEGS;
    return n_patches * SONO_MAX(n_legs, problem->max_frames) > INT_MAX ? "too large" : nullptr;
}

static const char *cannot_gather(const sono_das_problem *problem)
{
    const size_t trace_lines = problem->n_samples + 2 * STEP_SAMPLES;
    if (problem->interpolation != SONO_LINEAR)
        return "interpolates linearly";
    return problem->n_transmits * problem->n_receivers * trace_lines > UINT_MAX ? "too large"
                                                                                : nullptr;
}

static const char *declines_as_slower(way by, const sono_das_problem *problem, tiling_cost cost)
{
    const double own_ps = estimate_ps(by, problem, cost);
    if (!cannot_gather(problem) && estimate_ps(BY_GATHER, problem, cost) < own_ps)
        return problem->max_frames < 32 ? "too few frames at a time" : "the grid is too coarse";
    if (estimate_single_frames_ps(problem, cost) < own_ps)
        return "the frames are faster one by one";
    return nullptr;
}

static const char *declines_wgmma(const sono_das_problem *problem, const sono_target *target)
{
    tiling_cost cost;
    if (const char *why = declines_either(&cost, problem))
        return why;
    if (!wgmma_is_present(&target->gpu))
        return "needs a Hopper card, and a build for sm_90a";
    if (!wgmma_holds(cost.widest_samples))
        return "the grid is too coarse";
    return declines_as_slower(BY_WGMMA, problem, cost);
}

__global__ static void nothing() {}

/* The architecture that the device's code was written for, which is older than the device if the
 * build has none nearer. All kernels are built alike. The answer is kept, as wgmma_is_present's is.
 */
static int code_capability(const sono_gpu *gpu)
{
    static std::atomic<int> by_capability[256];
    std::atomic<int> &known = by_capability[gpu->capability % SONO_COUNT(by_capability)];
    cudaFuncAttributes attributes;
    sono_error ignored;
    if (!known &&
        sono_gpu_check(cudaFuncGetAttributes(&attributes, nothing), "mma", &ignored) == SONO_OK)
        known = attributes.ptxVersion;
    return known;
}

static bool has_mma(const sono_gpu *gpu)
{
    return gpu->capability >= 80 && code_capability(gpu) >= 80;
}

static const char *declines_mma(const sono_das_problem *problem, const sono_target *target)
{
    tiling_cost cost;
    if (const char *why = declines_either(&cost, problem))
        return why;
    if (!has_mma(&target->gpu))
        return "needs compute capability 8.0, and a build for it";
    return declines_as_slower(BY_MMA, problem, cost);
}

static const char *declines_gather(const sono_das_problem *problem, const sono_target *)
{
    tiling_cost cost;
    if (const char *why = declines_either(&cost, problem))
        return why;
    if (const char *why = cannot_gather(problem))
        return why;
    return declines_as_slower(BY_GATHER, problem, cost);
}

static sample_order order_for(way by, const sono_das_problem *problem)
{
    if (by == BY_GATHER)
        return problem->exact_samples ? FLOAT_LINES : HALF_LINES;
    return by == BY_WGMMA ? PLANAR : INTERLEAVED;
}

template <way BY> static size_t bytes(const sono_das_problem *problem, const sono_target *)
{
    tiling_cost cost;
    return tables_bytes(problem, choose_tiling(&cost, problem)) +
           packed_bytes(problem, order_for(BY, problem));
}

static sono_status build(plan *p, const trace_list &traces, const sono_gpu *gpu, way by,
                         sono_error *err)
{
    tiling_cost cost;
    tables *geometry = &p->work.geometry;
    SONO_TRY(tables_create(geometry, p->problem, choose_tiling(&cost, p->problem), traces,
                           by == BY_GATHER ? GATHER_TURN : PRODUCT_TURN, err));
    /* The estimate can miss a window that outgrows shared memory; mma takes any. */
    if (by == BY_WGMMA && !wgmma_holds(geometry->widest_samples))
        by = BY_MMA;
    p->n_multiprocessors = gpu->n_multiprocessors;
    SONO_TRY(packed_create(&p->work.frames, p->problem, traces, geometry->record,
                           order_for(by, p->problem), has_mma(gpu), err));
    return by == BY_WGMMA
               ? wgmma_create(&p->wgmma, p->work, cost, p->problem->deterministic, gpu, err)
               : SONO_OK;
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
    SONO_TRY(pack(work, p->problem, call->in, call->stream, err));
    if (is_in_lines(work.frames.order))
        return gather(work, p->problem->deterministic, p->n_multiprocessors, call->stream, err);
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

} // namespace das_tensor

extern "C" const sono_das_variant sono_das_ensemble_wgmma = {
    "ensemble_wgmma",
    "batches of frames on Hopper's tensor cores",
    SONO_UNIT_CUDA,
    das_tensor::declines_wgmma,
    das_tensor::bytes<das_tensor::BY_WGMMA>,
    das_tensor::create<das_tensor::BY_WGMMA>,
    das_tensor::run,
    das_tensor::destroy};

extern "C" const sono_das_variant sono_das_ensemble_mma = {"ensemble_mma",
                                                           "batches of frames on tensor cores",
                                                           SONO_UNIT_CUDA,
                                                           das_tensor::declines_mma,
                                                           das_tensor::bytes<das_tensor::BY_MMA>,
                                                           das_tensor::create<das_tensor::BY_MMA>,
                                                           das_tensor::run,
                                                           das_tensor::destroy};

extern "C" const sono_das_variant sono_das_ensemble_gather = {
    "ensemble_gather",
    "batches of frames on coarse grids, or without tensor cores",
    SONO_UNIT_CUDA,
    das_tensor::declines_gather,
    das_tensor::bytes<das_tensor::BY_GATHER>,
    das_tensor::create<das_tensor::BY_GATHER>,
    das_tensor::run,
    das_tensor::destroy};
