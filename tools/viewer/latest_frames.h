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
} view_latest_frames;

void view_latest_frames_init(view_latest_frames *latest_frames, view_feed feed);
void view_latest_frames_destroy(view_latest_frames *latest_frames);

/* An edge has a slot for as long as anyone watches it. */
sono_status view_latest_frames_watch(view_slot **out, view_latest_frames *latest_frames,
                                     const char *edge, sono_error *err);
void view_latest_frames_leave(view_latest_frames *latest_frames, view_slot **slot);
const char *view_slot_edge(const view_slot *slot);

/* Takes the frame over; with none, `failure` says why. */
void view_latest_frames_put(view_latest_frames *latest_frames, const char *edge, view_frame *frame,
                            const char *failure);

/* The newest frame, for the caller to release; NULL if that is still `seen` after wait_s. */
sono_status view_latest_frames_next(view_frame **out, view_latest_frames *latest_frames,
                                    view_slot *slot, const view_frame *seen, double wait_s,
                                    sono_error *err);

#endif
