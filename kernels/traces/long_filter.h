/* SONO_TRACES_FILTER by FFT, for filters that are too long to apply tap by tap. A row is one
 * complex trace, or two real traces of one frame as its real and imaginary parts. With z a row and
 * b what it is taken to be before the record,
 *
 *   out[n] = (z - b, zero outside the record, filtered)[n] + (z[last] - b) * tail[n] + b * sum
 *
 * `sum` is that of all the taps. tail[n] is that of the taps which reach past the record's end, if
 * the ends are held, and otherwise 0. So an ADC's offset costs no precision, and nothing wraps. */
#ifndef SONO_KERNELS_TRACES_LONG_FILTER_H
#define SONO_KERNELS_TRACES_LONG_FILTER_H

#include "kernels/fft/fft.h"
#include "kernels/traces/trace_job.h"

SONO_BEGIN_C

typedef struct sono_long_filter sono_long_filter;

bool sono_filter_is_long(const sono_trace_problem *p);
size_t sono_long_filter_bytes(const sono_trace_problem *p, const sono_target *target);

/* Destroy *out after a failure too. */
sono_status sono_long_filter_create(sono_long_filter **out, const sono_trace_problem *p,
                                    const sono_target *target, sono_error *err);
void sono_long_filter_destroy(sono_long_filter **filter);

/* Only one thread may call it at a time. On a GPU each call waits for the previous one, because it
 * reuses that call's rows. */
sono_status sono_long_filter_run(const sono_long_filter *filter, const sono_trace_job *job,
                                 sono_stream stream, sono_error *err);

/* sono_traces_ref for many values of one frame at once. `indices` rise; NULL stands for 0, 1, ...
 */
sono_status sono_long_filter_ref(double (*values)[2], const size_t *indices, size_t n_values,
                                 const void *in, const sono_trace_problem *p, sono_threads *threads,
                                 sono_error *err);

/* ---- What the CPU and the GPU share ---- */

typedef struct {
    float re, im;
} sono_c64;

/* Arrays are in the target's space. */
typedef struct {
    sono_trace_job traces;
    size_t length;            /* of a row */
    const sono_c64 *response; /* [length], divided by the length */
    const sono_c64 *tail;     /* [n_samples] */
    sono_c64 sum;
} sono_long_job;

SONO_INLINE sono_c64 sono_c64_product(sono_c64 a, sono_c64 b)
{
    sono_c64 product = {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    return product;
}

SONO_INLINE size_t sono_long_rows_per_frame(const sono_trace_problem *p)
{
    return sono_ceil_div(p->n_traces * sono_trace_parts(p), 2);
}

SONO_INLINE size_t sono_long_row_of(const sono_trace_problem *p, size_t trace)
{
    return trace / p->n_traces * sono_long_rows_per_frame(p) +
           trace % p->n_traces * sono_trace_parts(p) / 2;
}

/* Where a row's real (0) or imaginary (1) part starts in the input and the output, in real numbers.
 * SIZE_MAX if the job has no such trace. Its samples are sono_trace_parts apart. */
SONO_INLINE size_t sono_long_part_start(const sono_trace_job *job, size_t row, size_t part)
{
    const sono_trace_problem *p = &job->problem;
    const size_t per_frame = sono_long_rows_per_frame(p), parts = sono_trace_parts(p);
    const size_t in_frame = (2 * (row % per_frame) + part) / parts;
    const size_t trace = row / per_frame * p->n_traces + in_frame;
    return in_frame < p->n_traces && trace - job->first_trace < job->n_traces
               ? trace * job->length + part % parts
               : SIZE_MAX;
}

/* `before` is b, and `step` is z[last] - b. */
SONO_INLINE sono_c64 sono_long_finish(const sono_long_job *job, sono_c64 filtered, sono_c64 before,
                                      sono_c64 step, size_t n)
{
    const sono_c64 late = sono_c64_product(step, job->tail[n]);
    const sono_c64 level = sono_c64_product(before, job->sum);
    sono_c64 out = {filtered.re + late.re + level.re, filtered.im + late.im + level.im};
    return out;
}

/* Filters n_rows rows from first_row on. `scratch` holds two sets of most_rows rows, and then two
 * values for each row. */
sono_status sono_long_rows_cuda(const sono_long_job *job, const sono_fft *fft, sono_c64 *scratch,
                                size_t most_rows, size_t first_row, size_t n_rows,
                                sono_stream stream, sono_error *err);

SONO_END_C

#endif
