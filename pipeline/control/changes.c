/* The list of a run's live changes, and the config that they add up to. */
#include <stdlib.h>
#include <string.h>

#include "pipeline/control/control.h"

static sono_status add_entry(sono_logged_change **list, const sono_node *source, const char *key,
                             const cJSON *value, sono_error *err)
{
    while (*list)
        list = &(*list)->next;
    sono_logged_change *entry = *list = calloc(1, sizeof *entry);
    if (!entry)
        return sono_fail_memory(err);
    entry->source = source;
    entry->change.key = strdup(key);
    entry->change.value = cJSON_Duplicate(value, true);
    return entry->change.key && entry->change.value ? SONO_OK : sono_fail_memory(err);
}

static bool reaches_stream_of(const sono_node *source, const sono_node *stage)
{
    SONO_EACH_NODE (s, stage->graph)
        if (s->config.source == source && sono_node_follows(s, stage))
            return true;
    return false;
}

/* Each source numbers its frames in its own way, so a change has an entry for each that it affects.
 */
sono_status sono_changes_add(sono_logged_change **list, const sono_node *stage, const char *key,
                             const cJSON *value, sono_error *err)
{
    SONO_EACH_NODE (source, stage->graph)
        if (source->config.source == source && reaches_stream_of(source, stage))
            SONO_TRY(add_entry(list, source, key, value, err));
    return SONO_OK;
}

void sono_changes_destroy(sono_logged_change *list)
{
    for (sono_logged_change *next; list; list = next) {
        next = list->next;
        free((char *)list->change.key);
        cJSON_Delete((cJSON *)list->change.value);
        free(list);
    }
}

/* A filter's keys have the grid that it found for itself, since a change gives only some axes. A
 * source's acquisition is still merged over its file's, so the keys that were set are enough. */
static sono_status put_live_keys(cJSON *config, const sono_instance *version, sono_error *err)
{
    cJSON *keys = cJSON_GetArrayItem(sono_json_get(config, "stages"), (int)version->node->index);
    return sono_json_merge(keys, version->fed_by ? version->json : version->live_keys, err);
}

static cJSON *config_of(const sono_graph *graph, const sono_generation *generation)
{
    sono_error err;
    cJSON *config = cJSON_Duplicate(graph->config, true);
    for (size_t i = 0; config && generation && i < graph->n_configured; i++)
        if (!sono_instance_is_first(generation->instances[i]) &&
            !graph->nodes[i]->config.output_of &&
            put_live_keys(config, generation->instances[i], &err)) {
            cJSON_Delete(config);
            return NULL;
        }
    return config;
}

char *sono_stage_config_in_force(const sono_stage *stage)
{
    sono_graph *graph = stage->node->graph;
    pthread_mutex_lock(&graph->plan_lock);
    cJSON *config = config_of(graph, stage->node->run.generation);
    pthread_mutex_unlock(&graph->plan_lock);
    char *text = config ? cJSON_PrintUnformatted(config) : NULL;
    cJSON_Delete(config);
    return text;
}

cJSON *sono_graph_config_in_force(sono_graph *graph)
{
    pthread_mutex_lock(&graph->revision_lock);
    cJSON *config = config_of(graph, graph->generation);
    pthread_mutex_unlock(&graph->revision_lock);
    return config;
}
