/* acquire on shm://: slots that the producer fills are lent to the graph as they lie. Whatever is
 * read from the ring is read once and checked.
 *
 * The whole ring is reserved at the start, as /dev/shm/sonopipe.NAME with mode 0600. A GPU
 * copies straight from it, more slowly if the system will not page-lock it. Truncating that file
 * kills the run with SIGBUS. */
#include <inttypes.h>
#include <stdlib.h>

#include "stages/sources/acquire/acquire.h"
#include "stages/sources/acquire/ring_file.h"

#define NO_SLOT SIZE_MAX

typedef struct {
    _Atomic uint64_t ticket; /* the last that was taken up */
    atomic_bool is_held;     /* by us or the graph */
} slot_record;

typedef struct {
    sono_ring_file file;
    slot_record *records;
    size_t last_slot;
    uint64_t last_ticket;
    uint32_t n_producers_gone;
    uint64_t last_refusal;
    atomic_bool is_closed; /* The ring's own flag is set first, and is the producer's to damage. */
} ring_inlet;

static sono_status configure(sono_acquire *a, sono_error *err)
{
    ring_inlet *r = a->state = calloc(1, sizeof *r);
    if (!r)
        return sono_fail_memory(err);
    r->file = (sono_ring_file){.endpoint = a->endpoint,
                               .n_transmits = a->incoming.format.n_transmits,
                               .frame_bytes = a->frame_bytes,
                               .frame_type = a->frame_type,
                               .has_fields = a->n_declared > 0};
    if (!sono_ring_path(r->file.path, a->endpoint))
        return sono_refuse(err, "endpoint", SONO_RING_NAME_RULE ", got \"%s\"", a->endpoint);
    if (a->allow_users)
        return sono_refuse(err, "allow_users",
                           "a shm:// ring is for its owner alone; use ipc:// or tcp://");
    return SONO_OK;
}

static bool is_for_gpu(const sono_acquire *a)
{
    return a->lends && sono_stage_plan(a->stage)->out_space == SONO_PINNED;
}

/* Small frames fill less than backlog_bytes, since the whole ring is reserved at the start and an
 * idle one is searched slot by slot. By default they get 1,024 slots or 32 MB, whichever is more,
 * and at most 8,192 slots. That rises with the key, which a run that stalled tells its user to
 * raise. */
static size_t count_backlog_frames(const sono_acquire *a)
{
    enum { LEAST_FRAMES = 1024, MOST_FRAMES = 65536, LEAST_BYTES = 31250, MOST_BYTES = 250000 };
    size_t counted_bytes =
        SONO_MIN(SONO_MAX(8 * a->frame_bytes, (size_t)LEAST_BYTES), (size_t)MOST_BYTES);
    size_t most = SONO_MAX(a->backlog_bytes / counted_bytes, (size_t)LEAST_FRAMES);
    return SONO_MIN(a->backlog_bytes / a->frame_bytes, SONO_MIN(most, (size_t)MOST_FRAMES));
}

/* With more slots than the graph can hold, a receiver that keeps some cannot stall the others. */
static void prepare(sono_acquire *a)
{
    sono_ring_file *file = &((ring_inlet *)a->state)->file;
    const sono_plan *plan = sono_stage_plan(a->stage);
    size_t n_waiting = count_backlog_frames(a);
    size_t batch_slots = a->unpacks ? 1 : plan->batch_frames;
    size_t n_batches = (a->lends ? plan->n_buffers : 1) + SONO_MAX(n_waiting / batch_slots, 1);
    file->n_slots = a->n_slots ? a->n_slots : n_batches * batch_slots;
    sono_stage_declare_memory(a->stage, is_for_gpu(a) ? SONO_PINNED : SONO_HOST,
                              sono_ring_file_bytes(file));
    sono_stage_note(a->stage, "%s: a ring of %zu frames, %s", a->endpoint, file->n_slots,
                    a->lends ? "read in place" : "copied to reorder their axes");
}

static sono_status start(sono_acquire *a, sono_error *err)
{
    ring_inlet *r = a->state;
    r->records = calloc(r->file.n_slots, sizeof *r->records);
    if (!r->records)
        return sono_fail_memory(err);
    r->last_slot = r->file.n_slots - 1;
    SONO_TRY(sono_ring_file_open(&r->file, is_for_gpu(a), err));
    if (is_for_gpu(a) && !r->file.is_page_locked)
        sono_stage_warn(a->stage, "the ring cannot be page-locked, so uploads are slower: %s",
                        r->file.lock_error.message);
    return SONO_OK;
}

