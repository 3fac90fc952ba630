#include "formats/framing.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "formats/transpose.h"

static const char *const role_names[] = {"frame", "transmit", "channel", "sample", "iq", NULL};

enum {
    SMALL_BLOCK_BYTES = 1 << 22,
    /* For files that interleave their frames, where each block costs a pass over many of them. */
    LARGE_BLOCK_BYTES = 1 << 26,
    TRACES_PER_ITEM = 32,
    SAMPLES_PER_ITEM = 128, /* of all the channels of one transmit */
};

struct sono_framing {
    sono_framing_shape shape;
    sono_lazy_array *array;
    size_t axis_of[SONO_N_AXES]; /* the array's rank for one that it lacks */
    bool is_direct;              /* stored just as it is wanted */
    char *block;                 /* some frames, as stored */
    size_t block_capacity, block_bytes;
    sono_slice in_block;
};

static bool has_role(const sono_axis_order *order, sono_axis_role role)
{
    for (size_t i = 0; i < order->count; i++)
        if (order->roles[i] == role)
            return true;
    return false;
}

sono_status sono_axis_order_parse(sono_axis_order *out, const cJSON *names, sono_error *err)
{
    *out = (sono_axis_order){0};
    if (!cJSON_IsArray(names))
        return sono_json_mismatch(err, NULL, "a list of names, slowest first", names);
    for (const cJSON *name = names->child; name; name = name->next) {
        int role = 0;
        SONO_TRY(sono_json_choice(&role, name, role_names, NULL, err));
        if (has_role(out, (sono_axis_role)role))
            return sono_refuse(err, NULL, "\"%s\" is named twice", role_names[role]);
        out->roles[out->count++] = (sono_axis_role)role;
    }
    return has_role(out, SONO_AXIS_SAMPLE) ? SONO_OK
                                           : sono_refuse(err, NULL, "no axis is named \"sample\"");
}

static sono_axis_role role_of_stack(const sono_lazy_array *array)
{
    sono_axis_role role = 0;
    while (role < SONO_N_AXES &&
           !(array->first_axis && strcmp(array->first_axis, role_names[role]) == 0))
        role++;
    return role;
}

static sono_axis_order default_order(const sono_lazy_array *array)
{
    if (role_of_stack(array) == SONO_AXIS_TRANSMIT)
        return (sono_axis_order){2, {SONO_AXIS_CHANNEL, SONO_AXIS_SAMPLE}};
    return (sono_axis_order){3, {SONO_AXIS_TRANSMIT, SONO_AXIS_CHANNEL, SONO_AXIS_SAMPLE}};
}

static sono_status match_axes(size_t *axis_of, const sono_lazy_array *a, sono_axis_order order,
                              sono_error *err)
{
    size_t none = a->rank, n_left = a->rank, first = 0;
    for (size_t role = 0; role < SONO_N_AXES; role++)
        axis_of[role] = none;
    while (order.count && n_left)
        axis_of[order.roles[--order.count]] = --n_left;
    if (has_role(&order, SONO_AXIS_SAMPLE) || has_role(&order, SONO_AXIS_IQ))
        return sono_refuse(err, NULL, "more axes are named than %s has",
                           sono_lazy_describe(a).text);
    sono_axis_role stacked = role_of_stack(a);
    if (n_left && stacked < SONO_N_AXES && axis_of[stacked] == none)
        axis_of[stacked] = first++;
    for (size_t axis = first; axis < n_left; axis++) {
        if (a->shape[sono_lazy_stored_axis(a, axis)] == 1)
            continue;
        if (axis_of[SONO_AXIS_FRAME] != none)
            return sono_refuse(err, NULL,
                               "%s has axes with no name; name each, slowest first, from frame, "
                               "transmit, channel, sample and iq",
                               sono_lazy_describe(a).text);
        axis_of[SONO_AXIS_FRAME] = axis;
    }
    size_t iq = axis_of[SONO_AXIS_IQ];
    for (size_t role = 0; role < SONO_N_AXES; role++)
        axis_of[role] = sono_lazy_stored_axis(a, axis_of[role]);
    if (iq != none && (a->is_complex || a->shape[axis_of[SONO_AXIS_IQ]] > 2))
        return sono_refuse(err, NULL,
                           "\"iq\" must be an axis of length 2 (or 1, for RF) in a real array, not "
                           "axis %zu of %s",
                           iq, sono_lazy_describe(a).text);
    return SONO_OK;
}

static bool is_in_order(const sono_framing *f)
{
    size_t next_axis = 0;
    for (size_t role = 0; role < SONO_N_AXES; role++) {
        if (f->shape.length[role] == 1)
            continue;
        if (f->axis_of[role] < next_axis)
            return false;
        next_axis = f->axis_of[role] + 1;
    }
    return true;
}

