/* From configured stages to the ones that run: formats, devices, fusion and side branches. */
#include <math.h>
#include <string.h>

#include "pipeline/plan/plan.h"

const sono_stage_class sono_stage_pull = {.name = "to the caller", .role = SONO_SINK};

typedef sono_status stage_step(sono_node *s, sono_error *err);

/* Visits each new node after its input. Nodes that are added meanwhile are left out. */
static sono_status from_sources_down(sono_graph *graph, stage_step *step, sono_error *err)
{
    size_t n = graph->n_nodes;
    for (size_t order = 0; order < n; order++)
        for (size_t i = 0; i < n; i++)
            if (graph->nodes[i]->config.order == order &&
                graph->nodes[i]->plan.phase == SONO_BEING_PLANNED)
                SONO_TRY(step(graph->nodes[i], err));
    return SONO_OK;
}

static size_t count_acquisition_bytes(const sono_acquisition *a)
{
    size_t n_tables = (a->transmits[0].delays_s != NULL) + (a->transmits[0].apodization != NULL);
    size_t row_bytes = n_tables * a->probe.n_elements * sizeof(double);
    return a->n_traces * sizeof *a->traces + a->n_transmits * (sizeof *a->transmits + row_bytes);
}

/* The frames that a stage emits for one input are numbered in turn. A second such stage numbers its
 * own afresh, so a join could not match them with the first one's, and would wait for ever. */
static sono_status check_order(const sono_node *join, sono_error *err)
{
    SONO_EACH_NODE (lower, join->graph) {
        if (!lower->config.json || lower == join || !sono_node_follows(join, lower) ||
            !sono_node_is_irregular(lower))
            continue;
        for (size_t i = 0; i <= join->config.n_ports; i++) {
            const sono_node *input = (i ? join->config.ports[i - 1] : join)->config.fed_by;
            SONO_EACH_NODE (upper, join->graph)
                if (upper->config.json && !sono_node_follows(input, lower) &&
                    sono_node_follows(input, upper) && sono_node_follows(lower, upper) &&
                    sono_node_is_irregular(upper))
                    return sono_refuse(err, "input",
                                       "\"%s\" and \"%s\" below it both emit as they choose, so "
                                       "their frames cannot be matched with each other",
                                       upper->name, lower->name);
        }
    }
    return SONO_OK;
}

sono_status sono_instance_configure(sono_instance *instance, sono_error *err)
{
    const sono_stage_class *type = instance->node->type;
    for (size_t i = 0; i < SONO_COUNT(instance->outputs); i++)
        instance->outputs[i] = instance->in;
    sono_node_announce(instance->node, type->role == SONO_SOURCE ? "opening" : "planning");
    SONO_TRY(type->configure(instance, instance->state,
                             type->role == SONO_SOURCE ? NULL : &instance->in,
                             type->role == SONO_SINK ? NULL : &instance->out, err));
    if (type->role != SONO_SINK)
        SONO_TRY(sono_format_check_axes(&instance->out, err));
    return type->role == SONO_FILTER ? sono_instance_inherit_fields(instance, err) : SONO_OK;
}

/* A rate and a limit count the frames of the stage itself. Its further ports keep up with it. */
static void scale_to_port(sono_node *source)
{
    const sono_node *owner = source->config.output_of;
    sono_source_traits *traits = &source->plan.traits;
    size_t limit = source->type->accept ? 0 : source->graph->options.max_frames;
    if (owner) {
        double n_own = (double)traits->n_positions,
               n_owners = (double)SONO_MAX(owner->plan.traits.n_positions, 1);
        traits->rate_hz *= n_own / n_owners;
        limit = (size_t)fmin(ceil((double)limit * n_own / n_owners), 0x1p62);
    }
    source->plan.max_frames = limit;
}

