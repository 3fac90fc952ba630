/* The windows, the interpolator and the least-squares fit of a registration. */
#ifndef SONO_KERNELS_FLOW_SHIFT_FIT_H
#define SONO_KERNELS_FLOW_SHIFT_FIT_H

#include "kernels/flow/phasor.h"
#include "kernels/flow/shift.h"

enum {
    SONO_SHIFT_TAPS = 10, /* at floor(shift) - 4 to floor(shift) + 5 */
    SONO_SHIFT_FITS = 5,

    /* The image's level is fitted to these: the reference's slopes, its level, and 1. */
    SONO_FIT_LEVEL = 3,
    SONO_FIT_TERMS = 5,

    /* For each of them, its products with those up to it and with the image's level. Last comes the
     * complex correlation of the two images. */
    SONO_FIT_PHASE = SONO_FIT_TERMS * (SONO_FIT_TERMS + 3) / 2,
    SONO_FIT_SUMS = SONO_FIT_PHASE + 2,
};

SONO_INLINE size_t sono_shift_size(const int counts[3])
{
    return (size_t)counts[0] * counts[1] * counts[2];
}

SONO_INLINE sono_phasor sono_finite_or_zero(sono_phasor z)
{
    return isfinite(z.re) && isfinite(z.im) ? z : sono_phasor_of(0, 0);
}

/* What is compared: the magnitude of a complex value, and a real one as it is. It has no branch,
 * so that loops over it are vectorised. */
SONO_INLINE sono_real sono_shift_level(const sono_shift *s, sono_phasor z)
{
    const sono_real share = s->is_complex;
    return share * SONO_MATH(sqrt)(sono_phasor_power(z)) + (1 - share) * z.re;
}

/* A Tukey window, which keeps the image's edges from correlating at a shift of 0. */
SONO_INLINE sono_real sono_shift_taper(int index, int count)
{
    const sono_real inside =
        (sono_real)(2 * SONO_MIN(index, count - 1 - index) + 1) / (sono_real)count;
    const sono_real root = 2 * inside >= 1 ? 1 : SONO_MATH(sin)((sono_real)SONO_PI * inside);
    return root * root;
}

/* The cross spectrum, half whitened: broad bright regions then do not swamp the fine detail. */
SONO_INLINE sono_phasor sono_shift_whiten(sono_phasor image, sono_phasor reference)
{
    const sono_phasor product = sono_phasor_cross(image, reference);
    const sono_real size = SONO_MATH(hypot)(product.re, product.im);
    return size > 0 ? sono_phasor_scaled(product, 1 / SONO_MATH(sqrt)(size)) : product;
}

/* The shift at the top of a parabola through a circular correlation's peak and its neighbours. */
SONO_INLINE sono_real sono_shift_at_peak(int index, int length, sono_real before, sono_real peak,
                                         sono_real after)
{
    const sono_real curvature = 2 * peak - before - after;
    return (sono_real)(2 * index > length ? index - length : index) +
           (curvature > 0 ? (after - before) / (2 * curvature) : 0);
}

/* A sinc under a cosine window, u pixels from its centre. */
SONO_INLINE sono_real sono_shift_kernel(sono_real u)
{
    const sono_real radians = (sono_real)SONO_PI * u,
                    window = SONO_MATH(cos)(radians / SONO_SHIFT_TAPS);
    return u == 0 ? 1 : window * window * SONO_MATH(sin)(radians) / radians;
}

/* An interpolator's weights for the pixels from `offset` on. */
typedef struct {
    int offset;
    sono_real weights[SONO_SHIFT_TAPS];
} sono_taps;

SONO_INLINE sono_taps sono_taps_at(sono_real shift)
{
    sono_taps taps;
    sono_real sum = 0;
    taps.offset = (int)SONO_MATH(floor)(shift) + 1 - SONO_SHIFT_TAPS / 2;
    for (int t = 0; t < SONO_SHIFT_TAPS; t++)
        sum += taps.weights[t] = sono_shift_kernel((sono_real)(taps.offset + t) - shift);
    for (int t = 0; t < SONO_SHIFT_TAPS; t++)
        taps.weights[t] /= sum;
    return taps;
}

