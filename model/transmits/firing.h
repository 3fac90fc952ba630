/* When the elements of a transmit fire. */
#ifndef SONO_MODEL_TRANSMITS_FIRING_H
#define SONO_MODEL_TRANSMITS_FIRING_H

#include "model/acquisition.h"

/* Makes a table of [transmit][element], for the caller to free: the time from a trace's first
 * sample until that element fires, or NAN if it is silent. The probe's own delay_s is not in it.
 * The geometry must have been stated, and something must have been sent. */
sono_status sono_firing_times_create(double **out_s, const sono_acquisition *a, sono_error *err);

#endif
