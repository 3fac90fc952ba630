#define RUN sono_traces_portable
#define LANES 4
#include "kernels/traces/cpu/traces_body.h"
