/* sonopipe send: a graph from a file to the producer's library. */

#include "base/json_build.h"
#include "base/os/clock.h"
#include "producer/sonopipe_producer.h"
#include "stages/list.h"
#include "stages/sources/source.h"
#include "tools/cli/commands.h"
#include "tools/cli/session.h"

/* Calls return this often, so that Ctrl-C is noticed. */
static const double moment_s = 0.25;

typedef struct {
    const char *endpoint;
    double rate_hz, timeout_s;
    size_t n_transmits;
    bool skip;

    sono_producer_options link;
    const sono_format *format;
    sono_producer *producer;
    double start_s;
    uint64_t n_frames;
    bool gave_up;
} sender;

static const sono_option options[] = {
    {SONO_OPTION(sender, endpoint), .required = true, .help = "acquire's"},
    {SONO_RATE_OPTION(sender)},
    {SONO_OPTION(sender, n_transmits), .min = 1, .max = SONO_MAX_TRANSMITS,
     .help = "in each message; default whole frames"},
    {SONO_OPTION(sender, skip), .help = "skip a frame that finds no room, instead of waiting"},
    {SONO_OPTION(sender, timeout_s), .min = 1e-3, .max = 1e9,
     .help = "fail after waiting this long for the pipeline; default never"},
    {0},
};

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    sender *s = state;
    (void)out;
    if (!sono_format_is_channels(in) || !sono_format_holds(in, SONO_SIGNAL))
        return sono_stage_refuse_input(stage, "acquire takes only RF or IQ channel data", err);
    /* Whole frames, one at a time. */
    sono_stage_request_deterministic(stage);
    s->n_transmits = s->n_transmits ? s->n_transmits : in->n_transmits;
    s->format = in;
    s->link = (sono_producer_options){.endpoint = s->endpoint,
                                      .n_transmits = in->n_transmits,
                                      .transmit_bytes = sono_format_bytes(in) / in->n_transmits,
                                      .skip_when_full = s->skip,
                                      .timeout_s = moment_s};
    return SONO_OK;
}

static sono_status check(const sender *s, sono_producer_status status, sono_error *err)
{
    if (status == SONO_PRODUCER_TIMEOUT && !s->gave_up)
        return sono_fail(err, SONO_ERR_TIMEOUT, "timeout_s", "timed out: waited %g s for \"%s\"",
                         s->timeout_s, s->endpoint);
    if (status == SONO_PRODUCER_ERROR || status == SONO_PRODUCER_CLOSED)
        return sono_fail(err, SONO_ERR_IO, NULL, "%s", sono_producer_error(s->producer));
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    sender *s = state;
    sono_layout layout = sono_format_layout(s->format);
    sono_producer_status status = sono_producer_open_typed(
        &s->producer, &s->link, sono_dtype_name(s->format->dtype), layout.shape, layout.rank);
    if (status != SONO_PRODUCER_TIMEOUT)
        return check(s, status, err);
    sono_stage_warn(stage, "waiting for a pipeline to open \"%s\"", s->endpoint);
    return SONO_OK;
}

/* Whether to repeat a call that has been waiting since since_s. */
static bool is_worth_retrying(sono_stage *stage, sender *s, sono_producer_status status,
                              double since_s)
{
    if (status != SONO_PRODUCER_TIMEOUT)
        return false;
    s->gave_up = sono_stage_is_stopping(stage);
    return !s->gave_up && (!s->timeout_s || sono_now_s() < since_s + s->timeout_s);
}

/* Sleeps until this fraction of the current frame's period has passed. */
static void keep_pace(sono_stage *stage, const sender *s, double share)
{
    if (s->rate_hz)
        sono_stage_sleep_until(stage, s->start_s + ((double)s->n_frames + share) / s->rate_hz);
}

