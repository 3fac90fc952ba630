#define RUN sono_traces_avx512
#define LANES 16
#include "kernels/traces/cpu/traces_body.h"
