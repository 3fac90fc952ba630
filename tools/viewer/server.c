#include "tools/viewer/server.h"

#include <stdlib.h>
#include <string.h>

#include "base/os/spawn.h"
#include "tools/viewer/access.h"
#include "tools/viewer/assets.h"
#include "tools/viewer/socket.h"

/* Threads beyond the sockets' keep the page's files within reach. */
enum { N_THREADS = VIEW_MAX_SOCKETS + 8, N_PORTS_TRIED = 20 };

static const char guards[] =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "X-Content-Type-Options: nosniff\r\n"
    "Referrer-Policy: no-referrer\r\n"
    "Cache-Control: no-store\r\n"
    "Connection: close\r\n";

struct view_server {
    view_access access;
    view_sockets sockets;
    struct mg_context *web;
    int port;
};

static int respond(struct mg_connection *connection, int code, const char *type, const char *more,
                   const char *body, size_t bytes)
{
    mg_printf(
        connection,
        "HTTP/1.1 %d %s\r\nContent-Type: %s; charset=utf-8\r\nContent-Length: %zu\r\n%s%s\r\n",
        code, mg_get_response_code_text(connection, code), type, bytes, guards, more);
    mg_write(connection, body, bytes);
    return code;
}

static int refuse(struct mg_connection *connection, int code, const char *why)
{
    return respond(connection, code, "text/plain", "", why, strlen(why));
}

static int send_asset(const view_server *s, struct mg_connection *connection, const char *path)
{
    const view_asset *asset = view_assets;
    while (asset->path && strcmp(asset->path, path) != 0)
        asset++;
    if (!asset->path)
        return refuse(connection, 404, "There is no such file.");
    char cookie[128] = "";
    if (mg_get_request_info(connection)->query_string)
        view_access_cookie(cookie, sizeof cookie, &s->access, connection);
    return respond(connection, 200, mg_get_builtin_mime_type(path), cookie, asset->start,
                   (uintptr_t)asset->end - (uintptr_t)asset->start);
}

/* Every request comes here first. 0 hands it on to CivetWeb, to become a WebSocket. */
static int on_request(struct mg_connection *connection)
{
    const struct mg_request_info *request = mg_get_request_info(connection);
    const view_server *s = request->user_data;
    const char *path = request->local_uri ? request->local_uri : "";
    const char *refusal = view_access_refusal(&s->access, connection);
    if (refusal)
        return refuse(connection, 403, refusal);
    if (strcmp(request->request_method, "GET") != 0)
        return refuse(connection, 405, "The viewer takes only GET.");
    if (strcmp(path, VIEW_SOCKET_PATH) != 0)
        return send_asset(s, connection, strcmp(path, "/") == 0 ? "/index.html" : path);
    return s->sockets.n_open < VIEW_MAX_SOCKETS
               ? 0
               : refuse(connection, 503, "Too many pages are open.");
}

/* CivetWeb tells why it cannot start only through its log, on the starting thread. */
static _Thread_local char first_complaint[256];

static int on_log(const struct mg_connection *connection, const char *message)
{
    (void)connection;
    if (!*first_complaint)
        snprintf(first_complaint, sizeof first_complaint, "%s", message);
    return 1;
}

static struct mg_context *start(view_server *s, int port)
{
    char address[32], n_threads[16];
    snprintf(address, sizeof address, "%s:%d", s->access.address, port);
    snprintf(n_threads, sizeof n_threads, "%d", N_THREADS);
    // clang-format off
    const char *options[] = {
        "listening_ports", address,
        "num_threads", n_threads,
        "tcp_nodelay", "1",
        "enable_websocket_ping_pong", "yes",
        "websocket_timeout_ms", "10000",
        NULL};
    // clang-format on
    sono_signal_mask before;
    sono_block_signals(&before);
    *first_complaint = '\0';
    struct mg_context *web = mg_start(
        &(struct mg_callbacks){.begin_request = on_request, .log_message = on_log}, s, options);
    sono_restore_signals(&before);
    return web;
}

sono_status view_server_create(view_server **out, view_latest_frames *latest_frames,
                               const arguments *args, sono_error *err)
{
    view_server *s = *out = calloc(1, sizeof *s);
    if (!s)
        return sono_fail_memory(err);
    mg_init_library(0);
    s->sockets.latest_frames = latest_frames;
    SONO_TRY(view_access_configure(&s->access, args, err));
    s->web = start(s, s->access.port);
    for (int i = 1; !s->web && s->access.may_move && i <= N_PORTS_TRIED; i++)
        s->web = start(s, i < N_PORTS_TRIED ? s->access.port + i : 0);
    struct mg_server_port bound;
    if (!s->web || mg_get_server_ports(s->web, 1, &bound) != 1)
        return sono_fail(err, SONO_ERR_IO, "--listen", "%s", first_complaint);
    s->port = bound.port;
    view_sockets_serve(&s->sockets, s->web);
    return SONO_OK;
}

void view_server_destroy(view_server **server)
{
    if (!*server)
        return;
    if ((*server)->web)
        mg_stop((*server)->web);
    mg_exit_library();
    free(*server);
    *server = NULL;
}

void view_server_address(char text[VIEW_ADDRESS_BYTES], const view_server *server)
{
    const view_access *a = &server->access;
    snprintf(text, VIEW_ADDRESS_BYTES, "http://%s:%d/?token=%s",
             a->is_everywhere ? a->machine : a->host, server->port,
             a->is_token_random ? a->token : "YOUR_TOKEN");
}

void view_server_print_address(const view_server *server)
{
    char address[VIEW_ADDRESS_BYTES];
    view_server_address(address, server);
    fprintf(stderr, "the viewer is at %s\n", address);
}
