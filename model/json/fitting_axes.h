/* Which order of an array's axes an acquisition fits. */
#ifndef SONO_MODEL_JSON_FITTING_AXES_H
#define SONO_MODEL_JSON_FITTING_AXES_H

#include "base/json.h"

/* An array of channel data whose axes nobody has named. */
typedef struct {
    const size_t *lengths; /* slowest first */
    size_t rank;
    bool is_complex;
    bool is_stated; /* by a config, as the shape of one frame */
} sono_unnamed_array;

typedef struct {
    const char *names[SONO_MAX_AXES];
    size_t channel, sample; /* the places of those two */
    size_t n_frames, n_samples;
} sono_fitting_axes;

/* Finds names under which the array has the acquisition's transmits and channels, and the longest
 * traces. Returns false if there are none, or if the acquisition has no probe or is faulty. */
bool sono_acquisition_fit_axes(sono_fitting_axes *out, const cJSON *json, sono_unnamed_array array);

/* For an acquisition that was refused for this array. If it fits with other axes, the error ends
 * with those in place of its own advice. */
void sono_acquisition_suggest_axes(sono_error *err, const cJSON *json, sono_unnamed_array array);

#endif
