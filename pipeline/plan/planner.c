/* From configured stages to the ones that run: formats, places, fusion and side branches. */
#include <string.h>

#include "pipeline/graph.h"

typedef sono_status stage_step(sono_stage *s, sono_error *err);

/* Each of the stages that there are now, after its input. */
static sono_status from_sources_down(sono_graph *graph, stage_step *step, sono_error *err)
{
    size_t n = graph->n_stages;
    for (size_t order = 0; order < n; order++)
        for (size_t i = 0; i < n; i++)
            if (graph->stages[i]->order == order)
                SONO_TRY(step(graph->stages[i], err));
    return SONO_OK;
}

static size_t count_acquisition_bytes(const sono_acquisition *a)
{
    size_t n_tables = (a->transmits[0].delays_s != NULL) + (a->transmits[0].apodization != NULL);
    size_t row_bytes = n_tables * a->probe.n_elements * sizeof(double);
    return a->n_traces * sizeof *a->traces + a->n_transmits * (sizeof *a->transmits + row_bytes);
}

static sono_status configure(sono_stage *s, sono_error *err)
{
    sono_role role = s->type->role;
    if (s->input && (s->json || s->port_of))
        s->in = s->input->out;
    s->out = s->in;
    s->is_sparse = s->n_ports || (s->input && s->input->is_sparse);
    if (s->port_of)
        return SONO_OK;
    s->traits.n_frames = SIZE_MAX;
    sono_status status = s->type->configure(s, s->state, role == SONO_SOURCE ? NULL : &s->in,
                                            role == SONO_SINK ? NULL : &s->out, err);
    if (status == SONO_OK && role == SONO_SOURCE)
        status = sono_plan_check_frame(s, err);
    if (status == SONO_OK && s->out.acquisition && s->out.acquisition != s->in.acquisition)
        s->held_bytes += count_acquisition_bytes(s->out.acquisition);
    return sono_stage_blame(s, status, err);
}

/* A stage of the planner's own, fed by `input`. */
static sono_status add_after(sono_stage **out, sono_stage *input, const sono_stage_class *type,
                             sono_error *err)
{
    char name[sizeof input->name];
    snprintf(name, sizeof name, "%.*s (%.20s)", SONO_MAX_NAME, input->last_fused->name, type->name);
    SONO_TRY(sono_graph_add_stage(out, input->graph, type, name, NULL, err));
    sono_stage *s = *out;
    s->input = s->named_input = input;
    s->source = input->source;
    s->fed_by = input->last_fused;
    s->in = s->out = s->fed_by->out;
    s->on_gpu = type->placement != SONO_ON_HOST;
    s->is_sparse = input->is_sparse;
    memcpy(s->above, s->fed_by->above, sizeof s->above);
    return SONO_OK;
}

sono_status sono_graph_find_output(sono_stage **out, const sono_graph *graph, const char *wanted,
                                   const char *key, sono_error *err)
{
    const char *names[SONO_MAX_STAGES + 1] = {0};
    size_t n = 0;
    *out = NULL;
    SONO_EACH_STAGE (s, graph) {
        if (!s->json || s->watcher || s->type->role == SONO_SINK ||
            (graph->pushed && s->source != graph->pushed))
            continue;
        names[n++] = s->name;
        if (!wanted || strcmp(s->name, wanted) == 0)
            *out = s;
    }
    if (*out)
        return SONO_OK;
    char cause[128];
    snprintf(cause, sizeof cause, "no stage that gives frames is named \"%.64s\"", wanted);
    sono_set_unknown_name(err, key, cause, wanted, names);
    return SONO_ERR_INPUT;
}

/* Unless the source is live the caller sets the pace, so nothing on the way to it is dropped. */
static sono_status add_pull(sono_graph *graph, sono_error *err)
{
    sono_stage *output;
    SONO_TRY(sono_graph_find_output(&output, graph, graph->options.output, "output", err));
    SONO_TRY(add_after(&graph->pulled, output, &sono_stage_pull, err));
    graph->pulled->order = output->order + 1;
    graph->pulled->edge.policy.depth = SONO_MAX_WAITING;
    graph->pulled->held_by_caller = true;
    if (graph->pushed)
        graph->pushed->held_by_caller = true;
    SONO_EACH_STAGE (s, graph) {
        const sono_stage *owner = s->port_of ? s->port_of : s;
        if (owner->json && owner->type->role == SONO_FILTER && sono_stage_follows(output, owner) &&
            !s->source->traits.live)
            s->edge.policy.overflow = SONO_BLOCK;
    }
    return SONO_OK;
}

