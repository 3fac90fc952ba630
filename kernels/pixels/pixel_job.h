/* One call of a kernel of pixels.h, as each unit takes it, and the arithmetic that they share. */
#ifndef SONO_KERNELS_PIXELS_PIXEL_JOB_H
#define SONO_KERNELS_PIXELS_PIXEL_JOB_H

#include "kernels/pixels/pixels.h"

#include <math.h>
#include <string.h>

SONO_BEGIN_C

typedef enum {
    SONO_PIXELS_TO_COMPLEX,
    SONO_PIXELS_MIX, /* a frame is a trace */
    SONO_PIXELS_REAL_PART,
    SONO_PIXELS_PICK, /* dtype is the output's, and n counts its floats */
    SONO_PIXELS_SUM,  /* of SONO_F32 */
    SONO_PIXELS_SUM_MAGNITUDES,
    SONO_PIXELS_PEAKS,
    SONO_PIXELS_REPEAT,
    SONO_PIXELS_DECIBELS,
} sono_pixel_operation;

/* in is [n_frames][n_transmits][n]; n_frames is not 0. */
typedef struct {
    sono_pixel_operation operation;
    float *out;
    const void *in;
    sono_dtype dtype;
    size_t n_frames, n_transmits, n;
    const float *levels, *phasors;
    float range_db, db_share; /* the result is that share of sono_pixel_decibels */
    const uint32_t *places;
    size_t n_in;
} sono_pixel_job;

void sono_pixels_portable(sono_pixel_job *job, sono_threads *threads);
void sono_pixels_avx2(sono_pixel_job *job, sono_threads *threads);
void sono_pixels_avx512(sono_pixel_job *job, sono_threads *threads);
sono_status sono_pixels_cuda(const sono_pixel_job *job, sono_stream stream, sono_error *err);

/* What follows has no branch and no library call, so that loops over it vectorise. */

SONO_INLINE float sono_pixel_picked(const sono_pixel_job *job, size_t frame, size_t i)
{
    size_t is_complex = sono_dtype_is_complex(job->dtype);
    return ((const float *)
                job->in)[2 * (frame * job->n_in + job->places[i >> is_complex]) + (i & is_complex)];
}

/* For values that are not negative, the bits sort as the values do, with NaN on top. */
SONO_INLINE int32_t sono_float_bits(float value)
{
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SONO_INLINE float sono_float_from_bits(int32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Scales by a power of two near the larger part, so that no square overflows or vanishes. */
SONO_INLINE float sono_pixel_hypot(float real, float imaginary)
{
    const int32_t exponent_mask = 0xff << 23, least = 1 << 23, most = 253 << 23;
    int32_t a = sono_float_bits(real) & exponent_mask;
    int32_t b = sono_float_bits(imaginary) & exponent_mask;
    int32_t larger = SONO_MAX(a, b), normal = SONO_MAX(larger, least);
    int32_t unit = SONO_MIN(normal, most);
    float inverse = sono_float_from_bits((254 << 23) - unit);
    float x = real * inverse, y = imaginary * inverse;
    return sqrtf(x * x + y * y) * sono_float_from_bits(unit);
}

/* 20 log10(magnitude / level), held within -range_db..0; exactly 0 where the two are equal. */
SONO_INLINE float sono_pixel_decibels(float magnitude, float level, float range_db)
{
    /* The ratio may not fit a float, so it is split as 2^octaves * a / b, with a / b near 1. */
    const int32_t fraction_mask = (1 << 23) - 1, one = 127 << 23;
    int32_t bits = sono_float_bits(magnitude), level_bits = sono_float_bits(level);
    int32_t a_fraction = bits & fraction_mask, b_fraction = level_bits & fraction_mask;
    int32_t carry = (a_fraction - b_fraction + (1 << 22)) >> 23;
    int32_t octaves = (bits >> 23) - (level_bits >> 23) + carry;
    float a = sono_float_from_bits(one + a_fraction - carry * (1 << 23));
    float b = sono_float_from_bits(one + b_fraction);
    /* ln(a / b) = 2 atanh(s) */
    float s = (a - b) / (a + b), s2 = s * s;
    float atanh_s = s * (1 + s2 * (1 / 3.f + s2 * (1 / 5.f + s2 * (1 / 7.f))));
    float below_db = -6.0205999f * (float)octaves - 17.371779f * atanh_s;
    int32_t below = sono_float_bits(below_db), range = sono_float_bits(range_db);
    int32_t least = range & -(int32_t)(bits == 0);
    below = SONO_MAX(below, least);
    return 0 - sono_float_from_bits(SONO_MIN(below, range));
}

SONO_END_C

#endif
