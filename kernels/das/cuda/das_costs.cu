/* The choice among the ways to sum, by an estimate of each one's time. The figures are fitted to
 * the jobs of `sonopipe bench --sweep 40`, with seeds 1, 2 and 77, on Hopper. Shared memory and
 * instruction issue do as much in a cycle on every card, so only the tensor cores' and the memory's
 * parts are scaled to the card in use. */
#include <atomic>

#include "kernels/das/cuda/das_tensor_products.cuh"

namespace das_tensor
{

constexpr size_t MAX_FRAMES = 1 << 16;

__global__ static void nothing() {}

/* It is older than the device if the build has none nearer. All kernels are built alike. The answer
 * is kept, as wgmma_is_present's is. */
int code_capability(const sono_gpu *gpu)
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

/* Tables leave out a leg that is longer than any record. That is wrong only if the other leg has an
 * offset as vast. */
static bool has_vast_offset(const sono_leg *legs, size_t n_legs, double sample_rate_hz)
{
    for (size_t i = 0; i < n_legs; i++)
        if (fabs(legs[i].offset_s) * sample_rate_hz > MAX_SAMPLES)
            return true;
    return false;
}

const char *cannot_batch(const sono_das_problem *problem, size_t least_frames)
{
    if (problem->max_frames < least_frames || problem->group_transmits < problem->n_transmits)
        return "too few frames at a time";
    if (problem->precision != SONO_PRECISION_AUTO)
        return "works in half precision";
    if (problem->method != SONO_METHOD_DAS)
        return "the method is not a plain sum";
    if (problem->per_transmit)
        return "gives only the sum over transmits";
    if (problem->n_samples > MAX_SAMPLES || problem->max_frames > MAX_FRAMES ||
        sono_grid_size(&problem->grid) > INT_MAX ||
        problem->n_transmits * problem->n_receivers > INT_MAX)
        return "too large";
    if (has_vast_offset(problem->transmit_legs, problem->n_transmits, problem->sample_rate_hz) ||
        has_vast_offset(problem->receive_legs, problem->n_receivers, problem->sample_rate_hz))
        return "the record starts too late";
    return nullptr;
}

/* Preparing a sample costs sample_ps on an H200, whose memory moves 18 bytes a cycle. */
static timing with_preparation(timing sums, double sample_ps, const sono_das_problem *p,
                               const sono_gpu *gpu)
{
    const double slowness =
        gpu->memory_bytes_per_cycle > 0 ? fmax(18 / gpu->memory_bytes_per_cycle, 1) : 1;
    const double ps =
        sample_ps * slowness * (double)p->n_samples / (double)sono_grid_size(&p->grid);
    return {sums.ps + ps, slower_of(sums, {ps, "DRAM, in preparing the samples"}).limit};
}

/* Packing also adds a few launches. */
static timing with_packing(timing sums, double sample_ps, const sono_das_problem *p,
                           const sono_gpu *gpu)
{
    constexpr double LAUNCHES_PS = 8e6;
    const double n_sums = (double)sono_grid_size(&p->grid) * (double)p->n_transmits *
                          (double)(p->n_receivers * p->max_frames);
    timing t = with_preparation(sums, sample_ps * (p->exact_samples ? 1.5 : 1), p, gpu);
    t.ps += LAUNCHES_PS / n_sums;
    return t;
}

/* The first step is measured on Hopper. On a card for graphics it is counted: with sums in float32,
 * their tensor cores do a quarter of the work in a cycle. Further steps also take more copies. */
static timing time_mma(const sono_das_problem *p, tiling_cost cost, const sono_gpu *gpu)
{
    const size_t n = p->max_frames;
    timing t = {(gpu->is_for_graphics ? 0.28 : 0.18) + 0.35 * (cost.steps - 1), "tensor cores"};
    t.ps *= padding(n, n < 32 ? 32 : 16) * (p->exact_samples ? 2 : 1);
    return t;
}

/* The staged kernels take transmits four at a time, in bundles of 16. They stage a long window in
 * parts. */
static timing time_staging(const sono_das_problem *p, tiling_cost cost, const sono_gpu *gpu)
{
    const double quarters = padding(p->n_transmits, sono_das::QUARTER);
    const double sums_ps = 0.125 * padding(p->n_transmits, sono_das::BUNDLE) + 0.325 * quarters;
    const double windows_ps = 0.015 * cost.steps * cost.steps * quarters;
    timing t = with_preparation(
        {sums_ps + windows_ps, 2 * windows_ps > sums_ps ? "L2" : "instruction issue"}, 5 * quarters,
        p, gpu);
    t.ps *= (p->exact_samples ? 1.6 : 1) * (p->interpolation == SONO_CUBIC ? 1.5 : 1);
    return t;
}

static timing time_of(way by, const sono_das_problem *p, const slopes &seen, const sono_gpu *gpu)
{
    constexpr double LINES_PS = 1.6, OCTETS_PS = 1.9; /* to pack a sample */
    if (by == BY_GATHER)
        return with_packing(time_gather(p, seen, gpu), LINES_PS, p, gpu);
    if (by == BY_SORTING)
        return with_packing(time_sorted(p, gpu), OCTETS_PS, p, gpu);
    if (by == BY_WGMMA || by == BY_SPARSE)
        return with_packing(choose_tiled_layout(p, seen, by == BY_SPARSE, gpu).time, OCTETS_PS, p,
                            gpu);
    tiling_cost cost;
    choose_tiling(&cost, p, seen);
    return by == BY_STAGING ? time_staging(p, cost, gpu)
                            : with_packing(time_mma(p, cost, gpu), OCTETS_PS, p, gpu);
}

const char *declines_as_slower(way by, const sono_das_problem *problem, const slopes &seen,
                               const sono_gpu *gpu)
{
    if (problem->is_variant_forced)
        return nullptr;
    const double own_ps = time_of(by, problem, seen, gpu).ps;
    if (by != BY_GATHER && time_of(BY_GATHER, problem, seen, gpu).ps < own_ps)
        return problem->max_frames < 32 ? "too few frames at a time" : "the grid is too coarse";
    if (by == BY_SORTING && time_of(BY_WGMMA, problem, seen, gpu).ps < own_ps)
        return "the grid is fine enough for rectangular tiles";
    if (by < BY_SPARSE && problem->interpolation == SONO_LINEAR &&
        time_of(BY_SPARSE, problem, seen, gpu).ps < own_ps)
        return "its windows take fewer sparse steps";
    if (time_of(BY_STAGING, problem, seen, gpu).ps < own_ps)
        return "the staged kernels are faster on this grid";
    return nullptr;
}

} // namespace das_tensor

extern "C" const sono_das_variant sono_das_ensemble_sorted, sono_das_ensemble_wgmma,
    sono_das_ensemble_sparse, sono_das_ensemble_mma, sono_das_ensemble_gather,
    sono_das_cuda_staged_half;

const char *sono_das_limit(const sono_das_variant *variant, const sono_das_problem *problem,
                           const sono_target *target)
{
    using namespace das_tensor;
    const sono_das_variant *const by_way[] = {
        &sono_das_ensemble_sorted, &sono_das_ensemble_wgmma,  &sono_das_ensemble_sparse,
        &sono_das_ensemble_mma,    &sono_das_ensemble_gather, &sono_das_cuda_staged_half};
    for (int by = BY_SORTING; by <= BY_STAGING; by++)
        if (variant == by_way[by] && problem->method == SONO_METHOD_DAS)
            return time_of((way)by, problem, sample_slopes(problem), &target->gpu).limit;
    return nullptr;
}
