/* Where frames and control replies come from: a graph in this process, or another's sockets. Any
 * thread may make these calls. */
#ifndef SONO_TOOLS_VIEWER_FEED_H
#define SONO_TOOLS_VIEWER_FEED_H

#include "base/json.h"

typedef struct {
    void *context;

    /* Has the edge's newest frame put on the latest-frame cache: the next new one or, with `again`,
     * any. */
    sono_status (*ask)(void *context, const char *edge, bool again, sono_error *err);

    /* Adds what is on offer: "edges", each with "name" and "kind"; or else "tap", the
     * address of one whose one edge is named "tap". */
    sono_status (*describe)(void *context, cJSON *into, sono_error *err);

    /* The reply to a control message, which the caller deletes. */
    sono_status (*answer)(void *context, cJSON **reply, const cJSON *request, sono_error *err);

    /* Saves the settings in force as a config, and adds its "path". It is NULL for a tap. */
    sono_status (*save)(void *context, cJSON *into, sono_error *err);
} view_feed;

#endif
