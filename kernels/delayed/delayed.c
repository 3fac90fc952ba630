/* Divides a grid into strips, and hands them to the target's unit. */
#include "kernels/delayed/delayed_unit.h"

#include <stdlib.h>

#include "base/own_memory.h"

struct sono_delayed {
    sono_delayed_plan plan;
    const sono_target *target;
    bool is_uploaded;
};

static const sono_delayed_unit *unit_of(const sono_target *target)
{
    switch (target->unit) {
#if SONO_HAVE_CUDA
    case SONO_UNIT_CUDA: return &sono_delayed_cuda;
#endif
#if SONO_X86
    case SONO_UNIT_AVX512: return &sono_delayed_avx512;
    case SONO_UNIT_AVX2: return &sono_delayed_avx2;
#endif
    default: return &sono_delayed_portable;
    }
}

/* The most floats that combine_lanes.h and slsc_half.cuh take for a pixel. */
static size_t count_workspace(const sono_delayed_options *o, size_t n_channels)
{
    const size_t pad = SONO_MOST_LANES, n = sono_round_up(n_channels, pad);
    const size_t size = (size_t)sono_subarray_size(o, (int)n_channels);
    const size_t stride = sono_round_up(size, pad);
    const size_t n_lags = (size_t)sono_max_lag(o, (int)n_channels);
    switch (o->output) {
    case SONO_DELAYED_MINIMUM_VARIANCE:
        return n + 2 * (n + pad) + 2 * (size * stride + pad) + 4 * (stride + pad);
    case SONO_DELAYED_SLSC:
        return SONO_MAX(2 * n + 2 * (n + n_lags + 9 * pad) + n_lags + 4, 6 * (n + pad) + n_lags);
    case SONO_DELAYED_PHASE_COHERENCE: return 3 * n;
    default: return 0;
    }
}

static sono_delayed_plan lay_out(const sono_delayed_options *options, const sono_das_problem *p,
                                 const sono_target *target, size_t free_bytes)
{
    /* A CPU's strip stays in its cache, and a GPU's keeps every multiprocessor busy. */
    const bool is_gpu = sono_target_is_gpu(target);
    const size_t strip_bytes = is_gpu ? SONO_MIN((size_t)512 << 20, free_bytes / 8) : 1 << 20;
    const size_t most_table_bytes = SONO_MIN(free_bytes / 4, (size_t)(is_gpu ? 4 : 1) << 30);

    sono_delayed_plan plan = {.problem = *p, .options = *options};
    plan.n_rows = options->n_rows_averaged ? p->grid.z.count : 1;
    plan.n_columns = sono_grid_size(&p->grid) / plan.n_rows;
    plan.n_padded = sono_round_up(p->n_receivers, SONO_MOST_LANES);
    const size_t table = (p->n_transmits + p->n_receivers) * SONO_TABLE_PLANES;
    const size_t scratch =
        options->output == SONO_DELAYED_CHANNELS ? 0 : SONO_SCRATCH_PLANES * plan.n_padded;
    size_t columns = strip_bytes / ((table + scratch) * sizeof(float) * plan.n_rows);
    if (plan.n_rows == 1)
        columns = sono_round_up(columns + 1, SONO_MOST_LANES);
    plan.strip_columns = SONO_MAX(SONO_MIN(columns, plan.n_columns), 1);
    plan.n_strips = sono_ceil_div(plan.n_columns, plan.strip_columns);
    plan.table_size = sono_round_up(plan.strip_columns * plan.n_rows, SONO_MOST_LANES) * table;
    plan.scratch_size = plan.strip_columns * plan.n_rows * scratch;
    plan.workspace_size = sono_round_up(count_workspace(options, p->n_receivers), SONO_MOST_LANES);
    plan.n_workers = is_gpu ? 1 : sono_threads_count(target->threads);
    plan.keeps_tables = plan.n_strips <= plan.n_workers ||
                        plan.n_strips * plan.table_size * sizeof(float) <= most_table_bytes;
    plan.n_workspaces = !is_gpu ? plan.n_workers
                        : plan.workspace_size > SONO_SHARED_WORKSPACE
                            ? 8 * (size_t)target->gpu.n_multiprocessors
                            : 0;
    return plan;
}

static size_t tables_bytes(const sono_delayed_plan *plan)
{
    return (plan->keeps_tables ? plan->n_strips : plan->n_workers) * plan->table_size *
           sizeof(float);
}

static size_t scratch_bytes(const sono_delayed_plan *plan)
{
    return plan->n_workers * plan->scratch_size * sizeof(float);
}

static size_t workspaces_bytes(const sono_delayed_plan *plan)
{
    return plan->n_workspaces * plan->workspace_size * sizeof(float);
}

size_t sono_delayed_bytes(const sono_delayed_options *options, const sono_das_problem *problem,
                          const sono_target *target, size_t free_bytes)
{
    const sono_delayed_plan plan = lay_out(options, problem, target, free_bytes);
    const size_t copy_bytes =
        (problem->n_transmits + problem->n_receivers) * (sizeof(sono_leg) + sizeof(double)) +
        problem->n_transmits * problem->n_receivers * sizeof(int32_t);
    return tables_bytes(&plan) + scratch_bytes(&plan) + workspaces_bytes(&plan) +
           (sono_target_is_gpu(target) ? copy_bytes : 0);
}

