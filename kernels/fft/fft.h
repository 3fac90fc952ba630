/* Fast Fourier transforms of rows of complex64: KISS FFT's on a CPU and cuFFT's on a GPU. Each
 * library is loaded by name, when a stage needs it.
 *
 *   out[k] = the sum over n of in[n] * exp(-+ 2 pi j k n / length)
 *
 * The forward transform has the minus sign. Neither direction divides by the length. */
#ifndef SONO_KERNELS_FFT_FFT_H
#define SONO_KERNELS_FFT_FFT_H

#include "base/target.h"

SONO_BEGIN_C

typedef enum { SONO_FFT_FORWARD, SONO_FFT_INVERSE } sono_fft_direction;

typedef struct sono_fft sono_fft;

/* The least length from n on that is quick to transform. Plans take only such lengths. */
size_t sono_fft_length(size_t n);

/* Refuses a target whose library is missing, so that configure can tell before anything starts. */
sono_status sono_fft_check(const sono_target *target, sono_error *err);

/* About what create takes in the target's space. */
size_t sono_fft_bytes(size_t length, size_t n_rows, const sono_target *target);

/* A plan for n_rows at a time. The target must outlive it. Destroy *out after a failure too. */
sono_status sono_fft_create(sono_fft **out, size_t length, size_t n_rows, const sono_target *target,
                            sono_error *err);
void sono_fft_destroy(sono_fft **fft);

/* Transforms all the plan's rows, on the target's threads or queued on the stream. `out` and `in`
 * are [row][length] in the target's space, and do not overlap. Two runs of one plan share its work
 * space on a GPU, so they must not overlap in time. Allocates nothing. */
sono_status sono_fft_run(const sono_fft *fft, float *out, const float *in,
                         sono_fft_direction direction, sono_stream stream, sono_error *err);

/* With a CPU's plan: one row, on the calling thread. Any number of threads may call it at once. */
void sono_fft_row(const sono_fft *fft, float *out, const float *in, sono_fft_direction direction);

/* For references and for designing filters: one row of complex128, in place, on the host. The
 * length is a power of two. */
void sono_fft_ref(double *row, size_t length, sono_fft_direction direction);

/* The least power of two from n on. */
size_t sono_fft_ref_length(size_t n);

SONO_END_C

#endif