static char *slot_data(const ring_inlet *r, size_t slot)
{
    return r->file.frames + slot * r->file.frame_bytes;
}

static void give_back(ring_inlet *r, size_t first_slot, size_t n_slots)
{
    for (size_t i = first_slot; i < first_slot + n_slots; i++) {
        uint64_t ticket = r->records[i].ticket;
        r->records[i].is_held = false;
        r->file.ring->slots[i].returned = ticket;
    }
    sono_shared_event_signal(&r->file.ring->room);
}

static void reclaim(sono_acquire *a, const sono_frames *frames)
{
    ring_inlet *r = a->state;
    give_back(r, (size_t)((char *)frames->data - r->file.frames) / a->frame_bytes,
              frames->n_frames);
}

static bool is_waiting(const ring_inlet *r, size_t slot)
{
    return !r->records[slot].is_held && r->file.ring->slots[slot].ticket != r->records[slot].ticket;
}

static bool is_next(const ring_inlet *r, size_t slot)
{
    return is_waiting(r, slot) && r->file.ring->slots[slot].ticket == r->last_ticket + 1;
}

static size_t find_oldest(const ring_inlet *r)
{
    const sono_ring_slot *slots = r->file.ring->slots;
    size_t oldest = NO_SLOT;
    for (size_t i = 0; i < r->file.n_slots; i++)
        if (is_waiting(r, i) && (oldest == NO_SLOT || slots[i].ticket < slots[oldest].ticket))
            oldest = i;
    return oldest;
}

static size_t find_next(const ring_inlet *r)
{
    size_t usual = (r->last_slot + 1) % r->file.n_slots;
    if (is_next(r, usual))
        return usual;
    /* The first look may have passed a slot just before it was published, and met a later one. */
    return find_oldest(r) == NO_SLOT ? NO_SLOT : find_oldest(r);
}

/* A producer that is refused may try again with every frame, and is noted once. */
static void look_for_refusal(sono_acquire *a)
{
    ring_inlet *r = a->state;
    uint64_t refusal = r->file.ring->refusal;
    if (refusal == r->last_refusal)
        return;
    r->last_refusal = refusal;
    char refused[32], feeding[32];
    snprintf(refused, sizeof refused, "process %" PRIu64, refusal >> 8);
    snprintf(feeding, sizeof feeding, "process %" PRIu32, (uint32_t)r->file.ring->producer_pid);
    if ((refusal & 0xff) == SONO_RING_SECOND_PRODUCER)
        sono_acquire_note_second_producer(a, refused, feeding);
    else
        sono_acquire_note_unfit_producer(a, refused);
}

/* If this holds before a look at the slots, that look finds all that will ever be published. */
static bool is_over(const ring_inlet *r) { return r->is_closed || r->file.ring->ended; }

static void wait_for_news(sono_acquire *a, uint32_t n_signals, double since_s)
{
    ring_inlet *r = a->state;
    sono_ring *ring = r->file.ring;
    sono_acquire_check_timeout(a, since_s);
    if (sono_shared_event_wait(&ring->published, n_signals, SONO_ACQUIRE_MOMENT_S))
        return;
    uint32_t n_producers = ring->n_producers;
    if (n_producers != r->n_producers_gone &&
        !sono_file_is_locked_by_another(r->file.fd, SONO_RING_PRODUCING) && !is_over(r)) {
        r->n_producers_gone = n_producers;
        sono_acquire_note_disconnect(a, "");
    }
}

/* NO_SLOT once the stream or the run has ended and the ring is empty. */
static size_t wait_for_frame(sono_acquire *a)
{
    ring_inlet *r = a->state;
    sono_ring *ring = r->file.ring;
    for (double since_s = sono_now_s();;) {
        uint32_t n_signals = ring->published.n_signals;
        bool was_over = is_over(r);
        look_for_refusal(a);
        size_t slot = find_next(r);
        if (slot == NO_SLOT && was_over && ring->ended)
            sono_acquire_note_end(a, ring->next_sequence);
        if (slot != NO_SLOT || was_over)
            return slot;
        wait_for_news(a, n_signals, since_s);
    }
}

static void read_fields(sono_acquire *a, sono_stamp *stamp, size_t slot)
{
    const ring_inlet *r = a->state;
    const sono_ring_fields *fields =
        r->file.has_fields ? sono_ring_fields_of(r->file.ring, r->file.n_slots, slot) : NULL;
    char header[SONO_FIELD_TEXT_BYTES + 32];
    bool is_given = fields && fields->ticket == r->last_ticket;
    if (is_given)
        snprintf(header, sizeof header, "{\"field_values\": {%.*s}}", SONO_FIELD_TEXT_BYTES,
                 fields->text);
    sono_acquire_read_fields(a, stamp, is_given ? header : NULL);
}

