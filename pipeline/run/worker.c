/* A stage's thread: it takes frames from its inputs, has the stage work on them, and sends on. */
#include "pipeline/run/worker.h"

#include "base/device.h"
#include "base/os/clock.h"
#include "pipeline/run/overflow.h"
#include "pipeline/run/streams.h"

static sono_status begin(sono_node *s, sono_work *work, sono_error *err)
{
    if (!s->type->begin)
        return SONO_OK;
    if (!s->plan.on_gpu)
        return s->type->begin(s->run.state_in_use, work, err);
    work->stream = sono_streams_get(s->run.streams, 0);
    SONO_TRY(sono_streams_join(s->run.streams, err));
    SONO_TRY(s->type->begin(s->run.state_in_use, work, err));
    return sono_streams_fork(s->run.streams, err);
}

static bool is_last_group(const sono_work *work)
{
    return work->first_transmit + work->n_transmits == work->in.format->n_transmits;
}

static sono_status process(sono_node *s, sono_work *work, sono_error *err)
{
    sono_range_push(s->name);
    sono_status status = s->type->process(&s->first, s->run.state_in_use, work, err);
    sono_range_pop();
    if (status != SONO_OK || !s->type->end || !is_last_group(work))
        return status;
    if (s->plan.on_gpu)
        SONO_TRY(sono_streams_gather(s->run.streams, sono_node_n_groups(s) - 1, err));
    return s->type->end(s->run.state_in_use, work, err);
}

static sono_status process_on_gpu(sono_node *s, sono_work *work, size_t step, sono_event after,
                                  const sono_event *ready, size_t n_ready, sono_error *err)
{
    work->stream = sono_streams_get(s->run.streams, step);
    SONO_TRY(sono_streams_enter(s->run.streams, step, after, err));
    SONO_TRY(process(s, work, err));
    return sono_streams_leave(s->run.streams, step, ready, n_ready, err);
}

static sono_status process_on_host(sono_node *s, sono_work *work, const sono_buffer *in,
                                   sono_event after, sono_error *err)
{
    if (after)
        SONO_TRY(sono_event_finish(after, err));
    double begin_s = sono_now_s();
    sono_status status = process(s, work, err);
    sono_stage_count_busy(&s->first, begin_s, work->in.stamps[0].sequence);
    /* A frame has arrived when a sink is handed it, or when a last filter is done with it. */
    if (s->plan.is_last && is_last_group(work) && !in->is_repeat) {
        double arrival_s = s->type->role == SONO_SINK ? begin_s : sono_now_s();
        sono_metrics_add_latency(&s->run.metrics, arrival_s - in->whole_s,
                                 work->out.data ? work->out.n_frames : work->in.n_frames);
    }
    return status;
}

/* The frames of a batch that its caller has yet to pull are still to come. */
static size_t newest_frame_of(const sono_buffer *p, const sono_node *s)
{
    uint64_t reached = sono_node_is_on_demand(s) ? s->graph->caller.reached : 0;
    size_t frame = 0;
    while (frame + 1 < p->frames.n_frames && p->positions[frame].serial + 1 != reached)
        frame++;
    return frame;
}

sono_work sono_worker_make_work(const sono_inputs *inputs, size_t n_frames,
                                sono_frames others[SONO_MAX_INPUTS - 1])
{
    const sono_node *s = inputs->node;
    const sono_cursor *at = inputs->at, *lead = inputs->lead;
    for (size_t i = 1; i < inputs->n; i++)
        others[i - 1] = sono_frames_part(&at[i].buffer->frames, at[i].frame, n_frames);
    return (sono_work){.in = sono_frames_part(&at->buffer->frames, at->frame, n_frames),
                       .n_transmits = at->buffer->frames.format->n_transmits,
                       .others = others,
                       .positions = lead->buffer->positions + lead->frame,
                       .generation = s->run.tuned_to,
                       .target = s->first.plan.target};
}

void sono_worker_join_stamps(sono_buffer *out, const sono_inputs *inputs, size_t first)
{
    /* The first input is the last to give its fields, so its values stand. */
    for (size_t i = inputs->n; inputs->n > 1 && i-- > 0;) {
        const sono_cursor *in = &inputs->at[i];
        for (size_t f = 0; f < out->frames.n_frames; f++) {
            const sono_stamp *from = &in->buffer->frames.stamps[in->frame + first + f];
            out->frames.stamps[f].checksum += in == inputs->lead ? 0 : from->checksum;
            sono_stamp_copy_fields(&out->frames.stamps[f], out->frames.format, from,
                                   in->buffer->frames.format);
        }
    }
}

sono_status sono_worker_await_inputs(const sono_inputs *inputs, size_t first, sono_error *err)
{
    const sono_node *s = inputs->node;
    for (size_t i = first; i < inputs->n; i++) {
        const sono_buffer *in = inputs->at[i].buffer;
        sono_event ready = in && in->ready ? in->ready[in->output_port->n_groups - 1] : NULL;
        if (ready)
            SONO_TRY(s->plan.on_gpu
                         ? sono_stream_wait(sono_streams_get(s->run.streams, 0), ready, err)
                         : sono_event_finish(ready, err));
    }
    return SONO_OK;
}

