/* The adjoint, its forward product and the gradient by the legs against their float64 references,
 * on every unit. The references are held to the forward ones. */
#include <stdlib.h>
#include <string.h>

#include "kernels/adjoint/adjoint.h"
#include "kernels/adjoint/trace_adjoints.h"
#include "tests/kernels/trial.h"
#include "tests/support.h"

#define HANN                                                                                       \
    {                                                                                              \
        1, SONO_WINDOW_HANN, true                                                                  \
    }

typedef struct {
    scene scene;
    sono_kept kept;
    size_t most_bytes;
    bool may_round;
    double level; /* of the images; 0 = 1 */
} adjoint_scene;

static const char steel[] =
    "[{\"sound_speed_m_per_s\": 1480, \"bottom_m\": 0.0115}, {\"sound_speed_m_per_s\": 5900}]";

static const adjoint_scene adjoint_scenes[] = {
    {.scene = {"one of everything", 1, .nx = 1, .nz = 1, .samples = 1, .t0_us = 12.95}},
    {.scene = {"plane waves", 37, .angles = 11, .nx = 21, .nz = 19, .t0_varies = true}},
    {.scene = {"many transmits", 2, .angles = 150, .nx = 5, .nz = 7}},
    {.scene = {"half matrix", 9, .half_matrix = true, .nx = 19}},
    {.scene = {"missing traces", 11, .gaps = true, .nz = 17, .aperture = HANN}},
    {.scene = {"narrow cones", 67, .angles = 2, .nx = 131, .nz = 9, .z0_mm = 2, .aperture = HANN}},
    {.scene = {"cubic", .angles = 3, .interpolation = SONO_CUBIC, .aperture = HANN}},
    {.scene = {"short record", .angles = 2, .nx = 9, .nz = 131, .samples = 41, .t0_us = 17}},
    {.scene = {"cubic at both ends", 9, .angles = 1, .nx = 9, .nz = 131, .samples = 9, .t0_us = 17,
               .interpolation = SONO_CUBIC, .frames = 7}},
    {.scene = {"fine", 37, .angles = 3, .step_mm = 0.03, .nz = 21, .t0_varies = true}},
    {.scene = {"fine, at both ends", 19, .angles = 2, .step_mm = 0.04, .nx = 19, .nz = 61,
               .z0_mm = 3, .samples = 13, .t0_us = 4.9, .aperture = HANN}},
    {.scene = {"coarse", 9, .angles = 2, .step_mm = 0.7, .samples = 1500}},
    {.scene = {"very coarse", 9, .angles = 2, .step_mm = 9, .nx = 9, .nz = 13, .samples = 3001,
               .sample_rate_mhz = 20, .frames = 6}},
    {.scene = {"long record", 5, .nx = 9, .z0_mm = 900, .samples = 30000, .sample_rate_mhz = 25}},
    {.scene = {"volume", 7, 5, .angles = 2, .nx = 9, .ny = 7, .nz = 5}},
    {.scene = {"strips", 9, .has_strips = true, .nx = 5, .ny = 11, .nz = 7, .aperture = HANN}},
    {.scene = {"sector", .angles = 2, .source_z_mm = -4, .pixels = SONO_GRID_SECTOR,
               .aperture = HANN}},
    {.scene = {"points", .angles = 2, .source_z_mm = 12, .pixels = SONO_GRID_POINTS}},
    {.scene = {"first arrivals", .angles = 2, .ragged_delays = true, .nx = 13}},
    {.scene = {"layers", .angles = 2, .layers = steel, .nx = 13}},
    {.scene = {"tables", .angles = 3, .scrambled_us = 0.4, .nx = 13}},
    {.scene = {"frames", 9, .angles = 2, .nx = 19, .nz = 17, .frames = 19, .aperture = HANN}},
    {.scene = {"frames of a half matrix", 5, .half_matrix = true, .nx = 9, .frames = 9}},
    {.scene = {"kept transmits", .angles = 9, .nx = 9, .frames = 2}, .kept = SONO_KEPT_TRANSMITS},
    {.scene = {"kept receivers", 35, .angles = 2, .nx = 9, .frames = 2, .aperture = HANN},
     .kept = SONO_KEPT_RECEIVERS},
    {.scene = {"90 frames in half precision", 3, .angles = 2, .nx = 19, .nz = 15, .frames = 90,
               .step_mm = 0.05, .aperture = HANN},
     .may_round = true,
     .level = 1e9},
    {.scene = {"205 frames in half precision, coarse", 2, .angles = 1, .nx = 7, .nz = 23,
               .step_mm = 0.2, .samples = 39, .t0_us = 13.2, .frames = 205,
               .interpolation = SONO_CUBIC},
     .may_round = true},
    {.scene = {"tables in parts", .angles = 2}, .most_bytes = 1},
    {.scene = {"tiny values", .angles = 1}, .level = 1e-25},
    {.scene = {"huge values", .angles = 1}, .level = 1e20},
};

