/* The caller's arrays: their checks, and copies of those that kernels cannot use in place. */
#include <stdlib.h>

#include "analysis/operator/operator.h"
#include "base/array.h"
#include "base/own_memory.h"

sono_status sono_scratch_grow(sono_scratch *s, sono_operator *op, size_t bytes, sono_error *err)
{
    if (bytes <= s->bytes)
        return SONO_OK;
    if (s->data && op->has_worked)
        SONO_TRY(sono_event_finish(op->done, err));
    sono_memory_destroy(s->data, sono_target_space(op->target));
    *s = (sono_scratch){0};
    SONO_TRY(sono_own_memory_create(&s->data, sono_target_space(op->target), bytes, err));
    s->bytes = bytes;
    return SONO_OK;
}

static bool is_packed(const sono_array *a)
{
    ptrdiff_t step = (ptrdiff_t)sono_dtype_bytes(a->dtype);
    for (size_t i = a->rank; a->has_strides && i-- > 0; step *= (ptrdiff_t)a->shape[i])
        if (a->shape[i] > 1 && a->strides[i] != step)
            return false;
    return !a->imaginary;
}

static bool is_in_target(const sono_operator *op, const sono_array *a)
{
    return is_packed(a) && a->on_device == sono_target_is_gpu(op->target) &&
           (!a->on_device || a->card == op->target->gpu.index);
}

/* Copies between the caller's array and the operator's memory. Within a GPU that does not wait. */
static sono_status copy(sono_operator *op, const sono_array *theirs, void *data, bool is_input,
                        sono_error *err)
{
    sono_array ours = sono_array_packed(theirs, data);
    ours.on_device = sono_target_is_gpu(op->target);
    ours.card = op->target->gpu.index;
    ours.stream = op->stream;
    const sono_array *to = is_input ? &ours : theirs, *from = is_input ? theirs : &ours;
    if (ours.on_device && is_in_target(op, theirs))
        return sono_gpu_copy(to->data, from->data, sono_array_bytes(to), op->stream, err);
    if (!ours.on_device || theirs->on_device || is_packed(theirs))
        return sono_array_transfer(to, from, op->target->threads, err);
    const sono_array packed = sono_array_packed(theirs, malloc(sono_array_bytes(theirs)));
    if (!packed.data)
        return sono_fail_memory(err);
    sono_status status = sono_array_transfer(&packed, from, op->target->threads, err);
    if (status == SONO_OK)
        status = sono_array_transfer(to, &packed, op->target->threads, err);
    free(packed.data);
    return status;
}

sono_status sono_operator_take(void **out, sono_operator *op, sono_scratch *s, const sono_array *a,
                               bool is_input, sono_error *err)
{
    const size_t alignment = a->on_device ? 16 : sono_dtype_bytes(a->dtype);
    *out = a->data;
    if (is_in_target(op, a) && (uintptr_t)a->data % alignment == 0)
        return SONO_OK;
    SONO_TRY(sono_scratch_grow(s, op, sono_array_bytes(a), err));
    *out = s->data;
    return is_input ? copy(op, a, s->data, true, err) : SONO_OK;
}

sono_status sono_operator_give(sono_operator *op, const sono_array *a, void *from, sono_error *err)
{
    return from == a->data ? SONO_OK : copy(op, a, from, false, err);
}

/* The frames in an array whose last axes are a frame's; 0 if they are not. */
static size_t count_frames(const sono_array *a, const sono_array *frame, bool may_omit_ones)
{
    for (size_t i = 1; i <= frame->rank; i++)
        if (i <= a->rank ? a->shape[a->rank - i] != frame->shape[frame->rank - i]
                         : !may_omit_ones || frame->shape[frame->rank - i] != 1)
            return 0;
    return a->rank <= frame->rank ? 1 : a->rank == frame->rank + 1 ? a->shape[0] : 0;
}

static sono_status check(size_t *n_frames, const sono_array *a, const sono_array *frame,
                         const char *key, bool takes_any_dtype, bool may_omit_ones, sono_error *err)
{
    char want[SONO_ARRAY_TEXT], got[SONO_ARRAY_TEXT];
    *n_frames = 0;
    if (!a || !a->data)
        return sono_refuse(err, key, "need an array, got NULL");
    if (sono_array_check(a, err) != SONO_OK) {
        sono_error_prefix(err, "%s", key);
        return err->status;
    }
    *n_frames = count_frames(a, frame, may_omit_ones);
    const bool is_complex = sono_dtype_is_complex(a->dtype);
    if (takes_any_dtype && is_complex != sono_dtype_is_complex(frame->dtype))
        return sono_refuse(
            err, key,
            "need %s values, since the acquisition has %s demodulation_frequency_hz; "
            "got %s",
            is_complex ? "real" : "complex", is_complex ? "no" : "a", sono_array_text(got, a));
    if (!*n_frames || (!takes_any_dtype && a->dtype != frame->dtype))
        return sono_refuse(err, key, "need %s, and perhaps frames in front, got %s",
                           sono_array_text(want, frame), sono_array_text(got, a));
    return SONO_OK;
}

sono_status sono_operator_count_frames(size_t *out, const sono_operator *op,
                                       const sono_array *samples, const sono_array *images,
                                       bool writes_samples, sono_error *err)
{
    size_t n_images;
    SONO_TRY(check(out, samples, &op->samples, "samples", !writes_samples, true, err));
    SONO_TRY(check(&n_images, images, &op->images, "images", false, false, err));
    if (n_images != *out)
        return sono_refuse(err, "images", "need %zu frames, as the samples have, got %zu", *out,
                           n_images);
    if (samples->on_device && images->on_device && samples->stream != images->stream)
        return sono_refuse(err, "images", "need the stream that the samples have");
    return SONO_OK;
}
