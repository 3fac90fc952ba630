#define UNIT sono_flow_avx512
#define VECTOR_BYTES 64
#include "kernels/flow/cpu/flow_body.h"
