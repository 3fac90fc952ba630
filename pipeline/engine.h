/* A graph of stages, from its JSON to its report. */
#ifndef SONO_PIPELINE_ENGINE_H
#define SONO_PIPELINE_ENGINE_H

#include <stdio.h>

#include "pipeline/stage.h"

typedef struct sono_graph sono_graph;

/* An answer to sono_graph_ask, valid during the call. */
typedef struct {
    const char *stage_name;
    const sono_frames *frame; /* one, on the host; NULL if it could not be made */
    const char *error;        /* why not */
    uint64_t generation;      /* a stage's format stays the same while this does */
} sono_shown;

/* Everything that it points to outlives the graph. Only the catalog is required. */
typedef struct {
    const sono_catalog *catalog;
    const char *folder;      /* that the config's paths are relative to */
    const char *config_path; /* of its file, if it has one, which no output may replace */
    const char *device;      /* as for sono_target_create; default auto */
    size_t n_threads;
    size_t max_frames; /* from each source; 0 = no limit */
    bool overwrite;
    bool trace;
    bool mutes_sinks;   /* none will be started */
    bool controlled;    /* sono_graph_set will be called */
    bool holds;         /* a file or simulation that reaches its end pauses there */
    bool pulls;         /* sono_graph_pull will be called, as it always is after a push */
    const char *output; /* whose frames that gives; default the last stage that is not a sink */

    const struct sono_shard *shard; /* the part of a job that this graph is; NULL for a whole run */

    /* If this graph is one pass of a job: the graph with all the job's stages, planned. Sinks store
     * its config. A source may stand in for one of its filters, and play a file of that filter's
     * frames; the outputs are then as if it had made them. */
    struct sono_graph *whole;

    /* If set, the output of every stage that is not a sink can be previewed: see sono_graph_ask.
     * Each stage's calls come from a thread of its own, which may take its time: the graph goes on.
     */
    void (*show)(void *context, const sono_shown *shown);

    /* If set, it is told of each step of the set-up, such as "starting", before a stage takes it.
     */
    void (*announce)(const char *step, const char *stage_name);

    void (*warn)(void *context, const char *message); /* from any thread, one at a time */
    void *context;
} sono_graph_options;

sono_status sono_config_read(cJSON **out, const char *path, sono_error *err);
sono_status sono_config_parse(cJSON **out, const char *text, size_t length, sono_error *err);

/* That a config file's paths are relative to; empty for the current one. */
void sono_config_folder(char out[PATH_MAX], const char *file);

/* A stage's name, which defaults to its type; NULL if it has neither. */
const char *sono_config_stage_name(const cJSON *stage);

/* Adds a stage at the end, and returns it so that the caller can add keys. */
cJSON *sono_config_add_stage(cJSON *json, const char *name, const char *type);

/* Gives "stage.key.key" a copy of the value. */
sono_status sono_config_put(cJSON *config, const char *key, const cJSON *value, sono_error *err);

/* Applies "stage.key.key=value". A value that is not JSON is taken as text. */
sono_status sono_config_set(cJSON *config, const char *assignment, sono_error *err);

/* NULL if there is no such type. */
const sono_stage_class *sono_catalog_find(const sono_catalog *catalog, const char *name,
                                          const char *key, sono_error *err);

/* Checks the config's keys and links, and keeps a copy of it. */
sono_status sono_graph_create(sono_graph **out, const cJSON *config,
                              const sono_graph_options *options, sono_error *err);

/* Stops it if it runs, and frees it. */
void sono_graph_destroy(sono_graph **graph);

/* Settles formats, devices, kernels and memory. Creates no file and binds no socket. */
sono_status sono_graph_plan(sono_graph *graph, sono_error *err);

/* After planning. With no name, the format is the output's. */
void sono_graph_print_plan(const sono_graph *graph, FILE *to);
const sono_format *sono_graph_format(const sono_graph *graph, const char *stage_name);

/* After planning: the share that it takes of the memory that was free, on the host or on the GPU,
 * whichever is larger. */
double sono_graph_memory_share(const sono_graph *graph);

/* After planning: the most frames that the first source has between pauses on the scanner's clock,
 * or all of them if it does not pause. It is SIZE_MAX if that is over a few thousand. */
sono_status sono_graph_count_block(size_t *out, sono_graph *graph, sono_error *err);

/* The names of the stages and further ports that give frames, counted from 0; NULL past the last.
 */
const char *sono_graph_output_name(const sono_graph *graph, size_t index);

/* The files need not exist yet. */
bool sono_is_same_file(const char *a, const char *b);

/* Refuses a path that a stage reads or writes. */
sono_status sono_graph_check_output(const sono_graph *graph, const char *path, sono_error *err);

/* Plans if need be, allocates, opens and sets frames flowing. */
sono_status sono_graph_start(sono_graph *graph, sono_error *err);

/* Sources end, a live one after it has sent all that it had received, and the graph drains. Any
 * thread may call it. */
void sono_graph_stop(sono_graph *graph);

/* While it runs: the frames that have yet to reach the file that is furthest behind. */
uint64_t sono_graph_count_unstored(const sono_graph *graph);

