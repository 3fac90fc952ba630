#include "stages/io/inbox.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/spawn.h"
#include "producer/ring.h"

enum {
    MIB = 1 << 20,
    MAX_HEADER_BYTES = 4096,
    MESSAGE_OVERHEAD_BYTES = 8192, /* a small message keeps ZeroMQ's whole read buffer alive */
    MOST_MESSAGES = 1 << 15,
    POLL_MS = 50, /* how long destroying can take */
};

struct sono_inbox {
    const sono_listener *listener;
    void *monitor;
    size_t backlog_bytes, capacity;
    pthread_t thread;
    bool has_thread;
    atomic_bool closing;

    /* Guards the counts. The messages within them are the reader's, and the rest the thread's. */
    pthread_mutex_t lock;
    pthread_cond_t arrived, room;
    size_t head, n_messages, n_bytes;
    sono_message messages[];
};

/* Being cut off loses the messages that follow too, so one that is merely too long is let in, to be
 * counted and skipped. */
size_t sono_inbox_part_limit(size_t frame_bytes)
{
    return frame_bytes + SONO_MIN(SONO_MAX(frame_bytes, (size_t)MIB), (size_t)16 * MIB);
}

static size_t zmq_queue_length(size_t frame_bytes)
{
    return SONO_MAX((size_t)32 * MIB / sono_inbox_part_limit(frame_bytes), 1);
}

static size_t capacity(size_t backlog_bytes)
{
    return SONO_MIN(backlog_bytes / MESSAGE_OVERHEAD_BYTES + 2, (size_t)MOST_MESSAGES);
}

size_t sono_inbox_bytes(size_t frame_bytes, size_t backlog_bytes)
{
    /* One more is being read from the wire, and one may take the backlog over its bound. */
    return backlog_bytes + capacity(backlog_bytes) * sizeof(sono_message) +
           (zmq_queue_length(frame_bytes) + 2) * sono_inbox_part_limit(frame_bytes);
}

static sono_status read_header(sono_message *m, const cJSON *header, size_t n_parts,
                               sono_error *err)
{
    if (!cJSON_IsObject(header))
        return sono_json_mismatch(err, "header", "an object", header);
    const cJSON *sequence = sono_json_get(header, "sequence");
    const cJSON *transmit = sono_json_get(header, "transmit");
    const cJSON *timestamp = sono_json_get(header, "timestamp_s");
    bool is_end = cJSON_IsTrue(sono_json_get(header, "end"));
    if (!sequence && !is_end)
        return sono_refuse(err, "header", "it has no \"sequence\"");
    if (n_parts != (is_end ? 1 : 2))
        return sono_refuse(err, NULL, "need %s, got %zu part%s",
                           is_end ? "an end alone" : "a header and samples", n_parts,
                           n_parts == 1 ? "" : "s");
    size_t number = 0;
    if (sequence)
        SONO_TRY(sono_json_count(&number, sequence, 0, SONO_MAX_SEQUENCE, "sequence", err));
    if (transmit)
        SONO_TRY(sono_json_count(&m->first_transmit, transmit, 0, INT32_MAX, "transmit", err));
    if (timestamp) {
        SONO_TRY(
            sono_json_number(&m->stamp.timestamp_s, timestamp, -1e300, 1e300, "timestamp_s", err));
        m->stamp.clock = SONO_CLOCK_SCANNER;
    }
    m->stamp.sequence = number;
    m->kind = is_end ? SONO_MESSAGE_END : SONO_MESSAGE_SAMPLES;
    return SONO_OK;
}

static sono_status parse(sono_message *m, zmq_msg_t *header, size_t n_parts, sono_error *err)
{
    if (zmq_msg_size(header) > MAX_HEADER_BYTES)
        return sono_refuse(err, "header", "%zu bytes, and the most is %d", zmq_msg_size(header),
                           MAX_HEADER_BYTES);
    cJSON *json;
    sono_status status = sono_json_parse(&json, zmq_msg_data(header), zmq_msg_size(header), err);
    if (status != SONO_OK) {
        sono_error_prefix(err, "header");
        return status;
    }
    status = read_header(m, json, n_parts, err);
    cJSON_Delete(json);
    return status;
}

/* False if there is none. */
static bool receive(sono_message *m, const sono_listener *listener)
{
    zmq_msg_t parts[2];
    zmq_msg_init(&parts[0]);
    zmq_msg_init(&parts[1]);
    size_t n_parts = sono_listener_receive(listener, parts, SONO_COUNT(parts));
    if (!n_parts)
        return false;
    *m = (sono_message){.kind = SONO_MESSAGE_BAD,
                        .stamp = {0, sono_clock_s(CLOCK_REALTIME), SONO_CLOCK_ARRIVAL},
                        .first_transmit = SIZE_MAX};
    zmq_msg_init(&m->samples);
    zmq_msg_move(&m->samples, &parts[1]);
    sono_error why;
    sono_status status = parse(m, &parts[0], n_parts, &why);
    if (status == SONO_ERR_MEMORY)
        m->kind = SONO_MESSAGE_UNREAD;
    else if (status != SONO_OK)
        snprintf(m->cause, sizeof m->cause, "%.*s", (int)sizeof m->cause - 1, why.message);
    zmq_msg_close(&parts[0]);
    return true;
}

