/* What photoacoustic RF becomes before it is summed. With p a trace less its mean, which is the
 * ADC's offset, and t the time since the flash, back-projection sums
 *
 *   gain * (2 p - 2 t dp/dt)
 *
 * and every other method sums p. The derivative is the central difference, with the
 * trace held at its end values. */
#ifndef SONO_KERNELS_TRACES_PRESSURE_H
#define SONO_KERNELS_TRACES_PRESSURE_H

#include "base/dtype.h"
#include "base/target.h"

SONO_BEGIN_C

typedef struct {
    float gain;
    float first_sample; /* its time since the flash, in samples */
} sono_pressure_trace;

typedef struct {
    size_t n_traces, n_samples;        /* of a frame */
    const sono_pressure_trace *traces; /* [n_traces] for back-projection, and otherwise NULL */
} sono_pressure_problem;

/* In place, on real samples that are stored as complex64. It changes n_traces from first_trace on,
 * counted from `samples`, which is the start of a batch. Pointers are to the target's space. */
sono_status sono_pressure_run(float *samples, const sono_pressure_problem *p, size_t first_trace,
                              size_t n_traces, const sono_target *target, sono_stream stream,
                              sono_error *err);

/* The float64 reference: a whole frame from real samples of any dtype, on the host. */
void sono_pressure_ref(double *out, const void *in, sono_dtype dtype,
                       const sono_pressure_problem *p);

/* ---- What the CPU and the GPU share ---- */

/* Sample n's term, from the real parts of a trace whose last sample is `last`. */
SONO_INLINE float sono_pressure_term(const float *trace, ptrdiff_t n, ptrdiff_t last, float mean,
                                     sono_pressure_trace of)
{
    const float slope = (trace[2 * SONO_MIN(n + 1, last)] - trace[2 * SONO_MAX(n - 1, 0)]) / 2;
    return 2 * of.gain * (trace[2 * n] - mean - (of.first_sample + (float)n) * slope);
}

sono_status sono_pressure_cuda(float *samples, const sono_pressure_problem *p, size_t first_trace,
                               size_t n_traces, sono_stream stream, sono_error *err);

SONO_END_C

#endif
