/* The adjoints of what turns recorded traces into the IQ that delay and sum reads: demodulation
 * (kernels/demodulate/demodulate.h) and the terms of photoacoustics (kernels/traces/pressure.h).
 * Both take real samples, so these are adjoints over the reals. Arrays are in the target's space,
 * and on a GPU a call only queues work. */
#ifndef SONO_KERNELS_ADJOINT_TRACE_ADJOINTS_H
#define SONO_KERNELS_ADJOINT_TRACE_ADJOINTS_H

#include "kernels/demodulate/demodulate.h"
#include "kernels/traces/pressure.h"

SONO_BEGIN_C

/* One call of the adjoint of demodulation. It mixes the IQ back up, and filters that with the
 * reversed conjugate taps. Complex arrays are pairs of floats. */
typedef struct {
    float *rf, *iq;
    size_t n_rows; /* the traces of all the frames */
    size_t n_traces, n_samples, n_iq, decimation, n_taps;

    /* [3][n_taps]: the taps, their sums up to each, and their sums from each on. A trace is held at
     * its end values, so its first and last samples take the sums. */
    const float *taps;
    const float *sample_phasors, *trace_phasors;
} sono_remodulation;

/* Makes the tables, in one block for sono_remodulation_destroy. Destroy it after a failure too. */
sono_status sono_remodulation_create(sono_remodulation *out, const sono_demodulation *d,
                                     const sono_target *target, sono_error *err);
void sono_remodulation_destroy(sono_remodulation *r, const sono_target *target);

/* From complex64 [frame][trace][n_iq], which it overwrites, to float32 [frame][trace][sample]. */
sono_status sono_remodulation_run(const sono_remodulation *r, float *rf, float *iq, size_t n_frames,
                                  const sono_target *target, sono_stream stream, sono_error *err);

/* From the real parts of complex64 [frame][trace][sample] to float32 of that shape. */
sono_status sono_pressure_adjoint(float *out, const float *terms, const sono_pressure_problem *p,
                                  size_t n_frames, const sono_target *target, sono_stream stream,
                                  sono_error *err);

/* The float64 references, for one frame on the host. */
void sono_remodulation_ref(double *rf, const float *iq, const sono_demodulation *d);
void sono_pressure_adjoint_ref(double *out, const float *terms, const sono_pressure_problem *p);

/* ---- What the CPU and the GPU share ---- */

/* Mixes IQ sample m of a row up, in place. */
SONO_INLINE void sono_remodulate_mix(float *z, const float *trace_phasor, const float *phasor)
{
    const float real = trace_phasor[0] * phasor[0] - trace_phasor[1] * phasor[1],
                imaginary = trace_phasor[0] * phasor[1] + trace_phasor[1] * phasor[0], first = z[0];
    z[0] = first * real - z[1] * imaginary;
    z[1] = first * imaginary + z[1] * real;
}

/* RF sample n, from a row that has been mixed up. A record of one sample is all offset. */
SONO_INLINE float sono_remodulated_sample(const sono_remodulation *r, const float *z, int n)
{
    const int half = (int)r->n_taps / 2, step = (int)r->decimation, last = (int)r->n_samples - 1;
    const float *taps = r->taps + 2 * r->n_taps * (n == 0 ? 1 : n == last ? 2 : 0);
    const int end = SONO_MIN((n + half) / step + 1, (int)r->n_iq);
    float sum = 0;
    for (ptrdiff_t m = (SONO_MAX(n - half, 0) + step - 1) / step; m < end; m++) {
        const ptrdiff_t k = n + half - m * step;
        sum += taps[2 * k] * z[2 * m] + taps[2 * k + 1] * z[2 * m + 1];
    }
    return last ? sum : 0;
}

/* Sample n of a trace of sono_pressure_adjoint. `of` is NULL unless it is for back-projection. */
SONO_INLINE float sono_pressure_adjoint_at(const float *terms, ptrdiff_t n, ptrdiff_t last,
                                           float mean, const sono_pressure_trace *of)
{
    if (!of)
        return terms[2 * n] - mean;
    const ptrdiff_t early = SONO_MAX(n - 1, 0), late = SONO_MIN(n + 1, last);
    const float before =
        (n == 0 ? -1.0F : 1.0F) * (of->first_sample + (float)early) * terms[2 * early];
    const float after =
        (n == last ? -1.0F : 1.0F) * (of->first_sample + (float)late) * terms[2 * late];
    return of->gain * (2 * (terms[2 * n] - mean) - before + after);
}

sono_status sono_remodulate_cuda(const sono_remodulation *job, const sono_target *target,
                                 sono_stream stream, sono_error *err);
sono_status sono_pressure_adjoint_cuda(float *out, const float *terms,
                                       const sono_pressure_problem *p, size_t n_frames,
                                       sono_stream stream, sono_error *err);

SONO_END_C

#endif
