#include "tools/viewer/socket.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/engine.h"
#include "tools/viewer/history.h"

enum { MAX_REQUEST_BYTES = 4 << 20, IS_LAST_PIECE = 0x80, OPCODE_BITS = 0x0f };
enum { CLOSE, STAY_OPEN };

typedef struct {
    view_history history;
    view_reply reply;
    char *request;
    size_t request_bytes;
} peer;

static sono_status dispatch(peer *p, const cJSON *request, sono_error *err)
{
    const view_feed *feed = &p->history.latest_frames->feed;
    const cJSON *look = sono_json_get(request, "look");
    const cJSON *control = sono_json_get(request, "control");
    if (cJSON_IsObject(control)) {
        cJSON *answer;
        SONO_TRY(feed->answer(feed->context, &answer, control, err));
        view_reply_begin(&p->reply, answer);
        return SONO_OK;
    }
    view_reply_begin(&p->reply, cJSON_CreateObject());
    if (!cJSON_AddTrueToObject(p->reply.header, "ok"))
        return sono_fail_memory(err);
    if (cJSON_IsObject(look))
        return view_history_look(&p->reply, &p->history, look, err);
    if (sono_json_get(request, "offer"))
        return feed->describe(feed->context, p->reply.header, err);
    if (sono_json_get(request, "save"))
        return feed->save ? feed->save(feed->context, p->reply.header, err)
                          : sono_refuse(err, NULL, "a tap has no settings to save");
    return sono_refuse(err, NULL, "a request is look, offer, control or save");
}

static int answer(peer *p, struct mg_connection *connection)
{
    sono_error err;
    cJSON *request = NULL;
    if (sono_json_parse(&request, p->request, p->request_bytes, &err) || dispatch(p, request, &err))
        view_reply_begin(&p->reply, sono_refusal(&err));
    cJSON_Delete(request);
    p->request_bytes = 0;
    bool is_sent = view_reply_end(&p->reply, &err) == SONO_OK &&
                   mg_websocket_write(connection, MG_WEBSOCKET_OPCODE_BINARY, p->reply.bytes,
                                      p->reply.n_bytes) == (int)p->reply.n_bytes;
    return is_sent ? STAY_OPEN : CLOSE;
}

/* CivetWeb holds the whole piece by now, and has no option to limit its size. */
static int on_data(struct mg_connection *connection, int bits, char *data, size_t bytes,
                   void *context)
{
    peer *p = mg_get_user_connection_data(connection);
    int opcode = bits & OPCODE_BITS;
    (void)context;
    if (!p || (opcode != MG_WEBSOCKET_OPCODE_TEXT && opcode != MG_WEBSOCKET_OPCODE_CONTINUATION) ||
        bytes > MAX_REQUEST_BYTES - p->request_bytes)
        return CLOSE;
    char *longer = realloc(p->request, p->request_bytes + bytes + 1);
    if (!longer)
        return CLOSE;
    p->request = longer;
    memcpy(longer + p->request_bytes, data, bytes);
    p->request_bytes += bytes;
    return bits & IS_LAST_PIECE ? answer(p, connection) : STAY_OPEN;
}

static void on_ready(struct mg_connection *connection, void *context)
{
    view_sockets *sockets = context;
    peer *p = calloc(1, sizeof *p);
    mg_set_user_connection_data(connection, p);
    if (p) {
        p->history.latest_frames = sockets->latest_frames;
        sockets->n_open++;
    }
}

static void on_close(const struct mg_connection *connection, void *context)
{
    peer *p = mg_get_user_connection_data(connection);
    if (!p)
        return;
    view_history_clear(&p->history);
    view_reply_destroy(&p->reply);
    free(p->request);
    free(p);
    ((view_sockets *)context)->n_open--;
}

void view_sockets_serve(view_sockets *sockets, struct mg_context *web)
{
    mg_set_websocket_handler(web, VIEW_SOCKET_PATH, NULL, on_ready, on_data, on_close, sockets);
}
