/* The frames of one edge that a page has been shown, and its requests to look at them. */
#ifndef SONO_TOOLS_VIEWER_HISTORY_H
#define SONO_TOOLS_VIEWER_HISTORY_H

#include "tools/viewer/latest_frames.h"
#include "tools/viewer/refracted_delays.h"
#include "tools/viewer/reply.h"

enum { VIEW_HISTORY_FRAMES = 128 };

/* It starts zeroed but for the latest-frame cache. */
typedef struct {
    view_latest_frames *latest_frames;
    view_slot *slot;
    view_frame *frames[VIEW_HISTORY_FRAMES]; /* newest first */
    size_t n_frames, bytes;
    view_format *known; /* to the page */
    view_refracted_delays refracted_delays;
} view_history;

/* Adds nothing to the reply if there is nothing new to show. */
sono_status view_history_look(view_reply *reply, view_history *history, const cJSON *request,
                              sono_error *err);
void view_history_clear(view_history *history);

#endif
