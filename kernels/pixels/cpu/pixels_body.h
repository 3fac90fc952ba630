/* The CPU's value-by-value kernels: plain loops that the compiler vectorises, built once for each
 * level. The file that includes this defines UNIT, the name to export. */
#include "kernels/pixels/pixel_job.h"

enum {
    PIECE = 2048,     /* values at a time: their sums and magnitudes stay in the first cache */
    ITEM_PIECES = 16, /* of input, to be worth handing to a thread */
};

/* Values first to first + n of one frame. */
typedef struct {
    size_t frame, first, n;
} piece;

static const void *input_of(const sono_pixel_job *job, piece p, size_t transmit)
{
    size_t at = (p.frame * job->n_transmits + transmit) * job->n + p.first;
    return (const char *)job->in + at * sono_dtype_bytes(job->dtype);
}

static float *output_of(const sono_pixel_job *job, piece p)
{
    return job->out + p.frame * job->n + p.first;
}

static void to_float(float *restrict out, const void *restrict in, sono_dtype real, size_t n)
{
#define CONVERT(type)                                                                              \
    for (size_t i = 0; i < n; i++)                                                                 \
    out[i] = (float)((const type *)in)[i]
    switch (real) {
    case SONO_I16: CONVERT(int16_t); break;
    case SONO_I32: CONVERT(int32_t); break;
    case SONO_F32: CONVERT(float); break;
    default: CONVERT(double); break;
    }
#undef CONVERT
}

static void to_complex(float *restrict out, const void *in, sono_dtype dtype, size_t n)
{
    if (sono_dtype_is_complex(dtype)) {
        to_float(out, in, sono_dtype_real(dtype), 2 * n);
        return;
    }
    float real[PIECE];
    to_float(real, in, dtype, n);
    for (size_t i = 0; i < n; i++) {
        out[2 * i] = real[i];
        out[2 * i + 1] = 0;
    }
}

static void mix(const sono_pixel_job *job, piece p)
{
    float *restrict out = job->out + 2 * (p.frame * job->n + p.first);
    const float *restrict turn = job->phasors + 2 * p.first;
    to_complex(out, input_of(job, p, 0), job->dtype, p.n);
    for (size_t i = 0; i < 2 * p.n; i += 2) {
        float real = out[i], imaginary = out[i + 1];
        out[i] = real * turn[i] - imaginary * turn[i + 1];
        out[i + 1] = real * turn[i + 1] + imaginary * turn[i];
    }
}

static void real_part(float *restrict out, const float *restrict in, size_t n)
{
    for (size_t i = 0; i < n; i++)
        out[i] = in[2 * i];
}

static void repeat(float *out, float value, size_t n)
{
    for (size_t i = 0; i < n; i++)
        out[i] = value;
}

/* Not inlined, so that a peak and its pixel get the same bits and differ by exactly 0 dB. */
static __attribute__((noinline)) void magnitudes(float *restrict out, const float *restrict in,
                                                 sono_dtype dtype, size_t n)
{
    if (sono_dtype_is_complex(dtype))
        for (size_t i = 0; i < n; i++)
            out[i] = sono_pixel_hypot(in[2 * i], in[2 * i + 1]);
    else
        for (size_t i = 0; i < n; i++)
            out[i] = fabsf(in[i]);
}

static void sum_transmits(const sono_pixel_job *job, piece p)
{
    float *restrict out = output_of(job, p), scratch[PIECE];
    repeat(out, 0, p.n);
    for (size_t t = 0; t < job->n_transmits; t++) {
        const float *terms = input_of(job, p, t);
        if (job->operation == SONO_PIXELS_SUM_MAGNITUDES) {
            magnitudes(scratch, terms, job->dtype, p.n);
            terms = scratch;
        }
        for (size_t i = 0; i < p.n; i++)
            out[i] += terms[i];
    }
}

static void raise_peak(const sono_pixel_job *job, piece p)
{
    float values[PIECE], *peak = &job->out[p.frame], seen;
    magnitudes(values, input_of(job, p, 0), job->dtype, p.n);
    int32_t most = 0;
    for (size_t i = 0; i < p.n; i++) {
        int32_t bits = sono_float_bits(values[i]) & INT32_MAX;
        most = SONO_MAX(most, bits);
    }
    float found = sono_float_from_bits(most);
    __atomic_load(peak, &seen, __ATOMIC_RELAXED);
    while (
        sono_float_bits(seen) < most &&
        !__atomic_compare_exchange(peak, &seen, &found, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        ;
}

static void decibels(const sono_pixel_job *job, piece p)
{
    float *out = output_of(job, p), level = job->levels[p.frame], range_db = job->range_db;
    float share = job->db_share;
    magnitudes(out, input_of(job, p, 0), job->dtype, p.n);
    for (size_t i = 0; i < p.n; i++)
        out[i] = share * sono_pixel_decibels(out[i], level, range_db);
}

static void pick(const sono_pixel_job *job, piece p)
{
    float *out = output_of(job, p);
    for (size_t i = 0; i < p.n; i++)
        out[i] = sono_pixel_picked(job, p.frame, p.first + i);
}

static void run_piece(const sono_pixel_job *job, piece p)
{
    switch (job->operation) {
    case SONO_PIXELS_TO_COMPLEX:
        to_complex(job->out + 2 * p.first, input_of(job, p, 0), job->dtype, p.n);
        break;
    case SONO_PIXELS_MIX: mix(job, p); break;
    case SONO_PIXELS_REAL_PART: real_part(output_of(job, p), input_of(job, p, 0), p.n); break;
    case SONO_PIXELS_PICK: pick(job, p); break;
    case SONO_PIXELS_SUM:
    case SONO_PIXELS_SUM_MAGNITUDES: sum_transmits(job, p); break;
    case SONO_PIXELS_PEAKS: raise_peak(job, p); break;
    case SONO_PIXELS_REPEAT: repeat(output_of(job, p), *(const float *)job->in, p.n); break;
    case SONO_PIXELS_DECIBELS: decibels(job, p); break;
    }
}

static size_t pieces_per_item(const sono_pixel_job *job)
{
    return sono_ceil_div(ITEM_PIECES, SONO_MAX(job->n_transmits, 1));
}

static void run_item(void *context, size_t item, size_t worker)
{
    const sono_pixel_job *job = context;
    (void)worker;
    size_t per_frame = sono_ceil_div(job->n, PIECE), per_item = pieces_per_item(job);
    size_t end = SONO_MIN((item + 1) * per_item, job->n_frames * per_frame);
    for (size_t i = item * per_item; i < end; i++) {
        size_t first = i % per_frame * PIECE;
        run_piece(job, (piece){i / per_frame, first, SONO_MIN(job->n - first, (size_t)PIECE)});
    }
}

void UNIT(sono_pixel_job *job, sono_threads *threads)
{
    if (job->operation == SONO_PIXELS_PEAKS)
        repeat(job->out, 0, job->n_frames);
    size_t n_pieces = job->n_frames * sono_ceil_div(job->n, PIECE);
    sono_threads_for(threads, sono_ceil_div(n_pieces, pieces_per_item(job)), run_item, job);
}
