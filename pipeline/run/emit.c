/* The long form of a stage, which takes frames and emits none or more.
 *
 * A call is one span of work, or several if it emits twice on a port. What a span has emitted is
 * sent when the span ends. On a GPU each span is one job on the stage's stream. */
#include "base/device.h"
#include "base/os/clock.h"
#include "pipeline/run/streams.h"
#include "pipeline/run/worker.h"

typedef struct sono_call {
    sono_inputs *inputs;
    sono_work *work; /* in a flush it has no frames */
    double begin_s;
    sono_buffer *emitted[SONO_MAX_OUTPUTS];
} sono_call;

static void begin_span(sono_node *s, sono_call *call)
{
    sono_error err;
    if (s->plan.on_gpu)
        sono_streams_wait_for_slot(s->run.streams);
    sono_status status = sono_worker_await_inputs(call->inputs, 0, &err);
    if (status == SONO_OK && s->plan.on_gpu)
        status = sono_streams_enter(s->run.streams, 0, NULL, &err);
    sono_worker_check(s, status, &err);
    call->begin_s = sono_now_s();
}

static void end_span(sono_node *s, sono_call *call)
{
    sono_buffer *outs[SONO_MAX_OUTPUTS];
    sono_event ready[SONO_MAX_OUTPUTS];
    size_t n_outs = 0;
    for (size_t port = 0; port < SONO_MAX_OUTPUTS; port++)
        if (call->emitted[port]) {
            ready[n_outs] = s->plan.on_gpu ? call->emitted[port]->ready[0] : NULL;
            outs[n_outs++] = call->emitted[port];
        }
    sono_error err;
    if (s->plan.on_gpu && !s->run.failed)
        sono_worker_check(s, sono_streams_leave(s->run.streams, 0, ready, n_outs, &err), &err);
    if (s->plan.on_gpu)
        sono_worker_submit(call->inputs, outs, n_outs, !s->run.failed);
    else
        sono_stage_count_busy(&s->first, call->begin_s, s->run.last.stamp.sequence);
    if (!s->plan.on_gpu && s->plan.is_last && n_outs)
        sono_metrics_add_latency(&s->run.metrics, sono_now_s() - outs[0]->whole_s,
                                 sono_buffer_count(outs[0]));
    for (size_t port = 0; port < SONO_MAX_OUTPUTS; port++) {
        sono_buffer *out = call->emitted[port];
        if (!out)
            continue;
        call->emitted[port] = NULL;
        s->run.next_key = sono_buffer_watermark(out);
        if (!s->run.failed)
            sono_worker_publish(sono_node_output(s, port), out, 1);
        sono_buffer_release(out);
    }
    /* A join below must not wait for a port that has given nothing. */
    for (size_t port = 0; n_outs && sono_node_output(s, port); port++)
        sono_output_port_pass(&sono_node_output(s, port)->output_port, s->run.next_key);
}

sono_frames *sono_stage_take_output(sono_stage *stage, size_t port)
{
    sono_node *s = stage->node, *output = sono_node_output(s, port);
    if (!output)
        return NULL;
    bool needs_span = s->run.call->emitted[port];
    if (needs_span)
        end_span(s, s->run.call);
    sono_buffer *out = sono_output_port_take(&output->output_port);
    if (needs_span)
        begin_span(s, s->run.call);
    out->frames.format = &s->run.generation->instances[output->index]->out;
    out->frames.n_frames = 1;
    return &out->frames;
}

void sono_stage_hold_output(sono_frames *out) { sono_buffer_hold((sono_buffer *)out); }

void sono_stage_release_output(sono_frames **out)
{
    if (*out)
        sono_buffer_release((sono_buffer *)*out);
    *out = NULL;
}

bool sono_stage_can_keep_input(const sono_stage *stage)
{
    return !stage->node->edge.output_port->reclaim;
}

void *sono_stage_keep_input(sono_stage *stage, sono_space *space)
{
    sono_buffer *in = stage->node->run.call->inputs->lead->buffer;
    sono_buffer_keep(in);
    *space = in->output_port->space;
    return in->memory;
}

/* The last frame that the call takes. */
static sono_label label_of(const sono_call *call)
{
    const sono_cursor *lead = call->inputs->lead;
    size_t frame = lead->frame + call->work->n_taken - 1;
    return (sono_label){lead->buffer->frames.stamps[frame], lead->buffer->positions[frame],
                        lead->buffer->whole_s};
}

