/* The operator's adjoint turns one pixel into the echo of a scatterer at that place. */
#include <sonopipe_operator.h>
#include <stdio.h>

int main(void)
{
    const char *keys =
        "{\"n_samples\": 600, \"grid\": {\"x_m\": [0, 0, 1], \"z_m\": [0.0154, 0.0154, 1]},"
        " \"acquisition\": {\"sample_rate_hz\": 20e6, \"center_frequency_hz\": 5e6,"
        "  \"sound_speed_m_per_s\": 1540, \"t0_s\": 0, \"transmits\": {\"type\": "
        "\"single_element\"},"
        "  \"probe\": {\"n_elements\": 1, \"pitch_m\": 3e-4}}}";
    float pixel[2] = {1, 0}, trace[600];
    sono_operator *op;
    sono_array images, samples;
    sono_error err;
    if (sono_operator_create(&op, keys, NULL, &err) != SONO_OK)
        return puts(err.message), 1;
    sono_operator_images(op, &images);
    sono_operator_samples(op, &samples);
    images.data = pixel;
    samples.data = trace;
    sono_status status = sono_operator_adjoint(op, &samples, &images, &err);
    sono_operator_destroy(&op);
    if (status != SONO_OK)
        return puts(err.message), 1;
    int peak = 0;
    for (int n = 0; n < 600; n++)
        peak = trace[n] > trace[peak] ? n : peak;
    printf("the echo peaks at sample %d\n", peak);
}
