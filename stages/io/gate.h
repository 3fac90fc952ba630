/* Keeps other users from a bound ZeroMQ socket.
 *
 * ZeroMQ passes no message to or from a peer until their handshake is over, and it ends no
 * handshake until its ZAP handler approves. A ZAP request does not say which connection it is for.
 * So the gate learns of each connection from the socket's monitor, shuts down every one whose user
 * is not allowed, and only then approves the request. */
#ifndef SONO_STAGES_IO_GATE_H
#define SONO_STAGES_IO_GATE_H

#include "base/os/peer.h"

typedef struct sono_gate sono_gate;

/* An admitted peer has come or gone. */
typedef struct {
    bool has_left;
    int fd;                          /* as ZMQ_SRCFD gives it for the peer's messages */
    uint64_t socket_id;              /* It tells the connection from a later one with that fd. */
    char name[SONO_PEER_NAME_BYTES]; /* empty when it has left */
    uint64_t n_approved; /* Handshakes so far. The peer's "User-Id" lies between its two counts. */
} sono_peer_event;

typedef struct {
    void *context, *socket; /* The context has one I/O thread, and no other gate. */
    void *events;           /* NULL, or a socket on which the gate sends each sono_peer_event */
    sono_users users;
    /* Called on the gate's thread, once for each of the first few users that it refuses. */
    void (*on_refusal)(void *owner, const sono_peer *peer);
    void *owner;
} sono_gate_options;

/* Call it before the socket is bound. It takes the socket's one monitor. Each message then has the
 * property "User-Id", a number that no other connection has. The caller destroys *out, after a
 * failure too. */
sono_status sono_gate_create(sono_gate **out, const sono_gate_options *options, sono_error *err);

/* Closes the socket as well: without its ZAP handler it would let everyone in. */
void sono_gate_destroy(sono_gate **gate);

#endif
