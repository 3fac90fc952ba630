#include "model/field.h"

#include <math.h>
#include <string.h>

const char *const sono_clock_names[] = {"arrival", "scanner", "frame_rate", NULL};
const char *const sono_number_names[] = {"int8",  "uint8",  "int16",   "uint16",  "int32", "uint32",
                                         "int64", "uint64", "float32", "float64", NULL};

const sono_field_spec sono_field_level = {
    .name = "level", .type = SONO_NUMBER_F32, .is_with_data = true};
const sono_field_spec sono_field_pose = {.name = "pose", .type = SONO_NUMBER_F64, .shape = {4, 4}};
const sono_field_spec sono_field_wavelength = {.name = "optical_wavelength_m",
                                               .type = SONO_NUMBER_F64};

typedef union {
    int8_t i8;
    uint8_t u8;
    int16_t i16;
    uint16_t u16;
    int32_t i32;
    uint32_t u32;
    int64_t i64;
    uint64_t u64;
    float f32;
    double f64;
} any_number;

double sono_number_load(const void *number, sono_number_type t)
{
    any_number n = {.u64 = 0};
    memcpy(&n, number, sono_number_bytes(t));
    switch (t) {
    case SONO_NUMBER_I8: return n.i8;
    case SONO_NUMBER_U8: return n.u8;
    case SONO_NUMBER_I16: return n.i16;
    case SONO_NUMBER_U16: return n.u16;
    case SONO_NUMBER_I32: return n.i32;
    case SONO_NUMBER_U32: return n.u32;
    case SONO_NUMBER_I64: return (double)n.i64;
    case SONO_NUMBER_U64: return (double)n.u64;
    case SONO_NUMBER_F32: return n.f32;
    default: return n.f64;
    }
}

/* Integers are little-endian, so a short one is the start of a long one. */
void sono_number_store(void *number, sono_number_type t, double value)
{
    any_number n;
    int n_bits = 8 * (int)sono_number_bytes(t);
    bool is_signed = t % 2 == 0;
    double end = ldexp(1, n_bits - is_signed), whole = isnan(value) ? 0 : rint(value);
    if (t == SONO_NUMBER_F64)
        n.f64 = value;
    else if (t == SONO_NUMBER_F32)
        n.f32 = (float)value;
    else if (whole >= end)
        n.u64 = UINT64_MAX >> (64 - n_bits + is_signed);
    else if (is_signed)
        n.i64 = (int64_t)fmax(whole, -end);
    else
        n.u64 = (uint64_t)fmax(whole, 0);
    memcpy(number, &n, sono_number_bytes(t));
}

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

sono_status sono_name_copy(char out[SONO_NAME_BYTES], const char *name, const char *key,
                           sono_error *err)
{
    size_t length = name ? strlen(name) : 0;
    if (!length || length >= SONO_NAME_BYTES || !strchr(LETTERS, *name) ||
        name[strspn(name, LETTERS "0123456789_")])
        return sono_refuse(err, key,
                           "need a name of up to %d letters, digits and underscores that begins "
                           "with a letter, got \"%.64s\"",
                           SONO_NAME_BYTES - 1, name ? name : "");
    memmove(out, name, length + 1);
    return SONO_OK;
}

sono_status sono_unit_copy(char out[SONO_UNIT_BYTES], const char *unit, const char *key,
                           sono_error *err)
{
    size_t length = 0;
    unit = unit ? unit : "";
    while (unit[length] >= ' ' && unit[length] <= '~')
        length++;
    if (unit[length] || length >= SONO_UNIT_BYTES)
        return sono_refuse(err, key, "a unit is up to %d printable ASCII characters",
                           SONO_UNIT_BYTES - 1);
    memmove(out, unit, length + 1);
    return SONO_OK;
}
