/* The window and the length of a Kaiser-windowed sinc filter. */
#ifndef SONO_KERNELS_KAISER_H
#define SONO_KERNELS_KAISER_H

#include <math.h>

#include "base/common.h"

/* Taps on each side of the middle one, by Kaiser's rule, for a stop band stop_db down. */
static inline double sono_kaiser_half_length(double stop_db, double sample_rate_hz,
                                             double transition_hz)
{
    return ceil((stop_db - 7.95) / (2.285 * 4 * SONO_PI) * sample_rate_hz / transition_hz);
}

/* The window at u, which runs from -1 to 1: a Bessel function I0, not normalised. */
static inline double sono_kaiser(double beta, double u)
{
    double x = beta * sqrt(1 - u * u), sum = 1, term = 1;
    for (int k = 1; term > 1e-17 * sum; k++) {
        term *= x * x / (4.0 * k * k);
        sum += term;
    }
    return sum;
}

static inline double sono_sinc(double x) { return x == 0 ? 1 : sin(SONO_PI * x) / (SONO_PI * x); }

#endif
