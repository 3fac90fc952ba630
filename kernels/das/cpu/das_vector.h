/* The vectors that the CPU kernels are written in. The including file defines LANES, and
 * EACH_LANE(f) as the list f(0), f(1) and so on; after this it defines what C's operators lack:
 *
 *   vi min_lanes(vi, vi), max_lanes(vi, vi)
 *   vu min_unsigned(vu, vu)
 *   vf square_root(vf)
 *   vf inverse_fourth_root(vf)                   of normal numbers, to 1 part in 10,000
 *   vf look_up(vf table, vi index)               index < LANES
 *   vf look_up_wide(vf low, vf high, vi index)   index < 2 * LANES
 *   vf load_quads(const float *from, const int32_t *at, ptrdiff_t scale)
 *                                                lanes 4k to 4k + 3 start at from[scale * at[4k]]
 *   void stream(vf *to, vf)                      a store that may bypass the cache
 *   void finish_streams(void)                    orders those before later stores
 *
 * And if it defines HAS_POLYPHASE as 1:
 *
 *   vf sum_to_nearest(vf, vf), sum_rounded_down(vf, vf)
 *   vf from_nearest(vf)                          what is left after rounding to an integer
 *   vf look_up_from(vf earlier, vf table, vi index, vi first)
 *                                                look_up where index >= first, and else earlier
 *   vf load_over(vf, const float *from, uint32_t lanes)
 *                                                replaces the lanes whose bits are set
 *   vf gather(const float *from, vi index) */
#ifndef SONO_KERNELS_DAS_CPU_DAS_VECTOR_H
#define SONO_KERNELS_DAS_CPU_DAS_VECTOR_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* For code whose constant arguments choose what is compiled. */
#define SPECIALISED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define ROLLED _Pragma("GCC unroll 1")

/* Keeps an address whole in one register: Intel splits an indexed operand into two operations. */
#define IN_POINTER(p) __asm__("" : "+r"(p))

typedef float vf __attribute__((vector_size(4 * LANES), may_alias));
typedef int32_t vi __attribute__((vector_size(4 * LANES), may_alias));
typedef uint32_t vu __attribute__((vector_size(4 * LANES), may_alias));

static inline vf load(const float *from)
{
    vf v;
    memcpy(&v, from, sizeof v);
    return v;
}

static inline vf to_float(vi v) { return __builtin_convertvector(v, vf); }
static inline vi truncated(vf v) { return __builtin_convertvector(v, vi); }
static inline vi every_lane(int32_t value) { return (vi){0} + value; }
static inline vi choose(vi mask, vi yes, vi no) { return (mask & yes) | (~mask & no); }

#define LANE_NUMBER(i) (i)
static inline vf lane_numbers(void) { return (vf){EACH_LANE(LANE_NUMBER)}; }

#define SHUFFLE(a, b, pick) __builtin_shufflevector(a, b, EACH_LANE(pick))

/* Complex numbers to and from their parts. */
#define REAL_PARTS(i) (2 * (i))
#define IMAGINARY_PARTS(i) (2 * (i) + 1)
#define LOW_COMPLEX(i) ((i) / 2 + (i) % 2 * LANES)
#define HIGH_COMPLEX(i) (LOW_COMPLEX(i) + LANES / 2)
#define OTHER_PART(i) ((i) ^ 1)
#define SIGN_OF_PART(i) ((i) % 2 ? 1 : -1)

#define EVEN_TWICE(i) ((i) & ~1)
#define ODD_TWICE(i) ((i) | 1)

/* Each even or each odd lane, twice. On x86 the load does that, where GCC would shuffle. */
SPECIALISED vf load_doubled(const vf *from, int odd)
{
#ifdef __AVX2__
    vf v;
    if (odd)
        __asm__("vmovshdup %1, %0" : "=v"(v) : "m"(*from));
    else
        __asm__("vmovsldup %1, %0" : "=v"(v) : "m"(*from));
    return v;
#else
    return odd ? SHUFFLE(*from, *from, ODD_TWICE) : SHUFFLE(*from, *from, EVEN_TWICE);
#endif
}

static inline vf times_j(vf v) { return SHUFFLE(v, v, OTHER_PART) * (vf){EACH_LANE(SIGN_OF_PART)}; }

#define LOW_PAIRS(i) ((i) / 4 * 2 + (i) % 2 + (i) / 2 % 2 * LANES)
#define HIGH_PAIRS(i) (LOW_PAIRS(i) + LANES / 2)

/* Transposes a square of complex numbers. */
SPECIALISED void transpose_complex(vf rows[LANES / 2])
{
    UNROLLED
    for (int n = 1; n < LANES / 2; n *= 2) {
        vf zipped[LANES / 2];
        UNROLLED
        for (int k = 0; k < LANES / 4; k++) {
            zipped[2 * k] = SHUFFLE(rows[k], rows[k + LANES / 4], LOW_PAIRS);
            zipped[2 * k + 1] = SHUFFLE(rows[k], rows[k + LANES / 4], HIGH_PAIRS);
        }
        UNROLLED
        for (int k = 0; k < LANES / 2; k++)
            rows[k] = zipped[k];
    }
}

#define LOW_OF_QUADS(i) ((i) / 4 * 4 + (i) / 2 % 2 + (i) % 2 * LANES)
#define HIGH_OF_QUADS(i) (LOW_OF_QUADS(i) + 2)
#define LOW_PAIRS_OF_QUADS(i) ((i) / 4 * 4 + (i) % 2 + (i) / 2 % 2 * LANES)
#define HIGH_PAIRS_OF_QUADS(i) (LOW_PAIRS_OF_QUADS(i) + 2)

/* Transposes each 4 x 4 square of floats. */
SPECIALISED void transpose_quads(vf rows[4])
{
    vf a = SHUFFLE(rows[0], rows[1], LOW_OF_QUADS), b = SHUFFLE(rows[2], rows[3], LOW_OF_QUADS);
    vf c = SHUFFLE(rows[0], rows[1], HIGH_OF_QUADS), d = SHUFFLE(rows[2], rows[3], HIGH_OF_QUADS);
    rows[0] = SHUFFLE(a, b, LOW_PAIRS_OF_QUADS);
    rows[1] = SHUFFLE(a, b, HIGH_PAIRS_OF_QUADS);
    rows[2] = SHUFFLE(c, d, LOW_PAIRS_OF_QUADS);
    rows[3] = SHUFFLE(c, d, HIGH_PAIRS_OF_QUADS);
}

#endif
