/* What the methods of kernels/das/das_method.h do to a vector of samples. Both kinds of DMAS share
 * the code of SONO_METHOD_REAL_DMAS. */
#ifndef SONO_KERNELS_DAS_CPU_DAS_COMBINE_H
#define SONO_KERNELS_DAS_CPU_DAS_COMBINE_H

#include <float.h>

#include "kernels/das/cpu/das_terms.h"

/* What a leg's weight does to P: |w|, or w^2 for DMAS. */
SPECIALISED vf power_weight(const term *t, const head *h, int v, sono_method method)
{
    complex_lanes phasor = unscaled_phasor(t, v);
    vf squared = phasor.re * phasor.re + phasor.im * phasor.im;
    return sono_method_takes_roots(method) ? squared * h->scale * h->scale
                                           : square_root(squared) * h->scale;
}

/* Adds a sample's part to P, and returns what is added to S. */
SPECIALISED complex_lanes combine(vf *power, complex_lanes x, const vf *weight, sono_method method)
{
    if (method == SONO_METHOD_DAS)
        return x;
    if (method == SONO_METHOD_COHERENCE_FACTOR) {
        *power += *weight * (x.re * x.re + x.im * x.im);
        return x;
    }
    vf shrink = inverse_fourth_root(x.re * x.re + FLT_MIN + x.im * x.im);
    complex_lanes root = {x.re * shrink, x.im * shrink};
    *power += *weight * (root.re * root.re);
    return root;
}

#endif
