/* A table of numbers in a text file, through libcsv. Errors name the line, and no key. */
#ifndef SONO_FORMATS_CONTAINERS_CSV_TABLE_H
#define SONO_FORMATS_CONTAINERS_CSV_TABLE_H

#include "formats/containers/lazy_array.h"

typedef struct {
    double *values; /* [row][column]; the caller frees them, after a failure too */
    size_t n_rows, n_columns;
    size_t n_headings; /* the lines of text above the numbers */

    /* Whether the last of those has a cell for each column, and then the first of its cells. */
    bool has_names;
    char first_name[32];
} sono_csv_table;

sono_status sono_csv_read(sono_csv_table *out, const char *path, sono_error *err);

/* Whether n values, `step` apart, count up from 0 or 1, as the labels of rows and columns do. */
bool sono_csv_counts_up(const double *values, size_t n, size_t step);

#endif
