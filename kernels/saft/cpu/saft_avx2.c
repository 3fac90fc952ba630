#define UNIT sono_saft_avx2
#define LANES 8
#include "kernels/saft/cpu/saft_body.h"
