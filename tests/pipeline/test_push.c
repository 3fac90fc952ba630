/* Frames from the calling program. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/engine.h"
#include "stages/list.h"
#include "tests/support.h"

enum { N_ELEMENTS = 16, N_SAMPLES = 400, N_PIXELS = 21, N_FRAMES = 5 };

static const char config_text[] =
    "{\"stages\": ["
    " {\"name\": \"rf\", \"type\": \"push\", \"acquisition\": {\"sample_rate_hz\": 20e6,"
    "  \"center_frequency_hz\": 5e6, \"sound_speed_m_per_s\": 1540, \"t0_s\": 0,"
    "  \"probe\": {\"n_elements\": 16, \"pitch_m\": 3e-4},"
    "  \"transmits\": {\"type\": \"single_element\"}}},"
    " {\"name\": \"up\", \"type\": \"upload\", \"transmits_per_stream\": 5},"
    " {\"type\": \"demodulate\"},"
    " {\"type\": \"beamform\", \"grid\": {\"x_m\": [-1e-3, 1e-3, 21], \"z_m\": [9e-3, 11e-3, 21]}},"
    " {\"type\": \"accumulate\"}, {\"type\": \"envelope\"}]}";

static sono_graph *open_graph(const sono_target *target, const char *assignment)
{
    cJSON *config = NULL;
    sono_graph *graph = NULL;
    sono_graph_options options = {.catalog = &sono_core_catalog,
                                  .device = sono_target_is_gpu(target) ? "cuda" : "cpu"};
    MUST(sono_json_parse(&config, config_text, strlen(config_text), &err));
    if (assignment)
        MUST(sono_config_set(config, assignment, &err));
    MUST(sono_graph_create(&graph, config, &options, &err));
    cJSON_Delete(config);
    return graph;
}

/* A point at x = 0, under pixel row `row`; sample s of trace i goes to rf[i * step + s * skip]. */
static void make_echo(float *rf, size_t row, size_t step, size_t skip)
{
    double z_m = 9e-3 + 1e-4 * (double)row;
    for (size_t t = 0; t < N_ELEMENTS; t++)
        for (size_t e = 0; e < N_ELEMENTS; e++) {
            double flight_s = (hypot(3e-4 * (t - 7.5), z_m) + hypot(3e-4 * (e - 7.5), z_m)) / 1540;
            for (size_t s = 0; s < N_SAMPLES; s++) {
                double late_s = s / 20e6 - flight_s;
                rf[(t * N_ELEMENTS + e) * step + s * skip] =
                    (float)(exp(-0.5 * pow(late_s / 1.25e-7, 2)) * cos(2 * SONO_PI * 5e6 * late_s));
            }
        }
}

static void expect_point(sono_graph *graph, const sono_array *frame, size_t row)
{
    sono_array image;
    MUST(sono_graph_process(graph, &image, frame, &err));
    assert_int_equal(image.dtype, SONO_F32);
    assert_int_equal(image.layout.rank, 2);
    const float *pixels = image.data;
    size_t brightest = 0;
    for (size_t i = 0; i < image.layout.shape[0] * image.layout.shape[1]; i++)
        brightest = pixels[i] > pixels[brightest] ? i : brightest;
    assert_int_equal(brightest, row * N_PIXELS + N_PIXELS / 2);
    assert_float_equal(pixels[brightest], N_ELEMENTS * N_ELEMENTS, 13);
}

static void expect_refusal(sono_graph *graph, const sono_array *frame, const char *part)
{
    sono_array image;
    sono_error err;
    assert_int_equal(sono_graph_process(graph, &image, frame, &err), SONO_ERR_INPUT);
    if (!strstr(err.message, part))
        test_fail("\"%s\" lacks \"%s\"", err.message, part);
}

static float rf[N_ELEMENTS * N_ELEMENTS * N_SAMPLES];
static const sono_array in_order = {rf, SONO_F32, {3, {N_ELEMENTS, N_ELEMENTS, N_SAMPLES}, {0}}};

static void each_frame_gives_its_image_and_a_bad_one_does_no_harm(sono_unit unit)
{
    sono_graph *graph = open_graph(test_target(unit), NULL);
    for (size_t f = 0; f < N_FRAMES; f++) {
        make_echo(rf, 3 * f, N_SAMPLES, 1);
        expect_point(graph, &in_order, 3 * f);
        sono_array wrong = in_order;
        wrong.layout.shape[2]--;
        expect_refusal(graph, &wrong, "need float32 [16, 16, 400], got float32 [16, 16, 399]");
        rf[N_SAMPLES + 7] = NAN;
        expect_refusal(graph, &in_order, "transmit 0, channel 1, sample 7");
    }
    MUST(sono_graph_finish(graph, &err));
    sono_graph_destroy(&graph);
}

static void on_the_cpu(void **state)
{
    (void)state;
    each_frame_gives_its_image_and_a_bad_one_does_no_harm(SONO_UNIT_PORTABLE);
}

static void on_cuda(void **state)
{
    (void)state;
    each_frame_gives_its_image_and_a_bad_one_does_no_harm(SONO_UNIT_CUDA);
}

static void axes_in_another_order(void **state)
{
    (void)state;
    sono_graph *graph = open_graph(test_target(SONO_UNIT_PORTABLE),
                                   "rf.axes=[\"sample\", \"transmit\", \"channel\"]");
    make_echo(rf, 4, 1, N_ELEMENTS * N_ELEMENTS);
    expect_point(graph, &(sono_array){rf, SONO_F32, {3, {N_SAMPLES, N_ELEMENTS, N_ELEMENTS}, {0}}},
                 4);
    sono_graph_destroy(&graph);
}

static void a_graph_that_cannot_be_planned_says_so_each_time(void **state)
{
    (void)state;
    sono_graph *graph = open_graph(test_target(SONO_UNIT_PORTABLE), "rf.acquisition.t0_s=5e-4");
    expect_refusal(graph, &in_order, "no echo reaches");
    expect_refusal(graph, &in_order, "no echo reaches");
    sono_graph_destroy(&graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(on_the_cpu),
        cmocka_unit_test(on_cuda),
        cmocka_unit_test(axes_in_another_order),
        cmocka_unit_test(a_graph_that_cannot_be_planned_says_so_each_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
