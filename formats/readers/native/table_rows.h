/* Reading the tables of one file that `save` wrote. Its /data is a flat list of all their rows. */
#ifndef SONO_FORMATS_READERS_NATIVE_TABLE_ROWS_H
#define SONO_FORMATS_READERS_NATIVE_TABLE_ROWS_H

#include "formats/input.h"

/* Closed when zeroed. */
typedef struct {
    sono_lazy_array *columns[SONO_MAX_COLUMNS];
    uint64_t *ends; /* [frame]: where its rows end in /data */
    uint64_t *n_overflowed;
} sono_table_rows;

/* Gives the number of frames. Close the rows after a failure too. */
sono_status sono_table_rows_open(sono_table_rows *t, size_t *n_frames, sono_store *store,
                                 const sono_format *format, sono_error *err);
void sono_table_rows_close(sono_table_rows *t);

/* Fills the order's data. Rows beyond a frame's count are zero. */
sono_status sono_table_rows_read(const sono_table_rows *t, const sono_format *format,
                                 const sono_frame_order *order, sono_error *err);

#endif
