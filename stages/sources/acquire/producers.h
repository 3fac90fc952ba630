/* Lets one connection at a time feed acquire's socket.
 *
 * ZeroMQ interleaves the messages of all its peers. The first peer to send samples is the producer
 * until it leaves. The messages of another are set aside for a moment, because a restarted
 * producer's first messages can overtake the last ones of the connection that it replaces. If the
 * producer leaves within that moment the newcomer takes over, and otherwise it is refused for as
 * long as it stays connected. */
#ifndef SONO_STAGES_SOURCES_ACQUIRE_PRODUCERS_H
#define SONO_STAGES_SOURCES_ACQUIRE_PRODUCERS_H

#include "stages/sources/acquire/message.h"

/* The caller fills the first five and zeroes the rest. One thread uses it. */
typedef struct {
    const sono_listener *listener;
    void *events;            /* from sono_listener_watch */
    size_t most_aside_bytes; /* the most that a connection can still have on its way */
    void (*on_refusal)(void *context, const char *refused, const char *feeding);
    void *context;

    struct sono_connection *connections, *feeding;
    uint64_t n_fed; /* It rises with each message of the producer, and when that leaves. */
    size_t aside_bytes;
    double clock_s; /* the time spent at the socket, which a full backlog does not add to */
    sono_messages accepted;
} sono_producers;

/* Sets *out to the stream's next message, or to NULL if there is none yet. Sets *is_idle if the
 * socket was empty, and then waits up to wait_s for that to change. It fails only if memory ran
 * out, and may be called again. */
sono_status sono_producers_receive(sono_message **out, bool *is_idle, sono_producers *p,
                                   double wait_s, sono_error *err);

/* Tells the sender of this end that its frames were refused, by hanging up while the socket still
 * listens. Returns once it has found that out, or has had time to. */
void sono_producers_dismiss(sono_producers *p, const sono_message *end);

/* Refuses those that are still waiting for their turn, and frees everything. */
void sono_producers_close(sono_producers *p);

#endif
