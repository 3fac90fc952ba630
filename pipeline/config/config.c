/* From a config's JSON to stages that know their options and their inputs. */
#include <stdlib.h>
#include <string.h>

#include "pipeline/config/config.h"

typedef struct {
    const char *name, *type;
    const cJSON *description;
    const cJSON *input, *queue;
    size_t batch_frames;
} common_keys;

static const char *const overflow_names[] = {"block", "drop_oldest", "fail", NULL};

static const sono_option queue_options[] = {
    {SONO_OPTION(sono_queue_policy, depth), .def = 2, .min = 1, .max = 4096,
     .help = "frames, or batches of them, that may wait"},
    {SONO_OPTION(sono_queue_policy, overflow), .def = -1, .choices = overflow_names,
     .help = "what a full queue does; default block, and for a tap drop_oldest\n"
             "See docs/reference/graphs.md#queues."},
    {SONO_OPTION(sono_queue_policy, max_wait_s), .min = 1e-3, .max = 1e9,
     .help = "blocking for longer fails the run; default no limit"},
    {0},
};

#define NAME_OPTION                                                                                \
    SONO_OPTION(common_keys, name), .help = "what other stages and --set call it; default its "    \
                                            "type"
#define TYPE_OPTION                                                                                \
    SONO_OPTION(common_keys, type), .required = true, .help = "one of `sonopipe stages`"
#define DESCRIPTION_OPTION                                                                         \
    SONO_OPTION(common_keys, description), .changes_no_frame = true, .json_types = "string",       \
                                           .help = "what the stage is for"

static const sono_option receiver_options[] = {
    {NAME_OPTION},
    {TYPE_OPTION},
    {DESCRIPTION_OPTION},
    {SONO_OPTION(common_keys, input), .json_types = "string array object",
     .help = "the stage that feeds it, or STAGE:PORT; several as a list, or by the names of its "
             "inputs; "
             "default the one above"},
    {SONO_OPTION(common_keys, queue), .changes_no_frame = true, .json_types = "object",
     .members = queue_options, .help = "the queue in front of it"},
    {0},
};

static const sono_option source_options[] = {
    {NAME_OPTION},
    {TYPE_OPTION},
    {DESCRIPTION_OPTION},
    {SONO_OPTION(common_keys, batch_frames), .changes_no_frame = true, .min = 1, .max = 4096,
     .help = "the most frames that travel together; default the planner's choice"},
    {0},
};

const sono_option *sono_common_options(const sono_stage_class *type)
{
    return type->role == SONO_SOURCE ? source_options : receiver_options;
}

sono_status sono_graph_add_node(sono_node **out, sono_graph *graph, const sono_stage_class *type,
                                const char *name, const cJSON *json, sono_error *err)
{
    sono_node *s = calloc(1, sizeof *s);
    void *state = calloc(1, SONO_MAX(type->state_bytes, 1));
    if (!s || !state) {
        free(s);
        free(state);
        return sono_fail_memory(err);
    }
    s->index = graph->n_nodes++;
    *out = graph->nodes[s->index] = s;
    s->first.node = s;
    s->graph = graph;
    s->type = type;
    s->first.state = state;
    s->plan.runner = s->plan.last_fused = s->plan.queue_owner = s;
    s->edge.policy = (sono_queue_policy){.depth = 2};
    snprintf(s->name, sizeof s->name, "%s", name);
    return sono_options_parse(state, type->options, sono_common_options(type), json, "", err);
}

const sono_stage_class *sono_catalog_find(const sono_catalog *catalog, const char *name,
                                          const char *key, sono_error *err)
{
    const char *names[64] = {0};
    size_t n = 0;
    for (; catalog; catalog = catalog->more)
        for (const sono_stage_class *const *c = catalog->classes; *c; c++) {
            if (strcmp((*c)->name, name) == 0)
                return *c;
            if (n + 1 < SONO_COUNT(names))
                names[n++] = (*c)->name;
        }
    char cause[96];
    snprintf(cause, sizeof cause, "no stage type is named \"%.64s\"", name);
    sono_set_unknown_name(err, key, cause, name, names);
    return NULL;
}

static sono_status read_queue(sono_node *s, const cJSON *json, sono_error *err)
{
    sono_queue_policy *policy = &s->edge.policy;
    SONO_TRY(sono_options_parse(policy, queue_options, NULL, json, "queue.", err));
    s->config.has_queue = json != NULL;
    if (policy->overflow < 0)
        policy->overflow = s->type->watches ? SONO_DROP_OLDEST : SONO_BLOCK;
    return SONO_OK;
}

static sono_status read_stage(sono_graph *graph, const cJSON *json, sono_error *err)
{
    if (!cJSON_IsObject(json))
        return sono_json_mismatch(err, NULL, "a JSON object", json);
    const cJSON *type_name = sono_json_get(json, "type");
    if (!cJSON_IsString(type_name))
        return sono_json_mismatch(err, "type", "the name of a stage type", type_name);
    const sono_stage_class *type =
        sono_catalog_find(graph->options.catalog, type_name->valuestring, "type", err);
    if (!type)
        return SONO_ERR_INPUT;
    common_keys k = {0};
    SONO_TRY(sono_options_parse(&k, sono_common_options(type), type->options, json, "", err));
    const char *name = sono_config_stage_name(json);
    if (strlen(name) > SONO_MAX_NAME)
        return sono_refuse(err, "name", "longer than %d bytes", SONO_MAX_NAME);
    if (sono_graph_find_node(graph, name))
        return sono_refuse(err, "name", "another stage has the same one");
    sono_node *s;
    SONO_TRY(sono_graph_add_node(&s, graph, type, name, json, err));
    s->config.json = s->first.json = json;
    s->config.configured = s;
    s->config.batch_frames = k.batch_frames;
    return read_queue(s, k.queue, err);
}

typedef struct {
    const cJSON *stages;
    const char *description, *schema;
} config_keys;

const sono_option sono_config_options[] = {
    {SONO_OPTION(config_keys, stages), .required = true, .json_types = "array",
     .help = "the list of stages"},
    {SONO_OPTION(config_keys, description), .help = "what the graph is for"},
    {.key = "$schema",
     .offset = offsetof(config_keys, schema),
     .type = SONO_OPTION_TEXT,
     .help = "for an editor: the file that `sonopipe stages --schema` printed"},
    {0},
};

sono_status sono_graph_add_configured(sono_graph *graph, sono_error *err)
{
    config_keys k;
    SONO_TRY(sono_options_parse(&k, sono_config_options, NULL, graph->config, "", err));
    size_t n = sono_json_length(k.stages), number = 1;
    if (n < 1 || n > SONO_MAX_STAGES)
        return sono_refuse(err, "stages", "need 1 to %d stages, got %zu", SONO_MAX_STAGES, n);
    for (const cJSON *json = k.stages->child; json; json = json->next, number++) {
        if (read_stage(graph, json, err) == SONO_OK)
            continue;
        const char *name = sono_config_stage_name(json);
        if (name)
            sono_error_prefix(err, "stage \"%.*s\"", SONO_MAX_NAME, name);
        else
            sono_error_prefix(err, "stage number %zu", number);
        return err->status;
    }
    graph->n_configured = n;
    SONO_TRY(sono_graph_add_outputs(graph, err));
    return sono_graph_link(graph, err);
}

void sono_instance_clear(sono_instance *instance)
{
    free(instance->state);
    sono_instance_free_files(instance);
    free(instance->notes);
}
