/* A node is one stage of a graph, with a part for each phase of the graph's life. */
#ifndef SONO_PIPELINE_NODE_NODE_H
#define SONO_PIPELINE_NODE_NODE_H

#include "pipeline/node/config.h"
#include "pipeline/node/plan.h"
#include "pipeline/node/run.h"

struct sono_node {
    struct sono_graph *graph;
    const sono_stage_class *type;
    char name[SONO_MAX_NAME + 32];
    size_t index;

    sono_node_config config;
    sono_node_plan plan;
    sono_node_run run;
    sono_source_run source_run;
    sono_instance first;

    /* The planner sizes and connects these two, and buffers then pass through them. */
    sono_edge edge;
    sono_output_port output_port;
};

#endif
