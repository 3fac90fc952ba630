/* Runs a graph on a few frames and keeps every stage's output, for verify. The graph is planned
 * before it is altered, so it uses the same kernels as a real run. */
#include "pipeline/inspect.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "pipeline/control/control.h"

/* One for each of the graph's stages. */
typedef struct sono_probe_point {
    sono_stage_class muted; /* stands in for a sink's class */
    sono_edge edge;         /* keeps the stage's newest buffer */
    sono_buffer *buffer;
    sono_frames copy; /* of those, on the host */
} probe_point;

static sono_status ignore(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    (void)stage, (void)state, (void)work, (void)err;
    return SONO_OK;
}

static void mute(sono_node *s, probe_point *p)
{
    p->muted = (sono_stage_class){.name = s->type->name,
                                  .options = s->type->options,
                                  .role = SONO_SINK,
                                  .placement = s->type->placement,
                                  .takes_groups = s->type->takes_groups,
                                  .watches = s->type->watches,
                                  .process = ignore,
                                  .release = s->type->release};
    s->type = &p->muted;
}

static bool is_listed(const sono_node *s)
{
    return s->config.json && s->plan.runner && !s->plan.watcher && s->type->role != SONO_SINK &&
           !sono_node_copies(s);
}

static const sono_node *listed_input(const sono_node *s)
{
    const sono_node *input = s->config.named_input;
    while (input && !is_listed(input))
        input = input->config.named_input;
    return input;
}

static bool needs_history(const sono_node *s)
{
    SONO_EACH_NODE (next, s->graph)
        if ((next->plan.window.n_frames || next->config.n_ports || next->config.port_of ||
             next->type->reference_reads_earlier) &&
            listed_input(next) == s)
            return true;
    return false;
}

static size_t count_buffers(const sono_node *s)
{
    enum { SHORT_BATCHES = 8 }; /* a file's end where its format changes */
    size_t n_frames = s->config.source->first.plan.n_frames, n = 0;
    if (!s->plan.is_sparse)
        return sono_ceil_div(n_frames, s->output_port.batch_frames) +
               (s->output_port.batch_frames > 1 ? SHORT_BATCHES : 0);
    for (size_t i = 0; i < n_frames; i++)
        n += sono_node_gives_at(s, i);
    return SONO_MAX(n, 1);
}

static void keep_output(sono_node *s, probe_point *p)
{
    size_t depth = needs_history(s->plan.last_fused) ? count_buffers(s) : 1;
    p->edge.policy = (sono_queue_policy){.depth = depth, .overflow = SONO_DROP_OLDEST};
    p->edge.receiver_name = s->name;
    sono_output_port_connect(&s->output_port, &p->edge);
    /* The pool grows by the buffers that are kept, since the stage may need to send more after
     * them. */
    if (s->output_port.batch_frames > 1 || s->config.source->first.plan.n_frames > 1)
        s->output_port.n_buffers += depth;
}

/* How many frames the source must send for each stage below it to give one. A join that gives none
 * within MOST_FRAMES is not waited for. */
static size_t count_needed(const sono_node *source)
{
    enum { MOST_FRAMES = 1 << 17 };
    size_t n_needed = 1;
    SONO_EACH_NODE (s, source->graph) {
        size_t i = 0;
        while (s->config.source == source && s->plan.is_sparse && i < MOST_FRAMES &&
               !sono_node_gives_at(s, i))
            i++;
        n_needed = SONO_MAX(n_needed, i % MOST_FRAMES + 1);
    }
    return n_needed;
}

/* No queue may lose one of the frames of a window. */
static void limit_frames(sono_node *source)
{
    bool trickles = source->plan.traits.live || source->plan.traits.rate_hz;
    size_t n_needed = count_needed(source), batch = trickles ? 1 : source->first.plan.batch_frames;
    source->first.plan.n_frames =
        SONO_MIN(source->first.plan.n_frames, sono_round_up(n_needed, batch));
    SONO_EACH_NODE (s, source->graph) {
        if (s->config.source != source || n_needed == 1)
            continue;
        s->edge.policy = (sono_queue_policy){.depth = s->edge.policy.depth};
        if (trickles)
            s->output_port.batch_frames = 1;
    }
}

static sono_status plan(sono_graph *graph, const sono_array *frame, sono_error *err)
{
    sono_node *pushed = graph->pushed;
    if (pushed && !frame)
        return sono_node_blame(
            pushed, sono_refuse(err, "type", "its frames come from a program, and none was given"),
            err);
    return frame ? sono_graph_plan_for(graph, frame, err) : sono_graph_plan(graph, err);
}

