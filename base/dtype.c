#include "base/dtype.h"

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
