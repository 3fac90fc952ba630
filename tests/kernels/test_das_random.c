/* Variants choose a path for each tile, strip and batch from what they measure, so they meet the
 * reference on seeded random problems as well: any mix of features, over many scales of pixel.
 * Sound speed and sample rate are 1, so lengths are in samples. */
#include <stdlib.h>
#include <string.h>

#include "kernels/sample_points.h"
#include "tests/kernels/trial.h"
#include "tests/support.h"

enum { MAX_LEGS = 37, N_CHECKED = 96 };

typedef struct {
    uint64_t seed;
    sono_das_problem problem;
    sono_leg transmits[MAX_LEGS], receivers[MAX_LEGS];
    double phase_rad[MAX_LEGS];
    int32_t trace_of[MAX_LEGS * MAX_LEGS];
    size_t n_frames;
    sono_demodulation demodulation;
} draw;

static double uniform(draw *d, double low, double high)
{
    return low + (high - low) * (test_random(&d->seed) + 1) / 2;
}

static bool chance(draw *d, double share) { return uniform(d, 0, 1) < share; }

static size_t up_to(draw *d, size_t most) { return 1 + (size_t)uniform(d, 0, (double)most - 1e-6); }

static void draw_legs(draw *d)
{
    sono_das_problem *p = &d->problem;
    double pitch = uniform(d, 0, 2), f_number = chance(d, 0.5) ? uniform(d, 0, 1.5) : 0;
    double offset = chance(d, 0.03) ? 1e10 : uniform(d, -20, 5);
    sono_window window = (sono_window)(up_to(d, 3) - 1);
    for (size_t r = 0; r < p->n_receivers; r++)
        d->receivers[r] = (sono_leg){.position_m = {pitch * (r - 0.5 * p->n_receivers), 0, 0},
                                     .direction = {0, 0, 1},
                                     .slowness_s_per_m = 1,
                                     .gain = chance(d, 0.1) ? 0 : uniform(d, 0.01, 1),
                                     .f_number = f_number,
                                     .window = window};
    for (size_t t = 0; t < p->n_transmits; t++) {
        double steer_rad = uniform(d, -0.5, 0.5);
        sono_leg plane = {.kind = SONO_LEG_PLANE,
                          .direction = {sin(steer_rad), 0, cos(steer_rad)},
                          .slowness_s_per_m = 1,
                          .offset_s = uniform(d, 0, 4),
                          .gain = 1,
                          .lit = {{.x = -5}, {.x = 5}},
                          .edge_m = chance(d, 0.5) ? 3 : 0};
        d->transmits[t] = p->reciprocal ? d->receivers[t] : plane;
        d->transmits[t].offset_s += offset;
        d->phase_rad[t] = p->reciprocal ? 1 : uniform(d, -9, 9);
    }
    double missing = chance(d, 0.5) ? uniform(d, 0, 1) : 0;
    for (size_t i = 0; i < p->n_transmits * p->n_receivers; i++)
        d->trace_of[i] = i && chance(d, missing) ? -1 : (int32_t)p->n_traces++;
}

/* From many pixels to a sample, to more samples to a pixel than a table can hold. */
static sono_grid draw_grid(draw *d)
{
    double step = pow(10, chance(d, 0.1) ? uniform(d, 4, 6) : uniform(d, -1.5, 1));
    size_t nx = up_to(d, 40), ny = chance(d, 0.2) ? up_to(d, 5) : 1;
    size_t nz = up_to(d, ny > 1 ? 9 : 40);
    double x = step > 10 ? 0 : -step * nx / 2, z = uniform(d, 1, 10);
    return (sono_grid){
        .x = {x, x + step * nx, nx}, .y = {0, step * (ny - 1), ny}, .z = {z, z + step * nz, nz}};
}

