#include "kernels/views/sums.h"

extern const sono_das_variant sono_das_cuda_direct, sono_das_avx512_lean, sono_das_avx2_lean,
    sono_das_portable_lean;

/* These read the legs again in every call. On a CPU they read them from the problem itself. */
static const sono_das_variant *variant_without_tables(const sono_target *target)
{
    static const sono_das_variant *const variants[] = {
#if SONO_HAVE_CUDA
        &sono_das_cuda_direct,
#endif
#if SONO_X86
        &sono_das_avx512_lean,
        &sono_das_avx2_lean,
#endif
        &sono_das_portable_lean
    };
    size_t i = 0;
    while (i + 1 < SONO_COUNT(variants) && !sono_target_runs(target, variants[i]->unit))
        i++;
    return variants[i];
}

static bool view_moves(const sono_view_job *job, size_t v)
{
    return job->moves[job->views.list[v].send] || job->moves[job->views.list[v].hear];
}

/* A plan has its own copy of the traces too, so on a CPU the views that have no tables share one:
 * one for those that are folded, and one for the rest. */
static size_t find_plan(const sono_view_sums *sums, size_t v)
{
    const sono_view_plan *plans = sums->plans;
    if (sono_target_is_gpu(sums->target) ||
        plans[v].variant != variant_without_tables(sums->target))
        return v;
    size_t first = 0;
    while (plans[first].variant != plans[v].variant ||
           plans[first].problem.reciprocal != plans[v].problem.reciprocal)
        first++;
    return first;
}

static void plan_each(sono_view_sums *sums, size_t free_bytes)
{
    /* Tables save a CPU less than half of its time, which is not worth gigabytes. */
    const size_t ample_host_bytes = (size_t)1 << 29;
    const sono_target *target = sums->target;
    const size_t n_views = sums->job.views.count;
    size_t table_bytes = free_bytes;
    if (!sono_target_is_gpu(target) && n_views > 1)
        table_bytes = SONO_MIN(free_bytes / 2, ample_host_bytes);
    for (size_t v = 0; v < n_views; v++) {
        sono_view_plan *plan = &sums->plans[v];
        const sono_das_problem *p = &plan->problem;
        plan->problem = sums->problems[v] = sono_view_problem(&sums->job, v);
        plan->variant = sono_das_select(p, target, table_bytes);
        size_t bytes = plan->variant->bytes(p, target);
        if (view_moves(&sums->job, v) || bytes > table_bytes)
            plan->variant = variant_without_tables(target);
        sums->plan_of[v] = find_plan(sums, v);
        bytes =
            sono_finisher_bytes(p) + (sums->plan_of[v] == v ? plan->variant->bytes(p, target) : 0);
        sums->bytes += bytes;
        table_bytes -= SONO_MIN(bytes, table_bytes);
    }
    sums->kernel = sums->plans[0].variant->name;
}

void sono_view_sums_plan(sono_view_sums *out, const sono_view_job *job, const sono_target *target,
                         size_t free_bytes)
{
    *out = (sono_view_sums){.job = *job, .target = target};
#if SONO_HAVE_CUDA
    const bool is_worthwhile = job->views.count > 1 || view_moves(job, 0);
    const size_t bytes = sono_target_is_gpu(target) && is_worthwhile ? sono_joint_bytes(job) : 0;
    if (bytes && bytes <= free_bytes) {
        out->is_joint = true;
        out->kernel = "cuda_views";
        out->bytes = bytes;
        return;
    }
#endif
    plan_each(out, free_bytes);
}

sono_status sono_view_sums_start(sono_view_sums *sums, sono_error *err)
{
#if SONO_HAVE_CUDA
    if (sums->is_joint)
        return sono_joint_create(&sums->joint, &sums->job, sums->target, err);
#endif
    for (size_t v = 0; v < sums->job.views.count; v++) {
        sono_view_plan *plan = &sums->plans[v];
        /* The grid's points are on the target only now. */
        plan->problem = sums->problems[v] = sono_view_problem(&sums->job, v);
        SONO_TRY(sono_finisher_create(&sums->finishers[v], &sums->problems[v], sums->target, err));
        if (sums->plan_of[v] == v)
            SONO_TRY(plan->variant->create(&plan->plan, &plan->problem, sums->target, err));
    }
    return SONO_OK;
}

void sono_view_sums_destroy(sono_view_sums *sums)
{
#if SONO_HAVE_CUDA
    sono_joint_destroy(sums->joint);
#endif
    for (size_t v = 0; v < sums->job.views.count; v++) {
        if (sums->plans[v].variant)
            sums->plans[v].variant->destroy(sums->plans[v].plan);
        sono_finisher_destroy(&sums->finishers[v]);
    }
    *sums = (sono_view_sums){0};
}

void *sono_view_sums_legs(const sono_view_sums *sums, sono_path path)
{
#if SONO_HAVE_CUDA
    if (sums->joint)
        return sono_joint_legs(sums->joint, path);
#endif
    (void)sums, (void)path;
    return NULL;
}

sono_status sono_view_sums_load(sono_view_sums *sums, const void *iq, sono_stream stream,
                                sono_error *err)
{
#if SONO_HAVE_CUDA
    if (sums->joint)
        return sono_joint_load(sums->joint, iq, stream, err);
#endif
    (void)sums, (void)iq, (void)stream, (void)err;
    return SONO_OK;
}

static sono_status run_view(sono_view_sums *sums, size_t v, sono_das_call *call, sono_error *err)
{
    sono_view_plan *plan = &sums->plans[sums->plan_of[v]];
    const sono_finisher *finisher = &sums->finishers[v];
    if (finisher->weights && view_moves(&sums->job, v)) {
        if (sono_target_is_gpu(sums->target))
            SONO_TRY(sono_stream_finish(call->stream, err));
        SONO_TRY(sono_sum_weights(finisher->weights, &sums->problems[v], sums->target, err));
    }
    plan->problem = sums->problems[v];
    call->powers = finisher->powers;
    call->n_transmits = plan->problem.n_transmits;
    SONO_TRY(plan->variant->run(plan->plan, call, err));
    return sono_finisher_run(finisher, call->out, 1, call->stream, err);
}

sono_status sono_view_sums_run(sono_view_sums *sums, float *out, const void *iq, sono_stream stream,
                               sono_error *err)
{
#if SONO_HAVE_CUDA
    if (sums->joint)
        return sono_joint_run(sums->joint, out, stream, err);
#endif
    sono_das_call call = {.in = iq, .n_frames = 1, .stream = stream};
    for (size_t v = 0; v < sums->job.views.count; v++) {
        call.out = out + 2 * v * sono_grid_size(&sums->problems[v].grid);
        SONO_TRY(run_view(sums, v, &call, err));
    }
    return SONO_OK;
}
