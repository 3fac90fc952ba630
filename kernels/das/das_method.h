/* The ways to combine a pixel's pairs. With x the delayed, phase-corrected sample of a pair, w its
 * weight and root(x) = x / sqrt(|x|), each is a function of three sums over the recorded pairs:
 *
 *                     S                 P                     W         image
 *   DAS               sum w x                                           S
 *   COHERENCE_FACTOR  sum w x           sum |w| |x|^2         sum |w|   S |S|^2 / (W P)
 *   DMAS              sum w root(x)                           sum |w|   S |S| / W
 *   REAL_DMAS         sum w root(x)     sum (w root(x))^2     sum |w|   (S^2 - P) / W
 *
 * Each image is linear in S and P once the factor that all pairs share is known, so some of the
 * pairs have a share of it, and the shares add up to it. */
#ifndef SONO_KERNELS_DAS_DAS_METHOD_H
#define SONO_KERNELS_DAS_DAS_METHOD_H

#include <math.h>

#include "base/common.h"

typedef enum {
    SONO_METHOD_DAS,
    SONO_METHOD_COHERENCE_FACTOR,
    SONO_METHOD_DMAS,
    SONO_METHOD_REAL_DMAS, /* for samples with no imaginary part and no carrier to restore */
} sono_method;

SONO_INLINE bool sono_method_takes_roots(sono_method method)
{
    return method == SONO_METHOD_DMAS || method == SONO_METHOD_REAL_DMAS;
}

SONO_INLINE bool sono_method_has_powers(sono_method method)
{
    return method == SONO_METHOD_COHERENCE_FACTOR || method == SONO_METHOD_REAL_DMAS;
}

typedef struct {
    double re, im, power, weight; /* S, P and W */
} sono_das_sums;

SONO_INLINE void sono_das_sums_add(sono_das_sums *sums, sono_das_sums more)
{
    sums->re += more.re;
    sums->im += more.im;
    sums->power += more.power;
    sums->weight += more.weight;
}

/* What multiplies S in the image. The coherence factor passes 1 only by rounding. */
SONO_INLINE double sono_method_factor(sono_method method, sono_das_sums all)
{
    const double squared = all.re * all.re + all.im * all.im;
    if (method == SONO_METHOD_DAS)
        return 1;
    if (all.weight == 0)
        return 0;
    if (isinf(all.power))
        return NAN; /* rather than an image that is quietly zero */
    if (method == SONO_METHOD_COHERENCE_FACTOR)
        return all.power == 0 ? 0 : SONO_MIN(squared / (all.weight * all.power), 1.0);
    return (method == SONO_METHOD_DMAS ? sqrt(squared) : all.re) / all.weight;
}

SONO_INLINE void sono_method_share(double out[2], sono_method method, sono_das_sums part,
                                   sono_das_sums all)
{
    const double factor = sono_method_factor(method, all);
    out[0] = factor * part.re;
    out[1] = factor * part.im;
    if (method == SONO_METHOD_REAL_DMAS && all.weight != 0)
        out[0] -= part.power / all.weight;
}

#endif
