/* Delay and sum in the compiler's own 128-bit vectors, which become NEON on ARM and SSE2 on x86. */
#include <math.h>

#define LANES 4
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#define IN_REGISTER(v) (void)(v)
#define HAS_POLYPHASE 0
#define DEMODULATOR sono_demodulate_spans_portable
#include "kernels/das/cpu/das_vector.h"

enum {
    CELL_VECTORS = 4,
    HELD_VECTORS = 4,
    MOST_PLANES_SPREAD = -1,
    LEAST_FINE_SLAB_FRAMES = 2,
    LEAST_COARSE_SLAB_FRAMES = 2,
    HAS_LOOK_UP = 0,
    WIDE_IS_CHEAP = 0,
    TAPS_SHARE_WINDOW = 0
};

static inline vi min_lanes(vi a, vi b) { return choose(a < b, a, b); }
static inline vi max_lanes(vi a, vi b) { return choose(a > b, a, b); }

static inline vf square_root(vf v)
{
    return (vf){sqrtf(v[0]), sqrtf(v[1]), sqrtf(v[2]), sqrtf(v[3])};
}
static inline vf inverse_fourth_root(vf v) { return 1 / square_root(square_root(v)); }

static inline vf look_up(vf table, vi index)
{
    return (vf){table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
}

static inline vf look_up_wide(vf low, vf high, vi index)
{
    vi within = index & (LANES - 1);
    return (vf)choose(index < LANES, (vi)look_up(low, within), (vi)look_up(high, within));
}

static inline vf load_quads(const float *from, const int32_t *at, ptrdiff_t scale)
{
    return load(from + scale * at[0]);
}

static inline vu min_unsigned(vu a, vu b) { return (vu)choose(a < b, (vi)a, (vi)b); }

static inline void stream(vf *to, vf v) { *to = v; }
static inline void finish_streams(void) {}

#include "kernels/das/cpu/das_variants.h"

const sono_das_variant sono_das_portable = TABLED_VARIANT("portable", SONO_UNIT_PORTABLE);
const sono_das_variant sono_das_portable_lean = LEAN_VARIANT("portable_lean", SONO_UNIT_PORTABLE);