typedef struct {
    trial trial;
    size_t n_iq, n_image, n_legs; /* floats in a frame */
    float *images;
    double *want_iq, *want_images, *want_gradient;
} answers;

static answers all_answers[SONO_COUNT(adjoint_scenes)];

static float *noise(size_t n, double level)
{
    float *values = test_array(n, sizeof *values);
    uint64_t seed = 7;
    for (size_t i = 0; i < n; i++)
        values[i] = (float)(level * test_random(&seed));
    return values;
}

static void forward_ref(double *images, const float *iq, sono_das_problem p, sono_kept kept)
{
    const size_t n_pixels = sono_grid_size(&p.grid), n_pairs = p.n_transmits * p.n_receivers;
    const int32_t *trace_of = p.trace_of;
    int32_t *some = test_array(n_pairs, sizeof *some);
    p.trace_of = some;
    for (size_t i = 0; i < (!kept                         ? 1
                            : kept == SONO_KEPT_TRANSMITS ? p.n_transmits
                                                          : p.n_receivers);
         i++) {
        for (size_t pair = 0; pair < n_pairs; pair++) {
            size_t leg = kept == SONO_KEPT_TRANSMITS ? pair / p.n_receivers : pair % p.n_receivers;
            some[pair] = !kept || leg == i ? trace_of[pair] : -1;
        }
        for (size_t pixel = 0; pixel < n_pixels; pixel++)
            sono_das_ref(images + 2 * (i * n_pixels + pixel), &p, iq, SONO_C64, pixel, 0,
                         p.n_transmits);
    }
    free(some);
}

static double dot(const float *a, const double *b, size_t n)
{
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += a[i] * b[i];
    return sum;
}

enum { GRADIENT_STEP = 7 }; /* The reference is asked for every seventh entry. */

static void compute_answers(answers *a, const adjoint_scene *s)
{
    trial_create(&a->trial, &s->scene);
    trial_place(&a->trial, test_target(SONO_UNIT_PORTABLE));
    const sono_das_problem *p = &a->trial.setup.problem;
    const size_t n_frames = a->trial.scene.frames, n_pixels = sono_grid_size(&p->grid);
    a->n_legs = p->n_transmits + p->n_receivers;
    a->n_iq = 2 * p->n_traces * p->n_samples;
    a->n_image = 2 * n_pixels *
                 (!s->kept                         ? 1
                  : s->kept == SONO_KEPT_TRANSMITS ? p->n_transmits
                                                   : p->n_receivers);
    a->images = noise(n_frames * a->n_image, s->level ? s->level : 1);
    a->want_iq = test_array(n_frames * a->n_iq, sizeof(double));
    a->want_images = test_array(n_frames * a->n_image, sizeof(double));
    a->want_gradient = test_array(3 * a->n_legs * n_pixels, sizeof(double));
    for (size_t f = 0; f < n_frames; f++) {
        const float *iq = (float *)a->trial.frames + f * a->n_iq,
                    *images = a->images + f * a->n_image;
        sono_adjoint_ref(a->want_iq + f * a->n_iq, images, p, s->kept);
        forward_ref(a->want_images + f * a->n_image, iq, *p, s->kept);
        for (size_t i = 0; i < a->n_legs * n_pixels; i += GRADIENT_STEP) {
            double by[3];
            sono_adjoint_gradient_ref(by, iq, images, p, s->kept, i / n_pixels, i % n_pixels);
            for (size_t k = 0; k < 3; k++)
                a->want_gradient[k * a->n_legs * n_pixels + i] += by[k];
        }
    }
    const double there = dot(a->images, a->want_images, n_frames * a->n_image);
    if (!(fabs(dot(a->trial.frames, a->want_iq, n_frames * a->n_iq) / there - 1) < 1e-9))
        test_fail("\"%s\": the references are not each other's transposes", s->scene.name);
}

