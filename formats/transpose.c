#include "formats/transpose.h"

#include <stdint.h>
#include <string.h>

enum { VECTOR_BYTES = 16 };

typedef uint16_t vector16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vector32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vector64 __attribute__((vector_size(VECTOR_BYTES)));

/* Inlined with a constant value_bytes, so that the loops unroll and the vectors stay in registers.
 */
#define INLINE static inline __attribute__((always_inline))

/* The values of a and b by turns. */
INLINE void interleave(vector16 out[2], vector16 a, vector16 b, size_t value_bytes)
{
    if (value_bytes == 2) {
        out[0] = __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
        out[1] = __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
    } else if (value_bytes == 4) {
        out[0] = (vector16)__builtin_shufflevector((vector32)a, (vector32)b, 0, 4, 1, 5);
        out[1] = (vector16)__builtin_shufflevector((vector32)a, (vector32)b, 2, 6, 3, 7);
    } else {
        out[0] = (vector16)__builtin_shufflevector((vector64)a, (vector64)b, 0, 2);
        out[1] = (vector16)__builtin_shufflevector((vector64)a, (vector64)b, 1, 3);
    }
}

/* A square of n rows, one vector wide. Interleaving its two halves log2(n) times transposes it. */
INLINE void transpose_square(char *to, const char *from, sono_transposition s, size_t value_bytes)
{
    const size_t n = VECTOR_BYTES / value_bytes;
    vector16 rows[VECTOR_BYTES / 2], next[VECTOR_BYTES / 2];
    for (size_t i = 0; i < n; i++)
        memcpy(&rows[i], from + i * s.from_stride * value_bytes, VECTOR_BYTES);
    for (size_t pass = 1; pass < n; pass *= 2) {
        for (size_t i = 0; i < n / 2; i++)
            interleave(&next[2 * i], rows[i], rows[i + n / 2], value_bytes);
        for (size_t i = 0; i < n; i++)
            rows[i] = next[i];
    }
    for (size_t i = 0; i < n; i++)
        memcpy(to + i * s.to_stride * value_bytes, &rows[i], VECTOR_BYTES);
}

INLINE void transpose(char *to, const char *from, sono_transposition s, size_t value_bytes)
{
    const size_t n = VECTOR_BYTES / value_bytes;
    size_t whole_rows = s.n_rows - s.n_rows % n, whole_columns = s.n_columns - s.n_columns % n;
    for (size_t column = 0; column < whole_columns; column += n)
        for (size_t row = 0; row < whole_rows; row += n)
            transpose_square(to + (column * s.to_stride + row) * value_bytes,
                             from + (row * s.from_stride + column) * value_bytes, s, value_bytes);
    for (size_t column = 0; column < s.n_columns; column++)
        for (size_t row = column < whole_columns ? whole_rows : 0; row < s.n_rows; row++)
            memcpy(to + (column * s.to_stride + row) * value_bytes,
                   from + (row * s.from_stride + column) * value_bytes, value_bytes);
}

void sono_transpose(void *to, const void *from, sono_transposition shape)
{
    switch (shape.value_bytes) {
    case 2: transpose(to, from, shape, 2); break;
    case 4: transpose(to, from, shape, 4); break;
    case 8: transpose(to, from, shape, 8); break;
    default: transpose(to, from, shape, VECTOR_BYTES); break;
    }
}
