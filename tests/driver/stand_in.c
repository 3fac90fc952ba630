/* A stand-in for NVIDIA's driver, built as libcuda.so.1 and as nvcuda.dll. It runs no kernel. It
 * refuses the calls that the driver would, and writes the others down, one a line. Its memory is
 * the host's. tests/driver/stand_in.py sets the variables that say what card it is. */
#include <cuda.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef fopen /* It links none of our code. */

enum { MOST_BLOCKS = 4096, MOST_KERNELS = 1024, MOST_PARAMETERS = 16, PLAIN_SHARED = 48 << 10 };

typedef struct {
    char *start, *allocated; /* The second is NULL for memory that is only registered. */
    size_t bytes;
    bool is_device;
} block;

struct CUkern_st {
    uint64_t fatbin_hash;
    char name[512];
    int n_parameters, parameter_bytes[MOST_PARAMETERS];
    _Atomic int most_shared_bytes;
};

static block blocks[MOST_BLOCKS];
static struct CUkern_st kernels[MOST_KERNELS];
static size_t n_kernels;
static FILE *trace;
static atomic_flag lock = ATOMIC_FLAG_INIT;
static char primary, handle; /* Their addresses are the one context, and every other object. */
static atomic_bool is_retained;
static _Thread_local CUcontext current;
static _Thread_local bool is_first_thread;

static int setting(const char *name)
{
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

static void enter(void)
{
    while (atomic_flag_test_and_set(&lock))
        continue;
}

static void leave(void) { atomic_flag_clear(&lock); }

/* Writes a line, which begins with 0 on the thread that started the driver and else with 1. */
static CUresult note(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    enter();
    fprintf(trace, "%d ", !is_first_thread);
    vfprintf(trace, format, values);
    fputc('\n', trace);
    fflush(trace);
    leave();
    va_end(values);
    return CUDA_SUCCESS;
}

#define REQUIRE(condition, error)                                                                  \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return note("WRONG %s: %s", __func__, #condition), CUDA_ERROR_##error;                 \
    } while (0)
#define NEED_CONTEXT() REQUIRE(current, INVALID_CONTEXT)

/* ---- The driver and the card ---- */

CUresult cuDriverGetVersion(int *driverVersion) { return *driverVersion = CUDA_VERSION, 0; }

static void read_kernel(char *line)
{
    struct CUkern_st *k = &kernels[n_kernels++];
    k->fatbin_hash = strtoull(strtok(line, " \n"), NULL, 10);
    snprintf(k->name, sizeof k->name, "%s", strtok(NULL, " \n"));
    for (char *size; k->n_parameters < MOST_PARAMETERS && (size = strtok(NULL, " \n"));)
        k->parameter_bytes[k->n_parameters++] = (int)strtol(size, NULL, 10);
    k->most_shared_bytes = PLAIN_SHARED;
}

CUresult cuInit(unsigned Flags)
{
    char line[1024];
    if (trace || Flags)
        return Flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    FILE *list = fopen("kernels.txt", "rb");
    if (!list)
        return CUDA_ERROR_NO_DEVICE;
    while (n_kernels < MOST_KERNELS && fgets(line, sizeof line, list))
        read_kernel(line);
    fclose(list);
    is_first_thread = true;
    trace = fopen("calls.txt", "wb");
    return trace ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    *pStr = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "the stand-in refused";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) { return *count = 1, 0; }

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = 0;
    return ordinal ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    return snprintf(name, (size_t)len, "Stand-in %d", dev), 0;
}

static int most_shared_bytes(void)
{
    const int capability = setting("STAND_IN_CAPABILITY");
    return (capability == 75 ? 64 : capability == 90 ? 227 : 99) << 10;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    REQUIRE(dev == 0, INVALID_DEVICE);
    const int capability = setting("STAND_IN_CAPABILITY");
    switch (attrib) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *pi = capability / 10, 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *pi = capability % 10, 0;
    case CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO: return *pi = 64, 0;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *pi = 14, 0;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return *pi = most_shared_bytes(), 0;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return *pi = 128, 0;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return *pi = 4000000, 0;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return *pi = 1500000, 0;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return *pi = 1, 0;
    case CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT: return *pi = setting("STAND_IN_WATCHDOG"), 0;
    default: return note("WRONG attribute %d", (int)attrib), CUDA_ERROR_INVALID_VALUE;
    }
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned *flags, int *active)
{
    return *flags = 0, *active = is_retained, 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    *pctx = (CUcontext)&primary;
    is_retained = true;
    return note("retain");
}

CUresult cuCtxGetCurrent(CUcontext *pctx) { return *pctx = current, 0; }
CUresult cuCtxSetCurrent(CUcontext ctx) { return current = ctx, 0; }

CUresult cuCtxGetDevice(CUdevice *device)
{
    *device = 0;
    return current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) { return CUDA_SUCCESS; }

