#include "kernels/traces/long_filter.h"

#include <complex.h>
#include <stdlib.h>
#include <string.h>

#include "base/own_memory.h"
#include "kernels/traces/ref/values.h"

enum {
    MOST_DIRECT_WEIGHTS = 512, /* real numbers; about where the FFT becomes the quicker */
    GPU_ROWS_BYTES = 1 << 24,  /* of one set of rows, so that two stay in a large device's cache */
};

struct sono_long_filter {
    const sono_target *target;
    sono_long_job job;
    size_t n_rows; /* in work at once: one for each thread of a CPU */
    sono_fft *fft;
    sono_c64 *tables, *scratch;
    void *device_tables;
    sono_event done; /* on a GPU: the latest call's work */
};

bool sono_filter_is_long(const sono_trace_problem *p)
{
    return p->operation == SONO_TRACES_FILTER &&
           p->n_weights * sono_trace_parts(p) > MOST_DIRECT_WEIGHTS;
}

/* Taps further out than this meet no sample of the record. */
static size_t reach(const sono_trace_problem *p)
{
    return SONO_MIN(p->n_weights / 2, p->n_samples - 1);
}

static size_t row_length(const sono_trace_problem *p)
{
    return sono_fft_length(p->n_samples + reach(p));
}

/* A GPU's plan always transforms all its rows, so the largest call is cut into equal shares. */
static size_t count_rows(const sono_trace_problem *p, const sono_target *target)
{
    if (!sono_target_is_gpu(target))
        return sono_threads_count(target->threads);
    size_t n = sono_long_row_of(p, (p->most_traces ? p->most_traces : p->n_traces) - 1) + 1;
    return sono_ceil_div(n, sono_ceil_div(n * row_length(p) * sizeof(sono_c64), GPU_ROWS_BYTES));
}

static size_t tables_bytes(const sono_trace_problem *p)
{
    return (row_length(p) + p->n_samples) * sizeof(sono_c64);
}

static size_t scratch_bytes(const sono_trace_problem *p, const sono_target *target)
{
    return count_rows(p, target) * 2 * (row_length(p) + 1) * sizeof(sono_c64);
}

size_t sono_long_filter_bytes(const sono_trace_problem *p, const sono_target *target)
{
    return tables_bytes(p) + scratch_bytes(p, target) +
           sono_fft_bytes(row_length(p), count_rows(p, target), target);
}

static sono_c64 rounded(double complex z) { return (sono_c64){(float)creal(z), (float)cimag(z)}; }

/* In float64. The length is a power of two times a small odd number, and the taps are dealt into
 * that many combs, each of which sono_fft_ref can take. */
static sono_status fill_response(sono_c64 *out, const sono_trace_problem *p, sono_error *err)
{
    size_t length = row_length(p), comb = length & -length, n_combs = length / comb;
    size_t half = p->n_weights / 2;
    double complex *combs = calloc(length, sizeof *combs);
    if (!combs)
        return sono_fail_memory(err);
    for (size_t k = half - reach(p); k <= half + reach(p); k++) {
        size_t lag = (length + half - k) % length;
        combs[lag % n_combs * comb + lag / n_combs] += sono_trace_tap(p, k);
    }
    for (size_t c = 0; c < n_combs; c++)
        sono_fft_ref((double *)(combs + c * comb), comb, SONO_FFT_FORWARD);
    for (size_t bin = 0; bin < length; bin++) {
        double complex sum = 0, turn = cexp(-2 * SONO_PI * I * (double)bin / (double)length);
        for (size_t c = n_combs; c--;)
            sum = sum * turn + combs[c * comb + bin % comb];
        out[bin] = rounded(sum / (double)length);
    }
    free(combs);
    return SONO_OK;
}

/* Returns the sum of all the taps. */
static sono_c64 fill_tail(sono_c64 *tail, const sono_trace_problem *p)
{
    double complex sum = 0;
    size_t k = p->n_weights;
    for (size_t n = 0; n < p->n_samples && !p->rests_at_offset; n++) {
        for (; k > p->n_samples + p->n_weights / 2 - n; k--)
            sum += sono_trace_tap(p, k - 1);
        tail[n] = rounded(sum);
    }
    while (k)
        sum += sono_trace_tap(p, --k);
    return rounded(sum);
}

