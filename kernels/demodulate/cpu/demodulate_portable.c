#define UNIT sono_demodulate_portable
#define SPANS sono_demodulate_spans_portable
#define LANES 4
#include "kernels/demodulate/cpu/demodulate_body.h"