/* ---- Memory ---- */

static void *pointer(CUdeviceptr address)
{
    void *same;
    memcpy(&same, &address, sizeof same);
    return same;
}

/* Gives the block that an address lies in or at the end of, or one of no bytes. */
static block block_at(uintptr_t address)
{
    block found = {0};
    enter();
    for (size_t i = 0; i < MOST_BLOCKS && !found.bytes; i++)
        if (blocks[i].bytes && address - (uintptr_t)blocks[i].start <= blocks[i].bytes)
            found = blocks[i];
    leave();
    return found;
}

static CUresult add_block(block new)
{
    size_t i = 0;
    enter();
    while (i < MOST_BLOCKS && blocks[i].bytes)
        i++;
    if (i < MOST_BLOCKS)
        blocks[i] = new;
    leave();
    REQUIRE(i < MOST_BLOCKS, OUT_OF_MEMORY);
    return note("allocate %s %zu", new.is_device ? "device" : "host", new.bytes);
}

static CUresult allocate(void *out, size_t bytes, bool is_device)
{
    NEED_CONTEXT();
    REQUIRE(bytes, INVALID_VALUE);
    char *allocated = calloc(bytes + 512, 1);
    if (!allocated)
        return CUDA_ERROR_OUT_OF_MEMORY;
    char *start = allocated + 256 - (uintptr_t)allocated % 256;
    memcpy(out, &start, sizeof start);
    return add_block((block){start, allocated, bytes, is_device});
}

static CUresult release(const void *start, bool is_device)
{
    block found = {0};
    NEED_CONTEXT();
    enter();
    for (size_t i = 0; i < MOST_BLOCKS && !found.bytes; i++)
        if (blocks[i].bytes && blocks[i].start == start && blocks[i].is_device == is_device) {
            found = blocks[i];
            blocks[i].bytes = 0;
        }
    leave();
    REQUIRE(found.bytes, INVALID_VALUE);
    free(found.allocated);
    return note("free %s %zu", is_device ? "device" : "host", found.bytes);
}

static bool refuses_to_lock(void) { return setting("STAND_IN_REFUSES_TO_LOCK") && !note("refuse"); }

CUresult cuMemGetInfo(size_t *free, size_t *total) { return *free = *total = (size_t)4 << 30, 0; }
CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) { return allocate(dptr, bytesize, true); }
CUresult cuMemFree(CUdeviceptr dptr) { return release(pointer(dptr), true); }
CUresult cuMemFreeHost(void *p) { return release(p, false); }
CUresult cuMemHostUnregister(void *p) { return release(p, false); }

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
    return refuses_to_lock() ? CUDA_ERROR_OUT_OF_MEMORY : allocate(pp, bytesize, false);
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags)
{
    return refuses_to_lock() ? CUDA_ERROR_OUT_OF_MEMORY
                             : add_block((block){p, NULL, bytesize, false});
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *poolProps)
{
    REQUIRE(poolProps->allocType == CU_MEM_ALLOCATION_TYPE_PINNED, INVALID_VALUE);
    REQUIRE(poolProps->location.type == CU_MEM_LOCATION_TYPE_DEVICE, INVALID_VALUE);
    return *pool = (CUmemoryPool)&handle, 0;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attr, void *value)
{
    return *(uint64_t *)value = 0, 0;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attr, void *value)
{
    return 0;
}
CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t minBytesToKeep) { return 0; }

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *dptr, size_t bytesize, CUmemoryPool pool,
                                 CUstream hStream)
{
    return allocate(dptr, bytesize, true);
}

static bool stays_inside(CUdeviceptr address, size_t bytes)
{
    const block b = block_at(address);
    return !b.is_device || address + bytes <= (uintptr_t)b.start + b.bytes;
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
    NEED_CONTEXT();
    REQUIRE(stays_inside(dst, ByteCount) && stays_inside(src, ByteCount), INVALID_VALUE);
    memmove(pointer(dst), pointer(src), ByteCount);
    return note("copy %zu", ByteCount);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
    NEED_CONTEXT();
    REQUIRE(block_at(dstDevice).bytes && stays_inside(dstDevice, N), INVALID_VALUE);
    memset(pointer(dstDevice), uc, N);
    return note("clear %zu", N);
}

/* ---- Streams and events, whose work is always done ---- */

static CUresult create(void *out, const char *what)
{
    NEED_CONTEXT();
    memcpy(out, &(void *){&handle}, sizeof(void *));
    return note("allocate %s", what);
}

CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned flags, int priority)
{
    REQUIRE(flags == CU_STREAM_NON_BLOCKING, INVALID_VALUE);
    return create(phStream, "stream");
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    return *captureStatus = CU_STREAM_CAPTURE_STATUS_NONE, 0;
}

