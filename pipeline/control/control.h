/* Live changes of a graph that runs. */
#ifndef SONO_PIPELINE_CONTROL_CONTROL_H
#define SONO_PIPELINE_CONTROL_CONTROL_H

#include "pipeline/run/run.h"

/* A revision lists the changes from one generation to the next. */
typedef struct {
    cJSON *keys[SONO_MAX_STAGES]; /* for each configured stage: an object, or NULL */
    sono_cue cues[SONO_MAX_STAGES];
    sono_logged_change *changes; /* the graph's, if it goes well */
    const sono_node *source;     /* whose frames have `format` from now on */
    const sono_format *format;
} sono_revision;

sono_status sono_generation_create_first(sono_graph *graph, sono_error *err);

/* Gives each generation its instances of the new nodes, which have been started. After a failure,
 * or if `status` is one, those are their first instances. Returns the first error. */
sono_status sono_generations_extend(sono_graph *graph, sono_status status, sono_error *err);

void sono_generations_destroy(sono_graph *graph);

/* The two steps of starting the new nodes. After the second they count as planned. */
sono_status sono_graph_start_stages(sono_graph *graph, sono_error *err);
void sono_graph_start_threads(sono_graph *graph);

/* Applies all of a revision or none of it. The caller holds the revision lock. */
sono_status sono_graph_revise(sono_graph *graph, const sono_revision *revision, sono_error *err);

sono_status sono_changes_add(sono_logged_change **list, const sono_node *stage, const char *key,
                             const cJSON *value, sono_error *err);

void sono_changes_destroy(sono_logged_change *list);
/* A stage's keys, with the acquisition or grid that it has found for itself. The caller
 * deletes *out, after a failure too. */
sono_status sono_instance_settings(cJSON **out, const sono_stage *stage, sono_error *err);
sono_status sono_graph_list_controls(cJSON **out, sono_graph *graph, sono_error *err);

#endif
