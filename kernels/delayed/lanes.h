/* Vectors that are a warp on a GPU and a register on a CPU, so that one text serves both. On a CPU
 * the including file defines LANES. Code outside these functions is run by every lane of a warp. */
#ifndef SONO_KERNELS_DELAYED_LANES_H
#define SONO_KERNELS_DELAYED_LANES_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/common.h"

#ifdef __CUDACC__

#define LANES 32
#define LANE_CODE static __device__ __forceinline__
#define UNROLLED _Pragma("unroll")

typedef float vf;
typedef int32_t vi;

LANE_CODE vi lane_numbers(void) { return (int)(threadIdx.x % LANES); }

/* A loop whose turns are independent, and are dealt out to the lanes. */
#define FOR_EACH(i, n) for (int i = lane_numbers(); i < (n); i += LANES)

/* Makes what the lanes have stored visible to each other. */
LANE_CODE void sync_lanes(void) { __syncwarp(); }

LANE_CODE vf every_lane(float value) { return value; }
LANE_CODE vf load(const float *from) { return from[lane_numbers()]; }
LANE_CODE void store(float *to, vf v) { to[lane_numbers()] = v; }
LANE_CODE vi as_integers(vf v) { return __float_as_int(v); }
LANE_CODE vf choose(vi mask, vf yes, vf no) { return mask ? yes : no; }
LANE_CODE vi one_if(vi mask) { return mask != 0; }
LANE_CODE vf as_floats(vi v) { return (float)v; }
LANE_CODE vi round_down(vf v) { return __float2int_rd(v); }
LANE_CODE vf square_root(vf v) { return sqrtf(v); }
LANE_CODE void sine_and_cosine(vf *sine, vf *cosine, vf radians)
{
    __sincosf(radians, sine, cosine);
}
LANE_CODE vf absolute(vf v) { return fabsf(v); }
LANE_CODE float first_lane(vf v) { return __shfl_sync(~0u, v, 0); }
LANE_CODE bool any_lane(vi mask) { return __any_sync(~0u, mask); }

LANE_CODE float sum_lanes(vf v)
{
    UNROLLED
    for (int step = LANES / 2; step; step /= 2)
        v += __shfl_xor_sync(~0u, v, step);
    return v;
}

LANE_CODE float max_lanes(vf v)
{
    UNROLLED
    for (int step = LANES / 2; step; step /= 2)
        v = fmaxf(v, __shfl_xor_sync(~0u, v, step));
    return v;
}

/* Reads from[at] in each lane. */
LANE_CODE vf gather(const float *from, vi at)
{
    asm("" : "+l"(from)); /* or its 64-bit address is worked out again for each load */
    return __ldg(from + at);
}

/* Adds a * trace[at] + b * trace[at + 1] in each lane. A complex trace is 0 beyond its ends. */
LANE_CODE void add_samples(vf *re, vf *im, const float *trace, int n_samples, vi at, vf a, vf b)
{
    const float2 *from = (const float2 *)trace + at, zero = {0, 0};
    const float2 first = (unsigned)at < (unsigned)n_samples ? __ldg(from) : zero;
    const float2 second = (unsigned)(at + 1) < (unsigned)n_samples ? __ldg(from + 1) : zero;
    *re += a * first.x + b * second.x;
    *im += a * first.y + b * second.y;
}

/* Lists the places of the values that are not 0, and returns how many there are. */
LANE_CODE int list_nonzero(int32_t *places, const float *values, int n_padded)
{
    int n = 0;
    FOR_EACH (i, n_padded) {
        const bool is_listed = values[i] != 0;
        const unsigned listed = __ballot_sync(~0u, is_listed);
        if (is_listed)
            places[n + __popc(listed & ((1u << lane_numbers()) - 1))] = i;
        n += __popc(listed);
    }
    return n;
}

#else