static sono_status configure(sono_node *s, sono_error *err)
{
    if (s->plan.input && (s->config.json || s->config.port_of))
        s->first.in = s->plan.input->first.out;
    s->first.out = s->first.in;
    s->plan.is_sparse = s->config.n_ports || (s->plan.input && s->plan.input->plan.is_sparse);
    if (s->config.port_of)
        return SONO_OK;
    s->plan.traits.n_frames = SIZE_MAX;
    sono_status status = sono_instance_configure(&s->first, err);
    s->plan.is_sparse |= s->type->consume != NULL;
    /* Drawing each sum on the way to the last would hold the run up. */
    s->plan.skips_superseded = s->plan.keeps_last_only && !s->config.has_queue &&
                               sono_node_find_above(s, sono_node_sums_run);
    if (s->plan.skips_superseded)
        s->edge.policy = (sono_queue_policy){.depth = 1, .overflow = SONO_DROP_OLDEST};
    if (s->type->role == SONO_SOURCE)
        scale_to_port(s);
    if (status == SONO_OK && s->type->role == SONO_SOURCE)
        status = sono_plan_check_frame(s, err);
    if (status == SONO_OK && s->config.n_ports && !s->config.joins_by_time)
        status = check_order(s, err);
    if (status == SONO_OK && s->first.out.acquisition &&
        s->first.out.acquisition != s->first.in.acquisition)
        s->first.held_bytes += count_acquisition_bytes(s->first.out.acquisition);
    return sono_node_blame(s, status, err);
}

/* A stage of the planner's own, fed by `input`. */
static sono_status add_after(sono_node **out, sono_node *input, const sono_stage_class *type,
                             sono_error *err)
{
    char name[sizeof input->name];
    snprintf(name, sizeof name, "%.*s (%.20s)", SONO_MAX_NAME, input->plan.last_fused->name,
             type->name);
    SONO_TRY(sono_graph_add_node(out, input->graph, type, name, NULL, err));
    sono_node *s = *out;
    s->plan.input = s->config.named_input = input;
    s->config.source = input->config.source;
    s->config.fed_by = input->plan.last_fused;
    s->first.in = s->first.out = s->config.fed_by->first.out;
    s->plan.on_gpu = type->placement != SONO_ON_HOST;
    s->plan.is_sparse = input->plan.is_sparse;
    memcpy(s->config.above, s->config.fed_by->config.above, sizeof s->config.above);
    return SONO_OK;
}

sono_status sono_graph_find_output(sono_node **out, const sono_graph *graph, const char *wanted,
                                   const char *key, sono_error *err)
{
    const char *names[SONO_MAX_STAGES + 1] = {0};
    size_t n = 0;
    const sono_node *named = wanted ? sono_graph_find_port(graph, wanted) : NULL;
    *out = NULL;
    SONO_EACH_CONFIGURED (s, graph) {
        if (s->type->role == SONO_SINK || (graph->pushed && s->config.source != graph->pushed))
            continue;
        names[n++] = s->name;
        if (wanted ? s == named : !s->config.output_of)
            *out = s;
    }
    if (*out)
        return SONO_OK;
    char cause[128];
    snprintf(cause, sizeof cause, "no stage that gives frames is named \"%.64s\"", wanted);
    sono_set_unknown_name(err, key, cause, wanted, names);
    return SONO_ERR_INPUT;
}

/* Many frames from the host to a GPU take four steps, which all overlap: they are copied in,
 * uploaded, worked on and copied out. */
static size_t count_waiting(const sono_graph *graph)
{
    const sono_source_traits *traits = graph->pushed ? &graph->pushed->plan.traits : NULL;
    bool is_staged = traits && traits->n_at_once > 1 && !traits->on_device;
    return is_staged && sono_target_is_gpu(&graph->target) ? 2 * SONO_MAX_WAITING
                                                           : SONO_MAX_WAITING;
}

static bool defers_output(const sono_node *s) { return s->plan.defers_output; }

/* Unless the source is live the caller sets the pace, so nothing on the way to it is dropped. While
 * the output waits, the caller follows the progress of the stage that it waits for. */
static sono_status add_pull(sono_node **out, sono_graph *graph, sono_error *err)
{
    sono_node *output;
    SONO_TRY(sono_graph_find_output(&output, graph, graph->options.output, "output", err));
    const sono_node *deferred = sono_node_find_above(output, defers_output);
    SONO_TRY(
        add_after(out, deferred ? graph->nodes[deferred->index] : output, &sono_stage_pull, err));
    sono_node *pulled = *out;
    memcpy(pulled->config.above, output->config.above, sizeof pulled->config.above);
    pulled->config.order = output->config.order + 1;
    pulled->edge.policy.depth = count_waiting(graph);
    pulled->plan.held_by_caller = true;
    SONO_EACH_NEW_NODE (s, graph) {
        const sono_node *owner = s->config.port_of ? s->config.port_of : s;
        if (s == graph->pushed)
            s->plan.held_by_caller = true;
        if (owner->config.json && owner->type->role == SONO_FILTER &&
            sono_node_follows(output, owner) && !s->config.source->plan.traits.live)
            s->edge.policy.overflow = SONO_BLOCK;
    }
    return SONO_OK;
}

