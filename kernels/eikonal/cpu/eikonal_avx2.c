#define UNIT sono_eikonal_avx2
#include "kernels/eikonal/cpu/eikonal_body.h"
