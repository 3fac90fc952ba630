/* The value-by-value kernels as their definitions read, in float64. */
#include "kernels/pixels/pixels.h"

#include <math.h>

static double real_at(const void *in, sono_dtype dtype, size_t i)
{
    return sono_dtype_load(in, dtype, sono_dtype_is_complex(dtype) ? 2 * i : i);
}

static double imaginary_at(const void *in, sono_dtype dtype, size_t i)
{
    return sono_dtype_is_complex(dtype) ? sono_dtype_load(in, dtype, 2 * i + 1) : 0;
}

static double magnitude_at(const void *in, sono_dtype dtype, size_t i)
{
    return hypot(real_at(in, dtype, i), imaginary_at(in, dtype, i));
}

void sono_to_complex_ref(double *out, const void *in, sono_dtype dtype, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        out[2 * i] = real_at(in, dtype, i);
        out[2 * i + 1] = imaginary_at(in, dtype, i);
    }
}

void sono_mix_ref(double *out, const void *in, sono_dtype dtype, const float *phasors,
                  size_t n_traces, size_t n)
{
    for (size_t i = 0; i < n_traces * n; i++) {
        double real = sono_dtype_load(in, dtype, 2 * i),
               imaginary = sono_dtype_load(in, dtype, 2 * i + 1);
        const float *turn = phasors + 2 * (i % n);
        out[2 * i] = real * turn[0] - imaginary * turn[1];
        out[2 * i + 1] = real * turn[1] + imaginary * turn[0];
    }
}

void sono_magnitude_ref(double *out, const void *in, sono_dtype dtype, size_t n)
{
    for (size_t i = 0; i < n; i++)
        out[i] = magnitude_at(in, dtype, i);
}

void sono_sum_transmits_ref(double *out, const void *in, sono_dtype dtype, bool incoherent,
                            size_t n_frames, size_t n_transmits, size_t n_pixels)
{
    size_t n = sono_dtype_is_complex(dtype) && !incoherent ? 2 * n_pixels : n_pixels;
    for (size_t frame = 0; frame < n_frames; frame++)
        for (size_t i = 0; i < n; i++) {
            double sum = 0;
            for (size_t t = 0; t < n_transmits; t++) {
                size_t at = (frame * n_transmits + t) * n + i;
                sum += incoherent ? magnitude_at(in, dtype, at) : sono_dtype_load(in, dtype, at);
            }
            out[frame * n + i] = sum;
        }
}

void sono_peaks_ref(double *peaks, const void *in, sono_dtype dtype, size_t n_frames, size_t n)
{
    for (size_t frame = 0; frame < n_frames; frame++) {
        peaks[frame] = 0;
        for (size_t i = 0; i < n; i++)
            peaks[frame] = fmax(peaks[frame], magnitude_at(in, dtype, frame * n + i));
    }
}

void sono_decibels_ref(double *out, const void *in, sono_dtype dtype, bool is_power,
                       const double *levels, double range_db, size_t n_frames, size_t n)
{
    for (size_t i = 0; i < n_frames * n; i++) {
        double magnitude = magnitude_at(in, dtype, i);
        double level_db =
            magnitude > 0 ? (is_power ? 10 : 20) * log10(magnitude / levels[i / n]) : -range_db;
        out[i] = fmin(fmax(level_db, -range_db), 0);
    }
}
