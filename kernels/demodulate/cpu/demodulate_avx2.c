#define UNIT sono_demodulate_avx2
#define SPANS sono_demodulate_spans_avx2
#define LANES 8
#define HAS_VNNI false
#define LOW_LANES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_LANES 4, 12, 5, 13, 6, 14, 7, 15
#include "kernels/demodulate/cpu/demodulate_body.h"
