/* The runtime's calls on memory, streams and events. */
#include <stdint.h>

#include "base/cuda/driver.h"

static CUdeviceptr address(const void *memory) { return (uintptr_t)memory; }

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    return SONO_DRIVER(cuMemGetInfo, free, total);
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    return SONO_DRIVER(cuMemAlloc, (CUdeviceptr *)devPtr, size);
}

cudaError_t cudaFree(void *devPtr) { return SONO_DRIVER(cuMemFree, address(devPtr)); }

cudaError_t cudaMallocHost(void **ptr, size_t size)
{
    return SONO_DRIVER(cuMemHostAlloc, ptr, size, 0);
}

cudaError_t cudaFreeHost(void *ptr) { return SONO_DRIVER(cuMemFreeHost, ptr); }

cudaError_t cudaHostRegister(void *ptr, size_t size, unsigned flags)
{
    return SONO_DRIVER(cuMemHostRegister, ptr, size, flags);
}

cudaError_t cudaHostUnregister(void *ptr) { return SONO_DRIVER(cuMemHostUnregister, ptr); }

/* The driver tells the direction from the addresses. */
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    (void)kind;
    return count ? SONO_DRIVER(cuMemcpyAsync, address(dst), address(src), count, stream)
                 : cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream)
{
    return count ? SONO_DRIVER(cuMemsetD8Async, address(devPtr), (uint8_t)value, count, stream)
                 : cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *memPool, const struct cudaMemPoolProps *poolProps)
{
    const CUmemPoolProps kind = {.allocType = (CUmemAllocationType)poolProps->allocType,
                                 .location = {.type = (CUmemLocationType)poolProps->location.type,
                                              .id = poolProps->location.id}};
    return SONO_DRIVER(cuMemPoolCreate, memPool, &kind);
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t memPool, enum cudaMemPoolAttr attr, void *value)
{
    return SONO_DRIVER(cuMemPoolGetAttribute, memPool, (CUmemPool_attribute)attr, value);
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t memPool, enum cudaMemPoolAttr attr, void *value)
{
    return SONO_DRIVER(cuMemPoolSetAttribute, memPool, (CUmemPool_attribute)attr, value);
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t memPool, size_t minBytesToKeep)
{
    return SONO_DRIVER(cuMemPoolTrimTo, memPool, minBytesToKeep);
}

cudaError_t cudaMallocFromPoolAsync(void **ptr, size_t size, cudaMemPool_t memPool,
                                    cudaStream_t stream)
{
    return SONO_DRIVER(cuMemAllocFromPoolAsync, (CUdeviceptr *)ptr, size, memPool, stream);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int priority)
{
    return SONO_DRIVER(cuStreamCreateWithPriority, pStream, flags, priority);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags)
{
    return cudaStreamCreateWithPriority(pStream, flags, 0);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return SONO_DRIVER(cuStreamDestroy, stream); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    return SONO_DRIVER(cuStreamWaitEvent, stream, event, flags);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    return SONO_DRIVER(cuStreamSynchronize, stream);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *pCaptureStatus)
{
    return SONO_DRIVER(cuStreamIsCapturing, stream, (CUstreamCaptureStatus *)pCaptureStatus);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void *userData)
{
    return SONO_DRIVER(cuLaunchHostFunc, stream, fn, userData);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    return SONO_DRIVER(cuEventCreate, event, flags);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return SONO_DRIVER(cuEventDestroy, event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    return SONO_DRIVER(cuEventRecord, event, stream);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    return SONO_DRIVER(cuEventSynchronize, event);
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    return SONO_DRIVER(cuEventElapsedTime, ms, start, end);
}
