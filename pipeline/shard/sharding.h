/* Finds the frames that a job has still to make, and deals them out in shards. */
#ifndef SONO_PIPELINE_SHARD_SHARDING_H
#define SONO_PIPELINE_SHARD_SHARDING_H

#include "pipeline/engine.h"
#include "pipeline/job.h"

typedef struct sono_sharding sono_sharding;

/* The graph is planned for the whole stream, is never started, and outlives the sharding. Its
 * outputs are locked until it is destroyed, and none is changed yet. Destroy *out after a failure
 * too. */
sono_status sono_sharding_create(sono_sharding **out, sono_graph *graph, size_t n_ranks,
                                 bool resumes, sono_error *err);
void sono_sharding_destroy(sono_sharding **sharding);

/* In the stream's order; none if nothing is missing. */
const sono_shard *sono_sharding_shards(const sono_sharding *sharding, size_t *count);

/* After all have ended well: checks that no frame is missing, and makes each output one. */
sono_status sono_sharding_end(sono_sharding *sharding, sono_error *err);

#endif
