/* Starting a thread inside another program's process. */
#ifndef SONO_BASE_OS_SPAWN_H
#define SONO_BASE_OS_SPAWN_H

#include <pthread.h>

#include "base/error.h"

/* The thread takes no signal but those of its own faults. The rest are the host's to handle, on
 * threads of its choice, and would cut ZeroMQ's and CivetWeb's calls short. */
sono_status sono_spawn(pthread_t *out, void *(*run)(void *), void *context, sono_error *err);

typedef struct {
    uint64_t bits[16];
} sono_signal_mask;

/* Between these two, the calling thread blocks the same signals, so any threads that a library
 * starts meanwhile block them too. */
void sono_block_signals(sono_signal_mask *before);
void sono_restore_signals(const sono_signal_mask *before);

/* Lets any other thread that is ready have this one's core. */
void sono_yield(void);

#endif