static void draw_problem(draw *d, size_t number)
{
    *d = (draw){.seed = 7919 * number + 1};
    sono_das_problem *p = &d->problem;
    *p = (sono_das_problem){.transmit_legs = d->transmits,
                            .receive_legs = d->receivers,
                            .phase_rad = d->phase_rad,
                            .trace_of = d->trace_of,
                            .sample_rate_hz = 1,
                            .is_variant_forced = true,
                            .precision = SONO_PRECISION_FLOAT32};
    p->method = number % 3 == 2 ? (sono_method)(1 + number / 3 % 3) : SONO_METHOD_DAS;
    bool is_real = p->method == SONO_METHOD_REAL_DMAS;
    p->reciprocal = chance(d, 0.3) && p->method == SONO_METHOD_DAS;
    p->per_transmit = !p->reciprocal && chance(d, 0.2);
    p->n_receivers = up_to(d, p->reciprocal ? 19 : MAX_LEGS);
    p->n_transmits = p->reciprocal ? p->n_receivers
                                   : up_to(d, chance(d, 0.6)   ? 3
                                              : chance(d, 0.7) ? 11
                                                               : MAX_LEGS);
    p->n_samples = up_to(d, chance(d, 0.2) ? 9 : 200);
    p->radians_per_sample = is_real ? 0 : uniform(d, 0, 25);
    p->interpolation = chance(d, 0.4) ? SONO_CUBIC : SONO_LINEAR;
    p->group_transmits = chance(d, 0.2) ? up_to(d, p->n_transmits) : p->n_transmits;
    bool batches = p->group_transmits == p->n_transmits && chance(d, 0.5);
    d->n_frames = batches ? up_to(d, p->n_transmits * p->n_receivers < 40 ? 80 : 12) : 1;
    p->max_frames = d->n_frames + up_to(d, 9) - 1;
    p->grid = draw_grid(d);
    draw_legs(d);
    if (is_real)
        memset(d->phase_rad, 0, sizeof d->phase_rad);
}

static const double trace_phases_rad[] = {0, 1, -2, 30, -400, 5000, 6};

/* Pairs share a few traces, which keeps the input small. */
static void share_traces(draw *d)
{
    sono_das_problem *p = &d->problem;
    p->n_traces = SONO_MIN(p->n_traces, SONO_COUNT(trace_phases_rad));
    for (size_t i = 0; i < p->n_transmits * p->n_receivers; i++)
        d->trace_of[i] %= (int32_t)SONO_COUNT(trace_phases_rad);
}

static void draw_demodulation(draw *d, size_t decimation)
{
    sono_das_problem *p = &d->problem;
    d->demodulation =
        (sono_demodulation){.dtype = chance(d, 0.8) ? SONO_I16 : SONO_F32,
                            .n_traces = p->n_traces,
                            .n_samples = p->n_samples * decimation + 1 - up_to(d, decimation),
                            .phase_rad = trace_phases_rad};
    const double rate = (double)decimation;
    MUST(sono_iq_filter_create(&d->demodulation.filter, rate, rate / uniform(d, 3, 10), decimation,
                               0, &err));
    p->demodulation = &d->demodulation;
}

/* What has paths of its own on a CPU: a few frames on coarse grids, RF, and frames so large that
 * they take several passes. */
static void redraw_for_cpu(draw *d, size_t number)
{
    static const size_t large_frames[] = {1, 2, 8};
    sono_das_problem *p = &d->problem;
    const bool is_large = number % 16 == 0;
    p->method = SONO_METHOD_DAS;
    p->interpolation = SONO_LINEAR;
    p->per_transmit &= !is_large;
    p->reciprocal &= !is_large;
    p->n_receivers = is_large ? MAX_LEGS : p->n_receivers;
    p->n_transmits = p->group_transmits = is_large ? 9 : p->n_transmits;
    p->max_frames = d->n_frames = is_large ? large_frames[number / 16 % 3] : up_to(d, 6);
    p->n_samples = is_large ? 20000 / d->n_frames : up_to(d, 1100);
    const double step = pow(10, uniform(d, 0, 1.3)), across = step * uniform(d, 0.5, 4);
    const size_t nx = up_to(d, 24), nz = up_to(d, 40);
    p->grid = (sono_grid){
        .x = {-across * nx / 2, across * nx / 2, nx}, .y.count = 1, .z = {3, 3 + step * nz, nz}};
    p->n_traces = 0;
    draw_legs(d);
    const double curvature = uniform(d, -0.01, 0.02);
    for (size_t r = 0; r < p->n_receivers && !p->reciprocal && number % 2; r++) {
        d->receivers[r].sideways.x = 1;
        d->receivers[r].ends[0] = (sono_ends){r + 0.5, p->n_receivers - r - 0.5, curvature};
    }
    share_traces(d);
    if (is_large || chance(d, 0.4))
        return;
    draw_demodulation(d, up_to(d, 6));
    p->precision = chance(d, 0.8) ? SONO_PRECISION_AUTO : SONO_PRECISION_FLOAT32;
}

