/* The part of the CUDA runtime that C code needs, with every call checked. In a build without
 * CUDA, sono_gpu_select fails and says so, and nothing else here may be reached. */
#ifndef SONO_BASE_GPU_H
#define SONO_BASE_GPU_H

#include "base/error.h"

SONO_BEGIN_C

typedef struct CUstream_st *sono_stream;
typedef struct CUevent_st *sono_event;

typedef enum { SONO_HOST, SONO_PINNED, SONO_DEVICE } sono_space;

typedef struct {
    int index;
    char name[256];
    int capability; /* 90 for compute capability 9.0 */
    int n_multiprocessors;
    size_t shared_bytes; /* the most that one block can ask for */
    size_t free_bytes;
    double memory_bytes_per_cycle; /* at its peak, for each multiprocessor */
    bool is_for_graphics;          /* as its slow float64 shows; its tensor cores are slower too */
} sono_gpu;

/* Makes device `index` the calling thread's, and describes it if out is not NULL. */
sono_status sono_gpu_select(sono_gpu *out, int index, sono_error *err);

/* Memory in any space, 256-byte aligned and not cleared. SONO_HOST works with no GPU. */
sono_status sono_memory_create(void **out, sono_space space, size_t bytes, sono_error *err);
void sono_memory_destroy(void *memory, sono_space space);

/* Allocates GPU memory for tables, which live changes replace while frames flow. It comes from a
 * pool that keeps freed memory, so neither allocating nor freeing waits for the device or asks the
 * driver for pages. Any stream may use it once the call returns. All work on it must have ended
 * before sono_memory_destroy. */
sono_status sono_gpu_create_pooled(void **out, size_t bytes, sono_error *err);

/* Returns what a device's pool does not use to the driver. */
void sono_gpu_trim_pool(int index);

/* The free bytes of the calling thread's device, including what its pool does not use. */
sono_status sono_gpu_free_bytes(size_t *out, sono_error *err);

/* Copies between any two spaces on a stream of its own, and returns when the copy is complete. */
sono_status sono_gpu_copy_now(void *to, const void *from, size_t bytes, sono_error *err);

/* Copies host memory to new GPU memory, and waits for that. Destroy *out after a failure too. */
sono_status sono_gpu_duplicate(void **out, const void *from, size_t bytes, sono_error *err);

/* Page-locks the caller's own memory, so that it uploads like pinned memory. */
sono_status sono_gpu_lock(void *memory, size_t bytes, sono_error *err);
void sono_gpu_unlock(void *memory);

/* Queues a copy between any two spaces on the stream. */
sono_status sono_gpu_copy(void *to, const void *from, size_t bytes, sono_stream s, sono_error *err);
sono_status sono_gpu_clear(void *memory, size_t bytes, sono_stream s, sono_error *err);

/* Streams never wait for the default stream, which belongs to the host program. */
sono_status sono_stream_create(sono_stream *out, sono_error *err);
void sono_stream_destroy(sono_stream s);
sono_status sono_stream_wait(sono_stream s, sono_event e, sono_error *err);
sono_status sono_stream_finish(sono_stream s, sono_error *err);

enum {
    SONO_EVENT_TIMED = 1,
    SONO_EVENT_SLEEPS = 2, /* sono_event_finish sleeps; otherwise it spins, and wakes sooner */
};
sono_status sono_event_create(sono_event *out, unsigned flags, sono_error *err);
void sono_event_destroy(sono_event e);
sono_status sono_event_record(sono_event e, sono_stream s, sono_error *err);
sono_status sono_event_finish(sono_event e, sono_error *err);
sono_status sono_event_elapsed(double *out_s, sono_event from, sono_event to, sono_error *err);

/* NVTX ranges, for NVIDIA's profilers; they cost nothing without one. */
void sono_range_push(const char *name);
void sono_range_pop(void);

/* Turns a cudaError_t into a status; `what` names the call or kernel. */
sono_status sono_gpu_check(int cuda_error, const char *what, sono_error *err);

/* Returns from the calling function, whose error argument is `err`, if a CUDA call fails. */
#define SONO_CUDA(call) SONO_TRY(sono_gpu_check(call, #call, err))

SONO_END_C

#endif
