/* One leg of an echo's flight: from a transmit to a pixel, or from a pixel to an element. Each
 * gives a time and a weight per pixel. Kernels tabulate sono_leg_term and know nothing else of the
 * geometry, so a new kind of wave or medium reaches all of them by changing this file. */
#ifndef SONO_MODEL_LEG_H
#define SONO_MODEL_LEG_H

#include <math.h>

#include "model/grid.h"

typedef enum { SONO_LEG_ELEMENT, SONO_LEG_PLANE } sono_leg_kind;
typedef enum { SONO_WINDOW_RECT, SONO_WINDOW_HANN, SONO_WINDOW_TUKEY } sono_window;

/* Plain data: it may be copied to the GPU as it is. */
typedef struct {
    sono_leg_kind kind;
    sono_point position_m; /* of the element */
    sono_point direction;  /* unit: the element's normal, or the way a plane wave goes */
    double slowness_s_per_m;
    double offset_s;
    double gain;

    /* Element: it sees a cone about its normal. 0 = everything. */
    double f_number;
    sono_window window;

    /* Plane: it lights what lies downstream of the box low_m..high_m, fading out over edge_m
     * beside it. 0 = everything. */
    sono_point low_m, high_m;
    double edge_m;
} sono_leg;

typedef struct {
    double time_s;
    double weight; /* 0 to 1 */
} sono_term;

/* u runs from 0 at the centre to 1 at the edge. Tukey tapers the outer half. */
SONO_INLINE double sono_window_at(sono_window window, double u)
{
    /* The slack settles pixels that lie exactly on the edge the same way on every processor. */
    if (u > 1 + 1e-9)
        return 0;
    if (window == SONO_WINDOW_RECT || (window == SONO_WINDOW_TUKEY && u <= 0.5))
        return 1;
    return 0.5 + 0.5 * cos(SONO_PI * (window == SONO_WINDOW_HANN ? u : 2 * u - 1));
}

SONO_INLINE double sono_leg_fade(double at_m, double low_m, double high_m, double edge_m)
{
    double outside_m = fmax(low_m - at_m, at_m - high_m);
    return outside_m <= 0 ? 1 : sono_window_at(SONO_WINDOW_HANN, outside_m / edge_m);
}

SONO_INLINE sono_term sono_leg_term(const sono_leg *leg, sono_point p)
{
    const sono_point u = leg->direction;
    double path_m, weight = leg->gain;
    if (leg->kind == SONO_LEG_ELEMENT) {
        double x = p.x - leg->position_m.x, y = p.y - leg->position_m.y;
        double z = p.z - leg->position_m.z, squared = x * x + y * y + z * z;
        path_m = sqrt(squared);
        if (leg->f_number > 0) {
            double along = x * u.x + y * u.y + z * u.z;
            double across = sqrt(fmax(0.0, squared - along * along));
            weight *=
                along > 0 ? sono_window_at(leg->window, 2 * leg->f_number * across / along) : 0;
        }
    } else {
        path_m = p.x * u.x + p.y * u.y + p.z * u.z;
        if (leg->edge_m > 0) {
            double back = (p.z - leg->high_m.z) / u.z;
            weight *= sono_leg_fade(p.x - back * u.x, leg->low_m.x, leg->high_m.x, leg->edge_m) *
                      sono_leg_fade(p.y - back * u.y, leg->low_m.y, leg->high_m.y, leg->edge_m);
        }
    }
    sono_term term = {path_m * leg->slowness_s_per_m + leg->offset_s, weight};
    return term;
}

/* False only if the weight is 1 at every pixel. */
SONO_INLINE bool sono_leg_is_weighted(const sono_leg *leg)
{
    return leg->gain != 1 || leg->f_number > 0 || leg->edge_m > 0;
}

#endif
