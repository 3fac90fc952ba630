/* mean: the mean of all of a run's frames, given once, at its end. */
#include <sonopipe_plugin.h>
#include <stdlib.h>

typedef struct {
    double *sums;
    size_t n_values, n_frames;
} mean;

static const char *configure(void *state, const sono_input *input, const char **output_json)
{
    (void)output_json; /* The output is like the input. */
    bool is_complex = input->frame.dtype == SONO_C64;
    ((mean *)state)->n_values = input->size * (is_complex ? 2 : 1);
    return is_complex || input->frame.dtype == SONO_F32 ? NULL : "need float32 or complex64";
}

static const char *start(void *state, const sono_input *input)
{
    mean *m = state;
    (void)input;
    m->sums = calloc(m->n_values, sizeof *m->sums);
    return m->sums ? NULL : "out of memory";
}

static const char *consume(void *state, const sono_batch *batch)
{
    mean *m = state;
    for (size_t i = 0; i < m->n_values; i++)
        m->sums[i] += ((const float *)batch->in)[i];
    m->n_frames++;
    return NULL;
}

static const char *flush(void *state, const sono_batch *batch)
{
    const mean *m = state;
    float *out = batch->engine->emit(batch, 0);
    for (size_t i = 0; i < m->n_values; i++)
        out[i] = (float)(m->sums[i] / (double)m->n_frames);
    return NULL;
}

static void release(void *state) { free(((mean *)state)->sums); }

SONO_STAGE(mean) = {
    .abi = SONO_PLUGIN_ABI,
    .name = "mean",
    .help = "The mean of all the run's frames",
    .state_bytes = sizeof(mean),
    .configure = configure,
    .start = start,
    .consume = consume,
    .flush = flush,
    .release = release,
};
