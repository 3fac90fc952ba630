/* Images 32 x 32 traces of 1,750 int16 samples from the file that is named, or else from standard
 * input, and prints the brightest pixel. On Windows name a file, as standard input is text. */
#include <sonopipe.h>
#include <stdio.h>

static const char config[] =
    "{\"stages\": ["
    "{\"name\": \"rf\", \"type\": \"push\", \"acquisition\": {"
    "  \"sample_rate_hz\": 50e6, \"center_frequency_hz\": 3.5e6, \"sound_speed_m_per_s\": 1480,"
    "  \"t0_s\": 39.3e-6, \"probe\": {\"n_elements\": 32, \"pitch_m\": 1e-3},"
    "  \"transmits\": {\"type\": \"single_element\"}}},"
    "{\"name\": \"iq\", \"type\": \"demodulate\"},"
    "{\"name\": \"das\", \"type\": \"beamform\","
    "  \"grid\": {\"x_m\": [-0.016, 0.016, 321], \"z_m\": [0.032, 0.052, 401]}},"
    "{\"type\": \"accumulate\"}, {\"type\": \"envelope\"}]}";

static int16_t rf[32][32][1750];
static float image[401][321];

int main(int argc, char **argv)
{
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : stdin;
    if (!file || fread(rf, sizeof rf, 1, file) != 1 || fclose(file))
        return 2;
    sono_array in = {.data = rf, .dtype = SONO_I16, .rank = 3, .shape = {32, 32, 1750}};
    sono_array out = {.data = image, .dtype = SONO_F32, .rank = 2, .shape = {401, 321}};
    sono_pipeline *p;
    sono_error err;
    if (sono_pipeline_open(&p, config, NULL, &err) || sono_pipeline_process(p, &out, &in, &err)) {
        fprintf(stderr, "%s\n", err.message);
        sono_pipeline_close(&p);
        return 1;
    }
    for (const char *warning; (warning = sono_pipeline_warning(p));)
        fprintf(stderr, "warning: %s\n", warning);
    sono_pipeline_close(&p);

    int x = 0, z = 0;
    for (int i = 0; i < 401; i++)
        for (int j = 0; j < 321; j++)
            if (image[i][j] > image[z][x])
                z = i, x = j;
    printf("x %.2f mm, z %.2f mm, level %g\n", -16 + 0.1 * x, 32 + 0.05 * z, image[z][x]);
}
