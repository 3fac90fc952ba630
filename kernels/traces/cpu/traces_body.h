/* The CPU's operations on traces, built once for each level. The file that includes it defines RUN,
 * the name to export, and LANES, the floats in a vector. Lengths count real numbers. */
#include "kernels/traces/trace_job.h"

#include <math.h>
#include <string.h>

enum {
    STRIP_VECTORS = 8, /* sums in flight, enough to hide a multiply-add's latency */
    STRIP = STRIP_VECTORS * LANES,
    SPAN = 1024,         /* made at a time; a multiple of STRIP */
    CHUNK = 256,         /* of the taps, applied to one row */
    ITEM_WORK = 1 << 16, /* outputs that are worth handing to a thread */
};

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

/* Runs the statement with `type` the input's, and `wide` one that holds the sum of two exactly. */
#define FOR_DTYPE(dtype, statement)                                                                \
    switch (sono_dtype_real(dtype)) {                                                              \
        CASE(SONO_I16, int16_t, int32_t, statement)                                                \
        CASE(SONO_I32, int32_t, double, statement)                                                 \
        CASE(SONO_F32, float, float, statement)                                                    \
    default: CASE(SONO_F64, double, double, statement)                                             \
    }
// NOLINTBEGIN(bugprone-macro-parentheses): types and a statement
#define CASE(name, narrow_type, wide_type, statement)                                              \
    case name: {                                                                                   \
        typedef narrow_type type;                                                                  \
        typedef wide_type wide __attribute__((unused));                                            \
        statement;                                                                                 \
        break;                                                                                     \
    }
// NOLINTEND(bugprone-macro-parentheses)

static void amplify_real(float *restrict out, const void *restrict in, sono_dtype dtype,
                         float offset, const float *restrict gains, size_t n)
{
    FOR_DTYPE(dtype, for (size_t i = 0; i < n; i++) out[i] =
                         ((float)((const type *)in)[i] - offset) * gains[i])
}

static void amplify_complex(float *restrict out, const void *restrict in, sono_dtype dtype,
                            const float *restrict gains, size_t n)
{
    FOR_DTYPE(dtype, for (size_t i = 0; i < n / 2; i++) for (size_t j = 2 * i; j < 2 * i + 2; j++)
                         out[j] = (float)((const type *)in)[j] * gains[i])
}

static void add_twins(float *restrict out, const void *in, const void *twin, sono_dtype dtype,
                      size_t n)
{
    FOR_DTYPE(dtype, for (size_t i = 0; i < n; i++) out[i] =
                         (float)((wide)((const type *)in)[i] + ((const type *)twin)[i]))
}

/* What a trace is before its record and after it: a complex sample, or a real one twice. */
typedef struct {
    float head[2], tail[2];
} trace_ends;

/* sono_trace_offset, in sums that the compiler may keep in vectors. */
static float find_offset(const void *trace, const sono_trace_job *job)
{
    double sums[STRIP] = {0}, sum = 0;
    if (sono_dtype_is_complex(job->problem.dtype))
        return 0;
    for (size_t first = 0; first < job->length; first += STRIP) {
        size_t n = SONO_MIN(job->length - first, (size_t)STRIP);
        FOR_DTYPE(job->problem.dtype,
                  for (size_t i = 0; i < n; i++) sums[i] += ((const type *)trace)[first + i])
    }
    for (size_t i = 0; i < STRIP; i++)
        sum += sums[i];
    return (float)(sum / (double)job->length);
}

static trace_ends find_ends(const void *trace, const sono_trace_job *job)
{
    sono_dtype dtype = job->problem.dtype;
    size_t odd = sono_dtype_is_complex(dtype), last = job->length - 1 - odd;
    if (job->problem.rests_at_offset) {
        float offset = find_offset(trace, job);
        return (trace_ends){{offset, offset}, {offset, offset}};
    }
    return (trace_ends){
        {(float)sono_dtype_load(trace, dtype, 0), (float)sono_dtype_load(trace, dtype, odd)},
        {(float)sono_dtype_load(trace, dtype, last),
         (float)sono_dtype_load(trace, dtype, last + odd)}};
}

/* row[i] = number first + i of the trace. */
static void stage_row(float *restrict row, const void *restrict trace, const sono_trace_job *job,
                      trace_ends ends, ptrdiff_t first, ptrdiff_t n)
{
    sono_dtype dtype = job->problem.dtype;
    ptrdiff_t length = (ptrdiff_t)job->length;
    ptrdiff_t begin = SONO_MIN(SONO_MAX(-first, 0), n);
    ptrdiff_t end = SONO_MIN(SONO_MAX(length - first, begin), n);
    for (ptrdiff_t i = 0; i < begin; i++)
        row[i] = ends.head[i & 1];
    FOR_DTYPE(dtype, for (ptrdiff_t i = begin; i < end; i++) row[i] =
                         (float)((const type *)trace)[first + i])
    for (ptrdiff_t i = end; i < n; i++)
        row[i] = ends.tail[i & 1];
}

