/* Every delay-and-sum variant against the float64 reference. */
#include <stdlib.h>

#include "tests/kernels/trial.h"
#include "tests/support.h"

/* Samples in half precision would leave these at about -12 dB. From int16 RF they may be
 * 16-bit integers, whose rounding then adds under 0.01 dB to the power of what changes. */
static void check_changes(const trial *t, const sono_das_variant *v, const float *got)
{
    size_t n = (t->scene.frames - 1) * t->n_out;
    float *change = test_array(n, sizeof *change);
    double *want = test_array(n, sizeof *want);
    for (size_t i = 0; i < n; i++) {
        change[i] = got[t->n_out + i] - got[i];
        want[i] = t->want[t->n_out + i] - t->want[i];
    }
    double error_db = test_error_db(change, want, n);
    bool may_be_integers = t->input.dtype == SONO_I16 && !t->scene.deterministic;
    if (!(error_db < (may_be_integers ? -27 : -45)))
        test_fail("%s, \"%s\": what changes between frames is off by %.1f dB", v->name,
                  t->scene.name, error_db);
    free(change);
    free(want);
}

/* Returns how far under its bar the worst frame is, in decibels. */
static double check_variant(trial *t, const sono_das_variant *v, const sono_target *target)
{
    size_t n_frames = t->scene.frames, n = t->n_out;
    double bar_db =
        t->scene.method == SONO_METHOD_REAL_DMAS                                              ? -55
        : t->setup.problem.precision == SONO_PRECISION_FLOAT32 || !sono_target_is_gpu(target) ? -70
        : t->scene.method == SONO_METHOD_DAS                                                  ? -55
                                                                                              : -50;
    float *got = test_array(2 * n_frames * n, sizeof *got), *again = got + n_frames * n;
    void *plan = NULL;
    trial_place(t, target);
    MUST(v->create(&plan, &t->setup.problem, target, &err));
    sono_finisher finisher;
    MUST(sono_finisher_create(&finisher, &t->setup.problem, target, &err));
    /* The second run, of the later frames alone, finds what the first left behind. */
    size_t later = n_frames / 2, frame_bytes = sono_format_bytes(&t->input);
    test_run_groups(got, t->frames, n_frames, frame_bytes, v, plan, &finisher);
    test_run_groups(again + later * n, (char *)t->frames + later * frame_bytes, n_frames - later,
                    frame_bytes, v, plan, &finisher);
    sono_finisher_destroy(&finisher);
    v->destroy(plan);
    double margin_db = INFINITY;
    for (size_t i = 0; t->scene.content == SILENCE && i < n; i++)
        assert_true(got[i] == 0 && t->want[i] == 0);
    for (size_t pass = 0; pass < 2 && t->scene.content != SILENCE; pass++)
        for (size_t f = pass * later; f < n_frames; f++) {
            double error_db = test_error_db((pass ? again : got) + f * n, t->want + f * n, n);
            margin_db = fmin(margin_db, isnan(error_db) ? -INFINITY : bar_db - error_db);
        }
    if (t->setup.problem.exact_samples)
        check_changes(t, v, got);
    if (t->setup.problem.deterministic)
        assert_memory_equal(got + later * n, again + later * n,
                            (n_frames - later) * n * sizeof *got);
    free(got);
    return margin_db;
}

static trial *trials; /* one for each scene */
static size_t part, n_parts;

static void test_variant(void **state)
{
    const sono_das_variant *v = *state;
    const sono_target *target = test_target(v->unit);
    size_t n_taken = 0;
    double least_margin_db = INFINITY;
    for (size_t i = part; i < n_scenes; i += n_parts) {
        trial *t = &trials[i];
        t->setup.problem.is_variant_forced = true;
        /* Held to the stricter bar wherever it accepts that. */
        t->setup.problem.precision = SONO_PRECISION_FLOAT32;
        if (v->declines(&t->setup.problem, target))
            t->setup.problem.precision = SONO_PRECISION_AUTO;
        if (v->declines(&t->setup.problem, target))
            continue;
        if (!t->want)
            trial_compute_reference(t);
        sono_target claimed = *target;
        if (t->scene.small_card)
            claimed.gpu.n_multiprocessors = 2;
        double margin_db = check_variant(t, v, &claimed);
        /* A CPU filters int16 in integers unless float32 is asked for. */
        if (!sono_target_is_gpu(target) && t->input.dtype == SONO_I16) {
            t->setup.problem.precision = SONO_PRECISION_AUTO;
            margin_db = fmin(margin_db, check_variant(t, v, &claimed));
        }
        if (margin_db < 1)
            print_message("%s, \"%s\": %+.1f dB from its bar\n", v->name, t->scene.name,
                          -margin_db);
        least_margin_db = fmin(least_margin_db, margin_db);
        n_taken++;
    }
    print_message("%s took %zu of %zu scenes, with %.1f dB to spare\n", v->name, n_taken, n_scenes,
                  least_margin_db);
    if (!n_taken && (sono_target_is_gpu(target) || n_parts > 1))
        skip(); /* it is for other cards, or for other scenes */
    assert_true(n_taken > 0);
    assert_true(least_margin_db > 0);
}

static void test_some_variant_takes_every_scene(void **state)
{
    const sono_target *target = test_target(*(sono_unit *)*state);
    for (trial *t = trials; t < trials + n_scenes; t++) {
        t->setup.problem.is_variant_forced = false;
        t->setup.problem.precision = SONO_PRECISION_FLOAT32;
        if (!t->setup.problem.demodulation && !sono_das_select(&t->setup.problem, target, SIZE_MAX))
            test_fail("none takes \"%s\"", t->scene.name);
    }
}

static int create_trials(void **state)
{
    (void)state;
    trials = test_array(n_scenes, sizeof *trials);
    for (size_t i = 0; i < n_scenes; i++)
        trial_create(&trials[i], &scenes[i]);
    return 0;
}

static int destroy_trials(void **state)
{
    (void)state;
    for (size_t i = 0; i < n_scenes; i++)
        trial_destroy(&trials[i]);
    free(trials);
    return 0;
}

/* An argument such as "cuda*" picks variants by name. With "2 8" after it, every eighth scene from
 * the third on is run, so that slow checkers can work side by side. */
int main(int argc, char **argv)
{
    static sono_unit units[] = {SONO_UNIT_PORTABLE, SONO_UNIT_CUDA};
    struct CMUnitTest tests[64] = {
        {"portable_takes_every_scene", test_some_variant_takes_every_scene, NULL, NULL, &units[0]},
        {"cuda_takes_every_scene", test_some_variant_takes_every_scene, NULL, NULL, &units[1]},
    };
    size_t n = SONO_COUNT(units);
    for (const sono_das_variant *const *v = sono_das_variants; *v && n < SONO_COUNT(tests); v++)
        tests[n++] = (struct CMUnitTest){(*v)->name, test_variant, NULL, NULL, (void *)*v};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    n_parts = test_one_in();
    if (argc > 3) {
        part = strtoul(argv[2], NULL, 10);
        n_parts = SONO_MAX(strtoul(argv[3], NULL, 10), 1);
    }
    return _cmocka_run_group_tests("das", tests, n, create_trials, destroy_trials);
}
