#include "base/gpu.h"

#include <stdlib.h>

#include "base/cuda/large_pages.h"
#include "base/cuda/unlocked.h"
#include "base/os/aligned.h"
#include "base/os/machine.h"

#if SONO_HAVE_CUDA
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include "base/cuda/driver.h"

#define CHECKED(function, ...) sono_gpu_check(function(__VA_ARGS__), #function, err)
/* Freeing fails only in a context that an earlier error has ruined, and that error was reported. */
#define GIVE_BACK(function, handle)                                                                \
    do {                                                                                           \
        if ((handle) && function(handle) != cudaSuccess)                                           \
            (void)cudaGetLastError();                                                              \
    } while (0)

/* After one of these every call of the process fails, the host's too. */
static bool is_sticky(int cuda_error)
{
    return cuda_error == cudaErrorIllegalAddress || cuda_error == cudaErrorLaunchTimeout ||
           cuda_error == cudaErrorAssert ||
           (cuda_error >= cudaErrorHardwareStackError && cuda_error <= cudaErrorLaunchFailure);
}

/* The runtime is our own (base/cuda/driver.h), so its last error is never the host's. */
sono_status sono_gpu_check(int cuda_error, const char *what, sono_error *err)
{
    if (cuda_error == cudaSuccess)
        return SONO_OK;
    (void)cudaGetLastError(); /* so that it is not blamed on a later launch */
    sono_status status =
        cuda_error == cudaErrorMemoryAllocation ? SONO_ERR_MEMORY : SONO_ERR_DEVICE;
    return sono_fail(err, status, "CUDA", "%s: %s%s", what, cudaGetErrorString(cuda_error),
                     is_sticky(cuda_error) ? "; to use the GPU again, restart this process" : "");
}

/* There is one for each device. It is NULL until it is needed, and on a device that has no pools.
 * They are never destroyed. */
static _Atomic(cudaMemPool_t) pools[64];

static cudaMemPool_t pool_of(int index)
{
    return (size_t)index < SONO_COUNT(pools) ? pools[index] : NULL;
}

static sono_status make_pool(int index, sono_error *err)
{
    int is_supported;
    SONO_TRY(
        CHECKED(cudaDeviceGetAttribute, &is_supported, cudaDevAttrMemoryPoolsSupported, index));
    if (pool_of(index) || !is_supported || (size_t)index >= SONO_COUNT(pools))
        return SONO_OK;
    struct cudaMemPoolProps kind = {.allocType = cudaMemAllocationTypePinned,
                                    .location = {.type = cudaMemLocationTypeDevice, .id = index}};
    uint64_t kept_bytes = UINT64_MAX;
    cudaMemPool_t pool;
    SONO_TRY(CHECKED(cudaMemPoolCreate, &pool, &kind));
    pools[index] = pool;
    return CHECKED(cudaMemPoolSetAttribute, pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes);
}

sono_status sono_gpu_create_pooled(void **out, size_t bytes, sono_error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int index;
    SONO_TRY(CHECKED(cudaGetDevice, &index));
    pthread_mutex_lock(&lock);
    sono_status status = pool_of(index) ? SONO_OK : make_pool(index, err);
    pthread_mutex_unlock(&lock);
    SONO_TRY(status);
    if (!pool_of(index))
        return sono_memory_create(out, SONO_DEVICE, bytes, err);
    /* A caller that is refused frees its other tables, so no kernel may still be filling them. */
    SONO_TRY(sono_stream_finish(cudaStreamPerThread, err));
    SONO_TRY(CHECKED(cudaMallocFromPoolAsync, out, sono_round_up(SONO_MAX(bytes, 1), 256),
                     pool_of(index), cudaStreamPerThread));
    /* Other streams may not use the memory before this. The per-thread stream synchronises with the
     * host program's default stream, so we use it to make tables and never for frames. */
    return sono_stream_finish(cudaStreamPerThread, err);
}

void sono_gpu_trim_pool(int index)
{
    if (pool_of(index) && cudaMemPoolTrimTo(pool_of(index), 0) != cudaSuccess)
        (void)cudaGetLastError();
}

sono_status sono_gpu_free_bytes(size_t *out, sono_error *err)
{
    int index;
    size_t total_bytes;
    uint64_t held_bytes, used_bytes;
    SONO_TRY(CHECKED(cudaGetDevice, &index));
    SONO_TRY(CHECKED(cudaMemGetInfo, out, &total_bytes));
    cudaMemPool_t pool = pool_of(index);
    if (!pool)
        return SONO_OK;
    SONO_TRY(
        CHECKED(cudaMemPoolGetAttribute, pool, cudaMemPoolAttrReservedMemCurrent, &held_bytes));
    SONO_TRY(CHECKED(cudaMemPoolGetAttribute, pool, cudaMemPoolAttrUsedMemCurrent, &used_bytes));
    *out += held_bytes - SONO_MIN(used_bytes, held_bytes);
    return SONO_OK;
}

