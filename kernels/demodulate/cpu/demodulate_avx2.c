#include <immintrin.h>

#define UNIT sono_demodulate_avx2
#define SPANS sono_demodulate_spans_avx2
#define LANES 8
#define MULTIPLY_PAIRS(a, b) _mm256_madd_epi16((__m256i)(a), (__m256i)(b))
#define HAS_VNNI false
#define LOW_LANES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_LANES 4, 12, 5, 13, 6, 14, 7, 15
#include "kernels/demodulate/cpu/demodulate_body.h"