void sono_stage_emit(sono_stage *stage, sono_frames *frames)
{
    sono_node *s = stage->node;
    sono_call *call = s->run.call;
    sono_buffer *out = (sono_buffer *)frames;
    size_t port = 0;
    while (&sono_node_output(s, port)->output_port != out->output_port)
        port++;
    if (call->emitted[port]) {
        end_span(s, call);
        begin_span(s, call);
    }
    const sono_buffer *in = call->inputs->lead->buffer;
    sono_label label = in ? label_of(call) : s->run.last;
    sono_buffer_set_generation(out, s->run.generation, sono_node_output(s, port));
    out->frames.stamps[0] = label.stamp;
    out->positions[0] = label.position;
    out->whole_s = label.whole_s;
    out->is_repeat = in && in->is_repeat;
    if (in)
        sono_worker_join_stamps(out, call->inputs, call->work->n_taken - 1);
    if (!s->plan.window.n_frames && !s->type->emits_at_most_one)
        sono_position_make_part(out->positions, s->run.next_key);
    call->emitted[port] = out;
}

static void make_call(sono_inputs *inputs, sono_consume_fn *callback, sono_work *work)
{
    sono_node *s = inputs->node;
    sono_call call = {.inputs = inputs, .work = work};
    sono_error err;
    work->stream = s->plan.on_gpu ? sono_streams_get(s->run.streams, 0) : NULL;
    s->run.call = &call;
    begin_span(s, &call);
    sono_range_push(s->name);
    if (!s->run.failed)
        sono_worker_check(s, callback(&s->first, s->first.state, work, &err), &err);
    sono_range_pop();
    if (work->in.n_frames && !inputs->lead->buffer->is_repeat)
        s->run.last = label_of(&call);
    end_span(s, &call);
    s->run.call = NULL;
}

void sono_worker_consume(sono_inputs *inputs, size_t n_frames)
{
    sono_node *s = inputs->node;
    sono_frames others[SONO_MAX_INPUTS - 1];
    sono_work work = sono_worker_make_work(inputs, n_frames, others);
    bool is_repeat = inputs->lead->buffer->is_repeat;
    work.n_taken = 1;
    make_call(inputs, is_repeat ? s->type->look_back : s->type->consume, &work);
    size_t n = work.n_taken, n_counted = s->type->counts_use ? 0 : n;
    if (!is_repeat)
        s->run.n_uncounted += n - n_counted;
    sono_inputs_advance(inputs, n, s->run.failed ? 0 : n_counted, s->run.failed ? n_counted : 0);
}

void sono_worker_flush(sono_inputs *inputs)
{
    sono_node *s = inputs->node;
    /* What it emits now comes after all that the source has sent. */
    s->run.last.position.serial = s->config.source->source_run.n_serials;
    s->run.last.whole_s = sono_now_s();
    sono_work work = {.target = s->first.plan.target, .generation = s->run.tuned_to};
    if (s->type->flush && !s->run.failed && s->run.last.position.run)
        make_call(inputs, s->type->flush, &work);
    sono_stage_count_use(&s->first, s->run.failed ? SONO_FRAMES_DROPPED : SONO_FRAMES_UNUSED,
                         s->run.n_uncounted);
}

void sono_stage_count_use(sono_stage *stage, sono_use use, uint64_t n)
{
    sono_node_run *run = &stage->node->run;
    atomic_uint_least64_t *const counts[] = {[SONO_FRAMES_USED] = &run->metrics.used,
                                             [SONO_FRAMES_UNUSED] = &run->metrics.unused,
                                             [SONO_FRAMES_DROPPED] = &run->metrics.dropped,
                                             [SONO_WINDOWS_DROPPED] =
                                                 &run->metrics.windows_dropped};
    *counts[use] += n;
    if (use != SONO_WINDOWS_DROPPED)
        run->n_uncounted -= n;
}

void sono_node_pass(sono_node *s, uint64_t watermark)
{
    /* A stage that emits as it pleases numbers its own parts of each serial. */
    if (sono_node_is_irregular(s))
        watermark = sono_serial_key(watermark >> SONO_PART_BITS);
    for (size_t port = 0; sono_node_output(s, port); port++)
        sono_output_port_pass(&sono_node_output(s, port)->output_port, watermark);
}

void sono_node_end_outputs(sono_node *s)
{
    for (size_t port = 0; sono_node_output(s, port); port++)
        if (sono_node_output(s, port)->output_port.opened)
            sono_output_port_end(&sono_node_output(s, port)->output_port);
}
