/* A graph whose stages are configured, and never planned or run. Its formats can then be asked for,
 * and its stages' states lent to a caller that knows their types. */
#ifndef SONO_PIPELINE_CONFIGURED_H
#define SONO_PIPELINE_CONFIGURED_H

#include "pipeline/engine.h"

/* In place of sono_graph_plan, for a chain in which each stage takes the one before it. */
sono_status sono_graph_configure(sono_graph *graph, sono_error *err);

/* NULL if there is no such stage. */
void *sono_graph_state(const sono_graph *graph, const char *stage_name);

#endif