static sono_status add_offers(sono_graph *graph, sono_error *err)
{
    for (size_t i = 0; i < graph->n_configured; i++) {
        sono_stage *s = graph->stages[i], *offer;
        if (s->type->role == SONO_SINK)
            continue;
        SONO_TRY(add_after(&offer, s, &sono_stage_preview, err));
        offer->order = s->order + 1;
    }
    return SONO_OK;
}

static bool reads_device(const sono_stage *s)
{
    if (s == s->graph->pulled)
        return s->source->traits.on_device;
    return s->on_gpu && s->type->placement != SONO_TO_DEVICE;
}

static bool writes_device(const sono_stage *s)
{
    return s->traits.on_device || (s->on_gpu && s->type->placement != SONO_TO_HOST);
}

/* Its receivers take its input instead, and its queue if they have none of their own. */
static void skip(sono_stage *s)
{
    s->runner = NULL;
    SONO_EACH_STAGE (next, s->graph) {
        if (next->input != s)
            continue;
        next->input = s->input;
        if (s->has_queue && !next->has_queue && !next->type->watches) {
            next->edge.policy = s->edge.policy;
            next->has_queue = true;
        }
    }
}

/* Puts the one copy that all of the input's receivers in the other space share in front of s. */
static sono_status add_transfer(sono_stage *s, sono_error *err)
{
    const sono_stage_class *type = reads_device(s) ? &sono_stage_upload : &sono_stage_download;
    SONO_EACH_STAGE (other, s->graph)
        if (other->input == s->input && other->type == type && !other->json) {
            s->input = other;
            return SONO_OK;
        }
    return add_after(&s->input, s->input, type, err);
}

static sono_status place(sono_stage *s, sono_error *err)
{
    sono_placement placement = (s->port_of ? s->port_of : s)->type->placement;
    s->on_gpu = sono_target_is_gpu(&s->graph->target) && placement != SONO_ON_HOST;
    if (!s->input)
        return SONO_OK;
    bool same_space = reads_device(s) == writes_device(s->input);
    if (s->bypassed || (sono_stage_copies(s) && !(s->on_gpu && same_space))) {
        skip(s);
        return SONO_OK;
    }
    return same_space || s->type->watches ? SONO_OK : add_transfer(s, err);
}

/* Watchers do not count: looking never changes the plan. */
static bool is_receiver(const sono_stage *next, const sono_stage *s)
{
    return next->input == s && sono_stage_runs(next) && !next->type->watches;
}

static sono_stage *only_receiver(const sono_stage *s)
{
    sono_stage *only = NULL;
    SONO_EACH_STAGE (next, s->graph) {
        if (only && is_receiver(next, s))
            return NULL;
        if (is_receiver(next, s))
            only = next;
    }
    return only;
}

static int queue_weight(const sono_stage *s)
{
    return s->has_queue + (s->edge.policy.overflow != SONO_BLOCK);
}

/* The one queue in front of a fused pair is the more particular of their two. */
static void share_queue(sono_stage *runner, const sono_stage *first, const sono_stage *second)
{
    const sono_stage *owner = queue_weight(second) > queue_weight(first) ? second : first;
    runner->edge.policy = owner->edge.policy;
    runner->has_queue = owner->has_queue;
    runner->answerable = owner->answerable;
}

static void fuse_with_next(sono_stage *s)
{
    sono_stage *next = only_receiver(s);
    if (!next || !s->type->absorb_next(s->state, next->type, next->state))
        return;
    next->runner = s;
    s->last_fused = next;
    share_queue(s, s, next);
    SONO_EACH_STAGE (after, s->graph)
        if (is_receiver(after, next))
            after->input = s;
}

static void fuse_with_previous(sono_stage *s)
{
    sono_stage *previous = s->input;
    if (only_receiver(previous) != s || previous->last_fused != previous ||
        !s->type->absorb_previous(s, s->state, previous->type, previous->state, false))
        return;
    previous->runner = s;
    s->input = previous->input;
    share_queue(s, previous, s);
}

/* The stage whose output port carries the frames that s gives. If fusion leaves none, it is a copy
 * of s that runs on the side, for the watcher alone. */
static sono_status find_output_port(sono_stage **out, sono_stage *s, sono_stage *watcher,
                                    sono_error *err)
{
    if (s->runner->last_fused == s) {
        *out = s->runner;
        return SONO_OK;
    }
    sono_stage *input = s->input;
    SONO_EACH_STAGE (previous, s->graph)
        if (previous->runner == s && previous->order < s->order)
            SONO_TRY(find_output_port(&input, previous, watcher, err));
    char name[sizeof s->name];
    snprintf(name, sizeof name, "%.*s (on the side)", SONO_MAX_NAME, s->name);
    SONO_TRY(sono_graph_add_stage(out, s->graph, s->type, name, s->json, err));
    sono_stage *copy = *out;
    copy->input = input;
    copy->named_input = s->named_input;
    copy->fed_by = s->fed_by;
    copy->configured = s;
    copy->source = s->source;
    copy->in = s->in;
    copy->on_gpu = s->on_gpu;
    copy->watcher = watcher;
    copy->newest_only = true;
    return configure(copy, err);
}

