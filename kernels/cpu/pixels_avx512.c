#define UNIT sono_pixels_avx512
#include "kernels/cpu/pixels_body.h"
