/* What the frames of a stream are: settled once, before data flows. */
#ifndef SONO_MODEL_FORMAT_H
#define SONO_MODEL_FORMAT_H

#include <string.h>

#include "base/dtype.h"
#include "model/acquisition.h"
#include "model/field.h"

/* A quantity is any name. These are the ones that the built-in stages give. */
#define SONO_SIGNAL "signal"       /* signed RF, or complex IQ */
#define SONO_MAGNITUDE "magnitude" /* an envelope */
#define SONO_DECIBELS "decibels"   /* -range_db to 0, with the field `level` */
#define SONO_POWER "power"         /* a mean of squared magnitudes, whose decibels are 10 log10 */
#define SONO_VELOCITY "velocity"   /* m/s, positive towards the probe, within +-nyquist_m_per_s */

/* An overlay is [plane 2] images in float32. Plane 0 is B-mode, from -range_db to 0. Plane 1 is
 * flow, and NaN where none is shown: a power from -flow_range_db to 0, or a velocity. */
#define SONO_POWER_OVERLAY "power_overlay"
#define SONO_VELOCITY_OVERLAY "velocity_overlay"

/* An axis may have any name. These are the ones that the built-in stages put in front. */
#define SONO_TRANSMIT "transmit"
#define SONO_PLANE "plane"
#define SONO_VIEW "view" /* of the total focusing method; its coordinates are the views' names */

/* Complex images of consecutive frames, oldest first and 1 / frame_rate_hz apart. Together they are
 * one frame, with the stamp of the last. */
#define SONO_ENSEMBLE "ensemble"

enum { SONO_MAX_RANK = 5 };

typedef struct {
    char name[SONO_NAME_BYTES];
    size_t length;

    /* Coordinates are optional: evenly spaced with both ends included, or else a JSON list of
     * numbers or of texts, which copies of the format share. */
    bool is_even;
    double first, last;
    const struct cJSON *values;
    char unit[SONO_UNIT_BYTES];
} sono_frame_axis;

/* What the stages so far say of whether the echoes lie at center_frequency_hz. */
typedef enum { SONO_CENTER_AS_STATED, SONO_CENTER_REMOVED, SONO_CENTER_CHOSEN } sono_center;

/* A frame is an array with named axes, or a table. The array has the format's own `axes` first.
 * Channel data goes on with [channel][sample], and an image with the axes of its grid: [z][x],
 * [z][y][x], [r][angle] or [point]. A format is a plain value, and may be copied. */
typedef struct {
    sono_dtype dtype;               /* float64 for a table, which is a whole number of those */
    char quantity[SONO_NAME_BYTES]; /* set by sono_format_set_quantity; empty means a signal */
    char unit[SONO_UNIT_BYTES];     /* empty if there is none, or the quantity implies it */

    /* Set by sono_format_stack and sono_format_add_axis, which keep n_transmits in step. */
    size_t n_axes;
    sono_frame_axis axes[SONO_MAX_RANK];
    size_t n_transmits; /* blocks of traces, or images, in a frame; 1 if it has neither */

    /* The attachments. A frame has channel data, a grid, or neither. */
    size_t n_channels, n_samples;
    const sono_acquisition *acquisition; /* of channel data; NULL if only the samples are read */
    sono_grid grid;

    /* A table has columns, and no axes or attachments: see model/table.h. */
    size_t n_columns, row_bytes, capacity;
    sono_field_spec columns[SONO_MAX_COLUMNS];

    /* A table of what was found in images says how many consecutive frames it covers, up to that of
     * its stamp, and the box that their pixels lie in. The count is 0 for any other frame. */
    size_t n_source_frames;
    sono_box region_m;

    size_t n_fields;
    sono_field_spec fields[SONO_MAX_FIELDS];

    double range_db;        /* SONO_DECIBELS and overlays */
    bool of_power;          /* SONO_DECIBELS: they are 10 log10, and levels powers */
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

    /* Of an image of a part, or NULL: a JSON list of lines, each a list of points [x, z]. Copies of
     * the format share it. */
    const struct cJSON *outline;

    /* The grid is in fixed coordinates, so the field `pose` has been applied already. */
    bool is_fixed;

    /* The pose of each of a file's frames, if it states them beforehand. They belong to the source,
     * and are for a stage's configure to choose a grid by. */
    const struct sono_pose *poses;
    size_t n_poses;
} sono_format;

