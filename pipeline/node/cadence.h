/* The spacing of a source's frames on the scanner's clock, and the pauses among them. */
#ifndef SONO_PIPELINE_NODE_CADENCE_H
#define SONO_PIPELINE_NODE_CADENCE_H

#include "model/format.h"

enum { SONO_CADENCE_STEPS = 64 };

/* A step is the time between two frames with consecutive sequence numbers. Spacings are 0 while
 * they are unknown. */
typedef struct {
    double stated_s; /* 1 / frame_rate_hz */

    /* A file's spacing is settled before the run, so that every shard of a job finds the same
     * pauses. A live source's follows its steps. */
    double settled_s;

    sono_stamp last;
    double steps_s[SONO_CADENCE_STEPS]; /* the latest, pauses included, in no order */
    uint64_t n_steps;
    double measured_s; /* the mean of those that are not pauses */
    bool contradicts;  /* they are too far from stated_s for jitter to explain it */
} sono_cadence;

/* Whether a gap of over 1.5 spacings, or a step back in time, lies between two frames. Frames that
 * were lost between them make no gap. */
bool sono_cadence_has_pause(const sono_cadence *c, sono_stamp before, sono_stamp after);

/* Takes in the next frame, and returns whether it comes after a pause. `follows` is false for the
 * first frame, and after a seek or a restart. */
bool sono_cadence_follow(sono_cadence *c, sono_stamp stamp, bool follows);

#endif