#define LANE_CODE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define FOR_EACH_LANE(l) UNROLLED for (int(l) = 0; (l) < LANES; (l)++)
#define FOR_EACH(i, n) for (int(i) = 0; (i) < (n); (i)++)

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));

LANE_CODE vi lane_numbers(void)
{
    vi v = {0};
    FOR_EACH_LANE (l)
        v[l] = l;
    return v;
}

LANE_CODE void sync_lanes(void) {}
LANE_CODE vf every_lane(float value) { return value - (vf){0}; }

LANE_CODE vf load(const float *from)
{
    vf v;
    memcpy(&v, from, sizeof v);
    return v;
}

LANE_CODE void store(float *to, vf v) { memcpy(to, &v, sizeof v); }
LANE_CODE vi as_integers(vf v) { return (vi)v; }
LANE_CODE vf choose(vi mask, vf yes, vf no) { return (vf)((mask & (vi)yes) | (~mask & (vi)no)); }
LANE_CODE vi one_if(vi mask) { return -mask; }
LANE_CODE vf absolute(vf v) { return (vf)((vi)v & INT32_MAX); }
LANE_CODE float first_lane(vf v) { return v[0]; }

LANE_CODE vf as_floats(vi v) { return __builtin_convertvector(v, vf); }

LANE_CODE vi round_down(vf v)
{
    const vi towards_zero = __builtin_convertvector(v, vi);
    return towards_zero - one_if(as_floats(towards_zero) > v);
}

/* Within half a turn of 0, by Taylor's series. */
LANE_CODE void sine_and_cosine(vf *sine, vf *cosine, vf radians)
{
    const vf squared = radians * radians;
    vf odd = every_lane(0), even = every_lane(0);
    double term = 1 / 1307674368000.0; /* 1 / 15! */
    UNROLLED
    for (int k = 15; k > 0; k -= 2) {
        odd = (float)term - odd * squared;
        even = (float)(term * k) - even * squared;
        term *= k * (k - 1);
    }
    *sine = radians * odd;
    *cosine = even;
}

LANE_CODE vf square_root(vf v)
{
    FOR_EACH_LANE (l)
        v[l] = sqrtf(v[l]);
    return v;
}

LANE_CODE bool any_lane(vi mask)
{
    uint64_t pairs[LANES / 2], any = 0;
    memcpy(pairs, &mask, sizeof mask);
    for (int i = 0; i < LANES / 2; i++)
        any |= pairs[i];
    return any;
}

LANE_CODE float sum_lanes(vf v)
{
    float sum = 0;
    FOR_EACH_LANE (l)
        sum += v[l];
    return sum;
}

LANE_CODE float max_lanes(vf v)
{
    float most = v[0];
    FOR_EACH_LANE (l)
        most = v[l] > most ? v[l] : most;
    return most;
}

/* The places rise, or end in zeros, so their two ends tell whether they are consecutive. */
LANE_CODE vf gather(const float *from, vi at)
{
    if (at[LANES - 1] - at[0] == LANES - 1)
        return load(from + at[0]);
    vf v = {0};
    FOR_EACH_LANE (l)
        v[l] = from[at[l]];
    return v;
}

typedef float quad __attribute__((vector_size(16)));

LANE_CODE quad load_quad(const float *trace, const uint32_t *at)
{
    quad q;
    memcpy(&q, trace + 2 * (size_t)*at, sizeof q);
    return q;
}

#define JOIN_QUADS(trace, at)                                                                      \
    __builtin_shufflevector(load_quad(trace, at), load_quad(trace, (at) + 1), 0, 1, 2, 3, 4, 5, 6, \
                            7)

