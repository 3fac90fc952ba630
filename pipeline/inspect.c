/* The graph is planned as it stands, and only then altered, so that looking changes no choice. */
#include "pipeline/inspect.h"

#include <stdlib.h>

#include "pipeline/graph.h"

/* One for each of the graph's stages. */
typedef struct sono_probe_point {
    sono_stage_class muted; /* stands in for a sink's class */
    sono_edge edge;         /* keeps the stage's newest parcel */
    sono_parcel *parcel;
    void *host_copy;
} probe_point;

static sono_status ignore(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    (void)stage, (void)state, (void)work, (void)err;
    return SONO_OK;
}

static void mute(sono_stage *s, probe_point *p)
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

static void keep_output(sono_stage *s, probe_point *p)
{
    p->edge.policy = (sono_queue_policy){.depth = 1, .overflow = SONO_DROP_OLDEST};
    p->edge.receiver_name = s->name;
    sono_outlet_connect(&s->outlet, &p->edge);
    /* A source may send its batch in parts, and the kept one must not starve the next. */
    if (s->outlet.batch_frames > 1)
        s->outlet.n_parcels = SONO_MAX(s->outlet.n_parcels, 2);
}

static void limit_to_one_batch(sono_stage *source)
{
    bool trickles = source->traits.live || source->traits.rate_hz;
    source->plan.n_frames =
        SONO_MIN(source->plan.n_frames, trickles ? 1 : source->plan.batch_frames);
}

static bool is_listed(const sono_stage *s)
{
    return s->json && s->runner && !s->watcher && s->type->role != SONO_SINK &&
           !sono_stage_copies(s);
}

static sono_status plan(sono_graph *graph, const sono_array *frame, sono_error *err)
{
    sono_stage *pushed = graph->pushed;
    if (pushed && !frame)
        return sono_stage_blame(
            pushed, sono_refuse(err, "type", "its frames come from a program, and none was given"),
            err);
    return frame ? sono_graph_plan_for(graph, frame, err) : sono_graph_plan(graph, err);
}

static sono_status push(sono_graph *graph, const sono_array *frame, sono_error *err)
{
    sono_array frames;
    bool has_frame_axis;
    size_t n_sent;
    SONO_TRY(sono_graph_split(&frames, &has_frame_axis, graph, frame, err));
    return sono_graph_push(graph, &n_sent, &frames, err);
}

static sono_status run(sono_inspection *in, const sono_array *frame, sono_error *err)
{
    sono_graph *graph = in->graph;
    SONO_EACH_STAGE (s, graph) {
        if (s->type->role == SONO_SOURCE)
            limit_to_one_batch(s);
        if (s->type->role == SONO_SINK && s != graph->pulled)
            mute(s, &in->points[s->index]);
        else if (is_listed(s) && sono_stage_runs(s))
            keep_output(s, &in->points[s->index]);
    }
    SONO_TRY(sono_graph_start(graph, err));
    if (frame)
        SONO_TRY(push(graph, frame, err));
    SONO_EACH_STAGE (s, graph)
        if (s->traits.live)
            sono_stage_warn(s, "waiting for a frame");
    return sono_graph_finish(graph, err);
}

static sono_status download(sono_frames *frames, probe_point *p, sono_error *err)
{
    size_t bytes = sono_outlet_parcel_bytes(p->edge.outlet);
    SONO_TRY(sono_memory_create(&p->host_copy, SONO_HOST, bytes, err));
    SONO_TRY(sono_gpu_copy_now(p->host_copy, frames->data, bytes, err));
    if (frames->levels)
        frames->levels =
            (float *)((char *)p->host_copy + ((char *)frames->levels - (char *)frames->data));
    frames->data = p->host_copy;
    return SONO_OK;
}

static sono_status fetch(sono_frames *out, probe_point *p, sono_error *err)
{
    const sono_outlet *outlet = p->edge.outlet;
    p->parcel = sono_edge_pop(&p->edge);
    if (!p->parcel || !sono_parcel_is_whole(p->parcel))
        return sono_refuse(err, NULL, "it gave no frame");
    *out = p->parcel->frames;
    if (p->parcel->ready)
        SONO_TRY(sono_event_finish(p->parcel->ready[outlet->n_groups - 1], err));
    return outlet->space == SONO_DEVICE ? download(out, p, err) : SONO_OK;
}

static sono_inspected *find(const sono_inspection *in, const sono_stage *s)
{
    for (size_t i = 0; i < in->n_stages; i++)
        if (in->stages[i].stage == s)
            return &in->stages[i];
    return NULL;
}

static void list_stage(sono_inspection *in, sono_stage *s)
{
    const sono_stage *input = s->named_input, *runner = s->runner;
    while (input && !is_listed(input))
        input = input->named_input;
    const char *unit =
        runner->type->placement == SONO_ON_HOST ? "host" : sono_unit_names[in->target->unit];
    in->stages[in->n_stages] = (sono_inspected){.stage = s,
                                                .type = s->type,
                                                .state = s->state,
                                                .json = s->json,
                                                .name = s->name,
                                                .kernel = runner->kernel ? runner->kernel : unit,
                                                .out = &s->out,
                                                .input = find(in, input)};
    in->n_stages++;
}

static sono_status collect(sono_inspection *in, sono_error *err)
{
    sono_graph *graph = in->graph;
    for (size_t order = 0; order < graph->n_configured; order++)
        SONO_EACH_STAGE (s, graph)
            if (is_listed(s) && s->order == order)
                list_stage(in, s);
    SONO_EACH_STAGE (s, graph) {
        sono_inspected *found = find(in, s);
        if (!found)
            continue;
        found->runner = find(in, s->runner);
        if (s->runner->last_fused == s)
            SONO_TRY(sono_stage_blame(s, fetch(&found->frames, &in->points[s->runner->index], err),
                                      err));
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
    out->points = calloc(out->graph->n_stages, sizeof *out->points);
    out->stages = calloc(out->graph->n_stages, sizeof *out->stages);
    if (!out->points || !out->stages)
        return sono_fail_memory(err);
    SONO_TRY(run(out, frame, err));
    return collect(out, err);
}

void sono_inspection_destroy(sono_inspection *inspection)
{
    for (size_t i = 0; inspection->points && i < inspection->graph->n_stages; i++) {
        probe_point *p = &inspection->points[i];
        if (p->parcel)
            sono_parcel_release(p->parcel);
        sono_memory_destroy(p->host_copy, SONO_HOST);
    }
    sono_graph_destroy(&inspection->graph);
    free(inspection->points);
    free(inspection->stages);
    *inspection = (sono_inspection){0};
}
