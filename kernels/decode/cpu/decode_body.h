/* The CPU's decoding, built once for each level. The file that includes it defines UNIT, the name
 * to export; LANES, the floats in a vector; and ROWS and VECTORS, the tile of sums that stays in
 * registers. All the work on samples is one real matrix product: of the inverse and the traces
 * themselves, or at each frequency of the real and imaginary parts of both. */
#include <string.h>

#include "kernels/decode/decode_unit.h"

enum {
    WIDTH = VECTORS * LANES, /* of a panel; it divides SPAN */
    SPAN = SONO_DECODE_SPAN,
    FFT_ROWS = SONO_DECODE_FFT_ROWS,
    DOUBLE_LANES = LANES / 2,
};

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef double doubles __attribute__((vector_size(4 * LANES), aligned(8), may_alias));

/* Two vectors of each part at a time, with the four real products summed apart. */
static void add_rows(double *sums, const double *factors, const double *rows, size_t stride,
                     size_t n_rows, size_t n)
{
    for (size_t strip = 0; strip < n; strip += 2 * (size_t)SONO_STRIP)
        for (size_t i = strip; i < strip + SONO_STRIP; i += 2 * (size_t)DOUBLE_LANES) {
            doubles by_real[2][2] = {0}, by_imaginary[2][2] = {0};
            for (size_t k = 0; k < n_rows; k++)
                for (size_t part = 0; part < 2; part++)
                    for (size_t v = 0; v < 2; v++) {
                        doubles x =
                            ((const doubles *)(rows + k * stride + i + part * SONO_STRIP))[v];
                        by_real[part][v] += factors[2 * k] * x;
                        by_imaginary[part][v] += factors[2 * k + 1] * x;
                    }
            for (size_t v = 0; v < 2; v++) {
                ((doubles *)(sums + i))[v] += by_real[0][v] - by_imaginary[1][v];
                ((doubles *)(sums + i + SONO_STRIP))[v] += by_real[1][v] + by_imaginary[0][v];
            }
        }
}

/* out[i * stride] = number first + i of `in`, for i below n. */
static inline __attribute__((always_inline)) void convert(float *restrict out, size_t stride,
                                                          const void *restrict in, sono_dtype dtype,
                                                          size_t first, size_t n)
{
    switch (sono_dtype_real(dtype)) {
#define CONVERT(type)                                                                              \
    for (size_t i = 0; i < n; i++)                                                                 \
        out[i * stride] = (float)((const type *)in)[first + i];                                    \
    break
    case SONO_I16: CONVERT(int16_t);
    case SONO_I32: CONVERT(int32_t);
    case SONO_F32: CONVERT(float);
    default: CONVERT(double);
    }
}

/* Puts n numbers of one transmit into panels of [transmit][WIDTH], and fills the last with zeros.
 */
static void pack(float *panels, size_t n_transmits, size_t transmit, const void *in,
                 sono_dtype dtype, size_t first, size_t n)
{
    float *to = panels + transmit * WIDTH;
    for (; n >= WIDTH; n -= WIDTH, first += WIDTH, to += n_transmits * WIDTH)
        convert(to, 1, in, dtype, first, WIDTH);
    if (n) {
        memset(to, 0, WIDTH * sizeof *to);
        convert(to, 1, in, dtype, first, n);
    }
}

static inline void multiply_tile(float *out, size_t out_stride, const float *table,
                                 size_t table_row, const float *panel, size_t n_transmits)
{
    floats sums[ROWS][VECTORS] = {0};
    for (size_t t = 0; t < n_transmits; t++, table += table_row, panel += WIDTH)
        for (size_t row = 0; row < ROWS; row++)
            for (size_t v = 0; v < VECTORS; v++)
                sums[row][v] += table[row] * ((const floats *)panel)[v];
    for (size_t row = 0; row < ROWS; row++)
        for (size_t v = 0; v < VECTORS; v++)
            ((floats *)(out + row * out_stride))[v] = sums[row][v];
}

