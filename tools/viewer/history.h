/* The frames of one edge that a page has been shown, and its requests to look at them. */
#ifndef SONO_TOOLS_VIEWER_HISTORY_H
#define SONO_TOOLS_VIEWER_HISTORY_H

#include "tools/viewer/latest_frames.h"
#include "tools/viewer/refracted_delays.h"
#include "tools/viewer/reply.h"

enum { VIEW_REEL_FRAMES = 128 };

/* It starts zeroed but for the shelf. */
typedef struct {
    view_shelf *shelf;
    view_slot *slot;
    view_frame *frames[VIEW_REEL_FRAMES]; /* newest first */
    size_t n_frames, bytes;
    view_format *known; /* to the page */
    view_bent bent;
} view_reel;

/* Adds nothing to the reply if there is nothing new to show. */
sono_status view_reel_look(view_reply *reply, view_reel *reel, const cJSON *request,
                           sono_error *err);
void view_reel_clear(view_reel *reel);

#endif
