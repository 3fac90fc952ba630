/* acquire on tcp:// and ipc://: puts messages together into frames.
 *
 * A sequence number that goes back is a restart if its message has transmit 0 or follows a
 * disconnect, and is otherwise late. The producer may send a refused message again. Small frames
 * go as one batch only if they came in one message. The bound on memory holds for one producer
 * that sends two-part messages, since ZeroMQ buffers whole messages for each connection. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/clock.h"
#include "stages/sources/acquire/acquire.h"
#include "stages/sources/acquire/inbox.h"

typedef struct {
    sono_listener listener;
    sono_inbox *inbox;

    /* The buffer holds whole frames, or else one frame that is open: still coming. */
    sono_frames *frames;
    size_t capacity, n_whole;
    bool is_open, lost_peer;
    size_t n_leading; /* transmits of the open frame that have come, with none missing before */
    bool has_transmit[];
} socket_inlet;

typedef struct {
    size_t first, n;
} transmit_run;

static sono_status configure(sono_acquire *a, sono_error *err)
{
    socket_inlet *s = a->state =
        calloc(1, sizeof *s + a->incoming.format.n_transmits * sizeof(bool));
    if (!s)
        return sono_fail_memory(err);
    SONO_TRY(sono_listener_configure(&s->listener, a->stage, a->endpoint, " or shm://NAME", err));
    SONO_TRY(sono_listener_allow(&s->listener, a->allow_users, "allow_users", err));
    return a->n_slots ? sono_refuse(err, "n_slots", "only a shm:// ring has slots") : SONO_OK;
}

static void prepare(sono_acquire *a)
{
    socket_inlet *s = a->state;
    sono_stage_declare_memory(a->stage, SONO_HOST,
                              sono_inbox_bytes(a->frame_bytes, a->backlog_bytes));
    sono_stage_note(a->stage, "%s: up to %.3g MB of messages wait", s->listener.address,
                    1e-6 * (double)a->backlog_bytes);
}

static sono_status start(sono_acquire *a, sono_error *err)
{
    socket_inlet *s = a->state;
    return sono_inbox_create(&s->inbox, &s->listener, a, err);
}

static bool must_come_whole(const sono_acquire *a) { return a->like || a->unpacks; }

static sono_status find_run(transmit_run *out, const sono_acquire *a, const sono_message *m,
                            sono_error *err)
{
    size_t bytes = zmq_msg_size(&m->samples), n_all = a->incoming.format.n_transmits;
    *out = (transmit_run){0, n_all};
    if (m->first_transmit == SIZE_MAX || (must_come_whole(a) && m->first_transmit == 0))
        return bytes == a->frame_bytes ? SONO_OK
                                       : sono_refuse(err, NULL, "%zu bytes, but a frame has %zu",
                                                     bytes, a->frame_bytes);
    if (must_come_whole(a))
        return sono_refuse(err, NULL, "frames must come whole when %s",
                           a->like ? "like is given" : "a message holds several");
    *out = (transmit_run){m->first_transmit, bytes / a->transmit_bytes};
    if (!bytes || bytes % a->transmit_bytes)
        return sono_refuse(err, NULL, "%zu bytes, but a transmit has %zu", bytes,
                           a->transmit_bytes);
    if (out->first + out->n > n_all)
        return sono_refuse(err, NULL, "transmit %zu is out of range: a frame has %zu",
                           out->first + out->n - 1, n_all);
    if (out->n < n_all && !a->incoming.by_transmit)
        return sono_refuse(err, NULL, "frames must come whole unless transmit is first in axes");
    return SONO_OK;
}

/* A message with some of a frame's transmits may state the frame's shape or its own. */
static sono_status check_type(const sono_acquire *a, const sono_message *m, sono_error *err)
{
    sono_frame_type part = a->frame_type;
    for (size_t i = 0; m->first_transmit != SIZE_MAX && !must_come_whole(a) && i < part.rank; i++)
        if (part.shape[i] > 1) {
            part.shape[i] =
                (uint32_t)(zmq_msg_size(&m->samples) / (a->frame_bytes / part.shape[i]));
            break;
        }
    if (sono_frame_types_agree(&m->type, &a->frame_type) ||
        (a->incoming.format.n_transmits > 1 && sono_frame_types_agree(&m->type, &part)))
        return SONO_OK;
    char stated[SONO_FRAME_TYPE_TEXT], expected[SONO_FRAME_TYPE_TEXT];
    return sono_refuse(err, NULL, "its header states %s, but a frame's dtype and shape are %s",
                       sono_frame_type_text(stated, &m->type),
                       sono_frame_type_text(expected, &a->frame_type));
}

