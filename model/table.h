/* A table frame is `capacity` rows, each laid out as a C struct of its columns, and then a count.
 * The count is part of the frame's bytes, so whatever copies a frame copies it too. */
#ifndef SONO_MODEL_TABLE_H
#define SONO_MODEL_TABLE_H

#include "model/format.h"

typedef struct {
    uint64_t n_rows;       /* that are filled, from the first */
    uint64_t n_overflowed; /* further rows, which did not fit */
} sono_table_count;

/* Makes the format a table of the quantity "table". A column needs a name and a type, and may have
 * a unit. */
sono_status sono_format_set_table(sono_format *f, const sono_field_spec *columns, size_t n_columns,
                                  size_t capacity, sono_error *err);

static inline sono_table_count *sono_table_count_of(const sono_format *f, const void *frame)
{
    return (sono_table_count *)((char *)frame + sono_format_bytes(f)) - 1;
}

/* The filled rows. It is never above the capacity, whatever a stage wrote. */
static inline size_t sono_table_n_rows(const sono_format *f, const void *frame)
{
    return (size_t)SONO_MIN(sono_table_count_of(f, frame)->n_rows, (uint64_t)f->capacity);
}

/* The rows that did not fit, with any that a stage counted above the capacity. */
static inline uint64_t sono_table_n_overflowed(const sono_format *f, const void *frame)
{
    const sono_table_count *count = sono_table_count_of(f, frame);
    return count->n_overflowed + (count->n_rows - sono_table_n_rows(f, frame));
}

/* Copies a row in. If the table is full, it counts the row as overflowed. */
static inline void sono_table_append(const sono_format *f, void *frame, const void *row)
{
    sono_table_count *count = sono_table_count_of(f, frame);
    if (count->n_rows < f->capacity)
        memcpy((char *)frame + count->n_rows++ * f->row_bytes, row, f->row_bytes);
    else
        count->n_overflowed++;
}

#endif
