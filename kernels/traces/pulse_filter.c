/* A response is worked out at the echo's frequency in each bin, and transformed into taps. So RF,
 * band-pass sampled RF and IQ get the same filter, whatever the pulse's own sample rate. */
#include "kernels/traces/pulse_filter.h"

#include <complex.h>
#include <stdlib.h>

#include "kernels/fft/fft.h"

enum { LEAST_BINS = 1 << 12, MOST_BINS = 1 << 23 };

/* Taps are cut off where what is left out holds this share of their energy. */
static const double lost_share = 1e-11;

/* Of the sums that give a pulse's spectrum at another rate than its own: about a second's work. */
static const double most_products = 5e8;

/* Band-pass sampled RF lies in this multiple of half its sample rate. Odd ones are mirrored. */
static double nyquist_zone(const sono_acquisition *a)
{
    return fmax(floor(2 * a->center_frequency_hz / a->sample_rate_hz), 0);
}

/* The echo's frequency that the traces carry at `cycles` a sample, from -0.5 to 0.5. For RF it is
 * negative in half of the bins. */
static double echo_frequency_hz(double cycles, bool is_complex, const sono_acquisition *a)
{
    double rate_hz = a->sample_rate_hz;
    if (is_complex && a->demodulation_frequency_hz > 0)
        return a->demodulation_frequency_hz + cycles * rate_hz;
    if (is_complex) {
        double middle_hz = fmax(a->center_frequency_hz, rate_hz / 2);
        return middle_hz + remainder(cycles * rate_hz - middle_hz, rate_hz);
    }
    double zone = nyquist_zone(a), folds = ceil(zone / 2);
    return (cycles + (fmod(zone, 2) == 0 ? 1 : -1) * copysign(folds, cycles)) * rate_hz;
}

/* The sum over the pulse's samples k of value[k] * exp(-2 pi j cycles k). */
static double complex transform_at(const sono_pulse *pulse, double cycles)
{
    const double complex *values = (const double complex *)pulse->values;
    double complex sum = 0, turn = cexp(-2 * SONO_PI * I * cycles);
    for (size_t k = pulse->n; k--;)
        sum = sum * turn + values[k];
    return sum;
}

static void fill_spectrum(double complex *bins, size_t n_bins, const sono_pulse *pulse,
                          bool is_complex, const sono_acquisition *a)
{
    const double complex *values = (const double complex *)pulse->values;
    bool is_resampled = pulse->sample_rate_hz != a->sample_rate_hz;
    double mixer_hz = is_complex ? a->demodulation_frequency_hz : 0;
    double pulse_mixer_hz = pulse->is_complex ? mixer_hz : 0;
    if (!is_resampled) {
        double radians = -2 * SONO_PI * (mixer_hz - pulse_mixer_hz) / a->sample_rate_hz;
        for (size_t k = 0; k < pulse->n; k++)
            bins[k] = values[k] * cexp(I * radians * (double)k);
        sono_fft_ref((double *)bins, n_bins, SONO_FFT_FORWARD);
    }
    for (size_t bin = 0; bin < n_bins; bin++) {
        double hz = echo_frequency_hz(remainder((double)bin / (double)n_bins, 1), is_complex, a);
        double cycles = (hz - pulse_mixer_hz) / pulse->sample_rate_hz;
        bool is_absent = is_complex && !pulse->is_complex && hz < 0;
        if (is_resampled) {
            is_absent |= fabs(cycles) > 0.5 && (!pulse->is_complex || mixer_hz > 0 || cycles > 1);
            bins[bin] = transform_at(pulse, cycles);
        }
        bins[bin] *= is_absent ? 0 : cexp(2 * SONO_PI * I * cycles * pulse->time_zero_sample);
    }
}

static double power(double complex z) { return creal(z) * creal(z) + cimag(z) * cimag(z); }

static sono_status create_taps(sono_trace_problem *p, size_t half, sono_error *err)
{
    p->operation = SONO_TRACES_FILTER;
    p->rests_at_offset = true;
    p->n_weights = 2 * half + 1;
    p->weights = calloc(p->n_weights * sono_trace_parts(p), sizeof *p->weights);
    return p->weights ? SONO_OK : sono_fail_memory(err);
}

