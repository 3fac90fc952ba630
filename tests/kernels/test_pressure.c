/* Every unit's terms of photoacoustic sums against the float64 reference. */
#include "kernels/traces/pressure.h"
#include "tests/kernels/samples.h"

#include <math.h>
#include <stdlib.h>

enum { N_TRACES = 3, N_IN_BATCH = 2 * N_TRACES };

/* All traces of a batch of two frames but its first, which must stay as it is. */
static void check(const sono_target *target, size_t n_samples, const sono_pressure_trace *traces)
{
    size_t n = N_IN_BATCH * n_samples, bytes = 2 * n * sizeof(float);
    size_t traces_bytes = N_TRACES * sizeof *traces;
    int16_t *rf = test_samples(SONO_I16, n, 1);
    float *got = test_array(2 * n, sizeof *got);
    double *want = test_array(n, sizeof *want);
    sono_pressure_problem p = {N_TRACES, n_samples, traces};
    for (size_t first = 0; first < n; first += n / 2)
        sono_pressure_ref(want + first, rf + first, SONO_I16, &p);
    for (size_t i = 0; i < n; i++)
        got[2 * i] = (float)rf[i] + 32768;
    float *samples = test_buffer_create(target, got, bytes);
    void *placed = traces ? test_buffer_create(target, traces, traces_bytes) : NULL;
    p.traces = placed;
    MUST(sono_pressure_run(samples, &p, 1, N_IN_BATCH - 1, target, test_stream(target, 0), &err));
    test_buffer_destroy(target, samples, got, bytes);
    if (placed)
        test_buffer_destroy(target, placed, NULL, traces_bytes);
    for (size_t i = 0; i < n; i++) {
        double expected = i < n_samples ? rf[i] + 32768 : want[i];
        if (!(fabs(got[2 * i] - expected) <= 0.1 + 1e-6 * fabs(expected)) || got[2 * i + 1] != 0)
            test_fail("%zu samples: value %zu is %g, not %g", n_samples, i, got[2 * i], expected);
    }
    free(rf);
    free(got);
    free(want);
}

static void terms(void **state)
{
    static const size_t lengths[] = {1, 2, 3, 255, 257, 2051};
    static const sono_pressure_trace traces[N_TRACES] = {{1, 0}, {-2, 40.5F}, {0.5F, -7}};
    for (size_t i = 0; i < SONO_COUNT(lengths); i++) {
        check(test_unit_target(state), lengths[i], traces);
        check(test_unit_target(state), lengths[i], NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_UNIT(terms, "cpu", SONO_UNIT_PORTABLE),
        TEST_ON_UNIT(terms, "cuda", SONO_UNIT_CUDA),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
