/* The filter's design, against what tones and pulses must give. */
#include "kernels/demodulate/demodulate.h"
#include "tests/support.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    double sample_rate_hz, center_hz;
    size_t decimation;
    double bandwidth_hz;
} request;

static const request designs[] = {
    {20e6, 5e6, 0, 0},   {20e6, 5e6, 2, 0},   {20e6, 5e6, 4, 0},     {20e6, 2.5e6, 4, 0},
    {25e6, 5e6, 0, 0},   {50e6, 3.5e6, 0, 0}, {20e6 / 3, 5e6, 0, 0}, /* mirrored zone */
    {4e6, 5e6, 0, 0},                                                /* third zone */
    {12e6, 5e6, 0, 0},                                               /* near half the sample rate */
    {20e6, 5e6, 1, 1e6}, {40e6, 5e6, 64, 0},  {1e9, 1e6, 0, 0},      {20e6, 5e6, 0, 20e6},
};

static sono_iq_filter design(request r)
{
    sono_iq_filter f;
    MUST(sono_iq_filter_create(&f, r.sample_rate_hz, r.center_hz, r.decimation, r.bandwidth_hz,
                               &err));
    return f;
}

/* What becomes of one half of a unit cosine, exp(j 2 pi f t) / 2. */
static double complex response(const sono_iq_filter *f, request r, double frequency_hz)
{
    size_t half = f->n_taps / 2;
    double complex sum = 0;
    for (size_t k = 0; k < f->n_taps; k++)
        sum += (f->taps[k][0] + I * f->taps[k][1]) *
               cexp(2 * I * SONO_PI * frequency_hz / r.sample_rate_hz * ((double)k - (double)half));
    return sum / 2;
}

static void expect(bool holds, request r, const char *what, double value)
{
    if (!holds)
        test_fail("%g Hz sampled at %g Hz, decimation %zu, bandwidth %g Hz: %s is %g", r.center_hz,
                  r.sample_rate_hz, r.decimation, r.bandwidth_hz, what, value);
}

static void passes_the_band_and_rejects_its_mirror_and_dc(void **state)
{
    (void)state;
    for (const request *r = designs; r < designs + SONO_COUNT(designs); r++) {
        sono_iq_filter f = design(*r);
        double carrier_error = cabs(response(&f, *r, r->center_hz) - 1);
        double dc = cabs(response(&f, *r, 0));
        expect(carrier_error < 1e-9, *r, "the error at the carrier", carrier_error);
        expect(dc < 1e-13, *r, "the gain at DC", dc);

        /* A gain of 1 with no phase is no lag. */
        double flat_hz = fmin(r->center_hz - f.low_hz, f.high_hz - r->center_hz) / 2;
        for (int i = -10; i <= 10; i++) {
            double frequency_hz = r->center_hz + flat_hz * i / 10;
            double error = cabs(response(&f, *r, frequency_hz) - 1);
            double mirror_db = 20 * log10(cabs(response(&f, *r, -frequency_hz)));
            expect(error < 0.01, *r, "the error in the band", error);
            expect(mirror_db < -55, *r, "the mirror's level in dB", mirror_db);
        }
        double low = creal(response(&f, *r, f.low_hz)), high = creal(response(&f, *r, f.high_hz));
        expect(fabs(low - 0.5) < 0.03, *r, "the gain at the lower edge", low);
        expect(fabs(high - 0.5) < 0.03, *r, "the gain at the upper edge", high);
        sono_iq_filter_destroy(&f);
    }
}

static void rejects_what_would_alias_onto_the_middle_of_the_band(void **state)
{
    (void)state;
    for (const request *r = designs; r < designs + SONO_COUNT(designs); r++) {
        sono_iq_filter f = design(*r);
        double iq_rate_hz = r->sample_rate_hz / (double)f.decimation;
        for (size_t fold = 1; fold < f.decimation; fold++)
            for (int i = -2; i <= 2; i++) {
                double frequency_hz = r->center_hz + iq_rate_hz * ((double)fold + i / 8.0);
                double level_db = 20 * log10(cabs(response(&f, *r, frequency_hz)));
                expect(level_db < -47, *r, "an alias's level in dB", level_db);
            }
        sono_iq_filter_destroy(&f);
    }
}

static void keeps_four_samples_a_period_by_default(void **state)
{
    (void)state;
    static const request cases[] = {
        {20e6, 5e6, 1, 0},
        {39e6, 5e6, 1, 0},
        {40e6, 5e6, 2, 0},
        {50e6, 3.5e6, 3, 0},
        {4e6, 5e6, 1, 0},
        {1e9, 1e6, 250, 0},
        {250e6 / 6, 5.208334e6, 2, 0},
        {80e6, 5e6, 2, 30e6},
    };
    for (const request *r = cases; r < cases + SONO_COUNT(cases); r++) {
        sono_iq_filter f = design((request){r->sample_rate_hz, r->center_hz, 0, r->bandwidth_hz});
        expect(f.decimation == r->decimation, *r, "the decimation", (double)f.decimation);
        sono_iq_filter_destroy(&f);
    }
}

static void the_band_is_the_one_asked_for(void **state)
{
    (void)state;
    sono_iq_filter f = design((request){20e6, 5e6, 2, 3e6});
    assert_true(f.low_hz == 3.5e6 && f.high_hz == 6.5e6);
    sono_iq_filter_destroy(&f);
    f = design((request){20e6, 5e6, 4, 0});
    assert_true(f.low_hz == 2.5e6 && f.high_hz == 7.5e6);
    sono_iq_filter_destroy(&f);
}

