/* A Verasonics workspace: the buffers of RcvData, beside the structs that set the scanner up. */
#include "formats/readers/verasonics/verasonics.h"

#include <stdio.h>
#include <stdlib.h>

static const char data_name[] = "RcvData", rows_name[] = "Resource.RcvBuffer.rowsPerFrame",
                  frames_name[] = "Resource.RcvBuffer.numFrames";

/* Any two will do, so that a workspace that lacks the others is told which. */
static bool recognise(sono_input *input)
{
    static const char *const names[] = {data_name, "Trans", "Receive", "Resource"};
    size_t n = 0;
    for (size_t i = 0; input->store && i < SONO_COUNT(names); i++)
        n += sono_store_has(input->store, names[i]);
    return n >= 2;
}

static bool is_live(const sono_verasonics *v)
{
    return v->input->request->purpose == SONO_READ_LAYOUT;
}

/* [frame][column][row]; all 0 if the buffer is empty. */
typedef struct {
    size_t n_frames, n_columns, n_rows;
} extent;

static extent measure_buffer(sono_verasonics *v, size_t index)
{
    sono_workspace *w = &v->w;
    extent x = {0};
    sono_lazy_array *a = sono_workspace_open(w, data_name, index);
    if (a && (a->is_complex || a->rank < 2 || a->rank > 3))
        sono_workspace_refuse(w, data_name, index, "need real rows by columns by frames, got %s",
                              sono_lazy_describe(a).text);
    else if (a)
        x = (extent){a->rank == 3 ? a->shape[0] : 1, a->shape[a->rank - 2], a->shape[a->rank - 1]};
    else if (is_live(v) && sono_workspace_has(w, rows_name, index)) {
        x.n_rows = sono_workspace_integer(w, rows_name, index, 1, INT32_MAX);
        x.n_columns =
            sono_workspace_integer(w, "Resource.RcvBuffer.colsPerFrame", index, 1, INT32_MAX);
        x.n_frames = sono_workspace_integer(w, frames_name, index, 1, INT32_MAX);
    }
    sono_lazy_destroy(&a);
    return x;
}

static sono_status choose_buffer(sono_verasonics *v, sono_error *err)
{
    const cJSON *given = v->input->request->buffer;
    size_t wanted = 0, n_filled = 0, at = 0;
    if (given)
        SONO_TRY(sono_input_blame(v->input, "buffer",
                                  sono_json_count(&wanted, given, 0, INT32_MAX, NULL, err)));
    char list[600] = "";
    size_t n_stored = sono_workspace_count(&v->w, data_name);
    for (size_t i = 0; i < SONO_MAX(n_stored, sono_workspace_count(&v->w, rows_name)); i++) {
        extent x = measure_buffer(v, i);
        if (!x.n_frames)
            continue;
        n_filled++;
        if (at < sizeof list)
            at += (size_t)snprintf(list + at, sizeof list - at,
                                   "%s%zu is RcvData{%zu} (%zu frame%s, %zu channels, %zu rows)",
                                   at ? ", " : "", i, i + 1, x.n_frames, x.n_frames == 1 ? "" : "s",
                                   x.n_columns, x.n_rows);
        if (given ? i != wanted : n_filled > 1)
            continue;
        v->buffer_index = i;
        v->n_slots = x.n_frames;
        v->buffer = (sono_receive_buffer){SONO_I16, .n_columns = x.n_columns, .n_rows = x.n_rows};
    }
    SONO_TRY(v->w.status);
    if (!n_filled)
        return sono_refuse(err, data_name, "missing or empty%s",
                           is_live(v) ? ", as is Resource.RcvBuffer.rowsPerFrame" : "");
    if (!v->n_slots)
        return sono_input_refuse(v->input, err, "buffer", "there is no buffer %zu; %s", wanted,
                                 list);
    if (!given && n_filled > 1 && v->input->request->purpose != SONO_READ_SUMMARY)
        return sono_input_refuse(v->input, err, "buffer", "missing (choose one of %zu): %s",
                                 n_filled, list);
    size_t stated =
        sono_workspace_integer_or(&v->w, frames_name, v->buffer_index, 1, INT32_MAX, v->n_slots);
    v->n_saved = is_live(v) ? stated : v->n_slots;
    if (stated < v->n_saved)
        sono_workspace_refuse(&v->w, frames_name, v->buffer_index,
                              "is %zu, but RcvData{%zu} has %zu", stated, v->buffer_index + 1,
                              v->n_slots);
    v->n_slots = stated;
    SONO_TRY(v->w.status);
    return sono_input_note(v->input, err, "this is buffer %zu of those in the file: %s",
                           v->buffer_index, list);
}

