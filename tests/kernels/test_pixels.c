/* Every unit's value-by-value kernels against the float64 references. */
#include "kernels/pixels/pixels.h"
#include "tests/kernels/samples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    size_t n_frames, n;
    double scale;
} shape;

/* Vector tails, several threads' shares, and more frames than a GPU's grid has rows. */
static const shape shapes[] = {
    {1, 0, 1},       {1, 1, 1},        {3, 7, 1},       {2, 17, 1e-30},
    {2, 1025, 1e30}, {5, 2049, 1e-12}, {2, 70001, 3e9}, {65540, 2, 1},
};

/* One call's arrays. Those in the target's space start one number off their buffers' alignment. */
typedef struct {
    const sono_target *target;
    sono_stream stream;
    sono_dtype dtype;
    shape shape;
    void *samples; /* on the host */
    double *want;
    void *in;
    float *out;
    size_t in_bytes, n_out;
} trial;

static size_t in_offset(const trial *t) { return sono_dtype_bytes(sono_dtype_real(t->dtype)); }

static trial trial_with(const sono_target *target, sono_dtype dtype, shape s, void *samples,
                        size_t n_in, size_t n_out)
{
    trial t = {target, test_stream(target, 0), dtype, s, samples, .n_out = n_out};
    t.in_bytes = in_offset(&t) + n_in * sono_dtype_bytes(dtype);
    char *shifted = test_array(t.in_bytes, 1);
    memcpy(shifted + in_offset(&t), samples, t.in_bytes - in_offset(&t));
    t.in = (char *)test_buffer_create(target, shifted, t.in_bytes) + in_offset(&t);
    free(shifted);
    t.out = (float *)test_buffer_create(target, NULL, (1 + n_out) * sizeof(float)) + 1;
    t.want = test_array(n_out, sizeof *t.want);
    return t;
}

static trial trial_of(const sono_target *target, sono_dtype dtype, shape s, size_t n_in,
                      size_t n_out)
{
    return trial_with(target, dtype, s, test_samples(dtype, n_in, s.scale), n_in, n_out);
}

/* Frees the trial. A value may be off by `relative` times itself, plus `absolute`. */
static void finish(trial *t, double relative, double absolute)
{
    float *got = test_array(1 + t->n_out, sizeof *got);
    test_buffer_destroy(t->target, t->out - 1, got, (1 + t->n_out) * sizeof *got);
    test_buffer_destroy(t->target, (char *)t->in - in_offset(t), NULL, t->in_bytes);
    assert_true(isnan(got[0]));
    for (size_t i = 0; i < t->n_out; i++)
        if (!(fabs(got[1 + i] - t->want[i]) <= relative * fabs(t->want[i]) + absolute))
            test_fail("%s, %zu frames of %zu, scale %g: value %zu is %.9g, not %.9g",
                      sono_dtype_name(t->dtype), t->shape.n_frames, t->shape.n, t->shape.scale, i,
                      got[1 + i], t->want[i]);
    free(got);
    free(t->want);
    free(t->samples);
}

typedef void shape_check(const sono_target *target, sono_dtype dtype, shape s);

static void walk(void **state, shape_check *check)
{
    const sono_target *target = test_unit_target(state);
    for (size_t i = 0; i < SONO_COUNT(shapes); i++) {
        check(target, SONO_F32, shapes[i]);
        check(target, SONO_C64, shapes[i]);
    }
}

static void to_complex(void **state)
{
    const sono_target *target = test_unit_target(state);
    for (sono_dtype dtype = SONO_I16; dtype <= SONO_C128; dtype++)
        for (const shape *s = shapes; s < shapes + SONO_COUNT(shapes); s++) {
            trial t = trial_of(target, dtype, *s, s->n, 2 * s->n);
            MUST(sono_to_complex(t.out, t.in, dtype, s->n, target, t.stream, &err));
            sono_to_complex_ref(t.want, t.samples, dtype, s->n);
            finish(&t, 0x1p-24, 0);
        }
}

