/* totals: a stage in the long form on a GPU. Port 0 gives the sum of the frames so far, after every
 * third frame and at the end. Port 1 gives a table of each frame's values above a threshold. */
#include <cuda_runtime.h>
#include <sonopipe_plugin.h>
#include <stddef.h>

constexpr unsigned CAPACITY = 16;

struct totals {
    double threshold;
    float *sums;
    size_t n_values, n_frames;
};

struct table {
    float values[CAPACITY];
    sono_row_count count;
};

static const sono_key keys[] = {
    {"threshold", SONO_KEY_NUMBER, offsetof(totals, threshold), 0, 0, 1e30}, {}};

static const char *message_of(cudaError_t error)
{
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

static const char *configure(void *state, const sono_input *input, const char **output_json)
{
    ((totals *)state)->n_values = input->size;
    output_json[1] = R"({"shape": [16], "columns": [{"name": "value", "dtype": "float32"}]})";
    return input->frame.dtype == SONO_F32 ? nullptr : "need float32";
}

static const char *start(void *state, const sono_input *)
{
    totals *t = (totals *)state;
    return message_of(cudaMalloc(&t->sums, t->n_values * sizeof(float)));
}

/* One thread, so that the rows keep the order of the values. */
__global__ static void add(float *sums, table *strong, const float *in, totals t)
{
    for (size_t i = 0; i < t.n_values; i++) {
        sums[i] = in[i] + (t.n_frames ? sums[i] : 0);
        if (in[i] > t.threshold && strong->count.n_rows < CAPACITY)
            strong->values[strong->count.n_rows++] = in[i];
        else if (in[i] > t.threshold)
            strong->count.n_overflowed++;
    }
}

static const char *flush(void *state, const sono_batch *batch)
{
    const totals *t = (const totals *)state;
    return message_of(cudaMemcpyAsync(batch->engine->emit(batch, 0), t->sums,
                                      t->n_values * sizeof(float), cudaMemcpyDeviceToDevice,
                                      (cudaStream_t)batch->stream));
}

static const char *consume(void *state, const sono_batch *batch)
{
    totals *t = (totals *)state;
    table *strong = (table *)batch->engine->emit(batch, 1);
    add<<<1, 1, 0, (cudaStream_t)batch->stream>>>(t->sums, strong, (const float *)batch->in, *t);
    if (const char *message = message_of(cudaGetLastError()))
        return message;
    return ++t->n_frames % 3 ? nullptr : flush(state, batch);
}

static void release(void *state) { cudaFree(((totals *)state)->sums); }

SONO_PLUGIN = {.abi = SONO_PLUGIN_ABI,
               .name = "totals",
               .state_bytes = sizeof(totals),
               .keys = keys,
               .configure = configure,
               .start = start,
               .release = release,
               .consume_on_device = consume,
               .flush = flush,
               .outputs = {"sums", "strong"}};
