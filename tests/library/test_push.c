/* Frames from the calling program, through the public library. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "include/sonopipe.h"
#include "tests/support.h"
#include "tests/system.h"

enum { N_ELEMENTS = 16, N_SAMPLES = 400, N_PIXELS = 21, N_FRAMES = 5 };

static const char config_text[] =
    "{\"stages\": ["
    " {\"name\": \"rf\", \"type\": \"push\", \"acquisition\": {\"sample_rate_hz\": 20e6,"
    "  \"center_frequency_hz\": 5e6, \"sound_speed_m_per_s\": 1540, \"t0_s\": 0,"
    "  \"probe\": {\"n_elements\": 16, \"pitch_m\": 3e-4},"
    "  \"transmits\": {\"type\": \"single_element\"}}},"
    " {\"name\": \"up\", \"type\": \"upload\"}, {\"type\": \"demodulate\"},"
    " {\"type\": \"beamform\", \"grid\": {\"x_m\": [-1e-3, 1e-3, 21], \"z_m\": [9e-3, 11e-3, 21]}},"
    " {\"type\": \"accumulate\"}, {\"type\": \"envelope\"}]}";

enum { N_TRACES = N_ELEMENTS * N_ELEMENTS, N_VALUES = N_TRACES * N_SAMPLES };

static sono_pipeline *open_text_on(void **device, const char *text)
{
    bool on_gpu = *device && sono_target_is_gpu(test_target(SONO_UNIT_CUDA));
    sono_pipeline *p;
    sono_options options = {.device = on_gpu ? "cuda" : "cpu", .n_threads = 2};
    MUST(sono_pipeline_open(&p, text, &options, &err));
    return p;
}

static sono_pipeline *open_on(void **device, const char *changes)
{
    sono_pipeline *p = open_text_on(device, config_text);
    if (changes)
        MUST(sono_pipeline_set(p, changes, &err));
    return p;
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

static float rf[N_FRAMES][N_VALUES], images[N_FRAMES][N_PIXELS * N_PIXELS];
static const sono_array one = {
    .data = rf, .dtype = SONO_F32, .rank = 3, .shape = {N_ELEMENTS, N_ELEMENTS, N_SAMPLES}};
static const sono_array many = {.data = rf,
                                .dtype = SONO_F32,
                                .rank = 4,
                                .shape = {N_FRAMES, N_ELEMENTS, N_ELEMENTS, N_SAMPLES}};

/* Frame f has its point in row 3 f. */
static int make_frames(void **state)
{
    (void)state;
    for (size_t f = 0; f < N_FRAMES; f++)
        make_echo(rf[f], 3 * f, N_SAMPLES, 1);
    return 0;
}

static sono_array frame_number(size_t f)
{
    sono_array frame = one;
    frame.data = rf[f];
    return frame;
}

static size_t brightest(const float *pixels)
{
    size_t best = 0;
    for (size_t i = 0; i < SONO_COUNT(*images); i++)
        best = pixels[i] > pixels[best] ? i : best;
    return best;
}

/* Every trace adds its envelope of 1. */
static void expect_row(const float *pixels, size_t row, double amplitude)
{
    assert_int_equal(brightest(pixels), row * N_PIXELS + N_PIXELS / 2);
    assert_float_equal(pixels[brightest(pixels)] / amplitude, N_TRACES, 13);
}

static void process(sono_pipeline *p, const sono_array *frames)
{
    sono_array out;
    MUST(sono_pipeline_prepare(p, &out, frames, &err));
    assert_int_equal(out.dtype, SONO_F32);
    assert_int_equal(out.shape[out.rank - 1], N_PIXELS);
    memset(images, 0, sizeof images);
    out.data = images;
    out.on_device = false;
    MUST(sono_pipeline_process(p, &out, frames, &err));
}

static void expect_point(sono_pipeline *p, const sono_array *frame, size_t row)
{
    process(p, frame);
    expect_row(*images, row, 1);
}