/* A Gaussian pulse of amplitude 3 and phase 0, on an ADC's offset, demodulated by the reference. */
static void check_pulse(request r, double relative_band, double least_db)
{
    sono_demodulation d = {.filter = design(r), .dtype = SONO_F64, .n_traces = 1};
    size_t at = 100 * d.filter.decimation;
    double t0_s = 10.05e-6, phase_rad = 2 * SONO_PI * r.center_hz * t0_s;
    double sigma_s = sqrt(2 * log(2)) / (SONO_PI * relative_band * r.center_hz);
    d.n_samples = 2 * at;
    d.phase_rad = &phase_rad;
    double *rf = test_array(d.n_samples, sizeof *rf), iq[200][2];
    for (size_t n = 0; n < d.n_samples; n++) {
        double t_s = ((double)n - (double)at) / r.sample_rate_hz;
        rf[n] = 500 + 3 * exp(-0.5 * pow(t_s / sigma_s, 2)) * cos(2 * SONO_PI * r.center_hz * t_s);
    }
    sono_demodulate_ref((double *)iq, rf, &d);

    double flight_s = t0_s + (double)at / r.sample_rate_hz;
    double complex peak =
        (iq[100][0] + I * iq[100][1]) * cexp(2 * I * SONO_PI * r.center_hz * flight_s);
    double level_db = 20 * log10(cabs(peak) / 3);
    double skew = hypot(iq[101][0], iq[101][1]) - hypot(iq[99][0], iq[99][1]);
    expect(level_db > least_db && level_db < 0.05, r, "the peak's level in dB", level_db);
    expect(fabs(carg(peak)) < 1e-9, r, "the peak's phase", carg(peak));
    expect(fabs(skew) < 1e-9, r, "the envelope's skew", skew);
    expect(hypot(iq[0][0], iq[0][1]) < 1e-9, r, "the offset's remainder", iq[0][0]);
    free(rf);
    sono_iq_filter_destroy(&d.filter);
}

static void a_pulse_keeps_its_place_phase_and_level(void **state)
{
    (void)state;
    check_pulse((request){20e6, 5e6, 0, 0}, 0.8, -0.25);
    check_pulse((request){50e6, 3.5e6, 0, 0}, 1, -0.4);
    check_pulse((request){1e9, 1e6, 0, 0}, 0.8, -0.25);
    check_pulse((request){20e6, 5e6, 2, 0}, 0.6, -0.1);
    check_pulse((request){20e6, 5e6, 4, 0}, 0.4, -0.2);
    check_pulse((request){20e6, 4.5e6, 1, 0}, 0.6, -0.1);
    check_pulse((request){20e6 / 3, 5e6, 0, 0}, 0.15, -0.1);
}

static void refuses_what_cannot_work(void **state)
{
    (void)state;
    static const struct {
        request r;
        const char *key, *cause;
    } cases[] = {
        {{10e6, 5e6, 0, 0}, "acquisition.center_frequency_hz", "mirror"},
        {{5e6, 5e6, 0, 0}, "acquisition.center_frequency_hz", "mirror"},
        {{3.333333e6, 5e6, 0, 0}, "acquisition.center_frequency_hz", "mirror"},
        {{20, 5.000005e6, 0, 0}, "acquisition.center_frequency_hz", "in Hz"},
        {{20e6, 5, 0, 0}, "acquisition.center_frequency_hz", "in Hz"},
        {{20e6, 0, 0, 0}, "acquisition.center_frequency_hz", "above 0"},
        {{20e6, NAN, 0, 0}, "acquisition.center_frequency_hz", "above 0"},
        {{INFINITY, 5e6, 0, 0}, "acquisition.sample_rate_hz", "above 0"},
        {{20e6, 5e6, 4, 6e6}, "bandwidth_hz", "IQ rate"},
        {{20e6, 5e6, 0, 21e6}, "bandwidth_hz", "IQ rate"},
        {{20e6, 5e6, 0, 3}, "bandwidth_hz", "taps"},
        {{20e6, 5e6, 0, -1}, "bandwidth_hz", "above 0"},
        {{20e6, 5e6, 1000000, 0}, "decimation", "taps"},
        {{20e6, 5e6, SIZE_MAX, 0}, "decimation", "taps"},
    };
    for (size_t i = 0; i < SONO_COUNT(cases); i++) {
        request r = cases[i].r;
        sono_iq_filter f;
        sono_error err;
        assert_int_equal(sono_iq_filter_create(&f, r.sample_rate_hz, r.center_hz, r.decimation,
                                               r.bandwidth_hz, &err),
                         SONO_ERR_INPUT);
        if (strstr(err.message, cases[i].key) != err.message ||
            !strstr(err.message, cases[i].cause))
            test_fail("case %zu: %s", i, err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(passes_the_band_and_rejects_its_mirror_and_dc),
        cmocka_unit_test(rejects_what_would_alias_onto_the_middle_of_the_band),
        cmocka_unit_test(keeps_four_samples_a_period_by_default),
        cmocka_unit_test(the_band_is_the_one_asked_for),
        cmocka_unit_test(a_pulse_keeps_its_place_phase_and_level),
        cmocka_unit_test(refuses_what_cannot_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
