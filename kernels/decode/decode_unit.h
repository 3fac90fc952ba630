/* What kernels/decode/decode.c hands to each unit, and what it shares with the reference. */
#ifndef SONO_KERNELS_DECODE_DECODE_UNIT_H
#define SONO_KERNELS_DECODE_DECODE_UNIT_H

#include "kernels/decode/decode.h"
#include "kernels/fft/fft.h"

SONO_BEGIN_C

/* ---- Inverting H, always on the host and in float64 ---- */

/* Bins that have an inverse of their own. For real samples, bin fft_length - k takes the conjugate
 * of bin k's. */
SONO_INLINE size_t sono_decoding_bins(const sono_decoding *p)
{
    return sono_dtype_is_complex(p->dtype) ? p->fft_length : p->fft_length / 2 + 1;
}

/* The doubles of work space that an inversion takes. The inverse is left at its start, as
 * complex128 [transmit][element]. */
size_t sono_decoding_work_size(const sono_decoding *p);

void sono_decoding_invert_bin(double *work, const sono_decoding *p, size_t bin);

/* sums[i] += the sum over k below n_rows of factors[k] * rows[k * stride + i], for i below n. All
 * are complex, and lengths count doubles. A factor is a real and an imaginary part. `sums` and each
 * row are strips of SONO_STRIP real parts followed by as many imaginary parts. */
enum { SONO_STRIP = 16 };
typedef void sono_row_adder(double *sums, const double *factors, const double *rows, size_t stride,
                            size_t n_rows, size_t n);

/* ---- Applying the inverse ---- */

/* A real table's transmits and rows are padded with zeros to multiples of these. */
enum { SONO_DECODE_DEPTH = 16, SONO_DECODE_CPU_ROWS = 8, SONO_DECODE_GPU_ROWS = 128 };

/* A CPU converts this many columns at a time, and transforms this many rows. */
enum { SONO_DECODE_SPAN = 192, SONO_DECODE_FFT_ROWS = 8 };

/* With delays, a transmit's channels are n_rows complex rows. Two real channels share a row, as its
 * real and imaginary parts: the inverse is a real filter, so it keeps them apart. */
typedef struct {
    sono_decoding problem; /* its tables are the host's; those below are in the unit's space */
    const uint32_t *trace_of;
    size_t length; /* real numbers in a trace */

    /* With no delays, float32 [transmit][table_row]. With delays, complex64 that includes the FFTs'
     * scale: [bin][transmit][table_row / 2] on a CPU, and [transmit][element][bin] on a GPU. */
    const float *table;
    size_t table_row;

    size_t n_rows;
    const sono_fft *forward, *backward; /* a CPU uses the first for both directions */

    /* Complex64, with room for the transmits or the elements: on a CPU one of [bin][those][row],
     * with bins bin_size floats apart, and on a GPU two of [those][row][bin]. */
    float *spectra[2];
    size_t bin_size;

    float *scratch; /* on a CPU: [worker][scratch_size] */
    size_t scratch_size;

    float *out;
    const void *in;
    size_t n_frames;
} sono_decode_job;

/* Where a trace starts, in real numbers from the start of the batch. */
SONO_INLINE size_t sono_decode_source(const sono_decode_job *job, size_t frame, size_t transmit,
                                      size_t channel)
{
    const sono_decoding *p = &job->problem;
    return (frame * p->n_traces + job->trace_of[transmit * p->n_channels + channel]) * job->length;
}

SONO_INLINE size_t sono_decode_destination(const sono_decode_job *job, size_t frame, size_t element,
                                           size_t channel)
{
    const sono_decoding *p = &job->problem;
    return ((frame * p->n_elements + element) * p->n_frame_channels + p->first_channel + channel) *
           job->length;
}

typedef struct {
    sono_row_adder *add_rows;
    void (*run)(const sono_decode_job *job, sono_threads *threads);
} sono_decode_unit;

extern const sono_decode_unit sono_decode_portable, sono_decode_avx2, sono_decode_avx512;

static inline const sono_decode_unit *sono_decode_unit_at(sono_unit level)
{
#if SONO_X86
    if (level != SONO_UNIT_PORTABLE)
        return level == SONO_UNIT_AVX2 ? &sono_decode_avx2 : &sono_decode_avx512;
#endif
    (void)level;
    return &sono_decode_portable;
}

sono_status sono_decode_cuda(const sono_decode_job *job, sono_stream stream, sono_error *err);

SONO_END_C

#endif