/* out[row][i] = the sum over t of table[t][row] * number i of transmit t in the panels. */
static void multiply(float *out, size_t out_stride, size_t n_rows, size_t n, const float *table,
                     const float *panels, const sono_decode_job *job)
{
    size_t n_transmits = job->problem.n_transmits;
    for (size_t row = 0; row < n_rows; row += ROWS)
        for (size_t i = 0; i < n; i += WIDTH) {
            float *to = out + row * out_stride + i, edge[ROWS][WIDTH];
            bool is_whole = row + ROWS <= n_rows && i + WIDTH <= n;
            multiply_tile(is_whole ? to : edge[0], is_whole ? out_stride : WIDTH, table + row,
                          job->table_row, panels + i * n_transmits, n_transmits);
            for (size_t r = 0; !is_whole && r < ROWS && row + r < n_rows; r++)
                memcpy(to + r * out_stride, edge[r], SONO_MIN(n - i, (size_t)WIDTH) * sizeof *to);
        }
}

/* With no delays, an item is one channel of one frame. */
static void decode_channel(void *context, size_t item, size_t worker)
{
    const sono_decode_job *job = context;
    const sono_decoding *p = &job->problem;
    size_t frame = item / p->n_channels, channel = item % p->n_channels;
    float *panels = job->scratch + worker * job->scratch_size;
    for (size_t first = 0; first < job->length; first += SPAN) {
        size_t n = SONO_MIN(job->length - first, (size_t)SPAN);
        for (size_t t = 0; t < p->n_transmits; t++)
            pack(panels, p->n_transmits, t, job->in, p->dtype,
                 sono_decode_source(job, frame, t, channel) + first, n);
        multiply(job->out + sono_decode_destination(job, frame, 0, channel) + first,
                 p->n_frame_channels * job->length, p->n_elements, n, job->table, panels, job);
    }
}

/* With delays, one frame at a time. */
typedef struct {
    const sono_decode_job *job;
    size_t frame;
} frame_job;

/* What an item of the two transforms takes: some rows of one transmit or element. */
typedef struct {
    size_t owner, first, n;
    float *trace;   /* [fft_length][2] */
    float *spectra; /* [n][fft_length][2] */
    float *bins;    /* the first row's bin 0 among the job's spectra */
} row_group;

static row_group find_rows(const sono_decode_job *job, size_t item, size_t worker)
{
    size_t n_groups = sono_ceil_div(job->n_rows, FFT_ROWS);
    row_group g = {.owner = item / n_groups,
                   .first = item % n_groups * FFT_ROWS,
                   .trace = job->scratch + worker * job->scratch_size};
    g.n = SONO_MIN(job->n_rows - g.first, (size_t)FFT_ROWS);
    g.spectra = g.trace + 2 * job->problem.fft_length;
    g.bins = job->spectra[0] + 2 * (g.owner * job->n_rows + g.first);
    return g;
}

/* Of the two real traces in a row of n samples, in sums that the compiler may keep in vectors. */
static void remove_means(float *row, size_t n)
{
    double sums[LANES] = {0}, totals[2] = {0};
    size_t whole = 2 * n / LANES * LANES;
    for (size_t first = 0; first < whole; first += LANES)
        for (size_t i = 0; i < LANES; i++)
            sums[i] += row[first + i];
    for (size_t i = whole; i < 2 * n; i++)
        totals[i % 2] += row[i];
    for (size_t i = 0; i < LANES; i++)
        totals[i % 2] += sums[i];
    const float means[2] = {(float)(totals[0] / (double)n), (float)(totals[1] / (double)n)};
    for (size_t i = 0; i < n; i++) {
        row[2 * i] -= means[0];
        row[2 * i + 1] -= means[1];
    }
}

static void transform_rows(void *context, size_t item, size_t worker)
{
    const frame_job *f = context;
    const sono_decode_job *job = f->job;
    const sono_decoding *p = &job->problem;
    row_group g = find_rows(job, item, worker);
    size_t size = 2 * p->fft_length;
    for (size_t r = 0; r < g.n; r++) {
        size_t row = g.first + r;
        memset(g.trace, 0, size * sizeof *g.trace);
        if (sono_dtype_is_complex(p->dtype)) {
            convert(g.trace, 1, job->in, p->dtype, sono_decode_source(job, f->frame, g.owner, row),
                    job->length);
        } else {
            for (size_t c = 2 * row; c < SONO_MIN(2 * row + 2, p->n_channels); c++)
                convert(g.trace + c % 2, 2, job->in, p->dtype,
                        sono_decode_source(job, f->frame, g.owner, c), job->length);
            remove_means(g.trace, job->length);
        }
        sono_fft_row(job->forward, g.spectra + r * size, g.trace, SONO_FFT_FORWARD);
    }
    for (size_t bin = 0; bin < p->fft_length; bin++)
        for (size_t r = 0; r < g.n; r++)
            memcpy(g.bins + bin * job->bin_size + 2 * r, g.spectra + r * size + 2 * bin,
                   2 * sizeof(float));
}

