/* The adjoint of demodulation. Reference: sono_remodulation_ref.
 * Layout:  RF samples that are a decimation apart use the same taps on neighbouring IQ samples, so
 *          they share a vector. Its lanes are real and imaginary parts in turn, which are added at
 *          the end. Samples near the record's ends are worked out one at a time.
 * Threads: an item is a trace.
 * Bound:   unaligned loads, one for each multiply-add. */
#ifndef SONO_KERNELS_ADJOINT_CPU_ADJOINT_REMODULATE_H
#define SONO_KERNELS_ADJOINT_CPU_ADJOINT_REMODULATE_H

#include "kernels/adjoint/cpu/adjoint_planes.h"

#define EITHER_PART(i) ((i) % 2)

enum { RUN_VECTORS = 8, RUN_SAMPLES = RUN_VECTORS * LANES / 2 };

/* RF samples q * decimation + phase, for RUN_SAMPLES values of q from `first` on. */
static inline void remodulate_run(const sono_remodulation *r, float *rf, const float *z,
                                  size_t first, size_t phase)
{
    const size_t step = r->decimation, centre = phase + r->n_taps / 2;
    const float *from = z + 2 * (first + centre / step);
    vf sums[RUN_VECTORS] = {0};
    for (size_t k = centre % step; k < r->n_taps; k += step, from -= 2) {
        const vf pair = {r->taps[2 * k], r->taps[2 * k + 1]},
                 tap = SHUFFLE(pair, pair, EITHER_PART);
        UNROLLED
        for (ptrdiff_t v = 0; v < RUN_VECTORS; v++)
            sums[v] += tap * load(from + v * LANES);
    }
    UNROLLED
    for (size_t v = 0; v < RUN_VECTORS; v += 2) {
        const vf both = SHUFFLE(sums[v], sums[v + 1], REAL_PARTS) +
                        SHUFFLE(sums[v], sums[v + 1], IMAGINARY_PARTS);
        float *to = rf + (first + v * LANES / 2) * step + phase;
        if (step == 1)
            memcpy(to, &both, sizeof both);
        for (size_t i = 0; i < LANES && step > 1; i++)
            to[i * step] = both[i];
    }
}

static void remodulate_trace(void *context, size_t row, size_t worker)
{
    const sono_remodulation *r = context;
    float *z = r->iq + 2 * row * r->n_iq, *rf = r->rf + row * r->n_samples;
    const float *its = r->trace_phasors + 2 * (row % r->n_traces), phasor[2] = {its[0], its[1]};
    (void)worker;
    for (size_t m = 0; m < r->n_iq; m++)
        sono_remodulate_mix(z + 2 * m, phasor, r->sample_phasors + 2 * m);
    const size_t margin = r->n_taps / 2 / r->decimation + 1;
    const bool has_runs = r->n_iq >= 2 * margin + RUN_SAMPLES;
    const size_t begin = has_runs ? margin : 0, end = has_runs ? r->n_iq - margin : 0;
    for (size_t q = begin; q < end; q += RUN_SAMPLES)
        for (size_t phase = 0; phase < r->decimation; phase++)
            remodulate_run(r, rf, z, SONO_MIN(q, end - RUN_SAMPLES), phase);
    for (size_t n = 0; n < begin * r->decimation; n++)
        rf[n] = sono_remodulated_sample(r, z, (int)n);
    for (size_t n = end * r->decimation; n < r->n_samples; n++)
        rf[n] = sono_remodulated_sample(r, z, (int)n);
}

static sono_status run_remodulate(const sono_remodulation *job, const sono_target *target,
                                  sono_stream stream, sono_error *err)
{
    (void)stream, (void)err;
    sono_threads_for(target->threads, job->n_rows, remodulate_trace, (void *)job);
    return SONO_OK;
}

#endif
