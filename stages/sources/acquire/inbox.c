#include "stages/sources/acquire/inbox.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/os/clock.h"
#include "base/os/spawn.h"
#include "stages/sources/acquire/producers.h"

enum {
    MIB = 1 << 20,
    MESSAGE_OVERHEAD_BYTES = 8192,  /* a small message keeps ZeroMQ's whole read buffer alive */
    KERNEL_BUFFER_BYTES = 16 * MIB, /* more than Linux holds for a connection by default */
};

struct sono_inbox {
    sono_acquire *owner;
    sono_listener *listener;
    sono_producers producers;
    uint64_t open_sequence;    /* of the frame whose samples came last */
    size_t open_bytes;         /* of that frame so far */
    uint64_t unfit_connection; /* the last that stated other frames and asks to be told, or 0 */
    pthread_t thread;
    bool has_thread;
    atomic_bool is_stopping, is_closing;

    /* Guards the rest. */
    pthread_mutex_t lock;
    pthread_cond_t arrived, freed;
    sono_messages messages;
    size_t n_frames, n_bytes;
    bool is_over;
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

size_t sono_inbox_bytes(size_t frame_bytes, size_t backlog_bytes)
{
    /* One more is being read from the wire, and one may take the backlog over its bound. */
    return backlog_bytes + (zmq_queue_length(frame_bytes) + 2) * sono_inbox_part_limit(frame_bytes);
}

/* The most that can have reached this machine without having reached the inbox. */
static size_t in_transit_bytes(size_t frame_bytes)
{
    return (zmq_queue_length(frame_bytes) + 2) * frame_bytes + KERNEL_BUFFER_BYTES;
}

static size_t cost_bytes(const sono_message *m)
{
    return zmq_msg_size(&m->samples) + MESSAGE_OVERHEAD_BYTES;
}

static bool is_full(const sono_inbox *inbox)
{
    return inbox->n_bytes >= inbox->owner->backlog_bytes;
}

/* Judges by sizes alone, which is enough to say how many frames wait. */
static bool completes_frame(sono_inbox *inbox, const sono_message *m)
{
    if (m->kind == SONO_MESSAGE_BAD)
        return false;
    if (m->kind != SONO_MESSAGE_SAMPLES || m->sequence != inbox->open_sequence)
        inbox->open_bytes = 0;
    inbox->open_sequence = m->sequence;
    inbox->open_bytes += zmq_msg_size(&m->samples);
    if (inbox->open_bytes < inbox->owner->frame_bytes)
        return false;
    inbox->open_bytes = 0;
    return true;
}

/* Moves the next message into the inbox, if there is one, and adds its size to *n_bytes. False
 * after the end of the stream. */
static bool collect_one(sono_inbox *inbox, bool *is_idle, size_t *n_bytes)
{
    sono_message *m;
    sono_error err;
    if (sono_producers_receive(&m, is_idle, &inbox->producers, SONO_ACQUIRE_MOMENT_S, &err))
        sono_stage_fail_run(inbox->owner->stage, &err);
    if (!m)
        return true;
    bool is_end = m->kind == SONO_MESSAGE_END;
    if (m->kind == SONO_MESSAGE_SAMPLES && m->wants_hang_up &&
        !sono_frame_types_agree(&m->type, &inbox->owner->frame_type))
        inbox->unfit_connection = m->connection;
    if (is_end && m->connection == inbox->unfit_connection)
        sono_producers_dismiss(&inbox->producers, m);
    m->completes_frame = completes_frame(inbox, m);
    *n_bytes += sono_message_bytes(m);
    pthread_mutex_lock(&inbox->lock);
    inbox->n_frames += m->completes_frame;
    inbox->n_bytes += cost_bytes(m);
    sono_messages_append(&inbox->messages, m);
    pthread_mutex_unlock(&inbox->lock);
    pthread_cond_signal(&inbox->arrived);
    return !is_end;
}

/* False once the inbox is stopping. */
static bool wait_for_room(sono_inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    while (!inbox->is_stopping && is_full(inbox))
        pthread_cond_wait(&inbox->freed, &inbox->lock);
    pthread_mutex_unlock(&inbox->lock);
    return !inbox->is_stopping;
}

/* Empties ZeroMQ's buffers and the kernel's. Nothing tells when they are empty, so this reads until
 * the socket falls quiet, or, from a producer that keeps sending, for longer than they can last. */
static void collect_the_rest(sono_inbox *inbox)
{
    const double quiet_s = 0.1, longest_s = 0.5, stop_s = sono_now_s();
    size_t n_bytes = 0, most_bytes = in_transit_bytes(inbox->owner->frame_bytes);
    bool is_idle;
    for (double last_s = stop_s; !inbox->is_closing;) {
        double now_s = sono_now_s();
        if (!collect_one(inbox, &is_idle, &n_bytes))
            return;
        if (!is_idle)
            last_s = sono_now_s();
        if (is_idle ? now_s > fmin(last_s + quiet_s, stop_s + longest_s) ||
                          !inbox->producers.connections
                    : !inbox->producers.accepted.first &&
                          (n_bytes > most_bytes || now_s > stop_s + 10 * longest_s))
            return;
    }
}

static void *collect(void *context)
{
    sono_inbox *inbox = context;
    bool goes_on = true, is_idle;
    while (goes_on && wait_for_room(inbox))
        goes_on = collect_one(inbox, &is_idle, &(size_t){0});
    if (goes_on)
        collect_the_rest(inbox);
    sono_producers_close(&inbox->producers);
    sono_listener_close(inbox->listener);
    pthread_mutex_lock(&inbox->lock);
    inbox->is_over = true;
    pthread_mutex_unlock(&inbox->lock);
    pthread_cond_signal(&inbox->arrived);
    return NULL;
}

static void note_refusal(void *owner, const char *refused, const char *feeding)
{
    sono_acquire_note_second_producer(owner, refused, feeding);
}

/* A producer whose machine lost power never hangs up, and would keep its successor out. The kernel
 * gives up on it after 10 s in which that machine answers nothing. */
static sono_status probe_idle_peers(sono_listener *listener, sono_error *err)
{
    SONO_TRY(sono_listener_set(listener, ZMQ_TCP_KEEPALIVE, 1, err));
    SONO_TRY(sono_listener_set(listener, ZMQ_TCP_KEEPALIVE_IDLE, 5, err));
    SONO_TRY(sono_listener_set(listener, ZMQ_TCP_KEEPALIVE_INTVL, 1, err));
    return sono_listener_set(listener, ZMQ_TCP_KEEPALIVE_CNT, 5, err);
}

sono_status sono_inbox_create(sono_inbox **out, sono_listener *listener, sono_acquire *owner,
                              sono_error *err)
{
    size_t frame_bytes = owner->frame_bytes;
    sono_inbox *inbox = *out = calloc(1, sizeof *inbox);
    if (!inbox)
        return sono_fail_memory(err);
    inbox->owner = owner;
    inbox->listener = listener;
    pthread_mutex_init(&inbox->lock, NULL);
    sono_cond_init(&inbox->arrived);
    sono_cond_init(&inbox->freed);
    SONO_TRY(sono_listener_open(listener, ZMQ_PULL, sono_inbox_part_limit(frame_bytes), err));
    SONO_TRY(sono_listener_set(listener, ZMQ_RCVHWM, (int)zmq_queue_length(frame_bytes), err));
    SONO_TRY(sono_listener_set(listener, ZMQ_RCVTIMEO, 0, err));
    SONO_TRY(probe_idle_peers(listener, err));
    inbox->producers = (sono_producers){.listener = listener,
                                        .events = sono_listener_watch(listener),
                                        .most_aside_bytes = in_transit_bytes(frame_bytes),
                                        .on_refusal = note_refusal,
                                        .context = owner};
    if (!inbox->producers.events)
        return sono_listener_fail(listener, err);
    SONO_TRY(sono_listener_bind(listener, err));
    SONO_TRY(sono_spawn(&inbox->thread, collect, inbox, err));
    inbox->has_thread = true;
    return SONO_OK;
}

sono_message *sono_inbox_take(sono_inbox *inbox, bool *is_over, double wait_s)
{
    double deadline_s = sono_now_s() + wait_s;
    pthread_mutex_lock(&inbox->lock);
    while (!inbox->messages.first && !inbox->is_over && wait_s > 0 &&
           sono_cond_wait_until(&inbox->arrived, &inbox->lock, deadline_s))
        continue;
    sono_message *m = sono_messages_take(&inbox->messages);
    if (m) {
        inbox->n_frames -= m->completes_frame;
        inbox->n_bytes -= cost_bytes(m);
    }
    *is_over = !m && inbox->is_over;
    pthread_mutex_unlock(&inbox->lock);
    pthread_cond_signal(&inbox->freed);
    return m;
}

sono_backlog sono_inbox_backlog(sono_inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    sono_backlog backlog = {inbox->n_frames, is_full(inbox) && !inbox->is_over};
    pthread_mutex_unlock(&inbox->lock);
    return backlog;
}

void sono_inbox_stop(sono_inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    inbox->is_stopping = true;
    pthread_mutex_unlock(&inbox->lock);
    pthread_cond_signal(&inbox->freed);
}

void sono_inbox_close(sono_inbox *inbox)
{
    inbox->is_closing = true;
    sono_inbox_stop(inbox);
    if (inbox->has_thread)
        pthread_join(inbox->thread, NULL);
    inbox->has_thread = false;
    bool is_over;
    for (sono_message *m; (m = sono_inbox_take(inbox, &is_over, 0));)
        sono_message_destroy(m);
}

void sono_inbox_destroy(sono_inbox **inbox)
{
    sono_inbox *in = *inbox;
    if (!in)
        return;
    sono_inbox_close(in);
    pthread_cond_destroy(&in->arrived);
    pthread_cond_destroy(&in->freed);
    pthread_mutex_destroy(&in->lock);
    free(in);
    *inbox = NULL;
}