static void expect_under(double error_db, double bar_db, const char *what, const adjoint_scene *s)
{
    if (!(error_db < bar_db))
        test_fail("\"%s\": %s is off by %.1f dB", s->scene.name, what, error_db);
}

/* At a whole sample, linear interpolation has a kink, on either side of which a delay may round. */
static void check_gradient(answers *a, const adjoint_scene *s, float *got)
{
    const sono_das_problem *p = &a->trial.setup.problem;
    const size_t n_pixels = sono_grid_size(&p->grid), n = a->n_legs * n_pixels;
    for (size_t i = 0; i < n; i++) {
        const size_t leg = i / n_pixels;
        const sono_leg *its =
            leg < p->n_transmits ? &p->transmit_legs[leg] : &p->receive_legs[leg - p->n_transmits];
        if (i % GRADIENT_STEP ||
            sono_leg_term(its, sono_pixel_of(&p->grid, i % n_pixels)).weight == 0)
            for (size_t k = 0; k < 3; k++)
                a->want_gradient[k * n + i] = got[k * n + i] = 0;
    }
    expect_under(test_error_db(got, a->want_gradient, n), -45, "the gradient by time", s);
    expect_under(test_error_db(got + n, a->want_gradient + n, 2 * n), -65,
                 "that by weight and phase", s);
}

/* The two sides of the dot-product test differ by this share of what either is for random vectors.
 */
static double mismatch(const answers *a, const float *iq, const float *images)
{
    const size_t n_frames = a->trial.scene.frames;
    double there = 0, back = 0, power = 0;
    for (size_t i = 0; i < n_frames * a->n_image; i++) {
        there += (double)images[i] * a->images[i];
        power += pow((double)images[i] * a->images[i], 2);
    }
    for (size_t i = 0; i < n_frames * a->n_iq; i++)
        back += (double)iq[i] * ((float *)a->trial.frames)[i];
    return fabs(there - back) / sqrt(power);
}

static void check_scene(answers *a, const adjoint_scene *s, const sono_target *target)
{
    const sono_das_problem *p = &a->trial.setup.problem;
    const size_t n_frames = a->trial.scene.frames, n_pixels = sono_grid_size(&p->grid);
    const size_t n = a->n_legs * n_pixels,
                 sizes[3] = {n_frames * a->n_iq, n_frames * a->n_image, 3 * n};
    float *got[3], *out[3];
    for (size_t i = 0; i < 3; i++) {
        got[i] = test_array(sizes[i], sizeof(float));
        out[i] = test_buffer_create(target, i == 2 ? got[i] : NULL, sizes[i] * sizeof(float));
    }
    float *iq = test_buffer_create(target, a->trial.frames, sizes[0] * sizeof(float));
    float *images = test_buffer_create(target, a->images, sizes[1] * sizeof(float));
    float *sent = out[2], *heard = sent + p->n_transmits * n_pixels;
    const sono_leg_gradient gradient = {
        {sent, heard}, {sent + n, heard + n}, {sent + 2 * n, heard + 2 * n}};
    sono_stream stream = test_stream(target, 0);
    sono_adjoint *plan = NULL;
    trial_place(&a->trial, target);
    MUST(sono_adjoint_create(
        &plan,
        &(sono_adjoint_problem){
            .das = p, .kept = s->kept, .may_round = s->may_round, .most_bytes = s->most_bytes},
        target, &err));
    MUST(sono_adjoint_run(plan, out[0], images, n_frames, stream, &err));
    MUST(sono_adjoint_forward(plan, out[1], iq, n_frames, stream, &err));
    MUST(sono_adjoint_gradient(plan, &gradient, iq, images, n_frames, stream, &err));
    for (size_t i = 0; i < 3; i++)
        test_buffer_destroy(target, out[i], got[i], sizes[i] * sizeof(float));
    test_buffer_destroy(target, iq, NULL, sizes[0] * sizeof(float));
    test_buffer_destroy(target, images, NULL, sizes[1] * sizeof(float));
    sono_adjoint_destroy(&plan);
    expect_under(test_error_db(got[0], a->want_iq, sizes[0]), s->may_round ? -55 : -70,
                 "the adjoint", s);
    expect_under(test_error_db(got[1], a->want_images, sizes[1]), -70, "the forward product", s);
    expect_under(20 * log10(mismatch(a, got[0], got[1])), s->may_round ? -55 : -100,
                 "the dot product", s);
    check_gradient(a, s, got[2]);
    for (size_t i = 0; i < 3; i++)
        free(got[i]);
}

