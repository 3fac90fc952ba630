/* The engine's own view of a graph. */
#ifndef SONO_PIPELINE_GRAPH_H
#define SONO_PIPELINE_GRAPH_H

#include "pipeline/engine.h"
#include "pipeline/metrics.h"
#include "pipeline/outlet.h"

enum {
    SONO_MAX_STAGES = 256,                     /* in a config */
    SONO_MAX_ALL_STAGES = 5 * SONO_MAX_STAGES, /* each of them may bring a side branch */
    SONO_MAX_NAME = 128,
    SONO_GPU_PARCELS = 2, /* that a stage has queued on the GPU at once */
};

typedef struct sono_lanes sono_lanes;

struct sono_stage {
    sono_graph *graph;
    const sono_stage_class *type;
    void *state;
    char name[SONO_MAX_NAME + 32];

    /* From the config; json is NULL for a stage that the planner added. */
    const cJSON *json;
    sono_stage *named_input, *source;
    bool has_queue;
    size_t asked_batch_frames;
    size_t order; /* steps from the source */

    /* From configure. */
    sono_format in, out;
    struct sono_stage_file *files; /* that it has claimed */
    char *notes;
    const char *kernel;
    bool bypassed;
    sono_source_traits traits; /* this and the rest hold on a source */
    size_t asked_group_transmits;
    bool asked_deterministic, asked_single_frames;

    /* From the planner. */
    sono_stage *input;      /* whose outlet feeds it */
    sono_stage *runner;     /* that does its work: itself, the stage it is fused into, or none */
    sono_stage *last_fused; /* of a runner: whose output it makes */
    sono_stage *answerable; /* of a runner: the configured stage that owns its queue */
    sono_stage *watcher;    /* of a stage on a side branch: the sink that the branch is for */
    bool on_gpu, newest_only, held_by_caller;
    sono_plan plan;
    size_t own_bytes[SONO_DEVICE + 1];
    sono_edge edge;
    sono_outlet outlet;

    /* While running. */
    pthread_t thread;
    bool has_thread, started, failed;
    sono_lanes *lanes;
    sono_parcel *parcel; /* a source's, being filled; or the one that the caller holds */
    atomic_bool watched;
    sono_metrics metrics;
};

struct sono_graph {
    sono_graph_options options;
    cJSON *config;
    char *config_text;
    sono_target target, host_target;

    /* The configured stages, in the config's order, and then the added ones. */
    sono_stage **stages;
    size_t n_stages, n_configured;
    sono_stage *pushed, *pulled; /* the two ends that a caller holds */
    bool has_caller, plan_tried, planned, start_tried, running;

    sono_trace trace;
    double start_s;
    sono_event start_event;
    atomic_bool stopping;
    pthread_mutex_t warning_lock;

    /* Guards the fields after it. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t n_busy; /* threads that have not ended */
    double end_s;
    sono_error error; /* the first one */
};

/* Stages that are added meanwhile are visited too. */
// NOLINTBEGIN(bugprone-macro-parentheses): s is the name of a new variable
#define SONO_EACH_STAGE(s, graph)                                                                  \
    for (sono_stage **at_##s = (graph)->stages, *s; (s = *at_##s); at_##s++)
// NOLINTEND(bugprone-macro-parentheses)

static inline bool sono_stage_runs(const sono_stage *s) { return s->runner == s; }

static inline bool sono_stage_copies(const sono_stage *s)
{
    return s->type->placement == SONO_TO_DEVICE || s->type->placement == SONO_TO_HOST;
}

static inline size_t sono_stage_n_groups(const sono_stage *s)
{
    return s->type->takes_groups ? s->input->outlet.n_groups : 1;
}

/* Copies share one: the bus does one at a time, and would take several streams' in any order. */
static inline size_t sono_stage_n_streams(const sono_stage *s)
{
    return sono_stage_copies(s) ? 1 : sono_stage_n_groups(s);
}

/* config.c */
sono_status sono_graph_add_configured(sono_graph *graph, sono_error *err);

/* A new stage at the end of the graph, with its options read from json, which may be NULL. */
sono_status sono_graph_add_stage(sono_stage **out, sono_graph *graph, const sono_stage_class *type,
                                 const char *name, const cJSON *json, sono_error *err);

/* planner.c: the stages that run, each after its input; returns how many. */
size_t sono_graph_running_order(sono_stage **out, const sono_graph *graph);

/* sizing.c */
sono_status sono_plan_check_frame(const sono_stage *source, sono_error *err);
void sono_plan_parcels(sono_stage *source);
sono_status sono_plan_memory(sono_graph *graph, sono_error *err);
size_t sono_stage_bytes(const sono_stage *stage, sono_space space);

/* caller.c */
extern const sono_stage_class sono_stage_pull;

/* Ends the stream that the caller pushes, and takes back the frame that it holds. */
void sono_caller_let_go(sono_graph *graph);

/* worker.c: a stage's thread. */
void *sono_stage_work(void *stage);

/* graph.c: keeps the first error, and stops the sources. */
void sono_graph_fail(sono_graph *graph, const sono_error *err);

/* Adds the stage's name to an error; an overflow names its queue's stage already. */
static inline sono_status sono_stage_blame(const sono_stage *stage, sono_status status,
                                           sono_error *err)
{
    if (status != SONO_OK && status != SONO_ERR_OVERFLOW)
        sono_error_prefix(err, "stage \"%s\"", stage->name);
    return status;
}

void sono_stage_free_files(sono_stage *stage);

#endif
