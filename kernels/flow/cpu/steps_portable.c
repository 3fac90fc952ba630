#define UNIT sono_steps_portable
#include "kernels/flow/cpu/steps_body.h"