CUresult cuStreamDestroy(CUstream hStream) { return note("free stream"); }
CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) { return 0; }
CUresult cuStreamSynchronize(CUstream hStream) { return note("finish"); }
CUresult cuStreamQuery(CUstream hStream) { return note("submit"), CUDA_ERROR_NOT_READY; }
CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData) { return fn(userData), 0; }
CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) { return create(phEvent, "event"); }
CUresult cuEventDestroy(CUevent hEvent) { return note("free event"); }
CUresult cuEventRecord(CUevent hEvent, CUstream hStream) { return 0; }
CUresult cuEventSynchronize(CUevent hEvent) { return 0; }

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd)
{
    return *pMilliseconds = 1, 0;
}

/* ---- Kernels ---- */

/* A library is its fatbin's hash, by which the list of kernels knows it. */
CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *jitOptions,
                           void **jitOptionsValues, unsigned numJitOptions,
                           CUlibraryOption *libraryOptions, void **libraryOptionValues,
                           unsigned numLibraryOptions)
{
    const uint64_t *words = code;
    REQUIRE((uintptr_t)code % 8 == 0 && (uint32_t)words[0] == 0xBA55ED50, INVALID_IMAGE);
    uint64_t hash = 0;
    for (size_t i = 0; i < 2 + words[1] / 8; i++)
        hash += (i + 1) * words[i];
    *library = pointer(hash);
    return note("load %llu", (unsigned long long)hash);
}

CUresult cuLibraryGetKernel(CUkernel *pKernel, CUlibrary library, const char *name)
{
    for (size_t i = 0; i < n_kernels; i++)
        if (kernels[i].fatbin_hash == (uintptr_t)library && strcmp(kernels[i].name, name) == 0)
            return *pKernel = &kernels[i], 0;
    return note("WRONG kernel %s", name), CUDA_ERROR_NOT_FOUND;
}

CUresult cuKernelGetFunction(CUfunction *pFunc, CUkernel kernel)
{
    NEED_CONTEXT();
    return *pFunc = (CUfunction)kernel, 0;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc)
{
    *pi = attrib == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : setting("STAND_IN_CAPABILITY");
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value)
{
    REQUIRE(attrib == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, INVALID_VALUE);
    REQUIRE(value <= most_shared_bytes(), INVALID_VALUE);
    ((CUkernel)hfunc)->most_shared_bytes = value;
    return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *tensorMap, CUtensorMapDataType tensorDataType,
                                cuuint32_t tensorRank, void *globalAddress,
                                const cuuint64_t *globalDim, const cuuint64_t *globalStrides,
                                const cuuint32_t *boxDim, const cuuint32_t *elementStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion l2Promotion, CUtensorMapFloatOOBfill oobFill)
{
    memset(tensorMap, 0, sizeof *tensorMap);
    return note("tensor %llu %u", (unsigned long long)globalDim[0], boxDim[0]);
}

/* Four bytes are a word in hexadecimal. An address on the device is its offset and its block's
 * size, each after an @. */
static char *print_parameter(char *text, const char *bytes, int n_bytes)
{
    for (int at = 0; at < n_bytes; at += 4) {
        uint64_t value = 0;
        memcpy(&value, bytes + at, (size_t)(n_bytes - at < 8 ? n_bytes - at : 8));
        const block b = at % 8 == 0 && value >> 16 ? block_at(value) : (block){0};
        if (b.bytes && !b.is_device) /* It would fail where page-locking is refused. */
            note("WRONG parameter, which points to page-locked memory");
        if (b.is_device) {
            text += sprintf(text, "@%zu,@%zu,", (size_t)(value - (uintptr_t)b.start), b.bytes);
            at += 4;
        } else {
            text += sprintf(text, "%x,", (unsigned)value);
        }
    }
    text[-1] = ' ';
    return text;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
                          void **extra)
{
    const struct CUkern_st *k = (CUkernel)f;
    const CUlaunchConfig c = *config;
    char text[32 << 10] = "", *end = text;
    NEED_CONTEXT();
    REQUIRE(c.gridDimX - 1 < INT32_MAX && c.gridDimY - 1 < 65535 && c.gridDimZ - 1 < 65535,
            INVALID_VALUE);
    REQUIRE(c.blockDimX * c.blockDimY * c.blockDimZ - 1 < 1024, INVALID_VALUE);
    REQUIRE((int)c.sharedMemBytes <= k->most_shared_bytes, INVALID_VALUE);
    for (int i = 0; i < k->n_parameters; i++)
        end = print_parameter(end, kernelParams[i], k->parameter_bytes[i]);
    return note("launch %s %u,%u,%u %u,%u,%u %u %u %s", k->name, c.gridDimX, c.gridDimY, c.gridDimZ,
                c.blockDimX, c.blockDimY, c.blockDimZ, c.sharedMemBytes, c.numAttrs, text);
}
