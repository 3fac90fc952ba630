/* A Kaiser-windowed sinc, moved to where the band lies among the samples' frequencies. */
#include "kernels/traces/band_filter.h"

#include <stdlib.h>

#include "kernels/kaiser.h"

/* The level of the stop band, with a margin over the 60 dB that is promised, and the shape that
 * Kaiser's rule gives for it. */
#define STOP_DB 66.0
#define KAISER_BETA 6.31

/* Of the sample rate: so that an edge which is on a limit on paper still is after rounding. */
#define SLACK 1e-6

enum { MAX_TAPS = 1 << 18, MOST_HELD_SAMPLES = 256, STEEPER = 32 };

/* The frequencies about the band that the samples can tell apart. */
static sono_band find_zone(const sono_band *band, const sono_acquisition *a, bool is_complex)
{
    double rate_hz = a->sample_rate_hz;
    if (is_complex) {
        double middle_hz = a->demodulation_frequency_hz > 0
                               ? a->demodulation_frequency_hz
                               : fmax(a->center_frequency_hz, rate_hz / 2);
        return (sono_band){middle_hz - rate_hz / 2, middle_hz + rate_hz / 2, 0};
    }
    double inside =
        isnan(band->low_hz) ? band->high_hz / rate_hz - SLACK : band->low_hz / rate_hz + SLACK;
    double low_hz = fmax(floor(2 * inside), 0) * rate_hz / 2;
    return (sono_band){low_hz, low_hz + rate_hz / 2, 0};
}

static sono_status check_edge(double edge_hz, const sono_band *zone, const char *key,
                              const sono_acquisition *a, bool is_complex, sono_error *err)
{
    double slack_hz = SLACK * a->sample_rate_hz;
    if (!(edge_hz < zone->low_hz - slack_hz || edge_hz > zone->high_hz + slack_hz))
        return SONO_OK;
    if (is_complex)
        return sono_refuse(err, key,
                           "%g Hz is outside the %g to %g Hz that these complex samples carry; "
                           "edges are the echo's frequencies, not those after mixing",
                           edge_hz, fmax(zone->low_hz, 0), zone->high_hz);
    return sono_refuse(err, key,
                       "the band crosses %g Hz, a multiple of half the sample rate, beyond which "
                       "an echo cannot be told from its mirror image",
                       zone->high_hz);
}

/* The widest slopes, and so the fewest taps, that leave the middle half of the band flat and reach
 * the stop band half way to the zone's end, and to 0 Hz. */
static double widest_transition_hz(const sono_band *band, const sono_band *zone, double slack_hz)
{
    const double rooms_hz[] = {band->low_hz, band->low_hz - zone->low_hz,
                               zone->high_hz - band->high_hz};
    double transition_hz = (band->high_hz - fmax(band->low_hz, 0)) / 2;
    for (size_t i = 0; i < SONO_COUNT(rooms_hz); i++)
        if (rooms_hz[i] > slack_hz)
            transition_hz = fmin(transition_hz, rooms_hz[i]);
    return transition_hz;
}

static void fill_taps(sono_trace_problem *p, const sono_band *band, const sono_acquisition *a)
{
    bool is_complex = sono_dtype_is_complex(p->dtype);
    size_t half = p->n_weights / 2;
    double width = (band->high_hz - band->low_hz) / a->sample_rate_hz;
    double middle_hz =
        (band->high_hz + band->low_hz) / 2 - (is_complex ? a->demodulation_frequency_hz : 0);
    for (size_t k = 0; k < p->n_weights; k++) {
        double n = (double)k - (double)half;
        double phase_rad = 2 * SONO_PI * middle_hz / a->sample_rate_hz * n;
        double low_pass = width * sono_sinc(width * n) *
                          sono_kaiser(KAISER_BETA, n / (double)half) / sono_kaiser(KAISER_BETA, 0);
        if (is_complex) {
            p->weights[2 * k] = low_pass * cos(phase_rad);
            p->weights[2 * k + 1] = low_pass * -sin(phase_rad);
        } else {
            p->weights[k] = 2 * low_pass * cos(phase_rad);
        }
    }
}

sono_status sono_band_filter_create(sono_trace_problem *p, sono_band *band,
                                    const sono_acquisition *a, sono_error *err)
{
    bool is_complex = sono_dtype_is_complex(p->dtype), has_transition = !isnan(band->transition_hz);
    if (isnan(band->low_hz) && isnan(band->high_hz))
        return sono_refuse(err, "low_hz", "missing (give it, high_hz or both)");
    sono_band zone = find_zone(band, a, is_complex);
    SONO_TRY(check_edge(band->low_hz, &zone, "low_hz", a, is_complex, err));
    SONO_TRY(check_edge(band->high_hz, &zone, "high_hz", a, is_complex, err));
    band->low_hz = fmax(band->low_hz, zone.low_hz);
    band->high_hz = fmin(band->high_hz, zone.high_hz);
    if (band->high_hz <= band->low_hz)
        return sono_refuse(err, "high_hz", "%g Hz is not above the low edge of %g Hz",
                           band->high_hz, band->low_hz);
    if (band->transition_hz > band->high_hz - band->low_hz)
        return sono_refuse(err, "transition_hz", "%g Hz is wider than the band of %g Hz",
                           band->transition_hz, band->high_hz - band->low_hz);
    if (!has_transition)
        band->transition_hz = widest_transition_hz(band, &zone, SLACK * a->sample_rate_hz);
    double half = sono_kaiser_half_length(STOP_DB, a->sample_rate_hz, band->transition_hz);
    /* Once a filter is longer than the trace more taps cost no time, and spare more of the band. */
    if (!has_transition && half > MOST_HELD_SAMPLES && 2 * half > (double)p->n_samples &&
        2 * STEEPER * half < MAX_TAPS) {
        band->transition_hz /= STEEPER;
        half = sono_kaiser_half_length(STOP_DB, a->sample_rate_hz, band->transition_hz);
    }
    if (!(2 * half + 1 <= MAX_TAPS))
        return sono_refuse(
            err, has_transition ? "transition_hz" : NULL,
            "a band of %g to %g Hz with slopes of %g Hz would need more than %d taps "
            "at a sample rate of %g Hz; are they all in Hz?",
            band->low_hz, band->high_hz, band->transition_hz, MAX_TAPS, a->sample_rate_hz);
    p->operation = SONO_TRACES_FILTER;
    /* Held for so long, the noise in one end sample would be a step. */
    p->rests_at_offset = half > MOST_HELD_SAMPLES;
    p->n_weights = 2 * (size_t)half + 1;
    p->weights = calloc(p->n_weights * sono_trace_parts(p), sizeof *p->weights);
    if (!p->weights)
        return sono_fail_memory(err);
    fill_taps(p, band, a);
    return SONO_OK;
}
