/* What a producer asks of its ring or its socket. */
#ifndef SONO_PRODUCER_LINK_H
#define SONO_PRODUCER_LINK_H

#include "base/os/clock.h"
#include "base/os/memory.h"
#include "producer/frame_type.h"
#include "producer/sonopipe_producer.h"

/* A call that gives SONO_PRODUCER_TIMEOUT has waited a moment at most, and is made again. */
typedef struct {
    size_t state_bytes;
    sono_producer_status (*create)(sono_producer *p);

    /* Sets slots, n_slots and room once the pipeline is there. */
    sono_producer_status (*connect)(sono_producer *p, double wait_s);
    bool (*is_closed)(sono_producer *p);
    bool (*is_free)(const sono_producer *p, size_t slot);

    /* The transmits from n_published up to n_transmits. */
    sono_producer_status (*publish)(sono_producer *p, size_t n_transmits);
    sono_producer_status (*end)(sono_producer *p, double wait_s);

    /* After a failed create too. */
    void (*destroy)(sono_producer *p);
} sono_link;

extern const sono_link sono_ring_link, sono_socket_link;

struct sono_producer {
    sono_producer_options options;
    sono_frame_type frame_type;
    size_t frame_bytes;
    const sono_link *link;
    void *state;

    char *slots;
    size_t n_slots;
    sono_shared_event *room; /* It is signalled when a slot comes free. */

    /* The frame that was last begun. */
    size_t slot, n_published;
    uint64_t sequence;
    double timestamp_s;
    char fields[SONO_FIELD_TEXT_BYTES]; /* the members of a header's "field_values" */
    bool takes_fields;                  /* as far as the link can tell */

    uint64_t next_sequence; /* after the last that was begun or skipped */
    bool is_open, is_filling, skipped_last, ended;
    char error[512];
    char endpoint[];
};

/* Keeps the cause for sono_producer_error, and returns status. */
sono_producer_status sono_producer_fail(sono_producer *p, sono_producer_status status,
                                        const char *format, ...)
    __attribute__((format(printf, 3, 4)));

sono_producer_status sono_producer_fail_closed(sono_producer *p);

/* As JSON, with every digit, whatever the locale. Returns text. */
enum { SONO_NUMBER_TEXT = 32 };
const char *sono_producer_print_number(char text[SONO_NUMBER_TEXT], double value);

#endif
