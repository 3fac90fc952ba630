#define UNIT sono_flow_avx2
#define VECTOR_BYTES 32
#include "kernels/flow/cpu/flow_body.h"
