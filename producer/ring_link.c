/* The producer's end of a shared ring. */
#include <errno.h>
#include <inttypes.h>

#include "base/common.h"
#include "base/os/process.h"
#include "producer/link.h"
#include "producer/ring.h"

typedef struct {
    char path[SONO_RING_PATH_BYTES];
    int fd;
    sono_ring *ring;
    size_t mapped_bytes;
    uint64_t last_ticket;
    double next_look_s; /* for signs of life */
    bool died;
} ring_link;

static sono_producer_status create(sono_producer *p)
{
    ring_link *r = p->state;
    r->fd = -1;
    return sono_ring_path(r->path, p->endpoint)
               ? SONO_PRODUCER_OK
               : sono_producer_fail(p, SONO_PRODUCER_ERROR, SONO_RING_NAME_RULE);
}

static void detach(sono_producer *p)
{
    ring_link *r = p->state;
    if (r->ring)
        sono_pages_free(r->ring, r->mapped_bytes);
    if (r->fd >= 0)
        sono_file_close(r->fd);
    r->ring = NULL;
    r->fd = -1;
}

static sono_producer_status fail_errno(sono_producer *p, int errnum)
{
    char buffer[128];
    return sono_producer_fail(p, SONO_PRODUCER_ERROR, "%s",
                              strerror_r(errnum, buffer, sizeof buffer));
}

static sono_producer_status map(sono_producer *p)
{
    ring_link *r = p->state;
    sono_file_info file;
    int errnum = sono_shared_memory_open(&r->fd, r->path, false);
    if (errnum == ENOENT)
        return SONO_PRODUCER_TIMEOUT;
    if (errnum && errnum != EACCES)
        return fail_errno(p, errnum);
    /* The size is final only once the ring is ready. */
    bool is_ready = r->fd >= 0 && sono_file_is_locked_by_another(r->fd, SONO_RING_READY);
    if (r->fd < 0 || sono_file_inspect(&file, r->fd) || file.owner != sono_process_user())
        return sono_producer_fail(p, SONO_PRODUCER_ERROR, "the ring belongs to another user");
    if (!is_ready)
        return SONO_PRODUCER_TIMEOUT;
    if (!file.is_private)
        return sono_producer_fail(p, SONO_PRODUCER_ERROR, "the ring is open to other users");
    r->mapped_bytes = file.bytes;
    void *memory;
    if ((errnum = sono_shared_memory_map(&memory, r->fd, r->mapped_bytes)))
        return fail_errno(p, errnum);
    r->ring = memory;
    return SONO_PRODUCER_OK;
}

static sono_producer_status check_frames(sono_producer *p, const sono_ring *ring)
{
    size_t n_transmits = p->options.n_transmits;
    if (ring->frame_bytes != p->frame_bytes ||
        (n_transmits > 1 && n_transmits != ring->n_transmits))
        return sono_producer_fail(p, SONO_PRODUCER_ERROR,
                                  "the pipeline takes frames of %" PRIu64 " bytes in %" PRIu64
                                  " transmits, not %zu in %zu",
                                  ring->frame_bytes, ring->n_transmits, p->frame_bytes,
                                  n_transmits);
    sono_frame_type expected = ring->frame_type;
    expected.dtype[sizeof expected.dtype - 1] = '\0';
    char theirs[SONO_FRAME_TYPE_TEXT], ours[SONO_FRAME_TYPE_TEXT];
    if (!sono_frame_types_agree(&p->frame_type, &expected))
        return sono_producer_fail(p, SONO_PRODUCER_ERROR, "the pipeline takes frames of %s, not %s",
                                  sono_frame_type_text(theirs, &expected),
                                  sono_frame_type_text(ours, &p->frame_type));
    return SONO_PRODUCER_OK;
}

/* Tells the pipeline, whose user would otherwise wait for frames with no word of the cause. */
static sono_producer_status report_refusal(sono_ring *ring, sono_ring_refusal cause)
{
    ring->refusal = (uint64_t)sono_process_id() << 8 | cause;
    sono_shared_event_signal(&ring->published);
    return SONO_PRODUCER_ERROR;
}

