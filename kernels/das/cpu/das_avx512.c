/* Delay and sum with AVX-512. */
#include <immintrin.h>

#define LANES 16
#define EACH_LANE(f)                                                                               \
    f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), \
        f(15)
#define IN_REGISTER(v) __asm__("" : "+v"(v))
#define HAS_POLYPHASE 1
#define DEMODULATOR sono_demodulate_spans_avx512
#include "kernels/das/cpu/das_vector.h"

/* Every unaligned load straddles two cache lines, so windows are loaded as seldom as can be. */
enum {
    CELL_VECTORS = 4,
    HELD_VECTORS = 8,
    MOST_PLANES_SPREAD = 24,
    LEAST_FINE_SLAB_FRAMES = 7,
    LEAST_COARSE_SLAB_FRAMES = 6,
    HAS_LOOK_UP = 1,
    WIDE_IS_CHEAP = 1,
    TAPS_SHARE_WINDOW = 1
};

static inline vi min_lanes(vi a, vi b) { return (vi)_mm512_min_epi32((__m512i)a, (__m512i)b); }
static inline vi max_lanes(vi a, vi b) { return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b); }
static inline vf square_root(vf v) { return _mm512_sqrt_ps(v); }
static inline vf inverse_fourth_root(vf v) { return _mm512_rsqrt14_ps(v * _mm512_rsqrt14_ps(v)); }

static inline vf look_up(vf table, vi index)
{
    return _mm512_permutexvar_ps((__m512i)index, table);
}

static inline vf look_up_wide(vf low, vf high, vi index)
{
    return _mm512_permutex2var_ps(low, (__m512i)index, high);
}

static inline vf load_quads(const float *from, const int32_t *at, ptrdiff_t scale)
{
    vf v = _mm512_castps128_ps512(_mm_loadu_ps(from + scale * at[0]));
    v = _mm512_insertf32x4(v, _mm_loadu_ps(from + scale * at[4]), 1);
    v = _mm512_insertf32x4(v, _mm_loadu_ps(from + scale * at[8]), 2);
    return _mm512_insertf32x4(v, _mm_loadu_ps(from + scale * at[12]), 3);
}

static inline vu min_unsigned(vu a, vu b) { return (vu)_mm512_min_epu32((__m512i)a, (__m512i)b); }

static inline vf sum_to_nearest(vf a, vf b)
{
    return _mm512_add_round_ps(a, b, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

static inline vf sum_rounded_down(vf a, vf b)
{
    return _mm512_add_round_ps(a, b, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

static inline vf from_nearest(vf v)
{
    return _mm512_reduce_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

static inline vf look_up_from(vf earlier, vf table, vi index, vi first)
{
    __mmask16 is_later = _mm512_cmpge_epi32_mask((__m512i)index, (__m512i)first);
    return _mm512_mask_permutexvar_ps(earlier, is_later, (__m512i)index, table);
}

static inline vf load_over(vf v, const float *from, uint32_t lanes)
{
    return _mm512_mask_load_ps(v, (__mmask16)lanes, from);
}

static inline vf gather(const float *from, vi index)
{
    return _mm512_i32gather_ps((__m512i)index, from, sizeof *from);
}

static inline void stream(vf *to, vf v) { _mm512_stream_ps((float *)to, v); }
static inline void finish_streams(void) { _mm_sfence(); }

#include "kernels/das/cpu/das_variants.h"

const sono_das_variant sono_das_avx512 = TABLED_VARIANT("avx512", SONO_UNIT_AVX512);
const sono_das_variant sono_das_avx512_lean = LEAN_VARIANT("avx512_lean", SONO_UNIT_AVX512);
