/* A node's place in the plan. None of it changes once the node runs. */
#ifndef SONO_PIPELINE_NODE_PLAN_H
#define SONO_PIPELINE_NODE_PLAN_H

#include "pipeline/node/instance.h"

typedef struct {
    size_t n_frames, stride; /* 0 for a stage that does not gather */
    bool follows_clock, needs_true_rate;
} sono_window_shape;

/* What the stages below a source ask of it. */
typedef struct {
    size_t group_transmits;
    bool deterministic, exact_samples, single_frames;
} sono_source_requests;

/* The nodes below a deferred output wait, with no runner, and are planned while the others run. */
typedef enum { SONO_BEING_PLANNED, SONO_WAITING, SONO_PLANNED } sono_plan_phase;

typedef struct {
    sono_plan_phase phase;

    /* What the first instance declared in configure. */
    bool bypassed, keeps_last_only, stays_on_host, defers_output;
    const char *needs_whole_stream; /* and why */
    sono_window_shape window;
    bool has_lead_in;
    size_t lead_in_frames, source_lead_in_frames;
    bool skips_superseded; /* a sink that needs only the newest sum of the run */
    bool is_sparse;        /* it joins or has the long form, or is below a stage that does */

    /* Of a source. */
    sono_source_traits traits;
    sono_source_requests asked;
    size_t max_frames;  /* its part of the run's limit, or 0 */
    bool uploads;       /* it takes frames from the host, and gives them in GPU memory */
    bool fills_batches; /* all that it feeds is sparse in the end */

    sono_node *input;       /* whose output port feeds it */
    sono_node *runner;      /* that does its work: itself, the node it is fused into, or none */
    sono_node *last_fused;  /* of a runner: whose output it makes */
    sono_node *queue_owner; /* of a runner: the configured node that owns its queue */
    sono_node *watcher;     /* of a node on a side branch: the sink that the branch is for */
    struct sono_edge *demand_edge; /* of a preview: where its branch leaves the graph */
    bool on_gpu, newest_only;
    bool held_by_caller;     /* it has no thread, since the calling program's does its work */
    sono_node *next_in_call; /* its receiver, if that runs within the caller's push */
    bool retires_in_call;    /* the caller pulls all that it gives, and then lets its buffers go */
    bool borrows;            /* its buffers may point into the caller's arrays */
    bool is_last;            /* nothing but previews follows it */
} sono_node_plan;

#endif
