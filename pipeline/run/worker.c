/* A stage's thread: takes buffers from its queue, has the stage work on them, and sends on. */
#include "pipeline/run/worker.h"

#include "base/device.h"
#include "base/os/clock.h"
#include "pipeline/run/streams.h"

static sono_status begin(sono_node *s, sono_work *work, sono_error *err)
{
    if (!s->type->begin)
        return SONO_OK;
    if (!s->plan.on_gpu)
        return s->type->begin(s->run.state_in_use, work, err);
    work->stream = sono_lanes_stream(s->run.streams, 0);
    SONO_TRY(sono_lanes_join(s->run.streams, err));
    SONO_TRY(s->type->begin(s->run.state_in_use, work, err));
    return sono_lanes_fork(s->run.streams, err);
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
        SONO_TRY(sono_lanes_gather(s->run.streams, sono_node_n_groups(s) - 1, err));
    return s->type->end(s->run.state_in_use, work, err);
}

static sono_status process_on_gpu(sono_node *s, sono_work *work, size_t step, sono_event after,
                                  const sono_event *ready, size_t n_ready, sono_error *err)
{
    work->stream = sono_lanes_stream(s->run.streams, step);
    SONO_TRY(sono_lanes_enter(s->run.streams, step, after, err));
    SONO_TRY(process(s, work, err));
    return sono_lanes_leave(s->run.streams, step, ready, n_ready, err);
}

/* `in` is NULL if the call finishes no frame. */
static sono_status process_on_host(sono_node *s, sono_work *work, const sono_buffer *in,
                                   sono_event after, sono_error *err)
{
    if (after)
        SONO_TRY(sono_event_finish(after, err));
    double begin_s = sono_now_s();
    sono_status status = process(s, work, err);
    sono_stage_count_busy(&s->first, begin_s, work->in.stamps[0].sequence);
    /* A frame has arrived when a sink is handed it, or when a last filter is done with it. */
    if (s->plan.is_last && is_last_group(work) && in && !in->is_repeat) {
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
    while (frame + 1 < p->frames.n_frames && p->places[frame].serial + 1 != reached)
        frame++;
    return frame;
}

static sono_work make_work(const sono_node *s, const sono_buffer *in, sono_buffer *out)
{
    size_t first = s->plan.newest_only ? newest_frame_of(in, s) : 0;
    size_t n_frames = s->plan.newest_only ? 1 : in->frames.n_frames;
    sono_work work = {.in = sono_frames_part(&in->frames, first, n_frames),
                      .target = s->first.plan.target};
    if (out) {
        sono_buffer_inherit(out, s, in, first, n_frames);
        work.out = out->frames;
    }
    return work;
}

/* A copy that is behind has nothing to gain from groups, and one large copy is the fastest. */
static size_t count_steps(const sono_node *s, sono_buffer *in)
{
    size_t n_groups = sono_node_n_groups(s);
    bool may_merge =
        n_groups > 1 && sono_node_copies(s) && !s->config.source->plan.asked.group_transmits;
    return may_merge && sono_lanes_are_busy(s->run.streams) && sono_buffer_is_whole(in) ? 1
                                                                                        : n_groups;
}

/* A receiver's overflow stops the run, but is no fault of this stage's. */
static void publish(sono_node *s, sono_buffer *out, size_t n_groups)
{
    sono_error err;
    /* Counted first, so that whoever holds a frame finds it in the report. */
    if (n_groups == s->output_port.n_groups)
        sono_metrics_count_out(&s->run.metrics, out->frames.stamps, sono_buffer_count(out));
    if (sono_buffer_publish(out, n_groups, &err) != SONO_OK)
        sono_graph_fail(s->graph, &err);
}

/* Each step takes one group, and the last takes all that are left. Sets *whole once every one is
 * done and sent; an abandoned input ends it early with no error. */
static sono_status work_in_steps(bool *whole, sono_node *s, sono_work *work, sono_buffer *in,
                                 sono_buffer *out, sono_error *err)
{
    size_t n_steps = count_steps(s, in), n_transmits = work->in.format->n_transmits;
    bool sends_early =
        s->output_port.n_groups > 1 && !in->generation->instances[s->index]->holds_groups;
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
            SONO_TRY(process_on_host(s, work, in, after, err));
        if (!n_new)
            continue;
        if (is_last)
            out->whole_s = in->whole_s;
        publish(s, out, n_sent += n_new);
    }
    *whole = true;
    return SONO_OK;
}

static void note_failure(sono_node *s, sono_status status, sono_error *err)
{
    if (sono_node_blame(s, status, err) == SONO_OK)
        return;
    sono_graph_fail(s->graph, err);
    s->run.failed = true;
}

static sono_status call(sono_node *s, sono_work *work, sono_buffer *const *ins, size_t n_ins,
                        const sono_buffer *out, sono_error *err)
{
    for (size_t i = 0; i < n_ins; i++) {
        sono_event ready = ins[i]->ready ? ins[i]->ready[ins[i]->output_port->n_groups - 1] : NULL;
        if (ready)
            SONO_TRY(s->plan.on_gpu
                         ? sono_stream_wait(sono_lanes_stream(s->run.streams, 0), ready, err)
                         : sono_event_finish(ready, err));
    }
    return s->plan.on_gpu
               ? process_on_gpu(s, work, 0, NULL, out ? out->ready : NULL, out != NULL, err)
               : process_on_host(s, work, out, NULL, err);
}

