/* A plugin that scales float32 frames, and fails on a negative gain. */
#include "include/sonopipe_plugin.h"

static const sono_key keys[] = {
    {.name = "gain", .type = SONO_KEY_NUMBER, .initial = 1, .min = -9, .max = 9, .help = "factor"},
    {0},
};

static const char *process(void *state, const sono_batch *batch)
{
    float gain = (float)*(const double *)state;
    for (size_t i = 0; i < batch->n_frames * batch->in_size; i++)
        ((float *)batch->out)[i] = gain * ((const float *)batch->in)[i];
    return gain < 0 ? "100% negative %s" : NULL;
}

SONO_PLUGIN = {.abi = SONO_PLUGIN_ABI,
               .name = "gain",
               .help = "scales",
               .state_bytes = sizeof(double),
               .keys = keys,
               .process = process};
