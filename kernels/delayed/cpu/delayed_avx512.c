#define UNIT sono_delayed_avx512
#define LANES 16
#include "kernels/delayed/cpu/delayed_body.h"
