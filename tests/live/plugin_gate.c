/* A plugin that passes frames on unchanged, but not while the file "closed" exists in the working
 * folder: a stage that is as slow as a test needs. It fails once "broken" exists. */
#include <string.h>
#include <unistd.h>

#include "../../include/sonopipe_plugin.h"

static const char *configure(void *state, const sono_input *input, const char **output_json)
{
    (void)state, (void)output_json;
    return input->frame.dtype == SONO_I16 ? NULL : "need int16";
}

static const char *process(void *state, const sono_batch *batch)
{
    (void)state;
    while (access("closed", F_OK) == 0)
        usleep(2000);
    if (access("broken", F_OK) == 0)
        return "it broke";
    memcpy(batch->out, batch->in, batch->n_frames * batch->in_size * sizeof(int16_t));
    return NULL;
}

SONO_PLUGIN = {
    .abi = SONO_PLUGIN_ABI,
    .name = "gate",
    .help = "Holds frames up",
    .configure = configure,
    .process = process,
};
