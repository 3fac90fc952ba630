/* A grid that is split into parts, against the float64 reference of the whole. */
#include "base/json.h"
#include "kernels/das/method.h"
#include "kernels/das/parts.h"
#include "kernels/problems.h"
#include "tests/kernels/samples.h"

#include <stdlib.h>
#include <string.h>

enum { N_TRANSMITS = 3, N_ELEMENTS = 4, N_SAMPLES = 60, N_FRAMES = 2 };

typedef struct {
    size_t count[3];
    size_t part_pixels; /* about */
    bool per_transmit, in_groups;
    sono_method method;
} shape;

static cJSON *parse(const char *text)
{
    cJSON *json;
    MUST(sono_json_parse(&json, text, strlen(text), &err));
    return json;
}

static sono_status count_part(void *context, const sono_das_problem *part, size_t first_pixel,
                              sono_error *err)
{
    (void)part, (void)first_pixel, (void)err;
    ++*(size_t *)context;
    return SONO_OK;
}

static void run_calls(const sono_target *target, const sono_das_problem *p, sono_das_call call)
{
    void *plan = NULL;
    sono_finisher finisher;
    MUST(sono_finisher_create(&finisher, p, target, &err));
    MUST(sono_das_parts.create(&plan, p, target, &err));
    call.powers = finisher.powers;
    for (; call.first_transmit < N_TRANSMITS; call.first_transmit += call.n_transmits) {
        call.n_transmits = SONO_MIN(p->group_transmits, N_TRANSMITS - call.first_transmit);
        MUST(sono_das_parts.run(plan, &call, &err));
    }
    MUST(sono_finisher_run(&finisher, call.out, call.n_frames, call.stream, &err));
    test_finish_streams(target);
    sono_das_parts.destroy(plan);
    sono_finisher_destroy(&finisher);
}

static void compare(const sono_target *target, const sono_das_problem *p, size_t n_frames)
{
    const size_t frame_size = p->n_traces * p->n_samples, n_pixels = sono_grid_size(&p->grid);
    const size_t n = n_frames * sono_das_count_images(p) * n_pixels,
                 in_bytes = 8 * n_frames * frame_size;
    float *iq = test_samples(SONO_C64, n_frames * frame_size, 1), *got = test_array(n, 8);
    double *want = test_array(2 * n, sizeof *want);
    void *in = test_buffer_create(target, iq, in_bytes),
         *out = test_buffer_create(target, NULL, 8 * n);
    run_calls(target, p,
              (sono_das_call){
                  .out = out, .in = in, .n_frames = n_frames, .stream = test_stream(target, 0)});
    test_buffer_destroy(target, in, NULL, in_bytes);
    test_buffer_destroy(target, out, got, 8 * n);
    for (size_t i = 0; i < n; i++) {
        const size_t image = i / n_pixels, frame = image / sono_das_count_images(p);
        sono_das_ref(want + 2 * i, p, iq + 2 * frame * frame_size, SONO_C64, i % n_pixels,
                     p->per_transmit ? image % N_TRANSMITS : 0, p->per_transmit ? 1 : N_TRANSMITS);
    }
    assert_true(test_error_db(got, want, 2 * n) < -70);
    free(iq);
    free(got);
    free(want);
}

static void check(const sono_target *target, const sono_format *channels, const sono_layers *layers,
                  shape s)
{
    const sono_grid grid = {.x = {-0.002, 0.002, s.count[0]},
                            .y = {0, s.count[1] > 1 ? 0.001 : 0, s.count[1]},
                            .z = {0.003, 0.006, s.count[2]}};
    sono_das_setup setup;
    MUST(sono_das_setup_create(&setup, channels, &grid,
                               &(sono_aperture){0.5, SONO_WINDOW_HANN, true}, &err));
    MUST(sono_das_setup_refract(&setup, layers, channels->acquisition, &err));
    sono_das_problem *p = &setup.problem;
    p->per_transmit = s.per_transmit;
    p->method = s.method;
    p->precision = SONO_PRECISION_FLOAT32;
    p->group_transmits = s.in_groups ? 2 : N_TRANSMITS;
    /* Room for many frames, which never come, leaves room for few pixels. */
    p->max_frames = ((size_t)1 << 27) / (12 * sono_das_count_images(p) * s.part_pixels);
    setup.is_split = true;
    MUST(sono_das_setup_place(&setup, target, &err));
    size_t n_parts = 0;
    MUST(sono_das_visit_parts(p, target, count_part, &n_parts, &err));
    assert_true(n_parts > 2);
    compare(target, p, s.in_groups ? 1 : N_FRAMES);
    sono_das_setup_destroy(&setup);
}

static void parts(void **state)
{
    static const shape shapes[] = {
        {.count = {31, 1, 67}, .part_pixels = 600},
        {.count = {31, 47, 2}, .part_pixels = 600, .in_groups = true},
        {.count = {1001, 1, 2}, .part_pixels = 600, .method = SONO_METHOD_COHERENCE_FACTOR},
        {.count = {19, 3, 13}, .part_pixels = 200, .per_transmit = true},
        {.count = {19, 1, 37}, .part_pixels = 200, .per_transmit = true, .in_groups = true},
    };
    const sono_target *target = test_unit_target(state);
    cJSON *scan = parse("{\"sample_rate_hz\": 5e6, \"center_frequency_hz\": 2e6, \"t0_s\": 0,"
                        "\"demodulation_frequency_hz\": 2e6, \"sound_speed_m_per_s\": 1480,"
                        "\"probe\": {\"n_elements\": 4, \"pitch_m\": 1e-3},"
                        "\"transmits\": {\"type\": \"plane\", \"steer_rad\": [-0.1, 0, 0.2]}}");
    cJSON *media = parse("[{\"sound_speed_m_per_s\": 1480, \"bottom_m\": 0.002},"
                         "{\"sound_speed_m_per_s\": 2700}]");
    sono_acquisition *a;
    sono_format channels;
    sono_layers layers;
    MUST(sono_acquisition_create(&a, scan, N_TRANSMITS, N_ELEMENTS, true, &err));
    MUST(sono_format_of_channels(&channels, SONO_C64, N_TRANSMITS, N_ELEMENTS, N_SAMPLES, &err));
    MUST(sono_layers_parse(&layers, media, &err));
    channels.acquisition = a;
    for (size_t i = 0; i < SONO_COUNT(shapes); i++)
        check(target, &channels, &layers, shapes[i]);
    sono_layers_destroy(&layers);
    sono_acquisition_destroy(&a);
    cJSON_Delete(media);
    cJSON_Delete(scan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_UNIT(parts, "cpu", SONO_UNIT_PORTABLE),
        TEST_ON_UNIT(parts, "cuda", SONO_UNIT_CUDA),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
