/* Live changes and subscribers that come at a fixed frame. */
#include <stdatomic.h>
#include <string.h>

#include "base/os/clock.h"
#include "pipeline/node/graph.h"
#include "tests/faults/seam.h"

static seam_script script;
static sono_graph *graph;
static size_t n_turns;
static atomic_bool is_watched;

void seam_follow(const seam_script *next)
{
    script = *next;
    n_turns = 0;
    is_watched = false;
}

WRAP(sono_status, sono_graph_create, sono_graph **out, const cJSON *config,
     const sono_graph_options *options, sono_error *err)
{
    sono_graph_options changed = *options;
    changed.controlled |= *script.requests != NULL;
    sono_status status = REAL(sono_graph_create)(out, config, &changed, err);
    graph = *out;
    return status;
}

WRAP(void, sono_stage_set_watched, sono_stage *stage, bool watched)
{
    REAL(sono_stage_set_watched)(stage, watched);
    is_watched = watched;
}

/* A line for each request: its reply, or none if there was no memory for one. */
static void send_request(const char *text)
{
    sono_error err;
    cJSON *request = NULL;
    cJSON *reply = sono_json_parse(&request, text, strlen(text), &err) == SONO_OK
                       ? sono_graph_answer(graph, request)
                       : sono_refusal(&err);
    static char printed[1 << 16];
    bool has_reply = reply && cJSON_PrintPreallocated(reply, printed, sizeof printed, false);
    fprintf(script.replies, "%s\n", has_reply ? printed : "null");
    cJSON_Delete(reply);
    cJSON_Delete(request);
}

WRAP(bool, sono_stage_take_turn, sono_turn *turn, sono_stage *stage)
{
    while (script.awaits_subscriber && !n_turns && !is_watched &&
           sono_stage_sleep_until(stage, sono_now_s() + 1e-3))
        continue;
    if (++n_turns == 3)
        for (const char *const *request = script.requests; *request; request++)
            send_request(*request);
    return REAL(sono_stage_take_turn)(turn, stage);
}
