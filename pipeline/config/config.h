/* From a config's JSON to nodes that know their options and their inputs. */
#ifndef SONO_PIPELINE_CONFIG_CONFIG_H
#define SONO_PIPELINE_CONFIG_CONFIG_H

#include "pipeline/node/graph.h"

/* Adds a node for each of the config's stages, and links them. */
sono_status sono_graph_add_configured(sono_graph *graph, sono_error *err);

/* A new stage at the end of the graph, with its options read from json, which may be NULL. */
sono_status sono_graph_add_node(sono_node **out, sono_graph *graph, const sono_stage_class *type,
                                const char *name, const cJSON *json, sono_error *err);

/* The stage whose name, with a dot, begins the key. */
sono_status sono_config_find_stage(cJSON **out, const cJSON *config, const char *key,
                                   sono_error *err);

/* Adds the nodes of further output ports, which then count as configured. */
sono_status sono_graph_add_outputs(sono_graph *graph, sono_error *err);

/* The node that a stage's name or "STAGE:PORT" stands for, or NULL. */
sono_node *sono_graph_find_port(const sono_graph *graph, const char *name);

/* From each stage's `input` key to its inputs, source and order. */
sono_status sono_graph_link(sono_graph *graph, sono_error *err);

sono_node *sono_graph_find_node(const sono_graph *graph, const char *name);

void sono_instance_free_files(sono_stage *stage);

/* Frees what the instance holds, after the stage's release. */
void sono_instance_clear(sono_instance *instance);

#endif