/* In place: a span of rows is packed before any of it is overwritten. `sign` is -1 for the table's
 * conjugate. */
static void multiply_bin(float *bin, const float *table, float sign, float *scratch,
                         const sono_decode_job *job)
{
    const sono_decoding *p = &job->problem;
    size_t size = 2 * job->n_rows;
    float *products = scratch + p->n_transmits * SPAN;
    for (size_t first = 0; first < size; first += SPAN) {
        size_t n = SONO_MIN(size - first, (size_t)SPAN);
        for (size_t t = 0; t < p->n_transmits; t++)
            pack(scratch, p->n_transmits, t, bin, SONO_F32, t * size + first, n);
        multiply(products, SPAN, job->table_row, sono_round_up(n, WIDTH), table, scratch, job);
        for (size_t e = 0; e < p->n_elements; e++) {
            const float *restrict by_real = products + 2 * e * SPAN;
            const float *restrict by_imaginary = by_real + SPAN;
            float *restrict to = bin + e * size + first;
            for (size_t i = 0; i < n / 2; i++) {
                to[2 * i] = by_real[2 * i] - sign * by_imaginary[2 * i + 1];
                to[2 * i + 1] = by_real[2 * i + 1] + sign * by_imaginary[2 * i];
            }
        }
    }
}

static void decode_bin(void *context, size_t bin, size_t worker)
{
    const sono_decode_job *job = context;
    const sono_decoding *p = &job->problem;
    const float *table = job->table + bin * p->n_transmits * job->table_row;
    float *scratch = job->scratch + worker * job->scratch_size;
    size_t mirror = p->fft_length - bin;
    multiply_bin(job->spectra[0] + bin * job->bin_size, table, 1, scratch, job);
    if (mirror >= sono_decoding_bins(p) && mirror < p->fft_length)
        multiply_bin(job->spectra[0] + mirror * job->bin_size, table, -1, scratch, job);
}

static void restore_rows(void *context, size_t item, size_t worker)
{
    const frame_job *f = context;
    const sono_decode_job *job = f->job;
    const sono_decoding *p = &job->problem;
    row_group g = find_rows(job, item, worker);
    size_t size = 2 * p->fft_length;
    for (size_t bin = 0; bin < p->fft_length; bin++)
        for (size_t r = 0; r < g.n; r++)
            memcpy(g.spectra + r * size + 2 * bin, g.bins + bin * job->bin_size + 2 * r,
                   2 * sizeof(float));
    for (size_t r = 0; r < g.n; r++) {
        size_t row = g.first + r;
        sono_fft_row(job->forward, g.trace, g.spectra + r * size, SONO_FFT_INVERSE);
        if (sono_dtype_is_complex(p->dtype)) {
            memcpy(job->out + sono_decode_destination(job, f->frame, g.owner, row), g.trace,
                   job->length * sizeof(float));
            continue;
        }
        for (size_t c = 2 * row; c < SONO_MIN(2 * row + 2, p->n_channels); c++) {
            float *to = job->out + sono_decode_destination(job, f->frame, g.owner, c);
            for (size_t i = 0; i < job->length; i++)
                to[i] = g.trace[2 * i + c % 2];
        }
    }
}

static void run(const sono_decode_job *job, sono_threads *threads)
{
    const sono_decoding *p = &job->problem;
    if (!p->delays_samples) {
        sono_threads_for(threads, job->n_frames * p->n_channels, decode_channel, (void *)job);
        return;
    }
    size_t n_groups = sono_ceil_div(job->n_rows, FFT_ROWS);
    for (frame_job f = {job, 0}; f.frame < job->n_frames; f.frame++) {
        sono_threads_for(threads, p->n_transmits * n_groups, transform_rows, &f);
        sono_threads_for(threads, sono_decoding_bins(p), decode_bin, (void *)job);
        sono_threads_for(threads, p->n_elements * n_groups, restore_rows, &f);
    }
}

const sono_decode_unit UNIT = {add_rows, run};
