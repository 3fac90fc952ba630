/* A tap's XPUB socket and the buffers that it sends from. It keeps its stage watched only while a
 * frame would reach somebody. */
#ifndef SONO_STAGES_SINKS_PUBLISHER_H
#define SONO_STAGES_SINKS_PUBLISHER_H

#include "stages/io/listener.h"

enum { SONO_TAP_VERSION = 1 }; /* in each message's header */

typedef struct sono_publisher sono_publisher;

typedef struct {
    sono_stage *stage;
    sono_listener *listener;
    const char *topic;
    size_t frame_bytes, n_buffers;
} sono_publisher_options;

/* How many messages of this size it keeps within max_bytes, and its least number if not. */
size_t sono_publisher_n_buffers(size_t message_bytes, size_t max_bytes);

/* Opens and binds the listener. The caller destroys *out, after a failure too, which closes it. */
sono_status sono_publisher_create(sono_publisher **out, const sono_publisher_options *options,
                                  sono_error *err);
void sono_publisher_destroy(sono_publisher **publisher);

/* Copies the frame, of no more than the options' bytes, and never waits. False if no subscriber
 * could take it. */
bool sono_publisher_send(sono_publisher *publisher, const char *header, size_t header_bytes,
                         const void *frame, size_t frame_bytes);

/* Gives what is queued a bounded time to leave. */
void sono_publisher_linger(sono_publisher *publisher);

#endif
