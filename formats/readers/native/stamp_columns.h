/* Reading the stamps and levels of one file that sonopipe wrote. */
#ifndef SONO_FORMATS_READERS_NATIVE_STAMP_COLUMNS_H
#define SONO_FORMATS_READERS_NATIVE_STAMP_COLUMNS_H

#include "formats/input.h"

enum { SONO_N_STAMP_COLUMNS = 5, SONO_STAMPS_AT_ONCE = 1024 };

/* Closed when zeroed. */
typedef struct {
    sono_lazy_array *columns[SONO_N_STAMP_COLUMNS];
    sono_slice loaded; /* the rows that are in the arrays below */
    uint64_t sequences[SONO_STAMPS_AT_ONCE], checksums[SONO_STAMPS_AT_ONCE];
    double timestamps_s[SONO_STAMPS_AT_ONCE];
    uint8_t clocks[SONO_STAMPS_AT_ONCE];
    float levels[SONO_STAMPS_AT_ONCE];
} sono_stamp_columns;

/* Refuses a column of fewer than n_rows. Close them after a failure too. */
sono_status sono_stamp_columns_open(sono_stamp_columns *c, sono_store *store, size_t n_rows,
                                    bool has_levels, bool has_checksums, sono_error *err);
void sono_stamp_columns_close(sono_stamp_columns *c);

/* Fills the order's stamps and levels. Nothing is read beyond the first n_rows, which hold it. */
sono_status sono_stamp_columns_read(sono_stamp_columns *c, const sono_frame_order *order,
                                    size_t n_rows, sono_error *err);

#endif
