/* What a stage may ask of the engine at any time. */
#include <stdarg.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "model/map/speed_map.h"
#include "pipeline/node/graph.h"

const char *sono_stage_input_name(const sono_stage *stage)
{
    const sono_node *input = stage->node->config.named_input;
    while (input->type->role == SONO_SINK)
        input = input->config.named_input;
    return input->name;
}

const sono_stage_class *sono_stage_type(const sono_stage *stage) { return stage->node->type; }
const sono_target *sono_stage_graph_target(const sono_stage *stage)
{
    return &stage->node->graph->target;
}
const char *sono_stage_config(const sono_stage *stage) { return stage->node->graph->config_text; }
void *sono_stage_context(const sono_stage *stage) { return stage->node->graph->options.context; }
bool sono_stage_may_overwrite(const sono_stage *stage)
{
    return stage->node->graph->options.overwrite;
}
bool sono_stage_is_controlled(const sono_stage *stage)
{
    return stage->node->graph->options.controlled;
}
bool sono_stage_is_sparse(const sono_stage *stage) { return stage->node->plan.is_sparse; }
bool sono_stage_is_live(const sono_stage *stage)
{
    return stage->node->config.source->plan.traits.live;
}
bool sono_stage_is_muted(const sono_stage *stage)
{
    return stage->node->graph->options.mutes_sinks;
}
sono_threads *sono_stage_threads(const sono_stage *stage)
{
    return stage->node->graph->target.threads;
}
const sono_plan *sono_stage_plan(const sono_stage *stage) { return &stage->plan; }

const void *sono_stage_first_state(const sono_stage *stage)
{
    const sono_node *first = stage->node->config.configured;
    return first && &first->first != stage ? first->first.state : NULL;
}

static sono_status find_file_catalog(const sono_catalog **out, const sono_stage *stage,
                                     sono_error *err)
{
    for (*out = stage->node->graph->options.catalog; *out; *out = (*out)->more)
        if ((*out)->read_array)
            return SONO_OK;
    return sono_refuse(err, NULL,
                       "cannot be read by sonopipe's core library, which MATLAB uses and which has "
                       "no HDF5; use the command, Python or libsonopipe");
}

/* A run is resumed only with the same values. */
static void note_values(sono_stage *stage, const void *values, size_t bytes)
{
    stage->arrays_checksum += sono_checksum(stage->arrays_checksum, values, bytes, NULL) + 1;
}

static void note_list(sono_stage *stage, const cJSON *json)
{
    if (cJSON_IsNumber(json))
        note_values(stage, &json->valuedouble, sizeof json->valuedouble);
    for (const cJSON *item = json->child; item; item = item->next)
        note_list(stage, item);
}

sono_status sono_stage_read_array(double **out, sono_stage *stage, const char *path,
                                  const sono_wanted_array *want, sono_error *err)
{
    const sono_catalog *catalog;
    *out = NULL;
    SONO_TRY(find_file_catalog(&catalog, stage, err));
    SONO_TRY(catalog->read_array(out, path, want, err));
    size_t bytes = *out ? sizeof **out : 0;
    for (size_t i = 0; i < want->rank; i++)
        bytes *= want->shape[i];
    note_values(stage, *out, bytes);
    return SONO_OK;
}

sono_status sono_stage_read_list(cJSON **out, sono_stage *stage, const char *path,
                                 const char *variable, sono_error *err)
{
    const sono_catalog *catalog;
    *out = NULL;
    SONO_TRY(find_file_catalog(&catalog, stage, err));
    SONO_TRY(catalog->read_list(out, path, variable, err));
    note_list(stage, *out);
    return SONO_OK;
}

sono_status sono_stage_read_map(sono_stored_map *out, sono_stage *stage, const char *path,
                                const char *variable, sono_error *err)
{
    const sono_catalog *catalog;
    SONO_TRY(find_file_catalog(&catalog, stage, err));
    SONO_TRY(catalog->read_map(out, path, variable, err));
    size_t bytes = sizeof *out->speeds_m_per_s;
    for (size_t i = 0; i < SONO_COUNT(out->shape); i++)
        bytes *= out->shape[i];
    note_values(stage, out->speeds_m_per_s, bytes);
    note_values(stage, out->axes, sizeof out->axes);
    return SONO_OK;
}

void sono_stage_warn(sono_stage *stage, const char *format, ...)
{
    sono_graph *graph = stage->node->graph;
    /* A copy on a side branch would only repeat its original. */
    if (!graph->options.warn || stage->node->plan.newest_only)
        return;
    /* Nor does each step of a slider need the same warning. */
    if (atomic_exchange(&stage->node->run.has_warned, true) && !sono_instance_is_first(stage))
        return;
    char message[1024];
    int at = snprintf(message, sizeof message, "stage \"%s\": ", stage->node->name);
    va_list args;
    va_start(args, format);
    vsnprintf(message + at, sizeof message - (size_t)at, format, args);
    va_end(args);
    pthread_mutex_lock(&graph->warning_lock);
    graph->options.warn(graph->options.context, message);
    pthread_mutex_unlock(&graph->warning_lock);
}

void sono_stage_note(sono_stage *stage, const char *format, ...)
{
    char line[512], *notes;
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    if (asprintf(&notes, "%s%s\n", stage->notes ? stage->notes : "", line) < 0)
        return;
    free(stage->notes);
    stage->notes = notes;
}

void sono_stage_name_kernel(sono_stage *stage, const char *name) { stage->kernel = name; }

bool sono_stage_has_ports(const sono_stage *stage)
{
    return sono_node_stage(stage->node)->config.next_output;
}

void *sono_stage_owner_state(const sono_stage *stage)
{
    const sono_node *owner = stage->node->config.output_of;
    return owner ? owner->first.state : NULL;
}
