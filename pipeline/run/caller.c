/* A graph whose ends are in the hands of the calling program. */
#include <math.h>

#include "base/array.h"
#include "base/device.h"
#include "base/os/clock.h"
#include "pipeline/run/streams.h"
#include "pipeline/run/worker.h"

static bool is_irregular(const sono_graph *graph)
{
    return graph->pulled && sono_node_find_above(graph->pulled, sono_node_is_irregular);
}

static uint64_t count_sent(const sono_graph *graph)
{
    return graph->pulled->config.source->source_run.n_serials;
}

sono_graph_ends sono_graph_describe_ends(const sono_graph *graph)
{
    sono_graph_ends ends = {.is_pushed = graph->pushed, .n_waiting = graph->caller.n_waiting};
    ends.is_sparse = graph->pulled && graph->pulled->plan.is_sparse;
    ends.is_irregular = is_irregular(graph);
    ends.is_optional =
        ends.is_irregular && !sono_node_find_above(graph->pulled, sono_node_regroups);
    SONO_EACH_CONFIGURED (s, graph) {
        ends.n_sources += s->type->role == SONO_SOURCE && !s->config.output_of;
        ends.is_live |= s->plan.traits.live;
    }
    return ends;
}

const sono_target *sono_graph_target(const sono_graph *graph) { return &graph->target; }

sono_space sono_graph_output_space(const sono_graph *graph)
{
    return graph->pulled->plan.input->output_port.space;
}

sono_status sono_graph_status(sono_graph *graph, sono_error *err)
{
    pthread_mutex_lock(&graph->lock);
    *err = graph->error;
    pthread_mutex_unlock(&graph->lock);
    if (err->status == SONO_OK && graph->stopping)
        return sono_fail(err, SONO_END, NULL, "the stream has ended");
    return err->status;
}

static sono_status check_array(const sono_graph *graph, const sono_array *frames, sono_error *err)
{
    if (!graph->pushed)
        return sono_refuse(
            err, "stages",
            "none of them takes frames from the caller; the source for that is push");
    SONO_TRY(sono_array_check(frames, err));
    return frames->data ? SONO_OK : sono_refuse(err, "data", "is NULL");
}

sono_status sono_graph_plan_for(sono_graph *graph, const sono_array *frames, sono_error *err)
{
    SONO_TRY(check_array(graph, frames, err));
    graph->caller.has_started = true;
    graph->pushed->type->preview(graph->pushed->first.state, frames);
    return sono_graph_plan(graph, err);
}

sono_status sono_graph_split(sono_array *out, bool *has_frame_axis, const sono_graph *graph,
                             const sono_array *frames, sono_error *err)
{
    const sono_node *source = graph->pushed;
    SONO_TRY(check_array(graph, frames, err));
    return sono_node_blame(
        source, source->type->split(source->first.state, out, has_frame_axis, frames, err), err);
}

/* With an irregular output, it waits to see whether the pushes before the last gave a frame. */
bool sono_graph_can_push(sono_graph *graph)
{
    sono_caller *caller = &graph->caller;
    sono_node *pulled = graph->pulled;
    if (!is_irregular(graph))
        return caller->n_waiting < pulled->edge.policy.depth;
    while (sono_edge_next_key(&pulled->edge) < caller->last_pushed &&
           sono_edge_await(&pulled->edge, INFINITY, &caller->watermark) != SONO_CAN_POP)
        continue;
    bool has_room = sono_edge_next_key(&pulled->edge) >= caller->last_pushed;
    return pulled == graph->pulled ? has_room : sono_graph_can_push(graph);
}

/* How far the pushed source has come: its next frame, and what says where windows begin. */
typedef struct {
    uint64_t index, origin;
    sono_cadence cadence;
} progress;

static progress find_progress(const sono_graph *graph)
{
    const sono_source_run *run = &graph->pushed->source_run;
    return (progress){run->n_serials, run->last_position.origin, run->cadence};
}