#define REFUSED(call, part)                                                                        \
    do {                                                                                           \
        sono_error err;                                                                            \
        assert_int_equal(call, SONO_ERR_INPUT);                                                    \
        if (!strstr(err.message, part))                                                            \
            test_fail("\"%s\" lacks \"%s\"", err.message, part);                                   \
    } while (0)

static void each_frame_gives_its_image_and_a_bad_one_does_no_harm(void **device)
{
    sono_pipeline *p = open_on(device, "{\"up.transmits_per_stream\": 5}");
    for (size_t f = 0; f < N_FRAMES; f++) {
        sono_array frame = frame_number(f), wrong = frame;
        expect_point(p, &frame, 3 * f);
        wrong.shape[2]--;
        REFUSED(sono_pipeline_process(p, NULL, &wrong, &err),
                "need frames of float32 [16, 16, 400], got float32 [16, 16, 399]");
        wrong = frame;
        wrong.dtype = SONO_I32;
        REFUSED(sono_pipeline_process(p, NULL, &wrong, &err), "got int32 [16, 16, 400]");
        REFUSED(sono_pipeline_process(p, &frame, &frame, &err), "need memory for float32 [21, 21]");
        rf[f][N_SAMPLES + 7] = NAN;
        REFUSED(sono_pipeline_process(p, NULL, &frame, &err), "transmit 0, channel 1, sample 7");
    }
    MUST(sono_pipeline_finish(p, &err));
    REFUSED(sono_pipeline_process(p, NULL, &one, &err), "finished");
    sono_pipeline_close(&p);
    assert_null(p);
}

static void integers_travel_in_groups(void **device)
{
    static int16_t counts[N_VALUES];
    sono_pipeline *p = open_on(device, "{\"up.transmits_per_stream\": 5}");
    sono_array frame = one;
    frame.data = counts;
    frame.dtype = SONO_I16;
    for (size_t f = 0; f < N_FRAMES; f++) {
        for (size_t i = 0; i < N_VALUES; i++)
            counts[i] = (int16_t)(1000 * rf[f][i]);
        process(p, &frame);
        expect_row(*images, 3 * f, 1000);
    }
    assert_null(sono_pipeline_warning(p));
    memset(counts, 0, sizeof counts);
    process(p, &frame);
    assert_non_null(strstr(sono_pipeline_warning(p), "frame 5 is all zero"));
    sono_pipeline_close(&p);
}

static void many_frames_at_any_batch_size(void **device)
{
    const char *sizes[] = {NULL, "{\"rf.batch_frames\": 1}", "{\"rf.batch_frames\": 2}",
                           "{\"demodulate.queue\": {\"depth\": 1, \"overflow\": \"drop_oldest\"},"
                           " \"rf.batch_frames\": 1}"};
    for (size_t i = 0; i < SONO_COUNT(sizes); i++) {
        sono_pipeline *p = open_on(device, sizes[i]);
        float before = rf[3][0];
        rf[3][0] = INFINITY;
        REFUSED(sono_pipeline_process(p, NULL, &many, &err), "frame 3");
        rf[3][0] = before;
        process(p, &many);
        for (size_t f = 0; f < N_FRAMES; f++)
            expect_row(images[f], 3 * f, 1);
        expect_point(p, &one, 0);
        sono_pipeline_close(&p);
    }
}

static void two_pushes_may_wait_for_their_pulls(void **device)
{
    sono_pipeline *p = open_on(device, NULL);
    sono_frame got;
    sono_array second = frame_number(1);
    MUST(sono_pipeline_push(p, &one, &err));
    MUST(sono_pipeline_push(p, &second, &err));
    REFUSED(sono_pipeline_push(p, &one, &err), "pull one first");
    REFUSED(sono_pipeline_process(p, NULL, &one, &err), "pull it first");
    for (size_t f = 0; f < 2; f++) {
        MUST(sono_pipeline_pull(p, &got, INFINITY, &err));
        assert_int_equal(got.sequence, f);
        expect_row(got.array.data, 3 * f, 1);
    }
    sono_error end;
    assert_int_equal(sono_pipeline_pull(p, &got, INFINITY, &end), SONO_END);
    MUST(sono_pipeline_push(p, &one, &err));
    sono_pipeline_close(&p);
}

