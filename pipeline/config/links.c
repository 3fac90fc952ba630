/* From each stage's `input` key to its inputs, its source and its order. */
#include <string.h>

#include "pipeline/config/config.h"

static const sono_stage_class port_class = {.name = "input", .role = SONO_SINK};

sono_node *sono_graph_find_node(const sono_graph *graph, const char *name)
{
    SONO_EACH_NODE (s, graph)
        if (s->config.json && strcmp(s->name, name) == 0)
            return s;
    return NULL;
}

static sono_status find_input(sono_node *s, const cJSON *name, sono_error *err)
{
    if (!cJSON_IsString(name))
        return sono_json_mismatch(err, "input", "the name of one stage", name);
    s->config.named_input = sono_graph_find_port(s->graph, name->valuestring);
    if (s->config.named_input)
        return SONO_OK;
    const char *names[SONO_MAX_STAGES + 1] = {0};
    for (size_t i = 0; i < s->graph->n_configured; i++)
        names[i] = s->graph->nodes[i]->name;
    char cause[96];
    snprintf(cause, sizeof cause, "no stage is named \"%.64s\"", name->valuestring);
    sono_set_unknown_name(err, "input", cause, name->valuestring, names);
    return SONO_ERR_INPUT;
}

/* With no name, the port's input is left for the caller to set. */
static sono_status add_port(sono_node *join, const cJSON *name, sono_error *err)
{
    sono_node *port;
    SONO_TRY(sono_graph_add_node(&port, join->graph, &port_class, join->name, NULL, err));
    join->first.ports[join->config.n_ports] = &port->first;
    join->config.ports[join->config.n_ports++] = port;
    port->config.port_of = join;
    port->edge.policy = join->edge.policy;
    port->config.has_queue = join->config.has_queue;
    port->config.is_unnamed = !name;
    return name ? find_input(port, name, err) : SONO_OK;
}

static sono_status link_named_inputs(sono_node *s, const cJSON *input, sono_error *err)
{
    const char *names[SONO_MAX_INPUTS + 1] = {0};
    memcpy(names, s->type->inputs, sizeof s->type->inputs);
    for (const cJSON *member = input->child; member; member = member->next) {
        size_t i = 0;
        while (names[i] && strcmp(names[i], member->string) != 0)
            i++;
        if (names[i])
            continue;
        char cause[96];
        snprintf(cause, sizeof cause, "it has no input named \"%.64s\"", member->string);
        sono_set_unknown_name(err, "input", cause, member->string, names);
        return SONO_ERR_INPUT;
    }
    for (size_t i = 0; i < SONO_MAX(sono_json_length(input), 1); i++) {
        const cJSON *name = names[i] ? sono_json_get(input, names[i]) : NULL;
        if (!name)
            return names[i] ? sono_refuse(err, "input", "\"%s\" is missing", names[i])
                            : sono_refuse(err, "input", "names an input twice");
        SONO_TRY(i ? add_port(s, name, err) : find_input(s, name, err));
    }
    return SONO_OK;
}

static sono_status link_inputs(sono_node *s, sono_node *above, sono_error *err)
{
    const cJSON *input = sono_json_get(s->config.json, "input");
    if (!input) {
        s->config.named_input = above;
        return above ? SONO_OK
                     : sono_refuse(err, "input",
                                   "missing: there is no stage above it; a graph "
                                   "starts with a source, such as replay");
    }
    if (cJSON_IsObject(input) && s->type->inputs[0])
        return link_named_inputs(s, input, err);
    size_t n = cJSON_IsArray(input) ? sono_json_length(input) : 0, most = 0;
    while (most < SONO_MAX_INPUTS && s->type->inputs[most])
        most++;
    if (n > most && most > 1)
        return sono_refuse(err, "input", "%s takes %zu stages at most, got %zu", s->type->name,
                           most, n);
    if (!n || n > SONO_MAX(most, 1))
        return find_input(s, input, err);
    SONO_TRY(find_input(s, input->child, err));
    for (const cJSON *name = input->child->next; name; name = name->next)
        SONO_TRY(add_port(s, name, err));
    return SONO_OK;
}

