/* Calls of the CUDA runtime and driver, cuBLAS and cuSOLVER, which fail and whose objects are
 * counted. */
#include "tests/faults/seam.h"

#if SONO_HAVE_CUDA
#include <cuda_runtime_api.h>
#include <stdint.h>
#include <string.h>

#include "base/os/library.h"

/* Every argument of these calls travels as an integer does, so one signature can pass them all on.
 */
#define SIX(prefix) prefix##0, prefix##1, prefix##2, prefix##3, prefix##4, prefix##5
#define WORDS SIX(intptr_t a), SIX(intptr_t b), SIX(intptr_t c), SIX(intptr_t d)
#define PASSED SIX(a), SIX(b), SIX(c), SIX(d)

typedef int any_call(WORDS);

static _Thread_local int last_error;

/* A fault that lasts has ruined the context, in which no work goes on. */
static int fail(const seam_fault *fault)
{
    int (*finish)(void);
    const sono_symbol symbols[] = {{"cuCtxSynchronize", &finish}, {0}};
    sono_error ignored;
    if (fault->lasts && sono_library_load("libcuda.so.1", false, symbols, "", &ignored) == SONO_OK)
        finish();
    return last_error = fault->error;
}

static int make(const seam_fault *fault, seam_resource made, any_call *real, WORDS)
{
    int error = fault ? fail(fault) : real(PASSED);
    if (made < SEAM_N_RESOURCES)
        seam_count(made, !error);
    return error;
}

/* The object goes in any case, as it would with its context, and so does the wait for work. */
static int end(const seam_fault *fault, seam_resource ended, any_call *real, WORDS)
{
    int error = real(PASSED);
    if (ended < SEAM_N_RESOURCES)
        seam_count(ended, -(a0 != 0));
    return fault ? fail(fault) : error;
}

#define NOTHING SEAM_N_RESOURCES