static sono_status push(sono_graph *graph, const sono_array *frame, sono_error *err)
{
    sono_array frames;
    bool has_frame_axis;
    SONO_TRY(sono_graph_split(&frames, &has_frame_axis, graph, frame, err));
    size_t n_needed = count_needed(graph->pushed),
           n_all = SONO_MIN(sono_array_count_frames(&frames), graph->pushed->first.plan.n_frames);
    if (n_all < n_needed)
        return sono_refuse(err, "shape", "the graph needs %zu frames to be checked, got %zu",
                           n_needed, n_all);
    for (size_t n_pushed = 0, n; n_pushed < n_all; n_pushed += n) {
        sono_frames unused;
        while (!sono_graph_can_push(graph))
            SONO_TRY(sono_graph_pull(graph, &unused, SIZE_MAX, INFINITY, err));
        sono_array rest = sono_array_frames(&frames, n_pushed, n_all - n_pushed);
        SONO_TRY(sono_graph_push(graph, &n, &rest, NULL, err));
    }
    return SONO_OK;
}

static sono_status run(sono_inspection *in, const sono_array *frame, sono_error *err)
{
    sono_graph *graph = in->graph;
    SONO_EACH_NODE (s, graph)
        if (s->type->role == SONO_SOURCE)
            limit_frames(s);
    SONO_EACH_NODE (s, graph) {
        if (s->type->role == SONO_SINK && s != graph->pulled && !s->config.port_of)
            mute(s, &in->points[s->index]);
        else if (is_listed(s) && sono_node_runs(s))
            keep_output(s, &in->points[s->index]);
    }
    SONO_TRY(sono_graph_start(graph, err));
    if (frame)
        SONO_TRY(push(graph, frame, err));
    SONO_EACH_NODE (s, graph)
        if (s->plan.traits.live)
            sono_stage_warn(&s->first,
                            s->first.plan.n_frames > 1 ? "waiting for %zu frames"
                                                       : "waiting for a frame",
                            s->first.plan.n_frames);
    return sono_graph_finish(graph, err);
}

static sono_status copy_out(void *to, const void *from, size_t bytes, sono_space space,
                            sono_error *err)
{
    if (space == SONO_DEVICE)
        return sono_gpu_copy_now(to, from, bytes, err);
    memcpy(to, from, bytes);
    return SONO_OK;
}

static sono_status create_copy(sono_frames *copy, const sono_format *format, size_t n_frames,
                               sono_error *err)
{
    *copy = (sono_frames){.format = format, .stamps = calloc(n_frames, sizeof(sono_stamp))};
    if (!copy->stamps)
        return sono_fail_memory(err);
    SONO_TRY(sono_memory_create(&copy->data, SONO_HOST, sono_frames_bytes(format, n_frames), err));
    sono_frames_place(copy, format, copy->data, n_frames);
    return SONO_OK;
}

static sono_status append(sono_frames *copy, const sono_buffer *buffer, sono_error *err)
{
    const sono_frames *from = &buffer->frames;
    sono_space space = buffer->output_port->space;
    sono_frames to = sono_frames_part(copy, copy->n_frames, from->n_frames);
    copy->format = from->format;
    copy->n_frames += to.n_frames;
    SONO_TRY(sono_frames_copy_fields(&to, from, space, err));
    return copy_out(to.data, from->data, to.n_frames * sono_format_bytes(to.format), space, err);
}

/* The stage's frames are those of the last buffer that came whole. */
static sono_status fetch(sono_inspected *out, probe_point *p, sono_error *err)
{
    const sono_output_port *output_port = &out->stage->node->plan.runner->output_port;
    bool copies = output_port->space == SONO_DEVICE || needs_history(out->stage->node);
    if (copies)
        SONO_TRY(create_copy(&p->copy, output_port->format,
                             SONO_MAX(sono_edge_n_queued(&p->edge), 1) * output_port->batch_frames,
                             err));
    for (sono_buffer *next; (next = sono_edge_pop(&p->edge));) {
        if (!sono_buffer_is_whole(next)) {
            sono_buffer_release(next);
            continue;
        }
        if (p->buffer)
            sono_buffer_release(p->buffer);
        p->buffer = next;
        if (next->ready)
            SONO_TRY(sono_event_finish(next->ready[output_port->n_groups - 1], err));
        if (copies)
            SONO_TRY(append(&p->copy, next, err));
    }
    if (!p->buffer)
        return sono_refuse(err, NULL, "it gave no frame");
    size_t n = p->buffer->frames.n_frames;
    out->history = p->copy;
    out->frames = copies ? sono_frames_part(&p->copy, p->copy.n_frames - n, n) : p->buffer->frames;
    return SONO_OK;
}

/* Whether this frame of an input may have gone into the output frame. The newest such one did. */
static bool is_paired(const sono_inspected *s, size_t input, const sono_stamp *in,
                      const sono_stamp *out)
{
    const sono_node *node = s->stage->node, *end = input ? node->config.ports[input - 1] : node;
    return end->config.fed_by->config.source == node->config.source
               ? in->sequence == out->sequence
               : in->timestamp_s <= out->timestamp_s;
}

