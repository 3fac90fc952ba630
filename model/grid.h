/* The pixels of an image. x runs along the array, y is elevation and z is depth. */
#ifndef SONO_MODEL_GRID_H
#define SONO_MODEL_GRID_H

#include <math.h>

#include "base/common.h"

typedef struct {
    double x, y, z;
} sono_point;

SONO_INLINE double sono_dot(sono_point a, sono_point b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}
SONO_INLINE double sono_length(sono_point a) { return sqrt(sono_dot(a, a)); }

/* a + times * b */
SONO_INLINE sono_point sono_step(sono_point a, double times, sono_point b)
{
    sono_point sum = {a.x + times * b.x, a.y + times * b.y, a.z + times * b.z};
    return sum;
}

SONO_INLINE sono_point sono_cross(sono_point a, sono_point b)
{
    sono_point product = {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
    return product;
}

SONO_INLINE double sono_distance(sono_point a, sono_point b)
{
    return sono_length(sono_step(a, -1, b));
}

/* The result points straight down if a has no length. */
SONO_INLINE sono_point sono_unit_vector(sono_point a)
{
    const sono_point zero = {0, 0, 0}, down = {0, 0, 1};
    return sono_length(a) > 0 ? sono_step(zero, 1 / sono_length(a), a) : down;
}

/* An array that the host reads, and its copy for a GPU once one has been made. */
typedef struct {
    const void *host, *device;
} sono_mirrored;

SONO_INLINE const void *sono_mirrored_here(sono_mirrored array)
{
#ifdef __CUDA_ARCH__
    return array.device;
#else
    return array.host;
#endif
}

/* In metres, or radians for an angle. Both ends are included. */
typedef struct {
    double first, last;
    size_t count;
} sono_axis;

typedef enum {
    SONO_GRID_CARTESIAN,
    SONO_GRID_SECTOR, /* x is the angle from straight down, and z the distance from apex_m */
    SONO_GRID_POINTS, /* the axes only count: a config's list lies along x */
} sono_grid_kind;

/* Stored [z][y][x]. A plane has y.count 1. */
typedef struct {
    sono_axis x, y, z;
    sono_grid_kind kind;
    sono_point apex_m;
    sono_mirrored points_m; /* a sono_point for each pixel */
} sono_grid;

SONO_INLINE double sono_axis_step(const sono_axis *a)
{
    return a->count > 1 ? (a->last - a->first) / (double)(a->count - 1) : 0;
}

SONO_INLINE double sono_axis_at(const sono_axis *a, size_t i)
{
    return a->first + (double)i * sono_axis_step(a);
}

SONO_INLINE size_t sono_grid_size(const sono_grid *g)
{
    return g->x.count * g->y.count * g->z.count;
}

/* Kernels learn where pixels lie from this function alone. */
SONO_INLINE sono_point sono_grid_point(const sono_grid *g, size_t ix, size_t iy, size_t iz)
{
    if (g->kind == SONO_GRID_POINTS)
        return ((const sono_point *)sono_mirrored_here(
            g->points_m))[(iz * g->y.count + iy) * g->x.count + ix];
    sono_point p = {sono_axis_at(&g->x, ix), sono_axis_at(&g->y, iy), sono_axis_at(&g->z, iz)};
    if (g->kind == SONO_GRID_CARTESIAN)
        return p;
    sono_point outward = {sin(p.x), 0, cos(p.x)};
    return sono_step(g->apex_m, p.z, outward);
}

SONO_INLINE sono_point sono_grid_pixel(const sono_grid *g, size_t pixel)
{
    size_t line = pixel / g->x.count;
    return sono_grid_point(g, pixel % g->x.count, line % g->y.count, line / g->y.count);
}

/* A pixel's position, and its index in the grid and in tables. */
typedef struct {
    sono_point at_m;
    size_t index;
} sono_pixel;

SONO_INLINE sono_pixel sono_pixel_at(const sono_grid *g, size_t ix, size_t iy, size_t iz)
{
    sono_pixel p = {sono_grid_point(g, ix, iy, iz), (iz * g->y.count + iy) * g->x.count + ix};
    return p;
}

SONO_INLINE sono_pixel sono_pixel_of(const sono_grid *g, size_t index)
{
    sono_pixel p = {sono_grid_pixel(g, index), index};
    return p;
}

static inline bool sono_grid_is_same(const sono_grid *a, const sono_grid *b)
{
    bool is_same = a->kind == b->kind && a->x.count == b->x.count && a->y.count == b->y.count &&
                   a->z.count == b->z.count && sono_distance(a->apex_m, b->apex_m) == 0;
    /* If opposite corners agree, so do the axes. */
    size_t n = sono_grid_size(a), step = a->kind == SONO_GRID_POINTS || n < 2 ? 1 : n - 1;
    for (size_t i = 0; is_same && i < n; i += step)
        is_same = sono_distance(sono_grid_pixel(a, i), sono_grid_pixel(b, i)) == 0;
    return is_same;
}

/* The box that some points lie in. */
typedef struct {
    sono_point low_m, high_m;
} sono_box;

SONO_INLINE sono_box sono_box_empty(void)
{
    sono_box box = {{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
    return box;
}

SONO_INLINE void sono_box_add(sono_box *box, sono_point p)
{
    sono_point low = {fmin(box->low_m.x, p.x), fmin(box->low_m.y, p.y), fmin(box->low_m.z, p.z)};
    sono_point high = {fmax(box->high_m.x, p.x), fmax(box->high_m.y, p.y),
                       fmax(box->high_m.z, p.z)};
    box->low_m = low;
    box->high_m = high;
}

/* For a raster, only the pixels on its edges need to be looked at. */
SONO_INLINE sono_box sono_grid_box(const sono_grid *g)
{
    sono_box box = sono_box_empty();
    for (size_t i = 0; g->kind == SONO_GRID_POINTS && i < sono_grid_size(g); i++)
        sono_box_add(&box, sono_grid_pixel(g, i));
    for (size_t ix = 0; g->kind != SONO_GRID_POINTS && ix < g->x.count; ix++) {
        sono_box_add(&box, sono_grid_point(g, ix, 0, 0));
        sono_box_add(&box, sono_grid_point(g, ix, g->y.count - 1, g->z.count - 1));
    }
    return box;
}

SONO_INLINE sono_point sono_box_size(const sono_box *box)
{
    return sono_step(box->high_m, -1, box->low_m);
}

#endif
