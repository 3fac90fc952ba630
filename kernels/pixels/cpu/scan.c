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

/* The loops compare in float32 and only gather flags, so that they vectorise on any processor. */
typedef struct {
    int32_t suspect, heard;
} flags;

static inline void note(flags *f, float value)
{
    f->suspect |= !(fabsf(value) < (float)SONO_MAX_SAMPLE);
    f->heard |= fabsf(value) >= FLT_MIN;
}

static flags look(const void *numbers, sono_dtype real, size_t n)
{
    flags f = {0};
    if (real == SONO_F32)
        for (size_t i = 0; i < n; i++)
            note(&f, ((const float *)numbers)[i]);
    else
        for (size_t i = 0; i < n; i++)
            note(&f, (float)((const double *)numbers)[i]);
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
