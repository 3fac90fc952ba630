/* From an acquisition to the legs of its echoes. */
#ifndef SONO_MODEL_APERTURE_H
#define SONO_MODEL_APERTURE_H

#include "model/acquisition.h"
#include "model/leg.h"

typedef struct {
    double f_number; /* 0 = the whole aperture, with the window spread across the probe */
    sono_window window;
    bool transmit_weights;
} sono_aperture;

/* Fills a leg for each transmit and for each element. The time of a transmit leg plus that of a
 * receive leg counts from the trace's first sample. The geometry must have been stated. */
void sono_aperture_legs(sono_leg *transmit_legs, sono_leg *receive_legs, const sono_acquisition *a,
                        const sono_aperture *aperture);

/* Whether pairs (i, j) and (j, i) have the same delay and weight at every pixel. */
bool sono_aperture_is_reciprocal(const sono_acquisition *a, const sono_aperture *aperture);

#endif