static sono_status add_previews(sono_graph *graph, const sono_node *settled, sono_error *err)
{
    SONO_EACH_CONFIGURED (s, graph) {
        sono_node *preview;
        bool is_new = s == settled || s->plan.phase == SONO_BEING_PLANNED;
        if (s->type->role == SONO_SINK || !is_new || s->plan.defers_output)
            continue;
        SONO_TRY(add_after(&preview, s, &sono_stage_preview, err));
        preview->config.order = s->config.order + 1;
    }
    return SONO_OK;
}

static bool reads_device(const sono_node *s)
{
    if (s->type == &sono_stage_pull)
        return s->plan.input->plan.defers_output ? s->plan.input->plan.on_gpu
                                                 : s->config.source->plan.traits.on_device;
    return s->plan.on_gpu && s->type->placement != SONO_TO_DEVICE;
}

static bool writes_device(const sono_node *s)
{
    return s->plan.traits.on_device || s->plan.uploads ||
           (s->plan.on_gpu && s->type->placement != SONO_TO_HOST);
}

/* Takes a node out of the plan. Its receivers read from its input, and inherit its queue's policy
 * if they set none. */
static void skip(sono_node *s)
{
    s->plan.runner = NULL;
    SONO_EACH_NODE (next, s->graph) {
        if (next->plan.input != s)
            continue;
        next->plan.input = s->plan.input;
        if (s->config.has_queue && !next->config.has_queue && !next->type->watches) {
            next->edge.policy = s->edge.policy;
            next->config.has_queue = true;
        }
    }
}

/* Puts the one copy that all of the input's receivers in the other space share in front of s. */
static sono_status add_transfer(sono_node *s, sono_error *err)
{
    const sono_stage_class *type = reads_device(s) ? &sono_stage_upload : &sono_stage_download;
    SONO_EACH_NODE (other, s->graph)
        if (other->plan.input == s->plan.input && other->type == type && !other->config.json) {
            s->plan.input = other;
            return SONO_OK;
        }
    return add_after(&s->plan.input, s->plan.input, type, err);
}

/* Whether all of a source's frames would go straight to an upload of the planner's own. */
static bool feeds_gpu_alone(const sono_node *source)
{
    const sono_node *next = sono_node_only_receiver(source);
    while (next && next->plan.bypassed)
        next = sono_node_only_receiver(next);
    return next && next->type->placement == SONO_ON_TARGET && !next->plan.stays_on_host &&
           sono_target_is_gpu(&source->graph->target) && !source->plan.asked.group_transmits;
}

static sono_status choose_device(sono_node *s, sono_error *err)
{
    sono_placement placement =
        (s->config.port_of ? s->config.port_of : sono_node_stage(s))->type->placement;
    s->plan.on_gpu = sono_target_is_gpu(&s->graph->target) && placement != SONO_ON_HOST &&
                     !s->plan.stays_on_host;
    s->plan.uploads = s->plan.traits.can_upload && feeds_gpu_alone(s);
    if (!sono_node_has_queue(s))
        return SONO_OK;
    bool same_space = reads_device(s) == writes_device(s->plan.input);
    if (s->plan.bypassed || (sono_node_copies(s) && !(s->plan.on_gpu && same_space))) {
        skip(s);
        return SONO_OK;
    }
    return same_space || s->type->watches ? SONO_OK : add_transfer(s, err);
}

/* The stage whose output port carries the frames that s gives. If fusion leaves none, it is a copy
 * of s that runs on the side, for the watcher alone. */
