/* Stages are broken on purpose, through a catalog that shadows the real one. */
#include <math.h>
#include <string.h>

#include "analysis/verify/verify.h"
#include "stages/fusion.h"
#include "stages/list.h"
#include "tests/support.h"

#define ACQUISITION                                                                                \
    "\"acquisition\": {\"sample_rate_hz\": 20e6, \"center_frequency_hz\": 5e6, \"t0_s\": 8e-6,"    \
    " \"sound_speed_m_per_s\": 1540, \"frame_rate_hz\": 100,"                                      \
    " \"probe\": {\"n_elements\": 16, \"pitch_m\": 3e-4},"                                         \
    " \"transmits\": {\"type\": \"single_element\"}}"
#define SIMULATE                                                                                   \
    "{\"stages\": [{\"name\": \"rf\", \"type\": \"simulate\", " ACQUISITION ","                    \
    " \"n_samples\": 200, \"n_frames\": 3,"                                                        \
    " \"scatterers\": [{\"position_m\": [0, 0, 0.01], \"velocity_m_per_s\": [0, 0, 0.02]}]},"
#define IQ "{\"name\": \"iq\", \"type\": \"demodulate\"},"
#define MINE "{\"name\": \"mine\", \"type\": \"plugin\"},"
#define SUM                                                                                        \
    "{\"name\": \"das\", \"type\": \"beamform\","                                                  \
    " \"grid\": {\"x_m\": [-1e-3, 1e-3, 7], \"z_m\": [9e-3, 11e-3, 15]}},"                         \
    "{\"name\": \"sum\", \"type\": \"accumulate\"},"
#define SHOW                                                                                       \
    "{\"name\": \"env\", \"type\": \"envelope\"}, {\"name\": \"db\", \"type\": "                   \
    "\"log_compress\"}]}"

static const char plain[] = SIMULATE IQ SUM SHOW;
static const char *const filters[] = {"iq", "das", "sum", "env", "db"};
static const sono_stage_class *const types[] = {&sono_stage_demodulate, &sono_stage_beamform,
                                                &sono_stage_accumulate, &sono_stage_envelope,
                                                &sono_stage_log_compress};

/* Damage to a batch of frames, each of n float32 numbers. */
typedef void damage(float *x, size_t n, const sono_frames *frames);

static struct sabotage {
    const sono_stage_class *victim;
    damage *harm, *plugin_harm;
    float gain;
    bool fuses_previous;
    const char *assignment;
    const sono_array *frame;
    cJSON *result;
} test;

static void amplify(float *x, size_t n, const sono_frames *frames)
{
    for (size_t i = 0; i < frames->n_frames * n; i++)
        x[i] = sono_frames_levels(frames) ? x[i] + 20 * log10f(test.gain) : x[i] * test.gain;
}

static void amplify_if_fused(float *x, size_t n, const sono_frames *frames)
{
    if (sono_format_is_image(frames->format))
        amplify(x, n, frames);
}

static void spoil_one_value(float *x, size_t n, const sono_frames *frames)
{
    (void)frames;
    x[n / 3] = NAN;
}

static void repeat_the_first_frame(float *x, size_t n, const sono_frames *frames)
{
    memmove(x + (frames->n_frames - 1) * n, x, n * sizeof *x);
}

static void lose_the_peak(float *x, size_t n, const sono_frames *frames)
{
    size_t peak = 0;
    (void)frames;
    for (size_t i = 0; i < n; i += 2)
        peak = hypotf(x[i], x[i + 1]) > hypotf(x[peak], x[peak + 1]) ? i : peak;
    x[peak] = x[peak + 1] = 0;
}

static void misstate_the_level(float *x, size_t n, const sono_frames *frames)
{
    (void)x, (void)n;
    sono_frames_levels(frames)[0] *= test.gain;
}

static void blank_the_first_frame(float *x, size_t n, const sono_frames *frames)
{
    (void)frames;
    memset(x, 0, n * sizeof *x);
}

static void inflict(damage *harm, const sono_frames *frames)
{
    if (harm)
        harm(frames->data, sono_format_bytes(frames->format) / sizeof(float), frames);
}

static sono_status process_badly(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    SONO_TRY(test.victim->process(stage, state, work, err));
    inflict(test.harm, &work->out);
    return SONO_OK;
}

/* No CPU kernel takes RF, so the rule itself would leave the stages apart here. */
static bool demodulate_anyway(const sono_fusion *pair)
{
    return sono_beamform_take_rf(pair->runner, pair->runner_state,
                                 sono_demodulate_problem(pair->absorbed_state), true);
}

static sono_status configure_plugin(sono_stage *stage, void *state, const sono_format *in,
                                    sono_format *out, sono_error *err)
{
    (void)stage, (void)state, (void)in, (void)out, (void)err;
    return SONO_OK;
}