/* And on a GPU: batches that may be far from full, coarse grids, RF, and exact samples. */
static void redraw_for_gpu(draw *d)
{
    sono_das_problem *p = &d->problem;
    p->method = SONO_METHOD_DAS;
    p->precision = SONO_PRECISION_AUTO;
    p->per_transmit = false;
    p->group_transmits = p->n_transmits;
    p->exact_samples = chance(d, 0.5);
    p->deterministic = chance(d, 0.2);
    d->n_frames = up_to(d, chance(d, 0.5) ? 11 : 70);
    p->max_frames = d->n_frames + (chance(d, 0.5) ? up_to(d, 100) : 0);
    p->n_samples = up_to(d, chance(d, 0.2) ? 12 : 700);
    const double step = pow(10, uniform(d, -0.5, 1.3)), across = step * uniform(d, 0.5, 4);
    const size_t nx = up_to(d, 40), ny = chance(d, 0.2) ? up_to(d, 7) : 1, nz = up_to(d, 60 / ny);
    p->grid = (sono_grid){.x = {-across * nx / 2, across * nx / 2, nx},
                          .y = {0, across * (ny - 1), ny},
                          .z = {3, 3 + step * nz, nz}};
    share_traces(d);
    if (chance(d, 0.7))
        draw_demodulation(d, chance(d, 0.5) ? 1 : up_to(d, 6));
}

static size_t frame_floats(const sono_das_problem *p) { return 2 * p->n_traces * p->n_samples; }

static size_t image_floats(const sono_das_problem *p)
{
    return 2 * sono_das_count_images(p) * sono_grid_size(&p->grid);
}

typedef struct {
    size_t n_taken, n_with_echoes, n_wrong;
} tally;

static void check_images(tally *count, const float *out, const float *in, draw *d, size_t number)
{
    const sono_das_problem *p = &d->problem;
    size_t n_pixels = sono_grid_size(&p->grid),
           n = d->n_frames * sono_das_count_images(p) * n_pixels;
    double error = 0, power = 0, term_power = 0;
    for (size_t i = 0; i < 2 * n; i++)
        error += isfinite(out[i]) ? 0 : NAN;
    for (size_t i = 0; i < N_CHECKED; i++) {
        size_t at = i ? up_to(d, n) - 1 : 0, image = at / n_pixels;
        double want[2];
        term_power += sono_das_ref(want, p, in + image / sono_das_count_images(p) * frame_floats(p),
                                   SONO_C64, at % n_pixels, image % sono_das_count_images(p),
                                   p->n_transmits / sono_das_count_images(p));
        error += pow(out[2 * at] - want[0], 2) + pow(out[2 * at + 1] - want[1], 2);
        power += pow(want[0], 2) + pow(want[1], 2);
    }
    /* Half precision's rounding goes with the terms, which may cancel over a small image. One that
     * only grazes the record is held to the error allowed on one whole sample. */
    double sample_power = 1;
    if (p->precision == SONO_PRECISION_AUTO && p->method == SONO_METHOD_DAS) {
        power = fmax(power, term_power);
        sample_power = p->demodulation ? pow(INT16_MAX, 2) : 1;
    }
    double error_db = 10 * log10(error / fmax(power, sample_power)),
           bar_db = sono_das_tolerance_db(p);
    if (!(error_db < bar_db)) {
        print_error("problem %zu, method %d: %.1f dB, over %.0f\n", number, p->method, error_db,
                    bar_db);
        count->n_wrong++;
    }
    count->n_taken++;
    count->n_with_echoes += power > 1;
}

/* Returns RF, and puts the IQ that it makes in `iq`. */
static void *draw_rf(float *iq, draw *d)
{
    const sono_demodulation *m = &d->demodulation;
    const size_t n = m->n_traces * m->n_samples, n_floats = frame_floats(&d->problem);
    char *rf = test_array(d->n_frames * n, sono_dtype_bytes(m->dtype));
    double *exact = test_array(n_floats, sizeof *exact);
    for (size_t i = 0; i < d->n_frames * n; i++)
        sono_dtype_store(rf, m->dtype, i, INT16_MAX * test_random(&d->seed));
    for (size_t f = 0; f < d->n_frames; f++) {
        sono_demodulate_ref(exact, rf + f * n * sono_dtype_bytes(m->dtype), m);
        for (size_t i = 0; i < n_floats; i++)
            iq[f * n_floats + i] = (float)exact[i];
    }
    free(exact);
    return rf;
}

static size_t n_problems = 180;

