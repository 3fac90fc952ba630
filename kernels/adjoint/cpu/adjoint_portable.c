#define UNIT sono_adjoint_portable
#define LANES 4
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#define least_lanes(a, b) ((vf)choose((a) < (b), (vi)(a), (vi)(b)))
#define HAS_LOOK_UP 0
#define load_quads(from, at) load((from) + (at)[0])
#include "kernels/adjoint/cpu/adjoint_body.h"
