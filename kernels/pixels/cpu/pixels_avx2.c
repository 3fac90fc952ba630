#define UNIT sono_pixels_avx2
#include "kernels/pixels/cpu/pixels_body.h"
