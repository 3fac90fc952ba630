/* The steps before and after a gate's FFTs. Reference: kernels/flow/ref/spectrum.c. */
#ifndef SONO_KERNELS_FLOW_SPECTRUM_STEPS_H
#define SONO_KERNELS_FLOW_SPECTRUM_STEPS_H

#include "kernels/flow/phasor.h"
#include "kernels/flow/spectrum.h"
#include "kernels/flow/steps.h"

typedef struct {
    sono_spectrum problem; /* with the gate in the target's space */
    const sono_phasor *in;
    sono_phasor *rows, *spectra; /* [pixel of the gate][bin] */
    float *out;
    float scale; /* of the window, so that the bins add up to the mean power */
} sono_spectrum_job;

/* The window is 0 one frame before the first and one after the last. */
SONO_INLINE void sono_gather_gate_step(const sono_spectrum_job *job, size_t line, size_t first,
                                       size_t n)
{
    const sono_spectrum *s = &job->problem;
    for (size_t f = first; f < first + n; f++) {
        const float root = sinf((float)SONO_PI * (float)(f + 1) / (float)(s->n_frames + 1));
        job->rows[line * s->n_bins + f] =
            f < s->n_frames ? sono_phasor_scaled(job->in[f * s->n_pixels + s->gate[line]],
                                                 job->scale * root * root)
                            : sono_phasor_of(0, 0);
    }
}

SONO_INLINE void sono_sum_spectra_step(const sono_spectrum_job *job, size_t line, size_t first,
                                       size_t n)
{
    const sono_spectrum *s = &job->problem;
    float sums[SONO_RUN] = {0};
    (void)line;
    for (size_t row = 0; row < s->n_gated; row++)
        for (size_t i = 0; i < n; i++)
            sums[i] += sono_phasor_power(job->spectra[row * s->n_bins + first + i]);
    for (size_t i = 0; i < n; i++)
        job->out[(first + i + s->n_bins / 2) % s->n_bins] = sums[i];
}

#endif