/* It changes the data, so references that were chained across it would disagree. */
static sono_status process_plugin(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    const float *in = work->in.data;
    float *out = work->out.data;
    (void)stage, (void)state, (void)err;
    for (size_t i = 0; i < work->in.n_frames * sono_format_bytes(work->in.format) / sizeof *in; i++)
        out[i] = 3 * in[i];
    inflict(test.plugin_harm, &work->out);
    return SONO_OK;
}

static sono_status try_to_verify(const char *text, sono_error *error)
{
    static const sono_stage_class plugin = {
        .name = "plugin", .configure = configure_plugin, .process = process_plugin};
    sono_stage_class broken = test.victim ? *test.victim : plugin;
    broken.process = process_badly;
    sono_fusion_rule rules[8] = {0}, *next = rules;
    if (test.fuses_previous)
        *next++ = (sono_fusion_rule){&broken, &sono_stage_demodulate, SONO_ABSORBED_BEFORE,
                                     demodulate_anyway};
    for (const sono_fusion_rule *rule = sono_fusion_rules; rule->apply; rule++)
        if (rule->runner == test.victim)
            *next++ = (sono_fusion_rule){&broken, rule->absorbed, rule->side, rule->apply};
    const sono_stage_class *const classes[] = {&plugin, &broken, NULL};
    sono_catalog catalog = {.classes = classes, .more = &sono_core_catalog, .fusion_rules = rules};
    cJSON *config = NULL;
    MUST(sono_json_parse(&config, text, strlen(text), &err));
    if (test.assignment)
        MUST(sono_config_set(config, test.assignment, &err));
    cJSON_Delete(test.result);
    sono_graph_options options = {.catalog = &catalog, .device = "cpu"};
    sono_status status = sono_graph_verify(&test.result, config, &options, test.frame, error);
    cJSON_Delete(config);
    return status;
}

static const char *text_of(const cJSON *object, const char *key)
{
    const char *text = cJSON_GetStringValue(sono_json_get(object, key));
    return text ? text : "";
}

static void expect_text(const char *text, const char *part)
{
    if (!strstr(text, part))
        test_fail("\"%s\" lacks \"%s\"", text, part);
}

/* With no culprit, "", it must pass. */
static void expect(const char *config, const char *culprit, const char *part)
{
    MUST(try_to_verify(config, &err));
    expect_text(text_of(test.result, "message"), part);
    assert_string_equal(text_of(test.result, "failed_stage"), culprit);
    assert_int_equal(cJSON_IsTrue(sono_json_get(test.result, "ok")), !*culprit);
}

static const cJSON *row(const char *table, const char *stage)
{
    for (const cJSON *r = sono_json_get(test.result, table)->child; r; r = r->next)
        if (strcmp(text_of(r, "stage"), stage) == 0)
            return r;
    test_fail("%s has no row for %s", table, stage);
}

static double error_db(const char *table, const char *stage)
{
    return sono_json_get(row(table, stage), "error_db")->valuedouble;
}

static int forget(void **state)
{
    (void)state;
    cJSON_Delete(test.result);
    test = (struct sabotage){0};
    return 0;
}

static void break_by(const sono_stage_class *victim, damage *harm, float gain)
{
    test.victim = victim;
    test.harm = harm;
    test.gain = gain;
}

static void a_gain_of_one_percent_is_40_db_in_that_stage_alone(void **state)
{
    (void)state;
    for (size_t i = 0; i < SONO_COUNT(types); i++) {
        break_by(types[i], amplify, 1.01f);
        expect(plain, filters[i], "the tolerance is");
        assert_float_equal(error_db("edges", filters[i]), -40, 0.2);
        for (size_t k = 0; k < SONO_COUNT(filters); k++)
            assert_string_equal(text_of(row("edges", filters[k]), "verdict"),
                                k == i ? "wrong" : "ok");
    }
}

static void an_error_is_followed_down_the_plan(void **state)
{
    (void)state;
    break_by(&sono_stage_demodulate, amplify, 1.01f);
    expect(plain, "iq", "");
    assert_float_equal(error_db("plan", "sum"), -40, 0.2);
    assert_float_equal(error_db("plan", "env"), -40, 0.2);
}

static void the_tolerance_follows_the_precision(void **state)
{
    (void)state;
    break_by(&sono_stage_beamform, amplify, 1.001f);
    expect(plain, "", "5 of 5");
    assert_float_equal(error_db("plan", "sum"), -60, 0.5);
    test.assignment = "das.precision=float32";
    expect(plain, "das", "the tolerance is -70 dB");
}

static void a_fault_of_the_fused_kernel_alone(void **state)
{
    (void)state;
    break_by(&sono_stage_beamform, amplify_if_fused, 1.01f);
    expect(plain, "das", "when it is fused");
    assert_string_equal(text_of(row("edges", "das"), "verdict"), "ok");
    assert_float_equal(error_db("plan", "sum"), -40, 0.2);
}

