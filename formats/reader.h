/* Frames from a file, whatever its format. The format is recognised by content. */
#ifndef SONO_FORMATS_READER_H
#define SONO_FORMATS_READER_H

#include "base/threads.h"
#include "formats/pattern.h"
#include "formats/readers/verasonics/verasonics_buffer.h"
#include "model/pose_field.h"

typedef enum {
    SONO_READ_FRAMES,
    SONO_READ_SUMMARY, /* for people: of several buffers, the first will do */
    SONO_READ_AS_SENT, /* a Verasonics buffer stays as the scanner holds it, as one transmit */
    SONO_READ_LAYOUT,  /* only the contents of a Verasonics workspace, for live int16 frames */
} sono_read_purpose;

/* What the user said of the file, under replay's keys. All but path may be NULL or 0. */
typedef struct {
    const char *path;
    const char *variable;      /* an array in a MAT or HDF5 file: "RF", "scan.data", "/a/b" */
    const char *dtype;         /* NumPy's name; raw files need it */
    const struct cJSON *shape; /* of one frame; raw files need it */
    const struct cJSON *axes;  /* names, slowest first */
    const struct cJSON *grid;  /* the array holds images: see model/json/image_axes.h */
    const char *quantity;
    size_t header_bytes;
    bool big_endian;
    bool keeps_layout; /* the array is not samples, so the rows of a CSV file stay rows */
    bool allow_wedge, undo_gain;
    const struct cJSON *buffer;                     /* the index of a Verasonics receive buffer */
    const struct cJSON *subsequence, *subsequences; /* formats/subsequences.h */
    const struct cJSON *wavelength;                 /* the index of the only one to read */
    bool allow_gaps;                                /* a recording of ours may lack parts */
    bool one_part;        /* such a file is read alone, with the checksums in its stamps */
    bool keeps_checksums; /* those of all its parts */
    sono_read_purpose purpose;
    const struct cJSON *acquisition; /* stands in for a number that is missing or wrong */
} sono_read_request;

typedef struct {
    const char *format_name; /* "raw", "BRAIN (MAT v5)", ... */
    sono_format format;      /* its acquisition is NULL */
    size_t n_frames;
    struct cJSON *acquisition; /* as much as the file says, in a config's words; may be empty */
    struct cJSON *notes;       /* lines for `info`, such as the terms of t0_s; may be empty */
    bool has_stamps;           /* the file keeps sequence numbers and timestamps */
    sono_pose *poses;          /* [frame], if the file states them apart from its stamps */
    size_t n_per_wavelength;   /* frames in a row with the same light; 0 if that is not known */
    size_t held_bytes;         /* memory that the reader keeps while it is open */
    char warning[512];         /* for the user to see on every run; usually empty */
    const sono_receive_buffer *receive_buffer; /* what the frames are decoded from, or NULL */

    /* What each of the scanner's frames holds, [{first, n_transmits, n_repeats}]; or NULL. */
    struct cJSON *subsequences;

    /* For a summary, why frames could not be read with these keys; usually empty. */
    char problem[768];

    /* The files that hold the frames, if they are a recording of ours. */
    char **part_paths;
    size_t n_parts;

    /* The files of a series, or NULL. Its frames have sequence numbers even with no stamps. */
    const sono_matches *series;

    /* Keys of the acquisition that the reader worked out or took by default, beside t0_s. */
    const char *derived[8];
    size_t n_derived;

    /* For a summary of a file of no known layout, [{name, dtype, shape}]; otherwise NULL. */
    struct cJSON *arrays;

    /* For a summary of a file of ours, its live changes, [{sequence, key, value}]; otherwise NULL.
     */
    struct cJSON *changes;
} sono_contents;

typedef struct sono_reader sono_reader;

/* The path may be a pattern (formats/pattern.h); what else the request points to must then outlive
 * the reader. Errors name the key and the file. */
sono_status sono_reader_create(sono_reader **out, const sono_read_request *request,
                               sono_error *err);
void sono_reader_destroy(sono_reader **reader);

const sono_contents *sono_reader_contents(const sono_reader *reader);

/* A span is a run of frames of equal format; a live change of the format starts the next. Gives the
 * number of the one that holds a frame, and how many frames from that one on are in it. Span 0 is
 * what the contents describe, and is all there is in a file without such changes. */
size_t sono_reader_span(const sono_reader *reader, size_t frame, size_t *n_frames);

/* The format's acquisition is NULL, and its grid lasts as long as the reader. For channel data
 * *acquisition is the whole of it, as in the contents, for the caller to delete; otherwise NULL. */
sono_status sono_reader_span_format(sono_format *out, struct cJSON **acquisition,
                                    const sono_reader *reader, size_t span, sono_error *err);

/* Reads frames into data, in the format's own layout. Fills stamps[n_frames] if the file has them
 * and levels[n_frames] if it holds decibels; data may be NULL for a series or a file with stamps.
 * One thread at a time for each reader. */
sono_status sono_reader_read(sono_reader *reader, void *data, sono_stamp *stamps, float *levels,
                             size_t first_frame, size_t n_frames, sono_threads *threads,
                             sono_error *err);

#endif
