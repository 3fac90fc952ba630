/* A graph's life: create, start, stop, finish, destroy. */
#include "pipeline/control/control.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/cuda/unlocked.h"
#include "base/device.h"
#include "base/os/clock.h"
#include "base/os/spawn.h"
#include "pipeline/control/missing_keys.h"
#include "pipeline/run/streams.h"

static sono_status fill(sono_graph *g, const cJSON *config, sono_error *err)
{
    g->config = cJSON_Duplicate(config, true);
    g->config_text = cJSON_PrintUnformatted(g->options.whole ? g->options.whole->config : config);
    if (!g->config || !g->config_text)
        return sono_fail_memory(err);
    if (sono_graph_add_configured(g, err) != SONO_OK) {
        sono_config_list_missing(err, config, &g->options);
        return err->status;
    }
    SONO_EACH_NODE (s, g) {
        if (s->type->accept && g->pushed)
            return sono_node_blame(
                s, sono_refuse(err, "type", "a graph has one %s at most", s->type->name), err);
        if (s->type->accept)
            g->pushed = s;
    }
    const char *device = g->options.device ? g->options.device : "auto";
    SONO_TRY(sono_target_create(&g->target, device, g->options.n_threads, err));
    g->host_target = g->target;
    if (sono_target_is_gpu(&g->target))
        g->host_target.unit = sono_cpu_unit();
    return SONO_OK;
}

sono_status sono_graph_create(sono_graph **out, const cJSON *config,
                              const sono_graph_options *options, sono_error *err)
{
    sono_graph *g = calloc(1, sizeof *g + (SONO_MAX_NODES + 1) * sizeof(sono_node *));
    if (!g)
        return sono_fail_memory(err);
    g->nodes = (sono_node **)(g + 1);
    g->options = *options;
    pthread_mutex_init(&g->lock, NULL);
    pthread_mutex_init(&g->warning_lock, NULL);
    pthread_mutex_init(&g->revision_lock, NULL);
    pthread_mutex_init(&g->plan_lock, NULL);
    sono_cond_init(&g->changed);
    pthread_mutex_init(&g->waker.lock, NULL);
    sono_cond_init(&g->waker.changed);
    sono_status status = fill(g, config, err);
    if (status != SONO_OK)
        sono_graph_destroy(&g);
    *out = g;
    return status;
}

static void warn_of_unlocked_buffers(sono_node *s)
{
    const sono_output_port *port = &s->output_port;
    size_t n_unlocked = 0;
    for (size_t i = 0; i < port->n_buffers; i++)
        n_unlocked += sono_unlocked_holds(port->buffers[i].memory);
    if (n_unlocked)
        sono_stage_warn(&s->first,
                        "the driver would not page-lock %zu of its %zu buffers, so copies between "
                        "the host and the GPU are slower",
                        n_unlocked, port->n_buffers);
}

static sono_status start_stage(sono_node *s, sono_error *err)
{
    sono_node_announce(s, "starting");
    if (s->plan.input && s->plan.input->config.source->plan.traits.live)
        s->edge.relieve = sono_drain_relieve;
    if (s->type->role != SONO_SINK)
        SONO_TRY(sono_output_port_open(&s->output_port, err));
    if (s->plan.on_gpu && !s->config.port_of && !s->config.output_of)
        SONO_TRY(sono_streams_create(&s->run.streams, s, err));
    if (sono_node_is_on_demand(s))
        return SONO_OK;
    if (s->type->role != SONO_SINK) {
        SONO_TRY(sono_output_port_fill(&s->output_port, err));
        warn_of_unlocked_buffers(s);
    }
    if (s->type->start)
        SONO_TRY(s->type->start(&s->first, s->first.state, err));
    s->first.started = true;
    return SONO_OK;
}

/* Files are created once nothing else can fail to start. A live source starts to listen just before
 * them, so that a producer does not wait while tables are made. */
static int start_rank(const sono_node *s)
{
    return s->type->writes_files ? 2 : s->type->role == SONO_SOURCE;
}

sono_status sono_graph_start_stages(sono_graph *graph, sono_error *err)
{
    for (int rank = 0; rank < 3; rank++)
        SONO_EACH_NEW_NODE (s, graph)
            if (sono_node_runs(s) && start_rank(s) == rank)
                SONO_TRY(sono_node_blame(s, start_stage(s, err), err));
    return SONO_OK;
}

