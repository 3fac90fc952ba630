#include "formats/framing.h"

#include <stdlib.h>
#include <string.h>

#include "base/arrays/transpose.h"
#include "base/json.h"

static const char *const role_names[] = {"frame",  "transmit",   "channel",  "sample", "iq",
                                         "repeat", "wavelength", "position", NULL};

enum {
    N_COUNTERS = 3,
    SMALL_BLOCK_BYTES = 1 << 22,
    /* For files that interleave their frames, where each block costs a pass over many of them. */
    LARGE_BLOCK_BYTES = 1 << 26,
    TRACES_PER_ITEM = 32,
    SAMPLES_PER_ITEM = 512, /* of all the channels of one transmit */
};

struct sono_framing {
    sono_framing_shape shape;
    sono_lazy_array *array;
    size_t axis_of[SONO_N_AXES]; /* the array's rank for one that it lacks */
    bool is_direct;              /* stored just as it is wanted */
    char *block;                 /* some frames, as stored */
    size_t block_bytes;

    sono_axis_role counters[N_COUNTERS]; /* the axes that count frames, slowest first */
    size_t first_wavelength;
    size_t level, block_steps; /* a block spans this many steps of counters[level] */
    sono_lazy_box box;         /* what the block holds */
    size_t first_in_block, n_in_block;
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
        /* The positions of a pulse-echo scan are its channels. */
        role = role == SONO_N_AXES ? SONO_AXIS_CHANNEL : role;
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
                               "repeat, wavelength, transmit, channel, sample and iq",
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
    for (size_t i = 0; i < SONO_N_AXES; i++) {
        size_t role = i < N_COUNTERS ? f->counters[i] : SONO_AXIS_TRANSMIT + i - N_COUNTERS;
        if (f->shape.length[role] == 1)
            continue;
        if (f->axis_of[role] < next_axis)
            return false;
        next_axis = f->axis_of[role] + 1;
    }
    return true;
}

/* Those that one step along counter `level` passes. */
static size_t frames_within(const sono_framing *f, size_t level)
{
    size_t n = 1;
    while (++level < N_COUNTERS)
        n *= f->shape.length[f->counters[level]];
    return n;
}

static size_t chunk_along(const sono_framing *f, sono_axis_role role)
{
    return f->axis_of[role] < f->array->rank ? SONO_MAX(f->array->chunk[f->axis_of[role]], 1) : 1;
}

/* Whether other frames' values lie between those of one frame. */
static bool is_interleaved(const sono_framing *f)
{
    for (size_t level = 0; level < N_COUNTERS; level++)
        for (size_t role = SONO_AXIS_TRANSMIT; role <= SONO_AXIS_IQ; role++)
            if (f->shape.length[f->counters[level]] > 1 && f->shape.length[role] > 1 &&
                f->axis_of[role] < f->axis_of[f->counters[level]])
                return true;
    return false;
}

/* A block spans some steps of the slowest counter whose one step is small enough to hold. */
static void plan_blocks(sono_framing *f)
{
    const sono_lazy_array *a = f->array;
    size_t n_values = sono_lazy_size(a, 0), *length = f->shape.length;
    f->shape.n_frames = length[SONO_AXIS_FRAME] * frames_within(f, 0);
    f->is_direct = is_in_order(f) && !a->scalar->is_widened;
    for (size_t level = 0; level < N_COUNTERS; level++)
        f->is_direct &= chunk_along(f, f->counters[level]) == 1;
    f->is_direct |= !n_values;
    f->level = 0;
    f->block_bytes = 0;
    f->shape.held_bytes = a->held_bytes;
    if (f->is_direct)
        return;
    size_t frame_bytes = sono_lazy_value_bytes(a);
    for (size_t role = SONO_AXIS_TRANSMIT; role <= SONO_AXIS_IQ; role++)
        frame_bytes *= length[role];
    size_t most_bytes = is_interleaved(f) ? LARGE_BLOCK_BYTES : SMALL_BLOCK_BYTES;
    while (frames_within(f, f->level) > SONO_MAX(most_bytes / frame_bytes, 1))
        f->level++;
    size_t step_bytes = frame_bytes * frames_within(f, f->level), n = most_bytes / step_bytes;
    size_t steps_per_chunk = chunk_along(f, f->counters[f->level]);
    /* Whole chunks, so that each is inflated once, unless they span too much to hold. */
    if (steps_per_chunk <= 2 * LARGE_BLOCK_BYTES / step_bytes)
        n = SONO_MAX(n / steps_per_chunk, 1) * steps_per_chunk;
    else
        n = SONO_MAX(2 * LARGE_BLOCK_BYTES / step_bytes, 1);
    f->block_steps = SONO_MIN(n, length[f->counters[f->level]]);
    f->block_bytes = f->block_steps * step_bytes;
    f->shape.held_bytes += f->block_bytes;
}

static void order_counters(sono_axis_role *counters, const sono_axis_order *order)
{
    bool repeats_are_slower = true;
    for (size_t i = 0; i < order->count; i++)
        if (order->roles[i] == SONO_AXIS_REPEAT || order->roles[i] == SONO_AXIS_WAVELENGTH)
            repeats_are_slower = order->roles[i] == SONO_AXIS_WAVELENGTH;
    counters[0] = SONO_AXIS_FRAME;
    counters[1] = repeats_are_slower ? SONO_AXIS_REPEAT : SONO_AXIS_WAVELENGTH;
    counters[2] = repeats_are_slower ? SONO_AXIS_WAVELENGTH : SONO_AXIS_REPEAT;
}

