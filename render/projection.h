/* Projects an image on any grid along x, y or z onto the pixels of a picture. Every value of the
 * grid appears unblended in some pixel, unless a stronger value falls in the same pixel. */
#ifndef SONO_RENDER_PROJECTION_H
#define SONO_RENDER_PROJECTION_H

#include "base/error.h"
#include "model/grid.h"
#include "render/resample.h"

typedef enum { SONO_X, SONO_Y, SONO_Z, SONO_N_DIRECTIONS } sono_direction;

/* The range of x, y or z that a picture shows. Its ends are equal if the grid has only one position
 * along that axis. */
typedef struct {
    double low_m, high_m;
} sono_span;

static inline double sono_span_length_m(sono_span span) { return span.high_m - span.low_m; }

void sono_projection_spans(sono_span spans[SONO_N_DIRECTIONS], const sono_grid *grid);

typedef struct {
    sono_direction direction;
    sono_span span;
    size_t n_pixels;
} sono_view_side;

typedef struct {
    sono_view_side across, down;
} sono_view;

static inline sono_direction sono_view_direction(const sono_view *view)
{
    return (sono_direction)(SONO_X + SONO_Y + SONO_Z - view->across.direction -
                            view->down.direction);
}

typedef struct sono_projection sono_projection;

/* A sector is seen along y. The grid outlives the projection; destroy that after a failure too. */
sono_status sono_projection_create(sono_projection **out, const sono_grid *grid, sono_view view,
                                   sono_error *err);
void sono_projection_destroy(sono_projection **projection);

/* Returns [down][across] of the values minus sampling.nothing. A pixel is NAN if the grid does not
 * reach it or has only NAN there. The result is valid until the next call. */
const float *sono_projection_draw(sono_projection *projection, const float *values,
                                  sono_sampling sampling);

#endif
