/* An HDF5 file with everything in it but frames, built in memory by the HDF5 library. */
#ifndef SONO_FORMATS_STRUCTURE_H
#define SONO_FORMATS_STRUCTURE_H

#include "formats/uff_rows.h"
#include "formats/writer.h"

/* A column is a dataset that gains a row with each frame. */
typedef enum {
    SONO_COLUMN_DATA,
    SONO_COLUMN_IMAGINARY, /* where the layout keeps the parts of complex samples apart */
    SONO_COLUMN_SPARES,    /* traces that the layout has no place for */
    SONO_COLUMN_SEQUENCE,
    SONO_COLUMN_TIMESTAMP,
    SONO_COLUMN_CLOCK,
    SONO_COLUMN_LEVEL,
    SONO_N_COLUMNS,
} sono_column_id;

typedef struct {
    size_t row_bytes; /* 0 if the file has no such column */
    size_t rank;      /* with the frame axis */
    size_t rows_per_chunk;
    size_t header_at;
} sono_column;

enum { SONO_MAX_COLUMN_GROUPS = 3 };

typedef struct {
    unsigned char *image; /* the file's bytes */
    size_t bytes;
    sono_column columns[SONO_N_COLUMNS];
    size_t n_groups; /* those on the way to a column, the root first */
    size_t group_header_at[SONO_MAX_COLUMN_GROUPS];
    size_t part_index_at; /* a uint32 */
    size_t has_next_at;   /* a uint8 */
    sono_uff_rows uff;    /* zeroed for another layout */
} sono_structure;

/* Errors name no file. */
sono_status sono_structure_build(sono_structure *out, const sono_write_request *request,
                                 sono_error *err);
void sono_structure_free(sono_structure *structure);

#endif
