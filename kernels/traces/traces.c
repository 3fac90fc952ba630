/* Puts an operation's tables where the target reads them, and hands the work to its unit. */
#include "kernels/traces/long_filter.h"

#include <stdlib.h>
#include <string.h>

struct sono_trace_kernel {
    const sono_target *target;
    sono_trace_job job;
    void *tables, *device_tables;  /* the weights, and then curve_of */
    sono_long_filter *long_filter; /* which has tables of its own */
};

void sono_trace_problem_destroy(sono_trace_problem *p)
{
    free(p->weights);
    free(p->curve_of);
    *p = (sono_trace_problem){0};
}

static size_t count_weights(const sono_trace_problem *p)
{
    return p->n_weights * (p->operation == SONO_TRACES_FILTER ? sono_trace_parts(p) : 1);
}

static size_t weights_bytes(const sono_trace_problem *p)
{
    return sono_round_up(count_weights(p), 4) * sizeof(float);
}

static size_t tables_bytes(const sono_trace_problem *p)
{
    return weights_bytes(p) + (p->curve_of ? p->n_traces * sizeof *p->curve_of : 0);
}

size_t sono_trace_kernel_bytes(const sono_trace_problem *p, const sono_target *target)
{
    return sono_filter_is_long(p) ? sono_long_filter_bytes(p, target) : tables_bytes(p);
}

sono_status sono_trace_kernel_check(const sono_trace_problem *p, const sono_target *target,
                                    sono_error *err)
{
    return sono_filter_is_long(p) ? sono_fft_check(target, err) : SONO_OK;
}

static sono_status place_tables(sono_trace_kernel *k, const sono_trace_problem *p, sono_error *err)
{
    size_t bytes = tables_bytes(p);
    if (!bytes)
        return SONO_OK;
    if (!(k->tables = calloc(1, bytes)))
        return sono_fail_memory(err);
    for (size_t i = 0; i < k->job.n_weights; i++)
        ((float *)k->tables)[i] = (float)p->weights[i];
    if (p->curve_of)
        memcpy((char *)k->tables + weights_bytes(p), p->curve_of, bytes - weights_bytes(p));
    if (sono_target_is_gpu(k->target))
        SONO_TRY(sono_gpu_duplicate(&k->device_tables, k->tables, bytes, err));
    k->job.weights = k->device_tables ? k->device_tables : k->tables;
    k->job.curve_of = (const uint32_t *)((const char *)k->job.weights + weights_bytes(p));
    return SONO_OK;
}

sono_status sono_trace_kernel_create(sono_trace_kernel **out, const sono_trace_problem *p,
                                     const sono_target *target, sono_error *err)
{
    sono_trace_kernel *k = *out = calloc(1, sizeof *k);
    if (!k)
        return sono_fail_memory(err);
    k->target = target;
    k->job = (sono_trace_job){
        .problem = *p, .n_weights = count_weights(p), .length = p->n_samples * sono_trace_parts(p)};
    return sono_filter_is_long(p) ? sono_long_filter_create(&k->long_filter, p, target, err)
                                  : place_tables(k, p, err);
}

void sono_trace_kernel_destroy(sono_trace_kernel **kernel)
{
    if (!*kernel)
        return;
    sono_memory_destroy((*kernel)->device_tables, SONO_DEVICE);
    sono_long_filter_destroy(&(*kernel)->long_filter);
    free((*kernel)->tables);
    free(*kernel);
    *kernel = NULL;
}

sono_status sono_trace_kernel_run(const sono_trace_kernel *kernel, float *out, const void *in,
                                  size_t first_trace, size_t n_traces, sono_stream stream,
                                  sono_error *err)
{
    sono_trace_job job = kernel->job;
    sono_threads *threads = kernel->target->threads;
    if (n_traces == 0)
        return SONO_OK;
    job.out = out;
    job.in = in;
    job.first_trace = first_trace;
    job.n_traces = n_traces;
    if (kernel->long_filter)
        return sono_long_filter_run(kernel->long_filter, &job, stream, err);
    switch (kernel->target->unit) {
#if SONO_X86
    case SONO_UNIT_AVX2: sono_traces_avx2(&job, threads); return SONO_OK;
    case SONO_UNIT_AVX512: sono_traces_avx512(&job, threads); return SONO_OK;
#endif
#if SONO_HAVE_CUDA
    case SONO_UNIT_CUDA: return sono_traces_cuda(&job, stream, err);
#endif
    default: sono_traces_portable(&job, threads); return SONO_OK;
    }
}
