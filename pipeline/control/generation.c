#include <stdlib.h>
#include <string.h>

#include "pipeline/control/control.h"

/* A generation in the making. */
typedef struct {
    sono_graph *graph;
    const sono_revision *revision;
    sono_generation *generation;
    bool is_extension; /* The generation is in use already, and only the new nodes are entered. */
} draft;

static sono_generation *allocate(const sono_graph *graph)
{
    size_t n_nodes = graph->n_nodes;
    SONO_EACH_CONFIGURED (s, graph)
        n_nodes = s->plan.defers_output ? SONO_MAX_NODES : n_nodes;
    return calloc(1, sizeof(sono_generation) + n_nodes * sizeof(sono_instance *));
}

sono_status sono_generation_create_first(sono_graph *graph, sono_error *err)
{
    graph->generation = allocate(graph);
    if (!graph->generation)
        return sono_fail_memory(err);
    SONO_EACH_NODE (s, graph) {
        s->first.fed_by = s->config.fed_by ? &s->config.fed_by->first : NULL;
        graph->generation->instances[s->index] = &s->first;
    }
    graph->generation->last_change = graph->last_change = &graph->no_change;
    return SONO_OK;
}

static sono_instance *hold(sono_instance *s)
{
    if (s && !sono_instance_is_first(s))
        s->n_holders++;
    return s;
}

/* An instance holds the one that feeds it, whose formats and state it may use. */
static void let_go(sono_instance *s)
{
    while (s && !sono_instance_is_first(s) && --s->n_holders == 0) {
        sono_instance *above = s->fed_by;
        if (s->state && s->node->type->release)
            s->node->type->release(s->state);
        for (size_t i = 0; i < s->node->config.n_ports; i++)
            let_go(s->ports[i]);
        sono_acquisition_destroy(&s->acquisition);
        cJSON_Delete(s->live_keys);
        cJSON_Delete((cJSON *)s->json);
        sono_instance_clear(s);
        free(s);
        s = above;
    }
}

