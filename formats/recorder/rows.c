#include "formats/recorder/rows.h"

#include <stdlib.h>

sono_status sono_rows_init(sono_rows *rows, const sono_structure *structure,
                           const sono_uff_rows *uff, sono_error *err)
{
    const sono_column *columns = structure->columns;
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
}

void sono_rows_fill(sono_rows *rows, const sono_uff_rows *uff, const void *data,
                    const sono_stamp *stamps, const float *levels, size_t n_frames,
                    sono_threads *threads)
{
    for (size_t i = 0; i < n_frames; i++) {
        rows->sequences[i] = stamps[i].sequence;
        rows->checksums[i] = stamps[i].checksum;
        rows->timestamps_s[i] = stamps[i].timestamp_s;
        rows->clocks[i] = (uint8_t)stamps[i].clock;
    }
    if (rows->packed.parts[0])
        sono_uff_rows_pack(&rows->packed, uff, data, n_frames, threads);
    rows->columns[SONO_COLUMN_DATA] = rows->packed.parts[0] ? rows->packed.parts[0] : data;
    rows->columns[SONO_COLUMN_IMAGINARY] = rows->packed.parts[1];
    rows->columns[SONO_COLUMN_SPARES] = rows->packed.spares;
    rows->columns[SONO_COLUMN_SEQUENCE] = rows->sequences;
    rows->columns[SONO_COLUMN_TIMESTAMP] = rows->timestamps_s;
    rows->columns[SONO_COLUMN_CLOCK] = rows->clocks;
    rows->columns[SONO_COLUMN_LEVEL] = levels;
    rows->columns[SONO_COLUMN_CHECKSUM] = rows->checksums;
}
