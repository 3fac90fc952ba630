/* From an acquisition to the legs of its echoes. */
#ifndef SONO_MODEL_APERTURE_H
#define SONO_MODEL_APERTURE_H

#include "model/acquisition.h"

typedef struct {
    double f_number; /* 0 = the whole aperture, with the window spread across the probe */
    sono_window window;
    bool transmit_weights;
} sono_aperture;

/* Whether the elements are close enough together to look sideways. */
bool sono_is_phased_array(const sono_acquisition *a);

/* Resolves "auto" for this acquisition. It chooses the window that goes with the f_number, and the
 * f_number too if that is NAN. The geometry must have been stated. */
sono_aperture sono_aperture_choose(const sono_acquisition *a, double f_number);

/* A transmit leg's time plus a receive leg's time is the delay from the trace's first sample. */
typedef struct {
    sono_leg *transmit, *receive;
    sono_firing *firings; /* that the transmit legs point into */
    size_t n_firings;
    double edge_m; /* over which a beam fades out; 0 if transmits have no weights */
} sono_legs;

/* The geometry must have been stated. Destroy them after a failure too. */
sono_status sono_legs_create(sono_legs *out, const sono_acquisition *a,
                             const sono_aperture *aperture, sono_error *err);
void sono_legs_destroy(sono_legs *legs);

/* The width of a focus is set by diffraction, but is at most that of the transmit aperture. */
double sono_beam_waist_m(const sono_acquisition *a, const sono_box *senders, double sin_half_angle);

/* Whether pairs (i, j) and (j, i) have the same delay and weight at every pixel. */
bool sono_aperture_is_reciprocal(const sono_acquisition *a, const sono_aperture *aperture);

#endif
