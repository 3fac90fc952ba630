/* A trace as polynomial pieces, one from each sample to the next, so that one load from shared
 * memory serves a sum; and the arithmetic that sums them, in half and in single precision.
 *
 * The pieces of a quarter's four transmits at one sample lie together, as a knot. A delay is a
 * fixed-point word that counts knots from the start of shared memory, so one integer addition
 * finds a pair's place there. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_PIECES_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_PIECES_CUH

#include <cuda_fp16.h>

#include "kernels/das/cuda/das_scene.cuh"

namespace sono_das
{

/* Coefficients in u - 1/2, for u from 0 to 1, of the line through two samples or the Catmull-Rom
 * curve between the middle two of four. */
__device__ inline void fit(float2 (&c)[2], const float2 (&x)[2])
{
    c[1] = add_scaled(x[1], x[0], -1);
    c[0] = add_scaled(x[0], c[1], 0.5f);
}

__device__ inline void fit(float2 (&c)[4], const float2 (&x)[4])
{
    const float2 inner = add_scaled(x[2], x[1], 1), outer = add_scaled(x[3], x[0], 1);
    const float2 rise = add_scaled(x[2], x[1], -1), wide_rise = add_scaled(x[3], x[0], -1);
    auto mix = [](float2 a, float ka, float2 b, float kb) {
        return add_scaled({a.x * ka, a.y * ka}, b, kb);
    };
    c[0] = mix(inner, 0.5625f, outer, -0.0625f);
    c[1] = mix(rise, 1.375f, wide_rise, -0.125f);
    c[2] = mix(inner, -0.25f, outer, 0.25f);
    c[3] = mix(rise, -1.5f, wide_rise, 0.5f);
}

__device__ inline half2 halves(unsigned word)
{
    half2 pair;
    memcpy((void *)&pair, &word, sizeof word);
    return pair;
}

__device__ inline unsigned pack(float2 value)
{
    const half2 pair = __float22half2_rn(value);
    unsigned word;
    memcpy(&word, &pair, sizeof word);
    return word;
}

/* One instruction of the integer unit. A sum of two may go to the multiplier instead, which half
 * precision keeps busy. */
__device__ inline unsigned add_three(unsigned a, unsigned b, unsigned c)
{
    unsigned sum;
    asm("{ .reg .u32 t; add.u32 t, %1, %2; add.u32 %0, t, %3; }"
        : "=r"(sum)
        : "r"(a), "r"(b), "r"(c));
    return sum;
}

/* (a & mask) | bits, in one instruction. */
__device__ inline unsigned keep_and_set(unsigned a, unsigned mask, unsigned bits)
{
    unsigned result;
    asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(result) : "r"(a), "r"(mask), "r"(bits));
    return result;
}

/* Delays have 10 bits of fraction, at the bottom. In a transmit's delay the 8 bits above them are
 * ones, which pass the carry on to the index. One logical operation then turns the sum's low half
 * into the half-precision number 1 + u, and one shift makes the rest an address. */
