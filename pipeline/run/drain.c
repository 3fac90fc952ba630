/* How a live run stops without losing a frame. A live source sends all that it has received before
 * it ends, and this file decides what a full queue does with those frames. */
#include <inttypes.h>

#include "pipeline/run/run.h"

/* A file that takes no frame for this long has stalled. A shorter wait is only back pressure. */
static const double stall_s = 3;

/* A sink that is meant to get every frame. */
static bool is_recorder(const sono_node *s)
{
    return s->type->role == SONO_SINK && s->config.json && sono_node_runs(s) && !s->type->watches &&
           !s->plan.keeps_last_only && !s->run.failed;
}

static void mark_upstream(bool *marked, const sono_node *s)
{
    for (; s && !marked[s->index]; s = s->plan.input) {
        marked[s->index] = true;
        for (size_t i = 0; i < s->config.n_ports; i++)
            mark_upstream(marked, s->config.ports[i]);
    }
}

/* Marks the recorders, and every stage through which frames reach one. What a stage gives when it
 * flushes or sums up the run may rest on every frame, so it counts as one too, as does a caller who
 * pulls from it. A recorder may also be waiting below a deferred output. */
static void mark_recorded(bool *marked, const sono_graph *graph)
{
    SONO_EACH_NODE (s, graph)
        if (is_recorder(s) ||
            ((s->type->flush || sono_node_sums_run(s) || s->plan.defers_output) &&
             !s->run.failed) ||
            (s == graph->pulled && graph->caller.has_flushed))
            mark_upstream(marked, s);
}

/* Whether a full queue at this stage keeps the source's own frames from a recorder. */
static bool delays_a_recorder(const sono_node *stage)
{
    if (stage->plan.input != stage->config.source || is_recorder(stage))
        return false;
    SONO_EACH_NODE (s, stage->graph)
        if (s->plan.input == stage->config.source && is_recorder(s))
            return true;
    return false;
}

static sono_relief relieve_while_stopping(const sono_node *stage)
{
    bool recorded[SONO_MAX_NODES] = {0};
    pthread_mutex_lock(&stage->graph->plan_lock);
    mark_recorded(recorded, stage->graph);
    sono_relief relief = !recorded[stage->index] || stage->run.failed ? SONO_DROP_OLD_FRAMES
                         : delays_a_recorder(stage)                   ? SONO_LENGTHEN_QUEUE
                                                                      : SONO_KEEP_WAITING;
    pthread_mutex_unlock(&stage->graph->plan_lock);
    return relief;
}

static sono_backlog backlog_of(const sono_node *s)
{
    return s->type->backlog && s->graph->takes_requests ? s->type->backlog(s->first.state)
                                                        : (sono_backlog){0};
}

static sono_status check_wait(const sono_node *s, uint64_t sequence, double waited_s,
                              sono_error *err)
{
    const sono_edge *edge = &s->edge;
    SONO_TRY(sono_edge_check_wait(edge, sequence, waited_s, err));
    if (!s->type->writes_files || edge->policy.max_wait_s || waited_s < stall_s ||
        !backlog_of(s->config.source).is_full)
        return SONO_OK;
    return sono_fail(err, SONO_ERR_OVERFLOW, NULL,
                     "stage \"%s\": its disk has stalled: frame %" PRIu64 " has waited %.0f s, and "
                     "the backlog of \"%s\" is full; a larger backlog_bytes lasts longer",
                     edge->receiver_name, sequence, waited_s, s->config.source->name);
}

sono_relief sono_drain_relieve(void *receiver, uint64_t sequence, double waited_s)
{
    sono_node *s = receiver;
    sono_error err;
    if (!s->graph->stopping && check_wait(s, sequence, waited_s, &err) != SONO_OK)
        sono_graph_fail(s->graph, &err);
    return s->graph->stopping ? relieve_while_stopping(s) : SONO_KEEP_WAITING;
}

size_t sono_node_count_backlog(const sono_node *source) { return backlog_of(source).n_frames; }

/* The frames that wait for a stage, or that it is at work on. */
static uint64_t count_unfinished(const sono_node *s)
{
    const sono_metrics *m = &s->run.metrics;
    bool combines = s->config.n_ports || s->type->consume;
    uint64_t n_done = (combines ? m->used + m->unused : m->frames_out) + m->dropped;
    n_done += s->edge.dropped;
    uint64_t n_in = s->plan.input->run.metrics.frames_out;
    return n_in - SONO_MIN(n_done, n_in);
}

uint64_t sono_graph_count_unstored(const sono_graph *graph)
{
    uint64_t most = 0;
    SONO_EACH_NODE (recorder, graph) {
        if (!is_recorder(recorder))
            continue;
        uint64_t n = sono_node_count_backlog(recorder->config.source);
        for (const sono_node *s = recorder; s->plan.input; s = s->plan.input)
            n += sono_node_has_queue(s) ? count_unfinished(s) : 0;
        most = SONO_MAX(most, n);
    }
    return most;
}