/* Ties the GPU's clock to the host's. */
static sono_status start_clocks(sono_graph *graph, sono_error *err)
{
    if (sono_target_is_gpu(&graph->target)) {
        sono_stream stream;
        SONO_TRY(sono_event_create(&graph->start_event, SONO_EVENT_TIMED, err));
        SONO_TRY(sono_stream_create(&stream, err));
        sono_status status = sono_event_record(graph->start_event, stream, err);
        sono_stream_destroy(stream);
        SONO_TRY(status);
        SONO_TRY(sono_event_finish(graph->start_event, err));
    }
    graph->start_s = graph->end_s = sono_now_s();
    return SONO_OK;
}

/* Receivers start before their senders. If a thread cannot start, nor do the rest, since a live
 * source may already hold frames that would wait for it for ever. */
void sono_graph_start_threads(sono_graph *graph)
{
    sono_node *order[SONO_MAX_NODES];
    bool has_failed = false;
    for (size_t i = sono_graph_running_order(order, graph); i-- > 0;) {
        sono_node *s = order[i];
        if (s->plan.phase != SONO_BEING_PLANNED)
            continue;
        s->plan.phase = SONO_PLANNED;
        if (s->plan.held_by_caller || s->config.port_of || sono_node_owner(s) != s)
            continue;
        if (has_failed) {
            sono_node_end_outputs(s);
            continue;
        }
        sono_error err;
        pthread_mutex_lock(&graph->lock);
        s->run.has_thread = sono_spawn(&s->run.thread, sono_node_work, s, &err) == SONO_OK;
        graph->n_busy += s->run.has_thread;
        pthread_mutex_unlock(&graph->lock);
        if (s->run.has_thread)
            continue;
        has_failed = true;
        sono_node_blame(s, err.status, &err);
        sono_graph_fail(graph, &err);
        sono_node_end_outputs(s);
    }
    SONO_EACH_NEW_NODE (s, graph)
        s->plan.phase = SONO_PLANNED;
}

sono_status sono_graph_start(sono_graph *graph, sono_error *err)
{
    if (graph->pushed && !graph->caller.has_started) {
        sono_error_set(err, SONO_ERR_INPUT, "type",
                       "its frames come from a program that calls the library, and there is none; "
                       "use replay or acquire");
        return sono_node_blame(graph->pushed, SONO_ERR_INPUT, err);
    }
    SONO_TRY(sono_graph_plan(graph, err));
    if (graph->start_tried)
        return sono_refuse(err, NULL, "a graph starts only once");
    graph->start_tried = true;
    if (sono_target_is_gpu(&graph->target))
        SONO_TRY(sono_gpu_select(NULL, graph->target.gpu.index, err));
    if (graph->options.trace)
        SONO_TRY(sono_memory_create((void **)&graph->trace.spans, SONO_HOST,
                                    SONO_MAX_SPANS * sizeof(sono_span), err));
    SONO_TRY(sono_graph_start_stages(graph, err));
    SONO_TRY(start_clocks(graph, err));
    SONO_TRY(sono_generation_create_first(graph, err));
    graph->running = true;
    graph->takes_requests = true;
    if (graph->stopping)
        sono_graph_stop(graph);
    pthread_mutex_lock(&graph->revision_lock);
    sono_graph_start_threads(graph);
    pthread_mutex_unlock(&graph->revision_lock);
    return SONO_OK;
}

bool sono_graph_wait(sono_graph *graph, double timeout_s)
{
    double deadline_s = sono_now_s() + timeout_s;
    pthread_mutex_lock(&graph->lock);
    while (graph->n_busy && sono_cond_wait_until(&graph->changed, &graph->lock, deadline_s))
        continue;
    bool ended = !graph->n_busy;
    pthread_mutex_unlock(&graph->lock);
    return ended;
}

static bool is_awaited(const sono_node *upper)
{
    SONO_EACH_CONFIGURED (s, upper->graph)
        if (s != upper && sono_node_follows(s, upper))
            return true;
    return false;
}

