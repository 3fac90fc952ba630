/* The kinds of benchmark. Each adds its results to a JSON list. */
#ifndef SONO_TOOLS_BENCH_BENCH_H
#define SONO_TOOLS_BENCH_BENCH_H

#include "tools/bench/workloads.h"
#include "tools/cli/arguments.h"

sono_status bench_kernel(cJSON *results, const workload *w, const arguments *args,
                         const sono_target *target, sono_error *err);

/* A whole graph, fed from memory: a stream workload's, or a user's own. */
sono_status bench_stream(cJSON *results, const workload *w, const arguments *args,
                         const sono_target *target, sono_error *err);
sono_status bench_config(cJSON *results, const char *path, const arguments *args,
                         const sono_target *target, sono_error *err);

struct spot_check;

/* The graph of a stream workload; with an endpoint, its source is acquire. */
cJSON *bench_stream_config(const workload *w, const struct spot_check *check, const char *endpoint);

/* Live changes of that graph's layers. */
sono_status bench_change(cJSON *results, const workload *w, const arguments *args,
                         const sono_target *target, sono_error *err);

/* The engine alone: tiny frames, one by one, through stages that do nothing. */
sono_status bench_engine(cJSON *results, const workload *w, const arguments *args,
                         const sono_target *target, sono_error *err);

/* decode alone, fed from memory as a stream is. */
sono_status bench_decode(cJSON *results, const workload *w, const arguments *args,
                         const sono_target *target, sono_error *err);

/* One operation on channel data, and the line for its row. */
sono_status bench_traces(cJSON *results, const workload *w, const sono_target *target,
                         sono_error *err);
void bench_print_traces(const cJSON *row);

/* A new row, with the workload's and the device's names. */
cJSON *bench_add_row(cJSON *results, const char *name, const sono_target *target);

#endif
