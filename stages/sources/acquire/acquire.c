/* acquire: live frames from another process. */
#include "stages/sources/acquire/acquire.h"
#include "stages/sources/attaching.h"

#include <inttypes.h>

#include "producer/ring.h"
#include "stages/io/listener.h"
#include "stages/list.h"
#include "stages/sources/replay/replay.h"
#include "stages/sources/source.h"

#define DEFAULT_ENDPOINT "tcp://127.0.0.1:5556"

static const sono_option options[] = {
    {SONO_OPTION(sono_acquire, endpoint),
     .help = "tcp://ADDRESS:PORT, ipc://PATH or shm://NAME; default " DEFAULT_ENDPOINT "\n"
             "ADDRESS is this machine's IP address or interface name, localhost, [::1], or * for "
             "all. A relative PATH starts at the config file."},
    {SONO_ALLOW_USERS_OPTION(sono_acquire)},
    {SONO_ACQUISITION_OPTION(sono_acquire),
     .help = "how the frames are taken; with like, what overrides the workspace"},
    {SONO_OPTION(sono_acquire, like),
     .help = "a Verasonics workspace, whose acquisition and buffer layout the frames share\n"
             "See docs/reference/verasonics.md#live-frames."},
    {SONO_OPTION(sono_acquire, buffer), .json_types = "number",
     .help = "which of that workspace's receive buffers; 0 is RcvData{1}"},
    {SONO_SUBSEQUENCE_OPTION(sono_acquire)},
    {SONO_SUBSEQUENCES_OPTION(sono_acquire)},
    {SONO_DTYPE_OPTION(sono_acquire)},
    {SONO_SHAPE_OPTION(sono_acquire)},
    {SONO_AXES_OPTION(sono_acquire)},
    {SONO_FIELDS_OPTION(sono_acquire)},
    {SONO_OPTION(sono_acquire, timeout_s), .min = 1e-3, .max = 1e9,
     .help = "fail after this long with nothing from a producer; default never\n"
             "It also applies before the first frame."},
    {SONO_OPTION(sono_acquire, backlog_bytes), .def = 256e6, .min = 1, .max = 1e12,
     .help = "the memory for frames that wait for the graph\n"
             "A ring of small frames gets less: by default 1,024 frames or 32 MB, whichever is "
             "more, and at most 8,192 frames. Raising the key raises that, up to 65,536 frames."},
    {SONO_OPTION(sono_acquire, n_slots), .min = 2, .max = 65536,
     .help = "frames in a shm:// ring; default what the graph can hold, and the backlog\n"
             "With fewer than the graph can hold, a slow branch that drops frames can starve the "
             "others."},
    {0},
};

/* Tallies one, and tells whether to warn of it: the first few, and then ever fewer. */
static bool is_news(sono_acquire *a, sono_tally tally)
{
    enum { FIRST_FEW = 8 };
    sono_stage_tally(a->stage, tally, 1);
    uint64_t n = ++a->n_warnings[tally];
    return n <= FIRST_FEW || (n & (n - 1)) == 0;
}

static void count_skipped(const sono_acquire *a, uint64_t n_messages)
{
    for (const sono_acquire *port = a; port; port = port->next_port)
        sono_stage_tally(port->stage, SONO_TALLY_SKIPPED, n_messages * port->n_repeats);
}

void sono_acquire_note_end(sono_acquire *a, uint64_t next_sequence)
{
    a->has_ended = true;
    if (a->has_begun && next_sequence > a->last_sequence && next_sequence <= SONO_MAX_SEQUENCE)
        count_skipped(a, next_sequence - a->last_sequence - 1);
}

void sono_acquire_note_frame(sono_acquire *a, uint64_t sequence)
{
    if (a->has_begun && sequence > a->last_sequence)
        count_skipped(a, sequence - a->last_sequence - 1);
    else if (a->has_begun && is_news(a, SONO_TALLY_RESTARTS))
        sono_stage_warn(a->stage, "the producer restarted: frame %" PRIu64 " follows %" PRIu64,
                        sequence, a->last_sequence);
    a->has_begun = true;
    for (sono_acquire *port = a; port; port = port->next_port)
        port->last_sequence = sequence;
}

void sono_acquire_note_disconnect(sono_acquire *a, const char *cause)
{
    if (is_news(a, SONO_TALLY_DISCONNECTS))
        sono_stage_warn(a->stage, "a producer left without ending the stream%s; waiting for more",
                        cause);
}

