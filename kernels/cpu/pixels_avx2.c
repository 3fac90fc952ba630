#define UNIT sono_pixels_avx2
#include "kernels/cpu/pixels_body.h"
