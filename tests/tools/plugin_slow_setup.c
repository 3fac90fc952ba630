/* A plugin whose set-up lasts until the file "go" exists in the working folder. */
#include <string.h>
#include <unistd.h>

#include "../../include/sonopipe_plugin.h"

static const char *configure(void *state, const sono_input *input, const char **output_json)
{
    (void)state, (void)output_json;
    while (access("go", F_OK) != 0)
        usleep(2000);
    return input->frame.dtype == SONO_F32 ? NULL : "need float32";
}

static const char *process(void *state, const sono_batch *batch)
{
    (void)state;
    memcpy(batch->out, batch->in, batch->n_frames * batch->in_size * sizeof(float));
    return NULL;
}

SONO_PLUGIN = {
    .abi = SONO_PLUGIN_ABI,
    .name = "slow_setup",
    .help = "Holds the set-up back",
    .configure = configure,
    .process = process,
};
