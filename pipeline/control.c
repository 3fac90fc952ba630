/* Control messages. */
#include <string.h>

#include "pipeline/graph.h"

enum { GET, SET, REPORT, CONTROLS };
static const char *const verbs[] = {"get", "set", "report", "controls", NULL};

cJSON *sono_refusal(const sono_error *err)
{
    cJSON *reply = cJSON_CreateObject();
    cJSON_AddFalseToObject(reply, "ok");
    cJSON_AddStringToObject(reply, "error", err->message);
    return reply;
}

static sono_status carry_out(cJSON **value, sono_graph *graph, const cJSON *request,
                             sono_error *err)
{
    if (!cJSON_IsObject(request) || sono_json_length(request) != 1)
        return sono_json_mismatch(err, NULL, "an object with one of get, set, report or controls",
                                  request);
    const cJSON *argument = request->child;
    size_t verb = 0;
    while (verbs[verb] && strcmp(verbs[verb], argument->string) != 0)
        verb++;
    if (!verbs[verb]) {
        sono_set_unknown_name(err, argument->string, "unknown request", argument->string, verbs);
        return SONO_ERR_INPUT;
    }
    if (verb == SET)
        return sono_graph_set(graph, argument, err);
    if (verb == GET)
        return cJSON_IsString(argument)
                   ? sono_graph_get(value, graph, argument->valuestring, err)
                   : sono_json_mismatch(err, "get", "a key, such as \"das.f_number\"", argument);
    if (!cJSON_IsTrue(argument))
        return sono_json_mismatch(err, verbs[verb], "true", argument);
    if (verb == CONTROLS)
        return sono_graph_list_controls(value, graph, err);
    *value = sono_graph_report(graph);
    return *value ? SONO_OK : sono_fail_memory(err);
}

cJSON *sono_graph_answer(sono_graph *graph, const cJSON *request)
{
    sono_error err;
    cJSON *value = NULL;
    if (carry_out(&value, graph, request, &err) != SONO_OK) {
        cJSON_Delete(value);
        return sono_refusal(&err);
    }
    cJSON *reply = cJSON_CreateObject();
    cJSON_AddTrueToObject(reply, "ok");
    if (sono_json_put(reply, "value", value ? value : cJSON_CreateNull(), &err) == SONO_OK)
        return reply;
    cJSON_Delete(reply);
    return NULL;
}
