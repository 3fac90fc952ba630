#include "tools/viewer/tap_message.h"

#include <stdio.h>
#include <string.h>

#include "stages/sinks/publisher.h"

enum { TOPIC, HEADER, ARRAY };
enum { MAX_TOPIC_BYTES = 255, MAX_HEADER_MIB = 512 };

void view_tap_reader_clear(view_tap_reader *reader)
{
    cJSON_Delete(reader->description);
    reader->description = NULL;
    view_format_release(&reader->format);
}

/* Takes out what is the frame's own, which leaves the format. */
static sono_status take_stamp(view_frame *frame, cJSON *header, sono_error *err)
{
    static const char *const keys[] = {"version", "sequence", "timestamp_s", "clock",
                                       "level",   "n_rows",   "n_overflowed"};
    const cJSON *overflowed = sono_json_get(header, "n_overflowed");
    size_t sequence, n_overflowed = 0;
    if (cJSON_GetNumberValue(sono_json_get(header, "version")) != SONO_TAP_VERSION)
        return sono_refuse(err, "version", "need %d", SONO_TAP_VERSION);
    if (!sono_json_get(header, "sequence"))
        return sono_refuse(err, "sequence", "missing");
    SONO_TRY(
        sono_json_count(&sequence, sono_json_get(header, "sequence"), 0, 0x1p53, "sequence", err));
    if (overflowed)
        SONO_TRY(sono_json_count(&n_overflowed, overflowed, 0, 0x1p63, "n_overflowed", err));
    frame->stamp.sequence = sequence;
    frame->stamp.timestamp_s = cJSON_GetNumberValue(sono_json_get(header, "timestamp_s"));
    frame->n_overflowed = n_overflowed;
    frame->level = cJSON_GetNumberValue(sono_json_get(header, "level"));
    for (size_t i = 0; i < SONO_COUNT(keys); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(header, keys[i]);
    return SONO_OK;
}

/* A number that the header lacks is NaN, or 0 for an integer. */
static void read_fields(sono_stamp *stamp, const sono_format *f, const cJSON *values)
{
    for (const sono_field_spec *field = f->fields; field < f->fields + f->n_fields; field++) {
        const cJSON *value = sono_json_get(values, field->name);
        value = cJSON_IsArray(value) ? value->child : value;
        for (size_t i = 0; !field->is_with_data && i < sono_field_size(field); i++) {
            sono_number_store(stamp->fields + field->offset + i * sono_number_bytes(field->type),
                              field->type, cJSON_GetNumberValue(value));
            value = value ? value->next : NULL;
        }
    }
}

static sono_status learn_format(view_tap_reader *r, cJSON **description, zmq_msg_t *parts,
                                sono_error *err)
{
    char name[MAX_TOPIC_BYTES + 1];
    snprintf(name, sizeof name, "%.*s", (int)SONO_MIN(zmq_msg_size(&parts[TOPIC]), sizeof name - 1),
             (const char *)zmq_msg_data(&parts[TOPIC]));
    size_t bytes = zmq_msg_size(&parts[ARRAY]);
    if (r->format && strcmp(name, r->format->stage_name) == 0 &&
        sono_json_equal(r->description, *description))
        return view_format_check_bytes(&r->format->format, bytes, err);
    view_format *format;
    sono_status status = view_format_create(&format, name, *description, bytes, err);
    if (status != SONO_OK) {
        view_format_release(&format);
        return status;
    }
    view_tap_reader_clear(r);
    *r = (view_tap_reader){*description, format};
    *description = NULL;
    return SONO_OK;
}

sono_status view_tap_read(view_frame **out, view_tap_reader *reader,
                          zmq_msg_t parts[VIEW_TAP_PARTS], sono_error *err)
{
    cJSON *header;
    view_frame model = {.data = zmq_msg_data(&parts[ARRAY]), .bytes = zmq_msg_size(&parts[ARRAY])};
    if (zmq_msg_size(&parts[HEADER]) > (size_t)MAX_HEADER_MIB << 20)
        return sono_refuse(err, NULL, "a header is at most %d MiB", MAX_HEADER_MIB);
    SONO_TRY(
        sono_json_parse(&header, zmq_msg_data(&parts[HEADER]), zmq_msg_size(&parts[HEADER]), err));
    cJSON *values = cJSON_DetachItemFromObjectCaseSensitive(header, "field_values");
    sono_status status = take_stamp(&model, header, err);
    if (status == SONO_OK)
        status = learn_format(reader, &header, parts, err);
    if (status == SONO_OK)
        read_fields(&model.stamp, &reader->format->format, values);
    cJSON_Delete(values);
    cJSON_Delete(header);
    SONO_TRY(status);
    model.format = reader->format;
    return view_frame_create(out, &model, err);
}
