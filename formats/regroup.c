#include "formats/regroup.h"

#include <string.h>

#include "base/free_bytes.h"
#include "base/list.h"

/* The stored array as [frame][transmit]..., after the axis of its parts if it is a stack. */
typedef struct {
    sono_lazy_array array, *stored;
    size_t frame_axis, transmit_axis; /* of the stored array; it may lack the first */
    size_t n_repeats, n_transmits;
    bool has_packets; /* one frame's transmits do not all come before the next frame's */
    size_t shots[];   /* [repeat][transmit] */
} view;

static size_t count_leading_axes(const sono_lazy_array *a) { return a->first_axis ? 1 : 0; }

/* Of one part of a stack, where there is one. */
typedef struct {
    const view *v;
    sono_lazy_box stored; /* right along every axis but frame and transmit */
    size_t first_frame, n_frames, first_transmit, n_transmits, transmit_bytes;
    char *to;
} request;

/* Positions count the transmits of a request in the order in which they are delivered. */
static size_t find_shot(size_t *stored_frame, const request *r, size_t position)
{
    size_t frame = r->first_frame + position / r->n_transmits;
    *stored_frame = frame / r->v->n_repeats;
    return r->v->shots[frame % r->v->n_repeats * r->v->n_transmits + r->first_transmit +
                       position % r->n_transmits];
}

/* Reads from `position` on for as long as the file has the transmits side by side, up to `end`. */
static sono_status read_run(size_t *n_read, request *r, size_t position, size_t end,
                            sono_threads *threads, sono_error *err)
{
    const view *v = r->v;
    size_t frame = 0, next_frame = 0, first = find_shot(&frame, r, position), n = 1;
    while (position + n < end && find_shot(&next_frame, r, position + n) == first + n &&
           next_frame == frame)
        n++;
    if (v->frame_axis < v->stored->rank)
        r->stored.first[v->frame_axis] = frame;
    r->stored.first[v->transmit_axis] = first;
    r->stored.count[v->transmit_axis] = *n_read = n;
    return sono_lazy_read_box(v->stored, r->to + position * r->transmit_bytes, &r->stored, threads,
                              err);
}

/* Packets are read wave by wave, so that a compressed chunk is not decoded again for each frame. */
static sono_status read_transmits(request *r, sono_threads *threads, sono_error *err)
{
    size_t n_positions = r->n_frames * r->n_transmits;
    for (size_t i = 0, n = 0; i < n_positions; i += n) {
        size_t position =
            r->v->has_packets ? i % r->n_frames * r->n_transmits + i / r->n_frames : i;
        SONO_TRY(read_run(&n, r, position, r->v->has_packets ? position + 1 : n_positions, threads,
                          err));
    }
    return SONO_OK;
}

static sono_status read_view(sono_lazy_array *array, void *to, const sono_lazy_box *box,
                             sono_threads *threads, sono_error *err)
{
    const view *v = (const view *)array;
    size_t n_leading = count_leading_axes(array);
    request r = {.v = v,
                 .first_frame = box->first[n_leading],
                 .n_frames = box->count[n_leading],
                 .first_transmit = box->first[n_leading + 1],
                 .n_transmits = box->count[n_leading + 1],
                 .transmit_bytes = sono_lazy_value_bytes(array),
                 .to = to};
    for (size_t i = 0; i < v->transmit_axis; i++)
        r.stored.count[i] = 1;
    for (size_t i = n_leading + 2, axis = v->transmit_axis + 1; i < array->rank; i++, axis++) {
        r.stored.first[axis] = box->first[i];
        r.transmit_bytes *= r.stored.count[axis] = box->count[i];
    }
    for (size_t part = 0; part < (n_leading ? box->count[0] : 1); part++) {
        if (n_leading)
            r.stored.first[0] = box->first[0] + part;
        SONO_TRY(read_transmits(&r, threads, err));
        r.to += r.n_frames * r.n_transmits * r.transmit_bytes;
    }
    return SONO_OK;
}

static void release_view(sono_lazy_array *array) { sono_lazy_destroy(&((view *)array)->stored); }

static void shape_view(view *v, size_t n_stored_frames)
{
    const sono_lazy_array *stored = v->stored;
    sono_lazy_array *a = &v->array, chunk = *stored;
    memcpy(chunk.shape, stored->chunk, sizeof chunk.shape);
    *a = (sono_lazy_array){.scalar = stored->scalar,
                           .is_complex = stored->is_complex,
                           .rank = count_leading_axes(stored),
                           .shape = {stored->shape[0]},
                           .first_axis = stored->first_axis,
                           .held_bytes = stored->held_bytes +
                                         sono_lazy_size(&chunk, count_leading_axes(stored)) *
                                             sono_lazy_value_bytes(stored),
                           .read_box = read_view,
                           .release = release_view};
    if (v->has_packets)
        a->chunk[a->rank] = SONO_MIN(stored->chunk[v->transmit_axis], v->n_repeats);
    a->shape[a->rank++] = n_stored_frames * v->n_repeats;
    a->shape[a->rank++] = v->n_transmits;
    for (size_t axis = v->transmit_axis + 1; axis < stored->rank; axis++)
        a->shape[a->rank++] = stored->shape[axis];
}

