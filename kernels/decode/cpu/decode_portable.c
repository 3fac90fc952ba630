#define UNIT sono_decode_portable
#define LANES 4
#define ROWS 4
#define VECTORS 2
#include "kernels/decode/cpu/decode_body.h"
