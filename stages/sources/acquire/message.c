#include "stages/sources/acquire/message.h"

#include <stdlib.h>

#include "base/os/clock.h"
#include "producer/ring.h"

enum { MAX_HEADER_BYTES = 4096, USUAL_HEADER_BYTES = 32 };

sono_message *sono_message_create(sono_message_kind kind)
{
    sono_message *m = malloc(sizeof *m);
    if (!m)
        return NULL;
    *m = (sono_message){.kind = kind,
                        .timestamp_s = sono_unix_time_s(),
                        .clock = SONO_CLOCK_ARRIVAL,
                        .first_transmit = SIZE_MAX};
    zmq_msg_init(&m->samples);
    return m;
}

void sono_message_destroy(sono_message *m)
{
    if (!m)
        return;
    zmq_msg_close(&m->samples);
    free(m->header);
    free(m);
}

size_t sono_message_bytes(const sono_message *m)
{
    return zmq_msg_size(&m->samples) + (m->header ? strlen(m->header) : USUAL_HEADER_BYTES);
}

static sono_status read_frame_type(sono_frame_type *out, const cJSON *header, sono_error *err)
{
    const cJSON *dtype = sono_json_get(header, "dtype"), *shape = sono_json_get(header, "shape");
    if (dtype && (!cJSON_IsString(dtype) || strlen(dtype->valuestring) >= sizeof out->dtype))
        return sono_json_mismatch(err, "dtype", "NumPy's name for the samples' type", dtype);
    if (dtype)
        snprintf(out->dtype, sizeof out->dtype, "%s", dtype->valuestring);
    if (shape && (!cJSON_IsArray(shape) || sono_json_length(shape) > SONO_FRAME_TYPE_RANK))
        return sono_json_mismatch(err, "shape", "a list of a frame's lengths", shape);
    for (const cJSON *item = shape ? shape->child : NULL; item; item = item->next) {
        size_t length;
        SONO_TRY(sono_json_count(&length, item, 1, INT32_MAX, "shape", err));
        out->shape[out->rank++] = (uint32_t)length;
    }
    return SONO_OK;
}

static sono_status read_header(sono_message *m, const cJSON *header, size_t n_parts,
                               sono_error *err)
{
    if (!cJSON_IsObject(header))
        return sono_json_mismatch(err, "header", "an object", header);
    const cJSON *sequence = sono_json_get(header, "sequence");
    const cJSON *transmit = sono_json_get(header, "transmit");
    const cJSON *timestamp = sono_json_get(header, "timestamp_s");
    bool is_end = cJSON_IsTrue(sono_json_get(header, "end"));
    m->wants_hang_up = is_end || cJSON_IsTrue(sono_json_get(header, "hang_up_if_refused"));
    if (!sequence && !is_end)
        return sono_refuse(err, "header", "it has no \"sequence\"");
    if (n_parts != (is_end ? 1 : 2))
        return sono_refuse(err, NULL, "need %s, got %zu part%s",
                           is_end ? "an end alone" : "a header and samples", n_parts,
                           n_parts == 1 ? "" : "s");
    size_t number = 0;
    if (sequence)
        SONO_TRY(sono_json_count(&number, sequence, 0, SONO_MAX_SEQUENCE, "sequence", err));
    if (transmit)
        SONO_TRY(sono_json_count(&m->first_transmit, transmit, 0, INT32_MAX, "transmit", err));
    if (timestamp) {
        SONO_TRY(sono_json_number(&m->timestamp_s, timestamp, -1e300, 1e300, "timestamp_s", err));
        m->clock = SONO_CLOCK_SCANNER;
    }
    if (!is_end)
        SONO_TRY(read_frame_type(&m->type, header, err));
    m->sequence = number;
    m->kind = is_end ? SONO_MESSAGE_END : SONO_MESSAGE_SAMPLES;
    return SONO_OK;
}

static sono_status parse(sono_message *m, zmq_msg_t *header, size_t n_parts, sono_error *err)
{
    if (zmq_msg_size(header) > MAX_HEADER_BYTES)
        return sono_refuse(err, "header", "%zu bytes, and the most is %d", zmq_msg_size(header),
                           MAX_HEADER_BYTES);
    cJSON *json;
    sono_status status = sono_json_parse(&json, zmq_msg_data(header), zmq_msg_size(header), err);
    if (status != SONO_OK) {
        sono_error_prefix(err, "header");
        return status;
    }
    status = read_header(m, json, n_parts, err);
    if (status == SONO_OK && sono_json_get(json, "field_values") &&
        !(m->header = strndup(zmq_msg_data(header), zmq_msg_size(header))))
        status = sono_fail_memory(err);
    cJSON_Delete(json);
    return status;
}

static sono_status make_message(sono_message **out, zmq_msg_t parts[2], size_t n_parts,
                                sono_error *err)
{
    sono_message *m = sono_message_create(SONO_MESSAGE_BAD);
    sono_error why;
    sono_status status = m ? parse(m, &parts[0], n_parts, &why) : SONO_ERR_MEMORY;
    if (status == SONO_ERR_MEMORY) {
        sono_message_destroy(m);
        return sono_fail_memory(err);
    }
    if (status != SONO_OK)
        snprintf(m->cause, sizeof m->cause, "%.*s", (int)sizeof m->cause - 1, why.message);
    const char *connection = zmq_msg_gets(&parts[0], "User-Id");
    m->connection = connection ? strtoull(connection, NULL, 10) : 0;
    m->fd = zmq_msg_get(&parts[0], ZMQ_SRCFD);
    zmq_msg_move(&m->samples, &parts[1]);
    *out = m;
    return SONO_OK;
}

sono_status sono_message_receive(sono_message **out, const sono_listener *listener, sono_error *err)
{
    zmq_msg_t parts[2];
    zmq_msg_init(&parts[0]);
    zmq_msg_init(&parts[1]);
    *out = NULL;
    size_t n_parts = sono_listener_receive(listener, parts, SONO_COUNT(parts));
    sono_status status = n_parts ? make_message(out, parts, n_parts, err) : SONO_OK;
    zmq_msg_close(&parts[0]);
    zmq_msg_close(&parts[1]);
    return status;
}

void sono_messages_append(sono_messages *list, sono_message *m)
{
    m->next = NULL;
    *(list->first ? &list->last->next : &list->first) = m;
    list->last = m;
}

sono_message *sono_messages_take(sono_messages *list)
{
    sono_message *m = list->first;
    if (m)
        list->first = m->next;
    return m;
}
