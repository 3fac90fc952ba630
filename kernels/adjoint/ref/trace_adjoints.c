/* Each goes through its forward definition in float64, and gives every term back to the sample that
 * it came from. */
#include "kernels/adjoint/trace_adjoints.h"

#include <complex.h>
#include <string.h>

void sono_remodulation_ref(double *rf, const float *iq, const sono_demodulation *d)
{
    const sono_iq_filter *f = &d->filter;
    const size_t n_iq = sono_demodulation_n_iq(d), half = f->n_taps / 2;
    memset(rf, 0, d->n_traces * d->n_samples * sizeof *rf);
    for (size_t i = 0; i < d->n_traces * n_iq; i++) {
        const size_t trace = i / n_iq, centre = i % n_iq * f->decimation;
        const double complex mixer =
            cexp(-I * (f->radians_per_sample * (double)centre + d->phase_rad[trace]));
        for (size_t k = 0; k < f->n_taps; k++) {
            const size_t n = centre + k < half ? 0 : SONO_MIN(centre + k - half, d->n_samples - 1);
            rf[trace * d->n_samples + n] +=
                creal(conj(mixer * (f->taps[k][0] + I * f->taps[k][1])) *
                      (iq[2 * i] + I * iq[2 * i + 1]));
        }
    }
}

void sono_pressure_adjoint_ref(double *out, const float *terms, const sono_pressure_problem *p)
{
    memset(out, 0, p->n_traces * p->n_samples * sizeof *out);
    for (size_t trace = 0; trace < p->n_traces; trace++, out += p->n_samples) {
        const sono_pressure_trace *of = p->traces ? &p->traces[trace] : NULL;
        double sum = 0;
        for (size_t n = 0; n < p->n_samples; n++) {
            const double term = (of ? 2.0 * of->gain : 1) * terms[2 * (trace * p->n_samples + n)];
            const double by_slope = of ? -(of->first_sample + (double)n) * term : 0;
            out[n] += term;
            sum += term;
            out[n ? n - 1 : 0] -= by_slope / 2;
            out[SONO_MIN(n + 1, p->n_samples - 1)] += by_slope / 2;
        }
        for (size_t n = 0; n < p->n_samples; n++)
            out[n] -= sum / (double)p->n_samples;
    }
}