/* See wants_earlier_input. Sinks on the way pass on what they get, and may go round in a cycle. */
static sono_status link_earlier_input(sono_node *s, sono_error *err)
{
    if (!s->type->wants_earlier_input || s->config.n_ports != 1)
        return SONO_OK;
    const sono_node *second = s->config.ports[0]->config.named_input;
    for (size_t i = 0; i < SONO_MAX_STAGES && second->type->role == SONO_SINK; i++)
        second = second->config.named_input;
    if (!second->config.named_input ||
        !s->type->wants_earlier_input(second->type, second->config.json))
        return SONO_OK;
    SONO_TRY(add_port(s, NULL, err));
    s->config.ports[1]->config.named_input = second->config.named_input;
    return SONO_OK;
}

static void come_after(sono_node *s, const sono_node *before)
{
    s->config.order = SONO_MAX(s->config.order, before->config.order + 1);
    for (size_t i = 0; i < SONO_SET_WORDS; i++)
        s->config.above[i] |= before->config.above[i];
}

/* Traces the stage if all its inputs have been. One whose input is a sink gets what the sink gets.
 */
static bool trace(sono_node *s)
{
    sono_node *above = s->config.named_input;
    bool is_ready = !s->config.source && (!above || above->config.source);
    for (size_t i = 0; i < s->config.n_ports; i++)
        is_ready &= s->config.ports[i]->config.source != NULL;
    if (!is_ready)
        return false;
    s->config.source = above ? above->config.source : s;
    if (s->config.json)
        s->config.above[s->index / 64] = (uint64_t)1 << s->index % 64;
    size_t owner = sono_node_stage(s)->index;
    if (s->config.output_of)
        s->config.above[owner / 64] |= (uint64_t)1 << owner % 64;
    if (!above)
        return true;
    s->plan.input = s->config.fed_by = above->type->role == SONO_SINK ? above->plan.input : above;
    come_after(s, above);
    for (size_t i = 0; i < s->config.n_ports; i++) {
        come_after(s, s->config.ports[i]);
        s->config.joins_by_time |= s->config.ports[i]->config.source != s->config.source;
    }
    s->config.source = sono_node_lead(s)->config.source;
    return true;
}

static sono_status check_sources(const sono_node *s, sono_error *err)
{
    for (size_t i = 0; s->config.named_input && i <= s->config.n_ports; i++) {
        const sono_node *named = (i ? s->config.ports[i - 1] : s)->config.named_input;
        if (!named->config.source)
            return sono_refuse(err, "input",
                               "following the inputs from \"%s\" goes round in a cycle and never "
                               "reaches a source",
                               named->name);
    }
    return SONO_OK;
}

sono_status sono_graph_link(sono_graph *graph, sono_error *err)
{
    for (size_t i = 0; i < graph->n_configured; i++) {
        sono_node *s = graph->nodes[i];
        if (s->type->role != SONO_SOURCE && !s->config.output_of)
            SONO_TRY(sono_node_blame(s, link_inputs(s, i ? graph->nodes[i - 1] : NULL, err), err));
    }
    for (size_t i = 0; i < graph->n_configured; i++)
        SONO_TRY(sono_node_blame(graph->nodes[i], link_earlier_input(graph->nodes[i], err), err));
    for (bool goes_on = true; goes_on;) {
        goes_on = false;
        SONO_EACH_NODE (s, graph)
            goes_on |= trace(s);
    }
    for (size_t i = 0; i < graph->n_configured; i++)
        SONO_TRY(sono_node_blame(graph->nodes[i], check_sources(graph->nodes[i], err), err));
    return SONO_OK;
}
