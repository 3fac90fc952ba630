/* The textbook float32 loop that the CPU figures are measured against. */
#ifndef SONO_TOOLS_BENCH_BASELINE_H
#define SONO_TOOLS_BENCH_BASELINE_H

#include "kernels/das/das.h"

/* Whole frames of a problem with no weights and linear interpolation, built for the target's
 * level and run on its threads. Arrays are as in a sono_das_call. */
sono_status baseline_run(float *out, const float *iq, size_t n_frames,
                         const sono_das_problem *problem, const sono_target *target,
                         sono_error *err);

#endif