static sono_producer_status fill(sono_stage *stage, sender *s, char *to, const char *from)
{
    size_t n_all = s->link.n_transmits, bytes = s->link.transmit_bytes;
    sono_producer_status status = SONO_PRODUCER_OK;
    for (size_t first = 0, n; first < n_all && status == SONO_PRODUCER_OK; first += n) {
        n = SONO_MIN(s->n_transmits, n_all - first);
        sono_threads_copy(sono_stage_threads(stage), to + first * bytes, from + first * bytes,
                          n * bytes);
        keep_pace(stage, s, (double)first / (double)n_all);
        status = sono_producer_publish(s->producer, first + n);
    }
    return status;
}

/* A ring that takes no fields refuses them, and still gets the frame. */
static void give_fields(const sender *s, const sono_frames *frame)
{
    double values[SONO_STAMP_FIELD_BYTES];
    for (size_t i = 0; i < frame->format->n_fields; i++) {
        const sono_field_spec *field = &frame->format->fields[i];
        const char *numbers = sono_frames_field_at(frame, i, 0);
        for (size_t k = 0; k < sono_field_size(field); k++)
            values[k] = sono_number_load(numbers + k * sono_number_bytes(field->type), field->type);
        sono_producer_set_field(s->producer, field->name, values, sono_field_size(field));
    }
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    sender *s = state;
    const sono_stamp *stamp = work->in.stamps;
    double timestamp_s =
        stamp->clock == SONO_CLOCK_ARRIVAL ? SONO_NO_TIMESTAMP : stamp->timestamp_s;
    void *frame = NULL;
    if (s->n_frames)
        keep_pace(stage, s, 0);
    sono_producer_status status = SONO_PRODUCER_TIMEOUT;
    for (double since_s = sono_now_s(); !s->gave_up;) {
        status = sono_producer_begin(s->producer, &frame, stamp->sequence, timestamp_s);
        if (!is_worth_retrying(stage, s, status, since_s))
            break;
    }
    if (!s->n_frames)
        s->start_s = sono_now_s();
    if (status == SONO_PRODUCER_OK) {
        give_fields(s, &work->in);
        status = fill(stage, s, frame, work->in.data);
    }
    s->n_frames++;
    work->n_dropped = status != SONO_PRODUCER_OK;
    return check(s, status, err);
}

static sono_status finish(sono_stage *stage, void *state, sono_error *err)
{
    sender *s = state;
    double since_s = sono_now_s();
    sono_producer_status status = sono_producer_end(s->producer);
    while (is_worth_retrying(stage, s, status, since_s))
        status = sono_producer_end(s->producer);
    return check(s, status, err);
}

static void release(void *state) { sono_producer_close(&((sender *)state)->producer); }

static const sono_stage_class send_stage = {
    .name = "send",
    .help = "Frames to a pipeline's acquire",
    .state_bytes = sizeof(sender),
    .options = options,
    .role = SONO_SINK,
    .configure = configure,
    .start = start,
    .process = process,
    .finish = finish,
    .release = release,
};

static sono_status make_config(config *c, const arguments *args, sono_error *err)
{
    c->json = cJSON_CreateObject();
    cJSON *file = sono_config_add_stage(c->json, "rf", "replay");
    sono_json_add_text(file, "path", args->words[0]);
    sono_json_add_flag(file, "loop", args->loop);
    sono_json_add_flag(file, "allow_changes", false);
    cJSON *send = sono_config_add_stage(c->json, "send", "send");
    sono_json_add_text(send, "endpoint", args->words[1]);
    if (args->rate_hz)
        sono_json_add_number(send, "rate_hz", args->rate_hz);
    if (args->transmits)
        sono_json_add_number(send, "n_transmits", (double)args->transmits);
    return config_apply_sets(c->json, args, err);
}

int command_send(const arguments *args)
{
    static const sono_stage_class *const classes[] = {&sono_stage_replay_samples, &send_stage,
                                                      NULL};
    static const sono_catalog catalog = {.classes = classes};
    config c = {0};
    sono_error err;
    sono_graph_options graph_options = session_options(&c, args);
    graph_options.catalog = &catalog;
    graph_options.device = "cpu";
    int status = make_config(&c, args, &err) == SONO_OK ? session_run(&c, &graph_options, args)
                                                        : complain(&err, EXIT_BAD_INPUT);
    cJSON_Delete(c.json);
    return status;
}
