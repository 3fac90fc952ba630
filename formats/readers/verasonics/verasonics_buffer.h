/* A frame as a Verasonics scanner holds it, [column][row]: each column is a channel, with one
 * acquisition after another down its rows, and then padding. */
#ifndef SONO_FORMATS_READERS_VERASONICS_VERASONICS_BUFFER_H
#define SONO_FORMATS_READERS_VERASONICS_VERASONICS_BUFFER_H

#include "base/threads.h"
#include "model/format.h"

#define SONO_NO_ACQUISITION SIZE_MAX

/* Where one of a frame's traces comes from. With SONO_NO_ACQUISITION it is all zero. */
typedef struct {
    size_t acquisition, column;
} sono_trace_source;

/* It holds n_repeats frames of one subsequence, and perhaps other subsequences. */
typedef struct {
    sono_dtype dtype;
    size_t n_columns, n_rows;
    size_t n_repeats, n_acquisitions, n_rows_each;
    size_t *first_rows;     /* [repeat][acquisition] */
    bool is_interleaved;    /* a trace's odd samples are in the acquisition after its own */
    size_t samples_per_row; /* above 1, a pair of rows is kept of every twice that many samples */
    size_t n_transmits, n_channels;
    sono_trace_source *sources; /* [transmit][channel] */

    const double
        *offsets_s;  /* [repeat], from the buffer's first firing; NULL if they are unknown */
    double period_s; /* from one buffer to the next; NAN if that is unknown or uneven */
} sono_receive_buffer;

enum { SONO_MOST_SAMPLES_PER_ROW = 4 };

static inline size_t sono_receive_buffer_bytes(const sono_receive_buffer *b)
{
    return b->n_columns * b->n_rows * sono_dtype_bytes(b->dtype);
}

/* A number that rises with time among the frames of all subsequences, even where the wait between
 * two blocks is unknown: the block's, plus a fraction that grows with the time within it. */
static inline double sono_receive_buffer_order(const sono_receive_buffer *b, uint64_t block,
                                               size_t repeat)
{
    double offset_s = b->offsets_s && b->offsets_s[repeat] > 0 ? b->offsets_s[repeat] : 0;
    return (double)block + offset_s / (1 + offset_s);
}

/* What it decodes to: RF at the full sample rate, float32 if there are gaps to fill. */
sono_status sono_receive_buffer_format(sono_format *out, const sono_receive_buffer *b,
                                       sono_error *err);

/* One of its frames. `from` needs no alignment. */
void sono_receive_buffer_decode(const sono_receive_buffer *b, size_t repeat, void *to,
                                const void *from, sono_threads *threads);

#endif
