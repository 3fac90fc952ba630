/* What the frames of a stream are: settled once, before data flows. */
#ifndef SONO_MODEL_FORMAT_H
#define SONO_MODEL_FORMAT_H

#include "base/dtype.h"
#include "model/acquisition.h"

typedef enum {
    SONO_CHANNELS,        /* [transmit][channel][sample] */
    SONO_TRANSMIT_IMAGES, /* [transmit], and then as an image */
    SONO_IMAGE,           /* [z][x], [z][y][x], [r][angle] or [point] */
} sono_kind;

typedef enum {
    SONO_SIGNAL,    /* signed RF, or complex IQ */
    SONO_MAGNITUDE, /* an envelope */
    SONO_DECIBELS,  /* -range_db to 0; each frame comes with the level that 0 dB stands for */
} sono_quantity;

typedef struct {
    sono_kind kind;
    sono_quantity quantity;
    sono_dtype dtype;
    size_t n_transmits;                  /* 1 for SONO_IMAGE */
    size_t n_channels, n_samples;        /* SONO_CHANNELS */
    const sono_acquisition *acquisition; /* SONO_CHANNELS */
    sono_grid grid;                      /* the image kinds */
    double range_db;                     /* SONO_DECIBELS */

    /* Of the IQ that a complex image was made from; mixer_hz is 0 if there was none. */
    double mixer_hz, sound_speed_m_per_s;
} sono_format;

/* Where a timestamp comes from. */
typedef enum {
    SONO_CLOCK_ARRIVAL,    /* Unix time at which the frame reached us */
    SONO_CLOCK_SCANNER,    /* the producer's or the file's own */
    SONO_CLOCK_FRAME_RATE, /* sequence / frame_rate_hz */
} sono_clock;

extern const char *const sono_clock_names[]; /* NULL-terminated */

typedef struct {
    uint64_t sequence;
    double timestamp_s;
    sono_clock clock;
} sono_stamp;

enum { SONO_MAX_RANK = 4 };

/* A frame as NumPy would hold it: complex integers have a last axis "iq". */
typedef struct {
    size_t rank;
    size_t shape[SONO_MAX_RANK];
    const char *axes[SONO_MAX_RANK];
} sono_layout;

sono_layout sono_format_layout(const sono_format *f);

/* A packed frame as a program sees it, with no data yet. */
sono_array sono_format_array(const sono_format *f);

static inline size_t sono_format_transmit_size(const sono_format *f)
{
    return f->kind == SONO_CHANNELS ? f->n_channels * f->n_samples : sono_grid_size(&f->grid);
}

/* Values in a frame; a complex one counts once. */
static inline size_t sono_format_size(const sono_format *f)
{
    return f->n_transmits * sono_format_transmit_size(f);
}

static inline size_t sono_format_bytes(const sono_format *f)
{
    return sono_format_size(f) * sono_dtype_bytes(f->dtype);
}

/* For people: "int16 [transmit 96, channel 96, sample 4096]". Returns text. */
char *sono_format_text(char *text, size_t size, const sono_format *f);

/* {"dtype", "shape", "axes", "quantity", "acquisition" or "grid", "range_db" for decibels}, as in
 * a tap's header and a saved file. The caller deletes it; NULL if memory ran out. */
struct cJSON *sono_format_describe(const sono_format *f);

/* The same, with "n_points" in place of a grid that is a list. */
struct cJSON *sono_format_describe_briefly(const sono_format *f);

/* The inverse of both, less the acquisition, which is left NULL for sono_acquisition_create, and
 * less points that are not listed. The caller destroys out->grid, after a failure too. */
sono_status sono_format_parse(sono_format *out, const struct cJSON *description, sono_error *err);

/* Channel data of this shape, if it is within the limits. The acquisition is left NULL. */
sono_status sono_format_of_channels(sono_format *out, sono_dtype dtype, size_t n_transmits,
                                    size_t n_channels, size_t n_samples, sono_error *err);

/* Reads json for channel data of this format, and attaches it. The caller destroys *out. */
sono_status sono_format_attach(sono_acquisition **out, sono_format *format,
                               const struct cJSON *json, sono_error *err);

/* Reads a config's `grid`. A list of points takes memory, which copies of the grid share: destroy
 * this one, after a failure too. */
sono_status sono_grid_parse(sono_grid *out, const struct cJSON *json, sono_error *err);
void sono_grid_destroy(sono_grid *grid);

/* The inverse; NULL if memory ran out. */
struct cJSON *sono_grid_describe(const sono_grid *grid);

#endif
