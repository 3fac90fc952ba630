/* Puts a code's inverse where the target reads it, and hands the work to its unit. */
#include <stdlib.h>
#include <string.h>

#include "base/free_bytes.h"
#include "base/own_memory.h"
#include "kernels/decode/decode_unit.h"

struct sono_decoder {
    const sono_target *target;
    sono_decode_job job;
    float *table; /* on the host, until a GPU has its copy */
    void *device_table, *device_trace_of, *work;
    sono_fft *forward, *backward;
};

void sono_decoding_destroy(sono_decoding *p)
{
    free(p->trace_of);
    free(p->amplitudes);
    free(p->inverse);
    free(p->delays_samples);
    free(p->phase_rad);
    *p = (sono_decoding){0};
}

/* A job with its sizes and no pointers. */
static sono_decode_job size_job(const sono_decoding *p, const sono_target *target)
{
    bool is_gpu = sono_target_is_gpu(target);
    size_t parts = sono_decoding_parts(p), n_outputs = p->n_elements * (p->delays_samples ? 2 : 1);
    sono_decode_job job = {
        .problem = *p,
        .length = parts * p->n_samples,
        .table_row = sono_round_up(n_outputs, is_gpu ? SONO_DECODE_GPU_ROWS : SONO_DECODE_CPU_ROWS),
        .n_rows = sono_ceil_div(parts * p->n_channels, 2),
        .scratch_size = is_gpu ? 0 : p->n_transmits * SONO_DECODE_SPAN};
    if (!p->delays_samples)
        return job;
    job.bin_size = 2 * SONO_MAX(p->n_transmits, p->n_elements) * job.n_rows;
    if (is_gpu)
        return job;
    /* An odd number of cache lines, so that a row's bins fall into different sets of the cache. */
    job.bin_size = sono_round_up(job.bin_size, 32) + 16;
    job.scratch_size = SONO_MAX(job.scratch_size + job.table_row * SONO_DECODE_SPAN,
                                sono_round_up(2 * p->fft_length * (SONO_DECODE_FFT_ROWS + 1), 16));
    return job;
}

/* This and the next count floats. */
static size_t table_size(const sono_decode_job *job, const sono_target *target)
{
    const sono_decoding *p = &job->problem;
    if (!p->delays_samples)
        return sono_round_up(p->n_transmits, SONO_DECODE_DEPTH) * job->table_row;
    return sono_decoding_bins(p) * p->n_transmits *
           (sono_target_is_gpu(target) ? 2 * p->n_elements : job->table_row);
}

static size_t work_size(const sono_decode_job *job, const sono_target *target)
{
    size_t spectra_size = job->problem.fft_length * job->bin_size;
    return sono_target_is_gpu(target)
               ? 2 * spectra_size
               : spectra_size + sono_threads_count(target->threads) * job->scratch_size;
}

size_t sono_decoder_bytes(const sono_decoding *p, const sono_target *target)
{
    sono_decode_job job = size_job(p, target);
    size_t bytes = (table_size(&job, target) + work_size(&job, target)) * sizeof(float);
    if (p->delays_samples)
        bytes +=
            sono_fft_bytes(p->fft_length, (p->n_transmits + p->n_elements) * job.n_rows, target);
    return bytes + p->n_transmits * p->n_channels * sizeof *p->trace_of;
}

/* Neighbouring bins share a cache line in a GPU's table, so one thread takes them all. */
enum { ITEM_BINS = 8 };

typedef struct {
    const sono_decoder *decoder;
    double *work; /* [worker] */
} tabulation;

static void tabulate_bins(void *context, size_t item, size_t worker)
{
    const tabulation *j = context;
    const sono_decoder *d = j->decoder;
    const sono_decoding *p = &d->job.problem;
    size_t n_bins = sono_decoding_bins(p);
    bool is_gpu = sono_target_is_gpu(d->target);
    double *inverse = j->work + worker * sono_decoding_work_size(p);
    double scale = 1 / (double)p->fft_length;
    for (size_t bin = item * ITEM_BINS; bin < SONO_MIN((item + 1) * ITEM_BINS, n_bins); bin++) {
        sono_decoding_invert_bin(inverse, p, bin);
        for (size_t t = 0, i = 0; t < p->n_transmits; t++)
            for (size_t e = 0; e < p->n_elements; e++, i++) {
                float *to =
                    d->table + (is_gpu ? 2 * (i * n_bins + bin)
                                       : (bin * p->n_transmits + t) * d->job.table_row + 2 * e);
                to[0] = (float)(scale * inverse[2 * i]);
                to[1] = (float)(scale * inverse[2 * i + 1]);
            }
    }
}

