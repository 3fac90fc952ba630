#define UNIT sono_steps_avx2
#include "kernels/flow/cpu/steps_body.h"
