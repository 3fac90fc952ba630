/* The radix-2 FFT in float64, which KISS FFT as Debian builds it does not have. */
#include "kernels/fft/fft.h"

#include <complex.h>

size_t sono_fft_ref_length(size_t n)
{
    size_t length = 1;
    while (length < n)
        length *= 2;
    return length;
}

static void reverse_bits(double complex *x, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        size_t reversed = 0;
        for (size_t bit = 1; bit < length; bit *= 2)
            reversed = 2 * reversed + !!(i & bit);
        if (i < reversed) {
            double complex kept = x[i];
            x[i] = x[reversed];
            x[reversed] = kept;
        }
    }
}

void sono_fft_ref(double *row, size_t length, sono_fft_direction direction)
{
    double complex *x = (double complex *)row;
    double half_turn = direction == SONO_FFT_FORWARD ? -SONO_PI : SONO_PI;
    reverse_bits(x, length);
    for (size_t half = 1; half < length; half *= 2)
        for (size_t k = 0; k < half; k++) {
            double complex twiddle = cexp(I * half_turn * (double)k / (double)half);
            for (size_t i = k; i < length; i += 2 * half) {
                double complex odd = twiddle * x[i + half];
                x[i + half] = x[i] - odd;
                x[i] += odd;
            }
        }
}
