/* Puts a file's probe, transmits and order of traces into its acquisition. */
#ifndef SONO_FORMATS_GEOMETRY_H
#define SONO_FORMATS_GEOMETRY_H

#include "formats/field.h"

/* Into a row of a table of points. */
static inline void sono_store_point(double *row, sono_point p)
{
    row[0] = p.x;
    row[1] = p.y;
    row[2] = p.z;
}

/* A list; NAN becomes null. */
sono_status sono_put_list(sono_input *input, const char *key, const double *values, size_t n,
                          sono_error *err);

/* A list of rows. */
sono_status sono_put_table(sono_input *input, const char *key, const double *values, size_t n_rows,
                           size_t n_columns, sono_error *err);

/* Both are [element][3]; normals may be NULL, and a curved probe's then follow from its shape.
 * Fills `out`, unless it is NULL, for the caller to destroy after a failure too. Positions in
 * another unit are laid to the field. */
sono_status sono_put_probe(sono_probe *out, sono_field field, const double *positions_m,
                           const double *normals, size_t n_elements, sono_error *err);

/* Whether two times differ by no more than a file's rounding. The sample rate is already put. */
bool sono_is_same_time(const sono_input *input, double a_s, double b_s);

/* t0_s: one number if they are all the same. */
sono_status sono_put_start_times(sono_input *input, const double *t0_s, size_t n_transmits,
                                 sono_error *err);

typedef struct {
    size_t n_transmits, n_elements;
    const double *delays_s; /* [transmit][element]; NAN = silent */
    double *t0_s;           /* [transmit], on the clock of the delays */

    /* [transmit][element], signed; 0 = silent. NULL if every element that fires has 1. */
    const double *apodization;
} sono_firings;

/* Puts transmits and t0_s. Where every transmit has one element, t0_s is moved to its firing. */
sono_status sono_put_firings(sono_input *input, sono_firings firings, sono_error *err);

/* For samples that are a list of traces, each with a pair. A full matrix in order gets its own
 * shape, and anything else gets `pairs`. */
sono_status sono_put_traces(sono_input *input, const sono_pair *pairs, size_t n_transmits,
                            size_t n_elements, sono_error *err);

/* For notes: "2e-06" or "1e-06 to 3e-06". */
typedef struct {
    char text[40];
} sono_span_text;

sono_span_text sono_describe_span(const double *values, size_t n);

#endif
