/* NVIDIA's driver, which is loaded when it is first needed.
 *
 * We link no CUDA runtime, since NVIDIA has none for MinGW. The files of this folder define the
 * runtime's calls that we use, over the driver, so Linux and Windows reach a GPU by the same code.
 * The driver and the runtime number their errors, flags and attributes alike. */
#ifndef SONO_BASE_CUDA_DRIVER_H
#define SONO_BASE_CUDA_DRIVER_H

#include <cuda.h>
#include <cuda_runtime_api.h>

/* Many of these names are macros for those that the driver exports. */
// clang-format off
#define SONO_DRIVER_CALLS(X)                                                                       \
    X(cuGetErrorString) X(cuDeviceGet) X(cuDeviceGetCount) X(cuDeviceGetName)                      \
    X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxGetState) X(cuDevicePrimaryCtxRetain)              \
    X(cuCtxGetCurrent) X(cuCtxSetCurrent) X(cuCtxGetDevice)                                        \
    X(cuThreadExchangeStreamCaptureMode)                                                           \
    X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemFreeHost)                  \
    X(cuMemHostRegister) X(cuMemHostUnregister) X(cuMemcpyAsync) X(cuMemsetD8Async)                \
    X(cuMemPoolCreate) X(cuMemPoolGetAttribute) X(cuMemPoolSetAttribute) X(cuMemPoolTrimTo)        \
    X(cuMemAllocFromPoolAsync)                                                                     \
    X(cuStreamCreateWithPriority) X(cuStreamDestroy) X(cuStreamWaitEvent) X(cuStreamQuery)         \
    X(cuStreamSynchronize) X(cuStreamIsCapturing) X(cuLaunchHostFunc)                              \
    X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize)                      \
    X(cuEventElapsedTime)                                                                          \
    X(cuLibraryLoadData) X(cuLibraryGetKernel) X(cuKernelGetFunction)                              \
    X(cuFuncGetAttribute) X(cuFuncSetAttribute) X(cuLaunchKernelEx)
// clang-format on

/* These may be called once sono_driver_start has succeeded. */
extern struct sono_driver {
#define SONO_POINTER(name) __typeof__(name) *(name);
    SONO_DRIVER_CALLS(SONO_POINTER)
#undef SONO_POINTER
} sono_driver;

/* Loads and initialises the driver, once. cudaGetErrorString says why if it cannot. */
cudaError_t sono_driver_start(void);

/* Does that, and gives a thread that has no context the primary one of its device. */
cudaError_t sono_driver_attach(void);

/* Keeps an error for the thread's next cudaGetLastError, and returns it. */
cudaError_t sono_driver_note(int result);

/* Makes a call of the driver that needs a context, with the result that the runtime would give. */
#define SONO_DRIVER(function, ...)                                                                 \
    sono_driver_note((int)sono_driver_attach() ?: (int)sono_driver.function(__VA_ARGS__))

cudaError_t sono_driver_name_device(char *name, int size, int index);

#endif
