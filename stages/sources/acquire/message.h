/* A message to acquire's socket, and lists of them. */
#ifndef SONO_STAGES_SOURCES_ACQUIRE_MESSAGE_H
#define SONO_STAGES_SOURCES_ACQUIRE_MESSAGE_H

#include "producer/frame_type.h"
#include "stages/io/listener.h"

typedef enum {
    SONO_MESSAGE_SAMPLES,
    SONO_MESSAGE_END,
    SONO_MESSAGE_BAD,
    SONO_MESSAGE_DISCONNECT, /* The producer left, or was cut off. */
} sono_message_kind;

typedef struct sono_message {
    struct sono_message *next;
    sono_message_kind kind;
    uint64_t sequence; /* An end has the next sequence number, or 0. */
    double timestamp_s;
    sono_clock clock;
    char *header;          /* its text, if it has "field_values"; otherwise NULL */
    size_t first_transmit; /* SIZE_MAX for a whole frame */
    sono_frame_type type;  /* as far as the header states it */
    bool wants_hang_up;    /* if its sender is refused */
    bool completes_frame;  /* The inbox sets this, to count its frames. */
    uint64_t connection;   /* a number that no other connection has */
    int fd;                /* ZeroMQ's descriptor of that connection */
    zmq_msg_t samples;
    char cause[160]; /* of a bad one */
} sono_message;

/* NULL if memory ran out. */
sono_message *sono_message_create(sono_message_kind kind);
void sono_message_destroy(sono_message *m);

/* Sets *out to the next message, or to NULL if none waits. One that breaks the wire format comes
 * as SONO_MESSAGE_BAD. It fails only if memory ran out, and the message is then lost. */
sono_status sono_message_receive(sono_message **out, const sono_listener *listener,
                                 sono_error *err);

/* About what it took on the wire. */
size_t sono_message_bytes(const sono_message *m);

/* A queue, which is empty when it is zeroed. */
typedef struct {
    sono_message *first, *last;
} sono_messages;

void sono_messages_append(sono_messages *list, sono_message *m);

/* NULL if the list is empty. */
sono_message *sono_messages_take(sono_messages *list);

#endif