static sono_status find_output_port(sono_node **out, sono_node *s, sono_node *watcher,
                                    sono_error *err)
{
    if (s->plan.runner->plan.last_fused == s) {
        *out = s->plan.runner;
        return SONO_OK;
    }
    sono_node *input = s->plan.input;
    SONO_EACH_NODE (previous, s->graph)
        if (previous->plan.runner == s && previous->config.order < s->config.order)
            SONO_TRY(find_output_port(&input, previous, watcher, err));
    char name[sizeof s->name];
    snprintf(name, sizeof name, "%.*s (on the side)", SONO_MAX_NAME, s->name);
    SONO_TRY(sono_graph_add_node(out, s->graph, s->type, name, s->config.json, err));
    sono_node *copy = *out;
    copy->plan.input = input;
    copy->config.named_input = s->config.named_input;
    copy->config.fed_by = s->config.fed_by;
    copy->config.configured = s;
    copy->config.source = s->config.source;
    copy->first.in = s->first.in;
    copy->plan.on_gpu = s->plan.on_gpu;
    copy->plan.watcher = watcher;
    copy->plan.newest_only = true;
    return configure(copy, err);
}

/* The watcher's queue and its gate stand where the branch leaves the graph, so nothing on the
 * branch can hold the graph up, and nothing on it runs unwatched. */
static sono_status add_side_branch(sono_node *watcher, sono_error *err)
{
    watcher->plan.watcher = watcher;
    SONO_TRY(find_output_port(&watcher->plan.input, watcher->plan.input, watcher, err));
    if (writes_device(watcher->plan.input)) {
        SONO_TRY(add_after(&watcher->plan.input, watcher->plan.input, &sono_stage_download, err));
        watcher->plan.input->plan.watcher = watcher;
    }
    sono_queue_policy policy = watcher->edge.policy;
    sono_node *first = watcher;
    for (; first->plan.input->plan.watcher; first = first->plan.input)
        first->edge.policy = (sono_queue_policy){.depth = 1};
    first->edge.policy = policy;
    first->plan.queue_owner = watcher;
    if (!sono_node_is_on_demand(watcher)) {
        first->edge.gate = &watcher->run.watched;
        return SONO_OK;
    }
    first->edge.is_on_demand = true;
    watcher->plan.demand_edge = &first->edge;
    for (sono_node *s = watcher; s->plan.watcher; s = s->plan.input)
        s->plan.newest_only = true;
    return SONO_OK;
}

/* Returns the node to list once s is reached, or NULL if it is a join that still lacks an input. */
static sono_node *ready_node(sono_node *s, uint8_t n_arrived[SONO_MAX_STAGES])
{
    sono_node *join = s->config.port_of ? s->config.port_of : s;
    return !join->config.n_ports || ++n_arrived[join->index] > join->config.n_ports ? join : NULL;
}

size_t sono_graph_running_order(sono_node **out, const sono_graph *graph)
{
    /* Depth first, so that a chain reads from top to bottom. */
    sono_node *waiting[SONO_MAX_NODES], *current = NULL;
    uint8_t n_arrived[SONO_MAX_STAGES] = {0};
    size_t n_waiting = 0, n = 0;
    for (;;) {
        for (size_t i = graph->n_nodes; i-- > 0;) {
            sono_node *s = graph->nodes[i];
            if (s->plan.input == current && sono_node_runs(s) && (s = ready_node(s, n_arrived)))
                waiting[n_waiting++] = s;
        }
        if (!n_waiting)
            return n;
        current = waiting[--n_waiting];
        for (size_t i = 0; i < current->config.n_ports; i++)
            out[n++] = current->config.ports[i];
        out[n++] = current;
    }
}

/* A file may hold nothing but the frames of windows that lie apart. */
static size_t most_windows(sono_window_shape w, size_t n_frames)
{
    if (n_frames == SIZE_MAX || n_frames < w.n_frames)
        return n_frames;
    return 1 + (n_frames - w.n_frames) / SONO_MIN(w.stride, w.n_frames);
}

