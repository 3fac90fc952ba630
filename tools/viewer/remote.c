#include "tools/viewer/remote.h"

#include <stdlib.h>
#include <string.h>

#include "base/json_build.h"
#include "base/os/clock.h"
#include "stages/io/listener.h"
#include "tools/cli/commands.h"
#include "tools/viewer/server.h"
#include "tools/viewer/tap_message.h"

enum { POLL_MS = 50, CONNECT_MS = 1000, ANSWER_MS = 5000, N_EARLY_WARNINGS = 8 };
static const size_t most_part_bytes = (size_t)4 << 30, most_reply_bytes = 64 << 20;

/* A tap costs its pipeline nothing once no page has asked for this long. */
static const double unwatched_s = 2;

static const char only_edge[] = "tap";

struct view_remote {
    view_latest_frames latest_frames;
    view_slot *slot; /* keeps the last frame for pages that come later */
    view_server *server;
    sono_listener tap;
    sono_listener control; /* only its address, which is empty if there is none */
    view_tap_reader reader;
    bool is_subscribed;
    atomic_size_t n_skipped;
};

static sono_status ask(void *context, const char *edge, bool again, sono_error *err)
{
    (void)context, (void)again;
    return strcmp(edge, only_edge) == 0
               ? SONO_OK
               : sono_refuse(err, "edge", "there is only \"%s\"", only_edge);
}

static sono_status describe(void *context, cJSON *into, sono_error *err)
{
    view_remote *r = context;
    sono_json_add_flag(into, "has_control", *r->control.address);
    sono_json_add_number(into, "n_skipped", (double)r->n_skipped);
    return sono_json_put(into, "tap", cJSON_CreateString(r->tap.address), err);
}

/* Nothing is queued for a pipeline that is away, or its next run would take old changes. */
static sono_status connect_control(sono_listener *l, sono_error *err)
{
    SONO_TRY(sono_listener_open(l, ZMQ_REQ, most_reply_bytes, err));
    SONO_TRY(sono_listener_set(l, ZMQ_LINGER, 0, err));
    SONO_TRY(sono_listener_set(l, ZMQ_IMMEDIATE, 1, err));
    SONO_TRY(sono_listener_set(l, ZMQ_SNDTIMEO, CONNECT_MS, err));
    SONO_TRY(sono_listener_set(l, ZMQ_RCVTIMEO, ANSWER_MS, err));
    return zmq_connect(l->socket, l->address) == 0 ? SONO_OK : sono_listener_fail(l, err);
}

static sono_status exchange(cJSON **reply, sono_listener *l, const char *text, sono_error *err)
{
    SONO_TRY(connect_control(l, err));
    zmq_msg_t message;
    zmq_msg_init(&message);
    sono_status status =
        zmq_send(l->socket, text, strlen(text), 0) < 0 || zmq_msg_recv(&message, l->socket, 0) < 0
            ? sono_fail(err, SONO_ERR_TIMEOUT, NULL, "no answer from %s", l->address)
            : sono_json_parse(reply, zmq_msg_data(&message), zmq_msg_size(&message), err);
    zmq_msg_close(&message);
    return status;
}

/* A socket for each request: no page waits for another's, and a lost reply leaves no trace. */
static sono_status answer(void *context, cJSON **reply, const cJSON *request, sono_error *err)
{
    sono_listener l = ((view_remote *)context)->control;
    if (!*l.address)
        return sono_refuse(err, NULL, "the viewer was started without --control");
    char *text = cJSON_PrintUnformatted(request);
    sono_status status = text ? exchange(reply, &l, text, err) : sono_fail_memory(err);
    sono_listener_close(&l);
    cJSON_free(text);
    return status;
}

