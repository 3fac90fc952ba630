/* The layout of a shm:// ring, which acquire creates and one producer fills.
 *
 * Frames lie one after another from data_offset, so neighbouring slots are a batch as they stand.
 * The producer hands a slot over by storing a ticket above all before it, and has it back when
 * `returned` equals that ticket. Each hand-over is one store, so a producer can die anywhere and
 * leave nothing to repair. Who is alive is told by locks on the file, which die with their holder,
 * unless a child that it forked without an exec lives on.
 */
#ifndef SONO_PRODUCER_RING_H
#define SONO_PRODUCER_RING_H

#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/memory.h"
#include "producer/frame_type.h"

#define SONO_RING_MAGIC UINT64_C(0x676e69726f6e6f73) /* "sonoring" */
#define SONO_MAX_SEQUENCE (UINT64_C(1) << 53)        /* JSON holds no more */
#define SONO_RING_NAME_RULE "need shm://NAME, of 1 to 200 letters, digits, '_', '-' and '.'"

enum { SONO_RING_VERSION = 1, SONO_RING_PATH_BYTES = 256 };

typedef struct {
    _Alignas(64) _Atomic uint64_t ticket;
    _Atomic uint64_t returned;
    _Atomic uint64_t n_bytes; /* published so far */
    _Atomic uint64_t sequence;
    _Atomic double timestamp_s;
    _Atomic uint32_t is_arrival; /* the timestamp is the Unix time of the first publication */
    _Atomic uint64_t received;   /* the last ticket whose frame acquire has seen whole */
} sono_ring_slot;

typedef struct {
    uint64_t magic, version;
    uint64_t n_slots, n_transmits, frame_bytes, data_offset;
    _Atomic uint64_t next_sequence; /* with `ended`: the one after the producer's last */
    _Atomic uint32_t n_producers;   /* that have opened it */
    _Atomic uint32_t ended;         /* by the producer */
    _Atomic uint32_t closed;        /* by acquire */

    /* Either side may be older than these four, and leave them zero. */
    _Atomic uint32_t producer_pid; /* of the last that opened it */
    _Atomic uint64_t refusal;      /* the last: the process's id times 256, plus the cause */
    sono_frame_type frame_type;
    uint32_t has_fields; /* a sono_ring_fields for each slot follows the slots */

    sono_shared_event published, room;
    sono_ring_slot slots[];
} sono_ring;

_Static_assert(offsetof(sono_ring, published) == 128, "version 1 has its events here");

/* Written before the slot's ticket. A producer that knows no fields leaves an earlier ticket here.
 */
typedef struct {
    _Atomic uint64_t ticket;
    char text[SONO_FIELD_TEXT_BYTES];
} sono_ring_fields;

static inline sono_ring_fields *sono_ring_fields_of(sono_ring *ring, size_t n_slots, size_t slot)
{
    return (sono_ring_fields *)(ring->slots + n_slots) + slot;
}

/* What each slot takes before data_offset. */
static inline size_t sono_ring_slot_bytes(bool has_fields)
{
    return sizeof(sono_ring_slot) + (has_fields ? sizeof(sono_ring_fields) : 0);
}

typedef enum { SONO_RING_SECOND_PRODUCER = 1, SONO_RING_OTHER_FRAMES } sono_ring_refusal;

/* The numbers of the file's locks. */
typedef enum { SONO_RING_OWNED, SONO_RING_READY, SONO_RING_PRODUCING } sono_ring_lock;

static inline bool sono_is_ring_endpoint(const char *endpoint)
{
    return strncmp(endpoint, "shm://", strlen("shm://")) == 0;
}

/* The shared memory's name, whose prefix keeps us off other programs' objects. False if the
 * endpoint breaks SONO_RING_NAME_RULE. */
static inline bool sono_ring_path(char out[SONO_RING_PATH_BYTES], const char *endpoint)
{
    const char *name = endpoint + strlen("shm://");
    size_t n = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    snprintf(out, SONO_RING_PATH_BYTES, "/sonopipe.%.200s", name);
    return n > 0 && n <= 200 && !name[n];
}

#endif
