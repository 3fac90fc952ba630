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

static const char *const place_columns[] = {"x_m", "y_m", "z_m"};

bool view_format_has_bubbles(const sono_format *f)
{
    for (size_t i = 0; i < SONO_COUNT(place_columns); i++)
        if (!sono_format_column(f, place_columns[i]))
            return false;
    return sono_format_column(f, "sequence");
}

static double cell_of(const view_frame *frame, size_t row, const sono_field_spec *column)
{
    size_t row_bytes = frame->format->format.row_bytes;
    return sono_number_load((const char *)frame->data + row * row_bytes + column->offset,
                            column->type);
}

/* Gives the bubbles of the table's last frames as x, y and z in mm, and 1 where a track goes on
 * from the row before. More would hide the map that they are drawn over. */
static sono_status write_tracks(view_reply *reply, const view_frame *frame, sono_error *err)
{
    enum { TAIL_FRAMES = 40, ROW_VALUES = 4 };
    const sono_format *f = &frame->format->format;
    const sono_field_spec *sequence = sono_format_column(f, "sequence");
    const sono_field_spec *track = sono_format_column(f, "track");
    size_t n_rows = frame->bytes / f->row_bytes, n_shown = 0;
    double last = 0, before = NAN;
    for (size_t r = 0; r < n_rows; r++)
        last = fmax(last, cell_of(frame, r, sequence));
    for (size_t r = 0; r < n_rows; r++)
        n_shown += cell_of(frame, r, sequence) > last - TAIL_FRAMES;
    n_shown = SONO_MIN(n_shown, (size_t)VIEW_MAX_PLANE / ROW_VALUES);
    float *to;
    sono_json_add_number(reply->header, "n_rows", (double)n_rows);
    /* An array is never empty, so a row of NaN ends this one. */
    SONO_TRY(view_reply_add_array(&to, reply, "tracks", ROW_VALUES * (n_shown + 1), err));
    for (size_t r = 0; n_shown; r++) {
        if (!(cell_of(frame, r, sequence) > last - TAIL_FRAMES))
            continue;
        for (size_t i = 0; i < SONO_COUNT(place_columns); i++)
            *to++ = (float)(1e3 * cell_of(frame, r, sono_format_column(f, place_columns[i])));
        double number = track ? cell_of(frame, r, track) : NAN;
        *to++ = number == before;
        before = number;
        n_shown--;
    }
    for (size_t i = 0; i < ROW_VALUES; i++)
        *to++ = NAN;
    return SONO_OK;
}

sono_status view_cut_plain(view_reply *reply, const view_frame *frame, const view_choice *choice,
                           sono_error *err)
{
    const sono_format *f = &frame->format->format;
    if (choice->as_tracks && view_format_has_bubbles(f))
        return write_tracks(reply, frame, err);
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