static sono_status open_samples(sono_verasonics *v, sono_error *err)
{
    sono_input *s = v->input;
    s->array = sono_workspace_open(&v->w, data_name, v->buffer_index);
    SONO_TRY(v->w.status);
    SONO_TRY(sono_framing_create(
        &s->framing, s->array,
        (sono_axis_order){3, {SONO_AXIS_FRAME, SONO_AXIS_CHANNEL, SONO_AXIS_SAMPLE}}, err));
    const sono_framing_shape *shape = sono_framing_get_shape(s->framing);
    v->buffer.dtype = shape->dtype;
    s->contents.held_bytes = shape->held_bytes;
    return SONO_OK;
}

static sono_status describe_blocks(sono_verasonics *v, sono_error *err)
{
    sono_contents *contents = &v->input->contents;
    const sono_receive_buffer *b = &v->buffer;
    contents->n_frames = v->n_blocks;
    SONO_TRY(sono_vs_time_frames(v, err));
    return sono_format_of_channels(&contents->format, b->dtype, 1, b->n_columns, b->n_rows, err);
}

static sono_status describe_subsequence(sono_verasonics *v, sono_error *err)
{
    sono_input *s = v->input;
    SONO_TRY(sono_vs_list_shots(v, err));
    SONO_TRY(sono_subsequence_choose(&v->chosen, s, v->shots, v->n_shots, err));
    SONO_TRY(sono_vs_read_transmits(v, err));
    SONO_TRY(sono_vs_check_complete(v, err));
    s->contents.n_frames = v->n_blocks * v->chosen.n_repeats;
    s->contents.receive_buffer = &v->buffer;
    SONO_TRY(sono_vs_time_frames(v, err));
    SONO_TRY(sono_receive_buffer_format(&s->contents.format, &v->buffer, err));
    if (!is_live(v))
        s->contents.held_bytes = sono_vs_rows_plan(&v->rows, &v->buffer, s->array, s->framing);
    return SONO_OK;
}

static sono_status describe(sono_verasonics *v, sono_error *err)
{
    SONO_TRY(choose_buffer(v, err));
    if (!is_live(v))
        SONO_TRY(open_samples(v, err));
    SONO_TRY(sono_vs_read_probe(v, err));
    SONO_TRY(sono_vs_read_sequence(v, err));
    SONO_TRY(sono_vs_read_acquisitions(v, err));
    SONO_TRY(sono_vs_follow_events(v, err));
    return v->input->request->purpose == SONO_READ_AS_SENT ? describe_blocks(v, err)
                                                           : describe_subsequence(v, err);
}

static sono_status open_workspace(sono_input *s, sono_error *err)
{
    sono_verasonics *v = s->state;
    v->input = s;
    v->w = (sono_workspace){.store = s->store, .err = err};
    sono_status status = describe(v, err);
    sono_workspace_release(&v->w);
    return status;
}

static sono_status read_frames(sono_input *s, const sono_frame_order *order, sono_error *err)
{
    sono_verasonics *v = s->state;
    size_t n_repeats = s->contents.n_frames / v->n_blocks;
    for (size_t f = 0; f < order->n_frames; f++) {
        size_t frame = order->first_frame + f, slot = v->slots[frame / n_repeats];
        void *to = sono_frame_order_data(order, s, f);
        if (order->stamps && s->contents.has_stamps)
            order->stamps[f] = (sono_stamp){.sequence = frame,
                                            .timestamp_s = v->timestamps_s[frame],
                                            .clock = SONO_CLOCK_SCANNER};
        if (to && s->contents.receive_buffer)
            SONO_TRY(sono_vs_rows_read(&v->rows, to, slot, frame % n_repeats, order->threads, err));
        else if (to)
            SONO_TRY(sono_framing_read(s->framing, to, slot, 1, order->threads, err));
    }
    return SONO_OK;
}

static void release(sono_input *input)
{
    sono_verasonics *v = input->state;
    free(v->buffer.first_rows);
    free(v->buffer.sources);
    free(v->slots);
    free(v->timestamps_s);
    sono_vs_rows_release(&v->rows);
}

const sono_file_format sono_file_verasonics = {
    .name = "Verasonics",
    .takes = SONO_TAKES_BUFFER | SONO_TAKES_SUBSEQUENCES,
    .state_bytes = sizeof(sono_verasonics),
    .recognise = recognise,
    .open = open_workspace,
    .read = read_frames,
    .release = release,
};
