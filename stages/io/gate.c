#include "stages/io/gate.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zmq.h>

#include "base/os/socket.h"
#include "base/os/spawn.h"

enum { MAX_DESCRIPTORS = 1 << 20, MAX_REPORTED_USERS = 8 };
enum { UNUSED, UNCHECKED, CHECKING, ADMITTED };

struct sono_gate {
    sono_gate_options options;
    void *monitor, *zap;
    int stop_fd;
    pthread_t thread;
    bool has_thread;

    uint64_t n_approved;
    sono_user reported[MAX_REPORTED_USERS];
    size_t n_reported;
    int n_descriptors;               /* No connection has had this descriptor or a higher one. */
    uint8_t states[MAX_DESCRIPTORS]; /* Only the pages that are used take memory. */
};

static void announce(const sono_gate *g, sono_peer_event event)
{
    event.n_approved = g->n_approved;
    if (g->options.events)
        zmq_send(g->options.events, &event, sizeof event, ZMQ_DONTWAIT);
}

/* An event's first part is 16 bits of kind and 32 of descriptor, and its second is the endpoint. */
static void read_monitor(sono_gate *g)
{
    uint16_t kind;
    int32_t fd;
    char part[sizeof kind + sizeof fd];
    while (zmq_recv(g->monitor, part, sizeof part, ZMQ_DONTWAIT) >= 0) {
        zmq_recv(g->monitor, NULL, 0, 0);
        memcpy(&kind, part, sizeof kind);
        memcpy(&fd, part + sizeof kind, sizeof fd);
        if (fd < 0 || fd >= MAX_DESCRIPTORS) {
            if (kind == ZMQ_EVENT_ACCEPTED)
                sono_socket_cut_off(fd);
            continue;
        }
        if (g->states[fd] == ADMITTED)
            announce(g, (sono_peer_event){.has_left = true, .fd = fd});
        g->states[fd] = kind == ZMQ_EVENT_ACCEPTED ? UNCHECKED : UNUSED;
        g->n_descriptors = SONO_MAX(g->n_descriptors, fd + 1);
    }
}

/* A refused peer tries again ten times a second. */
static void report_once(sono_gate *g, const sono_peer *peer)
{
    for (size_t i = 0; i < g->n_reported; i++)
        if (g->reported[i] == peer->user)
            return;
    if (g->n_reported == MAX_REPORTED_USERS)
        return;
    g->reported[g->n_reported++] = peer->user;
    g->options.on_refusal(g->options.owner, peer);
}

/* `held` is a descriptor of the connection that ZeroMQ knows as fd. */
static void admit_or_refuse(sono_gate *g, int fd, int held)
{
    sono_peer peer = sono_peer_identify(held);
    if (!peer.is_local || sono_users_allow(&g->options.users, peer.user)) {
        sono_peer_event event = {.fd = fd, .socket_id = sono_socket_id(held)};
        memcpy(event.name, peer.name, sizeof event.name);
        g->states[fd] = ADMITTED;
        announce(g, event);
        return;
    }
    /* A peer that left before its handshake, as a test of the port does, sent no message. */
    bool was_only_a_probe = peer.user == SONO_UNKNOWN_USER && sono_socket_has_hung_up(held);
    g->states[fd] = UNUSED;
    sono_socket_cut_off(held);
    if (!was_only_a_probe)
        report_once(g, &peer);
}

/* ZeroMQ may close a connection at any time, and its descriptor may then become any other file. It
 * tells the monitor first, so a duplicate is of the connection if no such news has come by then. */
static void check_connections(sono_gate *g)
{
    read_monitor(g);
    for (int fd = 0; fd < g->n_descriptors; fd++)
        while (g->states[fd] == UNCHECKED) {
            g->states[fd] = CHECKING;
            int duplicate = sono_socket_duplicate(fd);
            read_monitor(g);
            if (g->states[fd] == CHECKING)
                admit_or_refuse(g, fd, duplicate < 0 ? fd : duplicate);
            if (duplicate >= 0)
                sono_socket_close(duplicate);
        }
}

