/* An image on any grid, seen along x, y or z, as the pixels of a picture. Every value of the grid
 * reaches some pixel whole, unless a stronger one shares that pixel. */
#ifndef SONO_RENDER_PROJECTION_H
#define SONO_RENDER_PROJECTION_H

#include "base/error.h"
#include "model/grid.h"
#include "render/resample.h"

typedef enum { SONO_X, SONO_Y, SONO_Z, SONO_N_DIRECTIONS } sono_direction;

/* The part of x, y or z that a picture shows. Both are equal if the grid has one place there. */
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

/* Gives [down][across] of the values less sampling.nothing; NAN where the grid
 * does not reach, or has only NAN. It holds until the next call. */
const float *sono_projection_draw(sono_projection *projection, const float *values,
                                  sono_sampling sampling);

#endif
