/* The scanner's side of sonopipe's `acquire` stage: open, then begin, fill and publish each frame,
 * then end and close. One thread at a time may use a producer. See docs/howto/live.md. */
#ifndef SONOPIPE_PRODUCER_H
#define SONOPIPE_PRODUCER_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sono_producer sono_producer;

typedef enum {
    SONO_PRODUCER_OK,
    SONO_PRODUCER_SKIPPED, /* no room, or no pipeline yet: go on to the next frame */
    SONO_PRODUCER_TIMEOUT, /* nothing is lost, and the producer may go on */
    SONO_PRODUCER_CLOSED,  /* the pipeline has ended or hung up; open again for its next run */
    SONO_PRODUCER_ERROR,
} sono_producer_status;

typedef struct {
    const char *endpoint; /* acquire's: tcp://HOST:PORT, ipc://PATH or shm://NAME */
    size_t n_transmits;   /* in a frame; 1 will do for frames that are only published whole */
    size_t transmit_bytes;
    bool skip_when_full; /* begin never waits, as a scanner cannot */
    double timeout_s;    /* the longest that one call waits; 0 = no limit */
} sono_producer_options;

/* In place of a timestamp: the frame bears its arrival time. */
#define SONO_NO_TIMESTAMP NAN

/* Waits for the pipeline; after a timeout, begin and end go on looking for it. The caller closes
 * *out whatever the status. */
sono_producer_status sono_producer_open(sono_producer **out, const sono_producer_options *options);

/* The same for a producer that states what its frames are, so that a pipeline which expects other
 * frames of the same size refuses them. dtype is NumPy's name, such as "int16", or NULL. shape has
 * the `rank` lengths of one frame, slowest first, as in acquire's config; rank may be 0. */
sono_producer_status sono_producer_open_typed(sono_producer **out,
                                              const sono_producer_options *options,
                                              const char *dtype, const size_t *shape, size_t rank);

/* Gives the memory of the next frame, which holds what was last written there. A frame that was
 * begun and not published whole is given up. Sequence numbers rise, up to 2^53. */
sono_producer_status sono_producer_begin(sono_producer *producer, void **frame, uint64_t sequence,
                                         double timestamp_s);

/* Between begin and the frame's first publish: the n numbers, in C order, of a field that acquire's
 * config declares, such as the 16 of "pose". They hold for this frame alone. After an error the
 * frame can still be published. */
sono_producer_status sono_producer_set_field(sono_producer *producer, const char *name,
                                             const double *values, size_t n);

/* The frame's first n_transmits are in place and will not be written again. Never waits. Once that
 * is all of them, the memory is no longer the caller's. */
sono_producer_status sono_producer_publish(sono_producer *producer, size_t n_transmits);

/* Ends the stream, and with it the run. On a socket it waits until the pipeline has had it all. */
sono_producer_status sono_producer_end(sono_producer *producer);

/* Never waits. Without an end, the pipeline waits for another producer. */
void sono_producer_close(sono_producer **producer);

/* Why the last call gave TIMEOUT, CLOSED or ERROR. Takes the NULL of an open without memory. */
const char *sono_producer_error(const sono_producer *producer);

/* Each piece of memory that begin can give, for index 0, 1, ... and then NULL: to register with a
 * DMA engine, or to fill beforehand. There are none until the pipeline is found. */
void *sono_producer_slot(const sono_producer *producer, size_t index);

#ifdef __cplusplus
}
#endif

#endif
