#define RUN sono_traces_avx2
#define LANES 8
#include "kernels/traces/cpu/traces_body.h"
