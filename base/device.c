#include "base/device.h"

#include "base/gpu.h"
#include "base/os/library.h"

bool sono_device_has_driver(int *version)
{
    enum { NO_DEVICE = 100 };
    int (*get_version)(int *version) = NULL, (*initialise)(unsigned flags) = NULL;
    const sono_symbol symbols[] = {
        {"cuDriverGetVersion", &get_version}, {"cuInit", &initialise}, {0}};
    sono_error ignored;
    *version = 0;
    sono_library_load("libcuda.so.1", false, symbols, "", &ignored);
    if (get_version && get_version(version) != 0)
        *version = 0;
    return get_version && (!initialise || initialise(0) != NO_DEVICE);
}

#if SONO_HAVE_CUDA
#include "base/cuda/driver.h"

sono_status sono_device_adopt(int index, sono_error *err)
{
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    SONO_TRY(sono_gpu_select(NULL, index, err));
    return sono_gpu_check(cudaThreadExchangeStreamCaptureMode(&mode),
                          "cudaThreadExchangeStreamCaptureMode", err);
}

/* The runtime cannot tell a thread with no device from one with device 0, and cannot go back to
 * having none, so we ask the driver. */
sono_device_visit sono_device_enter(int index)
{
    CUcontext context = NULL;
    CUdevice current;
    sono_error ignored;
    if (sono_driver_start() != cudaSuccess ||
        (sono_driver.cuCtxGetDevice(&current) == CUDA_SUCCESS && current == index))
        return (sono_device_visit){0};
    const bool has_moved = sono_driver.cuCtxGetCurrent(&context) == CUDA_SUCCESS &&
                           sono_gpu_select(NULL, index, &ignored) == SONO_OK;
    return (sono_device_visit){has_moved, context};
}

void sono_device_leave(sono_device_visit visit)
{
    if (visit.has_moved)
        sono_driver.cuCtxSetCurrent(visit.context);
}

#else

sono_status sono_device_adopt(int index, sono_error *err)
{
    return sono_gpu_select(NULL, index, err);
}

sono_device_visit sono_device_enter(int index)
{
    (void)index;
    return (sono_device_visit){0};
}

void sono_device_leave(sono_device_visit visit) { (void)visit; }

#endif
