#include <immintrin.h>

#define UNIT sono_adjoint_avx512
#define LANES 16
#define FOUR_LANES(f, i) f((i)), f((i) + 1), f((i) + 2), f((i) + 3)
#define EACH_LANE(f) FOUR_LANES(f, 0), FOUR_LANES(f, 4), FOUR_LANES(f, 8), FOUR_LANES(f, 12)
#define least_lanes(a, b) _mm512_min_ps(a, b)
#define HAS_LOOK_UP 1
#define look_up_wide(low, high, index) _mm512_permutex2var_ps(low, (__m512i)(index), high)
#define two_quads(from, at) _mm256_loadu2_m128((from) + (at)[4], (from) + (at)[0])
#define load_quads(from, at)                                                                       \
    _mm512_insertf32x8(_mm512_castps256_ps512(two_quads(from, at)), two_quads(from, (at) + 8), 1)
#include "kernels/adjoint/cpu/adjoint_body.h"