sono_status sono_long_filter_create(sono_long_filter **out, const sono_trace_problem *p,
                                    const sono_target *target, sono_error *err)
{
    sono_long_filter *f = *out = calloc(1, sizeof *f);
    if (!f)
        return sono_fail_memory(err);
    size_t length = row_length(p);
    f->target = target;
    f->n_rows = count_rows(p, target);
    if (!(f->tables = calloc(1, tables_bytes(p))))
        return sono_fail_memory(err);
    SONO_TRY(fill_response(f->tables, p, err));
    f->job = (sono_long_job){.length = length, .sum = fill_tail(f->tables + length, p)};
    if (sono_target_is_gpu(target)) {
        SONO_TRY(sono_gpu_duplicate(&f->device_tables, f->tables, tables_bytes(p), err));
        SONO_TRY(sono_event_create(&f->done, 0, err));
    }
    f->job.response = f->device_tables ? f->device_tables : f->tables;
    f->job.tail = f->job.response + length;
    SONO_TRY(sono_own_memory_create((void **)&f->scratch, sono_target_space(target),
                                    scratch_bytes(p, target), err));
    return sono_fft_create(&f->fft, length, f->n_rows, target, err);
}

void sono_long_filter_destroy(sono_long_filter **filter)
{
    sono_long_filter *f = *filter;
    if (!f)
        return;
    sono_fft_destroy(&f->fft);
    sono_event_destroy(f->done);
    sono_memory_destroy(f->scratch, sono_target_space(f->target));
    sono_memory_destroy(f->device_tables, SONO_DEVICE);
    free(f->tables);
    free(f);
    *filter = NULL;
}

typedef struct {
    const sono_long_filter *filter;
    sono_long_job job;
    size_t first_row;
} cpu_call;

/* Fills one part of a row, which is every second float, and returns that part of b. */
static float load_part(float *row, const sono_trace_job *job, size_t start)
{
    const sono_trace_problem *p = &job->problem;
    size_t parts = sono_trace_parts(p);
    double before = !p->rests_at_offset ? sono_dtype_load(job->in, p->dtype, start)
                                        : sono_trace_offset(job->in, p, start / job->length);
    for (size_t n = 0; n < p->n_samples; n++)
        row[2 * n] = (float)(sono_dtype_load(job->in, p->dtype, start + n * parts) - before);
    return (float)before;
}

static void filter_row(void *context, size_t item, size_t worker)
{
    const cpu_call *call = context;
    const sono_long_job *job = &call->job;
    size_t n_samples = job->traces.problem.n_samples, starts[2];
    size_t parts = sono_trace_parts(&job->traces.problem);
    sono_c64 *row = call->filter->scratch + 2 * worker * job->length, *bins = row + job->length;
    float before[2] = {0, 0};
    memset(row, 0, job->length * sizeof *row);
    for (size_t part = 0; part < 2; part++) {
        starts[part] = sono_long_part_start(&job->traces, call->first_row + item, part);
        if (starts[part] != SIZE_MAX)
            before[part] = load_part((float *)row + part, &job->traces, starts[part]);
    }
    sono_c64 step = row[n_samples - 1];
    sono_fft_row(call->filter->fft, (float *)bins, (float *)row, SONO_FFT_FORWARD);
    for (size_t bin = 0; bin < job->length; bin++)
        bins[bin] = sono_c64_product(bins[bin], job->response[bin]);
    sono_fft_row(call->filter->fft, (float *)row, (float *)bins, SONO_FFT_INVERSE);
    for (size_t n = 0; n < n_samples; n++)
        row[n] = sono_long_finish(job, row[n], (sono_c64){before[0], before[1]}, step, n);
    for (size_t part = 0; part < 2; part++)
        for (size_t n = 0; n < n_samples && starts[part] != SIZE_MAX; n++)
            job->traces.out[starts[part] + n * parts] = part ? row[n].im : row[n].re;
}

sono_status sono_long_filter_run(const sono_long_filter *filter, const sono_trace_job *job,
                                 sono_stream stream, sono_error *err)
{
    cpu_call call = {filter, filter->job, sono_long_row_of(&job->problem, job->first_trace)};
    size_t end = sono_long_row_of(&job->problem, job->first_trace + job->n_traces - 1) + 1;
    (void)stream, (void)err; /* only a GPU has them */
    call.job.traces = *job;
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(filter->target)) {
        SONO_TRY(sono_stream_wait(stream, filter->done, err));
        for (size_t row = call.first_row; row < end; row += filter->n_rows)
            SONO_TRY(sono_long_rows_cuda(&call.job, filter->fft, filter->scratch, filter->n_rows,
                                         row, SONO_MIN(end - row, filter->n_rows), stream, err));
        return sono_event_record(filter->done, stream, err);
    }
#endif
    sono_threads_for(filter->target->threads, end - call.first_row, filter_row, &call);
    return SONO_OK;
}
