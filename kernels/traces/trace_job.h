/* What kernels/traces/traces.c hands to each unit. */
#ifndef SONO_KERNELS_TRACES_TRACE_JOB_H
#define SONO_KERNELS_TRACES_TRACE_JOB_H

#include "kernels/traces/traces.h"

SONO_BEGIN_C

/* Units count in real numbers, of which a complex sample or tap is two. */
typedef struct {
    sono_trace_problem problem; /* its tables are the host's; those below are in the unit's space */
    const float *weights;       /* followed by zeros, up to a multiple of 4 */
    size_t n_weights;
    const uint32_t *curve_of;
    size_t length; /* of a trace */

    float *out;
    const void *in;
    size_t first_trace, n_traces; /* at least one */
} sono_trace_job;

void sono_traces_portable(const sono_trace_job *job, sono_threads *threads);
void sono_traces_avx2(const sono_trace_job *job, sono_threads *threads);
void sono_traces_avx512(const sono_trace_job *job, sono_threads *threads);
sono_status sono_traces_cuda(const sono_trace_job *job, sono_stream stream, sono_error *err);

SONO_END_C

#endif
