/* Every unit's operations on traces against the float64 reference. */
#include "kernels/traces/long_filter.h"
#include "tests/kernels/samples.h"

#include <math.h>
#include <stdlib.h>

enum { N_CURVES = 3, N_FRAMES = 2 };

static sono_trace_problem describe(sono_trace_operation operation, sono_dtype dtype,
                                   size_t n_traces, size_t n_samples, size_t n_weights)
{
    uint64_t seed = 3;
    sono_trace_problem p = {.operation = operation,
                            .dtype = dtype,
                            .n_traces = n_traces,
                            .n_samples = n_samples,
                            .weights = test_array(2 * n_weights + 1, sizeof(double)),
                            .n_weights = n_weights};
    for (size_t i = 0; i < 2 * n_weights; i++)
        p.weights[i] = test_random(&seed);
    return p;
}

/* All traces of the batch but its first and last, in two calls on two streams, from input that is
 * one real number off its buffer's start. */
static float *run(const sono_target *target, const sono_trace_problem *p, const void *samples,
                  size_t in_bytes)
{
    size_t n = N_FRAMES * p->n_traces, cuts[] = {1, 1 + n / 3, n - 1};
    size_t out_bytes = n * p->n_samples * sono_trace_parts(p) * sizeof(float);
    char *in = test_buffer_create(target, samples, in_bytes);
    float *out = test_buffer_create(target, NULL, out_bytes), *got = test_array(out_bytes, 1);
    sono_trace_kernel *kernel;
    MUST(sono_trace_kernel_create(&kernel, p, target, &err));
    for (size_t i = 0; i < 2; i++)
        MUST(sono_trace_kernel_run(kernel, out, in + sono_dtype_bytes(sono_dtype_real(p->dtype)),
                                   cuts[i], cuts[i + 1] - cuts[i], test_stream(target, i), &err));
    test_buffer_destroy(target, out, got, out_bytes);
    test_buffer_destroy(target, in, NULL, in_bytes);
    sono_trace_kernel_destroy(&kernel);
    return got;
}

/* Each value on its own. A gain or a pair may be off by its own rounding, and no more. */
static void check(const sono_target *target, sono_trace_problem p)
{
    sono_dtype real = sono_dtype_real(p.dtype);
    size_t parts = sono_trace_parts(&p), n_traces = N_FRAMES * p.n_traces;
    size_t n_in = 1 + n_traces * p.n_samples * parts * (p.operation == SONO_TRACES_PAIR ? 2 : 1);
    char *samples = test_samples(real, n_in, 1);
    float *got = run(target, &p, samples, n_in * sono_dtype_bytes(real));
    double scale = real == SONO_I16 ? INT16_MAX : real == SONO_I32 ? INT32_MAX : 1;
    double spread = p.operation == SONO_TRACES_FILTER ? 1e-5 * scale * sqrt(p.n_weights)
                    : p.removes_offset                ? 1e-6 * scale
                                                      : 0;
    for (size_t i = 0; i < n_traces * p.n_samples; i++) {
        double want[2];
        sono_traces_ref(want, samples + sono_dtype_bytes(real), &p, i);
        bool asked = i >= p.n_samples && i < (n_traces - 1) * p.n_samples;
        for (size_t part = 0; part < parts; part++) {
            double value = got[i * parts + part];
            if (asked ? !(fabs(value - want[part]) <= 2e-7 * fabs(want[part]) + spread)
                      : !isnan(value))
                test_fail("dtype %d, %zu samples, %zu weights: value %zu is %g, not %g", p.dtype,
                          p.n_samples, p.n_weights, i, value, asked ? want[part] : NAN);
        }
    }
    free(got);
    free(samples);
    sono_trace_problem_destroy(&p);
}

static const size_t lengths[] = {1, 2, 7, 191, 384, 385, 1025, 2051};