/* Whether the message belongs to the open frame, or begins one, or neither. A new producer's first
 * message begins a frame whatever its number, so that no frame has the samples of two. */
static sono_status find_frame(bool *begins, const sono_acquire *a, uint64_t sequence,
                              transmit_run run, sono_error *err)
{
    const socket_inlet *s = a->state;
    *begins = true;
    if (!a->has_begun || sequence > a->last_sequence || s->lost_peer)
        return SONO_OK;
    if (sequence < a->last_sequence)
        return run.first == 0
                   ? SONO_OK
                   : sono_refuse(err, NULL, "transmit %zu came after frame %" PRIu64 " began",
                                 run.first, a->last_sequence);
    const bool *repeat = memchr(s->has_transmit + run.first, true, run.n);
    *begins = false;
    return repeat ? sono_refuse(err, NULL, "transmit %td is repeated", repeat - s->has_transmit)
                  : SONO_OK;
}

static sono_status send_whole_frames(sono_acquire *a, sono_error *err)
{
    socket_inlet *s = a->state;
    if (!s->n_whole)
        return SONO_OK;
    s->frames = NULL;
    s->n_whole = 0;
    return sono_stage_send(a->stage, a->incoming.format.n_transmits, err);
}

static void drop_open_frame(sono_acquire *a)
{
    socket_inlet *s = a->state;
    if (!s->is_open)
        return;
    sono_stage_count_dropped(a->stage, 1);
    sono_stage_abandon(a->stage);
    s->frames = NULL;
    s->is_open = false;
}

/* False if the run takes no more frames. */
static bool have_buffer(sono_acquire *a)
{
    socket_inlet *s = a->state;
    if (!s->frames && (s->frames = sono_stage_take(a->stage)))
        s->capacity = s->frames->n_frames;
    return s->frames;
}

static sono_stamp stamp_of(const sono_message *m)
{
    return (sono_stamp){.sequence = m->sequence, .timestamp_s = m->timestamp_s, .clock = m->clock};
}

static void open_frame(sono_acquire *a, const sono_message *m)
{
    socket_inlet *s = a->state;
    sono_acquire_note_frame(a, m->sequence);
    s->frames->stamps[s->n_whole] = stamp_of(m);
    s->frames->n_frames = s->n_whole + 1;
    s->is_open = true;
    s->n_leading = 0;
    memset(s->has_transmit, false, a->incoming.format.n_transmits);
}

static sono_status add_to_open_frame(sono_acquire *a, sono_message *m, transmit_run run,
                                     sono_error *err)
{
    socket_inlet *s = a->state;
    size_t n_all = a->incoming.format.n_transmits;
    char *frame = (char *)s->frames->data + s->n_whole * sono_format_bytes(s->frames->format);
    double begin_s = sono_now_s();
    sono_acquire_copy(a, frame, zmq_msg_data(&m->samples), 0, run.first, run.n);
    bool is_good = sono_acquire_check(a, frame, run.first, run.n);
    sono_stage_count_busy(a->stage, begin_s, a->last_sequence);
    if (!is_good)
        return SONO_OK;
    /* Other stages read the stamp as soon as transmit 0 sets off. */
    if (!s->n_leading && m->clock == SONO_CLOCK_SCANNER)
        s->frames->stamps[s->n_whole] = stamp_of(m);
    if (run.first == 0)
        sono_acquire_read_fields(a, &s->frames->stamps[s->n_whole], m->header);
    memset(s->has_transmit + run.first, true, run.n);
    while (s->n_leading < n_all && s->has_transmit[s->n_leading])
        s->n_leading++;
    if (s->n_leading < n_all)
        return sono_stage_send(a->stage, s->n_leading, err);
    s->is_open = false;
    return ++s->n_whole == s->capacity ? send_whole_frames(a, err) : SONO_OK;
}

/* Whole frames go before one that is open, which then starts again in a buffer of its own. */
static sono_status set_open_frame_apart(sono_acquire *a, sono_error *err)
{
    socket_inlet *s = a->state;
    if (!s->is_open || !s->n_whole)
        return SONO_OK;
    sono_stamp stamp = s->frames->stamps[s->n_whole];
    s->frames->n_frames = s->n_whole;
    sono_status status = send_whole_frames(a, err);
    if (status == SONO_OK && have_buffer(a)) {
        s->frames->stamps[0] = stamp;
        s->frames->n_frames = 1;
    }
    return status;
}

