#include "stages/sources/acquire/producers.h"

#include <stdlib.h>

#include "base/os/clock.h"
#include "base/os/socket.h"

/* A program that closes one socket and opens another may have both connected for about this long.
 */
static const double overlap_s = 0.3;

typedef struct sono_connection {
    struct sono_connection *next;
    sono_peer_event arrival;
    uint64_t last_number; /* Its messages bear a number above the arrival's, and up to this. */
    uint64_t number;      /* That number, once a message has come. */
    bool has_left, is_refused, wants_hang_up;

    sono_messages aside;
    double aside_since_s;
    uint64_t n_fed_before; /* at its last message */
} connection;

/* A descriptor of the connection for the caller to close, or -1 if ZeroMQ has closed its own. */
static int duplicate(const connection *c)
{
    int fd = sono_socket_duplicate(c->arrival.fd);
    if (fd < 0 || (c->arrival.socket_id && sono_socket_id(fd) == c->arrival.socket_id))
        return fd;
    sono_socket_close(fd);
    return -1;
}

/* The kernel knows this before ZeroMQ has read the connection's last messages. */
static bool is_leaving(const connection *c)
{
    int fd = c->has_left ? -1 : duplicate(c);
    if (fd < 0)
        return true;
    bool has_hung_up = sono_socket_has_hung_up(fd);
    sono_socket_close(fd);
    return has_hung_up;
}

/* Only for a peer that asks. Any other would connect again by itself, as a newcomer. */
static void hang_up_if_wanted(const connection *c)
{
    int fd = c->wants_hang_up ? duplicate(c) : -1;
    if (fd < 0)
        return;
    sono_socket_hang_up(fd);
    sono_socket_close(fd);
}

static sono_message *take_aside(sono_producers *p, connection *c)
{
    sono_message *m = sono_messages_take(&c->aside);
    p->aside_bytes -= m ? sono_message_bytes(m) : 0;
    return m;
}

static void refuse(sono_producers *p, connection *c)
{
    c->is_refused = true;
    while (c->aside.first)
        sono_message_destroy(take_aside(p, c));
    p->on_refusal(p->context, c->arrival.name, p->feeding->arrival.name);
    hang_up_if_wanted(c);
}

static connection *find(const sono_producers *p, int fd, uint64_t number)
{
    for (connection *c = p->connections; c; c = c->next)
        if (c->arrival.fd == fd && c->arrival.n_approved < number && number <= c->last_number)
            return c;
    return NULL;
}

static sono_status read_events(sono_producers *p, sono_error *err)
{
    for (sono_peer_event event; zmq_recv(p->events, &event, sizeof event, ZMQ_DONTWAIT) > 0;) {
        connection *c = event.has_left ? find(p, event.fd, UINT64_MAX) : calloc(1, sizeof *c);
        if (!event.has_left && !c)
            return sono_fail_memory(err);
        if (!event.has_left) {
            *c = (connection){.next = p->connections, .arrival = event, .last_number = UINT64_MAX};
            p->connections = c;
        } else if (c) {
            c->has_left = true;
            c->last_number = event.n_approved;
            p->n_fed += c == p->feeding;
            /* This makes ZeroMQ take note of the connection's last messages. */
            zmq_getsockopt(p->listener->socket, ZMQ_EVENTS, &(int){0}, &(size_t){sizeof(int)});
        }
    }
    return SONO_OK;
}

/* Gives the stream to the newcomer that has waited longest, if there is one. */
static void hand_over(sono_producers *p)
{
    p->feeding = NULL;
    for (connection *c = p->connections; c; c = c->next)
        if (c->aside.first && (!p->feeding || c->aside_since_s <= p->feeding->aside_since_s))
            p->feeding = c;
    while (p->feeding && p->feeding->aside.first)
        sono_messages_append(&p->accepted, take_aside(p, p->feeding));
    p->n_fed++;
}

/* For a connection that has left, once all its messages have been read. One that never fed the
 * stream may have been cut off at its first message, which matters if there is no producer. */
static sono_status retire(sono_producers *p, connection *gone, sono_error *err)
{
    if (gone == p->feeding || (!p->feeding && !gone->is_refused)) {
        sono_message *m = sono_message_create(SONO_MESSAGE_DISCONNECT);
        if (!m)
            return sono_fail_memory(err);
        sono_messages_append(&p->accepted, m);
        hand_over(p);
    }
    connection **link = &p->connections;
    while (*link && *link != gone)
        link = &(*link)->next;
    *link = gone->next;
    free(gone);
    return SONO_OK;
}

static sono_status retire_all_that_left(sono_producers *p, sono_error *err)
{
    for (connection *c = p->connections; c;) {
        if (c->has_left && !c->aside.first) {
            SONO_TRY(retire(p, c, err));
            c = p->connections;
        } else {
            c = c->next;
        }
    }
    return SONO_OK;
}

