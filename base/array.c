#include "base/array.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/gpu.h"

sono_status sono_array_check(const sono_array *a, sono_error *err)
{
    if ((unsigned)a->dtype > SONO_C128)
        return sono_refuse(err, "dtype", "%d is no sono_dtype", (int)a->dtype);
    if (a->rank < 1 || a->rank > SONO_MAX_AXES)
        return sono_refuse(err, "shape", "need 1 to %d axes, got %zu", SONO_MAX_AXES, a->rank);
    double n = 1;
    for (size_t i = 0; i < a->rank; i++)
        n *= (double)a->shape[i];
    char text[SONO_ARRAY_TEXT];
    if (n < 1 || n > 0x1p50)
        return sono_refuse(err, "shape", "%s is %s", sono_array_text(text, a),
                           n < 1 ? "empty" : "too large");
    if (a->imaginary && !sono_dtype_is_complex(a->dtype))
        return sono_refuse(err, "dtype", "%s has no imaginary parts", sono_dtype_name(a->dtype));
    return SONO_OK;
}

size_t sono_array_bytes(const sono_array *a)
{
    size_t bytes = sono_dtype_bytes(a->dtype);
    for (size_t i = 0; i < a->rank; i++)
        bytes *= a->shape[i];
    return bytes;
}

static size_t item_bytes(const sono_array *a)
{
    return sono_dtype_bytes(a->imaginary ? sono_dtype_real(a->dtype) : a->dtype);
}

sono_array sono_array_strided(const sono_array *a)
{
    sono_array out = *a;
    size_t stride = item_bytes(a);
    for (size_t i = a->rank; !a->has_strides && i-- > 0; stride *= a->shape[i])
        out.strides[i] = (ptrdiff_t)stride;
    out.has_strides = true;
    return out;
}

sono_array sono_array_packed(const sono_array *a, void *data)
{
    sono_array out = {.data = data, .dtype = a->dtype, .rank = a->rank};
    memcpy(out.shape, a->shape, sizeof out.shape);
    return out;
}

sono_array sono_array_rows(const sono_array *a, size_t first, size_t n)
{
    sono_array out = sono_array_strided(a);
    ptrdiff_t offset = (ptrdiff_t)first * out.strides[0];
    out.data = (char *)a->data + offset;
    if (a->imaginary)
        out.imaginary = (char *)a->imaginary + offset;
    out.shape[0] = n;
    return out;
}

enum { FRAMES_RANK = 4 };

size_t sono_array_count_frames(const sono_array *frames)
{
    return frames->shape[0] * (frames->rank > FRAMES_RANK ? frames->shape[1] : 1);
}

sono_array sono_array_frames(const sono_array *frames, size_t first, size_t n)
{
    sono_array run = *frames;
    if (frames->rank > FRAMES_RANK) {
        run = sono_array_rows(frames, first / frames->shape[1], 1);
        first %= frames->shape[1];
        run.rank = FRAMES_RANK;
        memmove(run.shape, run.shape + 1, FRAMES_RANK * sizeof *run.shape);
        memmove(run.strides, run.strides + 1, FRAMES_RANK * sizeof *run.strides);
    }
    return sono_array_rows(&run, first, SONO_MIN(n, run.shape[0] - first));
}

bool sono_array_is_packed(const sono_array *a)
{
    size_t stride = item_bytes(a);
    for (size_t i = a->rank; a->has_strides && i-- > 0; stride *= a->shape[i])
        if (a->shape[i] > 1 && a->strides[i] != (ptrdiff_t)stride)
            return false;
    return !a->imaginary;
}