#define WRAP_CUDA(name, how, resource)                                                             \
    int real_##name(WORDS) __asm__("__real_" #name);                                               \
    int wrap_##name(WORDS) __asm__("__wrap_" #name);                                               \
    int wrap_##name(WORDS)                                                                         \
    {                                                                                              \
        return how(SEAM_MEET(SEAM_CUDA, #name), resource, real_##name, PASSED);                    \
    }

WRAP_CUDA(cudaMalloc, make, SEAM_GPU_BLOCKS)
WRAP_CUDA(cudaMallocFromPoolAsync, make, SEAM_GPU_BLOCKS)
WRAP_CUDA(cudaFree, end, SEAM_GPU_BLOCKS)
WRAP_CUDA(cudaMallocHost, make, SEAM_PINNED_BLOCKS)
WRAP_CUDA(cudaFreeHost, end, SEAM_PINNED_BLOCKS)
WRAP_CUDA(cudaHostRegister, make, SEAM_PINNED_BLOCKS)
WRAP_CUDA(cudaHostUnregister, end, SEAM_PINNED_BLOCKS)
WRAP_CUDA(cudaStreamCreateWithFlags, make, SEAM_STREAMS)
WRAP_CUDA(cudaStreamCreateWithPriority, make, SEAM_STREAMS)
WRAP_CUDA(cudaStreamDestroy, end, SEAM_STREAMS)
WRAP_CUDA(cudaEventCreateWithFlags, make, SEAM_EVENTS)
WRAP_CUDA(cudaEventDestroy, end, SEAM_EVENTS)
WRAP_CUDA(cudaStreamSynchronize, end, NOTHING)
WRAP_CUDA(cudaEventSynchronize, end, NOTHING)
WRAP_CUDA(__cudaLaunchKernel, make, NOTHING)
WRAP_CUDA(cudaLaunchHostFunc, make, NOTHING)
WRAP_CUDA(cudaLaunchKernel, make, NOTHING)
WRAP_CUDA(cudaLaunchKernelExC, make, NOTHING)
WRAP_CUDA(cudaDeviceGetAttribute, make, NOTHING)
WRAP_CUDA(cudaEventElapsedTime, make, NOTHING)
WRAP_CUDA(cudaEventRecord, make, NOTHING)
WRAP_CUDA(cudaFuncGetAttributes, make, NOTHING)
WRAP_CUDA(cudaFuncSetAttribute, make, NOTHING)
WRAP_CUDA(cudaGetDevice, make, NOTHING)
WRAP_CUDA(cudaGetDeviceCount, make, NOTHING)
WRAP_CUDA(cudaMemGetInfo, make, NOTHING)
WRAP_CUDA(cudaMemPoolCreate, make, NOTHING)
WRAP_CUDA(cudaMemPoolGetAttribute, make, NOTHING)
WRAP_CUDA(cudaMemPoolSetAttribute, make, NOTHING)
WRAP_CUDA(cudaMemPoolTrimTo, make, NOTHING)
WRAP_CUDA(cudaMemcpyAsync, make, NOTHING)
WRAP_CUDA(cudaMemsetAsync, make, NOTHING)
WRAP_CUDA(cudaSetDevice, make, NOTHING)
WRAP_CUDA(cudaStreamIsCapturing, make, NOTHING)
WRAP_CUDA(cudaStreamWaitEvent, make, NOTHING)
WRAP_CUDA(cudaThreadExchangeStreamCaptureMode, make, NOTHING)

/* This is where a launch that failed comes to light. */
WRAP(int, cudaGetLastError, void)
{
    const seam_fault *lasting = seam_lasting(SEAM_CUDA);
    int real = REAL(cudaGetLastError)(), injected = lasting ? lasting->error : last_error;
    last_error = 0;
    return real ? real : injected;
}

#define LOADED_CALLS(X)                                                                            \
    X(cuTensorMapEncodeTiled, make, NOTHING)                                                       \
    X(cublasCreate_v2, make, SEAM_HANDLES)                                                         \
    X(cublasDestroy_v2, end, SEAM_HANDLES)                                                         \
    X(cublasSetStream_v2, make, NOTHING)                                                           \
    X(cublasGemmStridedBatchedEx, make, NOTHING)                                                   \
    X(cublasCgemm_v2, make, NOTHING)                                                               \
    X(cublasZgemm_v2, make, NOTHING)                                                               \
    X(cublasCtrsm_v2, make, NOTHING)                                                               \
    X(cublasZtrsm_v2, make, NOTHING)                                                               \
    X(cusolverDnCpotrf_bufferSize, make, NOTHING)                                                  \
    X(cusolverDnCpotrf, make, NOTHING)                                                             \
    X(cusolverDnZpotrf_bufferSize, make, NOTHING)                                                  \
    X(cusolverDnZpotrf, make, NOTHING)                                                             \
    X(cusolverDnCreate, make, SEAM_HANDLES)                                                        \
    X(cusolverDnDestroy, end, SEAM_HANDLES)                                                        \
    X(cusolverDnSetStream, make, NOTHING)                                                          \
    X(cusolverDnZheevd_bufferSize, make, NOTHING)                                                  \
    X(cusolverDnZheevd, make, NOTHING)

/* Their errors are their own, and unknown to the runtime. */
#define STAND_IN(name, how, resource)                                                              \
    static any_call *real_##name;                                                                  \
    static int wrap_##name(WORDS)                                                                  \
    {                                                                                              \
        int before = last_error;                                                                   \
        int error = how(SEAM_MEET(SEAM_CUDA, #name), resource, real_##name, PASSED);               \
        last_error = before;                                                                       \
        return error;                                                                              \
    }
LOADED_CALLS(STAND_IN)

#define SWAP(loaded, how, resource)                                                                \
    if (found && strcmp(name, #loaded) == 0) {                                                     \
        real_##loaded = found;                                                                     \
        return wrap_##loaded;                                                                      \
    }

WRAP(any_call *, dlsym, void *library, const char *name)
{
    any_call *found = REAL(dlsym)(library, name);
    LOADED_CALLS(SWAP)
    return found;
}

#endif