sono_status sono_inspected_inputs(sono_frames out[SONO_MAX_INPUTS], const sono_inspected *s,
                                  size_t frame, sono_error *err)
{
    size_t n = SONO_MAX(s->n_gathered, 1);
    out[0] = sono_frames_part(&s->input->frames, frame, 1);
    const bool is_by_stamp =
        s->n_gathered || s->others[0] || (s->type->reference_reads_earlier && s->is_sparse);
    for (size_t i = 0;
         is_by_stamp && i <= s->stage->node->config.n_ports && (!i || s->others[i - 1]); i++) {
        const sono_frames *all = &(i ? s->others[i - 1] : s->input)->history;
        size_t end = all->n_frames;
        while (end && !is_paired(s, i, &all->stamps[end - 1], &s->frames.stamps[frame]))
            end--;
        if (end < n)
            return sono_node_blame(
                s->stage->node,
                sono_refuse(err, NULL, "its input came in too many parts to be kept"), err);
        out[i] = sono_frames_part(all, end - n, n);
    }
    return SONO_OK;
}

static sono_inspected *find(const sono_inspection *in, const sono_node *s)
{
    for (size_t i = 0; i < in->n_stages; i++)
        if (s && in->stages[i].stage == &s->first)
            return &in->stages[i];
    return NULL;
}

static void list_stage(sono_inspection *in, sono_node *s)
{
    const sono_node *runner = s->plan.runner;
    const char *unit =
        runner->type->placement == SONO_ON_HOST ? "host" : sono_unit_names[in->target->unit];
    in->stages[in->n_stages] =
        (sono_inspected){.stage = &s->first,
                         .type = s->type,
                         .state = s->first.state,
                         .json = s->config.json,
                         .name = s->name,
                         .kernel = runner->first.kernel ? runner->first.kernel : unit,
                         .out = &s->first.out,
                         .input = find(in, listed_input(s)),
                         .is_sparse = s->plan.is_sparse,
                         .n_gathered = s->plan.window.n_frames};
    for (size_t i = 0; i < s->config.n_ports; i++)
        in->stages[in->n_stages].others[i] = find(in, listed_input(s->config.ports[i]));
    in->n_stages++;
}

/* A stage that emits as it chooses may well give nothing for so few frames. */
static bool has_nothing_to_check(const sono_inspection *in, sono_node *s)
{
    if (!sono_node_find_above(s, sono_node_is_irregular) ||
        sono_edge_n_queued(&in->points[s->plan.runner->index].edge))
        return false;
    sono_stage_warn(&s->first, "it is not checked, since the first frames brought none from it");
    return true;
}

static sono_status collect(sono_inspection *in, sono_error *err)
{
    sono_graph *graph = in->graph;
    for (size_t order = 0; order < graph->n_nodes; order++)
        SONO_EACH_NODE (s, graph)
            if (is_listed(s) && s->config.order == order && !has_nothing_to_check(in, s))
                list_stage(in, s);
    SONO_EACH_NODE (s, graph) {
        sono_inspected *found = find(in, s);
        if (!found)
            continue;
        found->runner = find(in, s->plan.runner);
        if (s->plan.runner->plan.last_fused == s)
            SONO_TRY(
                sono_node_blame(s, fetch(found, &in->points[s->plan.runner->index], err), err));
    }
    return SONO_OK;
}

sono_status sono_inspection_create(sono_inspection *out, const cJSON *config,
                                   const sono_graph_options *options, const sono_array *frame,
                                   sono_error *err)
{
    /* No sink starts, so a file that is in the way of one does not matter. */
    sono_graph_options quiet = {.catalog = options->catalog,
                                .folder = options->folder,
                                .device = options->device,
                                .n_threads = options->n_threads,
                                .max_frames = options->max_frames,
                                .overwrite = true,
                                .mutes_sinks = true,
                                .warn = options->warn,
                                .context = options->context};
    *out = (sono_inspection){0};
    SONO_TRY(sono_graph_create(&out->graph, config, &quiet, err));
    SONO_TRY(plan(out->graph, frame, err));
    out->target = &out->graph->target;
    out->points = calloc(out->graph->n_nodes, sizeof *out->points);
    out->stages = calloc(out->graph->n_nodes, sizeof *out->stages);
    if (!out->points || !out->stages)
        return sono_fail_memory(err);
    SONO_TRY(run(out, frame, err));
    return collect(out, err);
}

void sono_inspection_destroy(sono_inspection *inspection)
{
    for (size_t i = 0; inspection->points && i < inspection->graph->n_nodes; i++) {
        probe_point *p = &inspection->points[i];
        if (p->buffer)
            sono_buffer_release(p->buffer);
        sono_memory_destroy(p->copy.data, SONO_HOST);

        free(p->copy.stamps);
    }
    sono_graph_destroy(&inspection->graph);
    free(inspection->points);
    free(inspection->stages);
    *inspection = (sono_inspection){0};
}
