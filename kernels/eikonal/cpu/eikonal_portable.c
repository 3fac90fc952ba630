#define UNIT sono_eikonal_portable
#include "kernels/eikonal/cpu/eikonal_body.h"
