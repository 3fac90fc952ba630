/* Where the page is served, and to whom. */
#ifndef SONO_TOOLS_VIEWER_ACCESS_H
#define SONO_TOOLS_VIEWER_ACCESS_H

#include <civetweb.h>

#include "base/os/socket.h"
#include "tools/cli/arguments.h"

enum { VIEW_MAX_TOKEN = 128, VIEW_MAX_HOST = 255 };

typedef struct {
    char host[VIEW_MAX_HOST + 1]; /* as --listen names it */
    char machine[VIEW_MAX_HOST + 1];
    char address[SONO_IPV4_TEXT_BYTES];
    int port;
    bool may_move; /* to another port */
    bool is_loopback, is_everywhere;
    char token[VIEW_MAX_TOKEN + 1];
    bool is_token_random; /* The user chose none, and has to be told this one. */
} view_access;

/* From --listen, and --token or SONOPIPE_TOKEN. It blots the token out of the command line, and
 * draws one at random if none is given. */
sono_status view_access_configure(view_access *access, const arguments *args, sono_error *err);

/* Why a request gets nothing; NULL if it may go on. */
const char *view_access_refusal(const view_access *access, const struct mg_connection *connection);

/* The header line that lets a page's later requests in. */
void view_access_cookie(char *line, size_t size, const view_access *access,
                        const struct mg_connection *connection);

#endif
