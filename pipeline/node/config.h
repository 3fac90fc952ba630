/* What the config says of a node: its keys, and how it is linked to the others. */
#ifndef SONO_PIPELINE_NODE_CONFIG_H
#define SONO_PIPELINE_NODE_CONFIG_H

#include "pipeline/node/instance.h"

enum {
    SONO_MAX_STAGES = 256, /* in a config */
    SONO_MAX_NAME = 128,
    SONO_SET_WORDS = SONO_MAX_STAGES / 64,
};

typedef struct {
    const cJSON *json;     /* NULL for a node that the engine added */
    sono_node *configured; /* whose options it has: itself, the one it copies, or none */
    bool has_queue;
    size_t batch_frames; /* of a source; 0 leaves it to the planner */

    sono_node *named_input; /* as the `input` key has it, which may be a sink */
    sono_node *fed_by;      /* whose output format is its input's, wherever the frames come from */
    sono_node *source;
    size_t order;                   /* steps from the source, by the longest way */
    uint64_t above[SONO_SET_WORDS]; /* bits: itself, and the configured nodes that lead to it */

    /* Each input of a join but the first ends at a port: a sink with a queue and no thread. */
    sono_node *ports[SONO_MAX_INPUTS - 1], *port_of;
    size_t n_ports;
    bool joins_by_time; /* its inputs come from different sources */
    bool is_unnamed;    /* a port that the join asked for, and its config does not list */

    /* Each output port but the stage's own is a node, which owns its json. They form a list. */
    sono_node *output_of, *next_output;
    size_t output; /* the number of the port that this node is */
} sono_node_config;

#endif
