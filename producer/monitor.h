/* A ZeroMQ socket's news of its connections. */
#ifndef SONO_PRODUCER_MONITOR_H
#define SONO_PRODUCER_MONITOR_H

#include <zmq.h>

#include "base/os/process.h"

/* A socket that gets a two-part message for each of these events, through an inproc:// address that
 * is not in use. NULL on failure. */
static inline void *sono_monitor_open(void *context, void *socket, const char *address, int events)
{
    /* With a limit, unread news would block ZeroMQ's own thread. */
    const int no_limit = 0;
    void *monitor = zmq_socket(context, ZMQ_PAIR);
    if (!monitor || (zmq_setsockopt(monitor, ZMQ_RCVHWM, &no_limit, sizeof no_limit) == 0 &&
                     SONO_RETRY_INTERRUPTED(zmq_socket_monitor(socket, address, events)) == 0 &&
                     SONO_RETRY_INTERRUPTED(zmq_connect(monitor, address)) == 0))
        return monitor;
    zmq_close(monitor);
    return NULL;
}

/* So would news that has no reader, so this comes before the socket is closed. */
static inline void sono_monitor_close(void *monitor, void *socket)
{
    if (socket)
        zmq_socket_monitor(socket, NULL, 0);
    if (monitor)
        zmq_close(monitor);
}

#endif
