#define UNIT sono_saft_portable
#define LANES 4
#include "kernels/saft/cpu/saft_body.h"
