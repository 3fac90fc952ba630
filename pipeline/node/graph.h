/* A graph's nodes, and the state that they share. */
#ifndef SONO_PIPELINE_NODE_GRAPH_H
#define SONO_PIPELINE_NODE_GRAPH_H

#include "pipeline/engine.h"
#include "pipeline/job.h"
#include "pipeline/node/node.h"

enum {
    SONO_MAX_NODES = 8 * SONO_MAX_STAGES, /* each may bring a copy, a side branch and ports */
    SONO_MAX_WAITING = 2,                 /* buffers between a caller's push and pull, as a rule */
    SONO_GPU_BUFFERS = 2,                 /* that a stage has queued on the GPU at once */
};

/* One of the caller's arrays, which the buffers of a node point into (run/loan.c). */
typedef struct {
    sono_node *node;     /* NULL unless it is lent */
    char *next;          /* where the next batch lies */
    sono_buffer *buffer; /* of the push that is under way */
    sono_buffer *copy;   /* of its last frame, for the previews */
} sono_lent_array;

typedef struct {
    sono_lent_array ends[2]; /* the input and the output */
    size_t n_left;           /* frames that are still to be pushed */
    sono_stream stream;      /* the input's */
    sono_event queued;       /* follows the caller's own work; it is made at the first loan */
} sono_loan;

/* The two ends that a calling program holds. */
typedef struct {
    bool has_started;
    size_t n_waiting; /* buffers that it has pushed and not pulled; if sparse, frames */
    size_t n_taken;   /* of the frames of the buffer that it holds */
    atomic_uint_least64_t reached; /* past the serial pulled last, if the source waits for pulls */
    uint64_t reached_key;          /* the same as a key */
    uint64_t watermark;            /* of a sparse output, as last heard */
    uint64_t asked_below; /* past the serial that the source was at when it was last asked */
    uint64_t last_pushed; /* the key at which the last push began */
    atomic_bool has_flushed;
    bool is_owed; /* it has asked for a buffer that has not come */
    sono_loan loan;

    /* The caller wants a frame, and the source has not been told. The graph's lock guards it. */
    bool request_pending;
} sono_caller;

struct sono_graph {
    sono_graph_options options;
    cJSON *config;
    char *config_text;
    sono_target target, host_target;

    /* The configured stages, in the config's order, and then the added ones. */
    sono_node **nodes;
    size_t n_nodes, n_configured;
    sono_node *pushed;
    sono_node *_Atomic pulled; /* A deferred output above it replaces it, on being settled. */
    sono_caller caller;
    double memory_share;
    bool plan_tried, planned, start_tried, running;

    sono_waker waker; /* of the joins by time */
    sono_trace trace;
    double start_s;
    sono_event start_event;
    atomic_bool stopping, takes_requests;
    pthread_mutex_t warning_lock;

    /* Taken before the other locks. It guards instances and the list of changes. */
    pthread_mutex_t revision_lock;
    sono_logged_change no_change, *last_change;
    sono_generation *generation; /* the newest; set under both locks */

    /* Nodes are added or planned while the graph runs only under this and the revision lock. */
    pthread_mutex_t plan_lock;

    /* Guards the fields after it. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t n_busy; /* threads that have not ended */
    double end_s;
    sono_error error; /* the first one */
};