/* Windows start again after a pause, so this follows the timestamps as the source does. */
static size_t count_output(const sono_graph *graph, progress at, size_t n_pushed,
                           const sono_stamp *given)
{
    if (is_irregular(graph))
        return 0;
    if (!graph->pulled->plan.is_sparse)
        return n_pushed;
    size_t n = 0;
    for (size_t i = 0; i < n_pushed; i++, at.index++) {
        sono_stamp stamp = {.sequence = at.index,
                            .timestamp_s = given ? given[i].timestamp_s : NAN};
        stamp.clock = isnan(stamp.timestamp_s) ? SONO_CLOCK_ARRIVAL : SONO_CLOCK_SCANNER;
        if (graph->pushed->source_run.follows_clock &&
            sono_cadence_follow(&at.cadence, stamp, at.index > 0))
            at.origin = at.index;
        n += sono_node_gives_since(graph->pulled, at.index, at.origin);
    }
    return n;
}

size_t sono_graph_count_output(const sono_graph *graph, size_t n_pushed, const sono_stamp *stamps)
{
    return count_output(graph, find_progress(graph), n_pushed, stamps);
}

static sono_standing find_standing(sono_graph *graph, sono_node *s)
{
    if (!s || !s->plan.is_sparse || s->type->role == SONO_SINK || !graph->running)
        return SONO_EACH_FRAME;
    while (!sono_node_runs(s))
        s = s->plan.runner ? s->plan.runner : s->plan.input;
    uint64_t reached =
        graph->pushed ? sono_serial_key(count_sent(graph)) : graph->caller.reached_key;
    if (sono_output_port_watermark(&s->output_port) < reached)
        return SONO_BEHIND;
    return s->run.metrics.frames_out ? SONO_CAUGHT_UP : SONO_NONE_YET;
}

sono_standing sono_graph_standing(sono_graph *graph, const char *stage_name)
{
    pthread_mutex_lock(&graph->plan_lock);
    sono_standing standing = find_standing(graph, sono_graph_find_port(graph, stage_name));
    pthread_mutex_unlock(&graph->plan_lock);
    return standing;
}

/* Runs the stages that have no thread on the frames that have just been sent. After a failure their
 * outputs end, so that nobody waits for those frames. */
static void work_in_call(sono_graph *graph, size_t n_frames)
{
    sono_node *first = graph->pushed->plan.next_in_call;
    if (!first)
        return;
    sono_error err;
    sono_device_visit visit = sono_device_enter(graph->target.gpu.index);
    sono_worker_check(first, sono_gpu_select(NULL, graph->target.gpu.index, &err), &err);
    bool has_failed = false;
    for (sono_node *s = first; s; s = s->plan.next_in_call) {
        sono_node_work_in_call(s);
        if ((has_failed |= s->run.failed))
            sono_node_end_outputs(s);
    }
    if (sono_loan_advance(graph, n_frames, &err) != SONO_OK)
        sono_graph_fail(graph, &err);
    sono_device_leave(visit);
}

/* As their own threads would, the stages that have none end their outputs and finish their work. */
static void end_pushing(sono_graph *graph)
{
    sono_output_port_end(&graph->pushed->output_port);
    for (sono_node *s = graph->pushed; (s = s->plan.next_in_call);) {
        sono_device_visit visit = sono_device_enter(graph->target.gpu.index);
        sono_node_end_outputs(s);
        sono_streams_destroy(&s->run.streams);
        sono_device_leave(visit);
    }
}

