/* The terms of photoacoustic sums as their definition reads, in float64. */
#include "kernels/traces/pressure.h"

void sono_pressure_ref(double *out, const void *in, sono_dtype dtype,
                       const sono_pressure_problem *p)
{
    for (size_t trace = 0; trace < p->n_traces; trace++) {
        size_t start = trace * p->n_samples;
        double mean = 0;
        for (size_t n = 0; n < p->n_samples; n++)
            mean += sono_dtype_load(in, dtype, start + n) / (double)p->n_samples;
        for (size_t n = 0; n < p->n_samples; n++) {
            double pressure = sono_dtype_load(in, dtype, start + n) - mean;
            double before = sono_dtype_load(in, dtype, start + (n ? n - 1 : 0));
            double after = sono_dtype_load(in, dtype, start + SONO_MIN(n + 1, p->n_samples - 1));
            double slope = (after - before) / 2;
            const sono_pressure_trace *of = p->traces ? &p->traces[trace] : NULL;
            out[start + n] =
                of ? of->gain * (2 * pressure - 2 * (of->first_sample + (double)n) * slope)
                   : pressure;
        }
    }
}