static void test_beamforming(void **state)
{
    const sono_target *target = test_target(*(sono_unit *)*state);
    for (size_t i = 0; i < SONO_COUNT(adjoint_scenes); i++) {
        if (!all_answers[i].images)
            compute_answers(&all_answers[i], &adjoint_scenes[i]);
        check_scene(&all_answers[i], &adjoint_scenes[i], target);
    }
}

static void test_gradient_reference_follows_differences(void **state)
{
    (void)state;
    for (sono_interpolation how = SONO_LINEAR; how <= SONO_CUBIC; how++) {
        trial t;
        trial_create(&t, &(scene){.angles = 3, .nx = 1, .nz = 1, .interpolation = how});
        const sono_das_problem *p = &t.setup.problem;
        const float by_image[2] = {0.6F, -1.3F};
        double *const numbers[3] = {&t.setup.legs.transmit[1].offset_s,
                                    &t.setup.legs.transmit[1].gain, (double *)&p->phase_rad[1]};
        double got[3], before[2], after[2];
        sono_adjoint_gradient_ref(got, t.frames, by_image, p, SONO_KEPT_NONE, 1, 0);
        for (size_t k = 0; k < 3; k++) {
            const double step = k ? 1e-7 : 1e-14;
            sono_das_ref(before, p, t.frames, SONO_C64, 0, 0, 3);
            *numbers[k] += step;
            sono_das_ref(after, p, t.frames, SONO_C64, 0, 0, 3);
            *numbers[k] -= step;
            double change =
                by_image[0] * (after[0] - before[0]) + by_image[1] * (after[1] - before[1]);
            assert_true(fabs(change / step / got[k] - 1) < 1e-4);
        }
        trial_destroy(&t);
    }
}

/* Checks the second of two frames, and that the reference is the transpose of `forward`'s answer.
 */
static void check_traces(const float *got, const double *want, const float *rf, const float *iq,
                         const double *forward, size_t n, size_t n_iq)
{
    assert_true(test_error_db(got + n, want, n) < -100);
    assert_true(fabs(dot(rf, want, n) / dot(iq, forward, n_iq) - 1) < 1e-9);
}