sono_status sono_graph_push(sono_graph *graph, size_t *n_sent, const sono_array *frames,
                            const sono_stamp *stamps, sono_error *err)
{
    sono_node *source = graph->pushed;
    *n_sent = 0;
    SONO_TRY(sono_graph_status(graph, err));
    if (!sono_graph_can_push(graph))
        return sono_refuse(err, NULL, "%zu frames are waiting already; pull one first",
                           graph->pulled->edge.policy.depth);
    uint64_t n_before = source->run.metrics.frames_out;
    const progress before = find_progress(graph);
    sono_status status =
        source->type->accept(&source->first, source->first.state, frames, stamps, err);
    sono_stage_abandon(&source->first);
    *n_sent = source->run.metrics.frames_out - n_before;
    work_in_call(graph, *n_sent);
    graph->caller.last_pushed = sono_serial_key(n_before);
    graph->caller.n_waiting +=
        graph->pulled->plan.is_sparse ? count_output(graph, before, *n_sent, stamps) : *n_sent > 0;
    if (status == SONO_ERR_OVERFLOW)
        sono_graph_fail(graph, err);
    return sono_node_blame(source, status, err);
}

static bool waits_for_pulls(const sono_node *source)
{
    const sono_node *pulled = source->graph->pulled;
    return pulled && pulled->config.source == source && !source->plan.held_by_caller &&
           !source->plan.traits.live;
}

bool sono_caller_may_seek(const sono_node *source)
{
    return waits_for_pulls(source) && !source->graph->caller.request_pending;
}

void sono_caller_await(sono_node *source)
{
    sono_graph *graph = source->graph;
    if (!waits_for_pulls(source))
        return;
    pthread_mutex_lock(&graph->lock);
    while (!graph->caller.request_pending && !graph->stopping)
        pthread_cond_wait(&graph->changed, &graph->lock);
    graph->caller.request_pending = false;
    pthread_mutex_unlock(&graph->lock);
}

/* A sparse output asks again only once all that the source has sent is dealt with. */
static void ask_source(sono_graph *graph)
{
    sono_caller *caller = &graph->caller;
    uint64_t n_sent = count_sent(graph);
    bool is_owed = graph->pulled->plan.is_sparse
                       ? caller->watermark < sono_serial_key(n_sent) || n_sent < caller->asked_below
                       : caller->is_owed;
    if (is_owed || !waits_for_pulls(graph->pulled->config.source))
        return;
    caller->asked_below = n_sent + 1;
    pthread_mutex_lock(&graph->lock);
    graph->caller.is_owed = graph->caller.request_pending = true;
    pthread_cond_broadcast(&graph->changed);
    pthread_mutex_unlock(&graph->lock);
}

static void give_back(sono_node *pulled)
{
    if (pulled->run.buffer)
        sono_buffer_release(pulled->run.buffer);
    pulled->run.buffer = NULL;
}

void sono_graph_flush(sono_graph *graph)
{
    graph->caller.has_flushed = true;
    sono_graph_stop(graph);
    if (graph->pushed && graph->running)
        end_pushing(graph);
}

void sono_caller_let_go(sono_graph *graph)
{
    if (!graph->pulled)
        return;
    if (graph->pushed)
        end_pushing(graph);
    else
        sono_graph_stop(graph);
    for (sono_node *s = NULL; s != graph->pulled;) {
        s = graph->pulled;
        do
            give_back(s);
        while ((s->run.buffer = sono_edge_pop(&s->edge)));
    }
}

static sono_status fail_at_end(sono_graph *graph, sono_error *err)
{
    SONO_TRY(sono_graph_status(graph, err));
    return sono_fail(err, SONO_END, NULL, "the stream has ended");
}

/* Whether no frame can come until the caller pushes again. */
static bool needs_push(const sono_graph *graph)
{
    const sono_caller *caller = &graph->caller;
    if (!graph->pushed || !is_irregular(graph))
        return graph->pushed && !caller->n_waiting;
    return !caller->has_flushed && caller->watermark >= sono_serial_key(count_sent(graph));
}

static sono_status await_output(sono_node *s, double deadline_s, double timeout_s, sono_error *err)
{
    sono_graph *graph = s->graph;
    sono_news news;
    do {
        if (needs_push(graph))
            return sono_fail(err, SONO_END, NULL, "no frame is on its way; push one first");
        ask_source(graph);
        news = sono_edge_await(&s->edge, deadline_s,
                               s->plan.is_sparse ? &graph->caller.watermark : NULL);
    } while (news == SONO_WATERMARK_MOVED);
    return news == SONO_CAN_POP
               ? SONO_OK
               : sono_fail(err, SONO_NOT_YET, NULL, "no frame came in %g s", timeout_s);
}