/* sums[i] += taps[k] * row[i + k] for every stride-th k below n_taps, in whole strips. */
static void add_products(float *sums, const float *row, const float *taps, size_t stride,
                         size_t n_taps, size_t n)
{
    for (size_t i = 0; i < n; i += STRIP) {
        floats strip[STRIP_VECTORS] = {0};
        for (size_t k = 0; k < n_taps; k += stride)
            for (size_t v = 0; v < STRIP_VECTORS; v++)
                strip[v] += taps[k] * ((const floats *)(row + i + k))[v];
        for (size_t v = 0; v < STRIP_VECTORS; v++)
            ((floats *)(sums + i))[v] += strip[v];
    }
}

/* A complex filter is two real ones: the taps' real parts on x, and their imaginary parts on j x.
 */
static void filter_span(float *out, const void *trace, const sono_trace_job *job, size_t first,
                        size_t n)
{
    _Alignas(64) float row[SPAN + CHUNK], sums[SPAN];
    size_t parts = sono_trace_parts(&job->problem), n_whole = sono_round_up(n, STRIP);
    ptrdiff_t start = (ptrdiff_t)first - (ptrdiff_t)(job->problem.n_weights / 2 * parts);
    bool meets_an_end = start < 0 || first + n + job->n_weights / 2 > job->length;
    trace_ends ends = meets_an_end ? find_ends(trace, job) : (trace_ends){0};
    memset(sums, 0, n_whole * sizeof *sums);
    for (size_t k = 0; k < job->n_weights; k += CHUNK) {
        size_t n_taps = SONO_MIN(job->n_weights - k, (size_t)CHUNK), n_row = n_whole + n_taps;
        stage_row(row, trace, job, ends, start + (ptrdiff_t)k, (ptrdiff_t)n_row);
        add_products(sums, row, job->weights + k, parts, n_taps, n_whole);
        if (parts == 1)
            continue;
        for (size_t i = 0; i < n_row / 2; i++) {
            float real = row[2 * i];
            row[2 * i] = -row[2 * i + 1];
            row[2 * i + 1] = real;
        }
        add_products(sums, row, job->weights + k + 1, parts, n_taps, n_whole);
    }
    memcpy(out, sums, n * sizeof *out);
}

/* *offset carries the offset that a gain removes from one span of a trace to the next, and is NAN
 * until it is known. */
static void make_span(const sono_trace_job *job, size_t trace, size_t first, float *offset)
{
    const sono_trace_problem *p = &job->problem;
    size_t n = SONO_MIN(job->length - first, (size_t)SPAN), parts = sono_trace_parts(p);
    size_t number_bytes = sono_dtype_bytes(p->dtype) / parts;
    size_t trace_bytes = job->length * number_bytes;
    const char *source = (const char *)job->in + sono_trace_source(p, trace) * trace_bytes;
    const char *in = source + first * number_bytes;
    float *out = job->out + trace * job->length + first;
    if (p->operation == SONO_TRACES_FILTER) {
        filter_span(out, source, job, first, n);
    } else if (p->operation == SONO_TRACES_PAIR) {
        add_twins(out, in, in + p->twin_traces * trace_bytes, p->dtype, n);
    } else {
        const float *gains = job->weights + job->curve_of[trace % p->n_traces] * p->n_samples;
        if (first == 0 || isnan(*offset))
            *offset = p->removes_offset ? find_offset(source, job) : 0;
        if (parts == 2)
            amplify_complex(out, in, p->dtype, gains + first / 2, n);
        else
            amplify_real(out, in, p->dtype, *offset, gains + first, n);
    }
}

static size_t spans_per_item(const sono_trace_job *job)
{
    return ITEM_WORK / SONO_MIN(job->length, (size_t)SPAN);
}

static void make_item(void *context, size_t item, size_t worker)
{
    const sono_trace_job *job = context;
    size_t per_trace = sono_ceil_div(job->length, SPAN), per_item = spans_per_item(job);
    size_t end = SONO_MIN((item + 1) * per_item, job->n_traces * per_trace);
    float offset = NAN;
    (void)worker;
    for (size_t span = item * per_item; span < end; span++)
        make_span(job, job->first_trace + span / per_trace, span % per_trace * SPAN, &offset);
}

void RUN(const sono_trace_job *job, sono_threads *threads)
{
    size_t n_spans = job->n_traces * sono_ceil_div(job->length, SPAN);
    sono_threads_for(threads, sono_ceil_div(n_spans, spans_per_item(job)), make_item, (void *)job);
}
