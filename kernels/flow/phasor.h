/* Complex arithmetic that C and CUDA share. It is in float32, unless a reference first defines
 * SONO_REAL as double. */
#ifndef SONO_KERNELS_FLOW_PHASOR_H
#define SONO_KERNELS_FLOW_PHASOR_H

#include <math.h>

#include "base/common.h"

#ifdef SONO_REAL
#define SONO_MATH(function) function
#else
#define SONO_REAL float
#define SONO_MATH(function) function##f
#endif

typedef SONO_REAL sono_real;

/* The alignment lets a GPU load both parts at once. A CPU takes a caller's arrays as they are. */
#ifdef __CUDACC__
typedef struct __align__(2 * sizeof(sono_real))
{
#else
typedef struct {
#endif
    sono_real re, im;
}
sono_phasor;

SONO_INLINE sono_phasor sono_phasor_of(sono_real re, sono_real im)
{
    const sono_phasor z = {re, im};
    return z;
}

/* exp(j radians) */
SONO_INLINE sono_phasor sono_phasor_at(sono_real radians)
{
    return sono_phasor_of(SONO_MATH(cos)(radians), SONO_MATH(sin)(radians));
}

SONO_INLINE sono_phasor sono_phasor_scaled(sono_phasor a, sono_real times)
{
    return sono_phasor_of(times * a.re, times * a.im);
}

/* a + times b */
SONO_INLINE sono_phasor sono_phasor_plus(sono_phasor a, sono_real times, sono_phasor b)
{
    return sono_phasor_of(a.re + times * b.re, a.im + times * b.im);
}

SONO_INLINE sono_phasor sono_phasor_times(sono_phasor a, sono_phasor b)
{
    return sono_phasor_of(a.re * b.re - a.im * b.im, a.im * b.re + a.re * b.im);
}

/* a conj(b) */
SONO_INLINE sono_phasor sono_phasor_cross(sono_phasor a, sono_phasor b)
{
    return sono_phasor_of(a.re * b.re + a.im * b.im, a.im * b.re - a.re * b.im);
}

SONO_INLINE sono_real sono_phasor_power(sono_phasor a) { return a.re * a.re + a.im * a.im; }
SONO_INLINE sono_real sono_phasor_angle(sono_phasor a) { return SONO_MATH(atan2)(a.im, a.re); }

/* a / |a|, or 1 if a is 0. Nothing overflows on the way. */
SONO_INLINE sono_phasor sono_phasor_unit(sono_phasor a)
{
    const sono_real size = SONO_MATH(hypot)(a.re, a.im);
    return size == 0 ? sono_phasor_of(1, 0) : sono_phasor_of(a.re / size, a.im / size);
}

/* NaN stays NaN. */
SONO_INLINE sono_real sono_real_within(sono_real value, sono_real least, sono_real most)
{
    return value < least ? least : value > most ? most : value;
}

#endif