/* A stage's plan follows from its input's. */
static void inherit_plan(sono_node *s)
{
    const sono_node *lead = sono_node_lead(s);
    sono_plan *plan = &s->first.plan;
    *plan = lead->plan.input->first.plan;
    plan->target = s->plan.on_gpu ? &s->graph->target : &s->graph->host_target;
    for (size_t i = 0; i < s->config.n_ports && !s->config.joins_by_time; i++) {
        plan->batch_frames =
            SONO_MIN(plan->batch_frames, s->config.ports[i]->first.plan.batch_frames);
        plan->n_frames = SONO_MIN(plan->n_frames, s->config.ports[i]->first.plan.n_frames);
    }
    if (s->plan.newest_only || s->type->consume || s->config.joins_by_time)
        plan->batch_frames = 1;
    if (s->type->consume)
        plan->n_frames =
            sono_node_is_irregular(s) ? SIZE_MAX : most_windows(s->plan.window, plan->n_frames);
    if (sono_node_n_groups(s) == 1)
        s->first.plan.group_transmits = s->first.in.n_transmits;
    const sono_format *out = &s->plan.last_fused->first.out;
    s->output_port =
        (sono_output_port){.format = out,
                           .space = writes_device(s) ? SONO_DEVICE
                                    : s->plan.on_gpu ? SONO_PINNED
                                                     : SONO_HOST,
                           .batch_frames = s->first.plan.batch_frames,
                           .n_groups = sono_format_has_transmits(out) ? sono_node_n_groups(s) : 1,
                           .written_by_gpu = s->plan.on_gpu};
}

static void inherit_plans(sono_graph *graph)
{
    sono_node *order[SONO_MAX_NODES];
    size_t n = sono_graph_running_order(order, graph);
    for (size_t i = 0; i < n; i++)
        if (order[i]->plan.input && order[i]->plan.phase == SONO_BEING_PLANNED)
            inherit_plan(order[i]);
}

/* A source that keeps its own pace can fall a little behind, and catch up from its backlog. This
 * much is a small part of the default backlog. A queue that the user has set drops as they said. */
static size_t choose_slack(const sono_node *s)
{
    const size_t most_frames = 256, most_bytes = 32 << 20;
    const sono_node *source = s->config.source;
    bool is_paced = source->plan.traits.live || source->plan.traits.rate_hz;
    if (!s->edge.gate || s->plan.watcher->config.has_queue || s->plan.newest_only ||
        s->plan.is_sparse || !is_paced || source->plan.traits.is_scarce)
        return 0;
    return SONO_MIN(most_frames, most_bytes / sono_format_bytes(&source->first.out));
}

static void connect_input(sono_node *s)
{
    sono_output_port *from = &s->plan.input->output_port;
    s->edge.receiver_name = s->plan.queue_owner->name;
    s->edge.receiver = s;
    /* A stage that runs within a push leaves its queue empty, so that place counts as one held. */
    const bool is_in_call = s->plan.input->plan.next_in_call == s;
    s->edge.n_held = s->plan.on_gpu ? SONO_GPU_BUFFERS - is_in_call : 1;
    bool joins = s->config.n_ports || s->config.port_of,
         is_sink = s->type->role == SONO_SINK && !joins;
    const sono_node *owner = s->config.port_of ? s->config.port_of : s;
    s->edge.n_held += s->plan.on_gpu && (joins || s->type->consume);
    /* A join by time holds a frame until it has seen the next. */
    s->edge.n_held += owner->config.joins_by_time && s != sono_node_lead(owner);
    s->edge.waker = owner->config.joins_by_time ? &s->graph->waker : NULL;
    /* A stage with memory gives no frame for a repeat. */
    bool has_gaps =
        s->plan.input->plan.is_sparse || sono_node_find_above(s->plan.input, sono_node_has_memory);
    s->edge.hears_watermark =
        joins || (has_gaps && !s->plan.watcher && (!is_sink || s->type == &sono_stage_pull));
    s->edge.may_keep = s->type->may_keep_input;
    s->edge.slack_frames = choose_slack(s);
    s->edge.skips_looks_back = s->plan.watcher != NULL;
    s->run.metrics.expects_gaps = s->plan.is_sparse;
    /* A caller's peek stays on the frame that it has pulled. */
    s->edge.skips_repeats =
        (is_sink && !s->type->watches) || (s->edge.is_on_demand && s->graph->pulled);
    sono_output_port_connect(from, &s->edge);
    if (!s->edge.is_on_demand)
        s->plan.input->plan.is_last = false;
    if (s->plan.on_gpu && from->space == SONO_HOST)
        from->space = SONO_PINNED;
}

/* Whether the source feeds a window, and no sink needs each of its frames. Watchers do not count,
 * since looking must never change the plan. */
static bool feeds_only_sparse_ends(const sono_node *source)
{
    bool has_window = false;
    SONO_EACH_NODE (s, source->graph) {
        if (s->config.source != source || !sono_node_runs(s) || s->plan.watcher ||
            s->config.port_of)
            continue;
        if (s->type->role == SONO_SINK && !s->plan.is_sparse)
            return false;
        has_window |= s->plan.window.n_frames > 0;
    }
    return has_window;
}

