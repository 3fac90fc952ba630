/* Reads a trace between its samples, at another delay in each lane. */
#ifndef SONO_KERNELS_DELAYED_INTERPOLATE_LANES_H
#define SONO_KERNELS_DELAYED_INTERPOLATE_LANES_H

#include "kernels/delayed/lanes.h"

/* In samples. */
typedef struct {
    vi whole;
    vf fraction;
} lane_delay;

/* The trace at the sum of two delays. */
LANE_CODE vc interpolate(const float *trace, int n_samples, lane_delay a, lane_delay b,
                         bool is_cubic)
{
    const vf sum = a.fraction + b.fraction;
    const vi carries = sum >= 1, first = a.whole + b.whole + one_if(carries) - (int)is_cubic;
    const vf u = choose(carries, sum - 1, sum), v = 1 - u;
    vc value = complex_zeros();
    if (is_cubic) {
        add_samples(&value.re, &value.im, trace, n_samples, first, -0.5f * u * v * v,
                    (1.5f * u - 2.5f) * u * u + 1);
        add_samples(&value.re, &value.im, trace, n_samples, first + 2,
                    (1.5f * v - 2.5f) * v * v + 1, -0.5f * v * u * u);
    } else {
        add_samples(&value.re, &value.im, trace, n_samples, first, v, u);
    }
    return value;
}

#endif