/* Such a message is whole, so no frame is open and the buffer is empty. */
static sono_status unpack(sono_acquire *a, sono_message *m, sono_error *err)
{
    socket_inlet *s = a->state;
    s->frames = NULL;
    sono_acquire_note_frame(a, m->sequence);
    memset(s->has_transmit, true, a->incoming.format.n_transmits);
    sono_stamp stamp = stamp_of(m);
    sono_acquire_read_fields(a, &stamp, m->header);
    return sono_acquire_unpack(a, zmq_msg_data(&m->samples), stamp, err);
}

static sono_status take_samples(sono_acquire *a, sono_message *m, sono_error *err)
{
    socket_inlet *s = a->state;
    transmit_run run;
    bool begins;
    sono_error why;
    if (check_type(a, m, &why) || find_run(&run, a, m, &why) ||
        find_frame(&begins, a, m->sequence, run, &why)) {
        sono_error_prefix(&why, "frame %" PRIu64, m->sequence);
        sono_acquire_note_bad(a, &why);
        return SONO_OK;
    }
    s->lost_peer = false;
    if (a->unpacks)
        return unpack(a, m, err);
    if (begins) {
        drop_open_frame(a);
        if (run.n < a->incoming.format.n_transmits)
            SONO_TRY(send_whole_frames(a, err));
        if (!have_buffer(a))
            return SONO_OK;
        open_frame(a, m);
    }
    SONO_TRY(add_to_open_frame(a, m, run, err));
    /* Only a whole frame that was refused, and so has nothing to move, can be open in a batch. */
    return set_open_frame_apart(a, err);
}

static sono_status take_message(sono_acquire *a, sono_message *m, sono_error *err)
{
    sono_error why;
    char cause[96];
    switch (m->kind) {
    case SONO_MESSAGE_SAMPLES: return take_samples(a, m, err);
    case SONO_MESSAGE_END: sono_acquire_note_end(a, m->sequence); break;
    case SONO_MESSAGE_BAD:
        sono_error_set(&why, SONO_ERR_INPUT, NULL, "%s", m->cause);
        sono_acquire_note_bad(a, &why);
        break;
    case SONO_MESSAGE_DISCONNECT:
        /* ZeroMQ does not tell the two apart. */
        snprintf(cause, sizeof cause, ", or was cut off for an oversize message (above %zu bytes)",
                 sono_inbox_part_limit(a->frame_bytes));
        sono_acquire_note_disconnect(a, cause);
        ((socket_inlet *)a->state)->lost_peer = true;
        break;
    }
    return SONO_OK;
}

static sono_status receive(sono_acquire *a, sono_error *err)
{
    socket_inlet *s = a->state;
    double since_s = sono_now_s(), batch_s = since_s;
    for (bool is_over = false; !is_over && have_buffer(a);) {
        /* A frame waits for its batch to fill only if nothing needs it sooner. */
        double wait_s = !s->n_whole ? SONO_ACQUIRE_MOMENT_S
                        : sono_stage_may_hold(a->stage, s->n_whole)
                            ? batch_s + SONO_MOST_HOLD_S - sono_now_s()
                            : 0;
        sono_message *m = sono_inbox_take(s->inbox, &is_over, wait_s);
        if (!s->n_whole)
            batch_s = sono_now_s();
        if (!m && !s->n_whole) {
            sono_acquire_check_timeout(a, since_s);
            continue;
        }
        is_over |= m && m->kind == SONO_MESSAGE_END;
        sono_status status = m ? take_message(a, m, err) : send_whole_frames(a, err);
        sono_message_destroy(m);
        SONO_TRY(status);
        since_s = sono_now_s();
    }
    return send_whole_frames(a, err);
}

static sono_status produce(sono_acquire *a, sono_error *err)
{
    sono_status status = receive(a, err);
    drop_open_frame(a);
    sono_inbox_close(((socket_inlet *)a->state)->inbox);
    return status;
}

static void stop_receiving(sono_acquire *a) { sono_inbox_stop(((socket_inlet *)a->state)->inbox); }

static sono_backlog backlog(sono_acquire *a)
{
    return sono_inbox_backlog(((socket_inlet *)a->state)->inbox);
}

static void release(sono_acquire *a)
{
    socket_inlet *s = a->state;
    sono_inbox_destroy(&s->inbox);
    sono_listener_close(&s->listener);
    free(s);
}

const sono_inlet sono_socket_inlet = {configure,      prepare, start, produce,
                                      stop_receiving, backlog, NULL,  release};
