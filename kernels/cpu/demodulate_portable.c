#define UNIT sono_demodulate_portable
#define LANES 4
#include "kernels/cpu/demodulate_body.h"
