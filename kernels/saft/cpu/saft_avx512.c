#define UNIT sono_saft_avx512
#define LANES 16
#include "kernels/saft/cpu/saft_body.h"
