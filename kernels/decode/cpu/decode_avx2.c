#define UNIT sono_decode_avx2
#define LANES 8
#define ROWS 4
#define VECTORS 3
#include "kernels/decode/cpu/decode_body.h"
