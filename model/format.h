/* What the frames of a stream are: settled once, before data flows. */
#ifndef SONO_MODEL_FORMAT_H
#define SONO_MODEL_FORMAT_H

#include "base/dtype.h"
#include "model/acquisition.h"

typedef enum {
    SONO_CHANNELS,        /* [transmit][channel][sample] */
    SONO_TRANSMIT_IMAGES, /* [transmit], and then as an image */
    SONO_IMAGE,           /* [z][x], [z][y][x], [r][angle] or [point] */

    /* [ensemble], and then as an image: complex images of consecutive frames, oldest first and
     * 1 / frame_rate_hz apart. Together they are one frame, with the stamp of the last. */
    SONO_ENSEMBLE,

    /* [plane 2], and then as an image, in float32. Plane 0 is B-mode, from -range_db to 0. Plane 1
     * is the flow that the quantity names, and NaN where none is shown. It has no levels. */
    SONO_OVERLAY,
} sono_kind;

typedef enum {
    SONO_SIGNAL,    /* signed RF, or complex IQ */
    SONO_MAGNITUDE, /* an envelope */
    SONO_DECIBELS,  /* -range_db to 0; each frame comes with the level that 0 dB stands for */
    SONO_POWER,     /* a mean of squared magnitudes, whose decibels are 10 log10 */
    SONO_VELOCITY,  /* m/s, positive towards the probe, within +-nyquist_m_per_s */

    /* Of SONO_OVERLAY, which has no other. */
    SONO_POWER_OVERLAY,    /* flow is a power, from -flow_range_db to 0 */
    SONO_VELOCITY_OVERLAY, /* flow is as SONO_VELOCITY */
} sono_quantity;

/* What the stages so far say of whether the echoes lie at center_frequency_hz. */
typedef enum { SONO_CENTER_AS_STATED, SONO_CENTER_REMOVED, SONO_CENTER_CHOSEN } sono_center;

typedef struct {
    sono_kind kind;
    sono_quantity quantity;
    sono_dtype dtype;
    size_t n_transmits;                  /* or an ensemble's frames, or planes; 1 for SONO_IMAGE */
    size_t n_channels, n_samples;        /* SONO_CHANNELS */
    const sono_acquisition *acquisition; /* SONO_CHANNELS */
    sono_grid grid;                      /* the image kinds */
    double range_db;                     /* SONO_DECIBELS and SONO_OVERLAY */
    bool of_power;                       /* SONO_DECIBELS: they are 10 log10, and levels powers */
    double flow_range_db;   /* SONO_POWER_OVERLAY; of a velocity, the power's at which it was cut */
    double nyquist_m_per_s; /* SONO_VELOCITY and SONO_VELOCITY_OVERLAY */

    /* Of the IQ that a complex image was made from; mixer_hz is 0 if there was none. */
    double mixer_hz, sound_speed_m_per_s;

    /* The same, and 0 if nobody stated it. The rate is that of sequence numbers. */
    double center_frequency_hz, frame_rate_hz;
    bool one_way; /* nothing was sent, so a moving source changes one leg of the flight, not two */
    sono_center center;

    /* Consecutive frames take this many optical wavelengths in turn; 0 if there is only one. */
    size_t n_wavelengths;

    bool is_quadrature; /* channel data that hilbert has turned by a quarter of a period */

    /* Of an image that was formed through layers, or NULL. They belong to the stage that formed it.
     */
    const struct sono_layers *layers;
} sono_format;

/* Alone or over B-mode. */
static inline bool sono_format_has_velocity(const sono_format *f)
{
    return f->quantity == SONO_VELOCITY || f->quantity == SONO_VELOCITY_OVERLAY;
}

/* A signed real image of photoacoustic data. It has no carrier, so its magnitude is its envelope.
 */
static inline bool sono_format_is_pressure(const sono_format *f)
{
    return f->kind != SONO_CHANNELS && f->quantity == SONO_SIGNAL && f->dtype == SONO_F32 &&
           f->one_way;
}

/* As it is or in decibels. */
static inline bool sono_format_is_power(const sono_format *f)
{
    return f->quantity == SONO_POWER || (f->quantity == SONO_DECIBELS && f->of_power);
}

/* The speed at which the phase of a complex image turns by pi from frame to frame. It fails,
 * naming the key, if one that it follows from was not stated. */
sono_status sono_format_nyquist(double *m_per_s, const sono_format *f, sono_error *err);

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

    /* In a run that can be resumed, the sum of the checksums of the source's frames that this one
     * was made from. */
    uint64_t checksum;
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

/* Whether those words are the same for both: dtype, unit, axes and shape. Gives them, for errors.
 */
enum { SONO_FORMAT_TEXT = 128 };
bool sono_format_is_like(char texts[2][SONO_FORMAT_TEXT], const sono_format *a,
                         const sono_format *b);

/* {"dtype", "shape", "axes", "quantity", "acquisition" or "grid", and the fields above that the
 * quantity uses}, as in a tap's header and a saved file. The caller deletes it; NULL if memory ran
 * out. */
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

/* Whether a config's `grid`, which may be NULL, leaves x_m or z_m for the stage to choose. */
bool sono_grid_is_partial(const struct cJSON *json);

/* Reads such a grid. The axes that it leaves out are those of `rest`. */
sono_status sono_grid_parse_over(sono_grid *out, const struct cJSON *json, const sono_grid *rest,
                                 sono_error *err);

/* The inverse of sono_grid_parse; NULL if memory ran out. */
struct cJSON *sono_grid_describe(const sono_grid *grid);

#endif
