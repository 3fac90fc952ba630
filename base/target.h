/* Where a kernel runs. */
#ifndef SONO_BASE_TARGET_H
#define SONO_BASE_TARGET_H

#include "base/gpu.h"
#include "base/threads.h"

SONO_BEGIN_C

/* Each CPU level includes the ones before it. */
typedef enum {
    SONO_UNIT_PORTABLE,
    SONO_UNIT_AVX2,   /* x86-64-v3 */
    SONO_UNIT_AVX512, /* x86-64-v4 */
    SONO_UNIT_CUDA,
} sono_unit;

typedef struct {
    sono_unit unit;
    sono_threads *threads;
    sono_gpu gpu;      /* SONO_UNIT_CUDA: the calling thread's device */
    char warning[320]; /* Empty, unless `auto` met a GPU or a driver that it cannot use */
} sono_target;

extern const char *const sono_unit_names[]; /* NULL-terminated */

/* The best level that this processor runs. */
sono_unit sono_cpu_unit(void);

/* `device` is auto, cpu, cpu:LEVEL, cuda or cuda:N; n_threads 0 means one for each core. */
sono_status sono_target_create(sono_target *out, const char *device, size_t n_threads,
                               sono_error *err);
void sono_target_destroy(sono_target *target);

/* "cpu" or "cuda:0"; and for people, "cpu (avx2, 8 threads)". Each returns text. */
char *sono_target_name(char *text, size_t size, const sono_target *target);
char *sono_target_text(char *text, size_t size, const sono_target *target);

/* The free bytes of the memory that the target computes in. */
size_t sono_target_free_bytes(const sono_target *target);

/* Zeroes memory in the target's space; on a GPU, queued on the stream. */
sono_status sono_target_clear(const sono_target *target, void *memory, size_t bytes,
                              sono_stream stream, sono_error *err);

/* Copies within that space, likewise. */
sono_status sono_target_copy(const sono_target *target, void *to, const void *from, size_t bytes,
                             sono_stream stream, sono_error *err);

static inline bool sono_target_is_gpu(const sono_target *t) { return t->unit == SONO_UNIT_CUDA; }

static inline sono_space sono_target_space(const sono_target *t)
{
    return sono_target_is_gpu(t) ? SONO_DEVICE : SONO_HOST;
}

/* Whether code written for `unit` runs on the target. */
static inline bool sono_target_runs(const sono_target *t, sono_unit unit)
{
    return sono_target_is_gpu(t) ? unit == SONO_UNIT_CUDA : unit <= t->unit;
}

SONO_END_C

#endif
