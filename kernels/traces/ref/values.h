/* The samples and taps of an operation on traces, in float64, real or complex. */
#ifndef SONO_KERNELS_TRACES_REF_VALUES_H
#define SONO_KERNELS_TRACES_REF_VALUES_H

#include "kernels/traces/traces.h"

#include <complex.h>

static inline double complex sono_trace_sample(const void *in, const sono_trace_problem *p,
                                               size_t trace, size_t n)
{
    size_t i = trace * p->n_samples + n;
    if (!sono_dtype_is_complex(p->dtype))
        return sono_dtype_load(in, p->dtype, i);
    return sono_dtype_load(in, p->dtype, 2 * i) + I * sono_dtype_load(in, p->dtype, 2 * i + 1);
}

static inline double complex sono_trace_tap(const sono_trace_problem *p, size_t k)
{
    return sono_dtype_is_complex(p->dtype) ? p->weights[2 * k] + I * p->weights[2 * k + 1]
                                           : p->weights[k];
}

#endif
