/* Transposes values, for arrays that store the channels of one instant side by side, and bits, for
 * files that shuffle them before compression. */
#ifndef SONO_BASE_ARRAYS_TRANSPOSE_H
#define SONO_BASE_ARRAYS_TRANSPOSE_H

#include <stddef.h>

typedef struct {
    size_t n_rows, n_columns;      /* of the source */
    size_t from_stride, to_stride; /* values from one row to the next */
    size_t value_bytes;            /* 2, 4, 8 or 16 */
} sono_transposition;

/* to[column][row] = from[row][column]. The two must not overlap. */
void sono_transpose(void *to, const void *from, sono_transposition shape);

/* Undoes Blosc's bit shuffle, which stores bit 0 of every value, then bit 1, and so on. n_values is
 * a multiple of 8, and value_bytes is 2, 4 or 8. */
void sono_unshuffle_bits(void *to, const void *from, size_t n_values, size_t value_bytes);

#endif
