/* From each stage's `input` key to its inputs, its source and its order. */
#include <string.h>

#include "pipeline/graph.h"

static const sono_stage_class port_class = {.name = "input", .role = SONO_SINK};

sono_stage *sono_graph_find_stage(const sono_graph *graph, const char *name)
{
    SONO_EACH_STAGE (s, graph)
        if (s->json && strcmp(s->name, name) == 0)
            return s;
    return NULL;
}

static sono_status find_input(sono_stage *s, const cJSON *name, sono_error *err)
{
    if (!cJSON_IsString(name))
        return sono_json_mismatch(err, "input", "the name of one stage", name);
    s->named_input = sono_graph_find_stage(s->graph, name->valuestring);
    if (s->named_input)
        return SONO_OK;
    const char *names[SONO_MAX_STAGES + 1] = {0};
    for (size_t i = 0; i < s->graph->n_configured; i++)
        names[i] = s->graph->stages[i]->name;
    char cause[96];
    snprintf(cause, sizeof cause, "no stage is named \"%.64s\"", name->valuestring);
    sono_set_unknown_name(err, "input", cause, name->valuestring, names);
    return SONO_ERR_INPUT;
}

/* With no name, the port's input is left for the caller to set. */
static sono_status add_port(sono_stage *join, const cJSON *name, sono_error *err)
{
    sono_stage *port;
    SONO_TRY(sono_graph_add_stage(&port, join->graph, &port_class, join->name, NULL, err));
    join->ports[join->n_ports++] = port;
    port->port_of = join;
    port->edge.policy = join->edge.policy;
    port->has_queue = join->has_queue;
    port->is_unnamed = !name;
    return name ? find_input(port, name, err) : SONO_OK;
}

static sono_status link_inputs(sono_stage *s, sono_stage *above, sono_error *err)
{
    const cJSON *input = sono_json_get(s->json, "input");
    if (!input) {
        s->named_input = above;
        return above ? SONO_OK
                     : sono_refuse(err, "input",
                                   "missing: there is no stage above it; a graph "
                                   "starts with a source, such as replay");
    }
    size_t n = cJSON_IsArray(input) ? sono_json_length(input) : 0, most = s->type->most_inputs;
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
static sono_status link_earlier_input(sono_stage *s, sono_error *err)
{
    if (!s->type->wants_earlier_input || s->n_ports != 1)
        return SONO_OK;
    const sono_stage *second = s->ports[0]->named_input;
    for (size_t i = 0; i < SONO_MAX_STAGES && second->type->role == SONO_SINK; i++)
        second = second->named_input;
    if (!second->named_input || !s->type->wants_earlier_input(second->type, second->json))
        return SONO_OK;
    SONO_TRY(add_port(s, NULL, err));
    s->ports[1]->named_input = second->named_input;
    return SONO_OK;
}

static void come_after(sono_stage *s, const sono_stage *before)
{
    s->order = SONO_MAX(s->order, before->order + 1);
    for (size_t i = 0; i < SONO_SET_WORDS; i++)
        s->above[i] |= before->above[i];
}

/* Traces the stage if all its inputs have been. One whose input is a sink gets what the sink gets.
 */
static bool trace(sono_stage *s)
{
    sono_stage *above = s->named_input;
    bool is_ready = !s->source && (!above || above->source);
    for (size_t i = 0; i < s->n_ports; i++)
        is_ready &= s->ports[i]->source != NULL;
    if (!is_ready)
        return false;
    s->source = above ? above->source : s;
    if (s->json)
        s->above[s->index / 64] = (uint64_t)1 << s->index % 64;
    if (!above)
        return true;
    s->input = s->fed_by = above->type->role == SONO_SINK ? above->input : above;
    come_after(s, above);
    for (size_t i = 0; i < s->n_ports; i++)
        come_after(s, s->ports[i]);
    return true;
}

static sono_status check_sources(const sono_stage *s, sono_error *err)
{
    for (size_t i = 0; s->named_input && i <= s->n_ports; i++) {
        const sono_stage *named = (i ? s->ports[i - 1] : s)->named_input;
        if (!named->source)
            return sono_refuse(err, "input",
                               "following the inputs from \"%s\" goes round in a cycle and never "
                               "reaches a source",
                               named->name);
        if (named->source != s->named_input->source)
            return sono_refuse(err, "input",
                               "its inputs must come from one source, but \"%s\" comes from \"%s\" "
                               "and \"%s\" from \"%s\"",
                               s->named_input->name, s->named_input->source->name, named->name,
                               named->source->name);
    }
    return SONO_OK;
}

sono_status sono_graph_link(sono_graph *graph, sono_error *err)
{
    for (size_t i = 0; i < graph->n_configured; i++) {
        sono_stage *s = graph->stages[i];
        if (s->type->role != SONO_SOURCE)
            SONO_TRY(
                sono_stage_blame(s, link_inputs(s, i ? graph->stages[i - 1] : NULL, err), err));
    }
    for (size_t i = 0; i < graph->n_configured; i++)
        SONO_TRY(
            sono_stage_blame(graph->stages[i], link_earlier_input(graph->stages[i], err), err));
    for (bool goes_on = true; goes_on;) {
        goes_on = false;
        SONO_EACH_STAGE (s, graph)
            goes_on |= trace(s);
    }
    for (size_t i = 0; i < graph->n_configured; i++)
        SONO_TRY(sono_stage_blame(graph->stages[i], check_sources(graph->stages[i], err), err));
    return SONO_OK;
}
