/* Links bubbles from frame to frame into tracks.
 *
 * Each track predicts where its bubble will be. The links of a frame are those that are most likely
 * together, among all its bubbles and all tracks that were seen in the last max_gap + 1 frames.
 *
 * What the tracker gives for a frame depends on a bounded number of frames before it, so a process
 * that starts that much earlier gives the same rows as one that has seen the whole stream. */
#ifndef SONO_KERNELS_TRACK_TRACKER_H
#define SONO_KERNELS_TRACK_TRACKER_H

#include "kernels/localize/localize.h"

typedef struct {
    sono_bubble bubble;
    uint64_t track;
    float vx_m_per_s, vy_m_per_s, vz_m_per_s;
} sono_track_point;

typedef struct {
    double wavelength_m, frame_rate_hz, max_speed_m_per_s;
    size_t max_gap;     /* frames in a row that a track may miss */
    size_t min_length;  /* bubbles in a track */
    size_t max_length;  /* frames under one number */
    size_t max_bubbles; /* in a frame */
    size_t max_frames;  /* between two calls of sono_tracker_collect */
} sono_tracking;

typedef struct sono_tracker sono_tracker;

size_t sono_tracker_bytes(const sono_tracking *tracking);

/* The most points that one call of sono_tracker_collect gives. */
size_t sono_tracker_max_points(const sono_tracking *tracking);

/* How many frames before a call's first can affect those points. */
size_t sono_tracker_lead_in(const sono_tracking *tracking);

/* Destroy *out after a failure too. */
sono_status sono_tracker_create(sono_tracker **out, const sono_tracking *settings, sono_error *err);
void sono_tracker_destroy(sono_tracker **tracker);

/* Adds the frame that follows the last one. `frame` is its number, which rises through the stream
 * and from which the tracks take theirs. */
void sono_tracker_add_frame(sono_tracker *tracker, uint64_t frame, const sono_bubble *bubbles,
                            size_t n_bubbles);

/* No track goes on from the frames so far. */
void sono_tracker_break(sono_tracker *tracker);

/* Gives, once each, the points of the tracks that are long enough by now, and returns their number.
 * They are grouped by track, and in order of time within one. */
size_t sono_tracker_collect(sono_tracker *tracker, sono_track_point *out);

#endif
