/* A stage's output beside the float64 references. */
#ifndef SONO_ANALYSIS_VERIFY_COMPARE_H
#define SONO_ANALYSIS_VERIFY_COMPARE_H

#include "pipeline/inspect.h"

typedef enum {
    SONO_UNCHECKED,
    SONO_BLANK, /* the reference is zero too, so nothing was shown */
    SONO_PASSED,
    SONO_WRONG,
    SONO_NOT_FINITE,
} sono_verdict;

/* Over the frames compared so far: the latest verdict in that list, and the error that is
 * worst beside its tolerance. */
typedef struct {
    sono_verdict verdict;
    double error_db, tolerance_db;
    size_t n_values;
    const sono_inspected *from; /* whose output the references began with */
} sono_comparison;

/* A stage of the graph as it runs. */
typedef struct sono_suspect {
    const sono_inspected *planned;
    const sono_inspected *alone; /* the same, or if it is fused its twin that ran apart */
    struct sono_suspect *input;
    sono_comparison own, chained;
    double level; /* of decibels, in the first frame that has one */

    /* Channel data as the references make it, kept for the stages below. */
    struct sono_exact *whole;
} sono_suspect;

/* Into s->own: the stage alone, on the input that the device gave it. */
sono_status sono_compare_own(sono_suspect *s, size_t frame, sono_error *err);

/* Into s->chained: the plan's output, against the references of all the stages that lead to it. */
sono_status sono_compare_chained(sono_suspect *s, size_t frame, sono_error *err);

/* Before another frame, and at the end. */
void sono_suspect_forget(sono_suspect *s);

/* How many pixels a beamformer's reference gets through in about half a second. */
static inline size_t sono_affordable_pixels(const sono_format *channels)
{
    return SONO_MAX(((size_t)1 << 22) / (channels->n_transmits * channels->n_channels), 32);
}

#endif
