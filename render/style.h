/* How a picture looks: the keys that `image` and `video` share. */
#ifndef SONO_RENDER_STYLE_H
#define SONO_RENDER_STYLE_H

#include "base/options.h"
#include "model/format.h"
#include "render/palette.h"

enum { SONO_DARK, SONO_LIGHT };
extern const char *const sono_background_names[];

typedef struct {
    const char *title;
    int colormap; /* a sono_palette_id */
    int background;
    const cJSON *limits;
    bool bare;
    double max_velocity_m_per_s;

    double low, high; /* the limits; they are equal if there are none */
    bool is_movie;    /* Linear scales then never shrink, so that the picture does not flicker. */
} sono_style;

/* Rows for the option table of a stage whose state begins with a sono_style. */
// clang-format off
#define SONO_STYLE_OPTIONS                                                                         \
    {SONO_OPTION(sono_style, title), .help = "the heading, in place of the frame's number"},       \
    {SONO_OPTION(sono_style, colormap), .choices = sono_palette_names,                             \
     .help = "the colours, which by default suit the quantity; in an overlay it is the flow's"},   \
    {SONO_OPTION(sono_style, background), .choices = sono_background_names,                        \
     .help = "the colour around the image"},                                                       \
    {SONO_OPTION(sono_style, limits), .json_types = "array",                                       \
     .help = "[low, high]: where the colours end, in the values' own unit"},                       \
    {SONO_OPTION(sono_style, bare), .help = "the image alone, with no axes, text or colour bar"},  \
    {SONO_OPTION(sono_style, max_velocity_m_per_s), .min = 1e-6, .max = 1e6,                       \
     .help = "where the colours of a velocity end, either way; by default at its Nyquist limit"}
// clang-format on

/* Checks the keys against the frames, which come from the stage of this name, and sets the limits.
 */
sono_status sono_style_settle(sono_style *style, const sono_format *format, const char *input_name,
                              sono_error *err);

#endif