static void size_batches(sono_graph *graph)
{
    SONO_EACH_NEW_NODE (s, graph)
        if (!s->plan.input)
            sono_plan_buffers(s);
    inherit_plans(graph);
}

/* Fusing with the next stage decides how large frames are, that decides groups and batches, and
 * those decide which kernel runs and so whether it can take on the stage before it. */
static void fuse_and_batch(sono_graph *graph)
{
    sono_plan_fusion(graph, SONO_ABSORBED_AFTER);
    size_batches(graph);
    sono_plan_fusion(graph, SONO_ABSORBED_BEFORE);
    /* A CPU's kernels take any batch, which may now use the memory of the pools that are gone. */
    if (!sono_target_is_gpu(&graph->target))
        size_batches(graph);
}

/* Once for the process, since it is the machine that is at fault and not the graph. */
static void warn_of_device(const sono_graph *graph)
{
    static atomic_bool has_warned;
    if (*graph->target.warning && graph->options.warn && !atomic_exchange(&has_warned, true))
        graph->options.warn(graph->options.context, graph->target.warning);
}

/* Everything that follows from the formats of the new nodes. */
static sono_status arrange(sono_graph *graph, sono_node *settled, sono_error *err)
{
    if (graph->options.show)
        SONO_TRY(add_previews(graph, settled, err));
    SONO_TRY(from_sources_down(graph, choose_device, err));
    fuse_and_batch(graph);
    SONO_EACH_NEW_NODE (s, graph)
        if (sono_node_runs(s) && s->type->watches)
            SONO_TRY(add_side_branch(s, err));
    inherit_plans(graph);
    if (graph->pushed && !settled)
        sono_plan_in_call(graph->pushed);
    SONO_EACH_NEW_NODE (s, graph)
        s->plan.is_last = !sono_node_is_on_demand(s);
    SONO_EACH_NEW_NODE (s, graph)
        if (sono_node_runs(s) && sono_node_has_queue(s))
            connect_input(s);
    SONO_EACH_NEW_NODE (s, graph)
        if (!s->plan.input)
            s->plan.fills_batches = feeds_only_sparse_ends(s);
    return sono_plan_memory(graph, settled, err);
}

sono_status sono_plan_below(sono_node **pulled, sono_node *settled, sono_error *err)
{
    sono_graph *graph = settled->graph;
    *pulled = NULL;
    SONO_EACH_NODE (s, graph)
        if (s->plan.phase == SONO_WAITING &&
            sono_node_follows(s->config.port_of ? s->config.port_of : s, settled)) {
            s->plan.phase = SONO_BEING_PLANNED;
            s->plan.runner = s;
        }
    SONO_TRY(from_sources_down(graph, configure, err));
    settled->first.plan.deterministic |= settled->config.source->plan.asked.deterministic;
    settled->first.plan.exact_samples |= settled->config.source->plan.asked.exact_samples;
    if (graph->pulled->plan.input == settled)
        SONO_TRY(add_pull(pulled, graph, err));
    return arrange(graph, settled, err);
}

sono_status sono_graph_plan(sono_graph *graph, sono_error *err)
{
    if (graph->plan_tried)
        return graph->planned ? SONO_OK : sono_refuse(err, NULL, "the graph could not be planned");
    graph->plan_tried = true;
    warn_of_device(graph);
    /* Kernels ask the device about themselves, and this may not be the thread that chose it. */
    if (sono_target_is_gpu(&graph->target))
        SONO_TRY(sono_gpu_select(NULL, graph->target.gpu.index, err));
    SONO_TRY(from_sources_down(graph, configure, err));
    sono_node *pulled = NULL;
    if (graph->pushed || graph->options.pulls)
        SONO_TRY(add_pull(&pulled, graph, err));
    graph->pulled = pulled;
    SONO_TRY(arrange(graph, NULL, err));
    graph->planned = true;
    return SONO_OK;
}

const sono_format *sono_graph_format(const sono_graph *graph, const char *stage_name)
{
    if (!stage_name)
        return &graph->pulled->config.fed_by->first.out;
    SONO_EACH_CONFIGURED (s, graph)
        if (strcmp(s->name, stage_name) == 0)
            return &s->first.out;
    return NULL;
}