template <int N_TAPS> struct half_pieces {
    static constexpr int TAPS = N_TAPS;
    static constexpr bool SCALED = true;
    static constexpr unsigned KNOT = 1 << 18, ONE = 0x3C00;

    /* Words, not half2, which the compiler would move one at a time. */
    struct alignas(4 * TAPS) piece {
        unsigned c[TAPS];
    };
    using sample = half2;
    using turn = half2;
    struct sum {
        half2 by_cos, by_sin;
    };

    /* A line is kept as a function of 1 + u. Its intercept takes up the slope's rounding. */
    static __device__ piece make_piece(const float2 (&c)[TAPS])
    {
        piece p;
#pragma unroll
        for (int k = 0; k < TAPS; k++)
            p.c[k] = pack(c[k]);
        if (TAPS == 2)
            p.c[0] = pack(add_scaled(c[0], __half22float2(halves(p.c[1])), -1.5f));
        return p;
    }

    /* The exponent of 8192 stays in the word; a transmit's delay takes it out of the sum. */
    static __device__ unsigned receive_delay(float samples)
    {
        const unsigned fixed = __float_as_uint(samples + 8192);
        return fixed + (KNOT / 1024 - 1) * (fixed & ~1023u);
    }

    static __device__ unsigned transmit_delay(float samples, unsigned knots)
    {
        return receive_delay(samples) + knots * KNOT + (KNOT - 1024) - 2 * receive_delay(0);
    }

    static __device__ turn make_turn(float2 w) { return __float22half2_rn(w); }
    static __device__ sum zero() { return {__float2half2_rn(0), __float2half2_rn(0)}; }

    /* read takes the piece `step` after the one that is selected in the delay's knot. */
    static __device__ unsigned select(unsigned slot) { return slot << 16 | ONE; }

    static __device__ half2 read(int step, unsigned selected, unsigned delay)
    {
        constexpr unsigned SHIFT = TAPS == 2 ? 13 : 12;
        const unsigned word = keep_and_set(delay, ~(KNOT - 1024), selected);
        const piece p =
            *shared_at<piece>((word >> SHIFT) - (ONE >> SHIFT) + step * unsigned(sizeof(piece)));
        half2 u = __low2half2(halves(word));
        if (TAPS > 2)
            u = __hsub2(u, __float2half2_rn(1.5f));
        half2 value = halves(p.c[TAPS - 1]);
#pragma unroll
        for (int k = TAPS - 2; k >= 0; k--)
            value = __hfma2(value, u, halves(p.c[k]));
        return value;
    }

    /* Squares leave half precision's range at both ends, so they are taken in float32. */
    static __device__ float2 widen(half2 value) { return __half22float2(value); }

    /* The floor keeps the factors finite, and is far under the least square but zero. */
    static __device__ void take_roots(sample (&x)[2])
    {
        const turn shrink = make_turn({inverse_fourth_root(add_power(0x1p-60f, widen(x[0]))),
                                       inverse_fourth_root(add_power(0x1p-60f, widen(x[1])))});
        x[0] = times(x[0], shrink, 0);
        x[1] = times(x[1], shrink, 1);
    }

    /* The value times one of the two parts of `factors`. */
    static __device__ half2 times(half2 value, turn factors, int part)
    {
        return __hmul2(value, part ? __high2half2(factors) : __low2half2(factors));
    }

    static __device__ void add(sum &s, half2 value, turn w)
    {
        s.by_cos = __hfma2(value, __low2half2(w), s.by_cos);
        s.by_sin = __hfma2(value, __high2half2(w), s.by_sin);
    }

    static __device__ float2 total(sum s)
    {
        const half2 times_j = __float22half2_rn({-1, 1});
        return __half22float2(__hfma2(__lowhigh2highlow(s.by_sin), times_j, s.by_cos));
    }
};

/* Delays have 16 bits of fraction. */
template <int N_TAPS> struct float_pieces {
    static constexpr int TAPS = N_TAPS;
    static constexpr bool SCALED = false;
    static constexpr unsigned KNOT = 1 << 16;

    struct alignas(16) piece {
        float2 c[TAPS];
    };
    using sample = float2;
    using turn = float2;
    using sum = float2;

    static __device__ piece make_piece(const float2 (&c)[TAPS])
    {
        piece p;
#pragma unroll
        for (int k = 0; k < TAPS; k++)
            p.c[k] = c[k];
        return p;
    }

    static __device__ unsigned receive_delay(float samples)
    {
        return __float2uint_rn(samples * KNOT);
    }

    static __device__ unsigned transmit_delay(float samples, unsigned knots)
    {
        return receive_delay(samples) + knots * KNOT;
    }

    static __device__ turn make_turn(float2 w) { return w; }
    static __device__ sum zero() { return {0, 0}; }

    static __device__ unsigned select(unsigned slot) { return slot * sizeof(piece); }

    static __device__ float2 read(int step, unsigned selected, unsigned delay)
    {
        const piece p =
            shared_at<piece>(delay / KNOT * unsigned(QUARTER * sizeof(piece)) + selected)[step];
        const float u =
            __uint_as_float(keep_and_set(delay, KNOT - 1, __float_as_uint(128))) - 128.5f;
        float2 value = p.c[TAPS - 1];
#pragma unroll
        for (int k = TAPS - 2; k >= 0; k--)
            value = add_scaled(p.c[k], value, u);
        return value;
    }

    static __device__ float2 widen(float2 value) { return value; }
    static __device__ void take_roots(sample (&x)[1]) { x[0] = root_of(x[0]); }

    static __device__ float2 times(float2 value, turn factors, int part)
    {
        const float factor = part ? factors.y : factors.x;
        return {value.x * factor, value.y * factor};
    }

    static __device__ void add(sum &s, float2 value, turn w) { s = add_product(s, value, w); }

    static __device__ float2 total(sum s) { return s; }
};

} // namespace sono_das

#endif