/* The interpolator's derivative at a shift of 0 weighs the pixel t ahead by this, and the one t
 * behind by its negative. */
SONO_INLINE sono_real sono_slope_weight(int t)
{
    const sono_real window = SONO_MATH(cos)((sono_real)SONO_PI * (sono_real)t / SONO_SHIFT_TAPS);
    return (t % 2 ? 1 : -1) * window * window / (sono_real)t;
}

/* The slope of the level, from that of the value. */
SONO_INLINE sono_real sono_level_slope(const sono_shift *s, sono_phasor value, sono_phasor slope)
{
    return s->is_complex ? sono_phasor_cross(slope, sono_phasor_unit(value)).re : slope.re;
}

/* A pixel's weight in the fit along one axis. It falls to 0 where either image's interpolator would
 * pass an edge, and it does so gradually so that the fit does not jump with the shift. */
SONO_INLINE sono_real sono_fit_weight(int index, int count, sono_real shift)
{
    const int margin = SONO_MIN(SONO_SHIFT_TAPS / 2 - 1, count / 4);
    const sono_real at = (sono_real)index, low = shift < 0 ? at + shift : at,
                    high = shift < 0 ? at : at + shift;
    return sono_real_within(low + (sono_real)(1 - margin), 0, 1) *
           sono_real_within((sono_real)(count - margin) - high, 0, 1);
}

/* The pixel nearest to where `index` has moved, or -1 if that is outside the image. */
SONO_INLINE int sono_moved_index(int index, int count, sono_real shift)
{
    const int moved = index + (int)SONO_MATH(floor)(shift + (sono_real)0.5);
    return moved < count ? SONO_MAX(moved, -1) : -1;
}

SONO_INLINE int sono_nearest_index(int index, int count)
{
    return SONO_MIN(SONO_MAX(index, 0), count - 1);
}

/* Where the sum of term i times term j lies, for j <= i. With j = i + 1 it is that of term i times
 * the image's level. */
SONO_INLINE int sono_fit_sum(int i, int j) { return i * (i + 3) / 2 + j; }

/* Solves level = gain (reference level - step . slopes) + offset, and adds the step to the shift.
 * The ridge leaves a shift alone along an axis on which the reference has no detail. */
SONO_INLINE void sono_refine_shift(sono_real shift[3], const double *sums)
{
    double a[SONO_FIT_TERMS][SONO_FIT_TERMS + 1];
    for (int i = 0; i < SONO_FIT_TERMS; i++) {
        for (int j = 0; j <= i; j++)
            a[i][j] = a[j][i] = sums[sono_fit_sum(i, j)];
        a[i][SONO_FIT_TERMS] = sums[sono_fit_sum(i, i + 1)];
    }
    const double ridge = 1e-8 * a[SONO_FIT_LEVEL][SONO_FIT_LEVEL];
    for (int i = 0; i <= SONO_FIT_LEVEL; i++)
        a[i][i] += ridge;
    for (int i = 0; i < SONO_FIT_TERMS; i++) {
        if (!(a[i][i] > 0))
            return;
        for (int row = 0; row < SONO_FIT_TERMS; row++) {
            const double times = row == i ? 0 : a[row][i] / a[i][i];
            for (int j = 0; j <= SONO_FIT_TERMS; j++)
                a[row][j] -= times * a[i][j];
        }
    }
    const double gain = a[SONO_FIT_LEVEL][SONO_FIT_TERMS] / a[SONO_FIT_LEVEL][SONO_FIT_LEVEL];
    for (int axis = 0; axis < 3 && gain > 0; axis++) {
        const sono_real step = (sono_real)(-a[axis][SONO_FIT_TERMS] / (a[axis][axis] * gain));
        shift[axis] += isfinite(step) ? sono_real_within(step, -4, 4) : 0;
    }
}

#endif
