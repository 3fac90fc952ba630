#include <complex.h>
#include <stdlib.h>

#include "base/free_bytes.h"
#include "kernels/decode/decode_unit.h"

typedef struct {
    const sono_decoding *p;
    const void *in;
    double (*values)[2];
    const size_t *indices;
    size_t n_values;

    /* With delays. Spectra are [transmit, and later element][channel][bin]. */
    double complex *spectra, *turns;
    double *scratch; /* [worker][scratch_size] */
    size_t scratch_size;
} job;

static double complex sample_at(const job *j, size_t transmit, size_t channel, size_t n)
{
    const sono_decoding *p = j->p;
    size_t i = p->trace_of[transmit * p->n_channels + channel] * p->n_samples + n;
    if (!sono_dtype_is_complex(p->dtype))
        return sono_dtype_load(j->in, p->dtype, i);
    return sono_dtype_load(j->in, p->dtype, 2 * i) +
           I * sono_dtype_load(j->in, p->dtype, 2 * i + 1);
}

/* The length is a small odd number m times a power of two. Every m-th sample makes a row that
 * sono_fft_ref takes, and each bin is a sum over those rows. */
static void transform(double complex *row, double complex *parts, const job *j,
                      sono_fft_direction direction)
{
    size_t length = j->p->fft_length, n = length & -length, m = length / n;
    for (size_t i = 0; i < length; i++)
        parts[i % m * n + i / m] = row[i];
    for (size_t part = 0; part < m; part++)
        sono_fft_ref((double *)(parts + part * n), n, direction);
    for (size_t bin = 0; bin < length; bin++) {
        row[bin] = 0;
        for (size_t part = 0; part < m; part++) {
            double complex turn = j->turns[part * bin % length];
            row[bin] +=
                parts[part * n + bin % n] * (direction == SONO_FFT_FORWARD ? turn : conj(turn));
        }
    }
}

static void transform_trace(void *context, size_t trace, size_t worker)
{
    const job *j = context;
    const sono_decoding *p = j->p;
    double complex *row = j->spectra + trace * p->fft_length;
    double sum = 0;
    for (size_t n = 0; n < p->n_samples; n++) {
        row[n] = sample_at(j, trace / p->n_channels, trace % p->n_channels, n);
        sum += creal(row[n]);
    }
    for (size_t n = 0; n < p->n_samples && !sono_dtype_is_complex(p->dtype); n++)
        row[n] -= sum / (double)p->n_samples;
    transform(row, (double complex *)(j->scratch + worker * j->scratch_size), j, SONO_FFT_FORWARD);
}

static void decode_bin(void *context, size_t bin, size_t worker)
{
    const job *j = context;
    const sono_decoding *p = j->p;
    double *work = j->scratch + worker * j->scratch_size;
    const double complex *inverse = (double complex *)work;
    double complex *sums = (double complex *)(work + sono_decoding_work_size(p));
    size_t stride = p->n_channels * p->fft_length;
    sono_decoding_invert_bin(work, p, bin);
    for (size_t c = 0; c < p->n_channels; c++) {
        double complex *column = j->spectra + c * p->fft_length;
        for (size_t e = 0; e < p->n_elements; e++)
            sums[e] = 0;
        for (size_t t = 0; t < p->n_transmits; t++) {
            double complex heard = column[t * stride + bin];
            for (size_t e = 0; e < p->n_elements; e++)
                sums[e] += inverse[t * p->n_elements + e] * heard;
        }
        for (size_t e = 0; e < p->n_elements; e++) {
            if (!sono_dtype_is_complex(p->dtype) && bin)
                column[e * stride + p->fft_length - bin] = conj(sums[e]);
            column[e * stride + bin] = sums[e];
        }
    }
}

static void restore_trace(void *context, size_t trace, size_t worker)
{
    const job *j = context;
    transform(j->spectra + trace * j->p->fft_length,
              (double complex *)(j->scratch + worker * j->scratch_size), j, SONO_FFT_INVERSE);
}

static sono_status decode_spectra(job *j, sono_threads *threads, sono_error *err)
{
    const sono_decoding *p = j->p;
    size_t n = SONO_MAX(p->n_transmits, p->n_elements) * p->n_channels * p->fft_length;
    SONO_TRY(sono_host_check_free_bytes(n, sizeof *j->spectra, "input", "values of spectra", err));
    j->scratch_size = sono_decoding_work_size(p) + 2 * SONO_MAX(p->n_elements, p->fft_length);
    j->spectra = calloc(n, sizeof *j->spectra);
    j->turns = calloc(p->fft_length, sizeof *j->turns);
    j->scratch = calloc(sono_threads_count(threads) * j->scratch_size, sizeof *j->scratch);
    if (!j->spectra || !j->turns || !j->scratch)
        return sono_fail_memory(err);
    for (size_t i = 0; i < p->fft_length; i++)
        j->turns[i] = cexp(-2 * SONO_PI * I * (double)i / (double)p->fft_length);
    sono_threads_for(threads, p->n_transmits * p->n_channels, transform_trace, j);
    sono_threads_for(threads, sono_decoding_bins(p), decode_bin, j);
    sono_threads_for(threads, p->n_elements * p->n_channels, restore_trace, j);
    return SONO_OK;
}

enum { RUN = 1024 };

static void answer_run(void *context, size_t run, size_t worker)
{
    const job *j = context;
    const sono_decoding *p = j->p;
    (void)worker;
    for (size_t i = run * RUN; i < SONO_MIN((run + 1) * RUN, j->n_values); i++) {
        size_t index = j->indices ? j->indices[i] : i;
        size_t n = index % p->n_samples, trace = index / p->n_samples;
        size_t e = trace / p->n_frame_channels, c = trace % p->n_frame_channels;
        if (c < p->first_channel || c >= p->first_channel + p->n_channels)
            continue;
        c -= p->first_channel;
        double complex value = 0;
        if (j->spectra)
            value = j->spectra[(e * p->n_channels + c) * p->fft_length + n] / (double)p->fft_length;
        else
            for (size_t t = 0; t < p->n_transmits; t++)
                value += p->inverse[t * p->n_elements + e] * sample_at(j, t, c, n);
        j->values[i][0] = creal(value);
        j->values[i][1] = sono_dtype_is_complex(p->dtype) ? cimag(value) : 0;
    }
}

sono_status sono_decode_ref(double (*values)[2], const size_t *indices, size_t n_values,
                            const void *in, const sono_decoding *p, sono_threads *threads,
                            sono_error *err)
{
    job j = {.p = p, .in = in, .values = values, .indices = indices, .n_values = n_values};
    sono_status status = p->delays_samples ? decode_spectra(&j, threads, err) : SONO_OK;
    if (status == SONO_OK)
        sono_threads_for(threads, sono_ceil_div(n_values, RUN), answer_run, &j);
    free(j.spectra);
    free(j.turns);
    free(j.scratch);
    return status;
}