static void fields_go_with_one_push_and_come_with_its_pull(void **device)
{
    sono_pipeline *p = open_on(device, NULL);
    const double time_s = 12.5;
    const int32_t cell[2] = {3, -4};
    const sono_named_array fields[] = {
        {.name = "timestamp_s", .dtype = "float64", .data = &time_s},
        {.name = "cell", .dtype = "int32", .rank = 1, .shape = {2}, .data = cell}};
    sono_frame got;
    MUST(sono_pipeline_set_fields(p, fields, 2, &one, &err));
    MUST(sono_pipeline_push(p, &one, &err));
    MUST(sono_pipeline_pull(p, &got, INFINITY, &err));
    assert_true(got.timestamp_s == time_s);
    assert_memory_equal(sono_pipeline_field(p, &got, "cell"), cell, sizeof cell);
    assert_null(sono_pipeline_field(p, &got, "pose"));
    assert_int_equal(sono_pipeline_frame_info(p, &got)->n_columns, 0);
    assert_null(sono_pipeline_frame_info(p, &(sono_frame){.array = one}));

    REFUSED(sono_pipeline_push(p, &one, &err), "cell: missing");
    MUST(sono_pipeline_set_fields(p, fields, 2, &one, &err));
    REFUSED(sono_pipeline_process(p, NULL, &many, &err), "set for 1 frames, but 5 came");
    sono_pipeline_close(&p);
}

static void the_core_library_measures_arrays_and_no_files(void **device)
{
    sono_pipeline *p = open_on(device, NULL);
    process(p, &many);
    const sono_array all = {
        .data = images, .dtype = SONO_F32, .rank = 3, .shape = {N_FRAMES, N_PIXELS, N_PIXELS}};
    const char *description;
    char *json;
    MUST(sono_pipeline_describe(p, &description, NULL, &err));
    MUST(sono_measure(&json, &all, description, "{\"frame\": 3}", &err));
    assert_float_equal(strtod(strstr(json, "\"z_m\":") + strlen("\"z_m\":"), NULL), 9.9e-3, 2e-5);
    sono_text_free(json);
    REFUSED(sono_measure_file(&json, "image.h5", NULL, &err), "reads no files");
    sono_pipeline_close(&p);
}

static void axes_in_another_order(void **device)
{
    sono_pipeline *p = open_on(device, "{\"rf.axes\": [\"sample\", \"transmit\", \"channel\"]}");
    make_echo(*rf, 4, 1, N_TRACES);
    sono_array frame = {
        .data = rf, .dtype = SONO_F32, .rank = 3, .shape = {N_SAMPLES, N_ELEMENTS, N_ELEMENTS}};
    expect_point(p, &frame, 4);
    sono_pipeline_close(&p);

    p = open_on(device, NULL);
    frame = one;
    frame.has_strides = true;
    frame.strides[0] = N_ELEMENTS * sizeof(float);
    frame.strides[1] = sizeof(float);
    frame.strides[2] = N_TRACES * sizeof(float);
    expect_point(p, &frame, 4);
    sono_pipeline_close(&p);
}

static void a_graph_that_cannot_be_planned_can_be_put_right(void **device)
{
    sono_pipeline *p = open_on(device, "{\"rf.acquisition.t0_s\": 5e-4}");
    REFUSED(sono_pipeline_process(p, NULL, &one, &err), "no echo reaches");
    REFUSED(sono_pipeline_process(p, NULL, &one, &err), "no echo reaches");
    REFUSED(sono_pipeline_set(p, "{\"rf.acquisition.t0_s\": 0, \"beamform.f_numbr\": 1}", &err),
            "f_number");
    REFUSED(sono_pipeline_process(p, NULL, &one, &err), "no echo reaches");
    MUST(sono_pipeline_set(p, "{\"rf.acquisition.t0_s\": 0}", &err));
    sono_array narrow = one;
    narrow.shape[1]--;
    REFUSED(sono_pipeline_process(p, NULL, &narrow, &err), "15 channels");
    expect_point(p, &one, 0);
    sono_pipeline_close(&p);
}