/* The watcher's queue and its gate stand where the branch leaves the graph, so nothing on the
 * branch can hold the graph up, and nothing on it runs unwatched. */
static sono_status add_side_branch(sono_stage *watcher, sono_error *err)
{
    watcher->watcher = watcher;
    SONO_TRY(find_output_port(&watcher->input, watcher->input, watcher, err));
    if (writes_device(watcher->input)) {
        SONO_TRY(add_after(&watcher->input, watcher->input, &sono_stage_download, err));
        watcher->input->watcher = watcher;
    }
    sono_queue_policy policy = watcher->edge.policy;
    sono_stage *first = watcher;
    for (; first->input->watcher; first = first->input)
        first->edge.policy = (sono_queue_policy){.depth = 1};
    first->edge.policy = policy;
    first->answerable = watcher;
    if (!sono_stage_is_on_demand(watcher)) {
        first->edge.gate = &watcher->watched;
        return SONO_OK;
    }
    first->edge.is_on_demand = true;
    watcher->demand_edge = &first->edge;
    for (sono_stage *s = watcher; s->watcher; s = s->input)
        s->newest_only = true;
    return SONO_OK;
}

/* A join comes after the last of its inputs. */
static sono_stage *take_turn(sono_stage *s, uint8_t n_arrived[SONO_MAX_STAGES])
{
    sono_stage *join = s->port_of ? s->port_of : s;
    return !join->n_ports || ++n_arrived[join->index] > join->n_ports ? join : NULL;
}

