/* Demodulation as its definition reads, in float64. */
#include "kernels/demodulate/demodulate.h"

#include <complex.h>

static double complex analytic_signal(const void *rf, const sono_demodulation *d, size_t trace,
                                      size_t sample)
{
    const sono_iq_filter *f = &d->filter;
    size_t half = f->n_taps / 2;
    double real = 0, imaginary = 0;
    for (size_t k = 0; k < f->n_taps; k++) {
        size_t n = sample + k < half ? 0 : SONO_MIN(sample + k - half, d->n_samples - 1);
        double x = sono_dtype_load(rf, d->dtype, trace * d->n_samples + n);
        real += f->taps[k][0] * x;
        imaginary += f->taps[k][1] * x;
    }
    return real + I * imaginary;
}

void sono_demodulate_value_ref(double out[2], const void *rf, const sono_demodulation *d,
                               size_t index)
{
    size_t n_iq = sono_demodulation_n_iq(d), trace = index / n_iq;
    size_t n = index % n_iq * d->filter.decimation;
    double phase_rad = d->filter.radians_per_sample * (double)n + d->phase_rad[trace];
    double complex value = analytic_signal(rf, d, trace, n) * cexp(-I * phase_rad);
    out[0] = creal(value);
    out[1] = cimag(value);
}

void sono_demodulate_ref(double *iq, const void *rf, const sono_demodulation *d)
{
    for (size_t i = 0; i < d->n_traces * sono_demodulation_n_iq(d); i++)
        sono_demodulate_value_ref(iq + 2 * i, rf, d, i);
}
