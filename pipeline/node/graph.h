/* The engine's own view of a graph. */
#ifndef SONO_PIPELINE_NODE_GRAPH_H
#define SONO_PIPELINE_NODE_GRAPH_H

#include "pipeline/engine.h"
#include "pipeline/job.h"
#include "pipeline/node/node.h"

enum {
    SONO_MAX_NODES = 8 * SONO_MAX_STAGES, /* each may bring a copy, a side branch and ports */
    SONO_MAX_WAITING = 2,                 /* buffers between a caller's push and its pull */
    SONO_GPU_BUFFERS = 2,                 /* that a stage has queued on the GPU at once */
};

/* The two ends that a calling program holds. */
typedef struct {
    bool has_started;
    size_t n_waiting; /* buffers that it has pushed and not pulled; if sparse, frames */
    size_t n_taken;   /* of the frames of the buffer that it holds */
    atomic_uint_least64_t reached; /* past the serial pulled last, if the source waits for pulls */
    uint64_t watermark,
        asked_below; /* of a sparse output: as last heard, and past it when it asked */
    bool is_owed;    /* it has asked for a buffer that has not come */
    bool asks;       /* and the source has yet to hear of it; under the graph's lock */
} sono_caller;

struct sono_graph {
    sono_graph_options options;
    cJSON *config;
    char *config_text;
    sono_target target, host_target;

    /* The configured stages, in the config's order, and then the added ones. */
    sono_node **nodes;
    size_t n_nodes, n_configured;
    sono_node *pushed, *pulled;
    sono_caller caller;
    bool plan_tried, planned, start_tried, running;

    sono_trace trace;
    double start_s;
    sono_event start_event;
    atomic_bool stopping, takes_requests;
    pthread_mutex_t warning_lock;