static void options_change_between_frames_or_are_refused(void **device)
{
    sono_pipeline *p = open_on(device, NULL);
    const char *json;
    expect_point(p, &one, 0);
    MUST(sono_pipeline_set(p, "{\"beamform.grid.z_m\": [8.5e-3, 10.5e-3, 21]}", &err));
    expect_point(p, &one, 5);
    /* 0.2 mm further, there and back. */
    MUST(sono_pipeline_set(p, "{\"rf.acquisition.t0_s\": 2.597e-7}", &err));
    expect_point(p, &one, 7);
    REFUSED(sono_pipeline_set(p, "{\"beamform.grid.z_m\": [9e-3, 11e-3, 22]}", &err), "counts");
    REFUSED(sono_pipeline_set(p, "{\"rf.dtype\": \"int16\"}", &err), "cannot change");
    expect_point(p, &one, 7);
    MUST(sono_pipeline_describe(p, &json, NULL, &err));
    assert_non_null(strstr(json, "[0.0085,0.0105,21]"));
    MUST(sono_pipeline_get(p, &json, "rf.acquisition.t0_s", &err));
    assert_string_equal(json, "2.597e-07");
    MUST(sono_pipeline_verify(p, &json, &one, &err));
    assert_non_null(strstr(json, "\"ok\":true"));
    MUST(sono_pipeline_report(p, &json, &err));
    assert_non_null(strstr(json, "\"frames_in\":4,\"frames_out\":4"));
    sono_pipeline_close(&p);
}

static void every_stage_can_be_looked_at(void **device)
{
    sono_pipeline *p = open_on(device, NULL);
    sono_frame got;
    REFUSED(sono_pipeline_peek(p, &got, "rf", INFINITY, &err), "until a frame");
    for (size_t round = 0; round < 2; round++) {
        size_t f = round ? 0 : N_FRAMES - 1;
        process(p, round ? &one : &many);
        MUST(sono_pipeline_peek(p, &got, "up", INFINITY, &err));
        assert_memory_equal(got.array.data, rf[f], sizeof *rf);
        MUST(sono_pipeline_peek(p, &got, "demodulate", INFINITY, &err));
        assert_int_equal(got.array.dtype, SONO_C64);

        /* The sum is fused into the beamformer, so these images exist only now. */
        MUST(sono_pipeline_peek(p, &got, "beamform", INFINITY, &err));
        assert_int_equal(got.sequence, N_FRAMES - 1 + round);
        assert_int_equal(got.array.shape[0], N_ELEMENTS);
        const float(*each)[N_PIXELS][N_PIXELS][2] = got.array.data;
        for (size_t t = 0; t < N_ELEMENTS; t++)
            assert_float_equal(each[t][3 * f][N_PIXELS / 2][0], N_ELEMENTS, 1);
        MUST(sono_pipeline_peek(p, &got, "envelope", INFINITY, &err));
        expect_row(got.array.data, 3 * f, 1);
    }
    REFUSED(sono_pipeline_peek(p, &got, "beamfrom", INFINITY, &err), "\"beamform\"");
    sono_pipeline_close(&p);
}

static void the_callers_gpu_memory_is_used_and_survives(void **device)
{
    sono_pipeline *p = open_on(device, NULL);
    sono_array in = many, out, host = many;
    in.on_device = true;
    MUST(sono_array_allocate(&in, &err));
    MUST(sono_array_copy(&in, &many, &err));
    MUST(sono_pipeline_prepare(p, &out, &in, &err));
    assert_true(out.on_device);
    MUST(sono_array_allocate(&out, &err));
    MUST(sono_pipeline_process(p, &out, &in, &err));
    const char *report;
    MUST(sono_pipeline_report(p, &report, &err));
    assert_null(strstr(report, "\"type\":\"download\""));
    sono_frame got;
    MUST(sono_pipeline_peek(p, &got, "rf", INFINITY, &err));
    assert_memory_equal(got.array.data, rf[N_FRAMES - 1], sizeof *rf);
    expect_point(p, &one, 0);
    sono_pipeline_close(&p);

    host.data = test_array(1, sizeof rf);
    MUST(sono_array_copy(&host, &in, &err));
    assert_memory_equal(host.data, rf, sizeof rf);
    free(host.data);
    host = out;
    host.on_device = false;
    host.data = images;
    MUST(sono_array_copy(&host, &out, &err));
    for (size_t f = 0; f < N_FRAMES; f++)
        expect_row(images[f], 3 * f, 1);
    sono_array_free(&in);
    sono_array_free(&out);
}

