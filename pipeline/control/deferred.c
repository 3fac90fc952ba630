/* Sets the stages below a deferred output going, on the thread of the stage that deferred it. */
#include "pipeline/control/control.h"

static sono_status configure_again(sono_instance *instance, sono_error *err)
{
    instance->out = instance->in;
    return sono_instance_configure(instance, err);
}

static sono_status settle_format(sono_node *s, sono_error *err)
{
    SONO_TRY(configure_again(&s->first, err));
    for (const sono_generation *g = s->graph->generation; g; g = g->older)
        if (!sono_instance_is_first(g->instances[s->index]))
            SONO_TRY(configure_again(g->instances[s->index], err));
    return SONO_OK;
}

static sono_status start_below(sono_node **pulled, sono_node *s, sono_error *err)
{
    SONO_TRY(sono_plan_below(pulled, s, err));
    SONO_TRY(sono_output_port_reopen(&s->output_port, err));
    SONO_TRY(sono_output_port_fill(&s->output_port, err));
    return sono_graph_start_stages(s->graph, err);
}

static sono_status settle(sono_node *s, sono_error *err)
{
    sono_graph *graph = s->graph;
    sono_node *pulled;
    SONO_TRY(settle_format(s, err));
    s->plan.defers_output = false;
    if (sono_generations_extend(graph, start_below(&pulled, s, err), err) != SONO_OK) {
        SONO_EACH_NEW_NODE (below, graph)
            sono_node_postpone(below);
        /* The fault is another stage's, whose name the error has already. */
        sono_graph_fail(graph, err);
        return err->status;
    }
    SONO_EACH_CONFIGURED (named, graph)
        if (named->run.awaits_preview)
            sono_preview_demand(named, true);
    sono_graph_start_threads(graph);
    if (pulled)
        sono_edge_cut(&atomic_exchange(&graph->pulled, pulled)->edge);
    return SONO_OK;
}

sono_status sono_stage_settle_output(sono_stage *stage, sono_error *err)
{
    sono_graph *graph = stage->node->graph;
    pthread_mutex_lock(&graph->revision_lock);
    pthread_mutex_lock(&graph->plan_lock);
    sono_status status = settle(stage->node, err);
    pthread_mutex_unlock(&graph->plan_lock);
    pthread_mutex_unlock(&graph->revision_lock);
    return status;
}
