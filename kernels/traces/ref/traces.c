/* The operations on traces as their definitions read, in float64. */
#include "kernels/traces/ref/values.h"

double sono_trace_offset(const void *in, const sono_trace_problem *p, size_t trace)
{
    double sum = 0;
    for (size_t n = 0; n < p->n_samples && !sono_dtype_is_complex(p->dtype); n++)
        sum += sono_dtype_load(in, p->dtype, trace * p->n_samples + n);
    return sum / (double)p->n_samples;
}

static double complex filtered(const void *in, const sono_trace_problem *p, size_t trace, size_t n)
{
    size_t half = p->n_weights / 2;
    double complex sum = 0, before = sono_trace_sample(in, p, trace, 0),
                   after = sono_trace_sample(in, p, trace, p->n_samples - 1);
    if (p->rests_at_offset && (n < half || n + half >= p->n_samples))
        before = after = sono_trace_offset(in, p, trace);
    for (size_t k = 0; k < p->n_weights; k++) {
        double complex tap = sono_trace_tap(p, k);
        sum +=
            tap * (n + k < half                   ? before
                   : n + k - half >= p->n_samples ? after
                                                  : sono_trace_sample(in, p, trace, n + k - half));
    }
    return sum;
}

void sono_traces_ref(double out[2], const void *in, const sono_trace_problem *p, size_t index)
{
    size_t trace = sono_trace_source(p, index / p->n_samples), n = index % p->n_samples;
    double complex value = sono_trace_sample(in, p, trace, n);
    switch (p->operation) {
    case SONO_TRACES_GAIN:
        value -= p->removes_offset ? sono_trace_offset(in, p, trace) : 0;
        value *= p->weights[p->curve_of[trace % p->n_traces] * p->n_samples + n];
        break;
    case SONO_TRACES_FILTER: value = filtered(in, p, trace, n); break;
    case SONO_TRACES_PAIR: value += sono_trace_sample(in, p, trace + p->twin_traces, n); break;
    }
    out[0] = creal(value);
    out[1] = cimag(value);
}
