/* The web server of the viewer's one page. */
#ifndef SONO_TOOLS_VIEWER_SERVER_H
#define SONO_TOOLS_VIEWER_SERVER_H

#include "tools/cli/arguments.h"
#include "tools/viewer/latest_frames.h"

typedef struct view_server view_server;

/* Serves at once, as --listen and --token say. Destroy *out, after a failure too. */
sono_status view_server_create(view_server **out, view_latest_frames *latest_frames,
                               const arguments *args, sono_error *err);

/* No call to the feed outlasts it. */
void view_server_destroy(view_server **server);

/* Of the page, with its token unless that is the user's own. */
enum { VIEW_ADDRESS_BYTES = 512 };
void view_server_address(char text[VIEW_ADDRESS_BYTES], const view_server *server);

/* On standard error. */
void view_server_print_address(const view_server *server);

#endif
