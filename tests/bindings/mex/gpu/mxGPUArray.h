/* A mock of the mxGPU calls that the MEX file makes, on host memory, for Octave's interleaved API.
 * It is included ahead of every file, and stands between them and the library: arrays must come
 * marked as packed memory of gpuDevice's card, and go on as host memory. */
#ifndef MOCK_MX_GPU_ARRAY_H
#define MOCK_MX_GPU_ARRAY_H

#include <string.h>

#include "interleaved.h"
#include "sonopipe.h"

enum { MX_GPU_SUCCESS, MX_GPU_DO_NOT_INITIALIZE, MOCK_CARD = 2 };

typedef struct {
    mxArray *host;
} mxGPUArray;

/* Made and not destroyed. One for all of the files. */
__attribute__((weak)) int mock_n_held;

static inline int mxInitGPU(void)
{
    if (mock_n_held)
        mexErrMsgTxt("an earlier call kept an mxGPUArray");
    return MX_GPU_SUCCESS;
}

static inline mxGPUArray *mock_hold(mxArray *host)
{
    mxGPUArray *g = mxMalloc(sizeof *g);
    g->host = host;
    mock_n_held++;
    return g;
}

static inline mxArray *mock_call(const char *name, const mxArray *in)
{
    mxArray *out;
    mexCallMATLAB(1, &out, 1, (mxArray **)&in, name);
    return out;
}

static inline const mwSize *mxGPUGetDimensions(const mxGPUArray *g)
{
    size_t bytes = mxGetNumberOfDimensions(g->host) * sizeof(mwSize);
    return memcpy(mxMalloc(bytes), mxGetDimensions(g->host), bytes);
}

/* The result is written after it is wrapped, which in Octave would be too late; so the mock's
 * gpuArray is made by the call that fills it. */
__attribute__((weak)) mxArray **mock_result;

#define mxGPUCreateMxArrayOnGPU(g) (mock_result = out, (g)->host)
#define mxGPUCreateFromMxArray(value) mock_hold(mock_call("gather", value))
#define mxGPUCreateGPUArray(rank, size, class_id, complexity, init)                                \
    mock_hold(create_whole(rank, size, class_id, complexity))
#define mxGPUDestroyGPUArray(g) (mock_n_held--, mxFree((void *)(g)))
#define mxGPUIsSparse(g) mxIsSparse((g)->host)
#define mxGPUGetClassID(g) mxGetClassID((g)->host)
#define mxGPUGetComplexity(g) (mxIsComplex((g)->host) ? mxCOMPLEX : mxREAL)
#define mxGPUGetNumberOfDimensions(g) mxGetNumberOfDimensions((g)->host)
#define mxGPUGetData(g) mxGetData((g)->host)
#define mxGPUGetDataReadOnly(g) mxGetData((g)->host)

static inline sono_array mock_on_host(const sono_array *array)
{
    if (!array->on_device || array->card != MOCK_CARD || array->has_strides || array->imaginary)
        mexErrMsgTxt("the array is not packed memory of gpuDevice's card");
    sono_array host = *array;
    host.on_device = false;
    return host;
}

static inline sono_status mock_prepare(sono_pipeline *p, sono_array *out, const sono_array *frames,
                                       sono_error *err)
{
    sono_array in = mock_on_host(frames);
    sono_status status = sono_pipeline_prepare(p, out, &in, err);
    out->on_device = true;
    return status;
}

static inline sono_status mock_process(sono_pipeline *p, const sono_array *out,
                                       const sono_array *frames, sono_error *err)
{
    sono_array to = mock_on_host(out), in = mock_on_host(frames);
    sono_status status = sono_pipeline_process(p, &to, &in, err);
    *mock_result = mock_call("gpuArray", *mock_result);
    return status;
}

#define sono_pipeline_prepare mock_prepare
#define sono_pipeline_process mock_process

#endif