static void real_part_and_repeat(void **state)
{
    const sono_target *target = test_unit_target(state);
    for (const shape *s = shapes; s < shapes + SONO_COUNT(shapes); s++) {
        trial t = trial_of(target, SONO_C64, *s, s->n, s->n);
        MUST(sono_real_part(t.out, t.in, s->n, target, t.stream, &err));
        for (size_t i = 0; i < s->n; i++)
            t.want[i] = ((float *)t.samples)[2 * i];
        finish(&t, 0, 0);

        t = trial_of(target, SONO_F32, *s, 1, s->n);
        MUST(sono_repeat(t.out, t.in, s->n, target, t.stream, &err));
        for (size_t i = 0; i < s->n; i++)
            t.want[i] = *(float *)t.samples;
        finish(&t, 0, 0);
    }
}

static void mix(void **state)
{
    const sono_target *target = test_unit_target(state);
    for (const shape *s = shapes; s < shapes + SONO_COUNT(shapes); s++)
        for (sono_dtype dtype = SONO_CI16; dtype <= SONO_C128; dtype++) {
            size_t n = s->n_frames * s->n, bytes = s->n * sono_dtype_bytes(SONO_C64);
            float *phasors = test_array(bytes, 1);
            for (size_t i = 0; i < s->n; i++) {
                phasors[2 * i] = (float)cos(0.7 * (double)i);
                phasors[2 * i + 1] = (float)sin(0.7 * (double)i);
            }
            void *placed = test_buffer_create(target, phasors, bytes);
            trial t = trial_of(target, dtype, *s, n, 2 * n);
            MUST(sono_mix(t.out, t.in, dtype, placed, s->n_frames, s->n, target, t.stream, &err));
            sono_mix_ref(t.want, t.samples, dtype, phasors, s->n_frames, s->n);
            double largest = 0;
            for (size_t i = 0; i < 2 * n; i++)
                largest = fmax(largest, fabs(t.want[i]));
            finish(&t, 0, 3e-7 * largest);
            test_buffer_destroy(target, placed, NULL, bytes);
            free(phasors);
        }
}

static void check_pick(const sono_target *target, sono_dtype dtype, shape s)
{
    size_t width = dtype == SONO_C64 ? 2 : 1, n_in = s.n + 3;
    uint32_t *places = test_array(s.n, sizeof *places);
    for (size_t i = 0; i < s.n; i++)
        places[i] = (uint32_t)((i + 1) * 2654435761u % n_in);
    void *placed = test_buffer_create(target, places, s.n * sizeof *places);
    trial t = trial_of(target, SONO_C64, s, s.n_frames * n_in, s.n_frames * s.n * width);
    MUST(sono_pick(t.out, dtype, t.in, placed, s.n_frames, s.n, n_in, target, t.stream, &err));
    for (size_t f = 0; f < s.n_frames; f++)
        for (size_t i = 0; i < s.n * width; i++)
            t.want[f * s.n * width + i] =
                ((float *)t.samples)[2 * (f * n_in + places[i / width]) + i % width];
    finish(&t, 0, 0);
    test_buffer_destroy(target, placed, NULL, s.n * sizeof *places);
    free(places);
}

static void pick(void **state)
{
    const sono_target *target = test_unit_target(state);
    for (const shape *s = shapes; s < shapes + SONO_COUNT(shapes); s++) {
        check_pick(target, SONO_C64, *s);
        check_pick(target, SONO_F32, *s);
    }
}

static void check_magnitude(const sono_target *target, sono_dtype dtype, shape s)
{
    trial t = trial_of(target, dtype, s, s.n, s.n);
    MUST(sono_magnitude(t.out, t.in, dtype, s.n, target, t.stream, &err));
    sono_magnitude_ref(t.want, t.samples, dtype, s.n);
    finish(&t, 3e-7, 0);
}

