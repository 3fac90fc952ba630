/* The two-dimensional part of a frame that is on a screen. */
#ifndef SONO_TOOLS_VIEWER_PLANE_H
#define SONO_TOOLS_VIEWER_PLANE_H

#include "tools/viewer/refracted_delays.h"
#include "tools/viewer/reply.h"

enum { VIEW_MAX_PLANE = 1 << 22 }; /* values in one message */

#define VIEW_NO_COLUMN SIZE_MAX

/* Its value [row][column] is number columns[column] + row * row_stride of the frame. */
typedef struct {
    const view_frame *frame;
    const size_t *columns;
    size_t n_columns, n_rows, row_stride;
    bool is_whole; /* it is not to be reduced */
    bool is_flow;  /* an overlay's second plane */

    /* The rest are optional. A value of a projection lies in the slice that slices[row][column]
     * gives. */
    const uint32_t *slices;
    size_t slice_stride;
    size_t most_values; /* VIEW_MAX_PLANE by default */
    const char *name;   /* of the array; "values" by default */
    cJSON *header;      /* that is told about it; the reply's by default */
} view_plane;

/* What a page wants of a frame. Indices past the end stand for the last. */
typedef struct {
    size_t transmit, member, channel, slice; /* a member is one of an ensemble's frames */
    int normal;                              /* of a volume's slice: 0, 1 or 2 for x, y or z */
    const cJSON *point_m;
    double f_number;
    const cJSON *layers; /* of the beamformer whose image the point is in */
    bool has_tables;     /* it has */
    view_refracted_delays *refracted_delays;
    bool projects;    /* A volume is seen through, along the normal. */
    bool has_tiles;   /* A volume's other planes, or all views, are wanted too. */
    size_t slices[3]; /* of those planes, along x, y and z */
    bool as_tracks;   /* A table of bubbles is wanted as places, and not as text. */
} view_choice;

/* Adds the values, with magnitudes for complex ones, their "peak", and the
 * "size" and "steps" as [columns, rows]. In a plane that is too large, each value is the strongest
 * of a block. */
sono_status view_plane_write(view_reply *reply, const view_plane *plane, sono_error *err);

bool view_plane_is_in_decibels(const view_plane *plane);

/* Each adds the chosen plane and says where it lies. An image's list of points comes only if asked.
 */
sono_status view_cut_image(view_reply *reply, const view_frame *frame, const view_choice *choice,
                           bool lists_points, sono_error *err);
sono_status view_cut_channels(view_reply *reply, const view_frame *frame, const view_choice *choice,
                              sono_error *err);

/* Adds a table's first "rows" as text, or else the plane of an array's last two axes. The choice's
 * transmit counts the planes. */
sono_status view_cut_plain(view_reply *reply, const view_frame *frame, const view_choice *choice,
                           sono_error *err);

/* Whether it is a table with a place and a frame's number in each row. */
bool view_format_has_bubbles(const sono_format *f);

/* Whichever of those three suits the frame. */
sono_status view_cut(view_reply *reply, const view_frame *frame, const view_choice *choice,
                     bool lists_points, sono_error *err);

/* Adds "fields", each with its name, its unit and its numbers as text. */
void view_add_fields(cJSON *header, const view_frame *frame);

static inline float view_value(const view_frame *frame, size_t i)
{
    sono_dtype dtype = frame->format->format.dtype;
    if (!sono_dtype_is_complex(dtype))
        return (float)sono_dtype_load(frame->data, dtype, i);
    double real = sono_dtype_load(frame->data, dtype, 2 * i);
    double imaginary = sono_dtype_load(frame->data, dtype, 2 * i + 1);
    return (float)sqrt(real * real + imaginary * imaginary);
}

/* The larger of a peak so far and a value's size, if that is finite. */
static inline float view_peak(float peak, float value)
{
    return fabsf(value) > peak && fabsf(value) < INFINITY ? fabsf(value) : peak;
}

#endif