static void three_fused_stages_are_each_checked(void **state)
{
    (void)state;
    test.fuses_previous = true;
    break_by(&sono_stage_beamform, NULL, 0);
    expect(plain, "", "5 of 5");
    assert_int_equal(sono_json_length(sono_json_get(row("plan", "sum"), "fuses")), 3);
    assert_string_equal(text_of(row("plan", "sum"), "from"), "rf");
    break_by(&sono_stage_beamform, amplify_if_fused, 1.01f);
    expect(plain, "das", "when it is fused");
}

static void faults_that_are_not_spread_out(void **state)
{
    (void)state;
    for (size_t i = 0; i < SONO_COUNT(types); i++) {
        break_by(types[i], repeat_the_first_frame, 0);
        expect(plain, filters[i], "the tolerance is");
    }
    break_by(&sono_stage_log_compress, misstate_the_level, 1.01f);
    expect(plain, "db", "-40.0 dB");
}

static void one_bad_pixel_in_a_grid_that_is_sampled(void **state)
{
    (void)state;
    test.assignment = "das.grid={\"x_m\": [-9e-3, 9e-3, 181], \"z_m\": [7e-3, 13e-3, 121]}";
    break_by(&sono_stage_beamform, lose_the_peak, 0);
    expect(plain, "das", "the tolerance is");
    assert_true(sono_json_get(row("plan", "sum"), "n_values")->valuedouble < 2 * 181 * 121);
    break_by(&sono_stage_beamform, spoil_one_value, 0);
    expect(plain, "das", "not finite");
}

static void a_plugin_is_not_checked_and_hides_nothing(void **state)
{
    static const char *const configs[] = {SIMULATE MINE IQ SUM SHOW, SIMULATE IQ MINE SUM SHOW,
                                          SIMULATE IQ SUM MINE SHOW};
    (void)state;
    for (size_t c = 0; c < SONO_COUNT(configs); c++) {
        break_by(NULL, NULL, 0);
        expect(configs[c], "", "5 of 6; the rest have no reference");
        assert_string_equal(text_of(row("edges", "mine"), "verdict"), "not checked");
        assert_null(sono_json_get(row("edges", "mine"), "error_db"));
        assert_string_equal(text_of(row("plan", "db"), "from"), "mine");
        for (size_t i = 0; i < SONO_COUNT(types); i++) {
            break_by(types[i], amplify, 1.01f);
            expect(configs[c], filters[i], "the tolerance is");
        }
    }
}

static void a_plugin_answers_for_its_nan_and_its_silence(void **state)
{
    static const char config[] = SIMULATE IQ MINE SUM SHOW;
    (void)state;
    test.plugin_harm = spoil_one_value;
    expect(config, "mine", "not finite");
    test.plugin_harm = amplify;
    expect(config, "mine", "all zero");
    test.plugin_harm = blank_the_first_frame;
    test.assignment = "db.reference=first_frame";
    expect(config, "", "5 of 6");
}

static void a_frame_from_the_caller(void **state)
{
    static const char config[] =
        "{\"stages\": [{\"name\": \"rf\", \"type\": \"push\", " ACQUISITION "}," IQ SUM SHOW;
    static float rf[3 * 16 * 16 * 200];
    uint64_t seed = 1;
    sono_error err;
    (void)state;
    assert_int_equal(try_to_verify(config, &err), SONO_ERR_INPUT);
    expect_text(err.message, "none was given");
    assert_null(test.result);

    test.frame = &(sono_array){.data = rf, .dtype = SONO_F32, .rank = 3, .shape = {16, 16, 200}};
    assert_int_equal(try_to_verify(plain, &err), SONO_ERR_INPUT);
    expect(config, "rf", "all zero");
    for (size_t i = 0; i < SONO_COUNT(rf); i++)
        rf[i] = (float)test_random(&seed);
    expect(config, "", "5 of 5");
    break_by(&sono_stage_beamform, amplify, 1.01f);
    expect(config, "das", "the tolerance is -55 dB");

    test.frame = &(sono_array){.data = rf, .dtype = SONO_F32, .rank = 4, .shape = {3, 16, 16, 200}};
    expect(config, "das", "the tolerance is -55 dB");
    break_by(NULL, NULL, 0);
    expect(config, "", "5 of 5");
    test.assignment = "rf.batch_frames=2";
    expect(config, "", "5 of 5");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_gain_of_one_percent_is_40_db_in_that_stage_alone, forget),
        cmocka_unit_test_teardown(an_error_is_followed_down_the_plan, forget),
        cmocka_unit_test_teardown(the_tolerance_follows_the_precision, forget),
        cmocka_unit_test_teardown(a_fault_of_the_fused_kernel_alone, forget),
        cmocka_unit_test_teardown(three_fused_stages_are_each_checked, forget),
        cmocka_unit_test_teardown(faults_that_are_not_spread_out, forget),
        cmocka_unit_test_teardown(one_bad_pixel_in_a_grid_that_is_sampled, forget),
        cmocka_unit_test_teardown(a_plugin_is_not_checked_and_hides_nothing, forget),
        cmocka_unit_test_teardown(a_plugin_answers_for_its_nan_and_its_silence, forget),
        cmocka_unit_test_teardown(a_frame_from_the_caller, forget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
