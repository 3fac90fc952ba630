/* A stage in CUDA: a complex image's magnitude, raised to a power. It runs on a CPU too.
 *
 *     nvcc -O2 -shared -Xcompiler -fPIC $(pkg-config --cflags sonopipe) plugin_gamma.cu -o gamma.so
 */
#include <sonopipe_plugin.h>

struct gamma_state {
    double exponent;
};

static const sono_key keys[] = {
    {"exponent", SONO_KEY_NUMBER, offsetof(gamma_state, exponent), 0.5, 0.01, 2,
     "to which the magnitude is raised", false, true},
    {},
};

static const char *configure(void *, const sono_input *input, const char **output_json)
{
    *output_json = R"({"dtype": "float32", "quantity": "magnitude"})";
    return input->is_image && input->frame.dtype == SONO_C64 ? nullptr : "need a complex image";
}

static __host__ __device__ float raised(float2 value, float exponent)
{
    return powf(hypotf(value.x, value.y), exponent);
}

static __global__ void raise_all(float *out, const float2 *in, size_t n, float exponent)
{
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = raised(in[i], exponent);
}

static const char *process_on_device(void *state, const sono_batch *batch)
{
    const size_t n = batch->n_frames * batch->in_size, n_threads = 256;
    raise_all<<<(n + n_threads - 1) / n_threads, n_threads, 0, cudaStream_t(batch->stream)>>>(
        (float *)batch->out, (const float2 *)batch->in, n, ((gamma_state *)state)->exponent);
    cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

static const char *process(void *state, const sono_batch *batch)
{
    for (size_t i = 0; i < batch->n_frames * batch->in_size; i++)
        ((float *)batch->out)[i] =
            raised(((const float2 *)batch->in)[i], ((gamma_state *)state)->exponent);
    return nullptr;
}

SONO_PLUGIN = {
    .abi = SONO_PLUGIN_ABI,
    .name = "gamma",
    .help = "Magnitude, raised to a power",
    .state_bytes = sizeof(gamma_state),
    .keys = keys,
    .configure = configure,
    .start = nullptr,
    .process = process,
    .process_on_device = process_on_device,
    .release = nullptr,
};
