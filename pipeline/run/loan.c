/* A buffer can point into the caller's arrays while a call lasts. Only stages that run on the
 * caller's thread see such a buffer, so the call knows when they are done with it. Previews outlive
 * the call, and get a copy of its last frame instead. */
#include "pipeline/loan.h"

#include "base/array.h"
#include "base/caller_stream.h"
#include "pipeline/run/streams.h"

/* Kernels load and store up to this many bytes at a time. */
enum { ALIGNMENT_BYTES = 16 };

static sono_stream stream_of(const sono_node *s) { return sono_streams_get(s->run.streams, 0); }

/* Each batch must start on the alignment. */
static bool can_borrow(const sono_node *s, const sono_array *a)
{
    const size_t batch_frames = s->output_port.batch_frames;
    const size_t batch_bytes = batch_frames * sono_format_bytes(s->output_port.format);
    return a->on_device && a->card == s->graph->target.gpu.index && sono_array_is_packed(a) &&
           (uintptr_t)a->data % ALIGNMENT_BYTES == 0 &&
           (sono_array_bytes(a) <= batch_bytes || batch_bytes % ALIGNMENT_BYTES == 0);
}

static bool overlap(const sono_array *a, const sono_array *b)
{
    const uintptr_t a_first = (uintptr_t)a->data, b_first = (uintptr_t)b->data;
    return a_first < b_first + sono_array_bytes(b) && b_first < a_first + sono_array_bytes(a);
}

/* The first stage waits for the work that the caller has queued, and the others wait for it. */
static sono_status follow_stream(sono_graph *graph, sono_stream stream, sono_error *err)
{
    sono_loan *loan = &graph->caller.loan;
    SONO_TRY(sono_stream_check_live(stream, err));
    if (!loan->queued)
        SONO_TRY(sono_event_create(&loan->queued, 0, err));
    SONO_TRY(sono_event_record(loan->queued, stream, err));
    return sono_stream_wait(stream_of(graph->pushed->plan.next_in_call), loan->queued, err);
}

sono_status sono_loan_begin(sono_graph *graph, const sono_array *out, const sono_array *frames,
                            sono_error *err)
{
    sono_loan *loan = &graph->caller.loan;
    sono_node *source = graph->pushed, *last = graph->pulled->plan.input;
    if (!source->plan.borrows || !can_borrow(source, frames) || overlap(out, frames) ||
        (last->plan.borrows && !can_borrow(last, out)))
        return SONO_OK;
    SONO_TRY(sono_gpu_select(NULL, graph->target.gpu.index, err));
    SONO_TRY(follow_stream(graph, frames->stream, err));
    if (last->plan.borrows && out->stream != frames->stream)
        SONO_TRY(follow_stream(graph, out->stream, err));
    loan->stream = frames->stream;
    loan->n_left = sono_array_count_frames(frames);
    loan->ends[0] = (sono_lent_array){.node = source, .next = frames->data};
    if (last->plan.borrows)
        loan->ends[1] = (sono_lent_array){.node = last, .next = out->data};
    return SONO_OK;
}

sono_buffer *sono_node_take_buffer(sono_node *s)
{
    sono_buffer *buffer = sono_output_port_take(&s->output_port);
    if (!s->plan.borrows)
        return buffer;
    sono_lent_array *end = &s->graph->caller.loan.ends[s->plan.input != NULL];
    if (end->node) {
        buffer->frames.data = end->next;
        buffer->frames.n_frames = s->output_port.batch_frames;
        buffer->is_borrowed = true;
        sono_buffer_hold(end->buffer = buffer);
    }
    return buffer;
}

static sono_status copy_last_frame(sono_lent_array *end, sono_stream stream, sono_error *err)
{
    const size_t last = end->buffer->frames.n_frames - 1;
    const sono_frames from = sono_frames_part(&end->buffer->frames, last, 1);
    sono_buffer *copy = end->copy = sono_output_port_take(&end->node->output_port);
    sono_buffer_inherit(copy, end->node, end->buffer, last, 1);
    copy->whole_s = end->buffer->whole_s;
    for (size_t i = 0; i < from.format->n_fields; i++)
        if (from.fields[i])
            SONO_TRY(sono_gpu_copy(copy->frames.fields[i], from.fields[i],
                                   sono_field_bytes(&from.format->fields[i]), stream, err));
    return sono_gpu_copy(copy->frames.data, from.data, sono_format_bytes(from.format), stream, err);
}

/* The input is copied on the caller's stream, beside the stages' work. */
sono_status sono_loan_advance(sono_graph *graph, size_t n_frames, sono_error *err)
{
    sono_loan *loan = &graph->caller.loan;
    sono_status status = SONO_OK;
    loan->n_left -= SONO_MIN(n_frames, loan->n_left);
    for (sono_lent_array *end = loan->ends; end < loan->ends + SONO_COUNT(loan->ends); end++) {
        if (!end->buffer)
            continue;
        sono_node *s = end->node;
        end->next += n_frames * sono_format_bytes(s->output_port.format);
        if (!loan->n_left && status == SONO_OK && !graph->stopping &&
            sono_output_port_buffers_on_demand(&s->output_port))
            status = copy_last_frame(end, s->plan.input ? stream_of(s) : loan->stream, err);
        sono_buffer_release(end->buffer);
        end->buffer = NULL;
    }
    return status;
}

static sono_status finish_stream(sono_stream stream, sono_status status, sono_error *err)
{
    sono_error later;
    sono_status own = sono_stream_finish(stream, status == SONO_OK ? err : &later);
    return status == SONO_OK ? own : status;
}

sono_status sono_loan_end(sono_graph *graph, sono_status status, sono_error *err)
{
    sono_loan *loan = &graph->caller.loan;
    if (!loan->ends[0].node)
        return status;
    const sono_node *first = graph->pushed->plan.next_in_call, *last = loan->ends[1].node;
    status = finish_stream(loan->stream, status, err);
    status = finish_stream(stream_of(first), status, err);
    if (last && last != first)
        status = finish_stream(stream_of(last), status, err);
    for (sono_lent_array *end = loan->ends; end < loan->ends + SONO_COUNT(loan->ends); end++) {
        if (end->copy && status == SONO_OK)
            sono_buffer_offer(end->copy);
        if (end->copy)
            sono_buffer_release(end->copy);
        *end = (sono_lent_array){0};
    }
    return status;
}