/* False if no request waits. Nothing in one is of use. */
static bool take_request(const sono_gate *g)
{
    int has_more = 0;
    do {
        if (zmq_recv(g->zap, NULL, 0, ZMQ_DONTWAIT) < 0)
            return false;
        zmq_getsockopt(g->zap, ZMQ_RCVMORE, &has_more, &(size_t){sizeof has_more});
    } while (has_more);
    return true;
}

/* The version, the request's id (always 1), the status and its text, the user's id, metadata. */
static void approve(sono_gate *g)
{
    char serial[24];
    snprintf(serial, sizeof serial, "%" PRIu64, ++g->n_approved);
    const char *const parts[] = {"1.0", "1", "200", "", serial, ""};
    for (size_t i = 0; i < SONO_COUNT(parts); i++)
        zmq_send(g->zap, parts[i], strlen(parts[i]), i + 1 < SONO_COUNT(parts) ? ZMQ_SNDMORE : 0);
}

static void *serve(void *context)
{
    sono_gate *g = context;
    zmq_pollitem_t items[] = {{.fd = g->stop_fd, .events = ZMQ_POLLIN},
                              {.socket = g->monitor, .events = ZMQ_POLLIN},
                              {.socket = g->zap, .events = ZMQ_POLLIN}};
    while (!items[0].revents) {
        /* The monitor hears of a connection before its request is made, so the order matters. */
        bool has_request = take_request(g);
        check_connections(g);
        if (has_request)
            approve(g);
        zmq_poll(items, SONO_COUNT(items), -1);
    }
    return NULL;
}

static bool open_sockets(sono_gate *g)
{
    static const char domain[] = "sonopipe", address[] = "inproc://connections";
    /* With a limit, unread events would block ZeroMQ's own thread. */
    const int zero = 0, events = ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED;
    void *socket = g->options.socket;
    return (g->stop_fd = sono_socket_open_wakeup()) >= 0 &&
           (g->zap = zmq_socket(g->options.context, ZMQ_REP)) &&
           (g->monitor = zmq_socket(g->options.context, ZMQ_PAIR)) &&
           zmq_setsockopt(g->zap, ZMQ_LINGER, &zero, sizeof zero) == 0 &&
           zmq_setsockopt(g->monitor, ZMQ_RCVHWM, &zero, sizeof zero) == 0 &&
           zmq_setsockopt(socket, ZMQ_ZAP_DOMAIN, domain, strlen(domain)) == 0 &&
           zmq_bind(g->zap, "inproc://zeromq.zap.01") == 0 &&
           zmq_socket_monitor(socket, address, events) == 0 &&
           zmq_connect(g->monitor, address) == 0;
}

sono_status sono_gate_create(sono_gate **out, const sono_gate_options *options, sono_error *err)
{
    sono_gate *g = *out = calloc(1, sizeof *g);
    if (!g)
        return sono_fail_memory(err);
    g->options = *options;
    sono_signal_mask before;
    sono_block_signals(&before);
    int cause = open_sockets(g) ? 0 : errno;
    sono_restore_signals(&before);
    if (cause)
        return sono_fail(err, SONO_ERR_IO, "endpoint", "%s", zmq_strerror(cause));
    SONO_TRY(sono_spawn(&g->thread, serve, g, err));
    g->has_thread = true;
    return SONO_OK;
}

void sono_gate_destroy(sono_gate **gate)
{
    sono_gate *g = *gate;
    if (!g)
        return;
    if (g->has_thread) {
        sono_socket_wake(g->stop_fd);
        pthread_join(g->thread, NULL);
    }
    /* An event that had no reader would block ZeroMQ's own thread. */
    zmq_socket_monitor(g->options.socket, NULL, 0);
    zmq_close(g->options.socket);
    if (g->monitor)
        zmq_close(g->monitor);
    if (g->zap)
        zmq_close(g->zap);
    if (g->stop_fd >= 0)
        sono_socket_close(g->stop_fd);
    free(g);
    *gate = NULL;
}
