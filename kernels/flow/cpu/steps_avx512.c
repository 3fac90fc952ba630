#define UNIT sono_steps_avx512
#include "kernels/flow/cpu/steps_body.h"
