#include <immintrin.h>

#define UNIT sono_adjoint_avx2
#define LANES 8
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#define least_lanes(a, b) _mm256_min_ps(a, b)
#define HAS_LOOK_UP 0
#define load_quads(from, at) _mm256_loadu2_m128((from) + (at)[4], (from) + (at)[0])
#include "kernels/adjoint/cpu/adjoint_body.h"