/* Holds the slot and reads its stamp. False, with the slot given back, if that is not valid. */
static bool take_up(sono_acquire *a, sono_stamp *stamp, size_t slot)
{
    ring_inlet *r = a->state;
    const sono_ring_slot *s = &r->file.ring->slots[slot];
    r->last_slot = slot;
    r->last_ticket = s->ticket;
    r->records[slot].ticket = r->last_ticket;
    r->records[slot].is_held = true;
    *stamp = (sono_stamp){.sequence = s->sequence,
                          .timestamp_s = s->timestamp_s,
                          .clock = s->is_arrival ? SONO_CLOCK_ARRIVAL : SONO_CLOCK_SCANNER};
    uint64_t n_bytes = s->n_bytes;
    if (stamp->sequence <= SONO_MAX_SEQUENCE && isfinite(stamp->timestamp_s) &&
        n_bytes <= a->frame_bytes) {
        sono_acquire_note_frame(a, stamp->sequence);
        read_fields(a, stamp, slot);
        return true;
    }
    sono_error why;
    sono_error_set(&why, SONO_ERR_INPUT, NULL,
                   "slot %zu is damaged: sequence %" PRIu64 ", timestamp %g, %" PRIu64 " bytes",
                   slot, stamp->sequence, stamp->timestamp_s, n_bytes);
    sono_acquire_note_bad(a, &why);
    give_back(r, slot, 1);
    return false;
}

static size_t count_transmits(const sono_acquire *a, size_t slot)
{
    uint64_t n_bytes = ((const ring_inlet *)a->state)->file.ring->slots[slot].n_bytes;
    if (n_bytes >= a->frame_bytes)
        return a->incoming.format.n_transmits;
    return a->incoming.by_transmit ? n_bytes / a->transmit_bytes : 0;
}

static void mark_received(ring_inlet *r, size_t slot)
{
    r->file.ring->slots[slot].received = r->records[slot].ticket;
}

/* Makes transmits of a slot those of frame `index` of the buffer. False if they are bad. */
static bool bring_in(sono_acquire *a, sono_frames *frames, size_t index, size_t slot,
                     size_t first_transmit, size_t n_transmits)
{
    char *frame = (char *)frames->data + index * sono_format_bytes(frames->format);
    size_t offset = first_transmit * a->transmit_bytes;
    double begin_s = sono_now_s();
    if (first_transmit + n_transmits == frames->format->n_transmits)
        mark_received(a->state, slot);
    if (!a->lends)
        sono_acquire_copy(a, frame, slot_data(a->state, slot) + offset, 0, first_transmit,
                          n_transmits);
    bool is_good = sono_acquire_check(a, frame, first_transmit, n_transmits);
    sono_stage_count_busy(a->stage, begin_s, a->last_sequence);
    return is_good;
}

/* Sends the transmits of the buffer's first frame as they come, all but the last of them. True if
 * it came whole. */
static bool follow(sono_acquire *a, sono_frames *frames, size_t slot, sono_status *status,
                   sono_error *err)
{
    ring_inlet *r = a->state;
    size_t n_all = frames->format->n_transmits, n_had = 0;
    for (double since_s = sono_now_s(); *status == SONO_OK;) {
        uint32_t n_signals = r->file.ring->published.n_signals;
        /* A producer that has moved on adds nothing more, but may have since we last counted. */
        bool moved_on = count_transmits(a, slot) < n_all && (is_over(r) || find_next(r) != NO_SLOT);
        size_t n = count_transmits(a, slot);
        if (n > n_had) {
            if (!bring_in(a, frames, 0, slot, n_had, n - n_had))
                return false;
            if (n == n_all)
                return true;
            *status = sono_stage_send(a->stage, n_had = n, err);
            since_s = sono_now_s();
        } else if (moved_on) {
            return false;
        } else {
            wait_for_news(a, n_signals, since_s);
        }
    }
    return false;
}

/* Whether the next frame lies whole in this slot, after a wait if the batch may be held. Most of
 * the ring is left to the producer. */
