/* The colours that a picture gives to values, and the bar that explains them. */
#ifndef SONO_RENDER_COLOUR_SCALE_H
#define SONO_RENDER_COLOUR_SCALE_H

#include "model/format.h"
#include "render/canvas.h"
#include "render/resample.h"

enum { SONO_N_SHADES = 256 };

typedef struct {
    float low, high; /* the values of the first shade and the last */
    sono_sampling sampling;
    uint8_t colours[SONO_N_SHADES][3]; /* red, green, blue */

    char title[64];
    double bar_per_unit; /* 1000 where the bar is in mm/s */
    bool is_velocity, has_long_numbers;
} sono_colour_scale;

/* Whether frames of this format need more than grey. */
bool sono_format_has_flow(const sono_format *format);

/* For one plane of a frame; `level` is what 0 dB stands for, and the colours of a velocity end at
 * +-fastest_m_per_s. False if a value is not finite, other than NaN for no flow. */
bool sono_colour_scale_choose(sono_colour_scale *out, const sono_format *format, size_t plane,
                              const float *values, float level, double fastest_m_per_s);

/* Colours `box` by what sono_projection_draw gave, and leaves it as it is where that is NaN. */
void sono_colour_scale_paint(const sono_colour_scale *scale, sono_canvas *canvas,
                             sono_rectangle box, const float *projected);

/* Fills `box`, with numbers and the title to its right. */
void sono_colour_scale_draw_bar(const sono_colour_scale *scale, sono_canvas *canvas,
                                sono_rectangle box);

#endif