/* Stages that are added meanwhile are visited too. */
// NOLINTBEGIN(bugprone-macro-parentheses): s is the name of a new variable
#define SONO_EACH_NODE(s, graph)                                                                   \
    for (sono_node **at_##s = (graph)->nodes, *s; (s = *at_##s); at_##s++)

/* Those that are being planned or started. */
#define SONO_EACH_NEW_NODE(s, graph)                                                               \
    SONO_EACH_NODE (s, graph)                                                                      \
        if (s->plan.phase == SONO_BEING_PLANNED)

/* A running graph's threads may walk these without a lock. */
#define SONO_EACH_CONFIGURED(s, graph)                                                             \
    for (sono_node **at_##s = (graph)->nodes, *s;                                                  \
         at_##s < (graph)->nodes + (graph)->n_configured && (s = *at_##s); at_##s++)
// NOLINTEND(bugprone-macro-parentheses)

static inline bool sono_node_runs(const sono_node *s) { return s->plan.runner == s; }

static inline bool sono_node_copies(const sono_node *s)
{
    return s->type->placement == SONO_TO_DEVICE || s->type->placement == SONO_TO_HOST;
}

/* Whether `upper`, a configured stage, is s or leads to it. */
static inline bool sono_node_follows(const sono_node *s, const sono_node *upper)
{
    return s->config.above[upper->index / 64] >> upper->index % 64 & 1;
}

/* The stage of the config that the node is, or is an output port of. */
static inline const sono_node *sono_node_stage(const sono_node *s)
{
    return s->config.output_of ? s->config.output_of : s;
}

/* The node whose thread feeds this one's output. */
static inline const sono_node *sono_node_owner(const sono_node *s)
{
    return s->plan.traits.takes_turns ? s : sono_node_stage(s);
}

/* Counts through the outputs that a node's thread feeds, from its own on; NULL past the last. */
static inline sono_node *sono_node_output(sono_node *s, size_t port)
{
    sono_node *output = s;
    for (; output && port; port--)
        output = output->config.next_output;
    return output && (output == s || sono_node_owner(output) == s) ? output : NULL;
}

static inline bool sono_node_has_queue(const sono_node *s)
{
    return s->plan.input && !s->config.output_of;
}

/* The input, as the node at which it ends, that gives a stage's output its stamps. */
static inline const sono_node *sono_node_lead(const sono_node *s)
{
    size_t lead = s->config.joins_by_time ? SONO_MIN(s->type->lead_input, s->config.n_ports) : 0;
    return lead ? s->config.ports[lead - 1] : s;
}

static inline bool sono_node_has_memory(const sono_node *s)
{
    return s->type->has_memory || s->type->consume;
}

/* Whether there is no telling how many frames it emits for each that it takes. */
static inline bool sono_node_is_irregular(const sono_node *s)
{
    return s->type->consume && !s->plan.window.n_frames;
}

static inline bool sono_node_sums_run(const sono_node *s)
{
    return s->plan.source_lead_in_frames == SONO_WHOLE_RUN;
}

/* Whether its frames do not stand for single frames of the source. */
static inline bool sono_node_regroups(const sono_node *s)
{
    return s->config.n_ports || (s->type->consume && !s->type->emits_at_most_one);
}

/* Whether the format of its frames is still to be settled. */
static inline bool sono_node_lacks_format(const sono_node *s)
{
    return s->plan.defers_output || s->plan.phase == SONO_WAITING;
}

/* The first configured node with this property that is s or leads to it, or NULL. */
static inline const sono_node *sono_node_find_above(const sono_node *s,
                                                    bool (*has)(const sono_node *))
{
    for (size_t i = 0; i < s->graph->n_configured; i++)
        if (sono_node_follows(s, s->graph->nodes[i]) && has(s->graph->nodes[i]))
            return s->graph->nodes[i];
    return NULL;
}

/* Keeps the first error, and stops the sources. */
void sono_graph_fail(sono_graph *graph, const sono_error *err);

/* Adds the stage's name to an error; an overflow names its queue's stage already. */
static inline sono_status sono_node_blame(const sono_node *stage, sono_status status,
                                          sono_error *err)
{
    if (status != SONO_OK && status != SONO_ERR_OVERFLOW)
        sono_error_prefix(err, "stage \"%s\"", stage->name);
    return status;
}

/* Tells options.announce, if it is set, of the step that the stage is about to take. */
void sono_node_announce(const sono_node *s, const char *step);

#endif
