#include "tests/kernels/samples.h"

void test_store(void *array, sono_dtype dtype, size_t i, double value)
{
    switch (sono_dtype_real(dtype)) {
    case SONO_I16: ((int16_t *)array)[i] = (int16_t)value; break;
    case SONO_I32: ((int32_t *)array)[i] = (int32_t)value; break;
    case SONO_F32: ((float *)array)[i] = (float)value; break;
    default: ((double *)array)[i] = value; break;
    }
}

void *test_samples(sono_dtype dtype, size_t n, double scale)
{
    uint64_t seed = n;
    void *array = test_array(n, sono_dtype_bytes(dtype));
    if (sono_dtype_is_integer(dtype))
        scale = sono_dtype_real(dtype) == SONO_I16 ? -(double)INT16_MIN : -(double)INT32_MIN;
    for (size_t i = 0; i < (sono_dtype_is_complex(dtype) ? 2 * n : n); i++)
        test_store(array, dtype, i, scale * test_random(&seed));
    return array;
}
