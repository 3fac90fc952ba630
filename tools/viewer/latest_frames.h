/* The newest frame of each edge that is watched. Feeds put frames here and never wait for a page.
 */
#ifndef SONO_TOOLS_VIEWER_LATEST_FRAMES_H
#define SONO_TOOLS_VIEWER_LATEST_FRAMES_H

#include <pthread.h>

#include "tools/viewer/feed.h"
#include "tools/viewer/frame.h"

typedef struct view_slot view_slot;

typedef struct {
    view_feed feed;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    view_slot *slots;
    _Atomic double wanted_s; /* when a page last wanted a frame */
} view_shelf;

void view_shelf_init(view_shelf *shelf, view_feed feed);
void view_shelf_destroy(view_shelf *shelf);

/* An edge has a slot for as long as anyone watches it. */
sono_status view_shelf_watch(view_slot **out, view_shelf *shelf, const char *edge, sono_error *err);
void view_shelf_leave(view_shelf *shelf, view_slot **slot);
const char *view_slot_edge(const view_slot *slot);

/* Takes the frame over; with none, `failure` says why. */
void view_shelf_put(view_shelf *shelf, const char *edge, view_frame *frame, const char *failure);

/* The newest frame, for the caller to release; NULL if that is still `seen` after wait_s. */
sono_status view_shelf_next(view_frame **out, view_shelf *shelf, view_slot *slot,
                            const view_frame *seen, double wait_s, sono_error *err);

#endif
