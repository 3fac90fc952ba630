/* Control messages. */
#include "pipeline/graph.h"

cJSON *sono_refusal(const sono_error *err)
{
    cJSON *reply = cJSON_CreateObject();
    cJSON_AddFalseToObject(reply, "ok");
    cJSON_AddStringToObject(reply, "error", err->message);
    return reply;
}

cJSON *sono_graph_answer(sono_graph *graph, const cJSON *request)
{
    sono_error err;
    (void)graph, (void)request;
    sono_error_set(&err, SONO_ERR_INPUT, NULL, "not available yet");
    return sono_refusal(&err);
}

sono_status sono_graph_ask(sono_graph *graph, const char *stage_name, bool again, sono_error *err)
{
    (void)graph, (void)stage_name, (void)again;
    return sono_refuse(err, NULL, "not available yet");
}
