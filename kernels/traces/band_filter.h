/* The taps of the bandpass stage. */
#ifndef SONO_KERNELS_TRACES_BAND_FILTER_H
#define SONO_KERNELS_TRACES_BAND_FILTER_H

#include "kernels/traces/traces.h"
#include "model/acquisition.h"

/* These are frequencies of the echo itself, however it was sampled. NAN means not given. */
typedef struct {
    double low_hz, high_hz; /* the -6 dB edges; with none, the band is open on that side */
    double transition_hz;   /* the width of the slope about each edge */
} sono_band;

/* Fills in the parts of the band that were not given, and makes p, whose dtype is set, the
 * zero-phase filter of that band. Errors name the config's keys. */
sono_status sono_band_filter_create(sono_trace_problem *p, sono_band *band,
                                    const sono_acquisition *a, sono_error *err);

#endif
