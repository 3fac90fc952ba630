/* Every stage's newest frame, for a program that asks. The branch that leads to a preview holds on
 * to the newest buffer, and takes neither time nor memory until it is first asked. */
#include "pipeline/run/run.h"

void sono_preview_demand(sono_node *named, bool again)
{
    named->run.awaits_preview = true;
    SONO_EACH_NODE (s, named->graph)
        if (s->type == &sono_stage_preview && s->config.fed_by == named && sono_node_runs(s)) {
            sono_edge_demand(s->plan.demand_edge, again);
            named->run.awaits_preview = false;
        }
}

sono_status sono_graph_ask(sono_graph *graph, const char *stage_name, bool again, sono_error *err)
{
    if (!graph->takes_requests)
        return sono_refuse(err, NULL, "the graph is not running");
    sono_node *named;
    SONO_TRY(sono_graph_find_output(&named, graph, stage_name, NULL, err));
    pthread_mutex_lock(&graph->plan_lock);
    sono_preview_demand(named, again);
    pthread_mutex_unlock(&graph->plan_lock);
    return SONO_OK;
}

static sono_status wake(sono_node *s, sono_instance *version, sono_error *err)
{
    if (s->type->role != SONO_SINK && !s->run.has_buffers) {
        SONO_TRY(sono_check_free_bytes(s, s->output_port.space,
                                       sono_output_port_buffer_bytes(&s->output_port), err));
        SONO_TRY(sono_output_port_fill(&s->output_port, err));
        s->run.has_buffers = true;
    }
    return version->started ? SONO_OK : sono_instance_start_late(version, err);
}

/* What failed half-way cannot be started again, so the branch keeps its first error. */
bool sono_preview_wake(sono_node *s, sono_instance *version)
{
    if (s->run.wake_error.status == SONO_OK && wake(s, version, &s->run.wake_error) == SONO_OK)
        return true;
    sono_preview_answer(s->plan.watcher, NULL, 0, s->run.wake_error.message);
    return false;
}
