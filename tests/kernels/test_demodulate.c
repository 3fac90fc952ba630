/* Every unit's demodulator against the float64 reference. */
#include "kernels/demodulate/demodulate.h"
#include "tests/kernels/samples.h"

#include <math.h>
#include <stdlib.h>

#define BAR_DB (-80.0)

typedef struct {
    double samples_per_period;
    size_t decimation;
    sono_dtype dtype;
    size_t n_samples, n_traces, n_frames;
    double scale;                  /* of floating-point samples */
    size_t first_trace, n_skipped; /* traces left out before and after */
    size_t offset;                 /* samples by which the input is off its buffer's start */
} trial;

static sono_demodulation describe(trial t, double *phase_rad)
{
    uint64_t seed = 5;
    for (size_t i = 0; i < t.n_traces; i++)
        phase_rad[i] = 3000 * test_random(&seed);
    sono_demodulation d = {
        .dtype = t.dtype, .n_traces = t.n_traces, .n_samples = t.n_samples, .phase_rad = phase_rad};
    MUST(sono_iq_filter_create(&d.filter, t.samples_per_period * 1e6, 1e6, t.decimation, 0, &err));
    return d;
}

/* The traces go in two calls, on two streams. */
static float *demodulate(const sono_target *target, const sono_demodulation *d, trial t,
                         const void *samples)
{
    size_t n_rows = t.n_frames * t.n_traces, bytes_each = sono_dtype_bytes(t.dtype);
    size_t rf_bytes = (t.offset + n_rows * t.n_samples) * bytes_each;
    size_t iq_bytes = n_rows * sono_demodulation_n_iq(d) * 2 * sizeof(float);
    char *rf = test_buffer_create(target, samples, rf_bytes);
    float *iq = test_buffer_create(target, NULL, iq_bytes), *got = test_array(iq_bytes, 1);
    sono_demodulator *demodulator = NULL;
    MUST(sono_demodulator_create(&demodulator, d, target, &err));
    size_t n = t.n_traces - t.first_trace - t.n_skipped, cuts[] = {0, n / 3, n};
    for (size_t i = 0; i < 2; i++)
        MUST(sono_demodulator_run(demodulator, iq, rf + t.offset * bytes_each, t.n_frames,
                                  t.first_trace + cuts[i], cuts[i + 1] - cuts[i],
                                  test_stream(target, i), &err));
    test_buffer_destroy(target, iq, got, iq_bytes);
    test_buffer_destroy(target, rf, NULL, rf_bytes);
    sono_demodulator_destroy(&demodulator);
    return got;
}

/* Each value on its own, against the samples' scale, so that one wrong value cannot hide. */
static void compare_frame(const float *got, const double *want, size_t n_iq, trial t)
{
    double scale = t.dtype == SONO_I16 ? INT16_MAX : t.dtype == SONO_I32 ? INT32_MAX : t.scale;
    for (size_t i = 0; i < 2 * n_iq * t.n_traces; i++) {
        size_t trace = i / (2 * n_iq);
        bool asked = trace >= t.first_trace && trace < t.n_traces - t.n_skipped;
        if (asked ? !(fabs(got[i] - want[i]) < 1e-5 * scale) : !isnan(got[i]))
            test_fail("%s, %g samples a period, decimation %zu, %zu samples: trace %zu, output %zu "
                      "is %g, not %g",
                      sono_dtype_name(t.dtype), t.samples_per_period, t.decimation, t.n_samples,
                      trace, i / 2 % n_iq, got[i], asked ? want[i] : NAN);
    }
    /* A trace of one sample is all offset, and leaves no signal to measure against. */
    size_t first = 2 * n_iq * t.first_trace, end = 2 * n_iq * (t.n_traces - t.n_skipped);
    if (t.n_samples > 1)
        assert_true(test_error_db(got + first, want + first, end - first) < BAR_DB);
}

static void check(const sono_target *target, trial t)
{
    double *phase_rad = test_array(t.n_traces, sizeof *phase_rad);
    sono_demodulation d = describe(t, phase_rad);
    size_t n_iq = sono_demodulation_n_iq(&d), frame_size = t.n_traces * t.n_samples;
    char *samples = test_samples(t.dtype, t.offset + t.n_frames * frame_size, t.scale);
    float *got = demodulate(target, &d, t, samples);
    double *want = test_array(2 * t.n_traces * n_iq, sizeof *want);
    for (size_t frame = 0; frame < t.n_frames; frame++) {
        size_t at = t.offset + frame * frame_size;
        sono_demodulate_ref(want, samples + at * sono_dtype_bytes(t.dtype), &d);
        compare_frame(got + 2 * frame * t.n_traces * n_iq, want, n_iq, t);
    }
    free(want);
    free(got);
    free(samples);
    free(phase_rad);
    sono_iq_filter_destroy(&d.filter);
}