static void plan_blocks(sono_framing *f)
{
    const sono_lazy_array *a = f->array;
    size_t axis = f->shape.frame_axis, n_frames = f->shape.length[SONO_AXIS_FRAME];
    size_t n_values = sono_lazy_size(a, 0);
    size_t frames_per_chunk = axis < a->rank ? SONO_MAX(a->chunk[axis], 1) : 1;
    f->is_direct = !n_values || (is_in_order(f) && !a->scalar->is_widened && frames_per_chunk == 1);
    if (f->is_direct)
        return;
    size_t frame_bytes = n_values / n_frames * sono_lazy_value_bytes(a);
    bool interleaved = axis < a->rank && sono_lazy_size(a, axis) < n_values;
    size_t n = (interleaved ? LARGE_BLOCK_BYTES : SMALL_BLOCK_BYTES) / frame_bytes;
    /* Whole chunks, so that each is inflated once, unless they span too much to hold. */
    if (frames_per_chunk <= 2 * LARGE_BLOCK_BYTES / frame_bytes)
        n = SONO_MAX(n / frames_per_chunk, 1) * frames_per_chunk;
    else
        n = SONO_MAX(2 * LARGE_BLOCK_BYTES / frame_bytes, 1);
    f->block_capacity = SONO_MIN(n, n_frames);
    f->block_bytes = f->block_capacity * frame_bytes;
}

sono_status sono_framing_create(sono_framing **out, sono_lazy_array *array, sono_axis_order order,
                                sono_error *err)
{
    sono_framing f = {.array = array};
    SONO_TRY(match_axes(f.axis_of, array, order.count ? order : default_order(array), err));
    for (size_t role = 0; role < SONO_N_AXES; role++)
        f.shape.length[role] = f.axis_of[role] < array->rank ? array->shape[f.axis_of[role]] : 1;
    bool is_complex = array->is_complex || f.shape.length[SONO_AXIS_IQ] == 2;
    f.shape.dtype = is_complex ? sono_dtype_complex(array->scalar->dtype) : array->scalar->dtype;
    f.shape.frame_axis = f.axis_of[SONO_AXIS_FRAME];
    plan_blocks(&f);
    f.shape.held_bytes = array->held_bytes + f.block_bytes;
    if (!(*out = malloc(sizeof f)))
        return sono_fail_memory(err);
    **out = f;
    return SONO_OK;
}

void sono_framing_destroy(sono_framing **framing)
{
    if (*framing)
        free((*framing)->block);
    free(*framing);
    *framing = NULL;
}

const sono_framing_shape *sono_framing_get_shape(const sono_framing *framing)
{
    return &framing->shape;
}

static sono_slice slice_of(const sono_framing *f, size_t first_frame, size_t n_frames)
{
    if (f->shape.frame_axis == f->array->rank)
        return (sono_slice){0, 0, f->array->shape[0]};
    return (sono_slice){f->shape.frame_axis, first_frame, n_frames};
}

static sono_status load_block(sono_framing *f, size_t frame, sono_threads *threads, sono_error *err)
{
    if (frame >= f->in_block.first && frame < f->in_block.first + f->in_block.count)
        return SONO_OK;
    if (!f->block && !(f->block = malloc(f->block_bytes)))
        return sono_fail_memory(err);
    size_t first = frame - frame % f->block_capacity;
    size_t n = SONO_MIN(f->block_capacity, f->shape.length[SONO_AXIS_FRAME] - first);
    f->in_block.count = 0;
    SONO_TRY(sono_lazy_read(f->array, f->block, slice_of(f, first, n), threads, err));
    f->in_block = (sono_slice){f->shape.frame_axis, first, n};
    return SONO_OK;
}

typedef struct {
    const sono_framing *framing;
    size_t step[SONO_N_AXES]; /* in the block, in scalars */
    size_t first_frame;       /* within the block */
    size_t n_traces;
    char *to;
} reordering;

