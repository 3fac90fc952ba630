#include "base/arrays/transpose.h"

#include <stdint.h>
#include <string.h>

enum { VECTOR_BYTES = 16 };

typedef uint8_t vector8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vector16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vector32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vector64 __attribute__((vector_size(VECTOR_BYTES)));

/* Inlined with a constant value_bytes, so that the loops unroll and the vectors stay in registers.
 */
#define INLINE static inline __attribute__((always_inline))

/* The values of a and b by turns. */
INLINE void interleave(vector16 out[2], vector16 a, vector16 b, size_t value_bytes)
{
    if (value_bytes == 1) {
        out[0] = (vector16)__builtin_shufflevector((vector8)a, (vector8)b, 0, 16, 1, 17, 2, 18, 3,
                                                   19, 4, 20, 5, 21, 6, 22, 7, 23);
        out[1] = (vector16)__builtin_shufflevector((vector8)a, (vector8)b, 8, 24, 9, 25, 10, 26, 11,
                                                   27, 12, 28, 13, 29, 14, 30, 15, 31);
    } else if (value_bytes == 2) {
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
    vector16 rows[VECTOR_BYTES], next[VECTOR_BYTES];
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

/* Exchanges the bits of `low` that are `step` above the mask with those of `high` that are in it.
 */
INLINE void swap_bits(vector16 *low, vector16 *high, int step, uint16_t mask)
{
    vector16 differ = ((*low >> step) ^ *high) & mask;
    *high ^= differ;
    *low ^= differ << step;
}

/* Bit j of each byte of rows[k] changes places with bit k of that byte of rows[j]. */
INLINE void transpose_bits(vector16 rows[8])
{
    for (size_t k = 0; k < 4; k++)
        swap_bits(&rows[2 * k], &rows[2 * k + 1], 1, 0x5555);
    for (size_t k = 0; k < 4; k++)
        swap_bits(&rows[k + (k & 2)], &rows[k + (k & 2) + 2], 2, 0x3333);
    for (size_t k = 0; k < 4; k++)
        swap_bits(&rows[k], &rows[k + 4], 4, 0x0f0f);
}

enum { MOST_PLANES = 64, TILE_BYTES = 256 };

/* Makes 8 values from each of VECTOR_BYTES bytes of the planes, which are TILE_BYTES apart. */
INLINE void join_planes(char *to, const char *planes, size_t value_bytes)
{
    vector16 bytes[MOST_PLANES]; /* [which of the 8 values][its byte] */
    for (size_t byte = 0; byte < value_bytes; byte++) {
        vector16 rows[8];
        for (size_t bit = 0; bit < 8; bit++)
            memcpy(&rows[bit], planes + (8 * byte + bit) * TILE_BYTES, VECTOR_BYTES);
        transpose_bits(rows);
        for (size_t value = 0; value < 8; value++)
            bytes[value * value_bytes + byte] = rows[value];
    }
    sono_transposition shape = {.from_stride = VECTOR_BYTES, .to_stride = 8 * value_bytes};
    for (size_t row = 0; row < 8 * value_bytes; row += VECTOR_BYTES)
        transpose_square(to + row, (const char *)&bytes[row], shape, 1);
}

/* Planes tend to lie a power of two apart, and would evict each other from the cache, so a tile of
 * each is copied first. */
INLINE void unshuffle_bits(char *to, const char *from, size_t n_values, size_t value_bytes)
{
    const size_t n_planes = 8 * value_bytes, plane_bytes = n_values / 8;
    char tile[MOST_PLANES * TILE_BYTES];
    for (size_t first = 0; first < plane_bytes; first += TILE_BYTES) {
        size_t n = plane_bytes - first;
        if (n >= TILE_BYTES) {
            for (size_t plane = 0; plane < n_planes; plane++)
                memcpy(tile + plane * TILE_BYTES, from + plane * plane_bytes + first, TILE_BYTES);
            for (size_t i = 0; i < TILE_BYTES; i += VECTOR_BYTES)
                join_planes(to + (first + i) * n_planes, tile + i, value_bytes);
            continue;
        }
        char last[MOST_PLANES * TILE_BYTES];
        memset(tile, 0, n_planes * TILE_BYTES);
        for (size_t plane = 0; plane < n_planes; plane++)
            memcpy(tile + plane * TILE_BYTES, from + plane * plane_bytes + first, n);
        for (size_t i = 0; i < n; i += VECTOR_BYTES)
            join_planes(last + i * n_planes, tile + i, value_bytes);
        memcpy(to + first * n_planes, last, n * n_planes);
    }
}

void sono_unshuffle_bits(void *to, const void *from, size_t n_values, size_t value_bytes)
{
    switch (value_bytes) {
    case 2: unshuffle_bits(to, from, n_values, 2); break;
    case 4: unshuffle_bits(to, from, n_values, 4); break;
    default: unshuffle_bits(to, from, n_values, 8); break;
    }
}
