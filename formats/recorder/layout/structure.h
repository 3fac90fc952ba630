/* An HDF5 file with everything in it but frames, built in memory by the HDF5 library. */
#ifndef SONO_FORMATS_RECORDER_LAYOUT_STRUCTURE_H
#define SONO_FORMATS_RECORDER_LAYOUT_STRUCTURE_H

#include "formats/recorder/held_format.h"
#include "formats/recorder/writer.h"

/* A column is a dataset that gains a row with each frame or, if it is a table, with each note. */
typedef enum {
    SONO_COLUMN_DATA,
    SONO_COLUMN_IMAGINARY, /* where the layout keeps the parts of complex samples apart */
    SONO_COLUMN_SPARES,    /* traces that the layout has no place for */
    SONO_COLUMN_SEQUENCE,
    SONO_COLUMN_TIMESTAMP,
    SONO_COLUMN_CLOCK,
    SONO_COLUMN_CHECKSUM,
    SONO_COLUMN_N_ROWS, /* where frames are tables, whose rows /data lists one after the other */
    SONO_COLUMN_N_OVERFLOWED,
    SONO_COLUMN_FIELDS, /* the first of the format's */
    SONO_TABLE_CHANGES = SONO_COLUMN_FIELDS + SONO_MAX_FIELDS,
    SONO_TABLE_FORMATS,
    SONO_N_COLUMNS,
    SONO_FIRST_TABLE = SONO_TABLE_CHANGES,
} sono_column_id;

enum { SONO_RUN_ID_BYTES = 33 };

typedef struct {
    size_t row_bytes; /* 0 if the file has no such column */
    size_t rank;      /* with the frame axis */
    size_t rows_per_chunk;
    size_t header_at;
} sono_column;

enum { SONO_MAX_COLUMN_GROUPS = 4 };

typedef struct {
    unsigned char *image; /* the file's bytes */
    size_t bytes;
    sono_column columns[SONO_N_COLUMNS];
    size_t n_groups; /* those on the way to a column, the root first */
    size_t group_header_at[SONO_MAX_COLUMN_GROUPS];
    size_t part_index_at;      /* a uint32 */
    size_t has_next_at;        /* a uint8 */
    struct cJSON *description; /* flat, as in formats/recorder/differences.h */
} sono_structure;

sono_status sono_run_id_create(char run_id[SONO_RUN_ID_BYTES], sono_error *err);

/* For this format, whatever the request's. Free it after a failure too. Errors name no file. */
sono_status sono_structure_build(sono_structure *out, const sono_write_request *request,
                                 const sono_held_format *held, const char *run_id, sono_error *err);
void sono_structure_free(sono_structure *structure);

#endif