static void try_problem(tally *count, const sono_das_variant *v, const sono_target *target,
                        size_t number)
{
    draw d;
    draw_problem(&d, number);
    if (number >= n_problems && sono_target_is_gpu(target))
        redraw_for_gpu(&d);
    else if (number >= n_problems)
        redraw_for_cpu(&d, number);
    const sono_das_problem *p = &d.problem;
    /* Held to the stricter bar wherever it accepts that. */
    if (v->declines(p, target))
        d.problem.precision = SONO_PRECISION_AUTO;
    if (v->declines(p, target))
        return;
    size_t n_in = d.n_frames * frame_floats(p), frame_bytes = frame_floats(p) * sizeof(float);
    if (p->demodulation)
        frame_bytes =
            p->n_traces * d.demodulation.n_samples * sono_dtype_bytes(d.demodulation.dtype);
    const size_t in_bytes = SONO_MAX(n_in * sizeof(float), d.n_frames * frame_bytes);
    float *in = test_array(in_bytes, 1);
    float *out = test_array(d.n_frames * image_floats(p), sizeof *out);
    void *plan = NULL;
    sono_finisher finisher;
    MUST(v->create(&plan, p, target, &err));
    MUST(sono_finisher_create(&finisher, p, target, &err));
    /* A batch of NaN, of another size, must leave nothing behind. */
    memset(in, 0xFF, in_bytes);
    test_run_groups(out, in, up_to(&d, d.n_frames), frame_bytes, v, plan, &finisher);
    for (size_t i = 0; i < n_in; i++)
        in[i] = p->method == SONO_METHOD_REAL_DMAS && i % 2 ? 0 : (float)test_random(&d.seed);
    void *rf = p->demodulation ? draw_rf(in, &d) : NULL;
    test_run_groups(out, rf ? rf : in, d.n_frames, frame_bytes, v, plan, &finisher);
    /* A CPU has no half precision, and meets the stricter bar whichever it is given. */
    if (!sono_target_is_gpu(target))
        d.problem.precision = SONO_PRECISION_FLOAT32;
    check_images(count, out, in, &d, number);
    sono_finisher_destroy(&finisher);
    v->destroy(plan);
    sono_iq_filter_destroy(&d.demodulation.filter);
    free(rf);
    free(in);
    free(out);
}

static void test_variant(void **state)
{
    const sono_das_variant *v = *state;
    const sono_target *target = test_target(v->unit);
    tally count = {0};
    const size_t n_drawn = n_problems + n_problems / (sono_target_is_gpu(target) ? 1 : 3);
    /* Work is cut differently for one thread, or for few multiprocessors. */
    sono_target small = *target;
    small.threads = NULL;
    small.gpu.n_multiprocessors = 2;
    for (size_t number = 0; number < n_drawn; number++)
        try_problem(&count, v, number >= n_problems && number % 3 == 1 ? &small : target, number);
    print_message("%s took %zu of %zu problems\n", v->name, count.n_taken, n_drawn);
    if (!count.n_taken && sono_target_is_gpu(target))
        skip(); /* it is for other cards */
    assert_int_equal(count.n_wrong, 0);
    assert_true(count.n_with_echoes > count.n_taken / 2);
    assert_true(sono_target_is_gpu(target) || count.n_taken == n_drawn);
}

static void test_a_huge_grid_needs_little_memory(void **state)
{
    (void)state;
    draw d;
    draw_problem(&d, 0);
    d.problem.grid = (sono_grid){.x = {-999, 999, 4096}, .y.count = 1, .z = {1, 1999, 4096}};
    const sono_target *target = test_target(SONO_UNIT_PORTABLE);
    const size_t free_bytes = 20000000;
    const sono_das_variant *v = sono_das_select(&d.problem, target, free_bytes);
    assert_in_range(v->bytes(&d.problem, target), 1, free_bytes);
}

/* An argument such as "cuda*" picks variants by name, and a second says how many problems. */
int main(int argc, char **argv)
{
    struct CMUnitTest tests[32] = {cmocka_unit_test(test_a_huge_grid_needs_little_memory)};
    size_t n = 1;
    for (const sono_das_variant *const *v = sono_das_variants; *v && n < SONO_COUNT(tests); v++)
        tests[n++] = (struct CMUnitTest){(*v)->name, test_variant, NULL, NULL, (void *)*v};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    n_problems /= test_one_in();
    if (argc > 2)
        n_problems = strtoul(argv[2], NULL, 10);
    return _cmocka_run_group_tests("das_random", tests, n, NULL, NULL);
}
