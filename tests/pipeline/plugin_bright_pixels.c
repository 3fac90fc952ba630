/* Gives a table of the pixels above 0.5, in the short form, with room for three of them. */
#include <string.h>

#include "../../include/sonopipe_plugin.h"

typedef struct {
    struct {
        int64_t from_end; /* negative, so that its bits are those of a NaN */
        float value;
    } rows[3];
    uint64_t n_rows, n_overflowed;
} table;

static const char *configure(void *state, const sono_input *input, const char **output_json)
{
    (void)state, (void)input;
    *output_json = "{\"shape\": [3], \"columns\": [{\"name\": \"from_end\", \"dtype\": \"int64\"},"
                   " {\"name\": \"value\", \"dtype\": \"float32\"}]}";
    return NULL;
}

static const char *process(void *state, const sono_batch *batch)
{
    (void)state;
    memset(batch->out, 0, batch->n_frames * sizeof(table));
    for (size_t i = 0; i < batch->n_frames * batch->in_size; i++) {
        table *t = (table *)batch->out + i / batch->in_size;
        float value = ((const float *)batch->in)[i];
        if (value > 0.5F && t->n_rows == 3) {
            t->n_overflowed++;
        } else if (value > 0.5F) {
            t->rows[t->n_rows].from_end = (int64_t)(i % batch->in_size) - (int64_t)batch->in_size;
            t->rows[t->n_rows++].value = value;
        }
    }
    return NULL;
}

SONO_PLUGIN = {
    .abi = SONO_PLUGIN_ABI, .name = "bright_pixels", .configure = configure, .process = process};