static void destroy(sono_generation *generation, const sono_graph *graph)
{
    for (size_t i = 0; i < graph->n_nodes; i++)
        let_go(generation->instances[i]);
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

/* The config's keys, overridden by all that have been set during the run. */
static sono_status gather_keys(sono_instance *instance, const sono_instance *before,
                               const cJSON *new_keys, sono_error *err)
{
    cJSON *json = NULL;
    instance->live_keys =
        before->live_keys ? cJSON_Duplicate(before->live_keys, true) : cJSON_CreateObject();
    sono_status status =
        instance->live_keys
            ? sono_instance_settings(&json, &instance->node->config.configured->first, err)
            : sono_fail_memory(err);
    instance->json = json;
    SONO_TRY(status);
    if (new_keys)
        SONO_TRY(sono_json_merge(instance->live_keys, new_keys, err));
    return sono_json_merge(json, instance->live_keys, err);
}

/* A source is not configured again. It sends the same samples, and only their description changes.
 */
static sono_status reinterpret(sono_instance *instance, const sono_format *format, sono_error *err)
{
    instance->out = *format;
    if (!format->acquisition)
        return SONO_OK;
    const cJSON *keys = NULL;
    for (const sono_option *o = instance->node->type->options; o && o->key; o++)
        if (o->gives == SONO_GIVES_ACQUISITION)
            keys = sono_json_get(instance->live_keys, o->key);
    cJSON *json = cJSON_Duplicate(format->acquisition->json, true);
    sono_status status = !json  ? sono_fail_memory(err)
                         : keys ? sono_json_merge(json, keys, err)
                                : SONO_OK;
    if (status == SONO_OK)
        status = sono_format_attach(&instance->acquisition, &instance->out, json, err);
    cJSON_Delete(json);
    return status;
}

static sono_status reconfigure(sono_instance *instance, sono_error *err)
{
    const sono_stage_class *type = instance->node->type;
    instance->state = calloc(1, SONO_MAX(type->state_bytes, 1));
    if (!instance->state)
        return sono_fail_memory(err);
    SONO_TRY(sono_options_parse(instance->state, type->options, sono_common_options(type),
                                instance->json, "", err));
    if (type->role == SONO_FILTER)
        SONO_TRY(sono_instance_configure(instance, err));
    return type->approve
               ? type->approve(instance, instance->node->first.state, instance->state, err)
               : SONO_OK;
}

/* Pools were sized at the start. */
static sono_status check_shape(const sono_instance *instance, sono_error *err)
{
    char texts[2][SONO_FORMAT_TEXT];
    if (sono_format_is_like(texts, &instance->node->first.out, &instance->out))
        return SONO_OK;
    return sono_refuse(err, NULL,
                       "its frames would go from %s to %s, and counts cannot change during a run",
                       texts[0], texts[1]);
}

static sono_instance *new_instance(sono_node *s, sono_instance *fed_by, uint64_t generation_number)
{
    sono_instance *instance = calloc(1, sizeof *instance);
    if (!instance)
        return NULL;
    instance->node = s;
    instance->made_in = generation_number;
    instance->fed_by = hold(fed_by);
    instance->plan = s->first.plan;
    if (fed_by)
        instance->in = instance->out = fed_by->out;
    return instance;
}

/* Gives the node its instance in the draft, after the nodes that feed it. It keeps the last one
 * unless its keys or inputs have changed. */
static sono_status enter(const draft *d, sono_node *s, sono_error *err)
{
    sono_instance **entry = &d->generation->instances[s->index], *fed_by = NULL;
    if (*entry)
        return SONO_OK;
    if (s->config.fed_by) {
        SONO_TRY(enter(d, s->config.fed_by, err));
        fed_by = d->generation->instances[s->config.fed_by->index];
    }
    sono_instance *before = d->is_extension ? &s->first : d->graph->generation->instances[s->index];
    bool is_fed_alike = fed_by == before->fed_by;
    for (size_t i = 0; i < s->config.n_ports; i++) {
        SONO_TRY(enter(d, s->config.ports[i], err));
        is_fed_alike &= d->generation->instances[s->config.ports[i]->index] == before->ports[i];
    }
    /* A source's ports share its keys. */
    const sono_node *keyed = s->type->port_key ? sono_node_stage(s) : s->config.configured;
    const cJSON *keys = keyed ? d->revision->keys[keyed->index] : NULL;
    bool is_reformatted = s == d->revision->source;
    if (keys && s->plan.phase == SONO_WAITING)
        return sono_node_blame(
            s,
            sono_refuse(err, NULL,
                        "it starts with its first frame, and until then cannot be changed"),
            err);
    if (!keys && !is_reformatted && (is_fed_alike || s->plan.phase == SONO_WAITING)) {
        *entry = hold(before);
        return SONO_OK;
    }
    sono_instance *instance = *entry = hold(new_instance(s, fed_by, d->generation->number));
    if (!instance)
        return sono_fail_memory(err);
    for (size_t i = 0; i < s->config.n_ports; i++)
        instance->ports[i] = hold(d->generation->instances[s->config.ports[i]->index]);
    if (s->type->role != SONO_SINK && !d->is_extension)
        d->generation->last_visible = d->generation->number;
    if (!s->config.configured)
        return SONO_OK;
    sono_status status = gather_keys(instance, before, keys, err);
    if (status == SONO_OK)
        status = fed_by ? reconfigure(instance, err)
                        : reinterpret(instance, is_reformatted ? d->revision->format : &before->out,
                                      err);
    if (status == SONO_OK && s->type->role != SONO_SINK)
        status = check_shape(instance, err);
    return sono_node_blame(s->config.configured, status, err);
}

static bool takes_over(const draft *d, const sono_node *s)
{
    if (d->is_extension && (s->plan.phase != SONO_BEING_PLANNED || !d->generation->number))
        return false;
    return sono_node_runs(s) && !sono_node_keeps_state(s) &&
           d->generation->instances[s->index]->made_in == d->generation->number;
}

static sono_status complete(const draft *d, sono_error *err)
{
    SONO_EACH_NODE (s, d->graph)
        SONO_TRY(enter(d, s, err));
    SONO_EACH_NODE (s, d->graph) {
        if (!takes_over(d, s))
            continue;
        if (!sono_generation_fuse(d->generation, s))
            return sono_node_blame(s, sono_refuse(err, NULL, "the change would need another plan"),
                                   err);
        if (!sono_node_is_on_demand(s))
            SONO_TRY(sono_node_blame(
                s, sono_instance_start_late(d->generation->instances[s->index], err), err));
    }
    return SONO_OK;
}

sono_status sono_generations_extend(sono_graph *graph, sono_status status, sono_error *err)
{
    static const sono_revision none;
    SONO_EACH_NEW_NODE (s, graph)
        s->first.fed_by = &s->config.fed_by->first;
    for (sono_generation *g = graph->generation; g; g = g->older) {
        SONO_EACH_NEW_NODE (s, graph)
            g->instances[s->index] = NULL;
        if (status == SONO_OK)
            status = complete(&(draft){graph, &none, g, .is_extension = true}, err);
        SONO_EACH_NEW_NODE (s, graph)
            if (status != SONO_OK) {
                let_go(g->instances[s->index]);
                g->instances[s->index] = &s->first;
            }
    }
    return status;
}

static void publish(const draft *d)
{
    sono_graph *graph = d->graph;
    SONO_EACH_NODE (s, graph)
        if (takes_over(d, s) && !sono_node_is_on_demand(s))
            s->first.kernel = d->generation->instances[s->index]->kernel;
    graph->last_change->next = d->revision->changes;
    while (graph->last_change->next)
        graph->last_change = graph->last_change->next;
    d->generation->last_change = graph->last_change;
    d->generation->older = graph->generation;

    pthread_mutex_lock(&graph->lock);
    graph->generation = d->generation;
    sono_positions_note_changes(graph);
    for (size_t i = 0; i < graph->n_configured; i++)
        sono_playback_cue(graph->nodes[i], &d->revision->cues[i]);
    pthread_cond_broadcast(&graph->changed);
    pthread_mutex_unlock(&graph->lock);
}

sono_status sono_graph_revise(sono_graph *graph, const sono_revision *revision, sono_error *err)
{
    if (sono_target_is_gpu(&graph->target))
        SONO_TRY(sono_gpu_select(NULL, graph->target.gpu.index, err));
    destroy_unused(graph);
    draft d = {.graph = graph, .revision = revision, .generation = allocate(graph)};
    if (!d.generation)
        return sono_fail_memory(err);
    d.generation->number = graph->generation->number + 1;
    d.generation->last_visible = graph->generation->last_visible;
    sono_status status = complete(&d, err);
    if (status == SONO_OK)
        publish(&d);
    else
        destroy(d.generation, graph);
    return status;
}

sono_status sono_stage_reformat(sono_stage *stage, const sono_format *format, sono_error *err)
{
    sono_revision revision = {.source = stage->node, .format = format};
    sono_stage_abandon(stage);
    pthread_mutex_lock(&stage->node->graph->revision_lock);
    sono_status status = sono_graph_revise(stage->node->graph, &revision, err);
    pthread_mutex_unlock(&stage->node->graph->revision_lock);
    return status;
}