/* load_quads joins the pairs of samples at LANES / 4 places. */
#if LANES == 4
#define EVERY_OTHER(k) k, (k) + 2, (k) + 4, (k) + 6
LANE_CODE vf load_quads(const float *trace, const uint32_t *at) { return load_quad(trace, at); }
#elif LANES == 8
#define EVERY_OTHER(k) k, (k) + 2, (k) + 4, (k) + 6, (k) + 8, (k) + 10, (k) + 12, (k) + 14
LANE_CODE vf load_quads(const float *trace, const uint32_t *at) { return JOIN_QUADS(trace, at); }
#else
#define EIGHT_OF(k) k, (k) + 2, (k) + 4, (k) + 6, (k) + 8, (k) + 10, (k) + 12, (k) + 14
#define EVERY_OTHER(k) EIGHT_OF(k), EIGHT_OF((k) + 16)
LANE_CODE vf load_quads(const float *trace, const uint32_t *at)
{
    return __builtin_shufflevector(JOIN_QUADS(trace, at), JOIN_QUADS(trace, at + 2), 0, 1, 2, 3, 4,
                                   5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}
#endif

LANE_CODE vf even_of(vf a, vf b) { return __builtin_shufflevector(a, b, EVERY_OTHER(0)); }
LANE_CODE vf odd_of(vf a, vf b) { return __builtin_shufflevector(a, b, EVERY_OTHER(1)); }

/* Both samples are loaded at once, from the nearest place inside the trace. */
LANE_CODE void add_samples(vf *re, vf *im, const float *trace, int n_samples, vi at, vf a, vf b)
{
    const vf zero = every_lane(0);
    if (n_samples == 1) {
        const vf weight = choose(at == 0, a, choose(at == -1, b, zero));
        *re += weight * trace[0];
        *im += weight * trace[1];
        return;
    }
    const vi is_late = at > n_samples - 2,
             start = (at & (at > 0) & ~is_late) | ((n_samples - 2) & is_late);
    const vf first = choose(at == start, a, choose(at == -1, b, zero));
    const vf second = choose(at == start, b, choose(at == n_samples - 1, a, zero));
    uint32_t starts[LANES];
    memcpy(starts, &start, sizeof starts);
    __asm__("" : "+m"(starts)); /* Loads are quicker than taking each lane out of the register. */
    vf rows[4];
    UNROLLED
    for (size_t k = 0; k < 4; k++)
        rows[k] = load_quads(trace, starts + k * LANES / 4);
    const vf re_low = even_of(rows[0], rows[1]), re_high = even_of(rows[2], rows[3]);
    const vf im_low = odd_of(rows[0], rows[1]), im_high = odd_of(rows[2], rows[3]);
    *re += first * even_of(re_low, re_high) + second * odd_of(re_low, re_high);
    *im += first * even_of(im_low, im_high) + second * odd_of(im_low, im_high);
}

LANE_CODE int list_nonzero(int32_t *places, const float *values, int n_padded)
{
    int n = 0;
    FOR_EACH (i, n_padded) {
        places[n] = i;
        n += values[i] != 0;
    }
    return n;
}

#endif

/* Complex numbers, one in each lane. */
typedef struct {
    vf re, im;
} vc;

LANE_CODE vc complex_lanes(vf re, vf im)
{
    const vc v = {re, im};
    return v;
}

LANE_CODE vc complex_zeros(void) { return complex_lanes(every_lane(0), every_lane(0)); }

/* sum + a * b */
LANE_CODE vc add_complex_product(vc sum, vc a, vc b)
{
    return complex_lanes(sum.re + a.re * b.re - a.im * b.im, sum.im + a.re * b.im + a.im * b.re);
}

LANE_CODE vf larger(vf a, vf b) { return choose(a > b, a, b); }
LANE_CODE vf smaller(vf a, vf b) { return choose(a < b, a, b); }

/* exp(2 pi j turns) */
LANE_CODE vc phasor_of(vf turns)
{
    vc v;
    sine_and_cosine(&v.im, &v.re,
                    (float)(2 * SONO_PI) * (turns - as_floats(round_down(turns + 0.5f))));
    return v;
}

#endif
