/* The engine's own view of a graph. */
#ifndef SONO_PIPELINE_GRAPH_H
#define SONO_PIPELINE_GRAPH_H

#include "pipeline/control/generation.h"
#include "pipeline/engine.h"
#include "pipeline/run/cadence.h"
#include "pipeline/run/metrics.h"
#include "pipeline/run/output_port.h"
#include "pipeline/shard/shard.h"

enum {
    SONO_MAX_STAGES = 256,                     /* in a config */
    SONO_MAX_ALL_STAGES = 8 * SONO_MAX_STAGES, /* each may bring a copy, a side branch and ports */
    SONO_MAX_NAME = 128,
    SONO_MAX_WAITING = 2, /* buffers between a caller's push and its pull */
    SONO_GPU_BUFFERS = 2, /* that a stage has queued on the GPU at once */
};

typedef struct sono_lanes sono_lanes;

/* Where a source that takes turns stands; under the graph's lock. */
typedef struct {
    uint64_t position; /* of its next frame */
    size_t shown;      /* the position that it sent last, or that it `seeks` */
    bool paused, seeks, has_jumped;
    double start_s;
    uint64_t n_timed; /* frames since then */
    uint64_t n_skipped;
    uint64_t generation_sent;
    const sono_logged_change *change_sent;
    sono_stamp last_stamp;
    size_t n_back; /* frames that a look back has still to send */
} sono_playback;

typedef struct {
    size_t n_frames, stride; /* 0 for a stage that does not gather */
    bool follows_clock, needs_true_rate;
} sono_window_shape;

enum { SONO_SET_WORDS = SONO_MAX_STAGES / 64 };

struct sono_stage {
    sono_graph *graph;
    const sono_stage_class *type;
    void *state;
    char name[SONO_MAX_NAME + 32];
    size_t index;
    sono_stage *fed_by;     /* whose output format is its input's, wherever the frames come from */
    sono_stage *configured; /* whose options it has: itself, the one it copies, or none */

    /* From the config; json is NULL for a stage that the planner added. */
    const cJSON *json;
    sono_stage *named_input, *source;
    bool has_queue;
    size_t asked_batch_frames;
    size_t order;                   /* steps from the source, by the longest way */
    uint64_t above[SONO_SET_WORDS]; /* bits: itself, and the configured stages that lead to it */

    /* Each input of a join but the first ends at a port: a sink with a queue and no thread. */
    sono_stage *ports[SONO_MAX_INPUTS - 1], *port_of;
    size_t n_ports;
    bool is_unnamed; /* a port that the join asked for, and its config does not list */

    /* From configure. */
    sono_format in, out;
    struct sono_stage_file *files; /* that it has claimed */
    char *notes;
    const char *_Atomic kernel;
    atomic_bool has_warned;
    bool bypassed, holds_groups;
    const char *needs_whole_stream; /* and why */
    bool keeps_last_only;
    uint64_t arrays_checksum; /* of those that it has read from files */
    char *origin;      /* of a sink, or a source's part of that; made when it is first asked for */
    size_t held_bytes; /* taken already, so no longer among what is free */
    sono_window_shape window;
    bool is_sparse;            /* it gathers or joins, or is below a stage that does */
    sono_source_traits traits; /* this and the rest hold on a source */
    size_t asked_group_transmits;
    bool asked_deterministic, asked_exact_samples, asked_single_frames;
    bool follows_clock;     /* some window below it does */
    double contradicted_hz; /* the stated frame rate, if a file's timestamps show another */
    size_t first_origin;    /* a file's frames before the first whole window, for its pauses */

    /* From the planner. */
    sono_stage *input;      /* whose output port feeds it */
    sono_stage *runner;     /* that does its work: itself, the stage it is fused into, or none */
    sono_stage *last_fused; /* of a runner: whose output it makes */
    sono_stage *answerable; /* of a runner: the configured stage that owns its queue */
    sono_stage *watcher;    /* of a stage on a side branch: the sink that the branch is for */
    sono_edge *demand_edge; /* of an offer: where its branch leaves the graph */
    bool on_gpu, newest_only, held_by_caller;
    bool is_last;       /* nothing but offers follows it */
    bool fills_batches; /* of a source: all that it feeds is sparse in the end */
    sono_plan plan;
    size_t own_bytes[SONO_DEVICE + 1];
    sono_edge edge;
    sono_output_port output_port;

