/* The viewer of `sonopipe view`, on another process's tap and control socket. */
#ifndef SONO_TOOLS_VIEWER_REMOTE_H
#define SONO_TOOLS_VIEWER_REMOTE_H

#include "tools/cli/arguments.h"

typedef struct view_remote view_remote;

/* Serves the page and prints its address. Destroy *out, after a failure too. */
sono_status view_remote_create(view_remote **out, const char *endpoint, const arguments *args,
                               sono_error *err);
void view_remote_destroy(view_remote **remote);

/* Takes one message from the tap, if one comes within a moment. */
void view_remote_receive(view_remote *remote);

#endif
