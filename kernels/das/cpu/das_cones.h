/* sono_cone_weight for many pixels, in loops that have no branch or call and so are vectorised. An
 * f_number is the default for most scans, and would otherwise take most of the time of the tables.
 */
#ifndef SONO_KERNELS_DAS_CPU_DAS_CONES_H
#define SONO_KERNELS_DAS_CPU_DAS_CONES_H

#include "kernels/das/cpu/das_plan.h"

enum { CELL_PIXELS = CELL_VECTORS * LANES };

/* Unrolled, a small cell's loop would not be vectorised. */
#define FOR_EACH(i) ROLLED for (size_t i = 0; (i) < CELL_PIXELS; (i)++)

static inline sono_point point_of(const sono_cell_points *points, size_t i)
{
    return (sono_point){points->x[i], points->y[i], points->z[i]};
}

static inline sono_point way_to(const sono_leg *leg, const sono_cell_points *points, size_t i)
{
    return sono_way_from_strip(leg->position_m, &leg->strip, point_of(points, i));
}

/* From 0 on the cone's axis to 1 at its edge, and 2 behind the element. */
SPECIALISED void place_in_cone(double *u, const sono_leg *leg, const sono_cell_points *points)
{
    FOR_EACH (i) {
        const sono_point way = way_to(leg, points, i);
        const double along = sono_dot(way, leg->direction);
        const double squared = sono_dot(way, way) - along * along;
        const double place = 2 * leg->f_number * sqrt(SONO_MAX(squared, 0.0)) / along;
        u[i] = along > 0 ? place : 2;
    }
}

/* The same over the elements that exist. */
SPECIALISED void place_in_aperture(double *u, const sono_leg *leg, const sono_cell_points *points)
{
    const sono_point sides[2] = {leg->sideways, sono_cross(leg->direction, leg->sideways)};
    memset(u, 0, CELL_PIXELS * sizeof *u);
    for (int side = 0; side < 2; side++) {
        const sono_ends ends = leg->ends[side];
        const sono_point sideways = sides[side];
        FOR_EACH (i) {
            const sono_point way = way_to(leg, points, i);
            const double along = sono_dot(way, leg->direction), offset_m = sono_dot(way, sideways);
            const double reach_m = along * (0.5 / leg->f_number);
            const double place = sono_place_in_aperture(&ends, offset_m, along, reach_m);
            u[i] += fabs(offset_m) < reach_m ? place * place : 4;
        }
    }
    FOR_EACH (i)
        u[i] = sqrt(u[i]);
}

/* Multiplies weights by those of an element's cone, or returns false if it holds no pixel. */
SPECIALISED bool weigh_by_cone(double *weight, const sono_leg *leg, const sono_cell_points *points)
{
    const bool is_rect = leg->window == SONO_WINDOW_RECT;
    double u[CELL_PIXELS];
    if (is_rect || leg->ends[0].before_m + leg->ends[1].before_m == 0)
        place_in_cone(u, leg, points);
    else
        place_in_aperture(u, leg, points);
    const double edge = 1 + 1e-9; /* as in sono_window_at */
    int64_t n_inside = 0;
    FOR_EACH (i)
        n_inside += !(u[i] > edge);
    if (!n_inside)
        return false;
    if (is_rect) {
        FOR_EACH (i)
            weight[i] *= u[i] > edge ? 0 : 1;
        return true;
    }
    /* A taper is the square of the sine of an angle that rises from 0 at the edge. */
    const double rate = leg->window == SONO_WINDOW_HANN ? SONO_PI / 2 : SONO_PI;
    FOR_EACH (i) {
        const double x = SONO_MIN(rate * SONO_MAX(1 - u[i], 0.0), SONO_PI / 2), q = x * x;
        const double sine =
            x * (1 - q * (1. / 6 - q * (1. / 120 - q * (1. / 5040 -
                                                        q * (1. / 362880 - q * (1. / 39916800))))));
        weight[i] *= sine * sine;
    }
    return true;
}

#endif
