/* Frames that are neither images nor channel data, and the fields of any frame. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json_build.h"
#include "tools/viewer/plane.h"

enum { MAX_ROWS = 200, NUMBER_TEXT = 32 };

/* Numbers go as text, because a page's own would round an integer of 64 bits. */
static void add_number(cJSON *list, const void *number, sono_number_type type)
{
    char text[NUMBER_TEXT];
    union {
        int64_t with_sign;
        uint64_t without;
    } whole = {0};
    memcpy(&whole, number, sono_number_bytes(type));
    if (type == SONO_NUMBER_I64)
        snprintf(text, sizeof text, "%" PRId64, whole.with_sign);
    else if (type == SONO_NUMBER_U64)
        snprintf(text, sizeof text, "%" PRIu64, whole.without);
    else
        snprintf(text, sizeof text, "%.*g", type < SONO_NUMBER_F32 ? 10 : 6,
                 sono_number_load(number, type));
    sono_json_add(list, NULL, cJSON_CreateString(text));
}

void view_add_fields(cJSON *header, const view_frame *frame)
{
    const sono_format *f = &frame->format->format;
    cJSON *list = sono_json_add_list(header, "fields");
    for (const sono_field_spec *field = f->fields; field < f->fields + f->n_fields; field++) {
        if (field->is_with_data)
            continue;
        cJSON *entry = sono_json_add_object(list, NULL);
        sono_json_add_text(entry, "name", field->name);
        sono_json_add_text(entry, "unit", field->unit);
        sono_json_add_number(entry, "row_length", field->shape[1]);
        cJSON *values = sono_json_add_list(entry, "values");
        for (size_t i = 0; i < sono_field_size(field); i++)
            add_number(values,
                       frame->stamp.fields + field->offset + i * sono_number_bytes(field->type),
                       field->type);
    }
}

static void add_rows(cJSON *header, const view_frame *frame)
{
    const sono_format *f = &frame->format->format;
    size_t n_rows = frame->bytes / f->row_bytes;
    sono_json_add_number(header, "n_rows", (double)n_rows);
    sono_json_add_number(header, "n_overflowed", (double)frame->n_overflowed);
    cJSON *rows = sono_json_add_list(header, "rows");
    for (size_t r = 0; r < SONO_MIN(n_rows, (size_t)MAX_ROWS); r++) {
        cJSON *row = sono_json_add_list(rows, NULL);
        for (const sono_field_spec *c = f->columns; c < f->columns + f->n_columns; c++)
            add_number(row, (const char *)frame->data + r * f->row_bytes + c->offset, c->type);
    }
}

sono_status view_cut_plain(view_reply *reply, const view_frame *frame, const view_choice *choice,
                           sono_error *err)
{
    const sono_format *f = &frame->format->format;
    if (sono_format_is_table(f)) {
        add_rows(reply->header, frame);
        return sono_json_check_built(reply->header, err);
    }
    size_t n_columns = f->n_axes > 0 ? f->axes[f->n_axes - 1].length : 1;
    size_t n_rows = f->n_axes > 1 ? f->axes[f->n_axes - 2].length : 1;
    size_t n_planes = sono_format_size(f) / (n_rows * n_columns);
    size_t chosen = SONO_MIN(choice->transmit, n_planes - 1);
    sono_json_add_number(reply->header, "transmit", (double)chosen);
    sono_json_add_number(reply->header, "n_transmits", (double)n_planes);
    sono_json_add_number(reply->header, "n_axes", (double)f->n_axes);
    size_t *columns = calloc(n_columns, sizeof *columns);
    if (!columns)
        return sono_fail_memory(err);
    for (size_t c = 0; c < n_columns; c++)
        columns[c] = chosen * n_rows * n_columns + c;
    view_plane plane = {frame, columns, n_columns, n_rows, .row_stride = n_columns};
    sono_status status = view_plane_write(reply, &plane, err);
    free(columns);
    return status;
}