size_t sono_gpu_count(void)
{
    int n_devices = 0;
    return cudaGetDeviceCount(&n_devices) == cudaSuccess ? (size_t)n_devices : 0;
}

sono_status sono_gpu_select(sono_gpu *out, int index, sono_error *err)
{
    int n_devices = 0;
    cudaError_t found = cudaGetDeviceCount(&n_devices);
    if (found != cudaSuccess)
        return sono_fail(err, SONO_ERR_DEVICE, NULL, "no GPU with a CUDA %d driver was found (%s)",
                         CUDART_VERSION / 1000, cudaGetErrorString(found));
    if (index >= n_devices)
        return sono_fail(err, SONO_ERR_DEVICE, NULL, "there is no GPU %d: this machine has %d",
                         index, n_devices);
    SONO_TRY(CHECKED(cudaSetDevice, index));
    if (!out)
        return SONO_OK;
    int major, minor, n_multiprocessors, shared_bytes, bus_bits, memory_khz, clock_khz,
        float64_slowness;
    const struct {
        int *value;
        enum cudaDeviceAttr which;
    } asked[] = {{&major, cudaDevAttrComputeCapabilityMajor},
                 {&minor, cudaDevAttrComputeCapabilityMinor},
                 {&n_multiprocessors, cudaDevAttrMultiProcessorCount},
                 {&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin},
                 {&bus_bits, cudaDevAttrGlobalMemoryBusWidth},
                 {&memory_khz, cudaDevAttrMemoryClockRate},
                 {&clock_khz, cudaDevAttrClockRate},
                 {&float64_slowness, cudaDevAttrSingleToDoublePrecisionPerfRatio}};
    for (size_t i = 0; i < SONO_COUNT(asked); i++)
        SONO_TRY(CHECKED(cudaDeviceGetAttribute, asked[i].value, asked[i].which, index));
    const double bus_bytes = 2.0 * bus_bits / 8; /* on both edges of the clock */
    *out = (sono_gpu){.index = index,
                      .capability = 10 * major + minor,
                      .n_multiprocessors = n_multiprocessors,
                      .shared_bytes = (size_t)shared_bytes,
                      .memory_bytes_per_cycle =
                          bus_bytes * memory_khz / ((double)clock_khz * n_multiprocessors),
                      .is_for_graphics = float64_slowness > 4};
#ifdef SONO_GPU_HOLD
    out->capability = SONO_GPU_HOLD;
    out->shared_bytes = SONO_MIN(out->shared_bytes, (SONO_GPU_HOLD == 75 ? 64 : 99) << 10);
#endif
    SONO_TRY(CHECKED(sono_driver_name_device, out->name, sizeof out->name, index));
    return sono_gpu_free_bytes(&out->free_bytes, err);
}

static sono_status create_pinned(void **out, size_t bytes, sono_error *err)
{
    if ((*out = sono_large_pages_create(bytes)))
        return SONO_OK;
    const cudaError_t error = cudaMallocHost(out, bytes);
    if (error != cudaErrorMemoryAllocation && error != cudaErrorOperatingSystem &&
        error != cudaErrorNotSupported && error != cudaErrorInvalidValue)
        return sono_gpu_check(error, "cudaMallocHost", err);
    (void)cudaGetLastError();
    *out = sono_unlocked_create(bytes);
    return *out ? SONO_OK : sono_fail(err, SONO_ERR_MEMORY, NULL, "no memory for %zu bytes", bytes);
}

void sono_range_push(const char *name) { nvtxRangePushA(name); }
void sono_range_pop(void) { nvtxRangePop(); }

#else

#define CHECKED(function, ...) absent(err)
#define GIVE_BACK(function, handle) (void)(handle)
#pragma GCC diagnostic ignored "-Wunused-parameter"

static sono_status absent(sono_error *err)
{
    return sono_fail(err, SONO_ERR_DEVICE, NULL,
                     "no GPU can be used: sonopipe was built without CUDA");
}

size_t sono_gpu_count(void) { return 0; }
sono_status sono_gpu_select(sono_gpu *out, int index, sono_error *err) { return absent(err); }
sono_status sono_gpu_create_pooled(void **out, size_t bytes, sono_error *err)
{
    return absent(err);
}
void sono_gpu_trim_pool(int index) {}
sono_status sono_gpu_free_bytes(size_t *out, sono_error *err) { return absent(err); }
static sono_status create_pinned(void **out, size_t bytes, sono_error *err) { return absent(err); }
void sono_range_push(const char *name) {}
void sono_range_pop(void) {}

