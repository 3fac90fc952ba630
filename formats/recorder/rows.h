/* Frames and their stamps, turned into the rows of a file's columns. */
#ifndef SONO_FORMATS_RECORDER_ROWS_H
#define SONO_FORMATS_RECORDER_ROWS_H

#include "formats/recorder/layout/structure.h"
#include "model/table.h"

enum { SONO_ROWS_AT_ONCE = 256 };

typedef struct {
    const void *columns[SONO_N_COLUMNS];

    uint64_t sequences[SONO_ROWS_AT_ONCE], checksums[SONO_ROWS_AT_ONCE];
    double timestamps_s[SONO_ROWS_AT_ONCE];
    uint8_t clocks[SONO_ROWS_AT_ONCE];
    char *fields[SONO_MAX_FIELDS];
    sono_table_count count; /* of a table, which is stored alone */

    /* A chunk's rows, for frames that are not stored as they come; otherwise NULL. */
    sono_uff_packed packed;
} sono_rows;

/* Starts from a zeroed record. Free it after a failure too. */
sono_status sono_rows_init(sono_rows *rows, const sono_structure *structure,
                           const sono_uff_rows *uff, sono_error *err);
void sono_rows_free(sono_rows *rows);

/* Sets `columns`, for no more frames than SONO_ROWS_AT_ONCE or than a chunk of samples holds. */
void sono_rows_fill(sono_rows *rows, const sono_held_format *held, const sono_frames *frames,
                    sono_threads *threads);

#endif
