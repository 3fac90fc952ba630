/* Sample types. */
#ifndef SONO_BASE_DTYPE_H
#define SONO_BASE_DTYPE_H

#include "base/common.h"
#include "include/sonopipe.h"

SONO_BEGIN_C

SONO_INLINE bool sono_dtype_is_complex(sono_dtype t) { return t >= SONO_CI16; }
SONO_INLINE sono_dtype sono_dtype_real(sono_dtype t) { return (sono_dtype)(t % SONO_CI16); }
SONO_INLINE sono_dtype sono_dtype_complex(sono_dtype t)
{
    return (sono_dtype)(sono_dtype_real(t) + SONO_CI16);
}
SONO_INLINE bool sono_dtype_is_integer(sono_dtype t) { return sono_dtype_real(t) <= SONO_I32; }
SONO_INLINE size_t sono_dtype_bytes(sono_dtype t)
{
    sono_dtype real = sono_dtype_real(t);
    size_t bytes = real == SONO_I16 ? 2 : real == SONO_F64 ? 8 : 4;
    return sono_dtype_is_complex(t) ? 2 * bytes : bytes;
}

/* Real number i of an array; value k of a complex array is numbers 2k and 2k + 1. */
SONO_INLINE double sono_dtype_load(const void *array, sono_dtype t, size_t i)
{
    switch (sono_dtype_real(t)) {
    case SONO_I16: return ((const int16_t *)array)[i];
    case SONO_I32: return ((const int32_t *)array)[i];
    case SONO_F32: return ((const float *)array)[i];
    default: return ((const double *)array)[i];
    }
}

/* Stores real number i. Integers are rounded and clipped. */
void sono_dtype_store(void *array, sono_dtype t, size_t i, double value);

/* NumPy's name. */
const char *sono_dtype_name(sono_dtype t);
bool sono_dtype_from_name(sono_dtype *out, const char *name);

/* The names that sono_dtype_from_name takes, NULL-terminated. */
extern const char *const sono_dtype_names[];

SONO_END_C

#endif
