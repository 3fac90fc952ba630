#include "formats/readers/native/table_rows.h"

#include <inttypes.h>

#include "base/free_bytes.h"
#include "formats/containers/hdf5_store.h"
#include "formats/readers/native/stamp_columns.h"
#include "formats/recorder/parts.h"
#include "model/table.h"

/* Reads *n_frames counts. If that is SIZE_MAX, it becomes as many as the file has. */
static sono_status read_counts(uint64_t **out, size_t *n_frames, sono_store *store,
                               const char *name, sono_error *err)
{
    const sono_field_spec count = {.type = SONO_NUMBER_U64};
    sono_lazy_array *a = NULL;
    sono_status status = sono_store_open(&a, store, name, err);
    if (status == SONO_OK && *n_frames == SIZE_MAX)
        *n_frames = a->shape[0];
    if (status == SONO_OK)
        status = sono_column_check(a, name, &count, *n_frames, err);
    if (status == SONO_OK)
        status = sono_host_check_free_bytes(*n_frames, sizeof **out, name, "counts", err);
    if (status == SONO_OK && !(*out = calloc(SONO_MAX(*n_frames, 1), sizeof **out)))
        status = sono_fail_memory(err);
    if (status == SONO_OK && *n_frames)
        status = sono_lazy_read(a, *out, (sono_slice){0, 0, *n_frames}, NULL, err);
    sono_lazy_destroy(&a);
    return status;
}

/* The counts come first, so that in a file being written the rows cannot be fewer. */
sono_status sono_table_rows_open(sono_table_rows *t, size_t *n_frames, sono_store *store,
                                 const sono_format *format, sono_error *err)
{
    uint64_t n_rows = 0;
    *n_frames = SIZE_MAX;
    SONO_TRY(read_counts(&t->ends, n_frames, store, SONO_NAME_N_ROWS, err));
    SONO_TRY(read_counts(&t->n_overflowed, n_frames, store, SONO_NAME_N_OVERFLOWED, err));
    for (size_t f = 0; f < *n_frames; f++) {
        if (t->ends[f] > format->capacity)
            return sono_refuse(err, SONO_NAME_N_ROWS,
                               "frame %zu has %" PRIu64 ", but the table's capacity is %zu", f,
                               t->ends[f], format->capacity);
        t->ends[f] = n_rows += t->ends[f];
    }
    for (size_t i = 0; i < format->n_columns; i++) {
        const sono_field_spec *column = &format->columns[i];
        if (sono_hdf5_open_member(&t->columns[i], store, SONO_NAME_SAVED_DATA, column->name, err) ||
            sono_column_check(t->columns[i], NULL, column, n_rows, err)) {
            sono_error_prefix(err, SONO_NAME_SAVED_DATA ": column \"%s\"", column->name);
            return err->status;
        }
    }
    return SONO_OK;
}

void sono_table_rows_close(sono_table_rows *t)
{
    for (size_t i = 0; i < SONO_COUNT(t->columns); i++)
        sono_lazy_destroy(&t->columns[i]);
    free(t->ends);
    free(t->n_overflowed);
    t->ends = t->n_overflowed = NULL;
}

static uint64_t first_row_of(const sono_table_rows *t, size_t frame)
{
    return frame ? t->ends[frame - 1] : 0;
}

/* Spreads one column's values over the rows of the order's frames. */
static void scatter(const sono_format *format, const sono_field_spec *column,
                    const sono_frame_order *order, const char *values)
{
    size_t bytes = sono_field_bytes(column);
    for (size_t f = 0; f < order->n_frames; f++) {
        char *frame = (char *)order->data + f * sono_format_bytes(format);
        for (size_t r = 0, n = sono_table_n_rows(format, frame); r < n; r++, values += bytes)
            memcpy(frame + r * format->row_bytes + column->offset, values, bytes);
    }
}

sono_status sono_table_rows_read(const sono_table_rows *t, const sono_format *format,
                                 const sono_frame_order *order, sono_error *err)
{
    size_t first = order->first_frame, bytes = sono_format_bytes(format);
    memset(order->data, 0, order->n_frames * bytes);
    for (size_t f = first; f < first + order->n_frames; f++)
        *sono_table_count_of(format, (char *)order->data + (f - first) * bytes) =
            (sono_table_count){t->ends[f] - first_row_of(t, f), t->n_overflowed[f]};
    sono_slice rows = {0, first_row_of(t, first), 0};
    if (!(rows.count = first_row_of(t, first + order->n_frames) - rows.first))
        return SONO_OK;
    void *values = malloc(rows.count * sizeof(uint64_t));
    sono_status status = values ? SONO_OK : sono_fail_memory(err);
    for (size_t i = 0; i < format->n_columns && status == SONO_OK; i++)
        if ((status = sono_lazy_read(t->columns[i], values, rows, NULL, err)) == SONO_OK)
            scatter(format, &format->columns[i], order, values);
    free(values);
    return status;
}
