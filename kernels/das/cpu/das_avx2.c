/* Delay and sum with AVX2 and FMA. */
#include <immintrin.h>

#define LANES 8
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#define IN_REGISTER(v) __asm__("" : "+x"(v))
#define HAS_POLYPHASE 0
#define DEMODULATOR sono_demodulate_spans_avx2
#include "kernels/das/cpu/das_vector.h"

enum {
    CELL_VECTORS = 2,
    HELD_VECTORS = 4,
    MOST_PLANES_SPREAD = 20,
    LEAST_FINE_SLAB_FRAMES = 6,
    LEAST_COARSE_SLAB_FRAMES = 3,
    HAS_LOOK_UP = 1,
    WIDE_IS_CHEAP = 0,
    TAPS_SHARE_WINDOW = 0
};

static inline vi min_lanes(vi a, vi b) { return (vi)_mm256_min_epi32((__m256i)a, (__m256i)b); }
static inline vi max_lanes(vi a, vi b) { return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b); }
static inline vf square_root(vf v) { return _mm256_sqrt_ps(v); }

/* The estimates have only 11 bits, so a step of Newton's follows them. */
static inline vf inverse_fourth_root(vf v)
{
    vf rough = _mm256_rsqrt_ps(v * _mm256_rsqrt_ps(v)), squared = rough * rough;
    return rough * (1.25F - 0.25F * (v * squared * squared));
}

static inline vf look_up(vf table, vi index)
{
    return _mm256_permutevar8x32_ps(table, (__m256i)index);
}

static inline vf look_up_wide(vf low, vf high, vi index)
{
    return _mm256_blendv_ps(look_up(low, index), look_up(high, index), (vf)((vu)index << 28));
}

static inline vf load_quads(const float *from, const int32_t *at, ptrdiff_t scale)
{
    return _mm256_loadu2_m128(from + scale * at[4], from + scale * at[0]);
}

static inline vu min_unsigned(vu a, vu b) { return (vu)_mm256_min_epu32((__m256i)a, (__m256i)b); }

static inline void stream(vf *to, vf v) { _mm256_stream_ps((float *)to, v); }
static inline void finish_streams(void) { _mm_sfence(); }

#include "kernels/das/cpu/das_variants.h"

const sono_das_variant sono_das_avx2 = TABLED_VARIANT("avx2", SONO_UNIT_AVX2);
const sono_das_variant sono_das_avx2_lean = LEAN_VARIANT("avx2_lean", SONO_UNIT_AVX2);
