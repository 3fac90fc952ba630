/* The pixels of an image. x runs along the array, y is elevation and z is depth. */
#ifndef SONO_MODEL_GRID_H
#define SONO_MODEL_GRID_H

#include "base/common.h"

/* Both ends are included. */
typedef struct {
    double first_m, last_m;
    size_t count;
} sono_axis;

/* Stored [z][y][x]. A plane has y.count 1. */
typedef struct {
    sono_axis x, y, z;
} sono_grid;

typedef struct {
    double x, y, z;
} sono_point;

SONO_INLINE double sono_axis_step(const sono_axis *a)
{
    return a->count > 1 ? (a->last_m - a->first_m) / (double)(a->count - 1) : 0;
}

SONO_INLINE double sono_axis_at(const sono_axis *a, size_t i)
{
    return a->first_m + (double)i * sono_axis_step(a);
}

SONO_INLINE size_t sono_grid_size(const sono_grid *g)
{
    return g->x.count * g->y.count * g->z.count;
}

/* Kernels learn where pixels lie from this function alone. */
SONO_INLINE sono_point sono_grid_point(const sono_grid *g, size_t ix, size_t iy, size_t iz)
{
    sono_point p = {sono_axis_at(&g->x, ix), sono_axis_at(&g->y, iy), sono_axis_at(&g->z, iz)};
    return p;
}

SONO_INLINE sono_point sono_grid_pixel(const sono_grid *g, size_t pixel)
{
    size_t line = pixel / g->x.count;
    return sono_grid_point(g, pixel % g->x.count, line % g->y.count, line / g->y.count);
}

#endif
