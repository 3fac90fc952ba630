/* The kernels along slow time, on every unit, against the float64 references. */
#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/flow/flow.h"
#include "tests/kernels/samples.h"

/* Frames, pixels and components removed: odd, and on either side of each unit of work. */
static const size_t shapes[][3] = {{2, 1, 0},     {2, 3, 1},     {3, 95, 2},  {8, 96, 1},
                                   {9, 97, 8},    {17, 513, 9},  {33, 65, 0}, {33, 1031, 5},
                                   {70, 301, 37}, {131, 1201, 3}};

typedef struct {
    float *data;
    sono_ensemble_view view;
    size_t bytes;
} ensemble;

static double complex random_value(uint64_t *seed)
{
    double real = test_random(seed);
    return real + I * test_random(seed);
}

/* Noise, under n_strong components that are 60 dB above it at first and fall from there. */
static ensemble make_ensemble(const size_t shape[3], double scale)
{
    size_t n_frames = shape[0], n_pixels = shape[1], n_strong = shape[2];
    uint64_t seed = n_frames * n_pixels;
    float *data = test_array(n_frames * n_pixels, 2 * sizeof *data);
    double complex *x = test_array(n_frames, sizeof *x);
    for (size_t p = 0; p < n_pixels; p++) {
        for (size_t f = 0; f < n_frames; f++)
            x[f] = random_value(&seed);
        for (size_t j = 0; j < n_strong; j++) {
            double complex echo = 1e3 / (1 + (double)j) * random_value(&seed);
            double complex turn = cexp(I * (0.3 + 2 * SONO_PI * (double)j) / (double)n_frames);
            for (size_t f = 0; f < n_frames; f++, echo *= turn)
                x[f] += echo;
        }
        for (size_t f = 0; f < n_frames; f++) {
            data[2 * (f * n_pixels + p)] = (float)(scale * creal(x[f]));
            data[2 * (f * n_pixels + p) + 1] = (float)(scale * cimag(x[f]));
        }
    }
    free(x);
    return (ensemble){
        data, {data, SONO_C64, n_frames, n_pixels}, n_frames * n_pixels * 2 * sizeof *data};
}

static size_t count_floats(const sono_clutter *c)
{
    return c->gives_power ? c->n_pixels : 2 * c->n_frames * c->n_pixels;
}

/* The second of two runs, so that what the first leaves behind shows. For free(). */
static float *filtered(const sono_clutter *c, const ensemble *e, const sono_target *target)
{
    size_t out_bytes = count_floats(c) * sizeof(float);
    float *got = test_array(1, out_bytes), *out = test_buffer_create(target, NULL, out_bytes);
    float *in = test_buffer_create(target, e->data, e->bytes);
    sono_clutter_filter *filter = NULL;
    MUST(sono_clutter_filter_create(&filter, c, target, &err));
    for (int run = 0; run < 2; run++)
        MUST(sono_clutter_filter_run(filter, out, in, test_stream(target, 0), &err));
    test_buffer_destroy(target, out, got, out_bytes);
    test_buffer_destroy(target, in, NULL, e->bytes);
    sono_clutter_filter_destroy(&filter);
    return got;
}

static double *exactly_filtered(const sono_clutter *c, const ensemble *e)
{
    double *want = test_array(count_floats(c), sizeof *want), *basis;
    double *y = test_array(c->n_frames, 2 * sizeof *y);
    MUST(sono_clutter_basis_ref(&basis, c, &e->view, NULL, &err));
    for (size_t p = 0; p < c->n_pixels; p++) {
        sono_clutter_ref(y, basis, c->n_removed, &e->view, p);
        if (c->gives_power)
            want[p] =
                sono_power_doppler_ref(&(sono_ensemble_view){y, SONO_C128, c->n_frames, 1}, 0);
        for (size_t f = 0; f < c->n_frames && !c->gives_power; f++)
            memcpy(want + 2 * (f * c->n_pixels + p), y + 2 * f, 2 * sizeof *y);
    }
    free(basis);
    free(y);
    return want;
}

/* The bar is on what is left, which is 60 dB under the input. */
static void check_filter(const sono_clutter *c, const ensemble *e, const sono_target *target)
{
    float *got = filtered(c, e, target);
    double *want = exactly_filtered(c, e), error_db = test_error_db(got, want, count_floats(c));
    if (!(error_db < -60))
        test_fail("method %d, power %d, %zu of %zu frames, %zu pixels: %.1f dB", c->method,
                  c->gives_power, c->n_removed, c->n_frames, c->n_pixels, error_db);
    free(got);
    free(want);
}

static void test_filters(void **state)
{
    static const double scales[] = {1, 1e-12, 2147483647.0};
    const sono_target *target = test_unit_target(state);
    for (size_t i = 0; i < SONO_COUNT(shapes); i++) {
        ensemble e = make_ensemble(shapes[i], scales[i % SONO_COUNT(scales)]);
        for (int kind = 0; kind < 6; kind++)
            check_filter(
                &(sono_clutter){kind / 2, shapes[i][0], shapes[i][1], shapes[i][2], kind % 2}, &e,
                target);
        free(e.data);
    }
}

/* A card that claims to be one for graphics takes the solvers that avoid float64. The reference is
 * too slow for these lengths, so LAPACK on the CPU stands in for it. */