static void a_thousand_lives_leak_nothing(void **device)
{
    enum { N_WARM = 50, N_LIVES = 1000 };
    size_t bytes = 0, n_files = 0;
    for (size_t life = 0; life < N_WARM + N_LIVES; life++) {
        if (life == N_WARM) {
            bytes = test_heap_bytes();
            n_files = test_count_open_files();
        }
        sono_pipeline *p = open_on(device, NULL);
        sono_frame got;
        if (life % 5 == 0) {
            MUST(sono_pipeline_process(p, NULL, &one, &err));
            MUST(sono_pipeline_set(p, "{\"beamform.f_number\": 1}", &err));
            MUST(sono_pipeline_peek(p, &got, "beamform", INFINITY, &err));
        }
        sono_pipeline_close(&p);
    }
    /* One-off growth is allowed for; the smallest leak would be 32 bytes a life. */
    assert_in_range(test_heap_bytes(), 0, bytes + (size_t)16 * N_LIVES);
    assert_int_equal(test_count_open_files(), n_files);
}

static void only_a_frame_that_completes_an_ensemble_waits(void **device)
{
    static const char more[] =
        ", {\"type\": \"ensemble\", \"n_frames\": 4}, {\"type\": \"power_doppler\"}]}";
    char text[sizeof config_text + sizeof more];
    int n_kept = (int)(strstr(config_text, ", {\"type\": \"envelope") - config_text);
    snprintf(text, sizeof text, "%.*s%s", n_kept, config_text, more);
    sono_pipeline *p = open_text_on(device, text);
    sono_frame frame;
    sono_error why;
    for (size_t f = 0; f < 12; f++) {
        sono_array same = frame_number(f / 4);
        MUST(sono_pipeline_push(p, &same, &err));
        if (f < 3)
            assert_int_equal(sono_pipeline_pull(p, &frame, INFINITY, &why), SONO_END);
        for (size_t last = f == 7 ? 3 : f; (f == 7 || f == 11) && last <= f; last += 4) {
            MUST(sono_pipeline_pull(p, &frame, INFINITY, &err));
            assert_int_equal(frame.sequence, last);
            expect_row(frame.array.data, 3 * (last / 4), N_TRACES);
        }
    }
    assert_int_equal(sono_pipeline_pull(p, &frame, INFINITY, &why), SONO_END);
    sono_pipeline_close(&p);
}

#define ON_THE_GPU(test)                                                                           \
    {                                                                                              \
#test " on cuda", test, make_frames, NULL, "cuda"                                          \
    }
#define ON_BOTH(test) {#test, test, make_frames, NULL, NULL}, ON_THE_GPU(test)

int main(int argc, char **argv)
{
    if (argc)
        test_make_heap_countable(argv);
    const struct CMUnitTest tests[] = {
        ON_BOTH(each_frame_gives_its_image_and_a_bad_one_does_no_harm),
        ON_BOTH(integers_travel_in_groups),
        ON_BOTH(many_frames_at_any_batch_size),
        ON_BOTH(two_pushes_may_wait_for_their_pulls),
        ON_BOTH(only_a_frame_that_completes_an_ensemble_waits),
        ON_BOTH(fields_go_with_one_push_and_come_with_its_pull),
        ON_BOTH(the_core_library_measures_arrays_and_no_files),
        ON_BOTH(axes_in_another_order),
        ON_BOTH(a_graph_that_cannot_be_planned_can_be_put_right),
        ON_BOTH(options_change_between_frames_or_are_refused),
        ON_BOTH(every_stage_can_be_looked_at),
        ON_THE_GPU(the_callers_gpu_memory_is_used_and_survives),
        ON_BOTH(a_thousand_lives_leak_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
