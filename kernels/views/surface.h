/* Finds a surface in an image that was focused in the medium above it. The surface is a long, thin
 * ridge with darkness over it: the strongest, or one over that which is not much weaker. */
#ifndef SONO_KERNELS_VIEWS_SURFACE_H
#define SONO_KERNELS_VIEWS_SURFACE_H

#include "model/grid.h"

enum { SONO_MOST_SURFACE_COLUMNS = 512, SONO_SURFACE_ROWS_A_WAVELENGTH = 3 };

typedef struct {
    sono_axis x, z; /* of the image, whose rows are as close as stated above */
    double wavelength_m, period_s;
    double aperture_m, probe_z_m; /* of the probe, which lies over the middle of the image */
} sono_surface_search;

typedef struct {
    double x_m, z_m, weight;
} sono_ridge_point;

/* z + slope d + bend d^2, at a distance d along x. */
typedef struct {
    double z_m, slope, bend_per_m;
} sono_local_fit;

/* The points of the ridge, and the smoothest curve that fits them. */
typedef struct {
    size_t n_points; /* 0 if no surface was seen */
    sono_ridge_point points[SONO_MOST_SURFACE_COLUMNS];
    double strength; /* the summed squares of its main ridge */
    bool is_straight;
    double half_width_m; /* of the points that a parabola is fitted to, about each place */
    sono_local_fit ends[2];
} sono_surface;

/* `envelope` is [z][x], and `scratch` is as large. */
void sono_surface_find(sono_surface *out, const float *envelope, float *scratch,
                       const sono_surface_search *search);

/* Fits the curve again to the points that are marked. If they are too few, none is left. */
void sono_surface_keep(sono_surface *surface, const bool *is_kept,
                       const sono_surface_search *search);

/* Beyond the points that were seen, the curve bends on for a short way and then goes straight. */
double sono_surface_depth(const sono_surface *surface, double x_m);

#endif
