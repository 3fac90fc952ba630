#include "formats/recorder/rows.h"

#include <stdlib.h>

sono_status sono_rows_init(sono_rows *rows, const sono_structure *structure,
                           const sono_uff_rows *uff, sono_error *err)
{
    const sono_column *columns = structure->columns;
    for (size_t i = 0; i < SONO_MAX_FIELDS; i++) {
        size_t bytes = columns[SONO_COLUMN_FIELDS + i].row_bytes;
        if (bytes && !(rows->fields[i] = calloc(SONO_ROWS_AT_ONCE, bytes)))
            return sono_fail_memory(err);
    }
    if (!uff->format || (uff->is_plain && !columns[SONO_COLUMN_IMAGINARY].row_bytes))
        return SONO_OK;
    char **buffers[] = {[SONO_COLUMN_DATA] = &rows->packed.parts[0],
                        [SONO_COLUMN_IMAGINARY] = &rows->packed.parts[1],
                        [SONO_COLUMN_SPARES] = &rows->packed.spares};
    for (size_t id = 0; id < SONO_COUNT(buffers); id++)
        if (columns[id].row_bytes &&
            !(*buffers[id] = calloc(columns[id].rows_per_chunk, columns[id].row_bytes)))
            return sono_fail_memory(err);
    return SONO_OK;
}

void sono_rows_free(sono_rows *rows)
{
    free(rows->packed.parts[0]);
    free(rows->packed.parts[1]);
    free(rows->packed.spares);
    for (size_t i = 0; i < SONO_MAX_FIELDS; i++)
        free(rows->fields[i]);
}

void sono_rows_fill(sono_rows *rows, const sono_held_format *held, const sono_frames *frames,
                    sono_threads *threads)
{
    const sono_format *format = &held->format;
    const sono_stamp *stamps = frames->stamps;
    const void *data = frames->data;
    for (size_t k = 0; k < format->n_fields; k++) {
        size_t bytes = sono_field_bytes(&format->fields[k]);
        for (size_t i = 0; i < frames->n_frames; i++)
            memcpy(rows->fields[k] + i * bytes,
                   sono_frames_field(frames, format->fields[k].name, i), bytes);
        rows->columns[SONO_COLUMN_FIELDS + k] = rows->fields[k];
    }
    if (sono_format_is_table(format))
        rows->count = (sono_table_count){sono_table_n_rows(format, data),
                                         sono_table_n_overflowed(format, data)};
    for (size_t i = 0; i < frames->n_frames; i++) {
        rows->sequences[i] = stamps[i].sequence;
        rows->checksums[i] = stamps[i].checksum;
        rows->timestamps_s[i] = stamps[i].timestamp_s;
        rows->clocks[i] = (uint8_t)stamps[i].clock;
    }
    if (rows->packed.parts[0])
        sono_uff_rows_pack(&rows->packed, &held->uff, data, frames->n_frames, threads);
    rows->columns[SONO_COLUMN_DATA] = rows->packed.parts[0] ? rows->packed.parts[0] : data;
    rows->columns[SONO_COLUMN_IMAGINARY] = rows->packed.parts[1];
    rows->columns[SONO_COLUMN_SPARES] = rows->packed.spares;
    rows->columns[SONO_COLUMN_SEQUENCE] = rows->sequences;
    rows->columns[SONO_COLUMN_TIMESTAMP] = rows->timestamps_s;
    rows->columns[SONO_COLUMN_CLOCK] = rows->clocks;
    rows->columns[SONO_COLUMN_N_ROWS] = &rows->count.n_rows;
    rows->columns[SONO_COLUMN_N_OVERFLOWED] = &rows->count.n_overflowed;
    rows->columns[SONO_COLUMN_CHECKSUM] = rows->checksums;
}
