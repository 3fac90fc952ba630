/* Starting a thread inside another program's process. */
#ifndef SONO_BASE_OS_SPAWN_H
#define SONO_BASE_OS_SPAWN_H

#include <pthread.h>
#include <signal.h>

#include "base/error.h"

/* The thread takes no signal but those of its own faults. The rest are the host's to handle, on
 * threads of its choice, and would cut ZeroMQ's and CivetWeb's calls short. */
sono_status sono_spawn(pthread_t *out, void *(*run)(void *), void *context, sono_error *err);

/* Gives the calling thread that mask, for a library's threads to inherit. */
void sono_block_signals(sigset_t *before);

#endif
