#define UNIT sono_demodulate_avx512
#define SPANS sono_demodulate_spans_avx512
#define LANES 16
#define HAS_VNNI __builtin_cpu_supports("avx512vnni")
#define LOW_LANES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_LANES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#include "kernels/demodulate/cpu/demodulate_body.h"
