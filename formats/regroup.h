/* For formats whose samples are one array of [frame][transmit]...: makes the input's frames those
 * of one subsequence, and gives them their times. */
#ifndef SONO_FORMATS_REGROUP_H
#define SONO_FORMATS_REGROUP_H

#include "formats/correction.h"
#include "formats/subsequences.h"

/* Starts zeroed. */
typedef struct {
    size_t n_stored_frames, n_stored_transmits;
    double *timestamps_s; /* [frame], if the contents have stamps */
    sono_correction correction;
} sono_regrouped;

/* The input's array is already in use, with this order of axes, which begins with frame and
 * transmit. The subsequence's shots are indices along its transmit axis. */
sono_status sono_regroup(sono_regrouped *out, sono_input *input, sono_axis_order order,
                         const sono_subsequence *chosen, sono_error *err);

/* When each stored transmit was fired: times_s[frame][transmit], or if that is NULL, one every
 * step_s. The frames of the whole file last until end_s, which may be NAN. */
typedef struct {
    sono_field field; /* that they are from */
    const double *times_s;
    double step_s, end_s;
} sono_firing_times;

/* States frame_rate_hz, as the usual spacing. The frames get stamps unless that says it all. */
sono_status sono_regroup_time(sono_regrouped *r, const sono_subsequence *chosen,
                              sono_firing_times times, sono_error *err);

/* Keeps the rows of a table that belong to a frame's transmits. The table may be NULL. */
void sono_regroup_rows(void *table, size_t row_bytes, const sono_subsequence *chosen);

sono_status sono_regrouped_read(sono_regrouped *r, sono_input *input, const sono_frame_order *order,
                                sono_error *err);
void sono_regrouped_free(sono_regrouped *r);

#endif
