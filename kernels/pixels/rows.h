/* Copies some rows of each frame, of any dtype: out[frame][i] = in[frame][rows[i]]. */
#ifndef SONO_KERNELS_PIXELS_ROWS_H
#define SONO_KERNELS_PIXELS_ROWS_H

#include "base/target.h"

SONO_BEGIN_C

/* Pointers are in the target's space. */
typedef struct {
    void *out;
    const void *in;
    const uint32_t *rows;
    size_t n_frames, n_rows, n_in_rows;
    size_t row_bytes; /* even, as every dtype's size is */
} sono_row_copy;

/* Which row of the input batch a row of the output batch is. */
SONO_INLINE size_t sono_row_source(const sono_row_copy *copy, size_t row)
{
    return row / copy->n_rows * copy->n_in_rows + copy->rows[row % copy->n_rows];
}

/* On a GPU the work is queued on the stream. */
sono_status sono_copy_rows(const sono_row_copy *copy, const sono_target *target, sono_stream stream,
                           sono_error *err);

sono_status sono_copy_rows_cuda(const sono_row_copy *copy, sono_stream stream, sono_error *err);

SONO_END_C

#endif
