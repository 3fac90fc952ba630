/* gpuArray in and out. sonopipe.build defines SONO_MEX_GPU where MATLAB has the header. */
#include "gateway.h"

#ifdef SONO_MEX_GPU

#include "gpu/mxGPUArray.h"

sono_status sono_mex_frames_read(sono_mex_frames *out, const mxArray *value, const mxArray *card,
                                 sono_error *err)
{
    out->held = NULL;
    if (!mxIsClass(value, "gpuArray"))
        return sono_mex_view(&out->array, value, err);
    double index;
    SONO_MEX_TRY(sono_mex_number(&index, card, err));
    if (mxInitGPU() != MX_GPU_SUCCESS)
        return sono_mex_fail(err, SONO_ERR_DEVICE, "MATLAB could not start its GPU library");
    const mxGPUArray *held = out->held = mxGPUCreateFromMxArray(value);
    if (mxGPUIsSparse(held))
        return sono_mex_refuse(err, "need a full array, got a sparse gpuArray");
    const mwSize *size = mxGPUGetDimensions(held);
    sono_status status =
        sono_mex_layout(&out->array, mxGPUGetClassID(held), mxGPUGetComplexity(held) == mxCOMPLEX,
                        (size_t)mxGPUGetNumberOfDimensions(held), size, err);
    mxFree((void *)size);
    out->array.data = (void *)mxGPUGetDataReadOnly(held);
    out->array.on_device = true;
    out->array.card = (int)index;
    return status;
}

void sono_mex_frames_release(sono_mex_frames *frames)
{
    if (frames->held)
        mxGPUDestroyGPUArray(frames->held);
}

sono_status sono_mex_create_on_device(mxArray **out, sono_array *array, sono_error *err)
{
    (void)err; /* MATLAB raises its own */
    mwSize size[SONO_MAX_AXES] = {1, 1};
    for (size_t i = 0; i < array->rank; i++)
        size[i] = (mwSize)array->shape[array->rank - 1 - i];
    mxGPUArray *made =
        mxGPUCreateGPUArray(array->rank < 2 ? 2 : array->rank, size, sono_mex_class(array->dtype),
                            sono_mex_complexity(array->dtype), MX_GPU_DO_NOT_INITIALIZE);
    array->data = mxGPUGetData(made);
    *out = mxGPUCreateMxArrayOnGPU(made); /* which keeps the memory */
    mxGPUDestroyGPUArray(made);
    return SONO_OK;
}

#else

static sono_status refuse(sono_error *err)
{
    return sono_mex_refuse(err, "this MEX file was built without gpuArray; gather the array, or "
                                "run sonopipe.build with the Parallel Computing Toolbox");
}

sono_status sono_mex_frames_read(sono_mex_frames *out, const mxArray *value, const mxArray *card,
                                 sono_error *err)
{
    (void)card;
    return mxIsClass(value, "gpuArray") ? refuse(err) : sono_mex_view(&out->array, value, err);
}

void sono_mex_frames_release(sono_mex_frames *frames) { (void)frames; }

sono_status sono_mex_create_on_device(mxArray **out, sono_array *array, sono_error *err)
{
    (void)out;
    (void)array;
    return refuse(err);
}

#endif