sono_status sono_framing_create(sono_framing **out, sono_lazy_array *array, sono_axis_order order,
                                sono_error *err)
{
    sono_framing f = {.array = array};
    if (sono_lazy_size(array, 0) >= (size_t)1 << 58)
        return sono_refuse(err, NULL, "%s is larger than any file", sono_lazy_describe(array).text);
    SONO_TRY(match_axes(f.axis_of, array, order.count ? order : default_order(array), err));
    for (size_t role = 0; role < SONO_N_AXES; role++)
        f.shape.length[role] = f.axis_of[role] < array->rank ? array->shape[f.axis_of[role]] : 1;
    bool is_complex = array->is_complex || f.shape.length[SONO_AXIS_IQ] == 2;
    f.shape.dtype = is_complex ? sono_dtype_complex(array->scalar->dtype) : array->scalar->dtype;
    f.shape.frame_axis = f.axis_of[SONO_AXIS_FRAME];
    order_counters(f.counters, &order);
    f.shape.n_per_wavelength =
        f.counters[2] == SONO_AXIS_REPEAT ? f.shape.length[SONO_AXIS_REPEAT] : 1;
    plan_blocks(&f);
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

void sono_framing_choose_wavelength(sono_framing *framing, size_t wavelength)
{
    framing->first_wavelength = wavelength;
    framing->shape.length[SONO_AXIS_WAVELENGTH] = 1;
    plan_blocks(framing);
}

const sono_framing_shape *sono_framing_get_shape(const sono_framing *framing)
{
    return &framing->shape;
}

/* The frames from `first` on that n_steps along counter `level` pass, with all the faster ones. */
static sono_lazy_box box_of(const sono_framing *f, size_t first, size_t level, size_t n_steps)
{
    sono_lazy_box box = {0};
    memcpy(box.count, f->array->shape, sizeof box.count);
    for (size_t i = 0; i < N_COUNTERS; i++) {
        sono_axis_role role = f->counters[i];
        size_t axis = f->axis_of[role], length = f->shape.length[role];
        if (axis == f->array->rank)
            continue;
        box.first[axis] = first / frames_within(f, i) % length +
                          (role == SONO_AXIS_WAVELENGTH ? f->first_wavelength : 0);
        box.count[axis] = i < level ? 1 : i == level ? n_steps : length;
    }
    return box;
}

static sono_status load_block(sono_framing *f, size_t frame, sono_threads *threads, sono_error *err)
{
    if (frame - f->first_in_block < f->n_in_block)
        return SONO_OK;
    if (!f->block && !(f->block = malloc(f->block_bytes)))
        return sono_fail_memory(err);
    size_t per_step = frames_within(f, f->level), length = f->shape.length[f->counters[f->level]];
    size_t step = frame / per_step % length, n_before = step % f->block_steps;
    size_t n_steps = SONO_MIN(f->block_steps, length - (step - n_before));
    f->n_in_block = 0;
    f->first_in_block = (frame / per_step - n_before) * per_step;
    f->box = box_of(f, f->first_in_block, f->level, n_steps);
    SONO_TRY(sono_lazy_read_box(f->array, f->block, &f->box, threads, err));
    f->n_in_block = n_steps * per_step;
    return SONO_OK;
}

typedef struct {
    const sono_framing *framing;
    size_t step[SONO_N_AXES]; /* in the block, in scalars */
    size_t first_frame;       /* within the block */
    size_t n_traces;
    char *to;
} reordering;

/* Where one of the frames at hand starts in the block, in scalars. */
static size_t frame_start(const reordering *r, size_t frame)
{
    const sono_framing *f = r->framing;
    size_t at = 0, left = r->first_frame + frame;
    for (size_t level = N_COUNTERS; left && level--; left /= f->shape.length[f->counters[level]])
        at += left % f->shape.length[f->counters[level]] * r->step[f->counters[level]];
    return at;
}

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
        size_t at = frame_start(r, row / n_transmits) +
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
    size_t at = frame_start(r, row / length[SONO_AXIS_TRANSMIT]) +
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
        n_scalars *= f->box.count[axis];
    }
}

/* A run along the fastest counter is one box. */
static sono_status read_directly(const sono_framing *f, char *to, size_t frame_bytes, size_t first,
                                 size_t end, sono_threads *threads, sono_error *err)
{
    size_t level = 0;
    while (frames_within(f, level) > 1)
        level++;
    size_t length = f->shape.length[f->counters[level]];
    for (size_t n; first < end; first += n, to += n * frame_bytes) {
        n = SONO_MIN(end - first, length - first % length);
        sono_lazy_box box = box_of(f, first, level, n);
        SONO_TRY(sono_lazy_read_box(f->array, to, &box, threads, err));
    }
    return SONO_OK;
}

sono_status sono_framing_read(sono_framing *f, void *to, size_t first_frame, size_t n_frames,
                              sono_threads *threads, sono_error *err)
{
    const size_t *length = f->shape.length;
    size_t n_traces = length[SONO_AXIS_TRANSMIT] * length[SONO_AXIS_CHANNEL];
    size_t frame_bytes = n_traces * length[SONO_AXIS_SAMPLE] * sono_dtype_bytes(f->shape.dtype);
    if (f->is_direct)
        return read_directly(f, to, frame_bytes, first_frame, first_frame + n_frames, threads, err);
    for (size_t done = 0, n; done < n_frames; done += n) {
        SONO_TRY(load_block(f, first_frame + done, threads, err));
        reordering r = {.framing = f,
                        .first_frame = first_frame + done - f->first_in_block,
                        .to = (char *)to + done * frame_bytes};
        n = SONO_MIN(n_frames - done, f->n_in_block - r.first_frame);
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