/* True if every stage has ended within timeout_s. */
bool sono_graph_wait(sono_graph *graph, double timeout_s);

/* Waits for the end, closes the files, and gives the first error. */
sono_status sono_graph_finish(sono_graph *graph, sono_error *err);

/* ---- For a program that holds the ends of the graph; one call at a time ---- */

typedef struct {
    size_t n_sources;
    bool is_pushed;
    bool is_live;      /* after planning */
    bool is_sparse;    /* then too: not each of the source's frames gives one of the output */
    bool is_irregular; /* nor can the number of its frames be told beforehand */
    bool is_optional;  /* but each of the source's frames gives one, or none */
    size_t n_waiting;  /* pushes whose output has not been pulled, unless it is irregular */
} sono_graph_ends;

sono_graph_ends sono_graph_describe_ends(const sono_graph *graph);

/* sono_graph_plan, for a source that will be pushed arrays like this one. */
sono_status sono_graph_plan_for(sono_graph *graph, const sono_array *frames, sono_error *err);

/* After planning: checks the caller's array, and gives it as [frame][transmit][channel][sample]. */
sono_status sono_graph_split(sono_array *out, bool *has_frame_axis, const sono_graph *graph,
                             const sono_array *frames, sono_error *err);

/* Sends the first frames of such an array, as many as travel together. Some may have been sent
 * even if one is refused. `stamps` is NULL, or gives each frame its fields and, unless that is NAN,
 * its timestamp_s. */
sono_status sono_graph_push(sono_graph *graph, size_t *n_sent, const sono_array *frames,
                            const sono_stamp *stamps, sono_error *err);
bool sono_graph_can_push(sono_graph *graph);

/* Ends the stream, so that the stages flush. What is still to come can be pulled. */
void sono_graph_flush(sono_graph *graph);

/* After planning: how many frames of the output the next n_pushed will give, with these stamps
 * or with none. */
size_t sono_graph_count_output(const sono_graph *graph, size_t n_pushed, const sono_stamp *stamps);

typedef enum { SONO_EACH_FRAME, SONO_BEHIND, SONO_NONE_YET, SONO_CAUGHT_UP } sono_standing;

/* Whether a stage gives a frame for each of the source's. If it does not, whether it has caught up
 * with the frame that was last pushed or pulled. */
sono_standing sono_graph_standing(sono_graph *graph, const char *stage_name);

/* Up to n_most frames of the output, valid until the next call; their levels are in the same
 * memory as they are. SONO_END if a push source has none on the way, or another has ended. */
sono_status sono_graph_pull(sono_graph *graph, sono_frames *out, size_t n_most, double timeout_s,
                            sono_error *err);
sono_space sono_graph_output_space(const sono_graph *graph);
const sono_target *sono_graph_target(const sono_graph *graph);

/* The run's first error so far; SONO_END if it has been stopped without one. */
sono_status sono_graph_status(sono_graph *graph, sono_error *err);

/* ---- While it runs ---- */

/* A stage's newest format, as sono_format_describe gives it; with no name, the output's. */
sono_status sono_graph_describe(cJSON **out, sono_graph *graph, const char *stage_name,
                                sono_error *err);

/* The config with every live change made. The caller deletes it; NULL if memory ran out. */
cJSON *sono_graph_config_in_force(sono_graph *graph);

/* Has options.show called once, with the stage's newest whole frame: as soon as there is one that
 * has not been shown or, with `again`, any. Asking twice before the answer is asking once. Nothing
 * is computed or copied for a stage until it is asked for. Any thread may call it while the graph
 * runs, from `show` too. No call to `show` outlasts sono_graph_finish. */
sono_status sono_graph_ask(sono_graph *graph, const char *stage_name, bool again, sono_error *err);

/* Changes live options, as in {"das.f_number": 1.5}: all of them, from the next frame that a source
 * begins, or none. Any thread may call these three while the graph runs. */
sono_status sono_graph_set(sono_graph *graph, const cJSON *changes, sono_error *err);

/* The value in force, be it a default or a file's; null if there is none. The caller deletes it. */
sono_status sono_graph_get(cJSON **out, sono_graph *graph, const char *key, sono_error *err);

/* The reply to a control message; NULL if memory ran out. Beside get, set and report there is
 * {"controls": true}, whose value lists the live options: {"key", "value", "help"}, with "min" and
 * "max", "has_auto" or "choices" where the option has them. A source that can pause has "paused"
 * among them, and "position", the frame that was sent last, with its "max". */
cJSON *sono_graph_answer(sono_graph *graph, const cJSON *request);

/* The reply that refuses one. */
cJSON *sono_refusal(const sono_error *err);

/* Counts, times and latency so far; each stage's row names its "input", has "sink" if it is one,
 * and gives "queued" and "depth" if it has a queue. The caller deletes it; NULL if memory ran out.
 */
cJSON *sono_graph_report(sono_graph *graph);

/* After the end, with options.trace: the timeline in Chrome's trace format. */
sono_status sono_graph_write_trace(const sono_graph *graph, FILE *to, sono_error *err);

#endif
