/* Reading the stamps and fields of one file that sonopipe wrote. */
#ifndef SONO_FORMATS_READERS_NATIVE_STAMP_COLUMNS_H
#define SONO_FORMATS_READERS_NATIVE_STAMP_COLUMNS_H

#include "formats/input.h"

/* Sequence, timestamp, clock and checksum, and then the format's fields. */
enum { SONO_N_STAMP_COLUMNS = 4 + SONO_MAX_FIELDS, SONO_STAMPS_AT_ONCE = 1024 };

/* Closed when zeroed. */
typedef struct {
    const sono_format *format;
    sono_lazy_array *columns[SONO_N_STAMP_COLUMNS];
    void *values[SONO_N_STAMP_COLUMNS]; /* of the loaded rows */
    sono_slice loaded;
} sono_stamp_columns;

/* Refuses an array that is not at least n_rows values of this field's type and shape. */
sono_status sono_column_check(const sono_lazy_array *a, const char *name,
                              const sono_field_spec *field, size_t n_rows, sono_error *err);

/* Refuses a column of fewer than n_rows. The format outlives them. Close them after a failure too.
 */
sono_status sono_stamp_columns_open(sono_stamp_columns *c, sono_store *store, size_t n_rows,
                                    const sono_format *format, bool has_checksums, sono_error *err);
void sono_stamp_columns_close(sono_stamp_columns *c);

/* Fills the order's stamps and levels. Nothing is read beyond the first n_rows, which hold it. */
sono_status sono_stamp_columns_read(sono_stamp_columns *c, const sono_frame_order *order,
                                    size_t n_rows, sono_error *err);

#endif
