/* Arrows that show vector flow over a panel. */
#ifndef SONO_RENDER_ARROWS_H
#define SONO_RENDER_ARROWS_H

#include "render/layout.h"

typedef struct sono_arrow_cell sono_arrow_cell;

/* Memory for the arrows of any of the layout's panels, which the caller frees; NULL if it ran out.
 */
sono_arrow_cell *sono_arrows_allocate(const sono_picture_layout *layout);

/* Each arrow is the mean of the flow in a square of the panel, and is centred on that flow. It
 * fills the square at the speed `fastest`. */
void sono_arrows_draw(sono_arrow_cell *cells, sono_canvas *canvas, sono_rectangle box,
                      const sono_view *view, const sono_format *format, const float *components,
                      double fastest);

#endif