#endif

sono_status sono_memory_create(void **out, sono_space space, size_t bytes, sono_error *err)
{
    bytes = sono_round_up(SONO_MAX(bytes, 1), 256);
    if (space == SONO_HOST) {
        *out = sono_aligned_allocate(256, bytes);
        return *out ? SONO_OK
                    : sono_fail(err, SONO_ERR_MEMORY, NULL, "no memory for %zu bytes", bytes);
    }
    return space == SONO_PINNED ? create_pinned(out, bytes, err) : CHECKED(cudaMalloc, out, bytes);
}

void sono_memory_destroy(void *memory, sono_space space)
{
    if (space == SONO_HOST)
        sono_aligned_free(memory);
    if (space == SONO_PINNED && !sono_large_pages_destroy(memory) && !sono_unlocked_destroy(memory))
        GIVE_BACK(cudaFreeHost, memory);
    if (space != SONO_DEVICE || !memory)
        return;
#if SONO_HAVE_CUDA
    /* Pooled memory is freed without a wait, and unfinished tables may have left work on this
     * stream. */
    GIVE_BACK(cudaStreamSynchronize, cudaStreamPerThread);
#endif
    GIVE_BACK(cudaFree, memory);
}

sono_status sono_gpu_copy_now(void *to, const void *from, size_t bytes, sono_error *err)
{
    sono_stream stream = NULL;
    SONO_TRY(sono_stream_create(&stream, err));
    sono_status status = sono_gpu_copy(to, from, bytes, stream, err);
    if (status == SONO_OK)
        status = sono_stream_finish(stream, err);
    sono_stream_destroy(stream);
    return status;
}

sono_status sono_gpu_duplicate(void **out, const void *from, size_t bytes, sono_error *err)
{
    SONO_TRY(sono_gpu_create_pooled(out, bytes, err));
    return sono_gpu_copy_now(*out, from, bytes, err);
}

sono_status sono_gpu_lock(void *memory, size_t bytes, sono_error *err)
{
    return CHECKED(cudaHostRegister, memory, bytes, cudaHostRegisterDefault);
}

void sono_gpu_unlock(void *memory) { GIVE_BACK(cudaHostUnregister, memory); }

sono_status sono_gpu_copy(void *to, const void *from, size_t bytes, sono_stream s, sono_error *err)
{
    /* The driver may read ordinary memory at once, and the stream's earlier work may write it. */
    if (sono_unlocked_holds(from))
        SONO_TRY(sono_stream_finish(s, err));
    return CHECKED(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, s);
}

sono_status sono_gpu_clear(void *memory, size_t bytes, sono_stream s, sono_error *err)
{
    return CHECKED(cudaMemsetAsync, memory, 0, bytes, s);
}

sono_status sono_stream_create(sono_stream *out, sono_error *err)
{
    return CHECKED(cudaStreamCreateWithFlags, out, cudaStreamNonBlocking);
}

void sono_stream_destroy(sono_stream s) { GIVE_BACK(cudaStreamDestroy, s); }

sono_status sono_stream_wait(sono_stream s, sono_event e, sono_error *err)
{
    return CHECKED(cudaStreamWaitEvent, s, e, 0);
}

sono_status sono_stream_finish(sono_stream s, sono_error *err)
{
    return CHECKED(cudaStreamSynchronize, s);
}

sono_status sono_event_create(sono_event *out, unsigned flags, sono_error *err)
{
    return CHECKED(cudaEventCreateWithFlags, out,
                   (flags & SONO_EVENT_TIMED ? 0 : cudaEventDisableTiming) |
                       (flags & SONO_EVENT_SLEEPS ? cudaEventBlockingSync : 0));
}

void sono_event_destroy(sono_event e) { GIVE_BACK(cudaEventDestroy, e); }

sono_status sono_event_record(sono_event e, sono_stream s, sono_error *err)
{
    return CHECKED(cudaEventRecord, e, s);
}

sono_status sono_event_finish(sono_event e, sono_error *err)
{
    return CHECKED(cudaEventSynchronize, e);
}

sono_status sono_event_elapsed(double *out_s, sono_event from, sono_event to, sono_error *err)
{
    float ms = 0;
    SONO_TRY(CHECKED(cudaEventElapsedTime, &ms, from, to));
    *out_s = 1e-3 * ms;
    return SONO_OK;
}
