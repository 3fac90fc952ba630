/* The demodulator's band-pass: a Kaiser-windowed sinc, moved to the middle of the band. */
#include "kernels/demodulate/demodulate.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

#include "kernels/kaiser.h"

/* The level of the stop band, and the shape that Kaiser's rule gives for it. */
#define STOP_DB 50.0
#define KAISER_BETA 4.55

/* How far inside the Nyquist zone a -6 dB edge lies, in transition widths. At 0.5 the stop band
 * would begin on the zone's edge; a little less keeps more of a wide echo for no more taps. */
#define EDGE_INSET 0.4

/* So that rates which are in a whole ratio on paper still are after rounding. */
#define RATIO_SLACK 1e-6

enum { MAX_TAPS = 1 << 17, MAX_PERIODS_PER_SAMPLE = 1000 };

/* Frequencies between two neighbouring multiples of half the sample rate. */
typedef struct {
    double low_hz, high_hz;
} zone;

static zone nyquist_zone(double sample_rate_hz, double frequency_hz)
{
    double low_hz = floor(frequency_hz / (sample_rate_hz / 2)) * (sample_rate_hz / 2);
    return (zone){low_hz, low_hz + sample_rate_hz / 2};
}

static bool is_too_long(double sample_rate_hz, double transition_hz)
{
    return !(transition_hz > 0) ||
           2 * sono_kaiser_half_length(STOP_DB, sample_rate_hz, transition_hz) + 1 > MAX_TAPS;
}

static double kaiser(double u) { return sono_kaiser(KAISER_BETA, u); }

/* The taps are conjugate-symmetric, so the gain is real. */
static double gain_at(const sono_iq_filter *f, double radians_per_sample)
{
    size_t half = f->n_taps / 2;
    double gain = 0;
    for (size_t k = 0; k < f->n_taps; k++)
        gain += creal((f->taps[k][0] + I * f->taps[k][1]) *
                      cexp(I * radians_per_sample * ((double)k - (double)half)));
    return gain;
}

static void fill_taps(sono_iq_filter *f, double sample_rate_hz)
{
    size_t half = f->n_taps / 2;
    double width = (f->high_hz - f->low_hz) / sample_rate_hz;
    double middle_rad = SONO_PI * (f->high_hz + f->low_hz) / sample_rate_hz;
    double window_sum = 0;
    for (size_t k = 0; k < f->n_taps; k++) {
        double n = (double)k - (double)half, window = kaiser(n / (double)half);
        f->taps[k][0] = window * sono_sinc(width * n) * cos(middle_rad * n);
        f->taps[k][1] = window * sono_sinc(width * n) * -sin(middle_rad * n);
        window_sum += window;
    }
    /* The window alone is a narrow low-pass, so taking some of it away changes little but DC. */
    double excess = gain_at(f, 0) / window_sum;
    for (size_t k = 0; k < f->n_taps; k++)
        f->taps[k][0] -= excess * kaiser(((double)k - (double)half) / (double)half);
    double scale = 2 / gain_at(f, f->radians_per_sample);
    for (size_t k = 0; k < f->n_taps; k++) {
        f->taps[k][0] *= scale;
        f->taps[k][1] *= scale;
    }
}

static sono_status check_rates(double sample_rate_hz, double center_frequency_hz,
                               double bandwidth_hz, sono_error *err)
{
    if (!(sample_rate_hz > 0 && isfinite(sample_rate_hz)))
        return sono_refuse(err, "acquisition.sample_rate_hz", "must be above 0, not %g",
                           sample_rate_hz);
    if (!(center_frequency_hz > 0 && isfinite(center_frequency_hz)))
        return sono_refuse(err, "acquisition.center_frequency_hz", "must be above 0, not %g",
                           center_frequency_hz);
    if (center_frequency_hz > MAX_PERIODS_PER_SAMPLE * sample_rate_hz)
        return sono_refuse(err, "acquisition.center_frequency_hz",
                           "%g Hz is over %d times the sample rate of %g Hz; are both in Hz?",
                           center_frequency_hz, MAX_PERIODS_PER_SAMPLE, sample_rate_hz);
    if (!(bandwidth_hz >= 0 && isfinite(bandwidth_hz)))
        return sono_refuse(err, "bandwidth_hz", "must be above 0, not %g", bandwidth_hz);
    return SONO_OK;
}

