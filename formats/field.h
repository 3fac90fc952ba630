/* The named members of a file that describes its own acquisition. Errors name the member. What is
 * read lasts until the format's `open` returns. */
#ifndef SONO_FORMATS_FIELD_H
#define SONO_FORMATS_FIELD_H

#include "formats/input.h"

typedef struct {
    sono_input *input;
    char name[512]; /* its path; empty for the root */
    bool is_attribute;
} sono_field;

typedef enum { SONO_OPTIONAL, SONO_REQUIRED } sono_need;

/* Beyond this, a time was given in another unit. */
#define SONO_LONGEST_TIME_S 0.1

sono_field sono_field_at(sono_input *input, const char *path);
sono_field sono_field_in(sono_field group, const char *name);

/* Or the dataset of that name, since some writers store every value as one. */
sono_field sono_field_attribute(sono_field object, const char *name);

/* Of a group or an array. */
bool sono_field_exists(sono_field field);
bool sono_field_is_labelled(sono_field object, const char *attribute, const char *text);

typedef bool sono_field_test(sono_field object);

/* Whether an HDF5 file has an object that passes; with `variable`, whether that one does. */
bool sono_field_is_found(sono_input *input, sono_field_test *test);

/* The first such object. If there are others, a warning says how to choose. */
sono_field sono_field_choose(sono_input *input, sono_field_test *test, const char *plural);

/* Every value, whatever the shape. One that is absent has count 0. */
sono_status sono_field_numbers(sono_numbers *out, sono_field field, sono_error *err);

/* The values of the last n_axes axes, at the start of the others. */
sono_status sono_field_first_values(sono_numbers *out, sono_field field, size_t n_axes,
                                    sono_error *err);

/* One row of an array of two axes, for the caller to free. */
sono_status sono_field_row(sono_numbers *out, sono_field field, size_t row, sono_error *err);

/* One number, which may be repeated; NAN if it is absent. */
sono_status sono_field_number(double *out, sono_field field, sono_error *err);

typedef struct {
    size_t n_rows, n_columns;
    double limit;     /* on the size of a value; INFINITY lets everything pass, NAN too */
    const char *unit; /* "metres", ... */
    sono_need need;
} sono_table_shape;

/* [row][column], stored either way round; NULL if it is optional and absent. */
sono_status sono_field_table(double **out, sono_field field, sono_table_shape shape,
                             sono_error *err);

/* A table of one value. An optional one that is absent is 0. */
sono_status sono_field_scalar(double *out, sono_field field, double limit, const char *unit,
                              sono_need need, sono_error *err);

/* States *value, which is from the field, as a number of the acquisition. If it is NAN or out of
 * that key's range, *value becomes what the user gave for the key; failing that it is refused,
 * unless it is optional and NAN or 0. */
sono_status sono_field_state(double *value, const char *key, sono_field field, sono_need need,
                             sono_error *err);

/* Reads a number and states it. */
sono_status sono_field_put(double *out, const char *key, sono_field field, sono_need need,
                           sono_error *err);

/* Opens the input's array. */
sono_status sono_field_open_samples(sono_field field, sono_error *err);

/* The same for a field that may be a group of `real` and `imag`. RF has no mixer, and is read from
 * `real` alone if `imag` is blank. States the mixer of complex samples. */
sono_status sono_field_open_signal(double *mixer_hz, sono_field samples, sono_field mixer,
                                   sono_error *err);

/* Makes the input's array the channel data. It may lack the first axes of the order. */
sono_status sono_field_use_samples(sono_field field, sono_axis_order order, sono_error *err);

#endif
