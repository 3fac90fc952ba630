/* One message for all the keys that a config lacks. */
#ifndef SONO_PIPELINE_CONTROL_MISSING_KEYS_H
#define SONO_PIPELINE_CONTROL_MISSING_KEYS_H

#include "pipeline/engine.h"

/* For a config that was refused. If that was for a stage's required key, the message becomes one
 * that has every stage's, each with a snippet, and what the complete stages lack when planned. */
void sono_config_list_missing(sono_error *err, const cJSON *config,
                              const sono_graph_options *options);

#endif
