/* A frame as a Verasonics scanner holds it, [column][row]: each column is a channel, with one
 * acquisition after another down its rows, and then padding. */
#ifndef SONO_FORMATS_VERASONICS_BUFFER_H
#define SONO_FORMATS_VERASONICS_BUFFER_H

#include "base/threads.h"
#include "model/format.h"

typedef struct {
    sono_dtype dtype;
    size_t n_columns, n_rows;
    size_t n_acquisitions, n_rows_each;
    size_t *first_rows;     /* [acquisition] */
    size_t samples_per_row; /* above 1, a pair of rows is kept of every twice that many samples */
} sono_receive_buffer;

enum { SONO_MOST_SAMPLES_PER_ROW = 4 };

static inline size_t sono_receive_buffer_bytes(const sono_receive_buffer *b)
{
    return b->n_columns * b->n_rows * sono_dtype_bytes(b->dtype);
}

/* What it decodes to: RF at the full sample rate, float32 if there are gaps to fill. */
sono_status sono_receive_buffer_format(sono_format *out, const sono_receive_buffer *b,
                                       sono_error *err);

/* One frame. `from` needs no alignment. */
void sono_receive_buffer_decode(const sono_receive_buffer *b, void *to, const void *from,
                                sono_threads *threads);

#endif
