/* Operations on channel data, trace by trace. Any dtype goes in; float32 comes out, or complex64 if
 * the input is complex. With x[j] the input's trace j, output trace j is
 *
 *   GAIN    weights[curve_of[j % n_traces]][n] * x[j][n]
 *   FILTER  the sum over k of weights[k] * x[j][n + k - n_weights / 2]
 *   PAIR    x[i][n] + x[i + twin_traces][n], where i = j + j / twin_traces * twin_traces
 *
 * Outside its record a trace is held at its end values, or rests at its offset. Traces are counted
 * from the start of a batch. */
#ifndef SONO_KERNELS_TRACES_TRACES_H
#define SONO_KERNELS_TRACES_TRACES_H

#include "base/dtype.h"
#include "base/target.h"

SONO_BEGIN_C

typedef enum { SONO_TRACES_GAIN, SONO_TRACES_FILTER, SONO_TRACES_PAIR } sono_trace_operation;

typedef struct {
    sono_trace_operation operation;
    sono_dtype dtype;
    size_t n_traces, n_samples; /* of an output frame */

    /* GAIN: real, [curve][sample]. FILTER: an odd number of taps, complex if the samples are. */
    double *weights;
    size_t n_weights;
    uint32_t *curve_of; /* GAIN: [n_traces] */
    size_t twin_traces; /* PAIR: it divides n_traces */

    bool rests_at_offset; /* FILTER: outside the record; see sono_trace_offset */
    bool removes_offset;  /* GAIN: sono_trace_offset is taken off first */
    size_t most_traces;   /* in one call, if that is known; it sizes a long filter's work space */
} sono_trace_problem;

/* Frees its tables. */
void sono_trace_problem_destroy(sono_trace_problem *p);

/* Real numbers in a sample. */
SONO_INLINE size_t sono_trace_parts(const sono_trace_problem *p)
{
    return sono_dtype_is_complex(p->dtype) ? 2 : 1;
}

/* The first input trace that an output trace is made of. */
SONO_INLINE size_t sono_trace_source(const sono_trace_problem *p, size_t trace)
{
    return p->operation == SONO_TRACES_PAIR ? trace + trace / p->twin_traces * p->twin_traces
                                            : trace;
}

/* The baseline of an input trace. For RF it is the mean, which is the ADC's offset, and for IQ it
 * is 0. */
double sono_trace_offset(const void *in, const sono_trace_problem *p, size_t trace);

/* The float64 reference: value `index` of the output. */
void sono_traces_ref(double out[2], const void *in, const sono_trace_problem *p, size_t index);

typedef struct sono_trace_kernel sono_trace_kernel;

/* What create takes in the target's space. */
size_t sono_trace_kernel_bytes(const sono_trace_problem *p, const sono_target *target);

/* Refuses a problem that needs a library which is missing. */
sono_status sono_trace_kernel_check(const sono_trace_problem *p, const sono_target *target,
                                    sono_error *err);

/* p and the target must outlive the kernel. Destroy *out after a failure too. */
sono_status sono_trace_kernel_create(sono_trace_kernel **out, const sono_trace_problem *p,
                                     const sono_target *target, sono_error *err);
void sono_trace_kernel_destroy(sono_trace_kernel **kernel);

/* Makes n_traces of the output from first_trace on. `out` and `in` point at the start of the batch,
 * in the target's space. On a GPU the work is queued on the stream, and calls on different streams
 * may overlap. One thread calls at a time. Allocates nothing. */
sono_status sono_trace_kernel_run(const sono_trace_kernel *kernel, float *out, const void *in,
                                  size_t first_trace, size_t n_traces, sono_stream stream,
                                  sono_error *err);

SONO_END_C

#endif
