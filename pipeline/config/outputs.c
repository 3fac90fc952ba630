/* A stage's further output ports. Each is a node of its own, named "STAGE:NUMBER".
 *
 * A filter's class lists its ports. A source has those that the config asks for: each is the same
 * stage once more, with its class's port key set to the port's number. */
#include <stdlib.h>
#include <string.h>

#include "pipeline/config/config.h"

static sono_status configure_output(sono_stage *stage, void *state, const sono_format *in,
                                    sono_format *out, sono_error *err)
{
    (void)state, (void)in;
    if (stage->fed_by->node->plan.bypassed)
        return sono_refuse(err, NULL, "its stage has nothing to do, and so gives no frames here");
    *out = stage->fed_by->outputs[stage->node->config.output - 1];
    return SONO_OK;
}

static const sono_stage_class output_class = {.name = "output", .configure = configure_output};

static sono_node *find_output(sono_node *s, size_t port)
{
    while (s && s->config.output != port)
        s = s->config.next_output;
    return s;
}

static sono_status make_keys(cJSON **out, const sono_node *owner, size_t port, sono_error *err)
{
    const char *key = owner->type->port_key;
    *out = key ? cJSON_Duplicate(owner->config.json, true) : cJSON_CreateObject();
    if (!*out)
        return sono_fail_memory(err);
    return key ? sono_json_put(*out, key, cJSON_CreateNumber((double)port), err)
               : sono_json_put(*out, "type", cJSON_CreateString(output_class.name), err);
}

static sono_status add_output(sono_node *owner, size_t port, sono_error *err)
{
    sono_graph *graph = owner->graph;
    char name[sizeof owner->name];
    snprintf(name, sizeof name, "%.*s:%zu", SONO_MAX_NAME, owner->name, port);
    if (sono_graph_find_node(graph, name))
        return sono_refuse(err, NULL, "the stage \"%s\" has the name of an output port", name);
    if (graph->n_nodes == SONO_MAX_STAGES)
        return sono_refuse(err, NULL, "a graph has at most %d stages and further output ports",
                           SONO_MAX_STAGES);
    cJSON *keys;
    sono_node *s = NULL, **last = &owner->config.next_output;
    sono_status status = make_keys(&keys, owner, port, err);
    if (status == SONO_OK)
        status = sono_graph_add_node(&s, graph, owner->type->port_key ? owner->type : &output_class,
                                     name, keys, err);
    if (status != SONO_OK) {
        cJSON_Delete(keys);
        return status;
    }
    s->config = (sono_node_config){.json = keys,
                                   .configured = s,
                                   .batch_frames = owner->config.batch_frames,
                                   .named_input = owner->type->port_key ? NULL : owner,
                                   .output_of = owner,
                                   .output = port};
    s->first.json = keys;
    s->first.fed_by = s->config.named_input ? &owner->first : NULL;
    while (*last)
        last = &(*last)->config.next_output;
    *last = s;
    graph->n_configured++;
    return SONO_OK;
}

/* False unless the text is a number, or the name of one of the stage's ports. */
static bool read_port(size_t *out, const sono_node *s, const char *text)
{
    enum { MOST_DIGITS = 9 };
    for (*out = 0; *out < SONO_MAX_OUTPUTS && s->type->outputs[*out]; ++*out)
        if (strcmp(text, s->type->outputs[*out]) == 0)
            return true;
    size_t n_digits = strspn(text, "0123456789");
    *out = strtoul(text, NULL, 10);
    return n_digits && n_digits <= MOST_DIGITS && !text[n_digits];
}

/* The stage that "STAGE:PORT" names, or NULL. A stage that has the whole name comes first. */
static sono_node *find_owner(const char **port, const sono_graph *graph, const char *name)
{
    const char *colon = strrchr(name, ':');
    char owner_name[SONO_MAX_NAME + 1];
    if (!colon || colon - name > SONO_MAX_NAME || sono_graph_find_node(graph, name))
        return NULL;
    snprintf(owner_name, sizeof owner_name, "%.*s", (int)(colon - name), name);
    *port = colon + 1;
    sono_node *owner = sono_graph_find_node(graph, owner_name);
    return owner && !owner->config.output_of ? owner : NULL;
}

sono_node *sono_graph_find_port(const sono_graph *graph, const char *name)
{
    const char *text;
    size_t port;
    sono_node *owner = find_owner(&text, graph, name);
    if (!owner)
        return sono_graph_find_node(graph, name);
    return read_port(&port, owner, text) ? find_output(owner, port) : NULL;
}

/* Makes sure that the port exists, if the input names one. */
static sono_status add_named(const sono_graph *graph, const cJSON *input, sono_error *err)
{
    const char *text;
    size_t port;
    sono_node *owner = cJSON_IsString(input) ? find_owner(&text, graph, input->valuestring) : NULL;
    if (!owner)
        return SONO_OK;
    bool is_port = read_port(&port, owner, text);
    if (is_port && find_output(owner, port))
        return SONO_OK;
    if (is_port && owner->type->port_key)
        return add_output(owner, port, err);
    size_t n_outputs = 0;
    for (const sono_node *s = owner; s; s = s->config.next_output)
        n_outputs++;
    if (owner->type->port_key)
        return sono_refuse(err, "input", "\"%s\" has no output port \"%.64s\"; give its %s, from 0",
                           owner->name, text, owner->type->port_key);
    return sono_refuse(err, "input",
                       "\"%s\" has no output port \"%.64s\"; it has %zu, numbered from 0",
                       owner->name, text, n_outputs);
}

static sono_status add_declared(sono_node *s, sono_error *err)
{
    const char *key = s->type->port_key;
    const cJSON *chosen = key ? sono_json_get(s->config.json, key) : NULL;
    /* The stage itself refuses a value that is no port's number. */
    if (chosen && cJSON_IsNumber(chosen) && chosen->valuedouble > 0.5 && chosen->valueint < INT_MAX)
        s->config.output = (size_t)lround(chosen->valuedouble);
    for (size_t port = 1; port < SONO_MAX_OUTPUTS && s->type->outputs[port]; port++)
        SONO_TRY(add_output(s, port, err));
    return SONO_OK;
}

sono_status sono_graph_add_outputs(sono_graph *graph, sono_error *err)
{
    size_t n = graph->n_configured;
    for (size_t i = 0; i < n; i++)
        SONO_TRY(sono_node_blame(graph->nodes[i], add_declared(graph->nodes[i], err), err));
    for (size_t i = 0; i < n; i++) {
        const sono_node *s = graph->nodes[i];
        const cJSON *input = sono_json_get(s->config.json, "input");
        SONO_TRY(sono_node_blame(s, add_named(graph, input, err), err));
        for (input = input ? input->child : NULL; input; input = input->next)
            SONO_TRY(sono_node_blame(s, add_named(graph, input, err), err));
    }
    return SONO_OK;
}

const char *sono_graph_output_name(const sono_graph *graph, size_t index)
{
    for (size_t i = 0; i < graph->n_configured; i++)
        if (graph->nodes[i]->type->role != SONO_SINK && index-- == 0)
            return graph->nodes[i]->name;
    return NULL;
}
