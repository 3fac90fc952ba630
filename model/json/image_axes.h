/* Images that come as a plain array, with a `grid` and names for its axes. An image has at most
 * three axes, so the code that puts channel data in order serves for it, under those axes' names.
 */
#ifndef SONO_MODEL_JSON_IMAGE_AXES_H
#define SONO_MODEL_JSON_IMAGE_AXES_H

#include "model/format.h"
#include "model/keys.h"

/* Rows for the table of a source whose state has `const cJSON *grid` and `const char *quantity`. */
#define SONO_IMAGE_GRID_OPTION(owner)                                                              \
    SONO_OPTION(owner, grid), .json_types = "object", .members = sono_grid_options,                \
                              .help = "the frames are images on this grid, not channel data"
#define SONO_IMAGE_QUANTITY_OPTION(owner)                                                          \
    SONO_OPTION(owner, quantity),                                                                  \
        .help = "what the images on `grid` hold: signal, magnitude, power or a name of your own; " \
                "default signal if they are complex, else magnitude"

typedef struct {
    sono_format format;       /* owns its grid's points */
    struct cJSON *trace_axes; /* `axes`, as transmit, channel, sample, iq and frame */
} sono_image_axes;

/* `axes` may be NULL, for the grid's own. Free *out, after a failure too. */
sono_status sono_image_axes_parse(sono_image_axes *out, const struct cJSON *grid,
                                  const struct cJSON *axes, sono_error *err);
void sono_image_axes_free(sono_image_axes *images);

/* Completes the format, given what the array came to as channel data. The images are float32 or
 * complex64. Of the acquisition, they keep what a velocity follows from. Both may be NULL. */
sono_status sono_image_axes_settle(sono_image_axes *images, const sono_format *traces,
                                   const char *quantity, const struct cJSON *acquisition,
                                   sono_error *err);

/* Converts frames of another dtype to that of the format. */
void sono_image_convert(void *to, const sono_format *format, const void *from, sono_dtype dtype,
                        size_t n_frames);

#endif
