/* A run's counts, times and latency, as JSON. */
#include "base/json_build.h"
#include "base/os/clock.h"
#include "pipeline/run/run.h"

typedef struct {
    uint64_t in, out, dropped;
} counts;

/* Of a stage that runs. A join's are those of all its inputs together. */
static counts own_counts(const sono_node *s)
{
    counts c = {.out = s->run.metrics.frames_out, .dropped = s->run.metrics.dropped};
    *(s->plan.skips_superseded ? &c.out : &c.dropped) += s->edge.dropped;
    if (s->type->commits_later)
        c.out = s->run.metrics.committed;
    c.in = sono_node_has_queue(s) ? s->edge.frames_in : c.out + c.dropped;
    for (size_t i = 0; i < s->config.n_ports; i++) {
        counts port = own_counts(s->config.ports[i]);
        c.in += port.in;
        c.dropped += port.dropped;
    }
    return c;
}

/* A watching sink's row covers its whole side branch. */
static counts watcher_counts(const sono_node *watcher)
{
    counts total = {.out = watcher->run.metrics.frames_out};
    for (const sono_node *s = watcher; s->plan.watcher; s = s->plan.input) {
        total.in = own_counts(s).in;
        total.dropped += own_counts(s).dropped;
    }
    return total;
}

static counts stage_counts(const sono_node *s)
{
    if (!s->plan.runner) {
        uint64_t n = s->type->role == SONO_SINK ? 0 : stage_counts(s->plan.input).out;
        return (counts){n, n, 0};
    }
    if (s->plan.watcher)
        return s->plan.watcher == s ? watcher_counts(s) : own_counts(s);
    /* Fused stages share one queue. Those before its owner saw every frame. */
    counts c = own_counts(s->plan.runner);
    const sono_node *owner = s->plan.runner->plan.queue_owner;
    if (s == owner)
        return c;
    return s->config.order < owner->config.order ? (counts){c.in, c.in, 0}
                                                 : (counts){c.out, c.out, 0};
}

static void add_gaps(cJSON *row, const sono_metrics *m)
{
    size_t n_gaps = m->n_gaps;
    cJSON *gaps = n_gaps ? sono_json_add_list(row, "gaps") : NULL;
    for (size_t i = 0; gaps && i < n_gaps; i++)
        sono_json_add(
            gaps, NULL,
            cJSON_CreateDoubleArray((double[]){(double)m->gaps[i][0], (double)m->gaps[i][1]}, 2));
}

static void add_links(cJSON *row, const sono_node *s)
{
    if (s->config.fed_by)
        sono_json_add_text(row, "input", s->config.fed_by->name);
    if (s->type->role == SONO_SINK)
        sono_json_add_flag(row, "sink", true);
    if (s->config.output_of)
        sono_json_add_text(row, "port_of", s->config.output_of->name);
    if (!sono_node_has_queue(s) || !s->plan.runner || s->plan.runner->plan.queue_owner != s ||
        !s->graph->takes_requests)
        return;
    sono_json_add_number(row, "queued", (double)sono_edge_n_queued(&s->plan.runner->edge));
    sono_json_add_number(row, "depth", (double)s->plan.runner->edge.policy.depth);
}

/* Such a stage's input frames are used, unused or dropped. */
static void add_use(cJSON *row, const sono_node *s)
{
    uint64_t used = 0, unused = 0;
    cJSON *inputs = s->config.n_ports ? sono_json_add_list(row, "inputs") : NULL;
    for (size_t i = 0; i <= s->config.n_ports; i++) {
        const sono_node *port = i ? s->config.ports[i - 1] : s;
        used += port->run.metrics.used;
        unused += port->run.metrics.unused;
        cJSON *input =
            inputs && !port->config.is_unnamed ? sono_json_add_object(inputs, NULL) : NULL;
        if (!input)
            continue;
        sono_json_add_text(input, "name", port->config.fed_by->name);
        sono_json_add_number(input, "frames_in", (double)port->edge.frames_in);
        sono_json_add_number(input, "unused", (double)port->run.metrics.unused);
        sono_json_add_number(input, "dropped",
                             (double)(port->run.metrics.dropped + port->edge.dropped));
    }
    sono_json_add_number(row, "used", (double)used);
    sono_json_add_number(row, "unused", (double)unused);
    if (s->plan.window.n_frames)
        sono_json_add_number(row, "ensembles_dropped", (double)s->run.metrics.windows_dropped);
}

