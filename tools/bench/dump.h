/* A kernel workload as files, from which tools/peers gives other beamformers the same job. */
#ifndef SONO_TOOLS_BENCH_DUMP_H
#define SONO_TOOLS_BENCH_DUMP_H

#include "tools/bench/spot_check.h"

/* NAME.json describes the frames in NAME.input and their complex64 images in NAME.images. For a job
 * of the sweep these hold at most two frames, as IQ, and NAME.geometry has float64 tables: the
 * positions of the elements and then of the pixels, and the transmits' arrival times
 * [transmit][pixel], counted from the first sample. */
sono_status dump_workload(const char *folder, const workload *w, const spot_check *check,
                          const void *frames, const void *images, sono_threads *threads,
                          sono_error *err);

#endif