static void reorder_traces(void *context, size_t item, size_t worker)
{
    const reordering *r = context;
    const sono_framing_shape *shape = &r->framing->shape;
    const sono_scalar *scalar = r->framing->array->scalar;
    size_t n_transmits = shape->length[SONO_AXIS_TRANSMIT];
    size_t n_channels = shape->length[SONO_AXIS_CHANNEL], n = shape->length[SONO_AXIS_SAMPLE];
    size_t n_parts = sono_dtype_is_complex(shape->dtype) ? 2 : 1;
    size_t end = SONO_MIN(r->n_traces, (item + 1) * TRACES_PER_ITEM);
    (void)worker;
    for (size_t trace = item * TRACES_PER_ITEM; trace < end; trace++) {
        size_t row = trace / n_channels;
        size_t at = (r->first_frame + row / n_transmits) * r->step[SONO_AXIS_FRAME] +
                    row % n_transmits * r->step[SONO_AXIS_TRANSMIT] +
                    trace % n_channels * r->step[SONO_AXIS_CHANNEL];
        for (size_t part = 0; part < n_parts; part++)
            scalar->gather(r->to + (trace * n * n_parts + part) * sono_dtype_bytes(scalar->dtype),
                           n_parts,
                           r->framing->block + (at + part * r->step[SONO_AXIS_IQ]) * scalar->bytes,
                           r->step[SONO_AXIS_SAMPLE], n);
    }
}

/* Whether whole values of neighbouring channels are neighbours in the block. */
static bool has_channels_innermost(const reordering *r)
{
    size_t n_parts = sono_dtype_is_complex(r->framing->shape.dtype) ? 2 : 1;
    return !r->framing->array->scalar->is_widened && r->step[SONO_AXIS_CHANNEL] == n_parts &&
           (n_parts == 1 || r->step[SONO_AXIS_IQ] == 1) && r->step[SONO_AXIS_SAMPLE] > n_parts;
}

static void transpose_samples(void *context, size_t item, size_t worker)
{
    const reordering *r = context;
    const size_t *length = r->framing->shape.length;
    size_t n = length[SONO_AXIS_SAMPLE], n_items = sono_ceil_div(n, SAMPLES_PER_ITEM);
    size_t row = item / n_items, first = item % n_items * SAMPLES_PER_ITEM;
    size_t bytes = sono_dtype_bytes(r->framing->shape.dtype);
    size_t at = (r->first_frame + row / length[SONO_AXIS_TRANSMIT]) * r->step[SONO_AXIS_FRAME] +
                row % length[SONO_AXIS_TRANSMIT] * r->step[SONO_AXIS_TRANSMIT] +
                first * r->step[SONO_AXIS_SAMPLE];
    (void)worker;
    sono_transpose(
        r->to + (row * length[SONO_AXIS_CHANNEL] * n + first) * bytes,
        r->framing->block + at * r->framing->array->scalar->bytes,
        (sono_transposition){SONO_MIN(n - first, SAMPLES_PER_ITEM), length[SONO_AXIS_CHANNEL],
                             r->step[SONO_AXIS_SAMPLE] / r->step[SONO_AXIS_CHANNEL], n, bytes});
}

static void find_steps(size_t *step, const sono_framing *f)
{
    const sono_lazy_array *a = f->array;
    size_t n_scalars = a->is_complex ? 2 : 1;
    step[SONO_AXIS_IQ] = 1;
    for (size_t axis = a->rank; axis--;) {
        for (size_t role = 0; role < SONO_N_AXES; role++)
            if (f->axis_of[role] == axis)
                step[role] = n_scalars;
        n_scalars *= axis == f->shape.frame_axis ? f->in_block.count : a->shape[axis];
    }
}

sono_status sono_framing_read(sono_framing *f, void *to, size_t first_frame, size_t n_frames,
                              sono_threads *threads, sono_error *err)
{
    if (f->is_direct)
        return sono_lazy_read(f->array, to, slice_of(f, first_frame, n_frames), threads, err);
    const size_t *length = f->shape.length;
    size_t n_traces = length[SONO_AXIS_TRANSMIT] * length[SONO_AXIS_CHANNEL];
    size_t frame_bytes = n_traces * length[SONO_AXIS_SAMPLE] * sono_dtype_bytes(f->shape.dtype);
    for (size_t done = 0, n; done < n_frames; done += n) {
        SONO_TRY(load_block(f, first_frame + done, threads, err));
        reordering r = {.framing = f,
                        .first_frame = first_frame + done - f->in_block.first,
                        .to = (char *)to + done * frame_bytes};
        n = SONO_MIN(n_frames - done, f->in_block.count - r.first_frame);
        r.n_traces = n * n_traces;
        find_steps(r.step, f);
        size_t n_rows = n * length[SONO_AXIS_TRANSMIT];
        if (has_channels_innermost(&r))
            sono_threads_for(threads,
                             n_rows * sono_ceil_div(length[SONO_AXIS_SAMPLE], SAMPLES_PER_ITEM),
                             transpose_samples, &r);
        else
            sono_threads_for(threads, sono_ceil_div(r.n_traces, TRACES_PER_ITEM), reorder_traces,
                             &r);
    }
    return SONO_OK;
}
