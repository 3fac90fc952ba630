/* What changes in a node while the graph runs. */
#ifndef SONO_PIPELINE_NODE_RUN_H
#define SONO_PIPELINE_NODE_RUN_H

#include "pipeline/node/cadence.h"
#include "pipeline/node/metrics.h"
#include "pipeline/node/output_port.h"

typedef struct sono_streams sono_streams;

/* What an output takes from the frame of the input that it follows. */
typedef struct {
    sono_stamp stamp;
    sono_position position;
    double whole_s;
} sono_label;

typedef struct {
    pthread_t thread;
    bool has_thread;
    atomic_bool failed, watched, has_warned;
    sono_streams *streams;
    sono_buffer *buffer; /* a source's, being filled; or the one that the caller holds */
    sono_metrics metrics;
    char *origin; /* of a sink, or a source's part of that; made when it is first asked for */

    sono_generation *generation; /* of the buffer at hand */
    void *state_in_use;          /* its first instance's, or a later one's */
    uint64_t tuned_to;           /* the generation that made the last instance it has seen */
    sono_logged_change *change_seen;
    uint64_t unaltered_from; /* of a pushed window: the first frame since its input was changed */

    /* Of a stage in the long form. */
    struct sono_call *call; /* that is under way */
    sono_label last;        /* of the last frame that it took */
    uint64_t next_key;      /* after that of the last frame that it sent */
    uint64_t n_uncounted;   /* frames that it has taken and not yet accounted for */

    bool awaits_preview; /* It was asked for a frame before its preview was planned. */

    /* On the branch of a preview. */
    bool has_buffers;
    sono_error wake_error;
} sono_node_run;

/* The playback state of a source that can pause. The graph's lock guards it. */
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

/* What only a source has. */
typedef struct {
    sono_playback playback;
    atomic_uint_least64_t n_serials;
    sono_position last_position;
    uint64_t last_sequence;
    sono_stamp last_repeat;
    uint64_t repeat_origin;

    /* The scanner's clock, if some window below the source follows it. */
    bool follows_clock;
    sono_cadence cadence;
    double contradicted_hz; /* the stated frame rate, if a file's timestamps show another */
    size_t first_origin;    /* a file's frames before the first whole window, for its pauses */
} sono_source_run;

#endif