    /* While running. */
    pthread_t thread;
    bool has_thread, started;
    atomic_bool failed;
    sono_lanes *lanes;
    sono_buffer *buffer; /* a source's, being filled; or the one that the caller holds */
    atomic_bool watched;
    sono_metrics metrics;
    sono_playback playback;
    sono_cadence cadence; /* this and the next five hold on a source */
    sono_stamp last_repeat;
    uint64_t repeat_origin;
    sono_position last_place;
    uint64_t last_sequence;
    atomic_uint_least64_t n_serials;
    uint64_t unaltered_from; /* of a pushed window: the first frame since its input was changed */
    sono_generation *generation; /* of the buffer at hand */
    void *state_in_use;          /* its own, or an instance's */
    uint64_t tuned_to;           /* the generation that made its last instance */
    sono_logged_change *change_seen;
    bool has_buffers; /* these two hold on the branch of an offer */
    sono_error wake_error;

    /* Of an instance, which owns its json. */
    sono_stage *instance_of;
    uint64_t made_in;
    size_t n_holders;
    cJSON *live_keys;              /* all that have been set */
    sono_acquisition *acquisition; /* a source's */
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
    sono_stage **stages;
    size_t n_stages, n_configured;
    sono_stage *pushed, *pulled;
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
#define SONO_EACH_STAGE(s, graph)                                                                  \
    for (sono_stage **at_##s = (graph)->stages, *s; (s = *at_##s); at_##s++)
// NOLINTEND(bugprone-macro-parentheses)

static inline bool sono_stage_runs(const sono_stage *s) { return s->runner == s; }

static inline bool sono_stage_copies(const sono_stage *s)
{
    return s->type->placement == SONO_TO_DEVICE || s->type->placement == SONO_TO_HOST;
}

/* Whether `upper`, a configured stage, is s or leads to it. */
static inline bool sono_stage_follows(const sono_stage *s, const sono_stage *upper)
{
    return s->above[upper->index / 64] >> upper->index % 64 & 1;
}

/* Beside the one that it fills: the last window, for an overlap; and one that looks back. */
static inline size_t sono_window_buffers_kept(const sono_stage *s)
{
    bool may_repeat = s->graph->options.controlled && s->source->traits.takes_turns;
    return s->window.n_frames ? (size_t)may_repeat + (s->window.stride < s->window.n_frames) : 0;
}

/* The index from which a stage lays out its windows, given a place's origin. */
static inline uint64_t sono_window_origin(const sono_stage *s, uint64_t origin)
{
    return s->window.follows_clock ? origin : 0;
}

/* The index at which the first window begins that ends at this index or later. */
static inline uint64_t sono_window_first(const sono_stage *s, uint64_t index)
{
    const sono_window_shape *w = &s->window;
    return index < w->n_frames ? 0 : sono_round_up(index + 1 - w->n_frames, w->stride);
}

/* The same on the grid that begins at a place's origin. */
static inline uint64_t sono_window_first_since(const sono_stage *s, uint64_t index, uint64_t origin)
{
    origin = sono_window_origin(s, origin);
    return origin + sono_window_first(s, index - origin);
}

/* share.c: refuses a graph whose frames cannot be made in shares. */
sono_status sono_graph_check_divisible(const sono_graph *graph, sono_error *err);

/* drain.c: the `relieve` of every edge under a live source, and the frames in its backlog. */
sono_relief sono_drain_relieve(void *receiver, uint64_t sequence, double waited_s);
size_t sono_stage_count_backlog(const sono_stage *source);

/* offer.c */
extern const sono_stage_class sono_stage_preview;

static inline bool sono_stage_is_on_demand(const sono_stage *s)
{
    return s->watcher && s->watcher->type == &sono_stage_preview;
}

/* Starts a stage on an offer's branch, or the instance that stands for it, if that has not been
 * done. False if it cannot be, which the program is told. */
bool sono_preview_wake(sono_stage *s, sono_stage *version);

/* Whether its state stays when a live change touches it. */
static inline bool sono_stage_keeps_state(const sono_stage *s)
{
    return s->type->role != SONO_FILTER || s->type->retune || !s->configured;
}

static inline size_t sono_stage_n_groups(const sono_stage *s)
{
    return s->type->takes_groups ? s->input->output_port.n_groups : 1;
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

/* config_file.c: the stage whose name, with a dot, begins the key. */
sono_status sono_config_find_stage(cJSON **out, const cJSON *config, const char *key,
                                   sono_error *err);

/* planner.c: the stages that run, each after its input; returns how many. */
size_t sono_graph_running_order(sono_stage **out, const sono_graph *graph);

/* The configured stage of this name, or the last, among those that are not sinks. */
sono_status sono_graph_find_output(sono_stage **out, const sono_graph *graph, const char *wanted,
                                   const char *key, sono_error *err);

/* sizing.c */
sono_status sono_plan_check_frame(const sono_stage *source, sono_error *err);
void sono_plan_buffers(sono_stage *source);
sono_status sono_plan_memory(sono_graph *graph, sono_error *err);
size_t sono_stage_bytes(const sono_stage *stage, sono_space space);

/* While the graph runs: refuses bytes that are not free, and prepares and starts a state. */
sono_status sono_check_free_bytes(const sono_stage *stage, sono_space space, size_t bytes,
                                  sono_error *err);
sono_status sono_stage_start_late(sono_stage *stage, sono_error *err);

/* playback.c, under the graph's lock but for the last. */
typedef struct {
    bool sets_paused, paused, seeks;
    size_t position;
} sono_cue;

void sono_playback_cue(sono_stage *source, const sono_cue *cue);
bool sono_playback_is_at_end(const sono_stage *source);
void sono_playback_advance(sono_stage *source, const sono_buffer *buffer);

/* places.c. A source's first frames get their places, which count once the buffer is whole. */
void sono_positions_assign(sono_stage *source, sono_buffer *buffer, size_t n_frames);
void sono_positions_commit(sono_stage *source, const sono_buffer *buffer);

/* The same for frames that are skipped, which have places but no serials. */
void sono_positions_pass(sono_stage *source, const sono_buffer *buffer);

/* Whether the frame at this index brings one from the stage, if none is lost. */
bool sono_stage_gives_at(const sono_stage *stage, uint64_t index);

/* The same for a frame whose origin is known, as a place has it. */
bool sono_stage_gives_since(const sono_stage *stage, uint64_t index, uint64_t origin);

/* timing.c: fails, naming the key. */
sono_status sono_refuse_frame_rate(double stated_s, double measured_s, sono_error *err);

/* After a revision, which falls between two pushes. */
void sono_positions_note_changes(sono_graph *graph);

/* links.c: from each stage's `input` key to its inputs, source and order. */
sono_status sono_graph_link(sono_graph *graph, sono_error *err);
sono_stage *sono_graph_find_stage(const sono_graph *graph, const char *name);

/* generation.c. A revision is what a new generation has that the last had not. */
typedef struct {
    cJSON *keys[SONO_MAX_STAGES]; /* for each configured stage: an object, or NULL */
    sono_cue cues[SONO_MAX_STAGES];
    sono_logged_change *changes; /* the graph's, if it goes well */
    const sono_stage *source;    /* whose frames have `format` from now on */
    const sono_format *format;
} sono_revision;

sono_status sono_generation_create_first(sono_graph *graph, sono_error *err);
void sono_generations_destroy(sono_graph *graph);

/* All or nothing; under the revision lock. */
sono_status sono_graph_revise(sono_graph *graph, const sono_revision *revision, sono_error *err);

/* The newest generation under the graph's lock, or that of a buffer that the caller holds. */
void sono_buffer_set_generation(sono_buffer *buffer, sono_generation *generation,
                                const sono_stage *sender);

/* `out` is made of these frames of `in`, and takes their generation, stamps and places. */
void sono_buffer_inherit(sono_buffer *out, const sono_stage *sender, const sono_buffer *in,
                         size_t first, size_t n_frames);

/* changes.c */
sono_status sono_changes_add(sono_logged_change **list, const sono_stage *stage, const char *key,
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
void sono_changes_begin(sono_stage *source, const sono_buffer *buffer);

/* settings.c: a stage's keys, with the acquisition or grid that it has found for itself. The caller
 * deletes *out, after a failure too. */
sono_status sono_stage_settings(cJSON **out, const sono_stage *stage, sono_error *err);
sono_status sono_graph_list_controls(cJSON **out, sono_graph *graph, sono_error *err);

/* caller.c */
extern const sono_stage_class sono_stage_pull;

/* A file or simulation whose frames are pulled sends a buffer, or ends, only when it is asked to.
 * So it reads ahead, but every edge's newest frame is the one that the caller holds. */
void sono_caller_await(sono_stage *source);

/* Under the graph's lock: the caller has not asked for more, so the file's end is not final. */
bool sono_caller_may_seek(const sono_stage *source);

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

/* After its release. */
void sono_stage_free(sono_stage *stage);

#endif
