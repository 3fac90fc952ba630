/* The producer's end of a tcp:// or ipc:// stream. Messages point into its slots, so the slots
 * bound its queue and nothing is copied. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "producer/link.h"
#include "producer/monitor.h"

enum { QUEUE_BYTES = 64 << 20, LEAST_SLOTS = 3, MOST_SLOTS = 256 };

typedef struct {
    atomic_size_t n_messages; /* that ZeroMQ has yet to let go */
    sono_shared_event *room;
} slot_use;

typedef struct {
    void *socket, *monitor;
} connection;

typedef struct {
    sono_shared_event room;
    void *context;
    connection stream;
    char *memory;
    size_t n_slots;
    slot_use uses[MOST_SLOTS];
    bool sent_any, sent_end;
} socket_link;

static sono_producer_status fail_zmq(sono_producer *p)
{
    return sono_producer_fail(p, SONO_PRODUCER_ERROR, "%s", zmq_strerror(errno));
}

static bool set_option(void *socket, int option, int value)
{
    return zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

/* The caller disconnects, after a failure too. */
static bool connect_new(connection *c, const sono_producer *p, const char *monitor_address,
                        int events)
{
    void *context = ((const socket_link *)p->state)->context;
    c->socket = zmq_socket(context, ZMQ_PUSH);
    c->monitor = c->socket ? sono_monitor_open(context, c->socket, monitor_address, events) : NULL;
    /* With these, the socket takes a message exactly when it is connected. */
    return c->monitor && set_option(c->socket, ZMQ_IMMEDIATE, 1) &&
           set_option(c->socket, ZMQ_SNDHWM, 0) && set_option(c->socket, ZMQ_LINGER, 0) &&
           set_option(c->socket, ZMQ_IPV6, strchr(p->endpoint, '[') != NULL) &&
           SONO_RETRY_INTERRUPTED(zmq_connect(c->socket, p->endpoint)) == 0;
}

static void disconnect(const connection *c)
{
    sono_monitor_close(c->monitor, c->socket);
    if (c->socket)
        zmq_close(c->socket);
}

static sono_producer_status create(sono_producer *p)
{
    socket_link *s = p->state;
    s->n_slots =
        SONO_MIN(SONO_MAX(QUEUE_BYTES / p->frame_bytes, (size_t)LEAST_SLOTS), (size_t)MOST_SLOTS);
    s->memory = calloc(s->n_slots, p->frame_bytes);
    if (!s->memory)
        return sono_producer_fail(p, SONO_PRODUCER_ERROR, "out of memory");
    for (size_t i = 0; i < s->n_slots; i++)
        s->uses[i].room = &s->room;
    s->context = zmq_ctx_new();
    return s->context && connect_new(&s->stream, p, "inproc://stream", ZMQ_EVENT_DISCONNECTED)
               ? SONO_PRODUCER_OK
               : fail_zmq(p);
}

static bool becomes(void *socket, short event, double wait_s)
{
    zmq_pollitem_t item = {.socket = socket, .events = event};
    return zmq_poll(&item, 1, (long)ceil(1e3 * wait_s)) == 1;
}

static sono_producer_status connect_socket(sono_producer *p, double wait_s)
{
    socket_link *s = p->state;
    if (!becomes(s->stream.socket, ZMQ_POLLOUT, wait_s)) {
        /* Connections that came to nothing, as to a run that was ending. */
        while (zmq_recv(s->stream.monitor, NULL, 0, ZMQ_DONTWAIT) >= 0 || errno == EINTR)
            continue;
        return SONO_PRODUCER_TIMEOUT;
    }
    p->slots = s->memory;
    p->n_slots = s->n_slots;
    p->room = &s->room;
    p->takes_fields = true;
    return SONO_PRODUCER_OK;
}

static bool is_closed(sono_producer *p)
{
    return becomes(((socket_link *)p->state)->stream.monitor, ZMQ_POLLIN, 0);
}

static bool is_free(const sono_producer *p, size_t slot)
{
    return ((const socket_link *)p->state)->uses[slot].n_messages == 0;
}

static void let_go(void *data, void *hint)
{
    slot_use *use = hint;
    (void)data;
    if (--use->n_messages == 0)
        sono_shared_event_signal(use->room);
}

static size_t write_header(char *text, size_t size, const sono_producer *p, size_t n_transmits)
{
    size_t at = (size_t)snprintf(text, size, "{\"sequence\": %" PRIu64, p->sequence);
    if (p->n_published || n_transmits < p->options.n_transmits)
        at += (size_t)snprintf(text + at, size - at, ", \"transmit\": %zu", p->n_published);
    char number[SONO_NUMBER_TEXT];
    if (!isnan(p->timestamp_s))
        at += (size_t)snprintf(text + at, size - at, ", \"timestamp_s\": %s",
                               sono_producer_print_number(number, p->timestamp_s));
    if (*p->fields && !p->n_published)
        at += (size_t)snprintf(text + at, size - at, ", \"field_values\": {%s}", p->fields);
    char shape[SONO_FRAME_TYPE_TEXT];
    if (*p->frame_type.dtype)
        at += (size_t)snprintf(text + at, size - at, ", \"dtype\": \"%s\"", p->frame_type.dtype);
    if (p->frame_type.rank)
        at += (size_t)snprintf(text + at, size - at, ", \"shape\": %s",
                               sono_frame_shape_text(shape, &p->frame_type));
    if (!((const socket_link *)p->state)->sent_any)
        at += (size_t)snprintf(text + at, size - at, ", \"hang_up_if_refused\": true");
    return at + (size_t)snprintf(text + at, size - at, "}");
}

/* ZeroMQ gives up on a call that a signal interrupts, even on one that does not wait. */
static bool send_part(void *socket, zmq_msg_t *part, int flags)
{
    while (zmq_msg_send(part, socket, flags | ZMQ_DONTWAIT) < 0)
        if (errno != EINTR) {
            zmq_msg_close(part);
            return false;
        }
    return true;
}

static bool send_text(void *socket, const char *text, size_t length, int flags)
{
    zmq_msg_t part;
    if (zmq_msg_init_size(&part, length) != 0)
        return false;
    memcpy(zmq_msg_data(&part), text, length);
    return send_part(socket, &part, flags);
}

static sono_producer_status publish(sono_producer *p, size_t n_transmits)
{
    socket_link *s = p->state;
    size_t transmit_bytes = p->options.transmit_bytes;
    char header[384 + SONO_FIELD_TEXT_BYTES], *frame = sono_producer_slot(p, p->slot);
    zmq_msg_t samples;
    if (zmq_msg_init_data(&samples, frame + p->n_published * transmit_bytes,
                          (n_transmits - p->n_published) * transmit_bytes, let_go,
                          &s->uses[p->slot]) != 0)
        return fail_zmq(p);
    s->uses[p->slot].n_messages++;
    size_t length = write_header(header, sizeof header, p, n_transmits);
    s->sent_any = true;
    if (!send_text(s->stream.socket, header, length, ZMQ_SNDMORE))
        zmq_msg_close(&samples);
    else if (send_part(s->stream.socket, &samples, 0))
        return SONO_PRODUCER_OK;
    return errno == EAGAIN ? sono_producer_fail_closed(p) : fail_zmq(p);
}

/* Whether a new connection gets through its handshake. */
static bool is_still_listening(const sono_producer *p)
{
    const double longest_s = 2;
    const int outcomes = ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_CLOSED | ZMQ_EVENT_DISCONNECTED;
    connection probe;
    uint16_t outcome = 0;
    if (connect_new(&probe, p, "inproc://probe", outcomes) &&
        becomes(probe.monitor, ZMQ_POLLIN, longest_s))
        zmq_recv(probe.monitor, &outcome, sizeof outcome, ZMQ_DONTWAIT);
    disconnect(&probe);
    return outcome == ZMQ_EVENT_HANDSHAKE_SUCCEEDED;
}

/* ZeroMQ can lose what a slow peer has not yet read when a socket closes, so only the pipeline's
 * hanging up shows that it has had everything. */
static sono_producer_status end(sono_producer *p, double wait_s)
{
    socket_link *s = p->state;
    if (!s->sent_end && !is_closed(p)) {
        char text[64] = "{\"end\": true}";
        if (p->skipped_last)
            snprintf(text, sizeof text, "{\"end\": true, \"sequence\": %" PRIu64 "}",
                     p->next_sequence);
        s->sent_end = send_text(s->stream.socket, text, strlen(text), 0);
    }
    if (!becomes(s->stream.monitor, ZMQ_POLLIN, wait_s))
        return SONO_PRODUCER_TIMEOUT;
    /* A pipeline that has had the end stops listening. One that can be reached again has hung up on
     * this producer alone. */
    return is_still_listening(p) ? sono_producer_fail_closed(p) : SONO_PRODUCER_OK;
}

static void destroy(sono_producer *p)
{
    socket_link *s = p->state;
    disconnect(&s->stream);
    while (s->context && zmq_ctx_term(s->context) != 0 && errno == EINTR)
        continue;
    free(s->memory);
}

const sono_link sono_socket_link = {
    .state_bytes = sizeof(socket_link),
    .create = create,
    .connect = connect_socket,
    .is_closed = is_closed,
    .is_free = is_free,
    .publish = publish,
    .end = end,
    .destroy = destroy,
};