bool sono_array_is_like(const sono_array *a, const sono_array *b)
{
    return a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

char *sono_array_text(char text[SONO_ARRAY_TEXT], const sono_array *a)
{
    bool is_pair = sono_dtype_is_complex(a->dtype) && sono_dtype_is_integer(a->dtype);
    int at = sprintf(text, "%s%s [", is_pair ? "complex " : "", sono_dtype_name(a->dtype));
    for (size_t i = 0; i < a->rank; i++)
        at += sprintf(text + at, "%s%zu", i ? ", " : "", a->shape[i]);
    sprintf(text + at, "]");
    return text;
}

typedef struct {
    size_t n;
    ptrdiff_t to, from;
} axis;

/* Strips of a plane, one plane for each entry of the other axes. `along` runs fastest where the
 * values go and `across` where they come from, so that a transpose uses whole cache lines. */
typedef struct {
    char *to[2]; /* whole values, or real and imaginary parts */
    const char *from[2];
    size_t n_parts, bytes, n_others, n_strips;
    axis along, across, others[SONO_MAX_AXES];
} move;

enum { STRIP = 32 };

/* It is inlined for each size, so that the copies become single moves. Squares pass through a
 * buffer, because the rows of an array whose width is a power of two compete for one cache set. */
static inline __attribute__((always_inline)) void move_strip(char *to, const char *from, axis along,
                                                             axis across, size_t bytes)
{
    char square[STRIP * STRIP * 16];
    for (size_t first = 0; first < along.n; first += STRIP) {
        ptrdiff_t n = (ptrdiff_t)SONO_MIN(along.n - first, (size_t)STRIP);
        for (ptrdiff_t i = 0; i < n; i++)
            for (ptrdiff_t row = 0; row < (ptrdiff_t)across.n; row++)
                memcpy(square + (row * STRIP + i) * bytes,
                       from + row * across.from + i * along.from, bytes);
        for (ptrdiff_t row = 0; row < (ptrdiff_t)across.n; row++) {
            const char *values = square + row * STRIP * bytes;
            if (along.to == (ptrdiff_t)bytes && n == STRIP)
                memcpy(to + row * across.to, values, STRIP * bytes);
            else
                for (ptrdiff_t i = 0; i < n; i++)
                    memcpy(to + row * across.to + i * along.to, values + i * bytes, bytes);
        }
        to += n * along.to;
        from += n * along.from;
    }
}

static void move_part(const move *m, char *to, const char *from, axis across)
{
    if (m->along.to == (ptrdiff_t)m->bytes && m->along.from == m->along.to)
        for (ptrdiff_t row = 0; row < (ptrdiff_t)across.n; row++)
            memcpy(to + row * across.to, from + row * across.from, m->along.n * m->bytes);
    else if (m->bytes == 2)
        move_strip(to, from, m->along, across, 2);
    else if (m->bytes == 4)
        move_strip(to, from, m->along, across, 4);
    else if (m->bytes == 8)
        move_strip(to, from, m->along, across, 8);
    else
        move_strip(to, from, m->along, across, 16);
}

static void move_item(void *context, size_t item, size_t worker)
{
    const move *m = context;
    (void)worker;
    size_t first = item % m->n_strips * STRIP;
    axis across = {SONO_MIN(m->across.n - first, (size_t)STRIP), m->across.to, m->across.from};
    ptrdiff_t to = (ptrdiff_t)first * across.to, from = (ptrdiff_t)first * across.from;
    item /= m->n_strips;
    for (size_t i = m->n_others; i-- > 0; item /= m->others[i].n) {
        to += (ptrdiff_t)(item % m->others[i].n) * m->others[i].to;
        from += (ptrdiff_t)(item % m->others[i].n) * m->others[i].from;
    }
    for (size_t part = 0; part < m->n_parts; part++)
        move_part(m, m->to[part] + to, m->from[part] + from, across);
}

static axis take_fastest(move *m, bool where_they_go)
{
    if (!m->n_others)
        return (axis){1, 0, 0};
    axis *best = m->others;
    for (axis *a = m->others; a < m->others + m->n_others; a++)
        if (where_they_go ? llabs(a->to) < llabs(best->to) : llabs(a->from) < llabs(best->from))
            best = a;
    axis taken = *best;
    *best = m->others[--m->n_others];
    return taken;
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
    move m = {.to = {a.data, imaginary_parts(&a)},
              .from = {b.data, imaginary_parts(&b)},
              .n_parts = a.imaginary || b.imaginary ? 2 : 1,
              .bytes = SONO_MIN(item_bytes(&a), item_bytes(&b))};
    for (size_t i = 0; i < a.rank; i++)
        if (a.shape[i] > 1)
            m.others[m.n_others++] = (axis){a.shape[i], a.strides[i], b.strides[i]};
    m.along = take_fastest(&m, true);
    m.across = take_fastest(&m, false);
    size_t n_items = m.n_strips = sono_ceil_div(m.across.n, STRIP);
    for (size_t i = 0; i < m.n_others; i++)
        n_items *= m.others[i].n;
    sono_threads_for(threads, n_items, move_item, &m);
}

sono_status sono_array_transfer(const sono_array *to, const sono_array *from, sono_threads *threads,
                                sono_error *err)
{
    if (!to->on_device && !from->on_device) {
        sono_array_move(to, from, threads);
        return SONO_OK;
    }
    if (!sono_array_is_packed(to) || !sono_array_is_packed(from))
        return sono_refuse(err, "strides",
                           "an array that goes to or from GPU memory must be packed, with "
                           "interleaved parts and its axes in sonopipe's order");
    /* The copy runs on one stream, so the work on the other stream must finish first. */
    const sono_array *lead = from->on_device && (from->stream || !to->on_device) ? from : to;
    const sono_array *other = lead == from ? to : from;
    if (other->on_device && (other->stream != lead->stream || other->card != lead->card)) {
        SONO_TRY(sono_gpu_select(NULL, other->card, err));
        SONO_TRY(sono_stream_finish(other->stream, err));
    }
    SONO_TRY(sono_gpu_select(NULL, lead->card, err));
    SONO_TRY(sono_gpu_copy(to->data, from->data, sono_array_bytes(from), lead->stream, err));
    return sono_stream_finish(lead->stream, err);
}
