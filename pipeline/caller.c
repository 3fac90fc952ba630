/* A graph whose ends are in the hands of the calling program. */
#include "base/array.h"
#include "base/clock.h"
#include "pipeline/graph.h"

const sono_stage_class sono_stage_pull = {.name = "to the caller", .role = SONO_SINK};

sono_graph_ends sono_graph_describe_ends(const sono_graph *graph)
{
    sono_graph_ends ends = {.is_pushed = graph->pushed, .n_waiting = graph->caller.n_waiting};
    SONO_EACH_STAGE (s, graph) {
        ends.n_sources += s->type->role == SONO_SOURCE;
        ends.is_live |= s->traits.live;
    }
    return ends;
}

const sono_target *sono_graph_target(const sono_graph *graph) { return &graph->target; }

sono_space sono_graph_output_space(const sono_graph *graph)
{
    return graph->pulled->input->outlet.space;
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
    graph->pushed->type->preview(graph->pushed->state, frames);
    return sono_graph_plan(graph, err);
}

sono_status sono_graph_split(sono_array *out, bool *has_frame_axis, const sono_graph *graph,
                             const sono_array *frames, sono_error *err)
{
    const sono_stage *source = graph->pushed;
    SONO_TRY(check_array(graph, frames, err));
    return sono_stage_blame(
        source, source->type->split(source->state, out, has_frame_axis, frames, err), err);
}

bool sono_graph_has_room(const sono_graph *graph)
{
    return graph->caller.n_waiting < SONO_MAX_WAITING;
}

sono_status sono_graph_push(sono_graph *graph, size_t *n_sent, const sono_array *frames,
                            sono_error *err)
{
    sono_stage *source = graph->pushed;
    *n_sent = 0;
    SONO_TRY(sono_graph_status(graph, err));
    if (!sono_graph_has_room(graph))
        return sono_refuse(err, NULL, "%d frames are waiting already; pull one first",
                           SONO_MAX_WAITING);
    uint64_t n_before = source->metrics.frames_out;
    sono_status status = source->type->accept(source, source->state, frames, err);
    sono_stage_abandon(source);
    *n_sent = source->metrics.frames_out - n_before;
    graph->caller.n_waiting += *n_sent > 0;
    if (status == SONO_ERR_OVERFLOW)
        sono_graph_fail(graph, err);
    return sono_stage_blame(source, status, err);
}

static bool waits_for_pulls(const sono_stage *source)
{
    const sono_stage *pulled = source->graph->pulled;
    return pulled && pulled->source == source && !source->held_by_caller && !source->traits.live;
}

bool sono_caller_may_seek(const sono_stage *source)
{
    return waits_for_pulls(source) && !source->graph->caller.asks;
}

void sono_caller_await(sono_stage *source)
{
    sono_graph *graph = source->graph;
    if (!waits_for_pulls(source))
        return;
    pthread_mutex_lock(&graph->lock);
    while (!graph->caller.asks && !graph->stopping)
        pthread_cond_wait(&graph->changed, &graph->lock);
    graph->caller.asks = false;
    pthread_mutex_unlock(&graph->lock);
}

static void ask_source(sono_graph *graph)
{
    if (graph->caller.is_owed || !waits_for_pulls(graph->pulled->source))
        return;
    pthread_mutex_lock(&graph->lock);
    graph->caller.is_owed = graph->caller.asks = true;
    pthread_cond_broadcast(&graph->changed);
    pthread_mutex_unlock(&graph->lock);
}

static void give_back(sono_stage *pulled)
{
    if (pulled->parcel)
        sono_parcel_release(pulled->parcel);
    pulled->parcel = NULL;
}

void sono_caller_let_go(sono_graph *graph)
{
    if (!graph->pulled)
        return;
    if (graph->pushed)
        sono_outlet_end(&graph->pushed->outlet);
    else
        sono_graph_stop(graph);
    do
        give_back(graph->pulled);
    while ((graph->pulled->parcel = sono_edge_pop(&graph->pulled->edge)));
}

static sono_status fail_at_end(sono_graph *graph, sono_error *err)
{
    SONO_TRY(sono_graph_status(graph, err));
    return sono_fail(err, SONO_END, NULL, "the stream has ended");
}

/* The next parcel that comes whole. */
static sono_status receive(sono_graph *graph, double timeout_s, sono_error *err)
{
    sono_stage *s = graph->pulled;
    size_t n_groups = s->input->outlet.n_groups;
    double deadline_s = timeout_s < 1e9 ? sono_now_s() + fmax(timeout_s, 0) : INFINITY;
    do {
        give_back(s);
        if (graph->pushed && !graph->caller.n_waiting)
            return sono_fail(err, SONO_END, NULL, "no frame is on its way; push one first");
        ask_source(graph);
        if (!sono_edge_await(&s->edge, deadline_s))
            return sono_fail(err, SONO_NOT_YET, NULL, "no frame came in %g s", timeout_s);
        s->parcel = sono_edge_pop(&s->edge);
        if (!s->parcel) {
            sono_graph_stop(graph);
            return fail_at_end(graph, err);
        }
        graph->caller.is_owed = false;
    } while (!sono_edge_wait(&s->edge, s->parcel, n_groups));
    graph->caller.n_taken = 0;
    graph->caller.n_waiting -= graph->pushed != NULL;
    if (s->parcel->ready && sono_event_finish(s->parcel->ready[n_groups - 1], err) != SONO_OK) {
        give_back(s);
        sono_graph_fail(graph, err);
        return fail_at_end(graph, err);
    }
    sono_metrics_add_latency(&s->metrics, sono_now_s() - s->parcel->whole_s,
                             s->parcel->frames.n_frames);
    return SONO_OK;
}

sono_status sono_graph_pull(sono_graph *graph, sono_frames *out, size_t n_most, double timeout_s,
                            sono_error *err)
{
    sono_stage *s = graph->pulled;
    sono_caller *caller = &graph->caller;
    if (!graph->running)
        return fail_at_end(graph, err);
    if (!s->parcel || caller->n_taken == s->parcel->frames.n_frames)
        SONO_TRY(receive(graph, timeout_s, err));
    size_t n_left = s->parcel->frames.n_frames - caller->n_taken;
    *out = sono_frames_part(&s->parcel->frames, caller->n_taken, SONO_MIN(n_most, n_left));
    caller->n_taken += out->n_frames;
    if (waits_for_pulls(s->source))
        caller->n_to_come = n_left - out->n_frames;
    return SONO_OK;
}
