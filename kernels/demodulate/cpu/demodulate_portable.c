#define UNIT sono_demodulate_portable
#define LANES 4
#include "kernels/demodulate/cpu/demodulate_body.h"
