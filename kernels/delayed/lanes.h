/* Vectors that are a warp on a GPU and a register on a CPU, so that one text serves both. On a CPU
 * the including file defines LANES. Code outside these functions is run by every lane of a warp. */
#ifndef SONO_KERNELS_DELAYED_LANES_H
#define SONO_KERNELS_DELAYED_LANES_H

#include <math.h>
#include <stdint.h>
#include <string.h>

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
LANE_CODE vf square_root(vf v) { return sqrtf(v); }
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
LANE_CODE vf gather(const float *from, vi at) { return from[at]; }

/* Reads a complex sample in each lane, or 0 outside the trace. */
LANE_CODE void gather_samples(vf *re, vf *im, const float *trace, vi at, int n_samples)
{
    const float2 value =
        (unsigned)at < (unsigned)n_samples ? __ldg((const float2 *)trace + at) : float2{0, 0};
    *re = value.x;
    *im = value.y;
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
#define FOR_EACH_LANE(l) UNROLLED for (int l = 0; (l) < LANES; (l)++)
#define FOR_EACH(i, n) for (int i = 0; (i) < (n); (i)++)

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

LANE_CODE void gather_samples(vf *re, vf *im, const float *trace, vi at, int n_samples)
{
    typedef uint64_t pairs __attribute__((vector_size(8 * LANES)));
    const vi is_recorded = (at >= 0) & (at < n_samples), inside = at & is_recorded;
    pairs values = {0};
    FOR_EACH_LANE (l) {
        uint64_t value;
        memcpy(&value, trace + 2 * (size_t)(uint32_t)inside[l], sizeof value);
        values[l] = value;
    }
    *re = (vf)(__builtin_convertvector(values, vi) & is_recorded);
    *im = (vf)(__builtin_convertvector(values >> 32, vi) & is_recorded);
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

#endif
