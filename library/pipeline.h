/* What the files of the public library share. */
#ifndef SONO_LIBRARY_PIPELINE_H
#define SONO_LIBRARY_PIPELINE_H

#include <pthread.h>

#include "pipeline/engine.h"

enum { SONO_MAX_WARNINGS = 64 };

/* What a frame that the caller holds carries beside its array. */
typedef struct {
    const void *data;   /* by which the caller's sono_frame is recognised */
    sono_format format; /* only the fields and columns are read, for their names */
    uint64_t values[SONO_MAX_FIELDS][SONO_STAMP_FIELD_BYTES / sizeof(uint64_t)];
    sono_named_array fields[SONO_MAX_FIELDS], columns[SONO_MAX_COLUMNS];
    sono_frame_info info;
} sono_held_frame;

/* A viewer, which asks the graph for frames as peek does. */
typedef struct {
    void *context; /* NULL if there is none */
    void (*show)(void *context, const sono_shown *shown);
    sono_status (*attach)(void *context, sono_graph *graph, sono_error *err); /* once it runs */
    void (*detach)(void *context);  /* before the graph is destroyed */
    void (*destroy)(void *context); /* and after that */
} sono_watcher;

struct sono_pipeline {
    cJSON *config; /* until the graph starts, with every change */
    char *file;    /* that the config came from, if one did */
    sono_graph_options options;

    /* A graph that cannot be started is made again, and so is NULL for a time. */
    sono_graph *graph;
    bool is_planned, is_started, is_finished;

    bool has_frame;
    uint64_t sequence; /* that peek shows */
    bool has_moved_on; /* unless a pull has since let that frame go, and timed out */
    bool peek_is_owed; /* the last one timed out, and its answer is still taken */
    char *text, *warning;
    sono_held_frame pulled;
    sono_stamp *stamps; /* from set_fields, for each frame of the next array; or NULL */
    size_t n_stamps;

    /* Guards the rest, which the graph's threads write. */
    pthread_mutex_t lock;
    pthread_cond_t answered;
    char *warnings[SONO_MAX_WARNINGS];
    size_t n_warnings;
    char *asked; /* the stage that was last peeked at */
    bool awaits_answer;
    sono_frame peeked;
    sono_held_frame peeked_info;
    size_t peeked_bytes;
    sono_error peek_error;
    sono_watcher watcher; /* Only the caller's thread sets it. */
};

/* Makes the graph again if it could not be started. */
sono_status sono_pipeline_need_graph(sono_pipeline *p, sono_error *err);

/* Passes on a status, and puts the config's file before an error. */
sono_status sono_pipeline_blame_file(const sono_pipeline *p, sono_status status, sono_error *err);

/* Sets *out to the value's text, which the pipeline holds. It deletes the value. */
sono_status sono_pipeline_give_text(sono_pipeline *p, const char **out, cJSON *value,
                                    sono_error *err);

/* `frames` is the array at hand, or NULL for a call that has none. */
sono_status sono_pipeline_plan(sono_pipeline *p, const sono_array *frames, sono_error *err);
sono_status sono_pipeline_start(sono_pipeline *p, const sono_array *frames, sono_error *err);

/* Before frames flow, changes one key of a stage and plans for these frames. If that is refused,
 * the config stays as it was. */
sono_status sono_pipeline_replan(sono_pipeline *p, const char *stage, const char *key,
                                 const cJSON *value, const sono_array *frames, sono_error *err);

/* Completes `out`, whose array is the first of these frames or a copy of it, and fills `held`. */
sono_status sono_pipeline_hold(sono_frame *out, sono_held_frame *held, const sono_frames *frames,
                               sono_error *err);

/* Refuses to push n_frames unless set_fields has given them all that the source declares. */
sono_status sono_pipeline_check_fields(const sono_pipeline *p, size_t n_frames, sono_error *err);

/* Drops what set_fields gave, and passes on the status. */
sono_status sono_pipeline_drop_fields(sono_pipeline *p, sono_status status);

/* The pipeline owns the watcher, unless this fails. */
sono_status sono_pipeline_watch(sono_pipeline *p, const sono_watcher *watcher, sono_error *err);

/* options.show */
void sono_pipeline_show(void *pipeline, const sono_shown *shown);

#endif