/* A message may quote the producer's bytes, which must not steer the terminal. */
static sono_error make_printable(const sono_error *why)
{
    sono_error shown = *why;
    for (char *c = shown.message; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    return shown;
}

static sono_status read_fields(const sono_acquire *a, sono_stamp *stamp, const cJSON *values,
                               sono_error *err)
{
    unsigned given = 0;
    if (values)
        SONO_TRY(sono_fields_read(stamp, &given, &a->format, values, err));
    for (size_t i = 0; i < a->n_declared; i++)
        if (!(given >> i & 1))
            return sono_refuse(err, a->format.fields[i].name,
                               "the producer gave none, so it is NaN, or 0 if it is an integer");
    return SONO_OK;
}

void sono_acquire_read_fields(sono_acquire *a, sono_stamp *stamp, const char *header)
{
    cJSON *json = NULL;
    sono_error why;
    sono_fields_clear(stamp, &a->format);
    sono_wavelength_fill(stamp, &a->format, &a->light, 0);
    sono_status status = header ? sono_json_parse(&json, header, strlen(header), &why) : SONO_OK;
    if (status == SONO_OK)
        status = read_fields(a, stamp, sono_json_get(json, "field_values"), &why);
    cJSON_Delete(json);
    if (status == SONO_ERR_MEMORY)
        sono_stage_fail_run(a->stage, &why);
    else if (status != SONO_OK && !a->warned_of_fields)
        sono_stage_warn(
            a->stage, "frame %" PRIu64 " is kept, as are later ones like it, but of its fields: %s",
            stamp->sequence, make_printable(&why).message);
    a->warned_of_fields |= status != SONO_OK;
}

void sono_acquire_note_bad(sono_acquire *a, const sono_error *why)
{
    if (!is_news(a, SONO_TALLY_BAD_MESSAGES))
        return;
    sono_error shown = make_printable(why);
    if (a->first_refusal.status == SONO_OK)
        a->first_refusal = shown;
    sono_stage_warn(a->stage, "bad message %" PRIu64 " skipped: %s",
                    a->n_warnings[SONO_TALLY_BAD_MESSAGES], shown.message);
}

void sono_acquire_note_second_producer(sono_acquire *a, const char *refused, const char *feeding)
{
    if (is_news(a, SONO_TALLY_REFUSED_PRODUCERS))
        sono_stage_warn(a->stage,
                        "a second producer (%s) is refused, and none of its frames are taken: "
                        "another (%s) is feeding \"%s\". To take over, it must connect again "
                        "once that one has left",
                        refused, feeding, a->endpoint);
}

void sono_acquire_note_unfit_producer(sono_acquire *a, const char *refused)
{
    char text[SONO_FRAME_TYPE_TEXT];
    sono_error why;
    sono_error_set(&why, SONO_ERR_INPUT, NULL, "a producer (%s) is refused: its frames are not %s",
                   refused, sono_frame_type_text(text, &a->frame_type));
    if (a->first_refusal.status == SONO_OK)
        a->first_refusal = why;
    if (is_news(a, SONO_TALLY_REFUSED_PRODUCERS))
        sono_stage_warn(a->stage, "%s", why.message);
}

void sono_acquire_copy(sono_acquire *a, void *frame, const void *from, size_t repeat,
                       size_t first_transmit, size_t n_transmits)
{
    sono_threads *threads = sono_stage_threads(a->stage);
    if (a->workspace)
        sono_receive_buffer_decode(sono_reader_contents(a->workspace)->receive_buffer, repeat,
                                   frame, from, threads);
    else
        sono_incoming_copy(&a->incoming, (char *)frame + first_transmit * a->transmit_bytes, from,
                           repeat, n_transmits, threads);
}

bool sono_acquire_check(sono_acquire *a, const void *frame, size_t first_transmit,
                        size_t n_transmits)
{
    const sono_format *format = &a->incoming.format;
    bool silent = false, listens = !a->warned_of_zeros && n_transmits == format->n_transmits;
    sono_error why;
    if (sono_source_check(listens ? &silent : NULL,
                          (const char *)frame + first_transmit * a->transmit_bytes, format,
                          first_transmit, n_transmits, sono_stage_threads(a->stage), &why)) {
        sono_error_prefix(&why, "frame %" PRIu64, a->last_sequence);
        sono_acquire_note_bad(a, &why);
        return false;
    }
    if (silent)
        sono_source_warn_silent(a->stage, a->last_sequence, &a->warned_of_zeros);
    return true;
}

void sono_acquire_check_timeout(sono_acquire *a, double since_s)
{
    if (!a->timeout_s || sono_now_s() < since_s + a->timeout_s || sono_stage_is_stopping(a->stage))
        return;
    char after[64] = "no frame has come";
    if (a->has_begun)
        snprintf(after, sizeof after, "the last frame was %" PRIu64, a->last_sequence);
    sono_error err;
    sono_error_set(&err, SONO_ERR_TIMEOUT, "timeout_s",
                   "timed out: nothing came on \"%s\" for %g s, nor an end; %s", a->endpoint,
                   a->timeout_s, after);
    sono_stage_fail_run(a->stage, &err);
}

static void expect_frames(sono_acquire *a, sono_dtype dtype, const size_t *shape, size_t rank)
{
    sono_frame_type *type = &a->frame_type;
    *type = (sono_frame_type){.rank = (uint32_t)rank};
    snprintf(type->dtype, sizeof type->dtype, "%s", sono_dtype_name(dtype));
    for (size_t i = 0; i < rank; i++)
        type->shape[i] = (uint32_t)shape[i];
}

static sono_status describe_from_keys(sono_acquire *a, sono_format *out, sono_error *err)
{
    const char *idle_key = a->buffer                                            ? "buffer"
                           : a->subsequences                                    ? "subsequences"
                           : a->subsequence && a->subsequence->valuedouble != 0 ? "subsequence"
                                                                                : NULL;
    if (idle_key)
        return sono_refuse(err, idle_key, "this key is for the workspace that like names");
    if (!a->acquisition)
        return sono_refuse(err, "acquisition", "missing (how the frames are taken), as is like");
    SONO_TRY(sono_incoming_parse(&a->incoming, a->dtype, a->shape, a->axes, err));
    *out = a->incoming.format;
    a->n_repeats = a->incoming.n_frames;
    a->unpacks = a->n_repeats > 1;
    a->frame_bytes = a->n_repeats * sono_format_bytes(out);
    expect_frames(a, a->incoming.dtype, a->incoming.layout.shape, a->incoming.layout.rank);
    return sono_source_attach(&a->parsed, out, a->stage, NULL, a->acquisition, NULL, err);
}

static sono_status describe_from_workspace(sono_acquire *a, sono_format *out, sono_error *err)
{
    if (a->dtype >= 0 || a->shape || a->axes)
        return sono_refuse(err, "like", "gives the frames' dtype, shape and axes; leave those out");
    char path[PATH_MAX];
    SONO_TRY(sono_stage_resolve(a->stage, path, a->like, err));
    SONO_TRY(sono_stage_declare_file(a->stage, path, err));
    /* A config that takes several subsequences needs no warning that there are others. */
    static const cJSON zero = {.type = cJSON_Number};
    if (!a->subsequence && sono_stage_has_ports(a->stage))
        a->subsequence = &zero;
    sono_read_request request = {.path = path,
                                 .buffer = a->buffer,
                                 .subsequence = a->subsequence,
                                 .subsequences = a->subsequences,
                                 .acquisition = a->acquisition,
                                 .purpose = SONO_READ_LAYOUT};
    SONO_TRY(sono_reader_create(&a->workspace, &request, err));
    const sono_contents *contents = sono_reader_contents(a->workspace);
    const sono_receive_buffer *buffer = contents->receive_buffer;
    *out = a->incoming.format = contents->format;
    a->frame_bytes = sono_receive_buffer_bytes(buffer);
    expect_frames(a, SONO_I16, (size_t[]){buffer->n_columns, buffer->n_rows}, 2);
    a->n_repeats = buffer->n_repeats;
    a->offsets_s = buffer->offsets_s;
    a->period_s = buffer->period_s;
    a->unpacks = a->n_repeats > 1 || a->offsets_s[0] > 0 || sono_stage_has_ports(a->stage);
    if (*contents->warning)
        sono_stage_warn(a->stage, "%s", contents->warning);
    sono_stage_note(a->stage, "frames come as int16 [channel %zu, row %zu]", buffer->n_columns,
                    buffer->n_rows);
    if (a->n_repeats > 1)
        sono_stage_note(a->stage, "each of those holds %zu frames of this subsequence",
                        a->n_repeats);
    return sono_source_attach(&a->parsed, out, a->stage, contents->acquisition, a->acquisition,
                              NULL, err);
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    sono_acquire *a = state;
    (void)in;
    a->stage = stage;
    a->owner = sono_stage_owner_state(stage) ? sono_stage_owner_state(stage) : a;
    a->n_repeats = 1;
    a->endpoint = a->endpoint ? a->endpoint : DEFAULT_ENDPOINT;
    SONO_TRY(a->like ? describe_from_workspace(a, out, err) : describe_from_keys(a, out, err));
    SONO_TRY(sono_format_parse_fields(out, a->fields, err));
    a->n_declared = out->n_fields;
    a->light.n_in_a_row = a->incoming.n_per_wavelength;
    SONO_TRY(sono_wavelength_declare(out, &a->light, err));
    a->format = *out;
    a->transmit_bytes = sono_format_bytes(out) / out->n_transmits;
    a->inlet = sono_is_ring_endpoint(a->endpoint) ? &sono_ring_inlet : &sono_socket_inlet;
    a->lends = a->inlet->reclaim && a->incoming.in_order && !a->unpacks;
    sono_source_traits traits = {
        .n_frames = SIZE_MAX, .live = true, .lends = a->lends, .is_scarce = a->lends && a->n_slots};
    sono_stage_describe_source(stage, &traits);
    if (a->owner == a)
        return a->inlet->configure(a, err);
    a->next_port = a->owner->next_port;
    a->owner->next_port = a;
    return SONO_OK;
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    sono_acquire *a = state;
    (void)stage, (void)err;
    if (a->owner == a)
        a->inlet->prepare(a);
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    sono_acquire *a = state;
    (void)stage;
    return a->owner == a ? a->inlet->start(a, err) : SONO_OK;
}

static sono_status produce(sono_stage *stage, void *state, sono_error *err)
{
    sono_acquire *a = state;
    SONO_TRY(a->inlet->produce(a, err));
    if (sono_stage_n_sent(stage))
        return SONO_OK;
    if (a->first_refusal.status != SONO_OK)
        return sono_fail(err, SONO_ERR_IO, NULL, "all that came was refused, and first: %s",
                         a->first_refusal.message);
    /* This is what a stream of oversize messages looks like. */
    if (a->has_ended && !a->has_begun && a->n_warnings[SONO_TALLY_DISCONNECTS])
        return sono_fail(err, SONO_ERR_IO, NULL,
                         "no frame came: the producer left, or was cut off, before its first");
    return SONO_OK;
}

static void stop_receiving(void *state)
{
    sono_acquire *a = state;
    if (a->owner == a)
        a->inlet->stop_receiving(a);
}

static sono_backlog backlog(void *state)
{
    sono_acquire *a = state;
    sono_backlog waiting = a->inlet->backlog(a->owner);
    waiting.n_frames = waiting.n_frames * a->n_repeats + a->n_unsent;
    return waiting;
}

static void reclaim(void *state, const sono_frames *frames)
{
    sono_acquire *a = state;
    a->inlet->reclaim(a, frames);
}

static void release(void *state)
{
    sono_acquire *a = state;
    if (a->state)
        a->inlet->release(a);
    sono_acquisition_destroy(&a->parsed);
    sono_reader_destroy(&a->workspace);
}

const sono_stage_class sono_stage_acquire = {
    .name = "acquire",
    .help = "Live frames from another process, over ZeroMQ or a shared-memory ring\n"
            "With axes in another order than [transmit, channel, sample], a ring makes one more "
            "copy, and a socket needs whole frames unless transmit comes first. If the axes "
            "put n frames in a message, it must come whole, and message k starts at sequence "
            "number k n.\n\n"
            "A ring is reserved whole at the start, and `sonopipe check` prints its size. "
            "Truncating its file kills the run. An endpoint that is in use is refused, and one "
            "that a dead process left is replaced. On a socket, memory is bounded only for one "
            "producer that sends messages of two parts, since ZeroMQ buffers whole messages for "
            "each connection.",
    .state_bytes = sizeof(sono_acquire),
    .options = options,
    .size_key = "shape",
    .role = SONO_SOURCE,
    .port_key = "subsequence",
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .produce = produce,
    .stop_receiving = stop_receiving,
    .backlog = backlog,
    .reclaim = reclaim,
    .release = release,
};