static sono_status tabulate(sono_decoder *d, sono_error *err)
{
    const sono_decoding *p = &d->job.problem;
    size_t size = table_size(&d->job, d->target);
    SONO_TRY(
        sono_host_check_free_bytes(size, sizeof(float), "input", "numbers of the inverse", err));
    if (!(d->table = calloc(size, sizeof(float))))
        return sono_fail_memory(err);
    if (!p->delays_samples) {
        for (size_t t = 0; t < p->n_transmits; t++)
            for (size_t e = 0; e < p->n_elements; e++)
                d->table[t * d->job.table_row + e] = (float)p->inverse[t * p->n_elements + e];
        return SONO_OK;
    }
    size = sono_threads_count(d->target->threads) * sono_decoding_work_size(p);
    SONO_TRY(sono_host_check_free_bytes(size, sizeof(double), "input", "numbers to invert the code",
                                        err));
    void *work = NULL;
    SONO_TRY(sono_memory_create(&work, SONO_HOST, size * sizeof(double), err));
    sono_threads_for(d->target->threads, sono_ceil_div(sono_decoding_bins(p), ITEM_BINS),
                     tabulate_bins, &(tabulation){d, work});
    sono_memory_destroy(work, SONO_HOST);
    return SONO_OK;
}

static sono_status place_tables(sono_decoder *d, sono_error *err)
{
    const sono_decoding *p = &d->job.problem;
    d->job.table = d->table;
    d->job.trace_of = p->trace_of;
    if (!sono_target_is_gpu(d->target))
        return SONO_OK;
    SONO_TRY(sono_gpu_duplicate(&d->device_table, d->table,
                                table_size(&d->job, d->target) * sizeof(float), err));
    SONO_TRY(sono_gpu_duplicate(&d->device_trace_of, p->trace_of,
                                p->n_transmits * p->n_channels * sizeof *p->trace_of, err));
    free(d->table);
    d->table = NULL;
    d->job.table = d->device_table;
    d->job.trace_of = d->device_trace_of;
    return SONO_OK;
}

static sono_status create_work(sono_decoder *d, sono_error *err)
{
    sono_decode_job *job = &d->job;
    const sono_decoding *p = &job->problem;
    size_t size = work_size(job, d->target);
    if (!size)
        return SONO_OK;
    SONO_TRY(
        sono_own_memory_create(&d->work, sono_target_space(d->target), size * sizeof(float), err));
    job->spectra[0] = d->work;
    job->spectra[1] = job->scratch = job->spectra[0] + p->fft_length * job->bin_size;
    if (!p->delays_samples)
        return SONO_OK;
    SONO_TRY(
        sono_fft_create(&d->forward, p->fft_length, p->n_transmits * job->n_rows, d->target, err));
    if (sono_target_is_gpu(d->target) && p->n_elements != p->n_transmits)
        SONO_TRY(sono_fft_create(&d->backward, p->fft_length, p->n_elements * job->n_rows,
                                 d->target, err));
    job->forward = d->forward;
    job->backward = d->backward ? d->backward : d->forward;
    return SONO_OK;
}

sono_status sono_decoder_create(sono_decoder **out, const sono_decoding *p,
                                const sono_target *target, sono_error *err)
{
    sono_decoder *d = *out = calloc(1, sizeof *d);
    if (!d)
        return sono_fail_memory(err);
    d->target = target;
    d->job = size_job(p, target);
    SONO_TRY(tabulate(d, err));
    SONO_TRY(place_tables(d, err));
    return create_work(d, err);
}

void sono_decoder_destroy(sono_decoder **decoder)
{
    sono_decoder *d = *decoder;
    if (!d)
        return;
    sono_fft_destroy(&d->forward);
    sono_fft_destroy(&d->backward);
    sono_memory_destroy(d->work, sono_target_space(d->target));
    sono_memory_destroy(d->device_table, SONO_DEVICE);
    sono_memory_destroy(d->device_trace_of, SONO_DEVICE);
    free(d->table);
    free(d);
    *decoder = NULL;
}

sono_status sono_decoder_run(const sono_decoder *decoder, float *out, const void *in,
                             size_t n_frames, sono_stream stream, sono_error *err)
{
    sono_decode_job job = decoder->job;
    (void)stream, (void)err; /* only a GPU has them */
    job.out = out;
    job.in = in;
    job.n_frames = n_frames;
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(decoder->target))
        return sono_decode_cuda(&job, stream, err);
#endif
    sono_decode_unit_at(decoder->target->unit)->run(&job, decoder->target->threads);
    return SONO_OK;
}
