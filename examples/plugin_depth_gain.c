/* A stage in C: gain that grows with flight time.
 *
 *     cc -O2 -shared -fPIC $(pkg-config --cflags sonopipe) plugin_depth_gain.c -lm -o depth_gain.so
 */
#include <math.h>
#include <sonopipe_plugin.h>
#include <stdlib.h>

typedef struct {
    double slope_db_per_s;
    size_t n_transmits, n_channels, n_samples;
    float *gains; /* [transmit][sample] */
} depth_gain;

static const sono_key keys[] = {
    {"slope_db_per_s", SONO_KEY_NUMBER, offsetof(depth_gain, slope_db_per_s), .max = 1e6,
     .required = true, .live = true, .help = "gain for each second of flight"},
    {0},
};

static const char *configure(void *state, const sono_input *input, const char **output_json)
{
    (void)state, (void)output_json;
    if (input->is_image || input->frame.dtype != SONO_C64)
        return "need complex64 channel data; put it after demodulate";
    return isnan(input->t0_s[0]) ? "need acquisition.t0_s" : NULL;
}

static const char *start(void *state, const sono_input *input)
{
    depth_gain *g = state;
    g->n_transmits = input->frame.shape[0];
    g->n_channels = input->frame.shape[1];
    g->n_samples = input->frame.shape[2];
    g->gains = malloc(g->n_transmits * g->n_samples * sizeof *g->gains);
    if (!g->gains)
        return "out of memory";
    for (size_t t = 0; t < g->n_transmits; t++)
        for (size_t n = 0; n < g->n_samples; n++) {
            double flight_s = input->t0_s[t] + (double)n / input->sample_rate_hz;
            g->gains[t * g->n_samples + n] = (float)pow(10, g->slope_db_per_s * flight_s / 20);
        }
    return NULL;
}

static const char *process(void *state, const sono_batch *batch)
{
    const depth_gain *g = state;
    const float *in = batch->in;
    float *out = batch->out;
    for (size_t trace = 0; trace < batch->n_frames * g->n_transmits * g->n_channels; trace++) {
        const float *gains = g->gains + trace / g->n_channels % g->n_transmits * g->n_samples;
        for (size_t i = 0; i < 2 * g->n_samples; i++)
            *out++ = *in++ * gains[i / 2];
    }
    return NULL;
}

static void release(void *state) { free(((depth_gain *)state)->gains); }

SONO_PLUGIN = {
    .abi = SONO_PLUGIN_ABI,
    .name = "depth_gain",
    .help = "Gain that grows with flight time",
    .state_bytes = sizeof(depth_gain),
    .keys = keys,
    .configure = configure,
    .start = start,
    .process = process,
    .release = release,
};
