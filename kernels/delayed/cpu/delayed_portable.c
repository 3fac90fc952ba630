#define UNIT sono_delayed_portable
#define LANES 4
#include "kernels/delayed/cpu/delayed_body.h"
