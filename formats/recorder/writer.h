/* Frames to an HDF5 file that is valid at every moment: after kill -9, a power cut or a full disk,
 * every committed frame opens with no repair, and a reader never sees part of a frame. Frames are
 * committed in the background, as they reach the disk. */
#ifndef SONO_FORMATS_RECORDER_WRITER_H
#define SONO_FORMATS_RECORDER_WRITER_H

#include "base/threads.h"
#include "model/frames.h"

typedef enum {
    SONO_FILE_SAVED, /* our own layout, for any frames */
    SONO_FILE_UFF,   /* channel data and its acquisition, or images and their scan */
} sono_file_layout;

/* Its path, config and origin outlive the writer; the format is copied. */
typedef struct {
    const char *path;
    sono_file_layout layout;
    const sono_format *format;
    const char *config;    /* the graph's JSON text */
    size_t n_frames;       /* the most that will come, or 0 if unknown */
    size_t max_file_bytes; /* roll over to a new part beyond this; 0 = no limit */
    bool overwrite;
    bool may_change;      /* sono_writer_restate may be called with another format */
    bool is_only_checked; /* whatever is at the path now will be dealt with later */
    bool is_for_job;      /* the job answers for the other files that are named as parts */
    const char *origin;   /* stored, with the frames' checksums, for resuming; may be NULL */

    /* The file whose permissions every part gets; if NULL, the one at the path. */
    const char *permissions_path;

    /* All are optional. `count` is called from any thread, with the number of frames that have been
     * committed since its last call: a negative one if a file has been destroyed. So is `fail`,
     * with a failure in the background, which the writer's next call also gives. */
    void (*count)(void *context, int64_t n_frames);
    void (*fail)(void *context, sono_error *err);
    void (*warn)(void *context, const char *message);
    void *context;
} sono_write_request;

typedef struct sono_writer sono_writer;

/* Finds what would make sono_writer_create fail, and touches nothing. */
sono_status sono_writer_check(const sono_write_request *request, sono_error *err);

/* Locks the path against other processes. A file that is to be overwritten stays as it is until
 * the first frame is committed, and only then are its parts removed. */
sono_status sono_writer_create(sono_writer **out, const sono_write_request *request,
                               sono_error *err);

/* Writes frames, which are on the host. *n_written is set on failure too, and by
 * then all that can be committed has been. */
sono_status sono_writer_append(sono_writer *writer, size_t *n_written, const sono_frames *frames,
                               sono_threads *threads, sono_error *err);

/* Adds a row to /changes. It is written at once if the file has frames and room for it, and
 * otherwise with the next frame or by the finish. Both texts are copied. */
sono_status sono_writer_note_change(sono_writer *writer, uint64_t sequence, const char *key,
                                    const char *value_json, sono_error *err);

/* Frames appended from now on have this format and come from this config; both are copied. Another
 * dtype, shape, quantity or list of points is refused. A UFF file has one geometry, so another
 * format begins its next part. */
sono_status sono_writer_restate(sono_writer *writer, const sono_format *format, const char *config,
                                sono_error *err);

/* Whether a finish would leave an earlier output in place, because no frame has come. */
bool sono_writer_keeps_earlier(const sono_writer *writer);

/* Ends a run that went well: commits everything, and fails unless every part is still in its place.
 * A run with no frames leaves an empty file, unless that would replace something. */
sono_status sono_writer_finish(sono_writer *writer, sono_error *err);

/* Without a finish, written frames are still committed, and a writer with none leaves the disk as
 * it was. */
void sono_writer_destroy(sono_writer **writer);

/* Since a failure or the finish: how many of the written frames are in no file. */
size_t sono_writer_count_lost(const sono_writer *writer);

/* The free bytes of the file's disk; any thread may ask. */
size_t sono_writer_free_bytes(const sono_writer *writer);

#endif
