/* A page's WebSockets. Each has a thread of CivetWeb's, which answers every request with one reply,
 * so a page is sent only what it is ready for and can hold up nobody else. */
#ifndef SONO_TOOLS_VIEWER_SOCKET_H
#define SONO_TOOLS_VIEWER_SOCKET_H

#include <civetweb.h>

#include "tools/viewer/latest_frames.h"

#define VIEW_SOCKET_PATH "/socket"

enum { VIEW_MAX_SOCKETS = 48 };

typedef struct {
    view_latest_frames *latest_frames;
    atomic_size_t n_open;
} view_sockets;

void view_sockets_serve(view_sockets *sockets, struct mg_context *web);

#endif
