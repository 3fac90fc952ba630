/* The taps of the stages matched_filter, deconvolve and hilbert. Each function makes p, whose dtype
 * and shape are set, a filter. Errors name the config's keys. */
#ifndef SONO_KERNELS_TRACES_PULSE_FILTER_H
#define SONO_KERNELS_TRACES_PULSE_FILTER_H

#include "kernels/traces/traces.h"
#include "model/acquisition.h"

/* What a point at flight time 0 would add to a trace. Real values are RF. Complex ones are IQ that
 * was mixed as the traces were, with a phase that counts from the pulse's time zero. */
typedef struct {
    const char *key; /* that gave the values */
    double *values;  /* [n][real, imaginary] */
    size_t n;
    bool is_complex;
    double sample_rate_hz, time_zero_sample;
} sono_pulse;

/* With P the pulse's spectrum, the response is conj(P) over the pulse's energy. So an echo of a
 * times the pulse peaks at a. */
sono_status sono_matched_filter_create(sono_trace_problem *p, const sono_pulse *pulse,
                                       const sono_acquisition *a, sono_error *err);

/* The response is conj(P) / (|P|^2 + floor), where the floor is range_db below the peak of |P|^2.
 */
sono_status sono_inverse_filter_create(sono_trace_problem *p, const sono_pulse *pulse,
                                       double range_db, const sono_acquisition *a, sono_error *err);

/* The response is -j at the echo's positive frequencies, so a cosine becomes a sine. */
sono_status sono_hilbert_filter_create(sono_trace_problem *p, const sono_acquisition *a,
                                       sono_error *err);

#endif
