#include "formats/containers/scalar.h"

#include <string.h>

#define GATHER(name, from_type, to_type)                                                           \
    static void name(void *to, size_t to_step, const void *from, size_t from_step, size_t n)       \
    {                                                                                              \
        for (size_t i = 0; i < n; i++)                                                             \
            ((to_type *)to)[i * to_step] = (to_type)((const from_type *)from)[i * from_step];      \
    }

GATHER(gather_int8, int8_t, int16_t)
GATHER(gather_uint8, uint8_t, int16_t)
GATHER(gather_int16, int16_t, int16_t)
GATHER(gather_uint16, uint16_t, int32_t)
GATHER(gather_int32, int32_t, int32_t)
GATHER(gather_uint32, uint32_t, double)
GATHER(gather_int64, int64_t, double)
GATHER(gather_uint64, uint64_t, double)
GATHER(gather_float32, float, float)
GATHER(gather_float64, double, double)

/* Not every compiler has a type for it. A half's exponent and fraction, moved to where a float has
 * them, give its magnitude over 2^112. */
static void gather_float16(void *to, size_t to_step, const void *from, size_t from_step, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        const uint32_t half = ((const uint16_t *)from)[i * from_step], rest = half & 0x7fff;
        const uint32_t bits = rest << 13 | (rest >= 0x7c00 ? 0x7f800000 : 0);
        float magnitude;
        memcpy(&magnitude, &bits, sizeof magnitude);
        magnitude = rest < 0x400 ? (float)rest * 0x1p-24f : magnitude * 0x1p112f;
        ((float *)to)[i * to_step] = half >> 15 ? -magnitude : magnitude;
    }
}

static const sono_scalar scalars[] = {
    {"int8", 'i', 1, SONO_I16, true, gather_int8},
    {"uint8", 'u', 1, SONO_I16, true, gather_uint8},
    {"int16", 'i', 2, SONO_I16, false, gather_int16},
    {"uint16", 'u', 2, SONO_I32, true, gather_uint16},
    {"int32", 'i', 4, SONO_I32, false, gather_int32},
    {"uint32", 'u', 4, SONO_F64, true, gather_uint32},
    {"int64", 'i', 8, SONO_F64, true, gather_int64},
    {"uint64", 'u', 8, SONO_F64, true, gather_uint64},
    {"float32", 'f', 4, SONO_F32, false, gather_float32},
    {"float64", 'f', 8, SONO_F64, false, gather_float64},
    {"float16", 'f', 2, SONO_F32, true, gather_float16},
};

const sono_scalar *sono_scalar_find(char kind, size_t bytes)
{
    for (size_t i = 0; i < SONO_COUNT(scalars); i++)
        if (scalars[i].kind == kind && scalars[i].bytes == bytes)
            return &scalars[i];
    return NULL;
}

const char *sono_scalar_name(const sono_scalar *scalar, bool is_complex)
{
    return is_complex && scalar->kind == 'f' ? sono_dtype_name(sono_dtype_complex(scalar->dtype))
                                             : scalar->name;
}

const sono_scalar *sono_scalar_from_name(const char *name, bool *is_complex)
{
    for (size_t i = 0; i < SONO_COUNT(scalars); i++) {
        *is_complex = strcmp(name, scalars[i].name) != 0;
        if (strcmp(name, sono_scalar_name(&scalars[i], *is_complex)) == 0)
            return &scalars[i];
    }
    return NULL;
}

void sono_scalar_swap_bytes(void *numbers, size_t n, const sono_scalar *scalar)
{
    uint16_t *two = numbers;
    uint32_t *four = numbers;
    uint64_t *eight = numbers;
    if (scalar->bytes == 2)
        for (size_t i = 0; i < n; i++)
            two[i] = __builtin_bswap16(two[i]);
    else if (scalar->bytes == 4)
        for (size_t i = 0; i < n; i++)
            four[i] = __builtin_bswap32(four[i]);
    else if (scalar->bytes == 8)
        for (size_t i = 0; i < n; i++)
            eight[i] = __builtin_bswap64(eight[i]);
}
