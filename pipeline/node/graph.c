/* Stopping a graph, which any of its threads may do. */
#include "pipeline/node/graph.h"

void sono_graph_stop(sono_graph *graph)
{
    pthread_mutex_lock(&graph->lock);
    graph->stopping = true;
    pthread_cond_broadcast(&graph->changed);
    pthread_mutex_unlock(&graph->lock);
    if (!graph->takes_requests)
        return;
    SONO_EACH_CONFIGURED (s, graph)
        if (s->type->stop_receiving)
            s->type->stop_receiving(s->first.state);
}

void sono_graph_fail(sono_graph *graph, const sono_error *err)
{
    pthread_mutex_lock(&graph->lock);
    if (graph->error.status == SONO_OK)
        graph->error = *err;
    pthread_mutex_unlock(&graph->lock);
    sono_graph_stop(graph);
}

void sono_node_announce(const sono_node *s, const char *step)
{
    if (s->graph->options.announce)
        s->graph->options.announce(step, s->name);
}
