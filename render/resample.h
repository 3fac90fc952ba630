/* Resamples the points of a grid axis to the pixels of a picture. Every point's value appears
 * unblended in some pixel, unless a stronger value falls in the same pixel. */
#ifndef SONO_RENDER_RESAMPLE_H
#define SONO_RENDER_RESAMPLE_H

#include <math.h>

#include "base/common.h"

/* A pixel shows the strongest of n_points from `first`. If n_points is 0, it shows a blend of point
 * `first` and the next. */
typedef struct {
    size_t first, n_points;
    float next_share;
} sono_footprint;

/* Each point stands for an equal share of the pixels. */
void sono_resample_plan(sono_footprint *footprints, size_t n_pixels, size_t n_points,
                        bool reversed);

typedef struct {
    float nothing; /* the value that means no echo */
    float jump;    /* neighbours that differ by more are not blended */
} sono_sampling;

/* Returns the value of greater magnitude. NaN marks a gap, and is weaker than any number. */
static inline float sono_stronger(float a, float b)
{
    return fabsf(b) > fabsf(a) || isnan(a) ? b : a;
}

/* Across a jump or beside a gap, it returns the nearer value and does not blend. */
static inline float sono_blend(float a, float b, float b_share, float jump)
{
    return fabsf(b - a) <= jump ? a + b_share * (b - a) : b_share < 0.5f ? a : b;
}

/* One pixel of each of n lines that lie side by side: point i of line k is points[i * n + k]. */
static inline void sono_resample(float *restrict pixels, const float *restrict points, size_t n,
                                 sono_footprint f, float jump)
{
    points += f.first * n;
    for (size_t k = 0; k < n; k++)
        pixels[k] =
            f.n_points ? points[k] : sono_blend(points[k], points[n + k], f.next_share, jump);
    for (size_t i = 1; i < f.n_points; i++)
        for (size_t k = 0; k < n; k++)
            pixels[k] = sono_stronger(pixels[k], points[i * n + k]);
}

#endif
