/* Ticks and numbers along one side of a box on a canvas. */
#ifndef SONO_RENDER_RULER_H
#define SONO_RENDER_RULER_H

#include "render/canvas.h"

enum { SONO_GREY_GROUND = 22, SONO_GREY_LINE = 112, SONO_GREY_LABEL = 164, SONO_GREY_TEXT = 220 };

typedef enum { SONO_SIDE_BOTTOM, SONO_SIDE_LEFT, SONO_SIDE_RIGHT } sono_side;

/* `start` is the value at the box's left or top edge, and `end` at the other. If they are equal,
 * that value is marked in the middle. */
void sono_ruler_draw(sono_canvas *canvas, sono_rectangle box, sono_side side, double start,
                     double end);

#endif
