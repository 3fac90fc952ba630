/* For files that store the channels of one instant side by side, as zea's and most scanners' do. */
#ifndef SONO_FORMATS_TRANSPOSE_H
#define SONO_FORMATS_TRANSPOSE_H

#include <stddef.h>

typedef struct {
    size_t n_rows, n_columns;      /* of the source */
    size_t from_stride, to_stride; /* values from one row to the next */
    size_t value_bytes;            /* 2, 4, 8 or 16 */
} sono_transposition;

/* to[column][row] = from[row][column]. The two must not overlap. */
void sono_transpose(void *to, const void *from, sono_transposition shape);

#endif
