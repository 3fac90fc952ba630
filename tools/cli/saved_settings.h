/* The config that the viewer's "Save settings" writes. */
#ifndef SONO_TOOLS_CLI_SAVED_SETTINGS_H
#define SONO_TOOLS_CLI_SAVED_SETTINGS_H

#include "tools/cli/session.h"

/* Writes the config, with the graph's live changes, to a file that did not exist, and gives its
 * path. It lies in the folder that the config's paths are relative to, and is named after `origin`,
 * the file that the user opened. */
sono_status saved_settings_write(char path[PATH_MAX], const config *c, sono_graph *graph,
                                 const char *origin, sono_error *err);

#endif
