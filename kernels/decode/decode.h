/* Recovers the echoes of single elements from those of coded transmits, by least squares. On each
 * channel, with x[e] the trace that element e would give if it fired alone, transmit t records
 *
 *   y[t][n] = the sum over e of amplitudes[t][e] * x[e][n - delays_samples[t][e]]
 *
 * That is Y = H X at each frequency, and the output is X = (H^H H + d I)^-1 H^H Y, where d is the
 * mean of H's squared singular values times regularization^2. With no delays, H is the same real
 * matrix at every frequency, so it is applied to the samples themselves. With delays, traces are
 * padded with zeros to fft_length, and transformed. Real ones first lose their mean, since an ADC's
 * offset would make a step at each end of the record.
 *
 * Any dtype goes in; float32 comes out, or complex64 if the input is complex. */
#ifndef SONO_KERNELS_DECODE_DECODE_H
#define SONO_KERNELS_DECODE_DECODE_H

#include "base/dtype.h"
#include "base/target.h"

SONO_BEGIN_C

/* Some channels of a frame, which all heard the same transmits. Pointers are to host memory. */
typedef struct {
    sono_dtype dtype;
    size_t n_transmits, n_elements, n_channels, n_samples;

    size_t n_traces;    /* of a whole input frame */
    uint32_t *trace_of; /* [transmit][channel] */

    /* An output frame is [element][n_frame_channels][sample], and these channels are a run in it.
     */
    size_t first_channel, n_frame_channels;

    double *amplitudes; /* [transmit][element] */
    double regularization;
    double *inverse; /* with no delays: [transmit][element], from sono_decoding_invert */

    double *delays_samples; /* [transmit][element], or NULL; the fields below go with it */
    double *phase_rad;      /* [transmit]: a further turn of complex samples */
    size_t fft_length;      /* from sono_fft_length */

    /* These are in cycles per sample. Of all the frequencies that alias to one bin, a delay acts on
     * the one nearest to the centre frequency, or for real samples on the one in its Nyquist
     * zone. */
    double mixer_frequency, center_frequency;
} sono_decoding;

/* Frees its tables. */
void sono_decoding_destroy(sono_decoding *p);

/* Finds the rank of H at a frequency in cycles per sample, without regularization. */
sono_status sono_decoding_rank(size_t *rank, const sono_decoding *p, double frequency,
                               sono_error *err);

/* Sets p->inverse, for a problem with no delays. */
sono_status sono_decoding_invert(sono_decoding *p, sono_error *err);

/* Real numbers in a sample. */
SONO_INLINE size_t sono_decoding_parts(const sono_decoding *p)
{
    return sono_dtype_is_complex(p->dtype) ? 2 : 1;
}

/* The float64 reference, for one frame. It sets values[i] for each of the output's indices[i] that
 * lies on the problem's channels; with no indices, value i is meant. */
sono_status sono_decode_ref(double (*values)[2], const size_t *indices, size_t n_values,
                            const void *in, const sono_decoding *p, sono_threads *threads,
                            sono_error *err);

typedef struct sono_decoder sono_decoder;

/* About what create takes in the target's space. */
size_t sono_decoder_bytes(const sono_decoding *p, const sono_target *target);

/* p and the target must outlive the decoder. Destroy *out after a failure too. */
sono_status sono_decoder_create(sono_decoder **out, const sono_decoding *p,
                                const sono_target *target, sono_error *err);
void sono_decoder_destroy(sono_decoder **decoder);

/* Decodes whole frames in the target's space. On a GPU the work is queued on the stream, and two
 * calls must not overlap. Allocates nothing. */
sono_status sono_decoder_run(const sono_decoder *decoder, float *out, const void *in,
                             size_t n_frames, sono_stream stream, sono_error *err);

SONO_END_C

#endif
