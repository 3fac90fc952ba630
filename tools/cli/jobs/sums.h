/* A stage that sums up the run, as density does, needs every frame, so no shard can run it. A job
 * is then made in two passes. In the first, the shards run the other stages and store its input. In
 * the second, the leader plays that file into it and the stages below it. */
#ifndef SONO_TOOLS_CLI_JOBS_SUMS_H
#define SONO_TOOLS_CLI_JOBS_SUMS_H

#include "tools/cli/session.h"

typedef struct {
    cJSON *first, *second; /* the configs of the passes, or NULL if there is only one */
    cJSON *paths;          /* of the files that only carry frames from one pass to the other */
} job_passes;

/* `whole` is the config's graph, planned. A graph in which frames join a sum from above it keeps to
 * one pass, in which each shard starts from the first frame. Destroy *out after a failure too. */
sono_status job_passes_create(job_passes *out, const cJSON *json, sono_graph *whole,
                              sono_error *err);
void job_passes_destroy(job_passes *passes);

/* Runs the second pass, adds the rows of its stages to the report, and removes the files that it
 * has used up. `c` gives the folder and the file's name. */
sono_status job_passes_finish(const job_passes *passes, const config *c, sono_graph_options options,
                              cJSON *report, sono_error *err);

#endif
