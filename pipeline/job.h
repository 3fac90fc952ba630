/* A job is one run of a graph, made in shards by several processes or in several attempts. Each
 * shard is a graph of its own, over some consecutive frames of the source. */
#ifndef SONO_PIPELINE_JOB_H
#define SONO_PIPELINE_JOB_H

#include "pipeline/stage.h"

#define SONO_NO_FRAME UINT64_MAX

enum { SONO_SHARD_STAGES = 256 };

typedef struct sono_shard {
    size_t rank;

    /* Positions in the source. The frames before `own` are a lead-in: another shard's, and sent
     * again for the windows that end in this one. */
    size_t first, own, end;
    size_t n_skipped_before; /* frames of the lead-in that the source skips */

    /* Sequence numbers: of the stream's first frame, and just after the frames before `own` and
     * before `end`. */
    uint64_t stream_sequence, own_sequence, end_sequence;

    /* The origins, as in a sono_position, of the frame at `first`, and of those just before `own`
     * and `end`. */
    uint64_t first_origin, own_origin, end_origin;

    /* As own_sequence and own_origin, for the first frame at which a window may end. That is before
     * `own` if a stage below the windows has a lead-in. */
    uint64_t windows_sequence, windows_origin;

    uint64_t keep_from[SONO_SHARD_STAGES]; /* see sono_stage_keep_from */
    uint32_t generations[SONO_SHARD_STAGES];
} sono_shard;

/* What a source or a sink adds, to take part in a job. All but `sample` are called on a graph that
 * is planned for the whole stream and never starts. */
typedef struct sono_job_class {
    /* A source whose frames are not simply numbered from 0 gives the sequence numbers of up to *n
     * from this position on, all of one format, and a number that stands for that format. */
    sono_status (*number)(void *state, size_t position, sono_stamp *stamps, size_t *n,
                          size_t *format, sono_error *err);

    /* A source that reads its frames prints " POSITION:CHECKSUM" for a few of them. */
    sono_status (*sample)(sono_stage *stage, void *state, char *text, size_t size, sono_error *err);

    /* Such a source also reads one frame, and gives the checksum that its stamp would have. */
    sono_status (*read_checksum)(uint64_t *out, sono_stage *stage, void *state, size_t position,
                                 uint64_t sequence, sono_error *err);

    /* Such a source also says whether it would skip a frame instead of sending it. */
    sono_status (*skips)(bool *out, sono_stage *stage, void *state, size_t position,
                         sono_error *err);

    /* A sink locks its output and, if the job `resumes`, finds what that holds, which must all be
     * before end_sequence. It changes nothing. */
    sono_status (*open)(sono_stage *stage, void *state, bool resumes, uint64_t end_sequence,
                        sono_error *err);

    /* Optional: a number for the shards' sinks, which keeps their files' names apart from those of
     * earlier jobs. */
    size_t (*generation)(const void *state);

    /* Whether the output holds a frame. */
    sono_status (*holds)(bool *out, sono_stage *stage, void *state, uint64_t sequence,
                         sono_error *err);

    /* The checksum that was stored with the frame that `holds` has just found, and in which file.
     * The path lasts until the next call, and is NULL if the frame was skipped. */
    sono_status (*stored_checksum)(uint64_t *out, const char **path, sono_stage *stage, void *state,
                                   uint64_t sequence, sono_error *err);

    /* Optional: makes one output of the shards'. It follows a second `open`, and all is held. */
    sono_status (*close)(sono_stage *stage, void *state, sono_error *err);
} sono_job_class;

/* ---- For stages ---- */

bool sono_stage_is_in_shard(const sono_stage *stage);

/* The sequence number of the first frame that a sink is to store, or SONO_NO_FRAME. Those before
 * it are another shard's. It is 0 in a run that is no shard. */
uint64_t sono_stage_keep_from(const sono_stage *stage);

/* In a shard: what the job's own sink gave as its `generation`. */
size_t sono_stage_generation(const sono_stage *stage);

/* Once frames flow: whether a source is to give its stamps their checksums. */
bool sono_stage_needs_checksums(const sono_stage *source);

/* Whether a source stands in for a filter, and so is to keep the checksums that its file has. */
bool sono_stage_stands_in(const sono_stage *source);

/* In configure: the stage cannot be part of a job. The text is "key: cause", and is not copied. */
void sono_stage_need_whole_stream(sono_stage *stage, const char *reason);

/* There too: the sink keeps only the stream's last frame. */
void sono_stage_keep_last_only(sono_stage *stage);

/* Until frames flow: text for a sink to store, which tells the input and the stages above it from
 * others. It lasts as long as the stage, and is NULL if the run could not be resumed. */
sono_status sono_stage_origin(const char **out, sono_stage *sink, sono_error *err);

#define SONO_START_AFRESH "to start afresh, give --overwrite in place of --resume"

/* Refuses a file that was stored with another origin, or with none. */
sono_status sono_stage_check_origin(sono_stage *sink, const char *stored, const char *path,
                                    sono_error *err);

#endif
