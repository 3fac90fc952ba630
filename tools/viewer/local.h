/* The viewer of --view, on a graph in this process. */
#ifndef SONO_TOOLS_VIEWER_LOCAL_H
#define SONO_TOOLS_VIEWER_LOCAL_H

#include "pipeline/engine.h"
#include "tools/viewer/server.h"

typedef struct view_local view_local;

/* Writes the graph's settings to a new file, and gives its path. Any thread may call it. */
typedef struct {
    void *context;
    sono_status (*write)(void *context, char path[PATH_MAX], sono_graph *graph, sono_error *err);
} view_saver;

/* Binds the port, and changes the options to put every edge on offer. Without --view, *out is NULL
 * and the other calls do nothing. Destroy it after a failure too, and after the graph. */
sono_status view_local_create(view_local **out, sono_graph_options *options, const arguments *args,
                              sono_error *err);
void view_local_destroy(view_local **local);

/* Between planning and the start. */
sono_status view_local_list_edges(view_local *local, const sono_graph *graph, sono_error *err);

/* Pages reach a graph that has started from the first call, which prints the address, until the
 * second. */
void view_local_open(view_local *local, sono_graph *graph, view_saver saver);
void view_local_close(view_local *local);

/* view_local_open in two steps, for a caller that must not print. Its pages cannot save. */
void view_local_attach(view_local *local, sono_graph *graph);
void view_local_address(char text[VIEW_ADDRESS_BYTES], const view_local *local);

#endif