/* Takes a message that is not the producer's. ZeroMQ reads its peers in turn, so once the producer
 * has left, two in a row from another connection show that it has no more. */
static sono_status take_from_other(sono_producers *p, connection *c, sono_message *m,
                                   sono_error *err)
{
    c->wants_hang_up |= m->wants_hang_up;
    if (c->is_refused) {
        sono_message_destroy(m);
        hang_up_if_wanted(c);
    } else {
        if (!c->aside.first)
            c->aside_since_s = p->clock_s;
        p->aside_bytes += sono_message_bytes(m);
        sono_messages_append(&c->aside, m);
    }
    bool is_second_in_a_row = c->n_fed_before == p->n_fed;
    c->n_fed_before = p->n_fed;
    return p->feeding && p->feeding->has_left && is_second_in_a_row ? retire(p, p->feeding, err)
                                                                    : SONO_OK;
}

/* Takes the message. */
static sono_status route(sono_producers *p, sono_message *m, sono_error *err)
{
    connection *c = find(p, m->fd, m->connection);
    sono_status status = SONO_OK;
    /* Unless it has had messages of this number, the descriptor may be a new connection's. */
    if (!c || c != p->feeding || m->connection != c->number) {
        status = read_events(p, err);
        c = find(p, m->fd, m->connection);
    }
    if (!c || status != SONO_OK) {
        sono_message_destroy(m);
        return status;
    }
    c->number = m->connection;
    if (c->is_refused || (p->feeding && c != p->feeding))
        return take_from_other(p, c, m, err);
    if (m->kind == SONO_MESSAGE_SAMPLES)
        p->feeding = c;
    p->n_fed++;
    sono_messages_append(&p->accepted, m);
    return SONO_OK;
}

static void refuse_overdue(sono_producers *p)
{
    for (connection *c = p->connections; c && p->aside_bytes; c = c->next)
        if (c->aside.first &&
            (p->clock_s > c->aside_since_s + overlap_s || p->aside_bytes > p->most_aside_bytes) &&
            !is_leaving(p->feeding))
            refuse(p, c);
}

static sono_status read_socket(bool *is_idle, sono_producers *p, double wait_s, sono_error *err)
{
    sono_message *m;
    SONO_TRY(sono_message_receive(&m, p->listener, err));
    if (!m) {
        /* A peer's last messages are in the socket before the news that it has left. */
        SONO_TRY(read_events(p, err));
        SONO_TRY(sono_message_receive(&m, p->listener, err));
    }
    if (m)
        return route(p, m, err);
    SONO_TRY(retire_all_that_left(p, err));
    *is_idle = !p->accepted.first;
    zmq_pollitem_t items[] = {{.socket = p->events, .events = ZMQ_POLLIN},
                              {.socket = p->listener->socket, .events = ZMQ_POLLIN}};
    if (*is_idle)
        zmq_poll(items, SONO_COUNT(items), (long)(1e3 * wait_s));
    return SONO_OK;
}

sono_status sono_producers_receive(sono_message **out, bool *is_idle, sono_producers *p,
                                   double wait_s, sono_error *err)
{
    sono_status status = SONO_OK;
    *is_idle = false;
    if (!p->accepted.first) {
        double begin_s = sono_now_s();
        status = read_socket(is_idle, p, wait_s, err);
        p->clock_s += sono_now_s() - begin_s;
        refuse_overdue(p);
    }
    *out = sono_messages_take(&p->accepted);
    return status;
}

/* The library finds out with a second connection, so two leave: the stream's and that one. */
void sono_producers_dismiss(sono_producers *p, const sono_message *end)
{
    const double deadline_s = sono_now_s() + 2;
    connection *c = find(p, end->fd, end->connection);
    if (!c || c->has_left)
        return;
    c->wants_hang_up = true;
    hang_up_if_wanted(c);
    zmq_pollitem_t item = {.socket = p->events, .events = ZMQ_POLLIN};
    for (int n_left = 0; n_left < 2 && sono_now_s() < deadline_s;) {
        sono_peer_event event;
        if (zmq_poll(&item, 1, 100) == 1 && zmq_recv(p->events, &event, sizeof event, 0) > 0)
            n_left += event.has_left;
    }
}

void sono_producers_close(sono_producers *p)
{
    for (connection *c = p->connections; c; c = c->next)
        if (c->aside.first)
            refuse(p, c);
    for (connection *c; (c = p->connections); free(c))
        p->connections = c->next;
    while (p->accepted.first)
        sono_message_destroy(sono_messages_take(&p->accepted));
    p->feeding = NULL;
}
