/* Every unit's FFT, and the float64 one, against the transform's definition. */
#include "kernels/fft/fft.h"
#include "tests/kernels/samples.h"

#include <complex.h>
#include <stdlib.h>

enum { N_ROWS = 3 };

static double *by_definition(const float *rows, size_t length, sono_fft_direction direction)
{
    const float complex *in = (const float complex *)rows;
    double complex *out = test_array(N_ROWS * length, sizeof *out);
    double step = (direction == SONO_FFT_FORWARD ? -2 : 2) * SONO_PI / (double)length;
    for (size_t i = 0; i < N_ROWS * length; i++)
        for (size_t n = 0; n < length; n++)
            out[i] += in[i - i % length + n] * cexp(I * step * (double)(i * n % length));
    return (double *)out;
}

static void batches(void **state)
{
    const sono_target *target = test_unit_target(state);
    static const size_t wanted[] = {1, 5, 9, 33, 100, 230};
    for (size_t i = 0; i < 2 * SONO_COUNT(wanted); i++) {
        sono_fft_direction direction = (sono_fft_direction)(i % 2);
        size_t length = sono_fft_length(wanted[i / 2]), n = length * 2 * N_ROWS;
        float *rows = test_samples(SONO_F32, n, 1), *got = test_array(n, sizeof *got);
        float *in = test_buffer_create(target, rows, n * sizeof *in);
        float *out = test_buffer_create(target, NULL, n * sizeof *out);
        double *want = by_definition(rows, length, direction);
        sono_fft *fft;
        MUST(sono_fft_create(&fft, length, N_ROWS, target, &err));
        MUST(sono_fft_run(fft, out, in, direction, test_stream(target, 0), &err));
        test_buffer_destroy(target, out, got, n * sizeof *out);
        test_buffer_destroy(target, in, NULL, n * sizeof *in);
        sono_fft_destroy(&fft);
        assert_true(test_error_db(got, want, n) < -120);
        free(rows);
        free(got);
        free(want);
    }
}

static void reference(void **state)
{
    (void)state;
    for (size_t length = 1; length <= 128; length *= 2)
        for (sono_fft_direction way = SONO_FFT_FORWARD; way <= SONO_FFT_INVERSE; way++) {
            float *rows = test_samples(SONO_F32, length * 2 * N_ROWS, 1);
            double *want = by_definition(rows, length, way), got[2 * 128];
            for (size_t i = 0; i < 2 * length; i++)
                got[i] = rows[i];
            sono_fft_ref(got, length, way);
            for (size_t i = 0; i < 2 * length; i++)
                assert_true(got[i] - want[i] < 1e-12 && want[i] - got[i] < 1e-12);
            free(rows);
            free(want);
        }
}

static void lengths_waste_little(void **state)
{
    (void)state;
    for (size_t n = 8; n < 100000; n += 1 + n / 50)
        assert_in_range(sono_fft_length(n), n, n + n / 4 + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_UNIT(batches, "cpu", SONO_UNIT_PORTABLE),
        TEST_ON_UNIT(batches, "cuda", SONO_UNIT_CUDA),
        cmocka_unit_test(reference),
        cmocka_unit_test(lengths_waste_little),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
