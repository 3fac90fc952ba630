#include "stages/sources/staging.h"

#include <stdatomic.h>
#include <string.h>

#include "base/threads_linger.h"
#include "kernels/pixels/pixels.h"

#if SONO_X86
#include <immintrin.h>
#endif

/* A piece stays in a core's own cache from its copy to its check. */
enum { PIECE_BYTES = 1 << 17, LINE_BYTES = 64, PAGE_BYTES = 4096, BLOCK_BYTES = 4 * PAGE_BYTES };

#if SONO_X86
static inline void stream_line(char *to, const char *from)
{
    for (size_t i = 0; i < LINE_BYTES; i += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(to + i), _mm_loadu_si128((const __m128i *)(from + i)));
}

/* The processor prefetches within each page, so it has more reads under way from four at once.
 * Asking for the next block keeps still more under way. */
static void stream_block(char *to, const char *from)
{
    for (size_t line = 0; line < PAGE_BYTES; line += LINE_BYTES)
        for (size_t at = line; at < BLOCK_BYTES; at += PAGE_BYTES) {
            _mm_prefetch(from + at + BLOCK_BYTES, _MM_HINT_T1);
            stream_line(to + at, from + at);
        }
}
#endif

/* An ordinary store first reads the line that it overwrites, and the bus then has to fetch that
 * line from a core's cache. Streaming stores need neither. */
static void copy_past_cache(char *to, const char *from, size_t bytes)
{
    size_t done = 0;
#if SONO_X86
    done = SONO_MIN(bytes, -(uintptr_t)to % LINE_BYTES);
    memcpy(to, from, done);
    for (; done + BLOCK_BYTES <= bytes; done += BLOCK_BYTES)
        stream_block(to + done, from + done);
    for (; done + LINE_BYTES <= bytes; done += LINE_BYTES)
        stream_line(to + done, from + done);
    _mm_sfence();
#endif
    memcpy(to + done, from + done, bytes - done);
}

typedef struct {
    char *to;
    const char *from;
    sono_dtype dtype;
    size_t bytes;
    bool bypasses_cache;
    atomic_bool is_finite;
} staging;

static void copy_piece(void *context, size_t item, size_t worker)
{
    staging *s = context;
    (void)worker;
    size_t at = item * PIECE_BYTES, bytes = SONO_MIN(s->bytes - at, (size_t)PIECE_BYTES);
    size_t n = bytes / sono_dtype_bytes(s->dtype);
    if (s->bypasses_cache)
        copy_past_cache(s->to + at, s->from + at, bytes);
    else
        memcpy(s->to + at, s->from + at, bytes);
    if (!sono_dtype_is_integer(s->dtype) &&
        sono_scan(s->from + at, s->dtype, n, NULL).first_bad < n)
        s->is_finite = false;
}

bool sono_staging_copy(void *to, const void *from, sono_dtype dtype, size_t n, bool bypasses_cache,
                       sono_threads *threads)
{
    staging s = {to, from, dtype, n * sono_dtype_bytes(dtype), bypasses_cache, true};
    sono_threads_for_and_linger(threads, sono_ceil_div(s.bytes, PIECE_BYTES), copy_piece, &s);
    return s.is_finite;
}
