#include "kernels/traces/pressure.h"

typedef struct {
    float *samples;
    const sono_pressure_problem *problem;
    size_t first_trace;
} call;

/* The imaginary parts hold the terms until the last of them has been made. */
static void make_trace(void *context, size_t item, size_t worker)
{
    const call *c = context;
    const sono_pressure_problem *p = c->problem;
    size_t index = c->first_trace + item;
    ptrdiff_t length = (ptrdiff_t)p->n_samples;
    float *trace = c->samples + 2 * index * p->n_samples;
    double sum = 0;
    (void)worker;
    for (ptrdiff_t n = 0; n < length; n++)
        sum += trace[2 * n];
    float mean = (float)(sum / (double)length);
    if (!p->traces) {
        for (ptrdiff_t n = 0; n < length; n++)
            trace[2 * n] -= mean;
        return;
    }
    sono_pressure_trace of = p->traces[index % p->n_traces];
    for (ptrdiff_t n = 0; n < length; n++)
        trace[2 * n + 1] = sono_pressure_term(trace, n, length - 1, mean, of);
    for (ptrdiff_t n = 0; n < length; n++) {
        trace[2 * n] = trace[2 * n + 1];
        trace[2 * n + 1] = 0;
    }
}

sono_status sono_pressure_run(float *samples, const sono_pressure_problem *p, size_t first_trace,
                              size_t n_traces, const sono_target *target, sono_stream stream,
                              sono_error *err)
{
    (void)stream, (void)err; /* only a GPU has them */
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(target))
        return sono_pressure_cuda(samples, p, first_trace, n_traces, stream, err);
#endif
    sono_threads_for(target->threads, n_traces, make_trace, &(call){samples, p, first_trace});
    return SONO_OK;
}
