/* A ZeroMQ socket that a stage binds to its `endpoint`. It takes one thread at a time, and passes
 * between them only by a lock, or by a thread's start or end. */
#ifndef SONO_STAGES_IO_LISTENER_H
#define SONO_STAGES_IO_LISTENER_H

#include <zmq.h>

#include "pipeline/stage.h"
#include "stages/io/gate.h"

/* The row of a stage's key `allow_users`, for sono_listener_allow. */
#define SONO_ALLOW_USERS_OPTION(owner)                                                             \
    SONO_OPTION(owner, allow_users),                                                               \
        .help = "other users of this machine who may connect, as \"ana,ben\", or \"*\" for all\n"  \
                "Give up to 32 names or numbers. Root counts as another user. An ipc file's mode " \
                "then goes from 0600 to 0666, and its folder must be open to them too. A ring "    \
                "cannot be shared."

typedef struct {
    char address[PATH_MAX + 8]; /* as ZeroMQ takes it */
    void *context, *socket;
    bool owns_file;

    sono_users users;
    const char *users_key;
    sono_gate *gate;
    void *event_sender, *event_receiver;

    /* A refused peer draws a warning from the stage, or without one through `warn`. */
    sono_stage *stage;
    void (*warn)(void *context, const char *message);
} sono_listener;

/* Checks a tcp:// or ipc:// endpoint; `others` adds to the forms that an error offers. */
sono_status sono_listener_configure(sono_listener *l, sono_stage *stage, const char *endpoint,
                                    const char *others, sono_error *err);

/* By ipc and on loopback, only the process's own user may connect, and those whom this lists (see
 * sono_users_parse). NULL lists nobody. Errors and warnings name the key. */
sono_status sono_listener_allow(sono_listener *l, const char *users, const char *key,
                                sono_error *err);

/* Options are set between open and bind. A peer that sends a part of more than max_part_bytes is
 * cut off before it is held in memory. ZeroMQ has no limit on a message's number of parts, and its
 * high-water marks count whole messages, for each peer. */
sono_status sono_listener_open(sono_listener *l, int type, size_t max_part_bytes, sono_error *err);
sono_status sono_listener_set(sono_listener *l, int option, int value, sono_error *err);
sono_status sono_listener_bind(sono_listener *l, sono_error *err);

/* Between open and bind, in place of a monitor. The socket that it returns gets a one-part message,
 * a sono_peer_event, when an admitted peer comes or goes. An arrival is there before the peer's
 * first message is. The listener closes it. NULL on failure, for sono_listener_fail. */
void *sono_listener_watch(sono_listener *l);

/* Takes the whole of a message, and gives how many parts it had; 0 if none came. Those that there
 * is no room for replace the last. */
size_t sono_listener_receive(const sono_listener *l, zmq_msg_t *parts, size_t capacity);

/* Fails with the cause of the ZeroMQ call that just failed. */
sono_status sono_listener_fail(const sono_listener *l, sono_error *err);

/* At any time, and again. ZeroMQ has let go of every message when it returns. */
void sono_listener_close(sono_listener *l);

#endif