void sono_worker_submit(const sono_inputs *inputs, sono_buffer *const *outs, size_t n_outs,
                        bool whole)
{
    sono_buffer *ins[SONO_MAX_INPUTS];
    size_t n_ins = 0;
    for (; n_ins < inputs->n && inputs->at[n_ins].buffer; n_ins++)
        sono_buffer_hold(ins[n_ins] = inputs->at[n_ins].buffer);
    for (size_t i = 0; i < n_outs; i++)
        sono_buffer_hold(outs[i]);
    sono_streams_submit(inputs->node->run.streams, ins, n_ins, outs, n_outs, whole);
}

/* A copy that is behind has nothing to gain from groups, and one large copy is the fastest. */
static size_t count_steps(const sono_node *s, sono_buffer *in)
{
    size_t n_groups = sono_node_n_groups(s);
    bool may_merge =
        n_groups > 1 && sono_node_copies(s) && !s->config.source->plan.asked.group_transmits;
    return may_merge && sono_streams_are_busy(s->run.streams) && sono_buffer_is_whole(in)
               ? 1
               : n_groups;
}

/* A receiver's overflow stops the run, but is no fault of this stage's. */
void sono_worker_publish(sono_node *s, sono_buffer *out, size_t n_groups)
{
    sono_error err;
    /* Counted first, so that whoever holds a frame finds it in the report. */
    if (n_groups == s->output_port.n_groups)
        sono_metrics_count_out(&s->run.metrics, out->frames.stamps, sono_buffer_count(out));
    if (!s->output_port.written_by_gpu)
        sono_count_overflow(s, out);
    if (sono_buffer_publish(out, n_groups, &err) != SONO_OK)
        sono_graph_fail(s->graph, &err);
}

/* Each step takes one group, and the last takes all that are left. Sets *whole once every one is
 * done and sent; an abandoned input ends it early with no error. */
static sono_status work_in_steps(bool *whole, const sono_inputs *inputs, sono_work *work,
                                 sono_buffer *out, sono_error *err)
{
    sono_node *s = inputs->node;
    sono_buffer *in = inputs->at->buffer;
    size_t n_steps = count_steps(s, in), n_transmits = work->in.format->n_transmits;
    bool sends_early =
        s->output_port.n_groups > 1 && !s->run.generation->instances[s->index]->holds_groups;
    SONO_TRY(sono_worker_await_inputs(inputs, 1, err));
    SONO_TRY(begin(s, work, err));
    for (size_t step = 0, n_sent = 0; step < n_steps; step++) {
        bool is_last = step + 1 == n_steps;
        size_t n_needed = is_last ? in->output_port->n_groups : step + 1;
        size_t n_new = !out ? 0 : is_last ? s->output_port.n_groups - n_sent : sends_early;
        if (!sono_edge_wait(&s->edge, in, n_needed))
            return SONO_OK;
        work->first_transmit = step * s->first.plan.group_transmits;
        work->n_transmits =
            is_last ? n_transmits - work->first_transmit : s->first.plan.group_transmits;
        sono_event after = in->ready ? in->ready[n_needed - 1] : NULL;
        if (s->plan.on_gpu)
            SONO_TRY(
                process_on_gpu(s, work, step, after, out ? out->ready + n_sent : NULL, n_new, err));
        else
            SONO_TRY(process_on_host(s, work, inputs->lead->buffer, after, err));
        if (!n_new)
            continue;
        if (is_last)
            out->whole_s = inputs->lead->buffer->whole_s;
        sono_worker_publish(s, out, n_sent += n_new);
    }
    *whole = true;
    return SONO_OK;
}

void sono_worker_check(sono_node *s, sono_status status, sono_error *err)
{
    if (sono_node_blame(s, status, err) == SONO_OK)
        return;
    sono_graph_fail(s->graph, err);
    s->run.failed = true;
}

/* Moves past frames of which n_done were dealt with. The others count as dropped, unless their
 * buffer was abandoned, which is counted where that happened. */
static void move_on(sono_inputs *inputs, size_t n_frames, size_t n_done)
{
    sono_buffer *in = inputs->at->buffer;
    bool counts =
        n_done == n_frames || sono_edge_wait(&inputs->node->edge, in, in->output_port->n_groups);
    sono_inputs_advance(inputs, n_frames, n_done, counts ? n_frames - n_done : 0);
}

