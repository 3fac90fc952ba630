/* Files for other programs: NIfTI, MAT, NumPy, CSV and movies. Such a file is valid only when it is
 * complete, so it stays a hidden draft until the run ends, and then takes its name in one step.
 * Errors name the key "path" and the file. */
#ifndef SONO_FORMATS_WRITERS_EXPORT_H
#define SONO_FORMATS_WRITERS_EXPORT_H

#include "formats/recorder/output_lock.h"
#include "model/frames.h"

/* All that it points to outlives the export. */
typedef struct {
    const struct sono_export_format *file_format;
    const void *options; /* of the file format, if it has any */
    const char *path;
    const sono_format *format;
    const char *config;   /* the graph's JSON text */
    size_t n_frames;      /* the most that will come, or 0 if unknown */
    size_t window_frames; /* of the source's frames that each one is made from, or 0 if unknown */
    double began_unix_s;  /* A frame that arrived later has only the time of its processing. */
    bool overwrite;
    void (*warn)(void *context, const char *message);
    void *context;
} sono_export_request;

/* The start of a row of the log. Each field's values follow, in the format's order. */
enum {
    SONO_LOG_SEQUENCE,
    SONO_LOG_TIMESTAMP,
    SONO_LOG_CLOCK,
    SONO_LOG_N_ROWS,
    SONO_LOG_N_OVERFLOWED,
    SONO_LOG_FIELDS
};

typedef struct {
    sono_export_request request;
    sono_output_lock lock;
    size_t n_frames;
    size_t end;   /* of what has been written to the draft */
    bool is_lost; /* The draft can no longer be completed. */
    double *log;  /* [frame][log_width], if the file format keeps one */
    size_t log_width;
    void *state; /* the file format's, which starts zeroed */
} sono_export;

/* Only `append` is required. */
typedef struct sono_export_format {
    const char *name;
    const char *extensions[3]; /* ends with NULL */
    size_t state_bytes;
    bool keeps_log;

    /* Gives the path of a second file that is written beside the first. */
    void (*name_sidecar)(char out[PATH_MAX], const char *path);

    /* Refuses frames that the file cannot hold, and touches nothing. */
    sono_status (*check)(const sono_export_request *request, sono_error *err);

    sono_status (*begin)(sono_export *e, sono_error *err);

    /* Takes one frame. If it fails with SONO_ERR_INPUT, the earlier frames are unharmed. */
    sono_status (*append)(sono_export *e, const sono_frames *frame, sono_error *err);

    /* Follows a live change of the frames' description. Without it, such a change is refused. */
    sono_status (*restate)(sono_export *e, const sono_format *format, sono_error *err);

    sono_status (*end)(sono_export *e, sono_error *err);
    sono_status (*after_publishing)(sono_export *e, sono_error *err);
    void (*release)(sono_export *e);
} sono_export_format;

extern const sono_export_format sono_export_nifti, sono_export_mat, sono_export_npy,
    sono_export_csv;

/* Extensions are compared without regard to case. */
bool sono_path_has_extension(const char *path, const char *extension);
bool sono_export_format_takes(const sono_export_format *file_format, const char *path);

/* The one of those four that the path's extension names, or NULL. */
const sono_export_format *sono_export_format_of(const char *path);

/* Finds what would make sono_export_create fail, and touches nothing. */
sono_status sono_export_check(const sono_export_request *request, sono_error *err);

/* Locks the path against other processes. Destroy *out after a failure too. */
sono_status sono_export_create(sono_export **out, const sono_export_request *request,
                               sono_error *err);

/* Takes frames on the host. e->n_frames counts those that it took, after a failure too. */
sono_status sono_export_append(sono_export *e, const sono_frames *frames, sono_error *err);

/* Frames have this format from now on. It lasts until the next call. */
sono_status sono_export_restate(sono_export *e, const sono_format *format, sono_error *err);

/* Completes the file, which needs a frame, puts it on the disk and gives it its name. */
sono_status sono_export_finish(sono_export *e, sono_error *err);

/* Without a finish, the disk is left as it was. */
void sono_export_destroy(sono_export **e);

/* ---- For file formats ---- */

/* Passes on 0, or fails with the words for an errno value. */
sono_status sono_export_check_disk(const sono_export *e, int errnum, sono_error *err);

/* Writes at *end, and moves that on. */
sono_status sono_export_write_to(const sono_export *e, int fd, size_t *end, const void *bytes,
                                 size_t n, sono_error *err);

/* Adds to the draft. */
static inline sono_status sono_export_write(sono_export *e, const void *bytes, size_t n,
                                            sono_error *err)
{
    return sono_export_write_to(e, e->lock.fd, &e->end, bytes, n, err);
}

static inline const double *sono_export_logged(const sono_export *e, size_t frame)
{
    return e->log + frame * e->log_width;
}

#endif