typedef struct {
    const sono_delayed *delayed;
    float *out;
    const float *in;
    size_t n_frames; /* 0 to fill the tables that are kept */
    sono_stream stream;
} job;

static sono_status run_strip(const job *j, size_t index, size_t worker, sono_error *err)
{
    const sono_delayed_plan *plan = &j->delayed->plan;
    const sono_das_problem *p = &plan->problem;
    const sono_delayed_unit *unit = unit_of(j->delayed->target);
    sono_strip strip = {
        .first_column = index * plan->strip_columns,
        .table = plan->tables + (plan->keeps_tables ? index : worker) * plan->table_size,
        .scratch = plan->scratch ? plan->scratch + worker * plan->scratch_size : NULL,
        .workspace = plan->workspaces ? plan->workspaces + worker * plan->workspace_size : NULL};
    strip.n_columns = SONO_MIN(plan->strip_columns, plan->n_columns - strip.first_column);
    strip.n_pixels = strip.n_columns * plan->n_rows;
    if (!plan->keeps_tables || !j->n_frames)
        SONO_TRY(unit->tabulate(plan, &strip, j->stream, err));
    const size_t n_out = sono_delayed_count_images(&plan->options, p) * sono_grid_size(&p->grid);
    for (size_t f = 0; f < j->n_frames; f++) {
        strip.in = j->in + 2 * f * p->n_traces * p->n_samples;
        strip.out = j->out + 2 * f * n_out;
        SONO_TRY(unit->delay(plan, &strip, j->stream, err));
        if (plan->options.output != SONO_DELAYED_CHANNELS)
            SONO_TRY(unit->combine(plan, &strip, j->stream, err));
    }
    return SONO_OK;
}

/* A CPU's steps cannot fail. */
static void run_strip_on_host(void *context, size_t index, size_t worker)
{
    (void)run_strip(context, index, worker, NULL);
}

static sono_status run_strips(job j, sono_error *err)
{
    const sono_target *target = j.delayed->target;
    if (!sono_target_is_gpu(target))
        sono_threads_for(target->threads, j.delayed->plan.n_strips, run_strip_on_host, &j);
    for (size_t i = 0; sono_target_is_gpu(target) && i < j.delayed->plan.n_strips; i++)
        SONO_TRY(run_strip(&j, i, 0, err));
    return SONO_OK;
}

/* Makes the array, if it has any size, and clears it. */
static sono_status create_zeros(float **out, size_t bytes, const sono_target *target,
                                sono_stream stream, sono_error *err)
{
    if (!bytes)
        return SONO_OK;
    SONO_TRY(sono_own_memory_create((void **)out, sono_target_space(target), bytes, err));
    return sono_target_clear(target, *out, bytes, stream, err);
}

static sono_status fill(sono_delayed *d, sono_stream stream, sono_error *err)
{
    sono_delayed_plan *plan = &d->plan;
    SONO_TRY(sono_own_memory_create((void **)&plan->tables, sono_target_space(d->target),
                                    tables_bytes(plan), err));
    SONO_TRY(create_zeros(&plan->scratch, scratch_bytes(plan), d->target, stream, err));
    SONO_TRY(create_zeros(&plan->workspaces, workspaces_bytes(plan), d->target, stream, err));
    return plan->keeps_tables ? run_strips((job){.delayed = d, .stream = stream}, err) : SONO_OK;
}

sono_status sono_delayed_create(sono_delayed **out, const sono_delayed_options *options,
                                const sono_das_problem *problem, const sono_target *target,
                                size_t free_bytes, sono_error *err)
{
    sono_delayed *d = *out = calloc(1, sizeof *d);
    if (!d)
        return sono_fail_memory(err);
    d->plan = lay_out(options, problem, target, free_bytes);
    d->target = target;
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(target)) {
        sono_stream stream;
        sono_error later;
        d->is_uploaded = true;
        SONO_TRY(sono_delayed_upload(&d->plan.problem, problem, err));
        SONO_TRY(sono_stream_create(&stream, err));
        sono_status filled = fill(d, stream, err);
        sono_status finished = sono_stream_finish(stream, filled == SONO_OK ? err : &later);
        sono_stream_destroy(stream);
        return filled == SONO_OK ? finished : filled;
    }
#endif
    return fill(d, NULL, err);
}

void sono_delayed_destroy(sono_delayed **delayed)
{
    sono_delayed *d = *delayed;
    if (!d)
        return;
#if SONO_HAVE_CUDA
    if (d->is_uploaded)
        sono_delayed_unload(&d->plan.problem);
#endif
    sono_memory_destroy(d->plan.tables, sono_target_space(d->target));
    sono_memory_destroy(d->plan.scratch, sono_target_space(d->target));
    sono_memory_destroy(d->plan.workspaces, sono_target_space(d->target));
    free(d);
    *delayed = NULL;
}

sono_status sono_delayed_run(sono_delayed *delayed, float *out, const float *in, size_t n_frames,
                             sono_stream stream, sono_error *err)
{
    return run_strips((job){delayed, out, in, n_frames, stream}, err);
}
