/* Control messages. */
#include <string.h>

#include "base/json_build.h"
#include "pipeline/control/control.h"

enum { GET, SET, REPORT, CONTROLS };
static const char *const verbs[] = {"get", "set", "report", "controls", NULL};

cJSON *sono_refusal(const sono_error *err)
{
    cJSON *reply = cJSON_CreateObject();
    sono_json_add_flag(reply, "ok", false);
    sono_json_add_text(reply, "error", err->message);
    return sono_json_if_built(reply);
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

/* The reply to a change is made first: once that holds, it must not be reported as refused. */
cJSON *sono_graph_answer(sono_graph *graph, const cJSON *request)
{
    sono_error err;
    cJSON *reply = cJSON_CreateObject(), *value = NULL;
    sono_json_add_flag(reply, "ok", true);
    sono_json_add(reply, "value", cJSON_CreateNull());
    if (sono_json_check_built(reply, &err) || carry_out(&value, graph, request, &err))
        cJSON_Delete(value);
    else if (!value || sono_json_put(reply, "value", value, &err) == SONO_OK)
        return reply;
    cJSON_Delete(reply);
    return sono_refusal(&err);
}
