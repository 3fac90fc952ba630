/* acquire's PULL socket, and the messages that wait behind it. ZeroMQ bounds a queue in messages,
 * which may be one transmit or a whole frame, so a thread moves them into one bounded in bytes. */
#ifndef SONO_STAGES_SOURCES_ACQUIRE_INBOX_H
#define SONO_STAGES_SOURCES_ACQUIRE_INBOX_H

#include "stages/sources/acquire/acquire.h"
#include "stages/sources/acquire/message.h"

typedef struct sono_inbox sono_inbox;

/* A peer that sends more than this in one part is cut off. */
size_t sono_inbox_part_limit(size_t frame_bytes);

/* The most that it and ZeroMQ hold, with one producer. */
size_t sono_inbox_bytes(size_t frame_bytes, size_t backlog_bytes);

/* Opens and binds the listener, and closes it as soon as it takes no more messages. The caller
 * destroys *out, after a failure too. */
sono_status sono_inbox_create(sono_inbox **out, sono_listener *listener, sono_acquire *owner,
                              sono_error *err);
void sono_inbox_destroy(sono_inbox **inbox);

/* Has it take what has already reached this machine, beyond its bound if need be, and then no more.
 * Any thread may call these two. */
void sono_inbox_stop(sono_inbox *inbox);
sono_backlog sono_inbox_backlog(sono_inbox *inbox);

/* Hangs up at once, and discards the messages. */
void sono_inbox_close(sono_inbox *inbox);

/* The oldest message, for the caller to destroy, or NULL if none comes within wait_s. Sets *is_over
 * if it gives NULL and none will ever come. */
sono_message *sono_inbox_take(sono_inbox *inbox, bool *is_over, double wait_s);

#endif
