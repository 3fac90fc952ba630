#define UNIT sono_pixels_portable
#include "kernels/pixels/cpu/pixels_body.h"
