#define UNIT sono_demodulate_avx512
#define LANES 16
#include "kernels/demodulate/cpu/demodulate_body.h"
