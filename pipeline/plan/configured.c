#include "pipeline/configured.h"

#include <string.h>

#include "pipeline/plan/plan.h"

sono_status sono_graph_configure(sono_graph *graph, sono_error *err)
{
    graph->plan_tried = true;
    SONO_EACH_CONFIGURED (s, graph) {
        if (s->plan.input)
            s->first.out = s->first.in = s->plan.input->first.out;
        SONO_TRY(sono_node_blame(s, sono_instance_configure(&s->first, err), err));
    }
    return SONO_OK;
}

void *sono_graph_state(const sono_graph *graph, const char *stage_name)
{
    SONO_EACH_CONFIGURED (s, graph)
        if (strcmp(s->name, stage_name) == 0)
            return s->first.state;
    return NULL;
}
