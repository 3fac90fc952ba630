/* What a flow workload adds to the beamformer's benchmark: tissue, the filter, and their check. */
#ifndef SONO_TOOLS_BENCH_FLOW_H
#define SONO_TOOLS_BENCH_FLOW_H

#include "kernels/flow/flow.h"
#include "tools/bench/spot_check.h"

/* Turns frames of complex64 noise into blood 60 dB under tissue that sways, more so with depth. */
void flow_add_tissue(float *frames, const sono_format *format, size_t n_frames,
                     sono_threads *threads);

/* Compares a power image with the float64 reference at the sample points, and fails if one is off
 * by 1 dB. The reference beamforms those points again, and takes only the filter's basis from
 * `images`. All arrays are on the host. */
sono_status flow_check_power(double *worst_db, const float *power, const float *images,
                             const void *frames, const sono_clutter *clutter,
                             const spot_check *check, sono_threads *threads, sono_error *err);

#endif
