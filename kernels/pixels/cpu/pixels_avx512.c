#define UNIT sono_pixels_avx512
#include "kernels/pixels/cpu/pixels_body.h"