static void test_demodulation(void **state)
{
    const sono_target *target = test_target(*(sono_unit *)*state);
    static const size_t shapes[][2] = {{2, 1},    {37, 1},   {333, 1},  {701, 2},
                                       {1001, 3}, {1500, 7}, {2777, 1}, {999, 37}};
    for (size_t i = 0; i < SONO_COUNT(shapes); i++) {
        const double phase_rad[] = {0.3, -2, 1};
        sono_demodulation d = {
            .dtype = SONO_F32, .n_traces = 3, .n_samples = shapes[i][0], .phase_rad = phase_rad};
        MUST(sono_iq_filter_create(&d.filter, 21e6, 5e6, shapes[i][1], 0, &err));
        const size_t n = 3 * d.n_samples, n_iq = 6 * sono_demodulation_n_iq(&d);
        float *iq = noise(2 * n_iq, 1), *rf = noise(n, 1), *got = test_array(2 * n, sizeof *got);
        double *want = test_array(n + n_iq, sizeof *want);
        sono_remodulation_ref(want, iq + n_iq, &d);
        sono_demodulate_ref(want + n, rf, &d);
        sono_remodulation r;
        MUST(sono_remodulation_create(&r, &d, target, &err));
        float *in = test_buffer_create(target, iq, 2 * n_iq * sizeof *in);
        float *out = test_buffer_create(target, NULL, 2 * n * sizeof *out);
        MUST(sono_remodulation_run(&r, out, in, 2, target, test_stream(target, 0), &err));
        test_buffer_destroy(target, out, got, 2 * n * sizeof *out);
        test_buffer_destroy(target, in, NULL, 2 * n_iq * sizeof *in);
        check_traces(got, want, rf, iq + n_iq, want + n, n, n_iq);
        sono_remodulation_destroy(&r, target);
        sono_iq_filter_destroy(&d.filter);
        free(iq), free(rf), free(got), free(want);
    }
}

static void test_pressure(void **state)
{
    const sono_target *target = test_target(*(sono_unit *)*state);
    static const sono_pressure_trace traces[] = {{1, 0}, {-0.5F, 40.25F}, {2, -7}};
    for (size_t i = 0; i < 4; i++) {
        sono_pressure_problem p = {3, i / 2 ? 301 : 2, i % 2 ? traces : NULL};
        const size_t n = 3 * p.n_samples;
        float *terms = noise(4 * n, 1), *rf = noise(n, 1), *got = test_array(2 * n, sizeof *got);
        double *want = test_array(4 * n, sizeof *want);
        sono_pressure_adjoint_ref(want, terms + 2 * n, &p);
        sono_pressure_ref(want + n, rf, SONO_F32, &p);
        for (size_t k = 0; k < n; k++)
            want[2 * (n + k)] = want[n + k];
        void *placed = test_buffer_create(target, traces, sizeof traces);
        float *in = test_buffer_create(target, terms, 4 * n * sizeof *in);
        float *out = test_buffer_create(target, NULL, 2 * n * sizeof *out);
        p.traces = p.traces ? placed : NULL;
        MUST(sono_pressure_adjoint(out, in, &p, 2, target, test_stream(target, 0), &err));
        test_buffer_destroy(target, out, got, 2 * n * sizeof *out);
        test_buffer_destroy(target, in, NULL, 4 * n * sizeof *in);
        test_buffer_destroy(target, placed, NULL, sizeof traces);
        check_traces(got, want, rf, terms + 2 * n, want + 2 * n, n, 2 * n);
        free(terms), free(rf), free(got), free(want);
    }
}

static int destroy_answers(void **state)
{
    (void)state;
    for (answers *a = all_answers; a < all_answers + SONO_COUNT(all_answers) && a->images; a++) {
        trial_destroy(&a->trial);
        free(a->images), free(a->want_iq), free(a->want_images), free(a->want_gradient);
    }
    return 0;
}

#define ON_UNIT(name, i)                                                                           \
    {name "_beamforming", test_beamforming, NULL, NULL, &units[i]},                                \
        {name "_demodulation", test_demodulation, NULL, NULL, &units[i]},                          \
    {                                                                                              \
        name "_pressure", test_pressure, NULL, NULL, &units[i]                                     \
    }

/* An argument such as "cuda*" picks tests by name. */
int main(int argc, char **argv)
{
    static sono_unit units[] = {SONO_UNIT_PORTABLE, SONO_UNIT_AVX2, SONO_UNIT_AVX512,
                                SONO_UNIT_CUDA};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_gradient_reference_follows_differences), ON_UNIT("portable", 0),
        ON_UNIT("avx2", 1), ON_UNIT("avx512", 2), ON_UNIT("cuda", 3)};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests_name("adjoint", tests, NULL, destroy_answers);
}
