/* Times a piece of work: with CUDA events on a GPU, with the wall clock on a CPU. */
#ifndef SONO_TOOLS_BENCH_STOPWATCH_H
#define SONO_TOOLS_BENCH_STOPWATCH_H

#include "base/target.h"

typedef struct stopwatch stopwatch;
typedef sono_status timed_work(void *context, sono_error *err);

sono_status stopwatch_create(stopwatch **out, const sono_target *target, size_t n_streams,
                             sono_error *err);
void stopwatch_destroy(stopwatch **watch);

/* Work starts on stream 0; after a fork it may use the others. All are NULL on a CPU. */
sono_stream stopwatch_stream(const stopwatch *watch, size_t index);
sono_status stopwatch_fork(stopwatch *watch, sono_error *err);
sono_status stopwatch_join(stopwatch *watch, sono_error *err); /* stream 0 waits for them */

sono_status stopwatch_once(double *seconds, stopwatch *watch, timed_work *work, void *context,
                           sono_error *err);

/* The median of 9 runs after two to warm up. Work that takes seconds gets fewer of both. */
sono_status stopwatch_median(double *seconds, stopwatch *watch, timed_work *work, void *context,
                             sono_error *err);

/* Returns the least value that this fraction of the values does not exceed. The fraction is above
 * 0. It sorts the values. */
double percentile(double *values, size_t n, double share);

#endif
