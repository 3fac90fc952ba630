#define UNIT sono_demodulate_avx2
#define LANES 8
#include "kernels/demodulate/cpu/demodulate_body.h"
