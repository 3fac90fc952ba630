#include "base/dtype.h"

#include <math.h>
#include <string.h>

const char *const sono_dtype_names[] = {"int16",     "int32",      "float32", "float64",
                                        "complex64", "complex128", NULL};
static const sono_dtype named[] = {SONO_I16, SONO_I32, SONO_F32, SONO_F64, SONO_C64, SONO_C128};

const char *sono_dtype_name(sono_dtype t)
{
    for (size_t i = 0; i < SONO_COUNT(named); i++)
        if (named[i] == t)
            return sono_dtype_names[i];
    return sono_dtype_names[sono_dtype_real(t)];
}

bool sono_dtype_from_name(sono_dtype *out, const char *name)
{
    for (size_t i = 0; i < SONO_COUNT(named); i++)
        if (strcmp(sono_dtype_names[i], name) == 0) {
            *out = named[i];
            return true;
        }
    return false;
}

void sono_dtype_store(void *array, sono_dtype t, size_t i, double value)
{
    switch (sono_dtype_real(t)) {
    case SONO_I16:
        ((int16_t *)array)[i] = (int16_t)lrint(SONO_MAX(INT16_MIN, SONO_MIN(value, INT16_MAX)));
        break;
    case SONO_I32:
        ((int32_t *)array)[i] = (int32_t)lrint(SONO_MAX(INT32_MIN, SONO_MIN(value, INT32_MAX)));
        break;
    case SONO_F32: ((float *)array)[i] = (float)value; break;
    default: ((double *)array)[i] = value;
    }
}