/* Warns of a stage that got frames and gave none. The stages below it stay silent. */
static void warn_of_no_output(sono_node *s)
{
    bool was_fed = s->edge.frames_in;
    for (size_t i = 0; i < s->config.n_ports; i++)
        was_fed &= s->config.ports[i]->edge.frames_in > 0;
    /* One shard of a job may well have none. */
    if (!was_fed || s->run.metrics.frames_out || s->graph->options.shard)
        return;
    if (s->plan.window.n_frames)
        sono_stage_warn(&s->first,
                        "it gave nothing: the %" PRIu64
                        " frames that came hold no whole %s of %zu%s",
                        (uint64_t)s->edge.frames_in, s->type->name, s->plan.window.n_frames,
                        sono_window_origin(s, s->config.source->source_run.last_position.origin)
                            ? " between the pauses on the scanner's clock"
                            : "");
    else if (s->plan.defers_output && is_awaited(s))
        sono_stage_warn(&s->first, "it gave nothing, so the stages below it never started");
    else if (s->config.n_ports && !s->run.metrics.used && !s->config.joins_by_time)
        sono_stage_warn(&s->first, "it gave nothing: its inputs had no sequence number in common");
}

/* A sink that failed while it waited for its input may still hold frames that it can commit. */
static bool needs_finish(const sono_node *s, bool went_well)
{
    const sono_metrics *m = &s->run.metrics;
    if (!s->first.started || !s->type->finish)
        return false;
    if (s->run.failed)
        return s->type->commits_later &&
               m->committed + m->dropped + s->edge.dropped < s->edge.frames_in;
    return went_well || m->frames_out;
}

sono_status sono_graph_finish(sono_graph *graph, sono_error *err)
{
    if (graph->running) {
        sono_caller_let_go(graph);
        sono_graph_wait(graph,
                        INFINITY); /* Until then, a deferred output may start more threads. */
        SONO_EACH_NODE (s, graph)
            if (s->run.has_thread)
                pthread_join(s->run.thread, NULL);
        graph->running = false;
        bool went_well = graph->error.status == SONO_OK;
        SONO_EACH_NODE (s, graph)
            if (went_well)
                warn_of_no_output(s);
        SONO_EACH_NODE (s, graph)
            if (needs_finish(s, went_well) &&
                sono_node_blame(s, s->type->finish(&s->first, s->first.state, err), err) != SONO_OK)
                sono_graph_fail(graph, err);
    }
    *err = graph->error;
    return err->status;
}

/* A stage may use the formats and states of those above it until it is released. */
static void release_stages(sono_graph *graph)
{
    size_t n = graph->n_nodes;
    for (size_t order = n + 1; order-- > 0;)
        SONO_EACH_NODE (s, graph) {
            if ((s->config.json ? SONO_MIN(s->config.order, n) : n) != order)
                continue;
            sono_streams_destroy(&s->run.streams);
            if (s->type->release)
                s->type->release(s->first.state);
        }
    SONO_EACH_NODE (s, graph)
        sono_output_port_close(&s->output_port);
    SONO_EACH_NODE (s, graph) {
        sono_instance_clear(&s->first);
        if (s->config.output_of)
            cJSON_Delete((cJSON *)s->config.json);
        free(s->run.origin);
        free(s);
    }
}

void sono_graph_destroy(sono_graph **graph)
{
    sono_graph *g = *graph;
    if (!g)
        return;
    sono_error ignored;
    sono_graph_stop(g);
    sono_device_visit visit = {0};
    if (sono_target_is_gpu(&g->target))
        visit = sono_device_enter(g->target.gpu.index);
    sono_graph_finish(g, &ignored);
    sono_generations_destroy(g);
    release_stages(g);
    sono_memory_destroy(g->trace.spans, SONO_HOST);
    sono_event_destroy(g->start_event);
    sono_event_destroy(g->caller.loan.queued);
    sono_target_destroy(&g->target);
    sono_device_leave(visit);
    cJSON_Delete(g->config);
    cJSON_free(g->config_text);
    pthread_cond_destroy(&g->waker.changed);
    pthread_mutex_destroy(&g->waker.lock);
    pthread_cond_destroy(&g->changed);
    pthread_mutex_destroy(&g->warning_lock);
    pthread_mutex_destroy(&g->revision_lock);
    pthread_mutex_destroy(&g->plan_lock);
    pthread_mutex_destroy(&g->lock);
    free(g);
    *graph = NULL;
}