/* A peer's last messages come before the news that it left. False if there is neither. */
static bool wait_for_message(sono_message *m, sono_inbox *inbox)
{
    if (receive(m, inbox->listener))
        return true;
    zmq_pollitem_t items[] = {{.socket = inbox->monitor, .events = ZMQ_POLLIN},
                              {.socket = inbox->listener->socket, .events = ZMQ_POLLIN}};
    if (zmq_poll(items, SONO_COUNT(items), POLL_MS) <= 0 || items[1].revents)
        return false;
    sono_peer_event event = {0};
    zmq_recv(inbox->monitor, &event, sizeof event, 0);
    if (!event.has_left)
        return false;
    *m = (sono_message){.kind = SONO_MESSAGE_DISCONNECT};
    zmq_msg_init(&m->samples);
    return true;
}

static size_t cost_bytes(const sono_message *m)
{
    return zmq_msg_size(&m->samples) + MESSAGE_OVERHEAD_BYTES;
}

/* The place of the next message; NULL once the inbox is closing. */
static sono_message *wait_for_room(sono_inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    while (!inbox->closing &&
           (inbox->n_messages == inbox->capacity || inbox->n_bytes >= inbox->backlog_bytes))
        pthread_cond_wait(&inbox->room, &inbox->lock);
    sono_message *m = &inbox->messages[(inbox->head + inbox->n_messages) % inbox->capacity];
    pthread_mutex_unlock(&inbox->lock);
    return inbox->closing ? NULL : m;
}

static void *collect(void *context)
{
    sono_inbox *inbox = context;
    bool ended = false;
    for (sono_message *m; !ended && (m = wait_for_room(inbox));) {
        if (!wait_for_message(m, inbox))
            continue;
        ended = m->kind == SONO_MESSAGE_END;
        pthread_mutex_lock(&inbox->lock);
        inbox->n_messages++;
        inbox->n_bytes += cost_bytes(m);
        pthread_mutex_unlock(&inbox->lock);
        pthread_cond_signal(&inbox->arrived);
    }
    return NULL;
}

sono_status sono_inbox_create(sono_inbox **out, sono_listener *listener, size_t frame_bytes,
                              size_t backlog_bytes, sono_error *err)
{
    sono_inbox *inbox = *out =
        calloc(1, sizeof *inbox + capacity(backlog_bytes) * sizeof(sono_message));
    if (!inbox)
        return sono_fail_memory(err);
    inbox->listener = listener;
    inbox->backlog_bytes = backlog_bytes;
    inbox->capacity = capacity(backlog_bytes);
    pthread_mutex_init(&inbox->lock, NULL);
    sono_cond_init(&inbox->arrived);
    sono_cond_init(&inbox->room);
    SONO_TRY(sono_listener_open(listener, ZMQ_PULL, sono_inbox_part_limit(frame_bytes), err));
    SONO_TRY(sono_listener_set(listener, ZMQ_RCVHWM, (int)zmq_queue_length(frame_bytes), err));
    SONO_TRY(sono_listener_set(listener, ZMQ_RCVTIMEO, 0, err));
    inbox->monitor = sono_listener_watch(listener);
    if (!inbox->monitor)
        return sono_listener_fail(listener, err);
    SONO_TRY(sono_listener_bind(listener, err));
    SONO_TRY(sono_spawn(&inbox->thread, collect, inbox, err));
    inbox->has_thread = true;
    return SONO_OK;
}

sono_message *sono_inbox_peek(sono_inbox *inbox, double wait_s)
{
    double deadline_s = sono_now_s() + wait_s;
    pthread_mutex_lock(&inbox->lock);
    while (!inbox->n_messages && wait_s > 0 &&
           sono_cond_wait_until(&inbox->arrived, &inbox->lock, deadline_s))
        continue;
    sono_message *m = inbox->n_messages ? &inbox->messages[inbox->head] : NULL;
    pthread_mutex_unlock(&inbox->lock);
    return m;
}

void sono_inbox_pop(sono_inbox *inbox)
{
    sono_message *m = &inbox->messages[inbox->head];
    size_t bytes = cost_bytes(m);
    zmq_msg_close(&m->samples);
    pthread_mutex_lock(&inbox->lock);
    inbox->head = (inbox->head + 1) % inbox->capacity;
    inbox->n_messages--;
    inbox->n_bytes -= bytes;
    pthread_mutex_unlock(&inbox->lock);
    pthread_cond_signal(&inbox->room);
}

void sono_inbox_stop(sono_inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    inbox->closing = true;
    pthread_mutex_unlock(&inbox->lock);
    pthread_cond_signal(&inbox->room);
    if (inbox->has_thread)
        pthread_join(inbox->thread, NULL);
    inbox->has_thread = false;
}

void sono_inbox_destroy(sono_inbox **inbox)
{
    sono_inbox *in = *inbox;
    if (!in)
        return;
    sono_inbox_stop(in);
    while (in->n_messages)
        sono_inbox_pop(in);
    pthread_cond_destroy(&in->arrived);
    pthread_cond_destroy(&in->room);
    pthread_mutex_destroy(&in->lock);
    free(in);
    *inbox = NULL;
}
