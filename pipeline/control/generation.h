/* Live changes. A generation is the whole graph under one set of options, and never changes. Each
 * buffer names the generation that its source gave it, so a change falls between two frames on
 * every edge, and nothing waits for it.
 *
 * The first generation lists the stages themselves. In a later one, each stage whose options or
 * input differ has an instance: a sono_stage with formats and a state of its own, but no thread or
 * queue. */
#ifndef SONO_PIPELINE_CONTROL_GENERATION_H
#define SONO_PIPELINE_CONTROL_GENERATION_H

#include <stdatomic.h>

#include "pipeline/stage.h"

/* The changes of a run form one list, which only grows. */
typedef struct sono_logged_change {
    sono_change change;     /* its source sets the sequence */
    const cJSON *unspelled; /* the request's value, until that has been made text */
    const sono_stage *source;
    struct sono_logged_change *next;
} sono_logged_change;

typedef struct sono_generation {
    atomic_size_t n_buffers;
    uint64_t number;
    uint64_t last_visible;                 /* the newest, up to this one, that altered frames */
    const sono_logged_change *last_change; /* that it includes */
    struct sono_generation *older;
    sono_stage *stages[]; /* in the graph's order */
} sono_generation;

#endif