/* ---- Questions ---- */

static inline const char *sono_format_quantity(const sono_format *f)
{
    return *f->quantity ? f->quantity : SONO_SIGNAL;
}

static inline bool sono_format_holds(const sono_format *f, const char *quantity)
{
    return strcmp(sono_format_quantity(f), quantity) == 0;
}

/* [transmit][channel][sample] */
static inline bool sono_format_is_channels(const sono_format *f) { return f->n_samples > 0; }
static inline bool sono_format_has_grid(const sono_format *f) { return f->grid.x.count > 0; }
static inline bool sono_format_is_table(const sono_format *f) { return f->n_columns > 0; }

/* One image, with no axis in front of its grid's. */
static inline bool sono_format_is_image(const sono_format *f)
{
    return sono_format_has_grid(f) && !f->n_axes;
}

/* Images along one axis of this name. */
static inline bool sono_format_is_stack(const sono_format *f, const char *axis)
{
    return sono_format_has_grid(f) && f->n_axes == 1 && strcmp(f->axes[0].name, axis) == 0;
}

/* Traces or an image for each transmit, so that a frame can travel in groups of transmits. */
static inline bool sono_format_has_transmits(const sono_format *f)
{
    return sono_format_is_channels(f) || sono_format_is_stack(f, SONO_TRANSMIT);
}

static inline bool sono_format_is_overlay(const sono_format *f)
{
    return sono_format_holds(f, SONO_POWER_OVERLAY) || sono_format_holds(f, SONO_VELOCITY_OVERLAY);
}

/* Alone or over B-mode. */
static inline bool sono_format_has_velocity(const sono_format *f)
{
    return sono_format_holds(f, SONO_VELOCITY) || sono_format_holds(f, SONO_VELOCITY_OVERLAY);
}

/* A signed real image of photoacoustic data. It has no carrier, so its magnitude is its envelope.
 */
static inline bool sono_format_is_pressure(const sono_format *f)
{
    return sono_format_has_grid(f) && sono_format_holds(f, SONO_SIGNAL) && f->dtype == SONO_F32 &&
           f->one_way;
}

/* As it is or in decibels. */
static inline bool sono_format_is_power(const sono_format *f)
{
    return sono_format_holds(f, SONO_POWER) || (sono_format_holds(f, SONO_DECIBELS) && f->of_power);
}

/* The speed at which the phase of a complex image turns by pi from frame to frame. It fails,
 * naming the key, if one that it follows from was not stated. */
sono_status sono_format_nyquist(double *m_per_s, const sono_format *f, sono_error *err);

/* Channel data, and images of a built-in quantity. In any other frame NaN may stand for a missing
 * value. */
bool sono_format_must_be_finite(const sono_format *f);

/* NULL if the format has none of that name. */
const sono_field_spec *sono_format_field(const sono_format *f, const char *name);
const sono_field_spec *sono_format_column(const sono_format *f, const char *name);

/* ---- Changes, as a stage makes them to its output ---- */

/* Takes a valid name. It clears the unit, and adds or removes the field `level`. */
void sono_format_set_quantity(sono_format *f, const char *quantity);

/* The frame's own axes become this one, with no coordinates; with NULL, none. */
void sono_format_stack(sono_format *f, const char *axis, size_t length);

/* Makes it one float32 signal value with no axis, attachment or column. It keeps the frame rate and
 * the fields in the stamp. Axes or columns are added next. */
