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
static sono_status take_stamp(size_t *sequence, double *level, cJSON *header, sono_error *err)
{
    static const char *const keys[] = {"version", "sequence", "timestamp_s", "clock", "level"};
    if (cJSON_GetNumberValue(sono_json_get(header, "version")) != SONO_TAP_VERSION)
        return sono_refuse(err, "version", "need %d", SONO_TAP_VERSION);
    if (!sono_json_get(header, "sequence"))
        return sono_refuse(err, "sequence", "missing");
    SONO_TRY(
        sono_json_count(sequence, sono_json_get(header, "sequence"), 0, 0x1p53, "sequence", err));
    *level = cJSON_GetNumberValue(sono_json_get(header, "level"));
    for (size_t i = 0; i < SONO_COUNT(keys); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(header, keys[i]);
    return SONO_OK;
}

static sono_status learn_format(view_tap_reader *r, cJSON **description, zmq_msg_t *parts,
                                sono_error *err)
{
    char name[MAX_TOPIC_BYTES + 1];
    snprintf(name, sizeof name, "%.*s", (int)SONO_MIN(zmq_msg_size(&parts[TOPIC]), sizeof name - 1),
             (const char *)zmq_msg_data(&parts[TOPIC]));
    size_t bytes = zmq_msg_size(&parts[ARRAY]);
    if (r->format && bytes == sono_format_bytes(&r->format->format) &&
        strcmp(name, r->format->stage_name) == 0 && sono_json_equal(r->description, *description))
        return SONO_OK;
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
    size_t sequence;
    double level;
    if (zmq_msg_size(&parts[HEADER]) > (size_t)MAX_HEADER_MIB << 20)
        return sono_refuse(err, NULL, "a header is at most %d MiB", MAX_HEADER_MIB);
    SONO_TRY(
        sono_json_parse(&header, zmq_msg_data(&parts[HEADER]), zmq_msg_size(&parts[HEADER]), err));
    sono_status status = take_stamp(&sequence, &level, header, err);
    if (status == SONO_OK)
        status = learn_format(reader, &header, parts, err);
    cJSON_Delete(header);
    SONO_TRY(status);
    return view_frame_create(out, reader->format, zmq_msg_data(&parts[ARRAY]), sequence, level,
                             err);
}
