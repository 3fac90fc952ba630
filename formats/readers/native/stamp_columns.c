#include "formats/readers/native/stamp_columns.h"

#include <string.h>

#include "formats/recorder/parts.h"

enum { SEQUENCE, TIMESTAMP, CLOCK, LEVEL, CHECKSUM };

sono_status sono_stamp_columns_open(sono_stamp_columns *c, sono_store *store, size_t n_rows,
                                    bool has_levels, bool has_checksums, sono_error *err)
{
    static const struct {
        const char *name, *scalar;
    } wanted[SONO_N_STAMP_COLUMNS] = {
        [SEQUENCE] = {SONO_NAME_SEQUENCE, "uint64"}, [TIMESTAMP] = {SONO_NAME_TIMESTAMP, "float64"},
        [CLOCK] = {SONO_NAME_CLOCK, "uint8"},        [LEVEL] = {SONO_NAME_LEVEL, "float32"},
        [CHECKSUM] = {SONO_NAME_CHECKSUM, "uint64"},
    };
    for (size_t i = 0; i < SONO_COUNT(wanted); i++) {
        if ((i == LEVEL && !has_levels) || (i == CHECKSUM && !has_checksums))
            continue;
        SONO_TRY(sono_store_open(&c->columns[i], store, wanted[i].name, err));
        const sono_lazy_array *a = c->columns[i];
        if (strcmp(a->scalar->name, wanted[i].scalar) != 0 || a->is_complex || a->rank != 1 ||
            a->shape[0] < n_rows)
            return sono_refuse(err, wanted[i].name, "need %s [%zu], got %s", wanted[i].scalar,
                               n_rows, sono_lazy_describe(a).text);
    }
    return SONO_OK;
}

void sono_stamp_columns_close(sono_stamp_columns *c)
{
    for (size_t i = 0; i < SONO_COUNT(c->columns); i++)
        sono_lazy_destroy(&c->columns[i]);
    c->loaded.count = 0;
}

static sono_status load(sono_stamp_columns *c, size_t row, size_t n_rows, sono_error *err)
{
    void *const to[SONO_N_STAMP_COLUMNS] = {[SEQUENCE] = c->sequences,
                                            [TIMESTAMP] = c->timestamps_s,
                                            [CLOCK] = c->clocks,
                                            [LEVEL] = c->levels,
                                            [CHECKSUM] = c->checksums};
    sono_slice slice = {0, row, SONO_MIN(n_rows - row, (size_t)SONO_STAMPS_AT_ONCE)};
    c->loaded.count = 0;
    for (size_t i = 0; i < SONO_COUNT(to); i++)
        if (c->columns[i])
            SONO_TRY(sono_lazy_read(c->columns[i], to[i], slice, NULL, err));
    for (size_t i = 0; i < slice.count; i++)
        if (c->clocks[i] > SONO_CLOCK_FRAME_RATE)
            return sono_refuse(err, SONO_NAME_CLOCK, "%d is no known clock", c->clocks[i]);
    c->loaded = slice;
    return SONO_OK;
}

sono_status sono_stamp_columns_read(sono_stamp_columns *c, const sono_frame_order *order,
                                    size_t n_rows, sono_error *err)
{
    for (size_t i = 0; i < order->n_frames; i++) {
        size_t row = order->first_frame + i;
        if (row < c->loaded.first || row >= c->loaded.first + c->loaded.count)
            SONO_TRY(load(c, row, n_rows, err));
        size_t k = row - c->loaded.first;
        if (order->stamps)
            order->stamps[i] = (sono_stamp){.sequence = c->sequences[k],
                                            .timestamp_s = c->timestamps_s[k],
                                            .clock = (sono_clock)c->clocks[k],
                                            .checksum = c->checksums[k]};
        if (order->levels && c->columns[LEVEL])
            order->levels[i] = c->levels[k];
    }
    return SONO_OK;
}
