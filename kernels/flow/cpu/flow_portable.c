#define UNIT sono_flow_portable
#define VECTOR_BYTES 16
#include "kernels/flow/cpu/flow_body.h"