static void gains(void **state)
{
    const sono_target *target = test_unit_target(state);
    for (sono_dtype dtype = SONO_I16; dtype <= SONO_C128; dtype++)
        for (size_t k = 0; k < 2 * SONO_COUNT(lengths); k++) {
            size_t i = k / 2, n_traces = k % 2 ? 2 : i == 6 ? 107 : 5;
            sono_trace_problem p =
                describe(SONO_TRACES_GAIN, dtype, n_traces, lengths[i], N_CURVES * lengths[i]);
            p.removes_offset = k % 2;
            p.curve_of = test_array(n_traces, sizeof *p.curve_of);
            for (size_t trace = 0; trace < n_traces; trace++)
                p.curve_of[trace] = (uint32_t)(2 * trace % N_CURVES);
            check(target, p);
        }
}

static void check_filter(const sono_target *target, sono_dtype dtype, size_t n_traces,
                         size_t n_samples, size_t n_taps, bool rests_at_offset)
{
    sono_trace_problem p = describe(SONO_TRACES_FILTER, dtype, n_traces, n_samples, n_taps);
    p.rests_at_offset = rests_at_offset;
    check(target, p);
}

static void filters(void **state)
{
    const sono_target *target = test_unit_target(state);
    static const size_t n_taps[] = {1, 3, 37, 63, 65, 129, 259};
    for (sono_dtype dtype = SONO_I16; dtype <= SONO_C128; dtype++)
        for (size_t i = 0; i < SONO_COUNT(lengths); i++)
            for (size_t k = (dtype + i) % 2; k < SONO_COUNT(n_taps); k += 2)
                check_filter(target, dtype, 2, lengths[i], n_taps[k], (dtype / 2 + i + k / 2) % 2);
}

/* These go by FFT, which takes real traces in pairs, so frames have odd and even counts. */
static void long_filters(void **state)
{
    const sono_target *target = test_unit_target(state);
    static const size_t n_taps[] = {513, 1201};
    for (sono_dtype dtype = SONO_I16; dtype <= SONO_C128; dtype++)
        for (size_t i = 0; i + 1 < SONO_COUNT(lengths); i++)
            check_filter(target, dtype, 2 + (dtype + i) % 3, lengths[i],
                         n_taps[(dtype / 2 + i) % 2], (dtype + i / 2) % 2);
}

static void long_reference(void **state)
{
    (void)state;
    for (size_t i = 0; i < 4 * SONO_COUNT(lengths); i++) {
        sono_dtype dtype = i % 2 ? SONO_C128 : SONO_F64;
        sono_trace_problem p = describe(SONO_TRACES_FILTER, dtype, 3, lengths[i / 4], 801);
        size_t n = p.n_samples, indices[] = {0, 2 * n + n / 2, 3 * n - 1};
        double *samples = test_samples(SONO_F64, 6 * n, 1), got[3][2], want[2];
        p.rests_at_offset = i / 2 % 2;
        MUST(sono_long_filter_ref(got, indices, 3, samples, &p, NULL, &err));
        for (size_t k = 0; k < 3; k++) {
            sono_traces_ref(want, samples, &p, indices[k]);
            assert_true(hypot(got[k][0] - want[0], got[k][1] - want[1]) < 1e-10);
        }
        free(samples);
        sono_trace_problem_destroy(&p);
    }
}

static void pairs(void **state)
{
    const sono_target *target = test_unit_target(state);
    for (sono_dtype dtype = SONO_I16; dtype <= SONO_C128; dtype++)
        for (size_t i = 0; i < SONO_COUNT(lengths); i++)
            for (size_t twin_traces = 1; twin_traces <= 9; twin_traces *= 3) {
                sono_trace_problem p = describe(SONO_TRACES_PAIR, dtype, 9, lengths[i], 0);
                p.twin_traces = twin_traces;
                check(target, p);
            }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_EVERY_UNIT(gains),
        TEST_ON_EVERY_UNIT(filters),
        TEST_ON_UNIT(long_filters, "cpu", SONO_UNIT_PORTABLE),
        TEST_ON_UNIT(long_filters, "cuda", SONO_UNIT_CUDA),
        cmocka_unit_test(long_reference),
        TEST_ON_EVERY_UNIT(pairs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
