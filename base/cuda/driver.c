/* Loading the driver, each thread's device and each thread's last error. */
#include "base/cuda/driver.h"

#include <pthread.h>

#include "base/os/library.h"

struct sono_driver sono_driver;

static cudaError_t start_result = cudaErrorInsufficientDriver;
static sono_error why_unusable;

static _Thread_local cudaError_t last_error;
static _Thread_local int chosen_device;

#define QUOTED(name) #name
#define SYMBOL(name) {QUOTED(name), &sono_driver.name},

/* An old driver lacks some of the calls, so its version is asked first. */
static sono_status load(int *initialised, sono_error *err)
{
    static const char file[] = "libcuda.so.1";
    __typeof__(cuDriverGetVersion) *get_version;
    __typeof__(cuInit) *initialise;
    const sono_symbol first[] = {
        {"cuDriverGetVersion", &get_version}, {"cuInit", &initialise}, {0}};
    const sono_symbol others[] = {SONO_DRIVER_CALLS(SYMBOL){0}};
    int version = 0;
    SONO_TRY(sono_library_load(file, false, first, "install NVIDIA's driver", err));
    if (get_version(&version) != CUDA_SUCCESS || version / 1000 < CUDA_VERSION / 1000)
        return sono_refuse(err, NULL, "the driver is too old; update it");
    SONO_TRY(sono_library_load(file, false, others, "update the driver", err));
    *initialised = (int)initialise(0);
    return SONO_OK;
}

static void start(void)
{
    int initialised = 0;
    if (load(&initialised, &why_unusable) == SONO_OK)
        start_result = (cudaError_t)initialised;
}

cudaError_t sono_driver_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return start_result;
}

cudaError_t sono_driver_note(int result)
{
    if (result)
        last_error = (cudaError_t)result;
    return (cudaError_t)result;
}

cudaError_t cudaGetLastError(void)
{
    const cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error)
{
    const char *text = NULL;
    if (sono_driver_start() == cudaErrorInsufficientDriver)
        return why_unusable.message;
    sono_driver.cuGetErrorString((CUresult)error, &text);
    return text ? text : "unknown error";
}

/* Makes a call that needs no context, and so takes none of a device's memory. */
#define WITHOUT_CONTEXT(function, ...)                                                             \
    sono_driver_note((int)sono_driver_start() ?: (int)sono_driver.function(__VA_ARGS__))

cudaError_t cudaGetDeviceCount(int *count) { return WITHOUT_CONTEXT(cuDeviceGetCount, count); }

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device)
{
    CUdevice handle = 0;
    return WITHOUT_CONTEXT(cuDeviceGet, &handle, device)
               ?: WITHOUT_CONTEXT(cuDeviceGetAttribute, value, (CUdevice_attribute)attr, handle);
}

cudaError_t sono_driver_name_device(char *name, int size, int index)
{
    CUdevice handle = 0;
    return WITHOUT_CONTEXT(cuDeviceGet, &handle, index)
               ?: WITHOUT_CONTEXT(cuDeviceGetName, name, size, handle);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode)
{
    return WITHOUT_CONTEXT(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *)mode);
}

/* The primary context is the one that PyTorch, CuPy, JAX, MATLAB, cuBLAS and plugins use. We never
 * release it. If the host program has reset it, retaining it again makes it anew. */
static cudaError_t primary_context(CUcontext *out, int index)
{
    static _Atomic(CUcontext) retained[64];
    CUdevice device = 0;
    unsigned flags;
    int is_active = 0;
    cudaError_t error =
        WITHOUT_CONTEXT(cuDeviceGet, &device, index)
            ?: WITHOUT_CONTEXT(cuDevicePrimaryCtxGetState, device, &flags, &is_active);
    const bool is_kept = (size_t)index < SONO_COUNT(retained);
    *out = is_kept && is_active ? retained[index] : NULL;
    if (error || *out)
        return error;
    error = WITHOUT_CONTEXT(cuDevicePrimaryCtxRetain, out, device);
    if (!error && is_kept)
        retained[index] = *out;
    return error;
}

cudaError_t cudaSetDevice(int device)
{
    CUcontext context;
    const cudaError_t error =
        primary_context(&context, device) ?: WITHOUT_CONTEXT(cuCtxSetCurrent, context);
    if (!error)
        chosen_device = device;
    return error;
}

cudaError_t sono_driver_attach(void)
{
    CUcontext context = NULL;
    const cudaError_t error = WITHOUT_CONTEXT(cuCtxGetCurrent, &context);
    return error || context ? error : cudaSetDevice(chosen_device);
}

/* The driver's handle of a device is its index. */
cudaError_t cudaGetDevice(int *device) { return SONO_DRIVER(cuCtxGetDevice, device); }
