#define UNIT sono_eikonal_avx512
#include "kernels/eikonal/cpu/eikonal_body.h"
