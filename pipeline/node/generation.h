/* Live changes. A generation is the whole graph under one set of options, and never changes. Each
 * buffer names the generation that its source gave it, so a change falls between two frames on
 * every edge, and nothing waits for it.
 *
 * The first generation lists each node's first instance. In a later one, each node whose options or
 * input differ has a new instance. */
#ifndef SONO_PIPELINE_NODE_GENERATION_H
#define SONO_PIPELINE_NODE_GENERATION_H

#include <stdatomic.h>

#include "pipeline/node/instance.h"

/* The changes of a run form one list, which only grows. */
typedef struct sono_logged_change {
    sono_change change; /* its source sets the sequence */
    const sono_node *source;
    struct sono_logged_change *next;
} sono_logged_change;

typedef struct sono_generation {
    atomic_size_t n_buffers;
    uint64_t number;
    uint64_t last_visible;                 /* the newest, up to this one, that altered frames */
    const sono_logged_change *last_change; /* that it includes */
    struct sono_generation *older;
    sono_instance *instances[]; /* in the graph's order */
} sono_generation;

#endif