    /* Taken before the other lock. It guards instances and the list of changes. */
    pthread_mutex_t revision_lock;
    sono_logged_change no_change, *last_change;
    sono_generation *generation; /* the newest; set under both locks */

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

/* Beside the one that it fills: the last window, for an overlap; and one that looks back. */
static inline size_t sono_window_buffers_kept(const sono_node *s)
{
    bool may_repeat = s->graph->options.controlled && s->config.source->plan.traits.takes_turns;
    return s->plan.window.n_frames
               ? (size_t)may_repeat + (s->plan.window.stride < s->plan.window.n_frames)
               : 0;
}

/* The index from which a stage lays out its windows, given a place's origin. */
static inline uint64_t sono_window_origin(const sono_node *s, uint64_t origin)
{
    return s->plan.window.follows_clock ? origin : 0;
}

/* The index at which the first window begins that ends at this index or later. */
static inline uint64_t sono_window_first(const sono_node *s, uint64_t index)
{
    const sono_window_shape *w = &s->plan.window;
    return index < w->n_frames ? 0 : sono_round_up(index + 1 - w->n_frames, w->stride);
}

/* The same on the grid that begins at a place's origin. */
static inline uint64_t sono_window_first_since(const sono_node *s, uint64_t index, uint64_t origin)
{
    origin = sono_window_origin(s, origin);
    return origin + sono_window_first(s, index - origin);
}

/* share.c: refuses a graph whose frames cannot be made in shares. */
sono_status sono_graph_check_divisible(const sono_graph *graph, sono_error *err);

/* drain.c: the `relieve` of every edge under a live source, and the frames in its backlog. */
sono_relief sono_drain_relieve(void *receiver, uint64_t sequence, double waited_s);
size_t sono_node_count_backlog(const sono_node *source);

/* offer.c */
extern const sono_stage_class sono_stage_preview;

static inline bool sono_node_is_on_demand(const sono_node *s)
{
    return s->plan.watcher && s->plan.watcher->type == &sono_stage_preview;
}

/* Starts a stage on an offer's branch, or the instance that stands for it, if that has not been
 * done. False if it cannot be, which the program is told. */
bool sono_preview_wake(sono_node *s, sono_instance *version);

/* Whether its state stays when a live change touches it. */
static inline bool sono_node_keeps_state(const sono_node *s)
{
    return s->type->role != SONO_FILTER || s->type->retune || !s->config.configured;
}

static inline size_t sono_node_n_groups(const sono_node *s)
{
    return s->type->takes_groups ? s->plan.input->output_port.n_groups : 1;
}

/* Copies share one: the bus does one at a time, and would take several streams' in any order. */
static inline size_t sono_node_n_streams(const sono_node *s)
{
    return sono_node_copies(s) ? 1 : sono_node_n_groups(s);
}

/* config.c */
sono_status sono_graph_add_configured(sono_graph *graph, sono_error *err);

/* A new stage at the end of the graph, with its options read from json, which may be NULL. */
sono_status sono_graph_add_node(sono_node **out, sono_graph *graph, const sono_stage_class *type,
                                const char *name, const cJSON *json, sono_error *err);

/* config_file.c: the stage whose name, with a dot, begins the key. */
sono_status sono_config_find_stage(cJSON **out, const cJSON *config, const char *key,
                                   sono_error *err);

/* planner.c: the stages that run, each after its input; returns how many. */
size_t sono_graph_running_order(sono_node **out, const sono_graph *graph);

/* The configured stage of this name, or the last, among those that are not sinks. */
sono_status sono_graph_find_output(sono_node **out, const sono_graph *graph, const char *wanted,
                                   const char *key, sono_error *err);

/* sizing.c */
sono_status sono_plan_check_frame(const sono_node *source, sono_error *err);
void sono_plan_buffers(sono_node *source);
sono_status sono_plan_memory(sono_graph *graph, sono_error *err);
size_t sono_node_bytes(const sono_node *stage, sono_space space);

/* While the graph runs: refuses bytes that are not free, and prepares and starts a state. */
sono_status sono_check_free_bytes(const sono_node *stage, sono_space space, size_t bytes,
                                  sono_error *err);
sono_status sono_instance_start_late(sono_stage *stage, sono_error *err);

/* playback.c, under the graph's lock but for the last. */
typedef struct {
    bool sets_paused, paused, seeks;
    size_t position;
} sono_cue;

void sono_playback_cue(sono_node *source, const sono_cue *cue);
bool sono_playback_is_at_end(const sono_node *source);
void sono_playback_advance(sono_node *source, const sono_buffer *buffer);

/* places.c. A source's first frames get their places, which count once the buffer is whole. */
void sono_positions_assign(sono_node *source, sono_buffer *buffer, size_t n_frames);
void sono_positions_commit(sono_node *source, const sono_buffer *buffer);

/* The same for frames that are skipped, which have places but no serials. */
void sono_positions_pass(sono_node *source, const sono_buffer *buffer);

/* Whether the frame at this index brings one from the stage, if none is lost. */
bool sono_node_gives_at(const sono_node *stage, uint64_t index);

/* The same for a frame whose origin is known, as a place has it. */
bool sono_node_gives_since(const sono_node *stage, uint64_t index, uint64_t origin);

/* timing.c: fails, naming the key. */
sono_status sono_refuse_frame_rate(double stated_s, double measured_s, sono_error *err);

/* After a revision, which falls between two pushes. */
void sono_positions_note_changes(sono_graph *graph);

/* links.c: from each stage's `input` key to its inputs, source and order. */
sono_status sono_graph_link(sono_graph *graph, sono_error *err);
sono_node *sono_graph_find_node(const sono_graph *graph, const char *name);

/* generation.c. A revision is what a new generation has that the last had not. */
typedef struct {
    cJSON *keys[SONO_MAX_STAGES]; /* for each configured stage: an object, or NULL */
    sono_cue cues[SONO_MAX_STAGES];
    sono_logged_change *changes; /* the graph's, if it goes well */
    const sono_node *source;     /* whose frames have `format` from now on */
    const sono_format *format;
} sono_revision;

sono_status sono_generation_create_first(sono_graph *graph, sono_error *err);
void sono_generations_destroy(sono_graph *graph);

/* All or nothing; under the revision lock. */
sono_status sono_graph_revise(sono_graph *graph, const sono_revision *revision, sono_error *err);

/* The newest generation under the graph's lock, or that of a buffer that the caller holds. */
void sono_buffer_set_generation(sono_buffer *buffer, sono_generation *generation,
                                const sono_node *sender);

/* `out` is made of these frames of `in`, and takes their generation, stamps and places. */
void sono_buffer_inherit(sono_buffer *out, const sono_node *sender, const sono_buffer *in,
                         size_t first, size_t n_frames);

/* changes.c */
sono_status sono_changes_add(sono_logged_change **list, const sono_node *stage, const char *key,
                             const cJSON *value, sono_error *err);

/* A list of lists or objects, such as sampled layers, takes milliseconds to make text of. Adding it
 * leaves that to these two, which do it on a thread while the stages are set up. */
typedef struct {
    sono_logged_change *list;
    pthread_t thread;
    bool has_thread;
} sono_speller;

void sono_speller_start(sono_speller *out, sono_logged_change *list);
bool sono_speller_finish(sono_speller *speller); /* false if memory ran out */

void sono_changes_destroy(sono_logged_change *list);
void sono_changes_begin(sono_node *source, const sono_buffer *buffer);

/* settings.c: a stage's keys, with the acquisition or grid that it has found for itself. The caller
 * deletes *out, after a failure too. */
sono_status sono_instance_settings(cJSON **out, const sono_stage *stage, sono_error *err);
sono_status sono_graph_list_controls(cJSON **out, sono_graph *graph, sono_error *err);

/* caller.c */
extern const sono_stage_class sono_stage_pull;

/* A file or simulation whose frames are pulled sends a buffer, or ends, only when it is asked to.
 * So it reads ahead, but every edge's newest frame is the one that the caller holds. */
void sono_caller_await(sono_node *source);

/* Under the graph's lock: the caller has not asked for more, so the file's end is not final. */
bool sono_caller_may_seek(const sono_node *source);

/* Ends the stream that the caller pushes, and takes back the frame that it holds. */
void sono_caller_let_go(sono_graph *graph);

/* worker.c: a stage's thread. */
void *sono_node_work(void *stage);

/* graph.c: keeps the first error, and stops the sources. */
void sono_graph_fail(sono_graph *graph, const sono_error *err);

/* Adds the stage's name to an error; an overflow names its queue's stage already. */
static inline sono_status sono_node_blame(const sono_node *stage, sono_status status,
                                          sono_error *err)
{
    if (status != SONO_OK && status != SONO_ERR_OVERFLOW)
        sono_error_prefix(err, "stage \"%s\"", stage->name);
    return status;
}

void sono_instance_free_files(sono_stage *stage);

/* Frees what it holds, after the stage's release. */
void sono_instance_clear(sono_instance *instance);

#endif