bool sono_worker_call(sono_node *s, sono_work *work, sono_buffer *const *ins, size_t n_ins,
                      sono_buffer *out)
{
    sono_error err;
    if (s->plan.on_gpu)
        sono_lanes_wait_for_room(s->run.streams);
    note_failure(s, call(s, work, ins, n_ins, out, &err), &err);
    if (s->plan.on_gpu) {
        for (size_t i = 0; i < n_ins; i++)
            sono_buffer_hold(ins[i]);
        if (out)
            sono_buffer_hold(out);
        sono_lanes_submit(s->run.streams, ins, n_ins, out, !s->run.failed);
    }
    if (out && !s->run.failed)
        publish(s, out, 1);
    return !s->run.failed;
}

static void work_on(sono_node *s, sono_buffer *in)
{
    sono_buffer *out = s->type->role == SONO_SINK ? NULL : sono_output_port_take(&s->output_port);
    sono_work work = make_work(s, in, out);
    sono_error err;
    bool whole = false;
    /* A sink that fails may say that it did get through some of the batch, or all of it. */
    const size_t unsaid = SIZE_MAX;
    work.n_dropped = unsaid;
    note_failure(s, work_in_steps(&whole, s, &work, in, out, &err), &err);
    size_t n_out = whole ? work.in.n_frames : 0;
    if (work.n_dropped != unsaid && (whole || s->run.failed))
        n_out = work.in.n_frames - work.n_dropped;
    if (in->is_repeat)
        n_out = 0;
    if (!out)
        sono_metrics_count_out(&s->run.metrics, work.in.stamps, n_out);
    if (out && !whole)
        sono_buffer_abandon(out);
    if (whole || sono_edge_wait(&s->edge, in, in->output_port->n_groups))
        s->run.metrics.dropped += sono_buffer_count(in) - n_out;
    if (s->plan.on_gpu) {
        sono_lanes_submit(s->run.streams, &in, 1, out, whole);
        return;
    }
    sono_buffer_release(in);
    if (out)
        sono_buffer_release(out);
}

bool sono_worker_follow(sono_node *s, const sono_buffer *in)
{
    sono_instance *instance = in->generation->instances[s->index];
    sono_instance *version = sono_node_keeps_state(s) ? &s->first : instance;
    if (sono_node_is_on_demand(s) && !sono_preview_wake(s, version))
        return false;
    sono_error err;
    if (instance->made_in != s->run.tuned_to && s->type->retune)
        note_failure(
            s, s->type->retune(&s->first, s->first.state, instance->state, &instance->in, &err),
            &err);
    s->run.tuned_to = instance->made_in;
    s->run.generation = in->generation;
    s->run.state_in_use = version->state;
    return !s->run.failed;
}

static void discard(sono_node *s, sono_buffer *in)
{
    if (sono_edge_wait(&s->edge, in, in->output_port->n_groups))
        s->run.metrics.dropped += sono_buffer_count(in);
    sono_buffer_release(in);
}

static void receive(sono_node *s)
{
    for (uint64_t watermark = 0; !s->run.failed;) {
        while (s->edge.hears_watermark &&
               sono_edge_await(&s->edge, INFINITY, &watermark) == SONO_WATERMARK_MOVED)
            sono_output_port_pass(&s->output_port, watermark);
        if (s->plan.on_gpu)
            sono_lanes_wait_for_room(s->run.streams);
        sono_buffer *in = sono_edge_pop(&s->edge);
        if (!in)
            return;
        if (sono_worker_follow(s, in))
            work_on(s, in);
        else
            discard(s, in);
    }
}

/* A stage that has failed must not hold up those above it. */
static void discard_the_rest(sono_node *s)
{
    for (sono_buffer *in; (in = sono_edge_pop(&s->edge));)
        discard(s, in);
}

void *sono_node_work(void *stage)
{
    sono_node *s = stage;
    sono_graph *graph = s->graph;
    sono_error err;
    if (sono_target_is_gpu(&graph->target))
        note_failure(s, sono_device_adopt(graph->target.gpu.index, &err), &err);
    if (s->config.n_ports)
        sono_worker_join(s);
    else if (s->plan.window.n_frames)
        sono_worker_gather(s);
    else if (s->plan.input)
        receive(s);
    else if (!s->run.failed)
        note_failure(s, s->type->produce(&s->first, s->first.state, &err), &err);
    sono_stage_abandon(&s->first);
    if (!s->plan.input)
        sono_caller_await(s);
    if (s->output_port.opened)
        sono_output_port_end(&s->output_port);
    if (s->plan.input)
        discard_the_rest(s);
    sono_lanes_destroy(&s->run.streams);

    pthread_mutex_lock(&graph->lock);
    if (--graph->n_busy == 0) {
        graph->end_s = sono_now_s();
        pthread_cond_broadcast(&graph->changed);
    }
    pthread_mutex_unlock(&graph->lock);
    return NULL;
}
