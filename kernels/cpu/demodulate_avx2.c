#define UNIT sono_demodulate_avx2
#define LANES 8
#include "kernels/cpu/demodulate_body.h"
