#define UNIT sono_pixels_portable
#include "kernels/cpu/pixels_body.h"
