#include <stdlib.h>
#include <string.h>

#include "pipeline/graph.h"

/* A generation in the making. */
typedef struct {
    sono_graph *graph;
    const sono_revision *revision;
    sono_generation *generation;
} draft;

static sono_generation *allocate(const sono_graph *graph)
{
    return calloc(1, sizeof(sono_generation) + graph->n_stages * sizeof(sono_stage *));
}

sono_status sono_generation_create_first(sono_graph *graph, sono_error *err)
{
    graph->generation = allocate(graph);
    if (!graph->generation)
        return sono_fail_memory(err);
    memcpy(graph->generation->stages, graph->stages, graph->n_stages * sizeof(sono_stage *));
    graph->generation->last_change = graph->last_change = &graph->no_change;
    return SONO_OK;
}

static sono_stage *hold(sono_stage *s)
{
    if (s && s->instance_of)
        s->n_holders++;
    return s;
}

/* An instance holds the one that feeds it, whose formats and state it may use. */
static void let_go(sono_stage *s)
{
    while (s && s->instance_of && --s->n_holders == 0) {
        sono_stage *above = s->fed_by;
        if (s->state && s->type->release)
            s->type->release(s->state);
        for (size_t i = 0; i < s->n_ports; i++)
            let_go(s->ports[i]);
        sono_acquisition_destroy(&s->acquisition);
        cJSON_Delete(s->live_keys);
        cJSON_Delete((cJSON *)s->json);
        sono_stage_free(s);
        s = above;
    }
}

static void destroy(sono_generation *generation, const sono_graph *graph)
{
    for (size_t i = 0; i < graph->n_stages; i++)
        let_go(generation->stages[i]);
    free(generation);
}

void sono_generations_destroy(sono_graph *graph)
{
    for (sono_generation *older; graph->generation; graph->generation = older) {
        older = graph->generation->older;
        destroy(graph->generation, graph);
    }
    sono_changes_destroy(graph->no_change.next);
}

/* Only the newest generation gains buffers, so an older one that has none is done with. */
static void destroy_unused(sono_graph *graph)
{
    for (sono_generation **link = &graph->generation->older, *generation; (generation = *link);) {
        if (generation->n_buffers) {
            link = &generation->older;
            continue;
        }
        *link = generation->older;
        destroy(generation, graph);
    }
}

/* The configured keys under all that have been set since. */
static sono_status gather_keys(sono_stage *instance, const sono_stage *before,
                               const cJSON *new_keys, sono_error *err)
{
    cJSON *json = NULL;
    instance->live_keys =
        before->live_keys ? cJSON_Duplicate(before->live_keys, true) : cJSON_CreateObject();
    sono_status status = instance->live_keys
                             ? sono_stage_settings(&json, instance->instance_of->configured, err)
                             : sono_fail_memory(err);
    instance->json = json;
    SONO_TRY(status);
    if (new_keys)
        SONO_TRY(sono_json_merge(instance->live_keys, new_keys, err));
    return sono_json_merge(json, instance->live_keys, err);
}

/* A source is not configured again: it sends what it sent, and that is taken in another way. */
static sono_status reinterpret(sono_stage *instance, const sono_format *format, sono_error *err)
{
    instance->out = *format;
    if (!format->acquisition)
        return SONO_OK;
    const cJSON *keys = sono_json_get(instance->live_keys, "acquisition");
    cJSON *json = cJSON_Duplicate(format->acquisition->json, true);
    sono_status status = !json  ? sono_fail_memory(err)
                         : keys ? sono_json_merge(json, keys, err)
                                : SONO_OK;
    if (status == SONO_OK)
        status = sono_format_attach(&instance->acquisition, &instance->out, json, err);
    cJSON_Delete(json);
    return status;
}