static bool await_whole(sono_acquire *a, size_t slot, size_t n_had, double until_s)
{
    ring_inlet *r = a->state;
    sono_ring *ring = r->file.ring;
    for (;;) {
        uint32_t n_signals = ring->published.n_signals;
        if (is_next(r, slot) && count_transmits(a, slot) == a->incoming.format.n_transmits)
            return true;
        double left_s = until_s - sono_now_s();
        if (!sono_stage_may_hold(a->stage, n_had) || left_s <= 0 || ring->ended ||
            r->records[slot].is_held || 4 * n_had > r->file.n_slots)
            return false;
        size_t next = find_next(r);
        if (next != NO_SLOT && next != slot)
            return false;
        sono_shared_event_wait(&ring->published, n_signals, left_s);
    }
}

/* Adds the frames that lie whole in the slots after the first. */
static void extend_batch(sono_acquire *a, sono_frames *frames, size_t first_slot, size_t capacity)
{
    ring_inlet *r = a->state;
    size_t n_all = frames->format->n_transmits;
    double until_s = sono_now_s() + SONO_MOST_HOLD_S;
    for (size_t n = 1, slot = first_slot + 1; n < capacity && slot < r->file.n_slots; n++, slot++) {
        if (!await_whole(a, slot, n, until_s) || !take_up(a, &frames->stamps[n], slot))
            return;
        if (!bring_in(a, frames, n, slot, 0, n_all)) {
            sono_stage_count_dropped(a->stage, 1);
            give_back(r, slot, 1);
            return;
        }
        frames->n_frames = n + 1;
    }
}

static sono_status deliver(sono_acquire *a, sono_frames *frames, size_t slot, sono_error *err)
{
    ring_inlet *r = a->state;
    if (!take_up(a, &frames->stamps[0], slot))
        return SONO_OK;
    size_t capacity = frames->n_frames;
    frames->n_frames = 1;
    if (a->lends)
        frames->data = slot_data(r, slot);
    sono_status status = SONO_OK;
    bool is_whole = follow(a, frames, slot, &status, err);
    if (is_whole)
        extend_batch(a, frames, slot, capacity);
    else
        sono_stage_count_dropped(a->stage, 1);
    if (!a->lends)
        give_back(r, slot, frames->n_frames);
    return is_whole ? sono_stage_send(a->stage, frames->format->n_transmits, err) : status;
}

/* A slot is held until the last of its frames has been copied out. */
static sono_status unpack(sono_acquire *a, size_t slot, sono_error *err)
{
    ring_inlet *r = a->state;
    const sono_ring_slot *s = &r->file.ring->slots[slot];
    sono_stamp stamp;
    if (!take_up(a, &stamp, slot))
        return SONO_OK;
    for (double since_s = sono_now_s();;) {
        uint32_t n_signals = r->file.ring->published.n_signals;
        if (s->n_bytes >= a->frame_bytes || is_over(r) || find_next(r) != NO_SLOT)
            break;
        wait_for_news(a, n_signals, since_s);
    }
    sono_status status = SONO_OK;
    if (s->n_bytes >= a->frame_bytes) {
        mark_received(r, slot);
        status = sono_acquire_unpack(a, slot_data(r, slot), stamp, err);
    } else {
        for (const sono_acquire *port = a; port; port = port->next_port)
            sono_stage_count_dropped(port->stage, port->n_repeats);
    }
    give_back(r, slot, 1);
    return status;
}

static void stop_receiving(sono_acquire *a)
{
    ring_inlet *r = a->state;
    r->file.ring->closed = 1;
    r->is_closed = true;
    sono_shared_event_signal(&r->file.ring->room);
    sono_shared_event_signal(&r->file.ring->published);
}

static sono_backlog backlog(sono_acquire *a)
{
    const ring_inlet *r = a->state;
    sono_backlog out = {.is_full = !is_over(r)};
    for (size_t slot = 0; slot < r->file.n_slots; slot++) {
        bool waits = is_waiting(r, slot);
        out.n_frames += waits && r->file.ring->slots[slot].n_bytes >= a->frame_bytes;
        out.is_full &= waits || r->records[slot].is_held;
    }
    return out;
}

static sono_status produce(sono_acquire *a, sono_error *err)
{
    sono_status status = SONO_OK;
    for (sono_frames *frames; status == SONO_OK && (frames = sono_stage_take(a->stage));) {
        size_t slot = wait_for_frame(a);
        if (slot == NO_SLOT)
            break;
        status = a->unpacks ? unpack(a, slot, err) : deliver(a, frames, slot, err);
        sono_stage_abandon(a->stage);
    }
    stop_receiving(a);
    return status;
}

static void release(sono_acquire *a)
{
    ring_inlet *r = a->state;
    sono_ring_file_close(&r->file);
    free(r->records);
    free(r);
}

const sono_inlet sono_ring_inlet = {configure,      prepare, start,   produce,
                                    stop_receiving, backlog, reclaim, release};
