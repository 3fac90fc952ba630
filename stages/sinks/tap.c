/* tap: any edge to ZeroMQ subscribers. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/locale.h"
#include "model/table.h"
#include "stages/list.h"
#include "stages/sinks/publisher.h"

#define DEFAULT_ENDPOINT "tcp://127.0.0.1:5555"

enum { STAMP_BYTES = 256, NUMBER_BYTES = 32 };

typedef struct {
    const char *endpoint, *allow_users;
    size_t max_bytes;

    sono_listener listener;
    sono_publisher_options sizes;
    sono_publisher *publisher;

    /* The members that never change, which may be long, and room after them for a frame's own. */
    char *header;
    size_t fixed_bytes;
} tap;

static const sono_option options[] = {
    {SONO_OPTION(tap, endpoint),
     .help = "tcp://ADDRESS:PORT or ipc://PATH; default " DEFAULT_ENDPOINT "\n"
             "ADDRESS and PATH are as for acquire."},
    {SONO_ALLOW_USERS_OPTION(tap)},
    {SONO_OPTION(tap, max_bytes), .def = 256e6, .min = 1, .max = 1e12,
     .help = "the memory for frames on their way to subscribers, a quarter for each; at least 4 "
             "frames"},
    {0},
};

/* The most that a frame adds to the header. */
static size_t count_own_bytes(const sono_format *format)
{
    size_t bytes = STAMP_BYTES;
    for (size_t i = 0; i < format->n_fields; i++)
        bytes += 2 * (size_t)SONO_NAME_BYTES + NUMBER_BYTES * sono_field_size(&format->fields[i]);
    return bytes;
}

static sono_status begin_header(tap *t, const sono_format *format, sono_error *err)
{
    cJSON *description = sono_format_describe(format);
    char *text = description ? cJSON_PrintUnformatted(description) : NULL;
    cJSON_Delete(description);
    if (!text)
        return sono_fail_memory(err);
    t->fixed_bytes = strlen(text) - strlen("}");
    free(t->header);
    t->header = malloc(t->fixed_bytes + count_own_bytes(format));
    if (t->header)
        memcpy(t->header, text, t->fixed_bytes);
    cJSON_free(text);
    return t->header ? SONO_OK : sono_fail_memory(err);
}

/* These two return the end of what they wrote. Every digit is kept. */
static char *print_number(char *at, const void *number, sono_number_type type)
{
    double value = sono_number_load(number, type);
    if (type == SONO_NUMBER_I64)
        return at + snprintf(at, NUMBER_BYTES, "%" PRId64, *(const int64_t *)number);
    if (type == SONO_NUMBER_U64)
        return at + snprintf(at, NUMBER_BYTES, "%" PRIu64, *(const uint64_t *)number);
    if (!isfinite(value))
        return stpcpy(at, "null");
    return at + snprintf(at, NUMBER_BYTES, "%.*g", type == SONO_NUMBER_F32 ? 9 : 17, value);
}

static char *print_fields(char *at, const sono_frames *frame)
{
    const char *lead = ",\"field_values\":{\"";
    const char *start = at;
    for (size_t i = 0; i < frame->format->n_fields; i++) {
        const sono_field_spec *field = &frame->format->fields[i];
        const char *numbers = sono_frames_field_at(frame, i, 0);
        if (sono_field_is_like(field, &sono_field_level))
            continue;
        at = stpcpy(stpcpy(stpcpy(at, lead), field->name), field->shape[0] ? "\":[" : "\":");
        for (size_t k = 0; k < sono_field_size(field); k++)
            at = print_number(stpcpy(at, k ? "," : ""),
                              numbers + k * sono_number_bytes(field->type), field->type);
        at = stpcpy(at, field->shape[0] ? "]" : "");
        lead = ",\"";
    }
    return stpcpy(at, at == start ? "" : "}");
}

