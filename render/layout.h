/* Where the parts of a picture of images lie. */
#ifndef SONO_RENDER_LAYOUT_H
#define SONO_RENDER_LAYOUT_H

#include "render/canvas.h"
#include "render/projection.h"
#include "render/style.h"

enum {
    SONO_MARGIN_LEFT = 84,
    SONO_MARGIN_TOP = 48,
    SONO_MARGIN_RIGHT = 148,
    SONO_MARGIN_BOTTOM = 60,
    SONO_BAR_PITCH = 108, /* from an overlay's first bar to its second */
    SONO_TITLE_RISE = 16, /* from a panel to the middle of its title */
    SONO_MOST_PANELS = 64,
};

typedef struct {
    sono_rectangle box;
    size_t view;  /* among the layout's */
    size_t image; /* along the frame's axis `view` */
    bool has_left_axis, has_bottom_axis;
} sono_panel;

typedef struct {
    sono_span spans[SONO_N_DIRECTIONS];
    sono_rectangle whole, bar;
    size_t n_views; /* a volume has three */
    sono_view views[3];
    size_t n_panels;
    sono_panel panels[SONO_MOST_PANELS];
} sono_picture_layout;

/* Images of several views of a part, which are drawn side by side. */
static inline bool sono_format_has_panels(const sono_format *f)
{
    return sono_format_is_stack(f, SONO_VIEW) && f->n_transmits <= SONO_MOST_PANELS;
}

void sono_picture_lay_out(sono_picture_layout *out, const sono_format *format, bool is_bare);

/* Where a point is seen, in pixels from the panel's left or top edge. */
static inline double sono_view_side_pixel(const sono_view_side *side, double at_m)
{
    double length_m = sono_span_length_m(side->span);
    return (length_m > 0 ? (at_m - side->span.low_m) / length_m : 0.5) * (double)side->n_pixels;
}

#endif
