/* Finds the frames that a job has still to make, and deals them out in shares. */
#ifndef SONO_PIPELINE_SHARD_SHARDING_H
#define SONO_PIPELINE_SHARD_SHARDING_H

#include "pipeline/engine.h"
#include "pipeline/shard/shard.h"

typedef struct sono_division sono_division;

/* The graph is planned for the whole stream, is never started, and outlives the division. Its
 * outputs are claimed until it is destroyed, and none is changed yet. Destroy *out after a failure
 * too. */
sono_status sono_division_create(sono_division **out, sono_graph *graph, size_t n_ranks,
                                 bool resumes, sono_error *err);
void sono_division_destroy(sono_division **division);

/* In the stream's order; none if nothing is missing. */
const sono_share *sono_division_shares(const sono_division *division, size_t *count);

/* After all have ended well: checks that no frame is missing, and makes each output one. */
sono_status sono_division_end(sono_division *division, sono_error *err);

#endif
