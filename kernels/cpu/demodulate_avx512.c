#define UNIT sono_demodulate_avx512
#define LANES 16
#include "kernels/cpu/demodulate_body.h"
