/* Another process that feeds a benchmark through the producer's library, as a scanner would. */
#ifndef SONO_TOOLS_BENCH_PRODUCER_H
#define SONO_TOOLS_BENCH_PRODUCER_H

#include "base/os/program/background.h"
#include "tools/bench/stages.h"

typedef struct {
    sono_background process;
} bench_producer;

/* Returns once every slot of the ring holds the feed's first frame; they are then sent untouched.
 */
sono_status bench_producer_start(bench_producer *out, const char *endpoint, const bench_feed *feed,
                                 sono_error *err);
void bench_producer_stop(bench_producer *producer);

#endif