static sono_status reconfigure(sono_stage *instance, sono_error *err)
{
    const sono_stage_class *type = instance->type;
    instance->state = calloc(1, SONO_MAX(type->state_bytes, 1));
    if (!instance->state)
        return sono_fail_memory(err);
    SONO_TRY(sono_options_parse(instance->state, type->options, sono_common_options(type),
                                instance->json, "", err));
    if (type->role == SONO_FILTER)
        SONO_TRY(type->configure(instance, instance->state, &instance->in, &instance->out, err));
    return type->approve
               ? type->approve(instance, instance->instance_of->state, instance->state, err)
               : SONO_OK;
}

/* Pools were sized at the start. */
static sono_status check_shape(const sono_stage *instance, sono_error *err)
{
    char texts[2][SONO_FORMAT_TEXT];
    if (sono_format_is_like(texts, &instance->instance_of->out, &instance->out))
        return SONO_OK;
    return sono_refuse(err, NULL,
                       "its frames would go from %s to %s, and counts cannot change during a run",
                       texts[0], texts[1]);
}

static sono_stage *new_instance(sono_stage *s, sono_stage *fed_by, uint64_t generation_number)
{
    sono_stage *instance = calloc(1, sizeof *instance);
    if (!instance)
        return NULL;
    instance->instance_of = s;
    instance->made_in = generation_number;
    instance->graph = s->graph;
    instance->type = s->type;
    memcpy(instance->name, s->name, sizeof s->name);
    instance->named_input = s->named_input;
    /* What it asks of its source comes too late for the plan. */
    instance->source = instance;
    instance->fed_by = hold(fed_by);
    instance->on_gpu = s->on_gpu;
    instance->newest_only = s->newest_only;
    instance->plan = s->plan;
    if (fed_by)
        instance->in = instance->out = fed_by->out;
    return instance;
}

/* Enters the stage in the draft, after the one that feeds it. */
static sono_status enter(const draft *d, sono_stage *s, sono_error *err)
{
    sono_stage **entry = &d->generation->stages[s->index], *fed_by = NULL;
    if (*entry)
        return SONO_OK;
    if (s->fed_by) {
        SONO_TRY(enter(d, s->fed_by, err));
        fed_by = d->generation->stages[s->fed_by->index];
    }
    sono_stage *before = d->graph->generation->stages[s->index];
    bool is_fed_alike = fed_by == before->fed_by;
    for (size_t i = 0; i < s->n_ports; i++) {
        SONO_TRY(enter(d, s->ports[i], err));
        is_fed_alike &= d->generation->stages[s->ports[i]->index] == before->ports[i];
    }
    const cJSON *keys = s->configured ? d->revision->keys[s->configured->index] : NULL;
    bool is_reformatted = s == d->revision->source;
    if (!keys && !is_reformatted && is_fed_alike) {
        *entry = hold(before);
        return SONO_OK;
    }
    sono_stage *instance = *entry = hold(new_instance(s, fed_by, d->generation->number));
    if (!instance)
        return sono_fail_memory(err);
    for (; instance->n_ports < s->n_ports; instance->n_ports++)
        instance->ports[instance->n_ports] =
            hold(d->generation->stages[s->ports[instance->n_ports]->index]);
    if (s->type->role != SONO_SINK)
        d->generation->last_visible = d->generation->number;
    if (!s->configured)
        return SONO_OK;
    sono_status status = gather_keys(instance, before, keys, err);
    if (status == SONO_OK)
        status = fed_by ? reconfigure(instance, err)
                        : reinterpret(instance, is_reformatted ? d->revision->format : &before->out,
                                      err);
    if (status == SONO_OK && s->type->role != SONO_SINK)
        status = check_shape(instance, err);
    return sono_stage_blame(s->configured, status, err);
}

/* The instance of a stage that runs does the work that the stage does. Stages that were skipped may
 * stand between it and one that it has taken on. */
static sono_status fuse(const draft *d, const sono_stage *s, sono_error *err)
{
    sono_stage *instance = d->generation->stages[s->index];
    const sono_stage *next = d->generation->stages[s->last_fused->index], *above = s->fed_by;
    while (!above->runner)
        above = above->fed_by;
    const sono_stage *previous = d->generation->stages[above->index];
    bool fused =
        s->last_fused == s || s->type->absorb_next(instance->state, next->type, next->state);
    if (fused && above->runner == s)
        fused = s->type->absorb_previous(instance, instance->state, previous->type, previous->state,
                                         true);
    return fused ? SONO_OK : sono_refuse(err, NULL, "the change would need another plan");
}

