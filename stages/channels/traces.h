/* What the stages that run a kernel of kernels/traces/traces.h share. */
#ifndef SONO_STAGES_CHANNELS_TRACES_H
#define SONO_STAGES_CHANNELS_TRACES_H

#include "kernels/traces/traces.h"
#include "pipeline/stage.h"

/* The first member of such a stage's state. */
typedef struct {
    sono_trace_problem problem;
    sono_trace_kernel *kernel;
    sono_acquisition *acquisition; /* of the output, if it is not the input's */
} sono_trace_stage;

/* Begins a configure: refuses anything but RF and IQ, and sets the problem's dtype and shape and
 * the output's dtype. */
sono_status sono_trace_stage_configure(sono_stage *stage, sono_trace_stage *state,
                                       const sono_format *in, sono_format *out, sono_error *err);

sono_status sono_trace_stage_prepare(sono_stage *stage, void *state, sono_error *err);
sono_status sono_trace_stage_start(sono_stage *stage, void *state, sono_error *err);
sono_status sono_trace_stage_process(sono_stage *stage, void *state, sono_work *work,
                                     sono_error *err);
sono_status sono_trace_stage_reference(sono_stage *stage, const void *state, sono_query *query,
                                       sono_error *err);
void sono_trace_stage_release(void *state);

/* For its class. */
#define SONO_TRACE_STAGE                                                                           \
    .placement = SONO_ON_TARGET, .prepare = sono_trace_stage_prepare,                              \
    .start = sono_trace_stage_start, .process = sono_trace_stage_process,                          \
    .reference = sono_trace_stage_reference, .release = sono_trace_stage_release

#endif
