/* The dtype and shape of frames, as a producer states them and as acquire expects them. */
#ifndef SONO_PRODUCER_FRAME_TYPE_H
#define SONO_PRODUCER_FRAME_TYPE_H

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { SONO_FRAME_TYPE_RANK = 5, SONO_FRAME_TYPE_TEXT = 96 };

/* The fields of one frame, as the JSON text of an object's members. */
enum { SONO_FIELD_TEXT_BYTES = 3584 };

/* A ring's header holds one, so its layout is fixed. */
typedef struct {
    char dtype[12]; /* It is empty if it is not stated. */
    uint32_t rank;  /* It is 0 if the shape is not stated. */
    uint32_t shape[SONO_FRAME_TYPE_RANK];
} sono_frame_type;

typedef struct {
    const char *spellings[3]; /* NumPy's name, its little-endian code, and MATLAB's class */
    const char *part;         /* the dtype of the real and imaginary parts, if it is complex */
} sono_sample_type;

/* NULL if acquire takes no such samples. */
static inline const sono_sample_type *sono_sample_type_find(const char *dtype)
{
    static const sono_sample_type types[] = {
        {{"int16", "<i2", "int16"}, NULL},
        {{"int32", "<i4", "int32"}, NULL},
        {{"float32", "<f4", "single"}, NULL},
        {{"float64", "<f8", "double"}, NULL},
        {{"complex64", "<c8", "complex64"}, "float32"},
        {{"complex128", "<c16", "complex128"}, "float64"},
    };
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        for (size_t k = 0; k < 3; k++)
            if (strcmp(dtype, types[i].spellings[k]) == 0)
                return &types[i];
    return NULL;
}

/* Writes the lengths that order the real numbers of a frame, and returns how many there are. */
static inline size_t sono_frame_type_lengths(uint32_t out[SONO_FRAME_TYPE_RANK + 1],
                                             const sono_frame_type *type, bool is_complex)
{
    size_t n = 0;
    for (size_t i = 0; i < type->rank && i < SONO_FRAME_TYPE_RANK; i++)
        if (type->shape[i] != 1)
            out[n++] = type->shape[i];
    if (is_complex)
        out[n++] = 2;
    return n;
}

/* Whether all that both state is the same. Axes of length 1 do not count, and a complex value is
 * the same as a last axis of I, Q pairs. */
static inline bool sono_frame_types_agree(const sono_frame_type *stated,
                                          const sono_frame_type *expected)
{
    const sono_sample_type *ours = sono_sample_type_find(expected->dtype);
    if (!ours)
        return true;
    const sono_sample_type *theirs = *stated->dtype ? sono_sample_type_find(stated->dtype) : ours;
    if (!theirs || strcmp(theirs->part ? theirs->part : theirs->spellings[0],
                          ours->part ? ours->part : ours->spellings[0]) != 0)
        return false;
    uint32_t a[SONO_FRAME_TYPE_RANK + 1], b[SONO_FRAME_TYPE_RANK + 1];
    size_t n_a = sono_frame_type_lengths(a, stated, theirs->part);
    size_t n_b = sono_frame_type_lengths(b, expected, ours->part);
    if (!stated->rank)
        return theirs == ours || (n_b && b[n_b - 1] == 2 && theirs->part);
    return n_a == n_b && memcmp(a, b, n_a * sizeof *a) == 0;
}

/* As in "[3, 64, 1024]", which is also JSON. It is empty if the shape is not stated. */
static inline const char *sono_frame_shape_text(char out[SONO_FRAME_TYPE_TEXT],
                                                const sono_frame_type *type)
{
    size_t at = 0;
    for (size_t i = 0; i < type->rank && i < SONO_FRAME_TYPE_RANK; i++)
        at += (size_t)snprintf(out + at, SONO_FRAME_TYPE_TEXT - at, "%s%" PRIu32, i ? ", " : "[",
                               type->shape[i]);
    snprintf(out + at, SONO_FRAME_TYPE_TEXT - at, "%s", at ? "]" : "");
    return out;
}

/* As in "int16 [3, 64, 1024]". */
static inline const char *sono_frame_type_text(char out[SONO_FRAME_TYPE_TEXT],
                                               const sono_frame_type *type)
{
    char shape[SONO_FRAME_TYPE_TEXT];
    snprintf(out, SONO_FRAME_TYPE_TEXT, "%.11s%s%.80s", type->dtype,
             *type->dtype && type->rank ? " " : "", sono_frame_shape_text(shape, type));
    return out;
}

#endif