static void every_dtype_decimation_and_length(void **state)
{
    const sono_target *target = test_unit_target(state);
    static const struct {
        double samples_per_period;
        size_t decimation;
    } rates[] = {{4, 1}, {4.3, 2}, {14.3, 3}, {8, 4}, {4, 4}, {4 / 3.0, 1}, {25, 6}, {9, 8}};
    static const size_t lengths[] = {1, 2, 7, 64, 353, 1024, 1409, 4100};
    for (sono_dtype dtype = SONO_I16; dtype <= SONO_F64; dtype++)
        for (size_t r = 0; r < SONO_COUNT(rates); r++)
            for (size_t i = 0; i < SONO_COUNT(lengths); i++)
                check(target, (trial){rates[r].samples_per_period, rates[r].decimation, dtype,
                                      lengths[i], .n_traces = 3, .n_frames = 1, .scale = 1});
}

static void some_traces_of_a_batch(void **state)
{
    const sono_target *target = test_unit_target(state);
    for (sono_dtype dtype = SONO_I16; dtype <= SONO_F64; dtype++)
        for (size_t offset = 0; offset < 3; offset++)
            check(target, (trial){8, 4, dtype, 1500, .n_traces = 13, .n_frames = 3, .scale = 1,
                                  .first_trace = 2, .n_skipped = 4, .offset = offset});
}

static void more_frames_than_a_grid_has_rows(void **state)
{
    check(test_unit_target(state),
          (trial){4, 4, SONO_I16, 8, .n_traces = 1, .n_frames = 65540, .scale = 1});
}

static void any_scale(void **state)
{
    const sono_target *target = test_unit_target(state);
    static const double scales[] = {1e-30, 1e-12, 1e30};
    for (sono_dtype dtype = SONO_F32; dtype <= SONO_F64; dtype++)
        for (size_t i = 0; i < SONO_COUNT(scales); i++)
            check(target,
                  (trial){5, 1, dtype, 700, .n_traces = 2, .n_frames = 1, .scale = scales[i]});
}

static void long_filters(void **state)
{
    const sono_target *target = test_unit_target(state);
    static const size_t decimations[] = {0, 1, 4, 125};
    for (size_t i = 0; i < SONO_COUNT(decimations); i++) {
        size_t n_samples = decimations[i] == 0 ? 130001 : 600 * decimations[i];
        check(target, (trial){1000, decimations[i], SONO_I16, n_samples, .n_traces = 1,
                              .n_frames = 1, .scale = 1});
    }
}

static void phase_holds_over_a_million_samples(void **state)
{
    check(test_unit_target(state),
          (trial){4.1234567, 2, SONO_I32, 1000003, .n_traces = 1, .n_frames = 1, .scale = 1});
}

/* The expected value is the cosine's own amplitude and phase, not the reference's. */
static void a_cosine_on_an_offset_gives_its_amplitude_and_phase(void **state)
{
    const sono_target *target = test_unit_target(state);
    trial t = {6.5, 2, SONO_F32, 2000, .n_traces = 1, .n_frames = 1};
    double phase_rad, amplitude = 7, angle_rad = 0.9;
    sono_demodulation d = describe(t, &phase_rad);
    float rf[2000];
    for (size_t n = 0; n < t.n_samples; n++)
        rf[n] = (float)(100 + amplitude * cos(2 * SONO_PI * (double)n / t.samples_per_period +
                                              phase_rad + angle_rad));
    float *got = demodulate(target, &d, t, rf);
    for (size_t m = 50; m < 950; m++)
        assert_true(hypot(got[2 * m] - amplitude * cos(angle_rad),
                          got[2 * m + 1] - amplitude * sin(angle_rad)) < 2e-3 * amplitude);
    free(got);
    sono_iq_filter_destroy(&d.filter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_EVERY_UNIT(every_dtype_decimation_and_length),
        TEST_ON_EVERY_UNIT(some_traces_of_a_batch),
        TEST_ON_EVERY_UNIT(more_frames_than_a_grid_has_rows),
        TEST_ON_EVERY_UNIT(any_scale),
        TEST_ON_EVERY_UNIT(long_filters),
        TEST_ON_EVERY_UNIT(phase_holds_over_a_million_samples),
        TEST_ON_EVERY_UNIT(a_cosine_on_an_offset_gives_its_amplitude_and_phase),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
