/* Ticks and numbers along one side of a box on a canvas. */
#ifndef SONO_RENDER_RULER_H
#define SONO_RENDER_RULER_H

#include "render/canvas.h"

typedef enum { SONO_SIDE_BOTTOM, SONO_SIDE_LEFT, SONO_SIDE_RIGHT } sono_side;

/* `start` is the value at the box's left or top edge, and `end` at the other. If they are equal,
 * that value is marked in the middle. */
void sono_ruler_draw(sono_canvas *canvas, sono_rectangle box, sono_side side, double start,
                     double end);

/* The same below or to the left of the box, with a label. */
void sono_ruler_draw_axis(sono_canvas *canvas, sono_rectangle box, sono_side side, double start,
                          double end, const char *label);

#endif
