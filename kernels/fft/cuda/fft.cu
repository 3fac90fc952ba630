/* Batched FFTs on a GPU, by cuFFT. A plan's work space comes from our own pool, so that a live
 * change frees it without waiting for the device. */
#include <cufft.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/os/library.h"
#include "kernels/fft/fft_cuda.h"

#define CUFFT_CALLS(X)                                                                             \
    X(cufftCreate)                                                                                 \
    X(cufftDestroy)                                                                                \
    X(cufftSetAutoAllocation)                                                                      \
    X(cufftMakePlan1d) X(cufftSetWorkArea) X(cufftSetStream) X(cufftExecC2C)

struct sono_cufft {
#define POINTER(name) decltype(&::name) name;
    CUFFT_CALLS(POINTER)
    bool has_handle;
    cufftHandle handle;
    void *work;
};

#define CALL(plan, name, ...)                                                                      \
    do {                                                                                           \
        if (cufftResult result = (plan)->name(__VA_ARGS__))                                        \
            return sono_fail(err, SONO_ERR_DEVICE, #name, "failed with status %d", (int)result);   \
    } while (0)

static sono_status load(sono_cufft *out, sono_error *err)
{
#define SYMBOL(name) {#name, &out->name},
    const sono_symbol symbols[] = {CUFFT_CALLS(SYMBOL){}};
    char file[32], remedy[160];
    snprintf(file, sizeof file, "libcufft.so.%d", CUFFT_VER_MAJOR);
    snprintf(remedy, sizeof remedy,
             "on a GPU this stage needs cuFFT of CUDA %d on the library path, or with the wheel "
             "its extra [cuda%d]",
             __CUDACC_VER_MAJOR__, __CUDACC_VER_MAJOR__);
    return sono_library_load(file, false, symbols, remedy, err);
}

sono_status sono_cufft_check(sono_error *err)
{
    sono_cufft ignored;
    return load(&ignored, err);
}

sono_status sono_cufft_create(sono_cufft **out, size_t length, size_t n_rows, sono_error *err)
{
    sono_cufft *plan = *out = (sono_cufft *)calloc(1, sizeof *plan);
    size_t work_bytes = 0;
    if (!plan)
        return sono_fail_memory(err);
    SONO_TRY(load(plan, err));
    CALL(plan, cufftCreate, &plan->handle);
    plan->has_handle = true;
    CALL(plan, cufftSetAutoAllocation, plan->handle, false);
    CALL(plan, cufftMakePlan1d, plan->handle, (int)length, CUFFT_C2C, (int)n_rows, &work_bytes);
    if (!work_bytes)
        return SONO_OK;
    SONO_TRY(sono_gpu_create_pooled(&plan->work, work_bytes, err));
    CALL(plan, cufftSetWorkArea, plan->handle, plan->work);
    return SONO_OK;
}

void sono_cufft_destroy(sono_cufft *plan)
{
    if (!plan)
        return;
    if (plan->has_handle)
        plan->cufftDestroy(plan->handle);
    sono_memory_destroy(plan->work, SONO_DEVICE);
    free(plan);
}

sono_status sono_cufft_run(const sono_cufft *plan, float *out, const float *in,
                           sono_fft_direction direction, sono_stream stream, sono_error *err)
{
    CALL(plan, cufftSetStream, plan->handle, stream);
    CALL(plan, cufftExecC2C, plan->handle, (cufftComplex *)in, (cufftComplex *)out,
         direction == SONO_FFT_FORWARD ? CUFFT_FORWARD : CUFFT_INVERSE);
    return SONO_OK;
}
