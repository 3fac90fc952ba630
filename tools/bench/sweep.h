/* Jobs drawn at random from the shapes that users bring. docs/performance.md gives the ranges. */
#ifndef SONO_TOOLS_BENCH_SWEEP_H
#define SONO_TOOLS_BENCH_SWEEP_H

#include "tools/bench/workloads.h"

/* The workload points into the rest, so a job is never copied. */
typedef struct {
    workload workload;
    scan scan;
    char name[48], description[160];
} sweep_job;

/* A job depends on nothing but the seed and its index. For a CPU it is then cut to fewer frames,
 * and if need be to a shallower grid, so that it takes a few seconds. */
void sweep_draw(sweep_job *out, uint64_t seed, size_t index, bool is_for_cpu);

/* Adds what another program needs to run the job: "n_frames", "input" and "grid". */
sono_status sweep_describe(cJSON *row, const sweep_job *job, sono_error *err);

#endif