static sono_status connect_tap(sono_listener *l, const char *endpoint, sono_error *err)
{
    SONO_TRY(sono_listener_configure(l, NULL, endpoint, "", err));
    SONO_TRY(sono_listener_open(l, ZMQ_SUB, most_part_bytes, err));
    SONO_TRY(sono_listener_set(l, ZMQ_LINGER, 0, err));
    SONO_TRY(sono_listener_set(l, ZMQ_RCVHWM, 2, err));
    SONO_TRY(sono_listener_set(l, ZMQ_RCVTIMEO, POLL_MS, err));
    /* A subscriber never speaks, so it would not notice that the tap's machine had restarted. */
    SONO_TRY(sono_listener_set(l, ZMQ_TCP_KEEPALIVE, 1, err));
    SONO_TRY(sono_listener_set(l, ZMQ_TCP_KEEPALIVE_IDLE, 5, err));
    SONO_TRY(sono_listener_set(l, ZMQ_TCP_KEEPALIVE_INTVL, 5, err));
    return zmq_connect(l->socket, l->address) == 0 ? SONO_OK : sono_listener_fail(l, err);
}

sono_status view_remote_create(view_remote **out, const char *endpoint, const arguments *args,
                               sono_error *err)
{
    view_remote *r = *out = calloc(1, sizeof *r);
    if (!r)
        return sono_fail_memory(err);
    view_latest_frames_init(&r->latest_frames, (view_feed){r, ask, describe, answer, NULL});
    SONO_TRY(view_latest_frames_watch(&r->slot, &r->latest_frames, only_edge, err));
    if (args->control && sono_listener_configure(&r->control, NULL, args->control, "", err)) {
        sono_error_prefix(err, "--control");
        return err->status;
    }
    SONO_TRY(connect_tap(&r->tap, endpoint, err));
    SONO_TRY(view_server_create(&r->server, &r->latest_frames, args, err));
    view_server_print_address(r->server);
    return SONO_OK;
}

void view_remote_destroy(view_remote **remote)
{
    view_remote *r = *remote;
    if (!r)
        return;
    view_server_destroy(&r->server);
    sono_listener_close(&r->tap);
    view_tap_reader_clear(&r->reader);
    view_latest_frames_leave(&r->latest_frames, &r->slot);
    view_latest_frames_destroy(&r->latest_frames);
    free(r);
    *remote = NULL;
}

static void follow_demand(view_remote *r)
{
    bool is_wanted = sono_now_s() < r->latest_frames.wanted_s + unwatched_s;
    if (is_wanted != r->is_subscribed &&
        zmq_setsockopt(r->tap.socket, is_wanted ? ZMQ_SUBSCRIBE : ZMQ_UNSUBSCRIBE, "", 0) == 0)
        r->is_subscribed = is_wanted;
}

static void take(view_remote *r, zmq_msg_t parts[VIEW_TAP_PARTS], size_t n_parts)
{
    sono_error err;
    view_frame *frame;
    sono_status status = n_parts == VIEW_TAP_PARTS
                             ? view_tap_read(&frame, &r->reader, parts, &err)
                             : sono_refuse(&err, NULL, "it has %zu parts, not 3", n_parts);
    if (status == SONO_OK) {
        view_latest_frames_put(&r->latest_frames, only_edge, frame, NULL);
        return;
    }
    size_t n = ++r->n_skipped;
    if (n <= N_EARLY_WARNINGS || (n & (n - 1)) == 0) {
        sono_error_prefix(&err, "skipped a message (%zu so far)", n);
        print_message("warning: ", err.message);
    }
}

void view_remote_receive(view_remote *remote)
{
    zmq_msg_t parts[VIEW_TAP_PARTS];
    follow_demand(remote);
    for (size_t i = 0; i < VIEW_TAP_PARTS; i++)
        zmq_msg_init(&parts[i]);
    size_t n_parts = sono_listener_receive(&remote->tap, parts, VIEW_TAP_PARTS);
    if (n_parts)
        take(remote, parts, n_parts);
    for (size_t i = 0; i < VIEW_TAP_PARTS; i++)
        zmq_msg_close(&parts[i]);
}