static sono_status refuse_carrier(double sample_rate_hz, double center_frequency_hz,
                                  sono_error *err)
{
    const char *key = "acquisition.center_frequency_hz";
    if (center_frequency_hz < sample_rate_hz / 4)
        return sono_refuse(err, key,
                           "%g Hz is so far below the sample rate of %g Hz that the filter would "
                           "need more than %d taps; are both in Hz?",
                           center_frequency_hz, sample_rate_hz, MAX_TAPS);
    return sono_refuse(err, key,
                       "%g Hz is on or next to a multiple of half the sample rate of %g Hz, where "
                       "an echo cannot be told from its mirror image",
                       center_frequency_hz, sample_rate_hz);
}

/* The band about the carrier that the IQ rate and bandwidth_hz leave. */
static sono_status settle_band(double *band_hz, double sample_rate_hz, size_t decimation,
                               double bandwidth_hz, sono_error *err)
{
    double iq_rate_hz = sample_rate_hz / (double)decimation;
    if (bandwidth_hz > iq_rate_hz * (1 + RATIO_SLACK))
        return sono_refuse(err, "bandwidth_hz",
                           "%g Hz is more than the IQ rate of %g Hz (decimation %zu) can carry",
                           bandwidth_hz, iq_rate_hz, decimation);
    *band_hz = bandwidth_hz > 0 ? bandwidth_hz : iq_rate_hz;
    if (is_too_long(sample_rate_hz, *band_hz / 2))
        return sono_refuse(err, bandwidth_hz > 0 ? "bandwidth_hz" : "decimation",
                           "a band of only %g Hz at a sample rate of %g Hz would need a filter of "
                           "more than %d taps",
                           *band_hz, sample_rate_hz, MAX_TAPS);
    return SONO_OK;
}

sono_status sono_iq_filter_create(sono_iq_filter *out, double sample_rate_hz,
                                  double center_frequency_hz, size_t decimation,
                                  double bandwidth_hz, sono_error *err)
{
    SONO_TRY(check_rates(sample_rate_hz, center_frequency_hz, bandwidth_hz, err));
    zone z = nyquist_zone(sample_rate_hz, center_frequency_hz);
    double margin_hz = fmin(center_frequency_hz - z.low_hz, z.high_hz - center_frequency_hz);
    if (is_too_long(sample_rate_hz, margin_hz / 2))
        return refuse_carrier(sample_rate_hz, center_frequency_hz, err);

    if (decimation == 0) {
        double least_rate_hz = fmax(4 * center_frequency_hz, bandwidth_hz);
        decimation = (size_t)fmax(1, sample_rate_hz / least_rate_hz * (1 + RATIO_SLACK));
    }
    double band_hz;
    SONO_TRY(settle_band(&band_hz, sample_rate_hz, decimation, bandwidth_hz, err));

    /* The widest slopes, and so the fewest taps, that leave the middle of the band flat. */
    double transition_hz = fmin(margin_hz, band_hz) / 2;
    sono_iq_filter f = {
        .decimation = decimation,
        .radians_per_sample = 2 * SONO_PI * center_frequency_hz / sample_rate_hz,
        .low_hz = fmax(z.low_hz + EDGE_INSET * transition_hz, center_frequency_hz - band_hz / 2),
        .high_hz = fmin(z.high_hz - EDGE_INSET * transition_hz, center_frequency_hz + band_hz / 2),
        .n_taps = 2 * (size_t)sono_kaiser_half_length(STOP_DB, sample_rate_hz, transition_hz) + 1,
    };
    if (!(f.taps = calloc(f.n_taps, sizeof *f.taps)))
        return sono_fail_memory(err);
    fill_taps(&f, sample_rate_hz);
    *out = f;
    return SONO_OK;
}

void sono_iq_filter_destroy(sono_iq_filter *filter)
{
    free(filter->taps);
    *filter = (sono_iq_filter){0};
}