size_t sono_graph_running_order(sono_stage **out, const sono_graph *graph)
{
    /* Depth first, so that a chain reads from top to bottom. */
    sono_stage *waiting[SONO_MAX_ALL_STAGES], *current = NULL;
    uint8_t n_arrived[SONO_MAX_STAGES] = {0};
    size_t n_waiting = 0, n = 0;
    for (;;) {
        for (size_t i = graph->n_stages; i-- > 0;) {
            sono_stage *s = graph->stages[i];
            if (s->input == current && sono_stage_runs(s) && (s = take_turn(s, n_arrived)))
                waiting[n_waiting++] = s;
        }
        if (!n_waiting)
            return n;
        current = waiting[--n_waiting];
        for (size_t i = 0; i < current->n_ports; i++)
            out[n++] = current->ports[i];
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
static void inherit_plan(sono_stage *s)
{
    s->plan = s->input->plan;
    s->plan.target = s->on_gpu ? &s->graph->target : &s->graph->host_target;
    if (s->newest_only || s->window.n_frames)
        s->plan.batch_frames = 1;
    if (s->window.n_frames)
        s->plan.n_frames = most_windows(s->window, s->plan.n_frames);
    for (size_t i = 0; i < s->n_ports; i++) {
        s->plan.batch_frames = SONO_MIN(s->plan.batch_frames, s->ports[i]->plan.batch_frames);
        s->plan.n_frames = SONO_MIN(s->plan.n_frames, s->ports[i]->plan.n_frames);
    }
    if (sono_stage_n_groups(s) == 1)
        s->plan.group_transmits = s->in.n_transmits;
    const sono_format *out = &s->last_fused->out;
    s->output_port =
        (sono_output_port){.format = out,
                           .space = writes_device(s) ? SONO_DEVICE
                                    : s->on_gpu      ? SONO_PINNED
                                                     : SONO_HOST,
                           .batch_frames = s->plan.batch_frames,
                           .n_groups = out->kind >= SONO_IMAGE ? 1 : sono_stage_n_groups(s),
                           .written_by_gpu = s->on_gpu};
}

static void inherit_plans(sono_graph *graph)
{
    sono_stage *order[SONO_MAX_ALL_STAGES];
    size_t n = sono_graph_running_order(order, graph);
    for (size_t i = 0; i < n; i++)
        if (order[i]->input)
            inherit_plan(order[i]);
}

/* A source that keeps its own pace can fall a little behind, and catch up from its backlog. This
 * much is a small part of the default backlog. A queue that the user has set drops as they said. */
static size_t choose_slack(const sono_stage *s)
{
    const size_t most_frames = 256, most_bytes = 32 << 20;
    const sono_stage *source = s->source;
    bool is_paced = source->traits.live || source->traits.rate_hz;
    if (!s->edge.gate || s->watcher->has_queue || s->newest_only || s->is_sparse || !is_paced ||
        source->traits.is_scarce)
        return 0;
    return SONO_MIN(most_frames, most_bytes / sono_format_bytes(&source->out));
}

static void connect_input(sono_stage *s)
{
    sono_output_port *from = &s->input->output_port;
    s->edge.receiver_name = s->answerable->name;
    s->edge.receiver = s;
    s->edge.relieve = s->source->traits.live ? sono_drain_relieve : NULL;
    s->edge.n_held = s->on_gpu ? SONO_GPU_BUFFERS : 1;
    bool joins = s->n_ports || s->port_of, is_sink = s->type->role == SONO_SINK && !joins;
    s->edge.n_held += s->on_gpu && (joins || s->window.n_frames);
    s->edge.hears_watermark =
        joins || (s->input->is_sparse && !s->watcher && (!is_sink || s == s->graph->pulled));
    s->edge.slack_frames = choose_slack(s);
    s->edge.skips_looks_back = s->watcher != NULL;
    s->metrics.expects_gaps = s->is_sparse;
    /* A caller's peek stays on the frame that it has pulled. */
    s->edge.skips_repeats =
        (is_sink && !s->type->watches) || (s->edge.is_on_demand && s->graph->pulled);
    sono_output_port_connect(from, &s->edge);
    if (!s->edge.is_on_demand)
        s->input->is_last = false;
    if (s->on_gpu && from->space == SONO_HOST)
        from->space = SONO_PINNED;
}

/* Watchers do not count: looking never changes the plan. Sinks are what frames are for. */
static bool feeds_only_sparse_ends(const sono_stage *source)
{
    bool has_window = false;
    SONO_EACH_STAGE (s, source->graph) {
        if (s->source != source || !sono_stage_runs(s) || s->watcher || s->port_of)
            continue;
        if (s->type->role == SONO_SINK && !s->is_sparse)
            return false;
        has_window |= s->window.n_frames > 0;
    }
    return has_window;
}

/* Fusing with the next stage decides how large frames are, that decides groups and batches, and
 * those decide which kernel runs and so whether it can take on the stage before it. */
static void fuse_and_batch(sono_graph *graph)
{
    SONO_EACH_STAGE (s, graph)
        if (sono_stage_runs(s) && s->type->absorb_next)
            fuse_with_next(s);
    SONO_EACH_STAGE (s, graph)
        if (!s->input)
            sono_plan_buffers(s);
    inherit_plans(graph);
    SONO_EACH_STAGE (s, graph)
        if (sono_stage_runs(s) && s->type->absorb_previous)
            fuse_with_previous(s);
}

/* Once for the process, since it is the machine that is at fault and not the graph. */
static void warn_of_device(const sono_graph *graph)
{
    static atomic_bool has_warned;
    if (*graph->target.warning && graph->options.warn && !atomic_exchange(&has_warned, true))
        graph->options.warn(graph->options.context, graph->target.warning);
}

sono_status sono_graph_plan(sono_graph *graph, sono_error *err)
{
    if (graph->plan_tried)
        return graph->planned ? SONO_OK : sono_refuse(err, NULL, "the graph could not be planned");
    graph->plan_tried = true;
    warn_of_device(graph);
    /* Kernels ask the card about themselves, and this may not be the thread that chose it. */
    if (sono_target_is_gpu(&graph->target))
        SONO_TRY(sono_gpu_select(NULL, graph->target.gpu.index, err));
    SONO_TRY(from_sources_down(graph, configure, err));
    if (graph->pushed || graph->options.pulls)
        SONO_TRY(add_pull(graph, err));
    if (graph->options.show)
        SONO_TRY(add_offers(graph, err));
    SONO_TRY(from_sources_down(graph, place, err));
    fuse_and_batch(graph);
    SONO_EACH_STAGE (s, graph)
        if (sono_stage_runs(s) && s->type->watches)
            SONO_TRY(add_side_branch(s, err));
    inherit_plans(graph);
    SONO_EACH_STAGE (s, graph)
        s->is_last = !sono_stage_is_on_demand(s);
    SONO_EACH_STAGE (s, graph)
        if (sono_stage_runs(s) && s->input)
            connect_input(s);
    SONO_EACH_STAGE (s, graph)
        if (!s->input)
            s->fills_batches = feeds_only_sparse_ends(s);
    SONO_TRY(sono_plan_memory(graph, err));
    graph->planned = true;
    return SONO_OK;
}

const sono_format *sono_graph_format(const sono_graph *graph, const char *stage_name)
{
    if (!stage_name)
        return &graph->pulled->fed_by->out;
    SONO_EACH_STAGE (s, graph)
        if (strcmp(s->name, stage_name) == 0)
            return &s->out;
    return NULL;
}
