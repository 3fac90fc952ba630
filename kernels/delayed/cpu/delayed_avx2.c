#define UNIT sono_delayed_avx2
#define LANES 8
#include "kernels/delayed/cpu/delayed_body.h"
