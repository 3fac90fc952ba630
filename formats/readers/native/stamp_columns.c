#include "formats/readers/native/stamp_columns.h"

#include <stdio.h>
#include <string.h>

#include "formats/recorder/parts.h"

enum { SEQUENCE, TIMESTAMP, CLOCK, CHECKSUM, FIRST_FIELD };

sono_status sono_column_check(const sono_lazy_array *a, const char *name,
                              const sono_field_spec *field, size_t n_rows, sono_error *err)
{
    const char *type = sono_number_names[field->type];
    char shape[32] = "";
    size_t rank = 1;
    bool agrees = strcmp(a->scalar->name, type) == 0 && !a->is_complex && a->shape[0] >= n_rows;
    for (size_t i = 0; i < SONO_COUNT(field->shape) && field->shape[i]; i++) {
        snprintf(shape + strlen(shape), sizeof shape / 2, ", %d", field->shape[i]);
        agrees &= a->shape[rank++] == field->shape[i];
    }
    return agrees && a->rank == rank ? SONO_OK
                                     : sono_refuse(err, name, "need %s [%zu%s], got %s", type,
                                                   n_rows, shape, sono_lazy_describe(a).text);
}

sono_status sono_stamp_columns_open(sono_stamp_columns *c, sono_store *store, size_t n_rows,
                                    const sono_format *format, bool has_checksums, sono_error *err)
{
    static const sono_field_spec built_in[FIRST_FIELD] = {
        [SEQUENCE] = {.name = SONO_NAME_SEQUENCE, .type = SONO_NUMBER_U64},
        [TIMESTAMP] = {.name = SONO_NAME_TIMESTAMP, .type = SONO_NUMBER_F64},
        [CLOCK] = {.name = SONO_NAME_CLOCK, .type = SONO_NUMBER_U8},
        [CHECKSUM] = {.name = SONO_NAME_CHECKSUM, .type = SONO_NUMBER_U64},
    };
    c->format = format;
    for (size_t i = 0; i < FIRST_FIELD + format->n_fields; i++) {
        const sono_field_spec *field =
            i < FIRST_FIELD ? &built_in[i] : &format->fields[i - FIRST_FIELD];
        if (i == CHECKSUM && !has_checksums)
            continue;
        SONO_TRY(sono_store_open(&c->columns[i], store, field->name, err));
        SONO_TRY(sono_column_check(c->columns[i], field->name, field, n_rows, err));
        if (!(c->values[i] = calloc(SONO_STAMPS_AT_ONCE, sono_field_bytes(field))))
            return sono_fail_memory(err);
    }
    return SONO_OK;
}

void sono_stamp_columns_close(sono_stamp_columns *c)
{
    for (size_t i = 0; i < SONO_COUNT(c->columns); i++) {
        sono_lazy_destroy(&c->columns[i]);
        free(c->values[i]);
    }
    *c = (sono_stamp_columns){0};
}

static sono_status load(sono_stamp_columns *c, size_t row, size_t n_rows, sono_error *err)
{
    const uint8_t *clocks = c->values[CLOCK];
    sono_slice slice = {0, row, SONO_MIN(n_rows - row, (size_t)SONO_STAMPS_AT_ONCE)};
    c->loaded.count = 0;
    for (size_t i = 0; i < SONO_COUNT(c->columns); i++)
        if (c->columns[i])
            SONO_TRY(sono_lazy_read(c->columns[i], c->values[i], slice, NULL, err));
    for (size_t i = 0; i < slice.count; i++)
        if (clocks[i] > SONO_CLOCK_FRAME_RATE)
            return sono_refuse(err, SONO_NAME_CLOCK, "%d is no known clock", clocks[i]);
    c->loaded = slice;
    return SONO_OK;
}

/* Loaded row k goes to the order's frame i. */
static void give(const sono_stamp_columns *c, size_t k, const sono_frame_order *order, size_t i)
{
    const uint64_t *sequences = c->values[SEQUENCE], *checksums = c->values[CHECKSUM];
    if (order->stamps)
        order->stamps[i] = (sono_stamp){.sequence = sequences[k],
                                        .timestamp_s = ((const double *)c->values[TIMESTAMP])[k],
                                        .clock = (sono_clock)((const uint8_t *)c->values[CLOCK])[k],
                                        .checksum = checksums ? checksums[k] : 0};
    for (size_t n = 0; n < c->format->n_fields; n++) {
        const sono_field_spec *field = &c->format->fields[n];
        size_t bytes = sono_field_bytes(field);
        const char *value = (const char *)c->values[FIRST_FIELD + n] + k * bytes;
        /* A description puts every field but the level in the stamp. */
        if (field->is_with_data && order->levels)
            memcpy(&order->levels[i], value, sizeof *order->levels);
        else if (!field->is_with_data && order->stamps)
            memcpy(order->stamps[i].fields + field->offset, value, bytes);
    }
}

sono_status sono_stamp_columns_read(sono_stamp_columns *c, const sono_frame_order *order,
                                    size_t n_rows, sono_error *err)
{
    for (size_t i = 0; i < order->n_frames; i++) {
        size_t row = order->first_frame + i;
        if (row < c->loaded.first || row >= c->loaded.first + c->loaded.count)
            SONO_TRY(load(c, row, n_rows, err));
        give(c, row - c->loaded.first, order, i);
    }
    return SONO_OK;
}
