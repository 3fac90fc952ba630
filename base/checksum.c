#include "base/checksum.h"

#include <stdatomic.h>
#include <string.h>

enum { PIECE_BYTES = 1 << 19, N_LANES = 8, STRIDE_BYTES = N_LANES * sizeof(uint64_t) };

typedef struct {
    uint64_t seed;
    const char *data;
    size_t bytes;
    atomic_uint_least64_t sum;
} summing;

/* It can be undone, so a change to any one word always changes the result. */
static inline uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

static inline void mix_stride(uint64_t lanes[N_LANES], const char *from)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < N_LANES; i++) {
        uint64_t word;
        memcpy(&word, from + i * sizeof word, sizeof word);
        lanes[i] = mix(lanes[i], word);
    }
}

static void add_piece(void *context, size_t item, size_t worker)
{
    summing *s = context;
    size_t at = item * PIECE_BYTES, end = SONO_MIN(s->bytes, at + PIECE_BYTES);
    uint64_t lanes[N_LANES] = {0}, hash = mix(mix(s->bytes, s->seed), item);
    char tail[STRIDE_BYTES] = {0};
    (void)worker;
    for (; at + STRIDE_BYTES <= end; at += STRIDE_BYTES)
        mix_stride(lanes, s->data + at);
    mix_stride(lanes, memcpy(tail, s->data + at, end - at));
    for (size_t i = 0; i < N_LANES; i++)
        hash = mix(hash, lanes[i]);
    s->sum += mix(hash, 0);
}

uint64_t sono_checksum(uint64_t seed, const void *data, size_t bytes, sono_threads *threads)
{
    summing s = {seed, data, bytes, 0};
    sono_threads_for(threads, sono_ceil_div(bytes, PIECE_BYTES), add_piece, &s);
    return s.sum;
}