sono_status sono_regroup(sono_regrouped *out, sono_input *input, sono_axis_order order,
                         const sono_subsequence *chosen, sono_error *err)
{
    size_t n_shots = chosen->n_repeats * chosen->n_transmits;
    out->n_stored_frames = input->contents.n_frames;
    out->n_stored_transmits = input->contents.format.n_transmits;
    if (chosen->n_transmits == out->n_stored_transmits)
        return SONO_OK;
    view *v = calloc(1, sizeof *v + n_shots * sizeof *v->shots);
    if (!v)
        return sono_fail_memory(err);
    v->stored = input->array;
    v->frame_axis = sono_framing_get_shape(input->framing)->frame_axis;
    v->transmit_axis = v->stored->rank + 1 - order.count;
    v->n_repeats = chosen->n_repeats;
    v->n_transmits = chosen->n_transmits;
    memcpy(v->shots, chosen->shots, n_shots * sizeof *v->shots);
    for (size_t i = 1; i < n_shots; i++)
        v->has_packets |= v->shots[i] < v->shots[i - 1];
    shape_view(v, out->n_stored_frames);
    input->array = &v->array;
    sono_framing_destroy(&input->framing);
    return sono_input_use_array(input, order, err);
}

/* The median spacing, and whether every frame keeps to it. The lower of two middle ones is taken,
 * since the longer spacings are pauses. */
static sono_status find_spacing(double *spacing_s, bool *is_even, const double *times_s, size_t n,
                                sono_input *input, sono_error *err)
{
    double *gaps_s = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&gaps_s, input, n - 1, err));
    for (size_t i = 0; i + 1 < n; i++)
        gaps_s[i] = times_s[i + 1] - times_s[i];
    sono_sort_doubles(gaps_s, n - 1);
    *spacing_s = gaps_s[(n - 2) / 2];
    *is_even = gaps_s[n - 2] - gaps_s[0] < 1e-5 * *spacing_s;
    return SONO_OK;
}

sono_status sono_regroup_time(sono_regrouped *r, const sono_subsequence *chosen,
                              sono_firing_times times, sono_error *err)
{
    sono_input *s = times.field.input;
    size_t n = s->contents.n_frames;
    double spacing_s = times.end_s;
    bool is_even = true;
    SONO_TRY(sono_host_check_free_bytes(n, 2 * sizeof(double), NULL, "timestamps", err));
    if (!(r->timestamps_s = calloc(n, sizeof *r->timestamps_s)))
        return sono_fail_memory(err);
    for (size_t f = 0; f < n; f++) {
        size_t shot = f / chosen->n_repeats * r->n_stored_transmits +
                      chosen->shots[f % chosen->n_repeats * chosen->n_transmits];
        r->timestamps_s[f] = times.times_s ? times.times_s[shot] : (double)shot * times.step_s;
    }
    if (n > 1)
        SONO_TRY(find_spacing(&spacing_s, &is_even, r->timestamps_s, n, s, err));
    if (spacing_s == 0)
        return SONO_OK;
    s->contents.has_stamps =
        !is_even || r->timestamps_s[0] > 0 ||
        (times.times_s && n > 1 && sono_subsequence_is_rate_contradicted(s, spacing_s));
    double rate_hz = 1 / spacing_s;
    return sono_field_state(&rate_hz, "frame_rate_hz", times.field, SONO_OPTIONAL, err);
}

void sono_regroup_rows(void *table, size_t row_bytes, const sono_subsequence *chosen)
{
    /* The first frame's shots rise, so no row is overwritten before it is moved. */
    for (size_t t = 0; table && t < chosen->n_transmits; t++)
        memmove((char *)table + t * row_bytes, (char *)table + chosen->shots[t] * row_bytes,
                row_bytes);
}

sono_status sono_regrouped_read(sono_regrouped *r, sono_input *input, const sono_frame_order *order,
                                sono_error *err)
{
    for (size_t i = 0; order->stamps && input->contents.has_stamps && i < order->n_frames; i++)
        order->stamps[i] = (sono_stamp){.sequence = order->first_frame + i,
                                        .timestamp_s = r->timestamps_s[order->first_frame + i],
                                        .clock = SONO_CLOCK_SCANNER};
    return order->data ? sono_correction_read(&r->correction, input, order, err) : SONO_OK;
}

void sono_regrouped_free(sono_regrouped *r)
{
    free(r->timestamps_s);
    sono_correction_free(&r->correction);
    *r = (sono_regrouped){0};
}