/* From a response, which it overwrites. */
static sono_status take_taps(sono_trace_problem *p, double complex *bins, size_t n_bins,
                             sono_error *err)
{
    double energy = 0, lost = 0;
    sono_fft_ref((double *)bins, n_bins, SONO_FFT_INVERSE);
    for (size_t i = 0; i < n_bins; i++)
        energy += power(bins[i]);
    size_t half = n_bins / 2 - 1, parts = sono_trace_parts(p);
    for (; half; half--) {
        lost += power(bins[half]) + power(bins[n_bins - half]);
        if (lost > lost_share * energy)
            break;
    }
    SONO_TRY(create_taps(p, half, err));
    for (size_t k = 0; k < p->n_weights; k++) {
        double complex tap = bins[(n_bins + half - k) % n_bins] / (double)n_bins;
        p->weights[parts * k] = creal(tap);
        if (parts == 2)
            p->weights[2 * k + 1] = cimag(tap);
    }
    return SONO_OK;
}

static sono_status count_bins(size_t *out, const sono_pulse *pulse, const sono_acquisition *a,
                              sono_error *err)
{
    /* An inverse filter rings on for longer than the pulse, and must not wrap round. */
    double wanted = 8 * (double)pulse->n * a->sample_rate_hz / pulse->sample_rate_hz;
    *out = sono_fft_ref_length((size_t)fmin(fmax(wanted, LEAST_BINS), MOST_BINS));
    bool is_resampled = pulse->sample_rate_hz != a->sample_rate_hz;
    if (wanted > MOST_BINS || (is_resampled && (double)*out * (double)pulse->n > most_products))
        return sono_refuse(err, pulse->key,
                           "%zu samples at %g Hz are too many for traces at %g Hz; shorten it%s",
                           pulse->n, pulse->sample_rate_hz, a->sample_rate_hz,
                           is_resampled ? ", or give it at the traces' rate" : "");
    return SONO_OK;
}

/* With a range_db of NAN it is the matched filter. */
static sono_status design(sono_trace_problem *p, double complex *bins, size_t n_bins,
                          const sono_pulse *pulse, double range_db, const sono_acquisition *a,
                          sono_error *err)
{
    const double least_share = 1e-3;
    double energy = 0, peak = 0;
    fill_spectrum(bins, n_bins, pulse, sono_dtype_is_complex(p->dtype), a);
    for (size_t k = 0; k < pulse->n; k++)
        energy += power(((const double complex *)pulse->values)[k]);
    for (size_t bin = 0; bin < n_bins; bin++)
        peak = fmax(peak, power(bins[bin]));
    if (!(peak > least_share * energy))
        return sono_refuse(err, pulse->key,
                           "has nearly nothing at the frequencies that these traces carry; check "
                           "sample_rate_hz");
    double floor_power = peak * pow(10, -range_db / 10);
    for (size_t bin = 0; bin < n_bins; bin++)
        bins[bin] = conj(bins[bin]) / (isnan(range_db) ? energy : power(bins[bin]) + floor_power);
    return take_taps(p, bins, n_bins, err);
}

sono_status sono_inverse_filter_create(sono_trace_problem *p, const sono_pulse *pulse,
                                       double range_db, const sono_acquisition *a, sono_error *err)
{
    size_t n_bins;
    SONO_TRY(count_bins(&n_bins, pulse, a, err));
    double complex *bins = calloc(n_bins, sizeof *bins);
    if (!bins)
        return sono_fail_memory(err);
    sono_status status = design(p, bins, n_bins, pulse, range_db, a, err);
    free(bins);
    return status;
}

sono_status sono_matched_filter_create(sono_trace_problem *p, const sono_pulse *pulse,
                                       const sono_acquisition *a, sono_error *err)
{
    return sono_inverse_filter_create(p, pulse, NAN, a, err);
}

sono_status sono_hilbert_filter_create(sono_trace_problem *p, const sono_acquisition *a,
                                       sono_error *err)
{
    if (sono_dtype_is_complex(p->dtype)) {
        SONO_TRY(create_taps(p, 0, err));
        p->weights[1] = -1;
        return SONO_OK;
    }
    /* The ideal transformer, as far as two samples of one record can be apart. */
    size_t half = p->n_samples - 1;
    double sign = fmod(nyquist_zone(a), 2) == 0 ? 1 : -1;
    SONO_TRY(create_taps(p, half, err));
    for (size_t lag = 1; lag <= half; lag += 2) {
        p->weights[half - lag] = sign * 2 / (SONO_PI * (double)lag);
        p->weights[half + lag] = -p->weights[half - lag];
    }
    return SONO_OK;
}