static cJSON *describe_stage(const sono_node *s, double wall_s)
{
    static const char *const tally_names[SONO_N_TALLIES] = {
        "skipped",      "bad_messages", "restarts",     "disconnects", "refused_producers",
        "switched_off", "overflowed",   "empty_tables", "breaks",      "no_surface"};
    const sono_metrics *m = &s->run.metrics;
    counts c = stage_counts(s);
    cJSON *row = cJSON_CreateObject();
    sono_json_add_text(row, "name", s->name);
    sono_json_add_text(row, "type", s->type->name);
    sono_json_add_number(row, "frames_in", (double)c.in);
    sono_json_add_number(row, "frames_out", (double)c.out);
    sono_json_add_number(row, "dropped", (double)c.dropped);
    sono_json_add_number(row, "busy_s", 1e-9 * (double)m->busy_ns);
    if (s->config.n_ports || s->type->consume)
        add_use(row, s);
    if (s->config.json && sono_node_find_above(s, sono_node_sums_run))
        sono_json_add_flag(row, "summed", true);
    if (s->plan.skips_superseded)
        sono_json_add_number(row, "superseded", (double)s->edge.dropped);
    /* A spectrogram has no grid, and shows every frame. */
    if (s->plan.keeps_last_only && sono_format_has_grid(&s->first.in))
        sono_json_add_flag(row, "last_only", true);
    if (s->plan.is_sparse)
        sono_json_add_flag(row, "sparse", true);
    if (s->plan.runner && s->plan.runner != s)
        sono_json_add_text(row, "fused_into", s->plan.runner->name);
    if (s->first.kernel)
        sono_json_add_text(row, "kernel", s->first.kernel);
    if (!s->plan.runner)
        sono_json_add_flag(row, "idle", true);
    if (s->plan.watcher)
        sono_json_add_flag(row, "watches", true);
    if (!s->plan.input)
        sono_json_add_flag(row, "source", true);
    if (!s->plan.input && s->first.plan.n_frames != SIZE_MAX)
        sono_json_add_number(row, "frames_expected", (double)s->first.plan.n_frames);
    if (s->plan.traits.live)
        sono_json_add_number(row, "backlog", (double)sono_node_count_backlog(s));
    for (size_t i = 0; i < SONO_N_TALLIES; i++)
        if (m->tallies[i] || (s->plan.traits.live && i < SONO_TALLY_SWITCHED_OFF))
            sono_json_add_number(row, tally_names[i], (double)m->tallies[i]);
    if (m->disk_free_bytes && c.out)
        sono_json_add_number(row, "disk_left_s",
                             wall_s * (double)m->disk_free_bytes /
                                 ((double)c.out * (double)sono_format_bytes(&s->first.in)));
    add_links(row, s);
    add_gaps(row, m);
    return row;
}

/* The graph's latency is that of the last stage which frames take longest to reach. */
static void add_latency(cJSON *report, const sono_graph *graph)
{
    double p50 = 0, p99 = 0;
    SONO_EACH_NODE (s, graph) {
        p50 = fmax(p50, sono_metrics_latency_s(&s->run.metrics, 0.5));
        p99 = fmax(p99, sono_metrics_latency_s(&s->run.metrics, 0.99));
    }
    cJSON *latency = sono_json_add_object(report, "latency_s");
    sono_json_add_number(latency, "p50", p50);
    sono_json_add_number(latency, "p99", p99);
}

cJSON *sono_graph_report(sono_graph *graph)
{
    pthread_mutex_lock(&graph->lock);
    bool ongoing = graph->n_busy || (graph->running && graph->pushed);
    double wall_s = (ongoing ? sono_now_s() : graph->end_s) - graph->start_s;
    sono_error error = graph->error;
    pthread_mutex_unlock(&graph->lock);

    char text[32];
    cJSON *report = cJSON_CreateObject();
    sono_json_add_text(report, "device", sono_target_name(text, sizeof text, &graph->target));
    sono_json_add_number(report, "wall_s", wall_s);
    pthread_mutex_lock(&graph->plan_lock);
    add_latency(report, graph);
    if (error.status != SONO_OK)
        sono_json_add_text(report, "error", error.message);
    cJSON *configured = sono_json_add_list(report, "stages");
    cJSON *added = sono_json_add_list(report, "added_stages");
    SONO_EACH_NODE (s, graph) {
        if (s->type == &sono_stage_pull || s->config.port_of || s->config.output_of ||
            sono_node_is_on_demand(s))
            continue;
        for (const sono_node *output = s; output; output = output->config.next_output)
            sono_json_add(s->config.json ? configured : added, NULL,
                          describe_stage(output, wall_s));
    }
    pthread_mutex_unlock(&graph->plan_lock);
    return sono_json_if_built(report);
}
