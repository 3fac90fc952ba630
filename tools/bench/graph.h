/* Times a graph whose ends are the stages of stages.h. */
#ifndef SONO_TOOLS_BENCH_GRAPH_H
#define SONO_TOOLS_BENCH_GRAPH_H

#include "tools/bench/stages.h"
#include "tools/cli/session.h"

/* With --shm, names this process's ring and returns `name`; otherwise returns NULL. */
enum { BENCH_ENDPOINT_BYTES = 64 };
const char *bench_name_ring(char name[BENCH_ENDPOINT_BYTES], const arguments *args);

/* Gives an acquire stage the keys for channel data of this format on that ring. */
void bench_describe_ring(cJSON *stage, const sono_format *input, const char *endpoint);

/* One run of args->seconds, as fast as it goes or at feed->rate_hz. The results are in the feed;
 * the caller deletes the report. With --shm the graph's source is acquire on `endpoint`. */
sono_status bench_graph_run(cJSON **report, bench_feed *feed, const config *c, const char *endpoint,
                            const arguments *args, sono_error *err);

/* Fills the row with the rate and each stage's time from one run, the latency from a second and
 * paced one, and on a GPU the rate of a plain pinned copy. */
sono_status bench_graph(cJSON *row, bench_feed *feed, const config *c, const char *endpoint,
                        const arguments *args, const sono_target *target, sono_error *err);

/* Checks the graph on the feed's frames as verify does, and gives the error of its worst edge. */
sono_status bench_graph_verify(double *error_db, const bench_feed *timed, const config *c,
                               const arguments *args, sono_error *err);

#endif
