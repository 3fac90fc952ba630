/* Stages that the planner fused, run one by one on the input that they had. */
#ifndef SONO_ANALYSIS_VERIFY_APART_H
#define SONO_ANALYSIS_VERIFY_APART_H

#include "pipeline/inspect.h"

/* `last` is the one whose output they gave, and `pixel` a bright place in it: where the images of
 * single transmits would be too large, they are made for a window round it. out->stages are a
 * source and then these stages. Destroy it after a failure too. */
sono_status sono_inspect_apart(sono_inspection *out, const sono_inspected *last, size_t pixel,
                               const sono_graph_options *options, sono_error *err);

#endif
