/* Every unit's decoding against the float64 reference. */
#include "kernels/decode/decode.h"
#include "kernels/fft/fft.h"
#include "tests/kernels/samples.h"

#include <math.h>
#include <stdlib.h>

/* The problem's channels lie between others of the frame, which must be left alone. */
enum { N_FRAMES = 2, FIRST_CHANNEL = 1, N_OTHER_CHANNELS = 2 };

typedef struct {
    size_t n_transmits, n_elements, n_channels, n_samples;
} shape;

static sono_decoding describe(shape s, sono_dtype dtype, bool has_delays)
{
    uint64_t seed = 5;
    size_t n = s.n_transmits * s.n_elements, n_traces = s.n_transmits * s.n_channels;
    sono_decoding p = {.dtype = dtype,
                       .n_transmits = s.n_transmits,
                       .n_elements = s.n_elements,
                       .n_channels = s.n_channels,
                       .n_samples = s.n_samples,
                       .n_traces = n_traces + 1,
                       .trace_of = test_array(n_traces, sizeof(uint32_t)),
                       .first_channel = FIRST_CHANNEL,
                       .n_frame_channels = s.n_channels + N_OTHER_CHANNELS,
                       .amplitudes = test_array(n, sizeof(double)),
                       .regularization = 0.1,
                       .mixer_frequency = sono_dtype_is_complex(dtype) ? 1.1 : 0,
                       .center_frequency = 0.8};
    for (size_t i = 0; i < n_traces; i++)
        p.trace_of[i] = (uint32_t)(n_traces - i);
    for (size_t i = 0; i < n; i++)
        p.amplitudes[i] = test_random(&seed);
    if (!has_delays) {
        MUST(sono_decoding_invert(&p, &err));
        return p;
    }
    p.delays_samples = test_array(n, sizeof(double));
    p.phase_rad = test_array(s.n_transmits, sizeof(double));
    p.fft_length = sono_fft_length(s.n_samples + 4);
    for (size_t i = 0; i < n; i++)
        p.delays_samples[i] = 2 * test_random(&seed);
    for (size_t t = 0; t < s.n_transmits && sono_dtype_is_complex(dtype); t++)
        p.phase_rad[t] = 3 * test_random(&seed);
    return p;
}

/* From input that is one real number off its buffer's start. */
static float *run(const sono_target *target, const sono_decoding *p, const void *samples,
                  size_t in_bytes, size_t out_bytes)
{
    char *in = test_buffer_create(target, samples, in_bytes);
    float *out = test_buffer_create(target, NULL, out_bytes), *got = test_array(out_bytes, 1);
    sono_decoder *decoder;
    MUST(sono_decoder_create(&decoder, p, target, &err));
    MUST(sono_decoder_run(decoder, out, in + sono_dtype_bytes(sono_dtype_real(p->dtype)), N_FRAMES,
                          test_stream(target, 0), &err));
    test_buffer_destroy(target, out, got, out_bytes);
    test_buffer_destroy(target, in, NULL, in_bytes);
    sono_decoder_destroy(&decoder);
    return got;
}

static void check(const sono_target *target, sono_decoding p)
{
    sono_dtype real = sono_dtype_real(p.dtype);
    size_t parts = sono_decoding_parts(&p), number_bytes = sono_dtype_bytes(real);
    size_t n_in = p.n_traces * p.n_samples * parts;
    size_t n_out = p.n_elements * p.n_frame_channels * p.n_samples;
    char *samples = test_samples(real, 1 + N_FRAMES * n_in, 1);
    float *got = run(target, &p, samples, (1 + N_FRAMES * n_in) * number_bytes,
                     N_FRAMES * n_out * parts * sizeof(float));
    double(*want)[2] = test_array(n_out, sizeof *want);
    for (size_t frame = 0; frame < N_FRAMES; frame++) {
        MUST(sono_decode_ref(want, NULL, n_out, samples + (1 + frame * n_in) * number_bytes, &p,
                             target->threads, &err));
        double error = 0, power = 0;
        for (size_t i = 0; i < n_out * parts; i++) {
            size_t channel = i / parts / p.n_samples % p.n_frame_channels;
            double value = got[frame * n_out * parts + i], exact = want[i / parts][i % parts];
            if (channel >= FIRST_CHANNEL && channel < FIRST_CHANNEL + p.n_channels) {
                error += pow(value - exact, 2);
                power += pow(exact, 2);
            } else if (!isnan(value)) {
                test_fail("number %zu, of another channel, was written", i);
            }
        }
        if (!(error <= 1e-11 * power))
            test_fail("dtype %d, %zu x %zu x %zu x %zu: the error is %.1f dB", p.dtype,
                      p.n_transmits, p.n_elements, p.n_channels, p.n_samples,
                      10 * log10(error / power));
    }
    free(want);
    free(got);
    free(samples);
    sono_decoding_destroy(&p);
}

/* Small shapes take every dtype, and large ones one real and one complex. */
static void check_shapes(const sono_target *target, const shape *shapes, size_t n, bool has_delays)
{
    for (size_t i = 0; i < n; i++)
        for (sono_dtype dtype = SONO_I16; dtype <= SONO_C128; dtype++)
            if (i < 3 || sono_dtype_real(dtype) == (sono_dtype)(i % SONO_CI16))
                check(target, describe(shapes[i], dtype, has_delays));
}

static void without_delays(void **state)
{
    static const shape shapes[] = {{1, 1, 1, 1},     {3, 5, 2, 7},     {9, 8, 3, 49},
                                   {16, 16, 1, 192}, {17, 33, 2, 193}, {131, 129, 1, 130},
                                   {40, 7, 2, 515}};
    check_shapes(test_unit_target(state), shapes, SONO_COUNT(shapes), false);
}

static void with_delays(void **state)
{
    static const shape shapes[] = {{1, 1, 1, 1},     {3, 5, 2, 7},    {9, 8, 3, 49},
                                   {17, 33, 19, 26}, {35, 17, 5, 12}, {2, 3, 195, 20},
                                   {4, 4, 1, 700}};
    check_shapes(test_unit_target(state), shapes, SONO_COUNT(shapes), true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_EVERY_UNIT(without_delays),
        TEST_ON_EVERY_UNIT(with_delays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