static size_t finish_header(tap *t, const sono_frames *frame)
{
    const sono_stamp *stamp = frame->stamps;
    const float *level = sono_frames_levels(frame);
    char *at = t->header + t->fixed_bytes;
    void *hosts = sono_locale_use_plain();
    at += snprintf(
        at, STAMP_BYTES / 2,
        ",\"version\":%d,\"sequence\":%" PRIu64 ",\"timestamp_s\":%.17g,\"clock\":\"%s\"",
        SONO_TAP_VERSION, stamp->sequence, stamp->timestamp_s, sono_clock_names[stamp->clock]);
    if (level && isfinite(*level))
        at = print_number(stpcpy(at, ",\"level\":"), level, SONO_NUMBER_F32);
    if (sono_format_is_table(frame->format))
        at += snprintf(at, STAMP_BYTES / 2, ",\"n_rows\":%zu,\"n_overflowed\":%" PRIu64,
                       sono_table_n_rows(frame->format, frame->data),
                       sono_table_n_overflowed(frame->format, frame->data));
    at = stpcpy(print_fields(at, frame), "}");
    sono_locale_restore(hosts);
    return (size_t)(at - t->header);
}

static bool send_frame(tap *t, const sono_frames *all, size_t index)
{
    const sono_frames frame = sono_frames_part(all, index, 1);
    const sono_format *f = all->format;
    size_t bytes = sono_format_is_table(f) ? sono_table_n_rows(f, frame.data) * f->row_bytes
                                           : sono_format_bytes(f);
    return sono_publisher_send(t->publisher, t->header, finish_header(t, &frame), frame.data,
                               bytes);
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    tap *t = state;
    (void)out;
    SONO_TRY(sono_listener_configure(&t->listener, stage,
                                     t->endpoint ? t->endpoint : DEFAULT_ENDPOINT, "", err));
    SONO_TRY(sono_listener_allow(&t->listener, t->allow_users, "allow_users", err));
    SONO_TRY(begin_header(t, in, err));
    size_t message_bytes = sono_format_bytes(in) + t->fixed_bytes + count_own_bytes(in);
    t->sizes = (sono_publisher_options){.stage = stage,
                                        .listener = &t->listener,
                                        .topic = sono_stage_input_name(stage),
                                        .frame_bytes = sono_format_bytes(in),
                                        .n_buffers =
                                            sono_publisher_n_buffers(message_bytes, t->max_bytes)};
    sono_stage_declare_memory(stage, SONO_HOST, t->sizes.n_buffers * message_bytes);
    sono_stage_note(stage, "%s: topic \"%s\", up to %zu frames on their way", t->listener.address,
                    t->sizes.topic, t->sizes.n_buffers);
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    tap *t = state;
    (void)stage;
    return sono_publisher_create(&t->publisher, &t->sizes, err);
}

static sono_status retune(sono_stage *stage, void *state, const void *new_state,
                          const sono_format *in, sono_error *err)
{
    (void)stage, (void)new_state;
    return begin_header(state, in, err);
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    tap *t = state;
    const sono_frames *in = &work->in;
    (void)stage, (void)err;
    size_t f = 0;
    while (f < in->n_frames && send_frame(t, in, f))
        f++;
    work->n_dropped = in->n_frames - f;
    return SONO_OK;
}

static sono_status finish(sono_stage *stage, void *state, sono_error *err)
{
    (void)stage, (void)err;
    sono_publisher_linger(((tap *)state)->publisher);
    return SONO_OK;
}

static void release(void *state)
{
    tap *t = state;
    sono_publisher_destroy(&t->publisher);
    free(t->header);
}

const sono_stage_class sono_stage_tap = {
    .name = "tap",
    .help = "Any edge to ZeroMQ subscribers, who cannot hold up the graph\n"
            "It copies nothing while nobody is subscribed. Up to three subscribers can freeze "
            "without affecting the rest. So that a prompt one misses no live frame on a busy "
            "machine, the graph waits up to 0.5 s for the tap's own thread. A subscriber that "
            "reads every message should set ZeroMQ's rcvhwm to about 4, or stale frames pile up "
            "in its process.",
    .state_bytes = sizeof(tap),
    .options = options,
    .role = SONO_SINK,
    .watches = true,
    .configure = configure,
    .start = start,
    .retune = retune,
    .process = process,
    .finish = finish,
    .release = release,
};