static void check_sums(const sono_target *target, sono_dtype dtype, shape s)
{
    for (size_t n_transmits = 1; n_transmits <= 11; n_transmits += 10)
        for (int incoherent = 0; incoherent <= 1; incoherent++) {
            size_t n = s.n_frames * s.n;
            trial t = trial_of(target, dtype, s, n_transmits * n,
                               dtype == SONO_C64 && !incoherent ? 2 * n : n);
            MUST(sono_sum_transmits(t.out, t.in, dtype, incoherent, s.n_frames, n_transmits, s.n,
                                    target, t.stream, &err));
            sono_sum_transmits_ref(t.want, t.samples, dtype, incoherent, s.n_frames, n_transmits,
                                   s.n);
            finish(&t, 0, 4e-7 * (double)n_transmits * s.scale);
        }
}

static void check_peaks(const sono_target *target, sono_dtype dtype, shape s)
{
    trial t = trial_of(target, dtype, s, s.n_frames * s.n, s.n_frames);
    MUST(sono_peaks(t.out, t.in, dtype, s.n_frames, s.n, target, t.stream, &err));
    sono_peaks_ref(t.want, t.samples, dtype, s.n_frames, s.n);
    finish(&t, 3e-7, 0);
}

static void check_decibels_at(trial *t, bool is_power, const double *levels, float range_db,
                              double tolerance_db)
{
    shape s = t->shape;
    float *narrow = test_array(s.n_frames, sizeof *narrow);
    for (size_t frame = 0; frame < s.n_frames; frame++)
        narrow[frame] = (float)levels[frame];
    float *placed = test_buffer_create(t->target, narrow, s.n_frames * sizeof *narrow);
    MUST(sono_decibels(t->out, t->in, t->dtype, is_power, placed, range_db, s.n_frames, s.n,
                       t->target, t->stream, &err));
    sono_decibels_ref(t->want, t->samples, t->dtype, is_power, levels, range_db, s.n_frames, s.n);
    test_buffer_destroy(t->target, placed, NULL, s.n_frames * sizeof *narrow);
    free(narrow);
    finish(t, 0, tolerance_db);
}

static void check_decibels(const sono_target *target, sono_dtype dtype, shape s)
{
    double *levels = test_array(s.n_frames, sizeof *levels);
    for (size_t frame = 0; frame < s.n_frames; frame++)
        levels[frame] = s.scale * (0.7 + (double)(frame % 7));
    for (int is_power = 0; is_power <= (dtype == SONO_F32); is_power++) {
        trial t = trial_of(target, dtype, s, s.n_frames * s.n, s.n_frames * s.n);
        check_decibels_at(&t, is_power, levels, is_power ? 12 : 30, 2e-5);
    }
    free(levels);
}

/* Against its own peak, a frame's brightest pixel is 0 dB to the bit. */
static void check_peak_is_zero_db(const sono_target *target, sono_dtype dtype, shape s)
{
    trial t = trial_of(target, dtype, s, s.n_frames, s.n_frames);
    float *peaks = test_buffer_create(target, NULL, s.n_frames * sizeof *peaks);
    MUST(sono_peaks(peaks, t.in, dtype, s.n_frames, 1, target, t.stream, &err));
    MUST(
        sono_decibels(t.out, t.in, dtype, false, peaks, 60, s.n_frames, 1, target, t.stream, &err));
    test_buffer_destroy(target, peaks, NULL, s.n_frames * sizeof *peaks);
    finish(&t, 0, 0);
}

static void magnitude(void **state) { walk(state, check_magnitude); }
static void sum_transmits(void **state) { walk(state, check_sums); }
static void peaks(void **state) { walk(state, check_peaks); }
static void decibels(void **state) { walk(state, check_decibels); }
static void a_peak_is_zero_decibels(void **state) { walk(state, check_peak_is_zero_db); }

static void decibels_of_zeros_and_extreme_ratios(void **state)
{
    const sono_target *target = test_unit_target(state);
    static const float values[] = {0, 0, 1e-30f, 0, 1e30f, -1e30f, 1e30f, 1e-30f, -3, 4};
    static const double levels[] = {0, 1e-30, 1, 1e30};
    shape s = {SONO_COUNT(levels), SONO_COUNT(values) / 2, 1};
    float *samples = test_array(s.n_frames, sizeof values);
    for (size_t i = 0; i < s.n_frames * SONO_COUNT(values); i++)
        samples[i] = values[i % SONO_COUNT(values)];
    trial t = trial_with(target, SONO_C64, s, samples, s.n_frames * s.n, s.n_frames * s.n);
    check_decibels_at(&t, false, levels, 2000, 1e-3);
}

