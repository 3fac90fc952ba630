/* Looks through host samples for values that no kernel can take, and for silence. */
#include "kernels/pixels/pixels.h"

#include <float.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

enum { PIECE = 1 << 16 }; /* real numbers that a thread takes at a time */

typedef struct {
    const char *numbers;
    sono_dtype real;
    size_t n_numbers;
    atomic_size_t first_bad;
    atomic_bool heard;
} scan;

static bool is_bad(double value) { return !(fabs(value) <= (float)SONO_MAX_SAMPLE); }

typedef struct {
    bool suspect, heard;
} flags;

enum { BLOCK_BYTES = 64, N_PARTS = BLOCK_BYTES / sizeof(int16_t) };

/* A number's exponent lies in its top 16 bits, and any processor takes the maxima of those eight at
 * a time. So this gives numbers that are within a factor of 2 of the largest in each place. */
static void raise_block(int16_t most[N_PARTS], const void *block)
{
    int16_t parts[N_PARTS];
    memcpy(parts, block, sizeof parts);
    for (size_t k = 0; k < N_PARTS; k++)
        most[k] = SONO_MAX(most[k], (int16_t)(parts[k] & INT16_MAX));
}

static flags look(const char *numbers, sono_dtype real, size_t n)
{
    const size_t bytes = n * sono_dtype_bytes(real), n_whole = bytes - bytes % BLOCK_BYTES;
    int16_t most[N_PARTS] = {0};
    char rest[BLOCK_BYTES] = {0};
    for (size_t at = 0; at < n_whole; at += BLOCK_BYTES)
        raise_block(most, numbers + at);
    memcpy(rest, numbers + n_whole, bytes - n_whole);
    raise_block(most, rest);

    union {
        float singles[BLOCK_BYTES / sizeof(float)];
        double doubles[BLOCK_BYTES / sizeof(double)];
    } largest;
    memcpy(&largest, most, sizeof largest);
    flags f = {0};
    for (size_t k = 0; k < BLOCK_BYTES / sono_dtype_bytes(real); k++) {
        const double value = real == SONO_F32 ? largest.singles[k] : largest.doubles[k];
        f.suspect |= !(value < SONO_MAX_SAMPLE / 2);
        f.heard |= value >= FLT_MIN;
    }
    return f;
}

static void scan_piece(void *context, size_t item, size_t worker)
{
    scan *s = context;
    (void)worker;
    size_t i = item * PIECE, end = SONO_MIN(i + PIECE, s->n_numbers);
    flags f = look(s->numbers + i * sono_dtype_bytes(s->real), s->real, end - i);
    if (f.heard || f.suspect)
        atomic_store(&s->heard, true);
    if (!f.suspect)
        return;
    while (i < end && !is_bad(sono_dtype_load(s->numbers, s->real, i)))
        i++;
    size_t seen = atomic_load(&s->first_bad);
    while (i < end && i < seen && !atomic_compare_exchange_weak(&s->first_bad, &seen, i))
        ;
}

/* Bytes are all 0 if the first is and each equals the next. */
static bool is_zero(const char *bytes, size_t n)
{
    return n == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, n - 1) == 0);
}

sono_scan_result sono_scan(const void *in, sono_dtype dtype, size_t n, sono_threads *threads)
{
    if (sono_dtype_is_integer(dtype))
        return (sono_scan_result){n, is_zero(in, n * sono_dtype_bytes(dtype))};
    size_t per_value = sono_dtype_is_complex(dtype) ? 2 : 1;
    scan s = {in, sono_dtype_real(dtype), n * per_value, n * per_value, false};
    sono_threads_for(threads, sono_ceil_div(s.n_numbers, PIECE), scan_piece, &s);
    return (sono_scan_result){atomic_load(&s.first_bad) / per_value, !atomic_load(&s.heard)};
}