static void test_solvers_for_slow_float64(void **state)
{
    static const size_t long_shapes[][3] = {{257, 600, 9}, {401, 900, 20}, {645, 1300, 4}};
    sono_target claimed = *test_unit_target(state);
    claimed.gpu.is_for_graphics = true;
    for (size_t i = 0; i < SONO_COUNT(long_shapes); i++) {
        const size_t *shape = long_shapes[i];
        ensemble e = make_ensemble(shape, 1);
        sono_clutter c = {SONO_CLUTTER_SVD, shape[0], shape[1], shape[2], true};
        float *want = filtered(&c, &e, test_target(SONO_UNIT_PORTABLE));
        for (int is_full = 0; is_full < 2; is_full++) {
            c.method = is_full ? SONO_CLUTTER_FULL_SVD : SONO_CLUTTER_SVD;
            float *got = filtered(&c, &e, &claimed);
            for (size_t p = 0; p < c.n_pixels; p++)
                assert_true(fabsf(got[p] / want[p] - 1) < 2e-3F);
            free(got);
        }
        free(want);
        free(e.data);
    }
}

/* Too large for the GPU to multiply at once. Its strongest component lies in its last pixels alone,
 * and the next in its first. */
static void test_an_ensemble_of_several_slabs(void **state)
{
    const sono_target *target = test_unit_target(state);
    const size_t n_pixels = 4200001, last = n_pixels - 1;
    ensemble e = {.bytes = 4 * n_pixels * 2 * sizeof(float)};
    e.data = test_array(1, e.bytes);
    e.data[2 * (0 * n_pixels + last)] = 4;
    e.data[2 * (1 * n_pixels + 0)] = 3;
    e.data[2 * (2 * n_pixels + n_pixels / 2)] = 2;
    float *power = filtered(&(sono_clutter){SONO_CLUTTER_SVD, 4, n_pixels, 2, true}, &e, target);
    assert_true(power[0] < 1e-9 && power[last] < 1e-9);
    assert_float_equal(power[n_pixels / 2], 1, 1e-6);
    free(power);
    free(e.data);
}

static void test_blank_and_broken_ensembles(void **state)
{
    const sono_target *target = test_unit_target(state);
    const size_t shape[3] = {12, 203, 2}, n = shape[1];
    sono_clutter c = {SONO_CLUTTER_SVD, shape[0], n, shape[2], true};
    ensemble e = make_ensemble(shape, 1);
    e.data[2 * (3 * n + 7)] = NAN;
    e.data[2 * (5 * n + 100) + 1] = INFINITY;
    float *got = filtered(&c, &e, target);
    double *want = exactly_filtered(&c, &e);
    for (size_t p = 0; p < n; p++)
        assert_true(p == 7 || p == 100 ? !isfinite(got[p]) : fabs(got[p] / want[p] - 1) < 1e-2);
    free(got);
    free(want);
    for (int is_nan = 0; is_nan < 2; is_nan++) {
        memset(e.data, is_nan ? 0xff : 0, e.bytes);
        got = filtered(&c, &e, target);
        for (size_t p = 0; p < n; p++)
            assert_true(is_nan ? isnan(got[p]) : got[p] == 0);
        free(got);
    }
    free(e.data);
}

static void check_velocity(const ensemble *e, double range_db, const sono_target *target)
{
    size_t n = e->view.n_pixels, bytes = n * sizeof(float), n_kept = 0;
    sono_velocity v = {e->view.n_frames, n, 0.74, range_db, 0};
    float *got = test_array(1, bytes), *out = test_buffer_create(target, NULL, bytes);
    float *in = test_buffer_create(target, e->data, e->bytes);
    float *levels = test_buffer_create(target, NULL, bytes + sizeof(float));
    MUST(sono_color_doppler(out, range_db ? levels : NULL, in, &v, target, test_stream(target, 0),
                            &err));
    test_buffer_destroy(target, out, got, bytes);
    test_buffer_destroy(target, in, NULL, e->bytes);
    test_buffer_destroy(target, levels, NULL, bytes + sizeof(float));
    double peak = 0;
    for (size_t p = 0; p < n && range_db; p++)
        peak = fmax(peak, sono_power_doppler_ref(&e->view, p));
    for (size_t p = 0; p < n; p++) {
        bool is_kept = sono_power_doppler_ref(&e->view, p) >= peak * pow(10, -range_db / 10);
        double want = is_kept ? v.nyquist / SONO_PI * sono_doppler_angle_ref(&e->view, p) : 0;
        assert_true(fabs(got[p] - want) < 1e-6);
        n_kept += is_kept;
    }
    assert_true(n_kept > 0 && (n < 90 || !range_db || n_kept < n));
    free(got);
}

static void test_velocity(void **state)
{
    static const double scales[] = {1, 1e-28, 1e26};
    const sono_target *target = test_unit_target(state);
    for (size_t i = 0; i < SONO_COUNT(shapes); i++) {
        ensemble e = make_ensemble(shapes[i], scales[i % SONO_COUNT(scales)]);
        check_velocity(&e, 0, target);
        check_velocity(&e, 2, target);
        free(e.data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_EVERY_UNIT(test_filters),
        TEST_ON_UNIT(test_solvers_for_slow_float64, "cuda", SONO_UNIT_CUDA),
        TEST_ON_UNIT(test_an_ensemble_of_several_slabs, "cuda", SONO_UNIT_CUDA),
        TEST_ON_EVERY_UNIT(test_blank_and_broken_ensembles),
        TEST_ON_EVERY_UNIT(test_velocity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