static bool takes_over(const draft *d, const sono_stage *s)
{
    return sono_stage_runs(s) && !sono_stage_keeps_state(s) &&
           d->generation->stages[s->index]->made_in == d->generation->number;
}

static sono_status complete(const draft *d, sono_error *err)
{
    SONO_EACH_STAGE (s, d->graph)
        SONO_TRY(enter(d, s, err));
    SONO_EACH_STAGE (s, d->graph) {
        if (!takes_over(d, s))
            continue;
        SONO_TRY(sono_stage_blame(s, fuse(d, s, err), err));
        if (!sono_stage_is_on_demand(s))
            SONO_TRY(sono_stage_blame(
                s, sono_stage_start_late(d->generation->stages[s->index], err), err));
    }
    return SONO_OK;
}

static void publish(const draft *d)
{
    sono_graph *graph = d->graph;
    SONO_EACH_STAGE (s, graph)
        if (takes_over(d, s) && !sono_stage_is_on_demand(s))
            s->kernel = d->generation->stages[s->index]->kernel;
    graph->last_change->next = d->revision->changes;
    while (graph->last_change->next)
        graph->last_change = graph->last_change->next;
    d->generation->last_change = graph->last_change;
    d->generation->older = graph->generation;

    pthread_mutex_lock(&graph->lock);
    graph->generation = d->generation;
    sono_positions_note_changes(graph);
    for (size_t i = 0; i < graph->n_configured; i++)
        sono_playback_cue(graph->stages[i], &d->revision->cues[i]);
    pthread_cond_broadcast(&graph->changed);
    pthread_mutex_unlock(&graph->lock);
}

sono_status sono_graph_revise(sono_graph *graph, const sono_revision *revision, sono_error *err)
{
    if (sono_target_is_gpu(&graph->target))
        SONO_TRY(sono_gpu_select(NULL, graph->target.gpu.index, err));
    destroy_unused(graph);
    draft d = {graph, revision, allocate(graph)};
    if (!d.generation)
        return sono_fail_memory(err);
    d.generation->number = graph->generation->number + 1;
    d.generation->last_visible = graph->generation->last_visible;
    sono_speller speller;
    sono_speller_start(&speller, revision->changes);
    sono_status status = complete(&d, err);
    if (!sono_speller_finish(&speller) && status == SONO_OK)
        status = sono_fail_memory(err);
    if (status == SONO_OK)
        publish(&d);
    else
        destroy(d.generation, graph);
    return status;
}

sono_status sono_stage_reformat(sono_stage *stage, const sono_format *format, sono_error *err)
{
    sono_revision revision = {.source = stage, .format = format};
    sono_stage_abandon(stage);
    pthread_mutex_lock(&stage->graph->revision_lock);
    sono_status status = sono_graph_revise(stage->graph, &revision, err);
    pthread_mutex_unlock(&stage->graph->revision_lock);
    return status;
}

void sono_buffer_set_generation(sono_buffer *buffer, sono_generation *generation,
                                const sono_stage *sender)
{
    generation->n_buffers++;
    buffer->generation = generation;
    buffer->frames.format = &generation->stages[sender->last_fused->index]->out;
}

void sono_buffer_inherit(sono_buffer *out, const sono_stage *sender, const sono_buffer *in,
                         size_t first, size_t n_frames)
{
    sono_buffer_set_generation(out, in->generation, sender);
    out->is_repeat = in->is_repeat;
    out->looks_back = in->looks_back && !sender->is_sparse;
    out->frames.n_frames = n_frames;
    memcpy(out->frames.stamps, in->frames.stamps + first, n_frames * sizeof(sono_stamp));
    memcpy(out->places, in->places + first, n_frames * sizeof(sono_position));
}
