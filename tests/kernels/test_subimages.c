/* The images of patches by angle, against the float64 reference. */
#include "kernels/tomography/subimages.h"
#include "tests/kernels/samples.h"

#include <stdlib.h>

enum { N_TRANSMITS = 5, N_RECEIVERS = 13, N_LEGS = N_TRANSMITS + N_RECEIVERS, N_SAMPLES = 37 };
enum { N_PAIRS = N_TRANSMITS * N_RECEIVERS, N_PATCHES = 6 };

/* Some pixels' echoes come before the record, and some after it. */
static void images(void **state)
{
    const sono_target *target = test_unit_target(state);
    uint64_t seed = 3;
    sono_leg legs[N_LEGS];
    double phase_rad[N_TRANSMITS];
    int32_t trace_of[N_PAIRS];
    float angles[N_PATCHES * N_LEGS];
    for (size_t i = 0; i < N_LEGS; i++)
        legs[i] = (sono_leg){.position_m = {0.003 * test_random(&seed), 0, 0},
                             .slowness_s_per_m = 1 / 1540.0,
                             .offset_s = -3.5e-6,
                             .gain = 1 + 0.5 * test_random(&seed)};
    for (size_t t = 0; t < N_TRANSMITS; t++)
        phase_rad[t] = 3 * test_random(&seed);
    for (int32_t i = 0; i < N_PAIRS; i++)
        trace_of[i] = i % 7 == 3 ? -1 : i;
    for (size_t i = 0; i < SONO_COUNT(angles); i++)
        angles[i] = i % 5 == 4
                        ? SONO_NO_ANGLE
                        : (float)fmax(fmin(10 + 11 * test_random(&seed), SONO_N_BINS - 1), 0);
    const sono_das_problem p = {.grid = {.x = {-0.003, 0.003, 3 * (size_t)SONO_PATCH_WIDTH},
                                         .y.count = 1,
                                         .z = {0.003, 0.012, 2 * (size_t)SONO_PATCH_HEIGHT}},
                                .n_transmits = N_TRANSMITS,
                                .n_receivers = N_RECEIVERS,
                                .transmit_legs = legs,
                                .receive_legs = legs + N_TRANSMITS,
                                .phase_rad = phase_rad,
                                .n_traces = N_PAIRS,
                                .n_samples = N_SAMPLES,
                                .trace_of = trace_of,
                                .sample_rate_hz = 5e6,
                                .radians_per_sample = 5.1};
    const size_t n_floats = (size_t)N_PATCHES * SONO_PATCH_FLOATS,
                 n_values = (size_t)N_PAIRS * N_SAMPLES;
    float *iq = test_samples(SONO_C64, n_values, 1), *got = test_array(n_floats, sizeof *got);
    double *want = test_array(n_floats, sizeof *want);
    float *placed = test_buffer_create(target, iq, 8 * n_values);
    MUST(sono_subimages_make(got, &p, angles, placed, target, &err));
    test_buffer_destroy(target, placed, NULL, 8 * n_values);
    for (size_t i = 0; i < n_floats / 2; i++)
        sono_subimages_ref(want + 2 * i, &p, angles, iq, i);
    assert_true(test_error_db(got, want, n_floats) < -80);
    free(iq);
    free(got);
    free(want);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_UNIT(images, "cpu", SONO_UNIT_PORTABLE),
        TEST_ON_UNIT(images, "cuda", SONO_UNIT_CUDA),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