/* The references are held to sums that can be done by hand. */
static void references(void **state)
{
    (void)state;
    static const float in[] = {3, -4, 0, 0.5f, -3, 4, 0, 0}; /* two transmits of two pixels */
    double out[4];
    sono_sum_transmits_ref(out, in, SONO_C64, false, 1, 2, 2);
    assert_true(out[0] == 0 && out[1] == 0 && out[2] == 0 && out[3] == 0.5);
    sono_sum_transmits_ref(out, in, SONO_C64, true, 1, 2, 2);
    assert_true(out[0] == 10 && out[1] == 0.5);
    sono_peaks_ref(out, in, SONO_F32, 2, 2);
    assert_true(out[0] == 4 && out[1] == 0.5);
    sono_decibels_ref(out, in, SONO_C64, false, (const double[]){5, 1}, 50, 2, 2);
    assert_true(out[0] == 0 && fabs(out[1] + 20) < 1e-12 && out[2] == 0 && out[3] == -50);
    sono_decibels_ref(out, (const float[]){400, 4, 0}, SONO_F32, true, (const double[]){400}, 50, 1,
                      3);
    assert_true(out[0] == 0 && fabs(out[1] + 20) < 1e-12 && out[2] == -50);
    sono_to_complex_ref(out, in, SONO_F32, 2);
    assert_true(out[0] == 3 && out[1] == 0 && out[2] == -4 && out[3] == 0);
}

static void expect_scan(const void *in, sono_dtype dtype, size_t n, size_t first_bad, bool silent)
{
    sono_scan_result found = sono_scan(in, dtype, n, test_target(SONO_UNIT_PORTABLE)->threads);
    assert_int_equal(found.first_bad, first_bad);
    assert_int_equal(found.silent, silent);
}

static void scan_finds_silence_and_the_first_bad_value(void **state)
{
    (void)state;
    static const double bad[] = {NAN, INFINITY, -INFINITY, -1.01e30, 1.000001e30};
    const size_t n = 200003;
    for (sono_dtype dtype = SONO_I16; dtype <= SONO_C128; dtype++) {
        size_t per_value = sono_dtype_is_complex(dtype) ? 2 : 1, last = n * per_value - 1;
        void *in = test_array(n, sono_dtype_bytes(dtype));
        expect_scan(in, dtype, 0, 0, true);
        sono_dtype_store(in, dtype, 5, 1e-60);
        expect_scan(in, dtype, n, n, true);
        sono_dtype_store(in, dtype, last, sono_dtype_is_integer(dtype) ? 256 : 1e-30);
        expect_scan(in, dtype, n, n, false);
        for (size_t i = 0; i < SONO_COUNT(bad) && !sono_dtype_is_integer(dtype); i++) {
            sono_dtype_store(in, dtype, 9, SONO_MAX_SAMPLE);
            sono_dtype_store(in, dtype, last, bad[i]);
            expect_scan(in, dtype, n, n - 1, false);
            sono_dtype_store(in, dtype, 70001, bad[i]);
            expect_scan(in, dtype, n, 70001 / per_value, false);
            sono_dtype_store(in, dtype, 70001, 0);
        }
        free(in);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(references),
        TEST_ON_EVERY_UNIT(to_complex),
        TEST_ON_EVERY_UNIT(real_part_and_repeat),
        TEST_ON_EVERY_UNIT(mix),
        TEST_ON_EVERY_UNIT(pick),
        TEST_ON_EVERY_UNIT(magnitude),
        TEST_ON_EVERY_UNIT(sum_transmits),
        TEST_ON_EVERY_UNIT(peaks),
        TEST_ON_EVERY_UNIT(decibels),
        TEST_ON_EVERY_UNIT(a_peak_is_zero_decibels),
        TEST_ON_EVERY_UNIT(decibels_of_zeros_and_extreme_ratios),
        cmocka_unit_test(scan_finds_silence_and_the_first_bad_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
