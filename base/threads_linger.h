/* Loops that are too short to wake threads for each of them. */
#ifndef SONO_BASE_THREADS_LINGER_H
#define SONO_BASE_THREADS_LINGER_H

#include "base/threads.h"

/* As sono_threads_for, but the threads that took part stay awake for a fraction of a millisecond,
 * ready for the next loop. */
void sono_threads_for_and_linger(sono_threads *threads, size_t n_items, sono_loop_body *body,
                                 void *context);

#endif
