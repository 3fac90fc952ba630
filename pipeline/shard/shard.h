/* What the files of pipeline/shard share. */
#ifndef SONO_PIPELINE_SHARD_SHARD_H
#define SONO_PIPELINE_SHARD_SHARD_H

#include "pipeline/run/run.h"

/* Refuses a graph whose frames cannot be made in shards. */
sono_status sono_graph_check_divisible(const sono_graph *graph, sono_error *err);

#endif
