#define UNIT sono_decode_avx512
#define LANES 16
#define ROWS 8
#define VECTORS 3
#include "kernels/decode/cpu/decode_body.h"