/* The work that led to this buffer is then done too. */
static sono_status await_gpu(const sono_graph *graph, sono_event ready, sono_error *err)
{
    sono_device_visit visit = sono_device_enter(graph->target.gpu.index);
    sono_status status = sono_event_finish(ready, err);
    for (const sono_node *s = graph->pushed; s && (s = s->plan.next_in_call);)
        if (status == SONO_OK && s->plan.retires_in_call && s->run.streams)
            sono_streams_retire(s->run.streams, graph->caller.n_waiting);
    sono_device_leave(visit);
    return status;
}

/* A file's ports run on their own threads. If the one that is pulled has ended, the others may
 * still have frames for their sinks. */
static void await_other_ports(sono_graph *graph)
{
    sono_node *source = graph->pulled->config.source;
    if (!sono_stage_has_ports(&source->first) ||
        sono_output_port_watermark(&source->output_port) != SONO_NEVER)
        return;
    pthread_mutex_lock(&graph->lock);
    while (graph->n_busy && !graph->stopping)
        pthread_cond_wait(&graph->changed, &graph->lock);
    pthread_mutex_unlock(&graph->lock);
}

/* The next buffer that comes whole. */
static sono_status receive(sono_graph *graph, double timeout_s, sono_error *err)
{
    sono_node *s = graph->pulled;
    size_t n_groups = s->plan.input->output_port.n_groups;
    double deadline_s = timeout_s < 1e9 ? sono_now_s() + fmax(timeout_s, 0) : INFINITY;
    do {
        give_back(s);
        SONO_TRY(await_output(s, deadline_s, timeout_s, err));
        s->run.buffer = sono_edge_pop(&s->edge);
        if (s != graph->pulled)
            return receive(graph, timeout_s, err);
        if (!s->run.buffer) {
            await_other_ports(graph);
            sono_graph_stop(graph);
            return fail_at_end(graph, err);
        }
        graph->caller.is_owed = false;
    } while (!sono_edge_wait(&s->edge, s->run.buffer, n_groups));
    graph->caller.n_taken = 0;
    if (graph->pushed && !is_irregular(graph))
        graph->caller.n_waiting -= s->plan.is_sparse ? s->run.buffer->frames.n_frames : 1;
    if (s->run.buffer->ready &&
        await_gpu(graph, s->run.buffer->ready[n_groups - 1], err) != SONO_OK) {
        give_back(s);
        sono_graph_fail(graph, err);
        return fail_at_end(graph, err);
    }
    sono_metrics_add_latency(&s->run.metrics, sono_now_s() - s->run.buffer->whole_s,
                             s->run.buffer->frames.n_frames);
    return SONO_OK;
}

sono_status sono_graph_pull(sono_graph *graph, sono_frames *out, size_t n_most, double timeout_s,
                            sono_error *err)
{
    sono_node *s = graph->pulled;
    sono_caller *caller = &graph->caller;
    if (!graph->running)
        return fail_at_end(graph, err);
    if (!s->run.buffer || caller->n_taken == s->run.buffer->frames.n_frames)
        SONO_TRY(receive(graph, timeout_s, err));
    s = graph->pulled;
    size_t n_left = s->run.buffer->frames.n_frames - caller->n_taken;
    *out = sono_frames_part(&s->run.buffer->frames, caller->n_taken, SONO_MIN(n_most, n_left));
    caller->n_taken += out->n_frames;
    const sono_position *at = &s->run.buffer->positions[caller->n_taken - 1];
    if (waits_for_pulls(s->config.source)) {
        caller->reached = at->serial + 1;
        caller->reached_key = sono_position_end(at);
    }
    return SONO_OK;
}
