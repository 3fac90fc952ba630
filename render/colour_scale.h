/* The colours that a picture gives to values, and the bar that explains them. */
#ifndef SONO_RENDER_COLOUR_SCALE_H
#define SONO_RENDER_COLOUR_SCALE_H

#include "render/canvas.h"
#include "render/resample.h"
#include "render/style.h"

enum { SONO_BAR_GAP = 24, SONO_BAR_WIDTH = 14 };

typedef struct {
    float low, high; /* the values of the first shade and the last */
    bool is_root;    /* Shades go by the square root of the way from low to high. */
    sono_sampling sampling;
    uint8_t colours[SONO_N_SHADES][3]; /* red, green, blue */

    char title[64];
    double bar_per_unit; /* 1000 where the bar is in mm/s */
    bool is_velocity, has_long_numbers;
    bool has_values; /* Not all of them are 0 or NaN. */
} sono_colour_scale;

/* Images of a velocity's components: x and z, or x, y and z. */
static inline bool sono_format_is_vector(const sono_format *f)
{
    return sono_format_is_stack(f, "component") && sono_format_holds(f, "velocity_vector") &&
           (f->n_transmits == 2 || f->n_transmits == 3);
}

/* Whether such frames need more than grey. */
bool sono_colour_scale_has_colour(const sono_format *format, const sono_style *style);

/* What a scale is chosen for. */
typedef struct {
    const float *values; /* of a vector, its lengths */
    size_t n_values;
    size_t plane;     /* of an overlay */
    float level;      /* what 0 dB stands for */
    float least_high; /* of a linear scale */
} sono_scaled;

/* False if a value is not finite, other than a NaN that may mark a gap. */
bool sono_colour_scale_choose(sono_colour_scale *out, const sono_format *format,
                              const sono_style *style, sono_scaled scaled);

/* Colours `box` by what sono_projection_draw gave, and leaves it as it is where that is NaN. */
void sono_colour_scale_paint(const sono_colour_scale *scale, sono_canvas *canvas,
                             sono_rectangle box, const float *projected);

/* Fills `box`, with numbers and the title to its right. */
void sono_colour_scale_draw_bar(const sono_colour_scale *scale, sono_canvas *canvas,
                                sono_rectangle box);

#endif
