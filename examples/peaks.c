/* peaks: an image's pixels that exceed a threshold and their four neighbours, as a table of
 * up to 64 rows. Further peaks are counted as overflowed. */
#include <sonopipe_plugin.h>
#include <string.h>

typedef struct {
    double threshold;
    sono_input image;
} peaks;

static const sono_key keys[] = {
    {"threshold", SONO_KEY_NUMBER, offsetof(peaks, threshold), .min = -1e30, .max = 1e30,
     .live = true, .help = "in the input's units"},
    {0},
};

static const char *configure(void *state, const sono_input *input, const char **output_json)
{
    ((peaks *)state)->image = *input;
    *output_json = "{\"shape\": [64], \"columns\": [{\"name\": \"x_m\", \"dtype\": \"float32\"},"
                   "{\"name\": \"z_m\", \"dtype\": \"float32\"},"
                   "{\"name\": \"amplitude\", \"dtype\": \"float32\"}]}";
    bool is_plane = input->is_image && input->frame.rank == 2 && strstr(input->json, "\"x_m\"");
    return is_plane && input->frame.dtype == SONO_F32 ? NULL : "need a float32 image [z][x]";
}

static const char *process(void *state, const sono_batch *batch)
{
    const peaks *p = state;
    const size_t n_z = p->image.frame.shape[0], n_x = p->image.frame.shape[1];
    const char *error = NULL;
    for (size_t f = 0; f < batch->n_frames; f++)
        for (size_t z = 1; z + 1 < n_z; z++)
            for (size_t x = 1; x + 1 < n_x && !error; x++) {
                const float *at = (const float *)batch->in + (f * n_z + z) * n_x + x;
                if (!(*at > p->threshold && *at > at[-1] && *at > at[1] && *at > *(at - n_x) &&
                      *at > at[n_x]))
                    continue;
                float row[] = {(float)(p->image.first[1] + (double)x * p->image.step[1]),
                               (float)(p->image.first[0] + (double)z * p->image.step[0]), *at};
                error = batch->engine->add_row(batch, f, row, sizeof row);
            }
    return error;
}

SONO_STAGE(peaks) = {
    .abi = SONO_PLUGIN_ABI,
    .name = "peaks",
    .help = "Local maxima, as a table",
    .state_bytes = sizeof(peaks),
    .keys = keys,
    .configure = configure,
    .process = process,
};
