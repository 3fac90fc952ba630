#include "base/array.h"

#include <stdio.h>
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
