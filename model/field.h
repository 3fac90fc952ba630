/* Fields, which travel with each frame, and the columns of a table. Both are named numbers at an
 * offset in a record. */
#ifndef SONO_MODEL_FIELD_H
#define SONO_MODEL_FIELD_H

#include <string.h>

#include "base/error.h"

SONO_BEGIN_C

typedef enum {
    SONO_NUMBER_I8,
    SONO_NUMBER_U8,
    SONO_NUMBER_I16,
    SONO_NUMBER_U16,
    SONO_NUMBER_I32,
    SONO_NUMBER_U32,
    SONO_NUMBER_I64,
    SONO_NUMBER_U64,
    SONO_NUMBER_F32,
    SONO_NUMBER_F64,
} sono_number_type;

extern const char *const sono_number_names[]; /* NumPy's, NULL-terminated */

static inline size_t sono_number_bytes(sono_number_type t)
{
    return t == SONO_NUMBER_F32 ? 4 : t == SONO_NUMBER_F64 ? 8 : (size_t)1 << t / 2;
}

/* The number needs no alignment. A store to an integer type rounds and clips, and NaN gives 0. */
double sono_number_load(const void *number, sono_number_type t);
void sono_number_store(void *number, sono_number_type t, double value);

enum {
    SONO_NAME_BYTES = 32, /* with the NUL */
    SONO_UNIT_BYTES = 16,
    SONO_MAX_FIELDS = 8,
    SONO_MAX_COLUMNS = 16,
    SONO_STAMP_FIELD_BYTES = 480, /* of all the fields in one frame's stamp */
};

/* Names are C identifiers, so that they serve in files, NumPy and MATLAB as they are. */
sono_status sono_name_copy(char out[SONO_NAME_BYTES], const char *name, const char *key,
                           sono_error *err);

/* A unit is any short printable text, such as "m/s". NULL gives none. */
sono_status sono_unit_copy(char out[SONO_UNIT_BYTES], const char *unit, const char *key,
                           sono_error *err);

/* A field or a column. A column is a scalar. */
typedef struct {
    char name[SONO_NAME_BYTES], unit[SONO_UNIT_BYTES];
    sono_number_type type;
    uint16_t shape[2]; /* 0 for an axis that it lacks: a scalar, a vector or a matrix */
    uint16_t offset;   /* in the stamp's `fields`, or in a row; set when it is added */

    /* The field is computed with the frame's values and lies beside them, on the GPU if they do.
     * Such a field is not inherited. Any other lies in the stamp, on the host. */
    bool is_with_data;
} sono_field_spec;

static inline size_t sono_field_size(const sono_field_spec *f)
{
    return (size_t)(f->shape[0] ? f->shape[0] : 1) * (f->shape[1] ? f->shape[1] : 1);
}

static inline size_t sono_field_bytes(const sono_field_spec *f)
{
    return sono_field_size(f) * sono_number_bytes(f->type);
}

/* Whether both have the same name, type and shape, and lie in the same place. */
static inline bool sono_field_is_like(const sono_field_spec *a, const sono_field_spec *b)
{
    return strcmp(a->name, b->name) == 0 && a->type == b->type && a->shape[0] == b->shape[0] &&
           a->shape[1] == b->shape[1] && a->is_with_data == b->is_with_data;
}

/* The fields whose names have a meaning. */
extern const sono_field_spec sono_field_level;      /* float32: what 0 dB stands for */
extern const sono_field_spec sono_field_pose;       /* float64 [4][4]: the probe's placement */
extern const sono_field_spec sono_field_wavelength; /* float64 optical_wavelength_m */

/* Where a timestamp comes from. */
typedef enum {
    SONO_CLOCK_ARRIVAL,    /* Unix time at which the frame reached us */
    SONO_CLOCK_SCANNER,    /* the producer's or the file's own */
    SONO_CLOCK_FRAME_RATE, /* sequence / frame_rate_hz */
} sono_clock;

extern const char *const sono_clock_names[]; /* NULL-terminated */

/* What is known of one frame on the host. An output takes the stamp of its input, or of the last
 * frame of its window, and so inherits the fields in it. */
typedef struct {
    uint64_t sequence;
    double timestamp_s;
    sono_clock clock;

    /* In a run that can be resumed, the sum of the checksums of the source's frames that this one
     * was made from. */
    uint64_t checksum;

    /* The declared fields, each at its offset and aligned for its type. */
    unsigned char fields[SONO_STAMP_FIELD_BYTES];
} sono_stamp;

SONO_END_C

#endif
