/* What kernels/fft/fft.c asks of cuFFT. */
#ifndef SONO_KERNELS_FFT_FFT_CUDA_H
#define SONO_KERNELS_FFT_FFT_CUDA_H

#include "kernels/fft/fft.h"

SONO_BEGIN_C

typedef struct sono_cufft sono_cufft;

sono_status sono_cufft_check(sono_error *err);
sono_status sono_cufft_create(sono_cufft **out, size_t length, size_t n_rows, sono_error *err);
void sono_cufft_destroy(sono_cufft *plan); /* takes NULL */
sono_status sono_cufft_run(const sono_cufft *plan, float *out, const float *in,
                           sono_fft_direction direction, sono_stream stream, sono_error *err);

SONO_END_C

#endif