void sono_format_clear(sono_format *f);

/* Adds an axis after the frame's own, and so before those of a grid. */
sono_status sono_format_add_axis(sono_format *f, const sono_frame_axis *axis, sono_error *err);

/* Refuses a format whose n_transmits is out of step with its axes. The engine checks every output,
 * since such a frame's description would not fit its memory. */
sono_status sono_format_check_axes(const sono_format *f, sono_error *err);

/* Declares a field. One that is declared already must have the same type and shape. */
sono_status sono_format_add_field(sono_format *f, const sono_field_spec *field, sono_error *err);

/* Gives `out` the fields in the stamps of `in`, at the same offsets, and after them its own. The
 * engine does this after a stage's configure, so look a field's offset up later than that. */
sono_status sono_format_inherit_fields(sono_format *out, const sono_format *in, sono_error *err);

/* ---- Shape and size ---- */

/* A frame as NumPy would hold it: complex integers have a last axis "iq", and a table is
 * [row capacity]. The names last as long as the format. */
typedef struct {
    size_t rank;
    size_t shape[SONO_MAX_RANK];
    const char *axes[SONO_MAX_RANK];
} sono_layout;

sono_layout sono_format_layout(const sono_format *f);

/* A packed frame as a program sees it, with no data yet. A table is given as the float64 words
 * of its memory. */
sono_array sono_format_array(const sono_format *f);

/* Values for each of n_transmits. */
static inline size_t sono_format_transmit_size(const sono_format *f)
{
    if (sono_format_is_channels(f))
        return f->n_channels * f->n_samples;
    if (sono_format_has_grid(f))
        return sono_grid_size(&f->grid);
    if (sono_format_is_table(f))
        return (f->capacity * f->row_bytes + 7) / 8 + 2; /* the rows, and a sono_table_count */
    size_t size = 1;
    for (size_t i = 0; i < f->n_axes; i++)
        size *= f->axes[i].length;
    return size;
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

/* What such frames are, for people: "channel data", "an image", "a table" and so on. */
const char *sono_format_noun(const sono_format *f);

/* For people: "int16 [transmit 96, channel 96, sample 4096]". Returns text. */
char *sono_format_text(char *text, size_t size, const sono_format *f);

/* Whether both have the same dtype, unit, axes, shape, columns and fields. Gives words for each,
 * for errors. */
enum { SONO_FORMAT_TEXT = 256 };
bool sono_format_is_like(char texts[2][SONO_FORMAT_TEXT], const sono_format *a,
                         const sono_format *b);

/* ---- As JSON: see docs/reference/frames.md ---- */

/* {"dtype", "shape", "axes", "quantity", "acquisition" or "grid", and the members above that the
 * quantity uses}, as in a tap's header and a saved file. The caller deletes it; NULL if memory ran
 * out. */
struct cJSON *sono_format_describe(const sono_format *f);

/* The same, with "n_points" in place of a grid that is a list. */
struct cJSON *sono_format_describe_briefly(const sono_format *f);

/* The inverse of both, less the acquisition, which is left NULL for sono_acquisition_create, and
 * less points that are not listed. Free *out, after a failure too. */
sono_status sono_format_parse(sono_format *out, const struct cJSON *description, sono_error *err);

/* Refuses a format that lacks what stages and pictures rely on for a built-in quantity or axis. */
sono_status sono_format_check_quantity(const sono_format *f, sono_error *err);

/* Declares the fields of a description's list "fields", which may be NULL. */
sono_status sono_format_parse_fields(sono_format *f, const struct cJSON *fields, sono_error *err);

/* A copy with points, coordinates and an outline of its own. Free it, after a failure too. */
sono_status sono_format_copy(sono_format *out, const sono_format *f, sono_error *err);

/* Frees those lists. It is only for what sono_format_parse or sono_format_copy gave. */
void sono_format_free(sono_format *f);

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
