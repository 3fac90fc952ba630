/* Copies between host arrays whose axes lie in different orders. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/arrays/transpose.h"

#define INLINED static inline __attribute__((always_inline))

typedef struct {
    size_t n;
    ptrdiff_t to, from;
} axis;

/* Strips of a plane, one plane for each entry of the other axes. `along` runs fastest where the
 * values go and `across` where they come from, so that a transpose uses whole cache lines. If
 * `beyond` follows on from `across` there, the two count the plane's rows together. */
typedef struct {
    char *to[2]; /* whole values, or real and imaginary parts */
    const char *from[2];
    size_t n_parts, bytes, n_others, n_strips;
    axis along, across, beyond, others[SONO_MAX_AXES];
} move;

enum { STRIP_ROWS = 64, TILE_ROW_BYTES = 1024, LINE_BYTES = 64 };

typedef struct {
    size_t n_rows;
    ptrdiff_t to[STRIP_ROWS]; /* of each row */
} strip;

/* Values pass through this buffer, whose rows are padded. Those of an array whose width is a power
 * of two would compete for one cache set. */
typedef char tile[STRIP_ROWS][TILE_ROW_BYTES + LINE_BYTES];

/* Fills n columns of the tile. The processor does not foresee long strides, so each few columns are
 * fetched while those before them are transposed. */
static void transpose_tile(tile to, const char *from, const move *m, size_t n_rows, size_t n)
{
    enum { AT_ONCE = 32 };
    const size_t bytes = m->bytes, step = (size_t)m->along.from;
    sono_transposition shape = {0, n_rows, step / bytes, sizeof *to / bytes, bytes};
    for (size_t first = 0; first < n; first += AT_ONCE) {
        for (size_t i = first + AT_ONCE; i < SONO_MIN(first + AT_ONCE + AT_ONCE, n); i++)
            for (size_t at = 0; at < n_rows * bytes; at += LINE_BYTES)
                __builtin_prefetch(from + i * step + at, 0, 2);
        shape.n_rows = SONO_MIN(n - first, (size_t)AT_ONCE);
        sono_transpose(*to + first * bytes, from + first * step, shape);
    }
}

INLINED void fill_tile(tile to, const char *from, const move *m, size_t n_rows, size_t n,
                       size_t bytes)
{
    const ptrdiff_t along = m->along.from, across = m->across.from;
    if (across == (ptrdiff_t)bytes && along > 0 && (size_t)along % bytes == 0) {
        transpose_tile(to, from, m, n_rows, n);
        return;
    }
    for (size_t i = 0; i < n; i++)
        for (size_t row = 0; row < n_rows; row++)
            memcpy(&to[row][i * bytes], from + (ptrdiff_t)row * across + (ptrdiff_t)i * along,
                   bytes);
}

/* It is inlined for each size, so that the copies become single moves. */
INLINED void move_strip(char *to, const char *from, const move *m, const strip *s, size_t bytes)
{
    _Alignas(LINE_BYTES) tile values;
    const axis along = m->along;
    for (size_t first = 0, n; first < along.n; first += n) {
        n = SONO_MIN(along.n - first, TILE_ROW_BYTES / bytes);
        fill_tile(values, from + (ptrdiff_t)first * along.from, m, s->n_rows, n, bytes);
        for (size_t row = 0; row < s->n_rows; row++) {
            char *at = to + s->to[row] + (ptrdiff_t)first * along.to;
            if (along.to == (ptrdiff_t)bytes)
                memcpy(at, values[row], n * bytes);
            else
                for (size_t i = 0; i < n; i++)
                    memcpy(at + (ptrdiff_t)i * along.to, &values[row][i * bytes], bytes);
        }
    }
}

static void move_part(char *to, const char *from, const move *m, const strip *s)
{
    if (m->along.to == (ptrdiff_t)m->bytes && m->along.from == m->along.to)
        for (size_t row = 0; row < s->n_rows; row++)
            memcpy(to + s->to[row], from + (ptrdiff_t)row * m->across.from, m->along.n * m->bytes);
    else if (m->bytes == 2)
        move_strip(to, from, m, s, 2);
    else if (m->bytes == 4)
        move_strip(to, from, m, s, 4);
    else if (m->bytes == 8)
        move_strip(to, from, m, s, 8);
    else
        move_strip(to, from, m, s, 16);
}

static void move_item(void *context, size_t item, size_t worker)
{
    const move *m = context;
    (void)worker;
    const size_t first = item % m->n_strips * STRIP_ROWS;
    strip s = {.n_rows = SONO_MIN(m->across.n * m->beyond.n - first, (size_t)STRIP_ROWS)};
    for (size_t row = first; row < first + s.n_rows; row++)
        s.to[row - first] = (ptrdiff_t)(row % m->across.n) * m->across.to +
                            (ptrdiff_t)(row / m->across.n) * m->beyond.to;
    ptrdiff_t to = 0, from = (ptrdiff_t)first * m->across.from;
    item /= m->n_strips;
    for (size_t i = m->n_others; i-- > 0; item /= m->others[i].n) {
        to += (ptrdiff_t)(item % m->others[i].n) * m->others[i].to;
        from += (ptrdiff_t)(item % m->others[i].n) * m->others[i].from;
    }
    for (size_t part = 0; part < m->n_parts; part++)
        move_part(m->to[part] + to, m->from[part] + from, m, &s);
}

static axis take(move *m, axis *one)
{
    axis taken = *one;
    *one = m->others[--m->n_others];
    return taken;
}

static axis take_fastest(move *m, bool where_they_go)
{
    axis *best = m->others;
    for (axis *a = m->others; a < m->others + m->n_others; a++)
        if (where_they_go ? llabs(a->to) < llabs(best->to) : llabs(a->from) < llabs(best->from))
            best = a;
    return m->n_others ? take(m, best) : (axis){1, 0, 0};
}

static axis take_beyond(move *m)
{
    for (axis *a = m->others; a < m->others + m->n_others; a++)
        if (a->from == (ptrdiff_t)m->across.n * m->across.from)
            return take(m, a);
    return (axis){1, 0, 0};
}

static char *imaginary_parts(const sono_array *a)
{
    return a->imaginary ? a->imaginary
                        : (char *)a->data + sono_dtype_bytes(sono_dtype_real(a->dtype));
}

void sono_array_move(const sono_array *to, const sono_array *from, sono_threads *threads)
{
    if (sono_array_is_packed(to) && sono_array_is_packed(from)) {
        sono_threads_copy(threads, to->data, from->data, sono_array_bytes(from));
        return;
    }
    sono_array a = sono_array_strided(to), b = sono_array_strided(from);
    const bool is_split = a.imaginary || b.imaginary;
    move m = {.to = {a.data, imaginary_parts(&a)},
              .from = {b.data, imaginary_parts(&b)},
              .n_parts = is_split ? 2 : 1,
              .bytes = sono_dtype_bytes(is_split ? sono_dtype_real(a.dtype) : a.dtype)};
    for (size_t i = 0; i < a.rank; i++)
        if (a.shape[i] > 1)
            m.others[m.n_others++] = (axis){a.shape[i], a.strides[i], b.strides[i]};
    m.along = take_fastest(&m, true);
    m.across = take_fastest(&m, false);
    m.beyond = take_beyond(&m);
    size_t n_items = m.n_strips = sono_ceil_div(m.across.n * m.beyond.n, STRIP_ROWS);
    for (size_t i = 0; i < m.n_others; i++)
        n_items *= m.others[i].n;
    sono_threads_for(threads, n_items, move_item, &m);
}
