/* Welch's method: the mean power spectrum of half-overlapping pieces under a Hann window. */
#include "kernels/traces/ref/spectrum.h"

#include <complex.h>
#include <stdlib.h>

#include "kernels/pixels/pixels.h"
#include "kernels/sample_points.h"

enum { SHORTEST = 64, LONGEST = 1024, MOST_PRODUCTS = 1 << 26 };

typedef struct {
    size_t length, n_pieces;
    double complex *pieces; /* [piece][length], windowed */
    double first_cycles;    /* a sample, of bin 0 */
    double power[LONGEST + 1];
} periodogram;

/* Its mean is a half. */
static double hann(size_t i, size_t length)
{
    return pow(sin(SONO_PI * ((double)i + 0.5) / (double)length), 2);
}

static void cut_piece(double complex *out, const char *from, sono_dtype dtype, size_t length)
{
    double complex mean = 0;
    sono_to_complex_ref((double *)out, from, dtype, length);
    /* In RF that is the ADC's offset; in IQ it is the carrier. */
    for (size_t i = 0; i < length && !sono_dtype_is_complex(dtype); i++)
        mean += out[i] * 2 * hann(i, length) / (double)length;
    for (size_t i = 0; i < length; i++)
        out[i] = (out[i] - mean) * hann(i, length);
}

/* Traces are taken whole where that is affordable, since an echo may fill only one piece. */
static sono_status cut_pieces(periodogram *p, const char *frame, const sono_format *f,
                              sono_error *err)
{
    size_t hop = p->length / 2, per_trace = (f->n_samples - p->length) / hop + 1;
    size_t most = MOST_PRODUCTS / (p->length * p->length), n_all = f->n_transmits * f->n_channels;
    size_t n_each = SONO_MIN(per_trace, 4 * most);
    size_t n_traces = SONO_MIN(n_all, SONO_MAX(most / n_each, 4));
    p->n_pieces = n_traces * n_each;
    p->pieces = calloc(p->n_pieces * p->length, sizeof *p->pieces);
    if (!p->pieces)
        return sono_fail_memory(err);
    for (size_t i = 0; i < p->n_pieces; i++) {
        size_t at = sono_sample_point(i / n_each, n_traces, n_all) * f->n_samples +
                    sono_sample_point(i % n_each, n_each, per_trace) * hop;
        cut_piece(p->pieces + i * p->length, frame + at * sono_dtype_bytes(f->dtype), f->dtype,
                  p->length);
    }
    return SONO_OK;
}

static void measure_bin(void *context, size_t bin, size_t worker)
{
    periodogram *p = context;
    double cosines[LONGEST], sines[LONGEST];
    double radians = -2 * SONO_PI * (p->first_cycles + (double)bin / (double)p->length);
    (void)worker;
    for (size_t i = 0; i < p->length; i++) {
        cosines[i] = cos(radians * (double)i);
        sines[i] = sin(radians * (double)i);
    }
    for (const double complex *x = p->pieces; x < p->pieces + p->n_pieces * p->length;) {
        double re = 0, im = 0;
        for (size_t i = 0; i < p->length; i++, x++) {
            re += creal(*x) * cosines[i] - cimag(*x) * sines[i];
            im += creal(*x) * sines[i] + cimag(*x) * cosines[i];
        }
        p->power[bin] += re * re + im * im;
    }
}

sono_status sono_spectrum_measure(sono_spectrum *out, const void *frame, const sono_format *format,
                                  sono_threads *threads, sono_error *err)
{
    const double periods_a_piece = 24;
    const sono_acquisition *a = format->acquisition;
    double rate_hz = a->sample_rate_hz, centre_hz = a->center_frequency_hz;
    size_t length = (size_t)fmin(fmax(periods_a_piece * rate_hz / centre_hz, SHORTEST), LONGEST);
    periodogram p = {.length = SONO_MIN(length, format->n_samples) / 2 * 2};
    *out = (sono_spectrum){NAN, NAN, NAN};
    if (p.length < SHORTEST / 2)
        return SONO_OK;
    double step_hz = rate_hz / (double)p.length;

    /* One bin lies on the centre frequency. */
    bool is_iq = sono_dtype_is_complex(format->dtype);
    size_t n_bins = is_iq ? p.length : p.length / 2;
    size_t centre = is_iq ? p.length / 2 : (size_t)(fmod(centre_hz, rate_hz / 2) / step_hz);
    double first_hz = centre_hz - (double)centre * step_hz;
    p.first_cycles = (first_hz - (is_iq ? a->demodulation_frequency_hz : 0)) / rate_hz;
    SONO_TRY(cut_pieces(&p, frame, format, err));
    sono_threads_for(threads, n_bins, measure_bin, &p);
    free(p.pieces);

    size_t peak = 0;
    for (size_t bin = 0; bin < n_bins; bin++)
        peak = p.power[bin] > p.power[peak] ? bin : peak;
    if (!p.power[peak])
        return SONO_OK;
    out->peak_hz = first_hz + (double)peak * step_hz;
    for (size_t bin = 0; bin < n_bins; bin++) {
        if (4 * p.power[bin] < p.power[peak])
            continue;
        /* The band of IQ may wrap round. */
        double hz = out->peak_hz + remainder(((double)bin - (double)peak) * step_hz, rate_hz);
        out->low_hz = fmin(out->low_hz, hz);
        out->high_hz = fmax(out->high_hz, hz);
    }
    return SONO_OK;
}
