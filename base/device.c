#include "base/device.h"

#include "base/gpu.h"
#include "base/os/library.h"

static const char driver_file[] = "libcuda.so.1";

bool sono_device_has_driver(int *version)
{
    enum { NO_DEVICE = 100 };
    int (*get_version)(int *version) = NULL, (*initialise)(unsigned flags) = NULL;
    const sono_symbol symbols[] = {
        {"cuDriverGetVersion", &get_version}, {"cuInit", &initialise}, {0}};
    sono_error ignored;
    *version = 0;
    sono_library_load(driver_file, false, symbols, "", &ignored);
    if (get_version && get_version(version) != 0)
        *version = 0;
    return get_version && (!initialise || initialise(0) != NO_DEVICE);
}

#if SONO_HAVE_CUDA
#include <cuda_runtime_api.h>
#include <pthread.h>

sono_status sono_device_adopt(int index, sono_error *err)
{
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    SONO_TRY(sono_gpu_select(NULL, index, err));
    return sono_gpu_check(cudaThreadExchangeStreamCaptureMode(&mode),
                          "cudaThreadExchangeStreamCaptureMode", err);
}

/* The runtime cannot tell a thread with no device from one with device 0, and cannot go back to
 * having none, so we ask the driver. These return 0 for success. */
static struct {
    bool is_loaded;
    int (*get_device)(int *index);
    int (*get_context)(void **context);
    int (*set_context)(void *context);
} driver;

static void load_driver(void)
{
    const sono_symbol symbols[] = {{"cuCtxGetDevice", &driver.get_device},
                                   {"cuCtxGetCurrent", &driver.get_context},
                                   {"cuCtxSetCurrent", &driver.set_context},
                                   {0}};
    sono_error ignored;
    driver.is_loaded = sono_library_load(driver_file, false, symbols, "", &ignored) == SONO_OK;
}

sono_device_visit sono_device_enter(int index)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    sono_device_visit visit = {0};
    sono_error ignored;
    int current;
    if (driver.is_loaded && (driver.get_device(&current) != 0 || current != index))
        visit.has_moved = driver.get_context(&visit.context) == 0 &&
                          sono_gpu_select(NULL, index, &ignored) == SONO_OK;
    return visit;
}

void sono_device_leave(sono_device_visit visit)
{
    if (visit.has_moved)
        driver.set_context(visit.context);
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
