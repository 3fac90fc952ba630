/* The REP socket of --control. */
#ifndef SONO_TOOLS_CLI_CONTROL_H
#define SONO_TOOLS_CLI_CONTROL_H

#include "pipeline/engine.h"
#include "tools/cli/arguments.h"

typedef struct control control;

/* Binds the socket; without --control there is none, and *out is NULL. The caller destroys *out,
 * after a failure too, and before the graph. */
sono_status control_create(control **out, const arguments *args, sono_graph *graph,
                           sono_error *err);
void control_destroy(control **c);

/* Call it once the graph has started. Requests wait until then. */
void control_serve(control *c);

#endif
