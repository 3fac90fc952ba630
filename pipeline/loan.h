/* Work in the caller's own GPU memory, which saves a copy at each end of the graph. */
#ifndef SONO_PIPELINE_LOAN_H
#define SONO_PIPELINE_LOAN_H

#include "pipeline/engine.h"

/* The caller is about to push all of `frames`, as sono_graph_split gave them, and to pull all that
 * they give. If the plan and the arrays allow it, the stages read the frames where they lie, and a
 * pull may give frames that are already in their place in `out`. */
sono_status sono_loan_begin(sono_graph *graph, const sono_array *out, const sono_array *frames,
                            sono_error *err);

/* Waits until the GPU is done with both arrays. It must follow a sono_loan_begin that succeeded,
 * and it passes on the status of what came between. */
sono_status sono_loan_end(sono_graph *graph, sono_status status, sono_error *err);

#endif
