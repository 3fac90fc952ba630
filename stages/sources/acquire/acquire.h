/* What acquire's two ways in share: the keys, the tallies and the waiting. */
#ifndef SONO_STAGES_SOURCES_ACQUIRE_ACQUIRE_H
#define SONO_STAGES_SOURCES_ACQUIRE_ACQUIRE_H

#include <stdatomic.h>

#include "formats/reader.h"
#include "producer/frame_type.h"
#include "stages/sources/fields.h"
#include "stages/sources/incoming.h"

typedef struct sono_acquire sono_acquire;

/* As in a stage's class. */
typedef struct {
    sono_status (*configure)(sono_acquire *a, sono_error *err);
    void (*prepare)(sono_acquire *a);
    sono_status (*start)(sono_acquire *a, sono_error *err);
    sono_status (*produce)(sono_acquire *a, sono_error *err);
    void (*stop_receiving)(sono_acquire *a);
    sono_backlog (*backlog)(sono_acquire *a);
    void (*reclaim)(sono_acquire *a, const sono_frames *frames); /* if it can lend */
    void (*release)(sono_acquire *a);
} sono_inlet;

extern const sono_inlet sono_ring_inlet, sono_socket_inlet;

struct sono_acquire {
    const char *endpoint, *allow_users, *like;
    const cJSON *acquisition, *shape, *axes, *buffer, *subsequence, *subsequences, *fields;
    int dtype;
    double timeout_s;
    size_t backlog_bytes, n_slots;

    sono_stage *stage;
    const sono_inlet *inlet;
    void *state;            /* the inlet's, from its configure to its release */
    sono_incoming incoming; /* with `like`, only its format is set */
    sono_reader *workspace; /* that `like` names */
    sono_acquisition *parsed;
    sono_format format; /* of its output, with the fields */
    size_t n_declared;  /* the first of those, which the producer gives */
    sono_wavelength_order light;
    sono_frame_type frame_type; /* as it is sent */
    size_t frame_bytes;         /* as it is sent */
    size_t transmit_bytes;      /* as it is passed on, and unless `like` is given as it is sent */
    bool lends;

    /* What is sent as one frame may hold several of ours, or one that was taken some time into it.
     * It then comes whole, and goes through sono_acquire_unpack. */
    bool unpacks;
    size_t n_repeats;        /* otherwise 1 */
    const double *offsets_s; /* [repeat]; if NULL they follow from the frame rate */
    double period_s;         /* from one that is sent to the next, if that is known */
    atomic_size_t n_unsent;  /* of the one that is being unpacked */

    /* Each further port has a state of its own, which only describes and unpacks its frames. */
    sono_acquire *owner, *next_port; /* The owner is the stage itself, and the first in the list. */
    uint64_t n_unpacked;             /* messages or slots */

    bool has_begun, has_ended, warned_of_zeros, warned_of_fields;
    uint64_t last_sequence; /* of the last frame that began */
    uint64_t n_warnings[SONO_N_TALLIES];
    sono_error first_refusal; /* of a message or an unfit producer */
};

/* How long one wait for the producer lasts. */
#define SONO_ACQUIRE_MOMENT_S 0.05

/* Fails the run if nothing has come since since_s for too long. */
void sono_acquire_check_timeout(sono_acquire *a, double since_s);

/* Each tallies what it learns of the producer. next_sequence is 0 if that did not tell it. */
void sono_acquire_note_frame(sono_acquire *a, uint64_t sequence);
void sono_acquire_note_end(sono_acquire *a, uint64_t next_sequence);
void sono_acquire_note_disconnect(sono_acquire *a, const char *cause);
void sono_acquire_note_bad(sono_acquire *a, const sono_error *why);

/* Of producers that were refused, by name. One thread at a time calls these two. */
void sono_acquire_note_second_producer(sono_acquire *a, const char *refused, const char *feeding);
void sono_acquire_note_unfit_producer(sono_acquire *a, const char *refused);

/* Fills the stamp's fields from the JSON text of a header, which may be NULL. A field that is
 * missing or wrong is left unknown, with a warning, and the frame is kept. */
void sono_acquire_read_fields(sono_acquire *a, sono_stamp *stamp, const char *header);

/* Copies transmits as they were sent into their place in a frame. */
void sono_acquire_copy(sono_acquire *a, void *frame, const void *from, size_t repeat,
                       size_t first_transmit, size_t n_transmits);

/* Sends every frame of a whole message or slot, on every port. It gives up the buffer that
 * was taken, and holds none when it returns. */
sono_status sono_acquire_unpack(sono_acquire *a, const void *buffer, sono_stamp stamp,
                                sono_error *err);

/* False, with the message noted as bad, if these transmits of the last frame that began hold a
 * value that is not finite. */
bool sono_acquire_check(sono_acquire *a, const void *frame, size_t first_transmit,
                        size_t n_transmits);

#endif
