/* The narrow-band modes sample at four times the carrier and keep two samples in a row out of
 * every 4 or 8. Two samples later the carrier has turned by half a period, so the even samples
 * are one slow signal with alternating sign, and the odd samples another. Interpolating each gives
 * the RF back, with no need to know the carrier's phase. */
#include "formats/readers/verasonics/verasonics_buffer.h"

#include <math.h>
#include <string.h>

enum { N_TAPS = 16, N_TAPS_BEFORE = N_TAPS / 2 - 1, BLOCK_ROWS = 512, TRACES_PER_ITEM = 16 };
enum { WINDOW_ROWS = BLOCK_ROWS + 2 * N_TAPS };

typedef struct {
    const sono_receive_buffer *buffer;
    const size_t *first_rows; /* of the frame */
    char *to;
    const char *from;
    float taps[SONO_MOST_SAMPLES_PER_ROW][N_TAPS]; /* for each pair of samples in a gap */
} decoding;

static size_t count_samples(const sono_receive_buffer *b)
{
    return b->n_rows_each * (b->is_interleaved ? 2 : b->samples_per_row);
}

static sono_dtype find_dtype(const sono_receive_buffer *b)
{
    return b->samples_per_row > 1 ? SONO_F32 : b->dtype;
}

sono_status sono_receive_buffer_format(sono_format *out, const sono_receive_buffer *b,
                                       sono_error *err)
{
    return sono_format_of_channels(out, find_dtype(b), b->n_transmits, b->n_channels,
                                   count_samples(b), err);
}

/* A Hann-windowed sinc. */
static void design_taps(float *taps, size_t phase, size_t n_phases)
{
    for (int i = 0; i < N_TAPS; i++) {
        double x = SONO_PI * (i - N_TAPS_BEFORE - (double)phase / (double)n_phases);
        taps[i] = (float)((phase % 2 ? -1 : 1) * sin(x) / x * pow(cos(x / N_TAPS), 2));
    }
}

/* The rows that the block from first_row needs, with zeros beyond the acquisition. */
static void load_window(float *window, const char *rows, size_t first_row,
                        const sono_receive_buffer *b)
{
    double aligned[WINDOW_ROWS];
    size_t bytes = sono_dtype_bytes(b->dtype), margin = (size_t)2 * N_TAPS_BEFORE;
    size_t n_lacking = first_row < margin ? margin - first_row : 0;
    size_t start = first_row + n_lacking - margin;
    size_t n = SONO_MIN(WINDOW_ROWS - n_lacking, b->n_rows_each - start);
    memcpy(aligned, rows + start * bytes, n * bytes);
    memset(window, 0, WINDOW_ROWS * sizeof *window);
    for (size_t i = 0; i < n; i++)
        window[n_lacking + i] = (float)sono_dtype_load(aligned, b->dtype, i);
}

static void interpolate(float *restrict to, const float *restrict window, const float *taps,
                        size_t n)
{
    for (size_t i = 0; i < n; i++) {
        float sum = 0;
        for (size_t k = 0; k < N_TAPS; k++)
            sum += taps[k] * window[i + 2 * k];
        to[i] = sum;
    }
}

static void fill_gaps(float *to, const char *rows, const decoding *d)
{
    const sono_receive_buffer *b = d->buffer;
    size_t n_phases = b->samples_per_row;
    float window[WINDOW_ROWS], between[BLOCK_ROWS];
    for (size_t first = 0; first < b->n_rows_each; first += BLOCK_ROWS) {
        size_t n = SONO_MIN(b->n_rows_each - first, (size_t)BLOCK_ROWS);
        load_window(window, rows, first, b);
        for (size_t phase = 0; phase < n_phases; phase++) {
            if (phase)
                interpolate(between, window, d->taps[phase], n);
            const float *pairs = phase ? between : window + (size_t)2 * N_TAPS_BEFORE;
            for (size_t i = 0; i < n; i += 2)
                memcpy(to + (first + i) * n_phases + 2 * phase, pairs + i, 2 * sizeof *to);
        }
    }
}

static inline void weave(char *to, const char *even, const char *odd, size_t n, size_t bytes)
{
    for (size_t i = 0; i < n; i++) {
        memcpy(to + 2 * i * bytes, even + i * bytes, bytes);
        memcpy(to + (2 * i + 1) * bytes, odd + i * bytes, bytes);
    }
}

static void decode_trace(char *to, sono_trace_source source, const decoding *d)
{
    const sono_receive_buffer *b = d->buffer;
    size_t bytes = sono_dtype_bytes(b->dtype), n = b->n_rows_each;
    const size_t *first_rows = d->first_rows + source.acquisition;
    const char *column = d->from + source.column * b->n_rows * bytes;
    const char *rows = column + first_rows[0] * bytes;
    if (b->samples_per_row > 1)
        fill_gaps((float *)to, rows, d);
    else if (!b->is_interleaved)
        memcpy(to, rows, n * bytes);
    else if (bytes == sizeof(int16_t)) /* A constant size makes each copy one move. */
        weave(to, rows, column + first_rows[1] * bytes, n, sizeof(int16_t));
    else
        weave(to, rows, column + first_rows[1] * bytes, n, bytes);
}

static void decode_traces(void *context, size_t item, size_t worker)
{
    const decoding *d = context;
    const sono_receive_buffer *b = d->buffer;
    size_t trace_bytes = count_samples(b) * sono_dtype_bytes(find_dtype(b));
    size_t end = SONO_MIN((item + 1) * TRACES_PER_ITEM, b->n_transmits * b->n_channels);
    (void)worker;
    for (size_t trace = item * TRACES_PER_ITEM; trace < end; trace++)
        if (b->sources[trace].acquisition == SONO_NO_ACQUISITION)
            memset(d->to + trace * trace_bytes, 0, trace_bytes);
        else
            decode_trace(d->to + trace * trace_bytes, b->sources[trace], d);
}

void sono_receive_buffer_decode(const sono_receive_buffer *b, size_t repeat, void *to,
                                const void *from, sono_threads *threads)
{
    decoding d = {.buffer = b,
                  .first_rows = b->first_rows + repeat * b->n_acquisitions,
                  .to = to,
                  .from = from};
    for (size_t phase = 1; phase < b->samples_per_row; phase++)
        design_taps(d.taps[phase], phase, b->samples_per_row);
    sono_threads_for(threads, sono_ceil_div(b->n_transmits * b->n_channels, TRACES_PER_ITEM),
                     decode_traces, &d);
}
