/* A long filter in float64, a trace at a time: tap by tap, verify would take minutes. Each trace is
 * written out with what lies before and after it, and is then correlated with the taps by FFT. */
#include "kernels/traces/long_filter.h"

#include <stdlib.h>

#include "kernels/traces/ref/values.h"

typedef struct {
    double (*values)[2];
    const size_t *indices;
    size_t n_values;
    const void *in;
    const sono_trace_problem *problem;
    size_t margin, length;
    double complex *response; /* [length], and then a row for each thread */
} job;

/* A tap that is further out than the trace is long always meets the same value as the one there. */
static void fill_response(const job *j)
{
    const sono_trace_problem *p = j->problem;
    size_t half = p->n_weights / 2;
    for (size_t k = 0; k < p->n_weights; k++) {
        size_t at = k + j->margin < half ? 0 : SONO_MIN(k + j->margin - half, 2 * j->margin);
        j->response[(j->length - at) % j->length] += sono_trace_tap(p, k) / (double)j->length;
    }
    sono_fft_ref((double *)j->response, j->length, SONO_FFT_FORWARD);
}

/* Of the values that are asked for, how many come before this index. */
static size_t count_before(const job *j, size_t index)
{
    size_t low = 0, high = j->n_values;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((j->indices ? j->indices[middle] : middle) < index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void answer_trace(void *context, size_t trace, size_t worker)
{
    const job *j = context;
    const sono_trace_problem *p = j->problem;
    size_t start = trace * p->n_samples;
    size_t first = count_before(j, start), end = count_before(j, start + p->n_samples);
    double complex *row = j->response + (1 + worker) * j->length;
    if (first == end)
        return;
    double offset = sono_trace_offset(j->in, p, trace);
    for (size_t i = 0; i < j->length; i++) {
        size_t n = i < j->margin ? 0 : SONO_MIN(i - j->margin, p->n_samples - 1);
        row[i] = p->rests_at_offset && n + j->margin != i ? offset
                                                          : sono_trace_sample(j->in, p, trace, n);
    }
    sono_fft_ref((double *)row, j->length, SONO_FFT_FORWARD);
    for (size_t i = 0; i < j->length; i++)
        row[i] *= j->response[i];
    sono_fft_ref((double *)row, j->length, SONO_FFT_INVERSE);
    for (size_t i = first; i < end; i++) {
        double complex value = row[(j->indices ? j->indices[i] : i) - start];
        j->values[i][0] = creal(value);
        j->values[i][1] = sono_dtype_is_complex(p->dtype) ? cimag(value) : 0;
    }
}

sono_status sono_long_filter_ref(double (*values)[2], const size_t *indices, size_t n_values,
                                 const void *in, const sono_trace_problem *p, sono_threads *threads,
                                 sono_error *err)
{
    size_t margin = SONO_MIN(p->n_weights / 2, p->n_samples);
    size_t length = sono_fft_ref_length(p->n_samples + 2 * margin);
    double complex *rows = calloc((1 + sono_threads_count(threads)) * length, sizeof *rows);
    job j = {values, indices, n_values, in, p, margin, length, rows};
    if (!rows)
        return sono_fail_memory(err);
    fill_response(&j);
    sono_threads_for(threads, p->n_traces, answer_trace, &j);
    free(rows);
    return SONO_OK;
}
