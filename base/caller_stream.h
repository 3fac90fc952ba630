/* Work on a stream that belongs to the host program. */
#ifndef SONO_BASE_CALLER_STREAM_H
#define SONO_BASE_CALLER_STREAM_H

#include "base/target.h"

/* Refuses a stream that is being captured into a CUDA graph. */
sono_status sono_stream_check_live(sono_stream stream, sono_error *err);

/* Calls the function on the host once the stream reaches it; on a CPU, at once. It must not use the
 * GPU. */
sono_status sono_queue_on_host(void (*function)(void *context), void *context,
                               const sono_target *target, sono_stream stream, sono_error *err);

#endif
