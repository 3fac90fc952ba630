/* One set of worker threads, shared by every stage of a graph. */
#ifndef SONO_BASE_THREADS_H
#define SONO_BASE_THREADS_H

#include "base/error.h"

SONO_BEGIN_C

typedef struct sono_threads sono_threads;

/* `worker` is below sono_threads_count and differs between calls of one loop that overlap. */
typedef void sono_loop_body(void *context, size_t item, size_t worker);

/* n_threads counts the caller; 0 means one for each core that the process may use. */
sono_status sono_threads_create(sono_threads **out, size_t n_threads, sono_error *err);
void sono_threads_destroy(sono_threads **threads);

/* NULL stands for the calling thread alone, here and below. */
size_t sono_threads_count(const sono_threads *threads);

/* Runs body for each item, handed out in rising order, and returns when all are done. The caller
 * takes part, and item 0 is always its own. Several threads may run loops at once. */
void sono_threads_for(sono_threads *threads, size_t n_items, sono_loop_body *body, void *context);

/* memcpy on all the threads: one alone is several times slower than PCIe. */
void sono_threads_copy(sono_threads *threads, void *to, const void *from, size_t bytes);

SONO_END_C

#endif