static sono_producer_status attach(sono_producer *p)
{
    ring_link *r = p->state;
    sono_producer_status status = map(p);
    if (status != SONO_PRODUCER_OK)
        return status;
    sono_ring *ring = r->ring;
    if (r->mapped_bytes < sizeof *ring || ring->magic != SONO_RING_MAGIC ||
        ring->version != SONO_RING_VERSION)
        return sono_producer_fail(p, SONO_PRODUCER_ERROR, "it is not a ring of version %d",
                                  SONO_RING_VERSION);
    if (ring->closed || ring->ended)
        return SONO_PRODUCER_TIMEOUT;
    if (check_frames(p, ring) != SONO_PRODUCER_OK)
        return report_refusal(ring, SONO_RING_OTHER_FRAMES);
    size_t n_slots = ring->n_slots, offset = ring->data_offset;
    p->takes_fields = ring->has_fields;
    if (!n_slots || offset < sizeof *ring || offset > r->mapped_bytes ||
        n_slots > (offset - sizeof *ring) / sono_ring_slot_bytes(p->takes_fields) ||
        n_slots > (r->mapped_bytes - offset) / p->frame_bytes)
        return sono_producer_fail(p, SONO_PRODUCER_ERROR, "the ring's header is damaged");
    if (sono_file_lock(r->fd, SONO_RING_PRODUCING) != 0) {
        sono_producer_fail(p, SONO_PRODUCER_ERROR,
                           "another producer is feeding the ring: process %" PRIu32,
                           (uint32_t)ring->producer_pid);
        return report_refusal(ring, SONO_RING_SECOND_PRODUCER);
    }
    ring->producer_pid = sono_process_id();
    for (size_t i = 0; i < n_slots; i++)
        r->last_ticket = SONO_MAX(r->last_ticket, ring->slots[i].ticket);
    ring->n_producers++;
    p->slots = (char *)ring + offset;
    p->n_slots = n_slots;
    p->room = &ring->room;
    return SONO_PRODUCER_OK;
}

static sono_producer_status connect_ring(sono_producer *p, double wait_s)
{
    sono_producer_status status = attach(p);
    if (status != SONO_PRODUCER_OK)
        detach(p);
    if (status == SONO_PRODUCER_TIMEOUT && wait_s > 0)
        sono_sleep(fmin(wait_s, 0.01));
    return status;
}

static bool is_closed(sono_producer *p)
{
    const double look_interval_s = 0.02;
    ring_link *r = p->state;
    double now_s = sono_now_s();
    if (now_s >= r->next_look_s) {
        r->died = !sono_file_is_locked_by_another(r->fd, SONO_RING_READY);
        r->next_look_s = now_s + look_interval_s;
    }
    return r->died || r->ring->closed;
}

static bool is_free(const sono_producer *p, size_t slot)
{
    const sono_ring_slot *s = &((const ring_link *)p->state)->ring->slots[slot];
    return s->ticket == s->returned;
}

static sono_producer_status publish(sono_producer *p, size_t n_transmits)
{
    ring_link *r = p->state;
    sono_ring_slot *slot = &r->ring->slots[p->slot];
    if (r->ring->closed)
        return sono_producer_fail_closed(p);
    slot->n_bytes = n_transmits * p->options.transmit_bytes;
    if (!p->n_published) {
        bool is_arrival = isnan(p->timestamp_s);
        slot->sequence = p->sequence;
        slot->is_arrival = is_arrival;
        slot->timestamp_s = is_arrival ? sono_unix_time_s() : p->timestamp_s;
        if (p->takes_fields) {
            sono_ring_fields *fields = sono_ring_fields_of(r->ring, p->n_slots, p->slot);
            memcpy(fields->text, p->fields, strlen(p->fields) + 1);
            fields->ticket = r->last_ticket + 1;
        }
        slot->ticket = ++r->last_ticket;
    }
    sono_shared_event_signal(&r->ring->published);
    /* acquire closes the ring and then takes what it holds, so only this look is conclusive. A run
     * may also have ended because this was the last frame that it wanted. */
    return r->ring->closed && slot->received != r->last_ticket ? sono_producer_fail_closed(p)
                                                               : SONO_PRODUCER_OK;
}

static sono_producer_status end(sono_producer *p, double wait_s)
{
    sono_ring *ring = ((ring_link *)p->state)->ring;
    (void)wait_s;
    ring->next_sequence = p->next_sequence;
    ring->ended = 1;
    sono_shared_event_signal(&ring->published);
    return SONO_PRODUCER_OK;
}

const sono_link sono_ring_link = {
    .state_bytes = sizeof(ring_link),
    .create = create,
    .connect = connect_ring,
    .is_closed = is_closed,
    .is_free = is_free,
    .publish = publish,
    .end = end,
    .destroy = detach,
};
