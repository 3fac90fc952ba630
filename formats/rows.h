/* Frames and their stamps, turned into the rows of a file's columns. */
#ifndef SONO_FORMATS_ROWS_H
#define SONO_FORMATS_ROWS_H

#include "formats/structure.h"

enum { SONO_ROWS_AT_ONCE = 256 };

typedef struct {
    const void *columns[SONO_N_COLUMNS];

    const sono_format *format;
    uint64_t sequences[SONO_ROWS_AT_ONCE];
    double timestamps_s[SONO_ROWS_AT_ONCE];
    uint8_t clocks[SONO_ROWS_AT_ONCE];

    /* For samples that are not stored as they come; otherwise 0 and NULL. */
    size_t n_stored_traces; /* in a row */
    int32_t *trace_of;      /* [stored trace]: the frame's, or -1 for one of zeros */
    char *parts[2];         /* a chunk's rows: real and, for complex samples, imaginary */
} sono_rows;

/* Starts from a zeroed record. Free it after a failure too. */
sono_status sono_rows_init(sono_rows *rows, const sono_write_request *request,
                           const sono_structure *structure, sono_error *err);
void sono_rows_free(sono_rows *rows);

/* Sets `columns`, for no more frames than SONO_ROWS_AT_ONCE or than a chunk of samples holds. */
void sono_rows_fill(sono_rows *rows, const void *data, const sono_stamp *stamps,
                    const float *levels, size_t n_frames, sono_threads *threads);

#endif