/* The short form: a sink, or a filter that gives one frame for each. */
static void process_frames(sono_inputs *inputs, size_t n_frames)
{
    sono_node *s = inputs->node;
    const sono_buffer *lead = inputs->lead->buffer;
    size_t first = inputs->lead->frame;
    sono_frames others[SONO_MAX_INPUTS - 1];
    sono_work work = sono_worker_make_work(inputs, n_frames, others);
    if (s->plan.newest_only) {
        first = newest_frame_of(lead, s);
        work.in = sono_frames_part(&lead->frames, first, 1);
        work.positions = lead->positions + first;
    }
    sono_buffer *out = s->type->role == SONO_SINK ? NULL : sono_node_take_buffer(s);
    if (out) {
        sono_buffer_inherit(out, s, lead, first, work.in.n_frames);
        sono_worker_join_stamps(out, inputs, 0);
        work.out = out->frames;
    }
    /* A stage with one input has waited for this before it took the buffer. */
    if (s->plan.on_gpu && inputs->n > 1)
        sono_streams_wait_for_slot(s->run.streams);
    sono_error err;
    bool whole = false;
    /* A sink that fails may say that it did get through some of the batch, or all of it. */
    const size_t unsaid = SIZE_MAX;
    work.n_dropped = unsaid;
    sono_worker_check(s, work_in_steps(&whole, inputs, &work, out, &err), &err);
    size_t n_done = whole ? work.in.n_frames : 0;
    if (work.n_dropped != unsaid && (whole || s->run.failed))
        n_done = work.in.n_frames - work.n_dropped;
    if (!out && !lead->is_repeat)
        sono_metrics_count_out(&s->run.metrics, work.in.stamps, n_done);
    if (out && !whole)
        sono_buffer_abandon(out);
    if (s->plan.on_gpu)
        sono_worker_submit(inputs, &out, out != NULL, whole);
    move_on(inputs, n_frames, n_done);
    if (out)
        sono_buffer_release(out);
}

/* A live change reaches a state that lasts the whole run. */
static sono_status retune(sono_node *s, const sono_instance *instance, sono_error *err)
{
    if (s->type->retune)
        return s->type->retune(&s->first, s->first.state, instance->state, &instance->in, err);
    if (sono_node_has_memory(s))
        sono_options_copy_live(s->first.state, instance->state, s->type->options);
    return SONO_OK;
}

/* Turns to the buffer's generation. False if the stage cannot work on it. */
static bool follow(sono_node *s, const sono_buffer *in)
{
    sono_instance *instance = in->generation->instances[s->index];
    sono_instance *version = sono_node_keeps_state(s) ? &s->first : instance;
    if (sono_node_is_on_demand(s) && !sono_preview_wake(s, version))
        return false;
    sono_error err;
    if (instance->made_in != s->run.tuned_to)
        sono_worker_check(s, retune(s, instance, &err), &err);
    /* A stage with memory may use its generation between buffers, and when it flushes. */
    if (sono_node_has_memory(s) && in->generation != s->run.generation) {
        in->generation->n_buffers++;
        if (s->run.generation)
            s->run.generation->n_buffers--;
    }
    s->run.tuned_to = instance->made_in;
    s->run.generation = in->generation;
    s->run.state_in_use = version->state;
    return !s->run.failed;
}

static void work_on(sono_inputs *inputs, size_t n_frames)
{
    sono_node *s = inputs->node;
    const sono_buffer *in = inputs->lead->buffer;
    bool is_kept_out =
        in->is_repeat && sono_node_has_memory(s) && !(in->looks_back && s->type->look_back);
    if (is_kept_out || !follow(s, in))
        move_on(inputs, n_frames, 0);
    else if (s->type->consume)
        sono_worker_consume(inputs, n_frames);
    else
        process_frames(inputs, n_frames);
}

static void receive(sono_node *s)
{
    sono_inputs inputs;
    sono_inputs_init(&inputs, s);
    for (size_t n_frames; (n_frames = sono_inputs_await(&inputs));)
        work_on(&inputs, n_frames);
    sono_worker_flush(&inputs);
}

void sono_node_work_in_call(sono_node *s)
{
    if (!sono_edge_n_queued(&s->edge))
        return;
    sono_inputs inputs;
    sono_inputs_init(&inputs, s);
    sono_streams_wait_for_slot(s->run.streams);
    inputs.at->buffer = sono_edge_pop(&s->edge);
    work_on(&inputs, inputs.at->buffer->frames.n_frames);
}

void *sono_node_work(void *stage)
{
    sono_node *s = stage;
    sono_graph *graph = s->graph;
    sono_error err;
    if (sono_target_is_gpu(&graph->target))
        sono_worker_check(s, sono_device_adopt(graph->target.gpu.index, &err), &err);
    if (s->plan.input) {
        receive(s);
    } else {
        if (!s->run.failed)
            sono_worker_check(s, s->type->produce(&s->first, s->first.state, &err), &err);
        sono_stage_abandon(&s->first);
        sono_caller_await(s);
    }
    sono_node_end_outputs(s);
    sono_streams_destroy(&s->run.streams);

    pthread_mutex_lock(&graph->lock);
    if (--graph->n_busy == 0) {
        graph->end_s = sono_now_s();
        pthread_cond_broadcast(&graph->changed);
    }
    pthread_mutex_unlock(&graph->lock);
    return NULL;
}
