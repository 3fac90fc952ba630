/* Delayed channels and the adaptive methods on every unit, against the float64 reference. */
#include <stdlib.h>

#include "kernels/delayed/delayed.h"
#include "tests/kernels/samples.h"
#include "tests/kernels/trial.h"

static const scene cases[] = {
    {"one element", .elements = 1, .angles = 1, .nx = 3, .nz = 5},
    {"cones", .elements = 35, .angles = 2, .nx = 33, .nz = 19, .frames = 2,
     .aperture = {0.7, SONO_WINDOW_RECT, true}, .interpolation = SONO_CUBIC},
    {"pairs with gaps", .elements = 9, .nx = 7, .ny = 3, .nz = 4, .gaps = true},
};

static void answer(double *want, const trial *t, const sono_delayed_options *o, size_t frame)
{
    const sono_das_problem *p = &t->setup.problem;
    const size_t n_pixels = sono_grid_size(&p->grid);
    const char *iq = (const char *)t->frames + frame * sono_format_bytes(&t->input);
    for (size_t i = 0; i < n_pixels * sono_delayed_count_images(o, p); i++)
        if (o->output == SONO_DELAYED_CHANNELS)
            sono_delayed_channel_ref(want + 2 * i, p, iq, SONO_C64, i % n_pixels, i / n_pixels);
        else
            assert_true(sono_delayed_method_ref(want + 2 * i, o, p, iq, SONO_C64, i));
}

/* With no memory to spare, the kernels keep no tables, and a GPU's strips are narrow. */
static void check(const sono_target *target, trial *t, const sono_delayed_options *o)
{
    const sono_das_problem *p = &t->setup.problem;
    const size_t n_frames = t->scene.frames, in_bytes = n_frames * sono_format_bytes(&t->input);
    const size_t n = 2 * sono_grid_size(&p->grid) * sono_delayed_count_images(o, p);
    double *want = test_array(n_frames * n, sizeof *want);
    float *got = test_array(n_frames * n, sizeof *got);
    for (size_t f = 0; f < n_frames; f++)
        answer(want + f * n, t, o, f);
    sono_target alone = *target;
    alone.threads = NULL;
    for (int has_memory = 0; has_memory < 2; has_memory++) {
        sono_delayed *kernel = NULL;
        MUST(sono_delayed_create(&kernel, o, p, has_memory ? target : &alone,
                                 has_memory ? SIZE_MAX : 0, &err));
        float *in = test_buffer_create(target, t->frames, in_bytes);
        float *out = test_buffer_create(target, NULL, n_frames * n * sizeof *got);
        MUST(sono_delayed_run(kernel, out, in, n_frames, test_stream(target, 0), &err));
        test_buffer_destroy(target, out, got, n_frames * n * sizeof *got);
        test_buffer_destroy(target, in, NULL, in_bytes);
        sono_delayed_destroy(&kernel);
        const bool has_no_lag = o->output == SONO_DELAYED_SLSC && p->n_receivers == 1;
        const double error_db = test_error_db(got, want, n_frames * n);
        const bool may_round =
            o->output == SONO_DELAYED_SLSC && p->precision == SONO_PRECISION_AUTO;
        if (has_no_lag ? got[0] != 0 : !(error_db < (may_round ? -55 : -70)))
            test_fail("\"%s\", output %d: off by %.1f dB", t->scene.name, o->output, error_db);
    }
    free(want);
    free(got);
}

static void outputs(void **state)
{
    const sono_target *target = test_unit_target(state);
    for (size_t i = 0; i < SONO_COUNT(cases); i++) {
        trial t;
        trial_create(&t, &cases[i]);
        trial_place(&t, target);
        for (size_t rows = 0; rows < 6; rows += 2)
            check(target, &t,
                  &(sono_delayed_options){SONO_DELAYED_SLSC, .n_rows_averaged = rows,
                                          .max_lag = 8 * rows});
        t.setup.problem.precision = SONO_PRECISION_FLOAT32;
        for (int output = 0; output <= SONO_DELAYED_PHASE_COHERENCE; output++) {
            const bool averages =
                output == SONO_DELAYED_MINIMUM_VARIANCE || output == SONO_DELAYED_SLSC;
            check(target, &t,
                  &(sono_delayed_options){(sono_delayed_output)output, 11, 0.02, averages, 0, 0.7});
        }
        trial_destroy(&t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_UNIT(outputs, "portable", SONO_UNIT_PORTABLE),
        TEST_ON_UNIT(outputs, "avx2", SONO_UNIT_AVX2),
        TEST_ON_UNIT(outputs, "avx512", SONO_UNIT_AVX512),
        TEST_ON_UNIT(outputs, "cuda", SONO_UNIT_CUDA),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
