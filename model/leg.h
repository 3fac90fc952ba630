/* One leg of an echo's flight: from a transmit to a pixel, or from a pixel to an element. Each
 * gives a time and a weight per pixel. Kernels tabulate sono_leg_term and know nothing else of the
 * geometry, so a new kind of wave or medium reaches all of them by changing this file. */
#ifndef SONO_MODEL_LEG_H
#define SONO_MODEL_LEG_H

#include "model/map/lattice.h"
#include "model/strip.h"

typedef enum {
    SONO_LEG_ELEMENT,
    SONO_LEG_PLANE,
    SONO_LEG_DIVERGING, /* from a point behind the probe */
    SONO_LEG_FOCUSED,
    SONO_LEG_FIRST_ARRIVAL, /* of the wavelets of elements that fire in no simple pattern */
    SONO_LEG_FLASH,         /* everywhere at once */
} sono_leg_kind;

typedef enum { SONO_WINDOW_RECT, SONO_WINDOW_HANN, SONO_WINDOW_TUKEY } sono_window;

typedef struct {
    sono_point position_m;
    double lag_m; /* its firing delay, as a distance */
    sono_segment strip;
} sono_firing;

/* How far the probe extends to either side of an element, in one direction. It is all zero if the
 * probe has no ends in that direction, or only one row. */
typedef struct {
    double before_m, after_m;
    double curvature_per_m; /* positive if the probe is convex */
} sono_ends;

/* Where a leg's times come from. */
typedef enum {
    SONO_TIMING_STRAIGHT,
    SONO_TIMING_REFRACTED, /* solved once for a grid; until then the host solves each as asked */
    SONO_TIMING_GIVEN,     /* by the user's table, whose weights multiply the leg's own */
    SONO_TIMING_MAPPED,    /* through a sound-speed map, interpolated between a lattice's nodes */
} sono_timing;

/* Plain data: it may be copied to the GPU as it is. */
typedef struct {
    sono_leg_kind kind;
    sono_point position_m; /* of the element, the virtual source or the focus */
    sono_point direction;  /* unit: the element's normal, or the way the wave's axis goes */
    sono_segment strip;    /* the element's, or the line that a wave from strips has for a source */
    double slowness_s_per_m;
    double offset_s;
    double gain;

    /* An element receives from a cone about its normal. With 0, it receives from everywhere. */
    double f_number;
    sono_window window;
    sono_point sideways; /* unit: ends[0] lie this way, and ends[1] at right angles to it */
    sono_ends ends[2];
    bool is_round_trip; /* the element sends too, and its slowness counts both ways */

    /* A wave's weight falls to 0 over this distance beside the region that it insonifies. With 0,
     * it insonifies everything. */
    double edge_m;

    /* A plane wave insonifies what lies downstream of this part of the plane z = 0. */
    sono_box lit;

    /* A diverging or focused wave insonifies a cone of this half-angle, widened by waist_m. */
    double cos_half_angle, sin_half_angle, waist_m;

    sono_mirrored firings; /* first arrival: a sono_firing for each */
    size_t n_firings;

    /* Unless the timing is straight, tables hold a time (a double, to which offset_s is added) and
     * a weight (a float of at most 1, which gain multiplies) for each pixel. There is no table of
     * weights if they are all 1. */
    sono_timing timing;
    sono_mirrored times_s, weights;
    bool is_shaded; /* it has such weights, or will have */

    /* Back-projection. Unless the area is 0, the weight is multiplied by the solid angle under
     * which the pixel sees the element, and divided by the pixel's float in weight_sums. While the
     * sums are still to be made, it is not divided, and may exceed the gain. */
    double area;
    sono_mirrored weight_sums;

    /* Refracted: which of the rays or wavefronts it is, on the host
     * (model/refraction/refraction.h).
     */
    const struct sono_refraction *refraction;
    size_t row;

    /* Mapped: times_s and weights have a float for each node. An element's holds the time over the
     * distance, which is smooth even beside the element. Where the host has no table, it adds
     * guessed_delay_s to the straight time. */
    sono_lattice lattice;
    double guessed_delay_s;
} sono_leg;

typedef struct {
    double time_s;
    double weight; /* at most the leg's gain in size */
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

SONO_INLINE double sono_leg_fade(const sono_leg *leg, double outside_m)
{
    return outside_m <= 0 || leg->edge_m == 0
               ? 1
               : sono_window_at(SONO_WINDOW_HANN, outside_m / leg->edge_m);
}

SONO_INLINE double sono_plane_weight(const sono_leg *leg, sono_point p)
{
    if (leg->edge_m == 0)
        return 1;
    sono_point from = sono_step(p, -p.z / leg->direction.z, leg->direction);
    return sono_leg_fade(leg, fmax(leg->lit.low_m.x - from.x, from.x - leg->lit.high_m.x)) *
           sono_leg_fade(leg, fmax(leg->lit.low_m.y - from.y, from.y - leg->lit.high_m.y));
}

SONO_INLINE double sono_first_arrival_m(const sono_leg *leg, sono_point p)
{
    const sono_firing *firings = (const sono_firing *)sono_mirrored_here(leg->firings);
    double path_m = INFINITY;
    for (const sono_firing *f = firings; f < firings + leg->n_firings; f++) {
        const double its_m =
            f->lag_m + sono_length(sono_way_from_strip(f->position_m, &f->strip, p));
        path_m = SONO_MIN(path_m, its_m);
    }
    return path_m;
}

/* Where an element lies, from -1 to 1, among the elements whose cones hold a pixel. The pixel is
 * depth_m in front of it and offset_m to one side, within the cone's half-width, reach_m. */
SONO_INLINE double sono_place_in_aperture(const sono_ends *ends, double offset_m, double depth_m,
                                          double reach_m)
{
    if (ends->before_m == 0)
        return offset_m / reach_m;
    /* Neighbouring elements' axes lie this many pitches apart at the pixel's depth. */
    const double spread = 1 + ends->curvature_per_m * depth_m, size = fabs(spread) + 1e-12;
    const double ahead_m = spread < 0 ? -offset_m : offset_m;
    const double before_m = SONO_MIN(reach_m - ahead_m, size * ends->before_m);
    const double after_m = SONO_MIN(reach_m + ahead_m, size * ends->after_m);
    return (before_m - after_m) / (before_m + after_m);
}

/* The weight of a pixel in this direction from an element that has an f_number. Where the probe
 * ends inside the aperture, the window spans the elements that exist. */
SONO_INLINE double sono_cone_weight(const sono_leg *leg, sono_point way)
{
    const sono_point n = leg->direction, s = leg->sideways;
    const double along = sono_dot(way, n);
    if (along <= 0)
        return 0;
    if (leg->window == SONO_WINDOW_RECT || leg->ends[0].before_m + leg->ends[1].before_m == 0) {
        const double across = sqrt(SONO_MAX(sono_dot(way, way) - along * along, 0.0));
        return sono_window_at(leg->window, 2 * leg->f_number * across / along);
    }
    const double reach_m = along * (0.5 / leg->f_number);
    const double first_m = sono_dot(way, s), second_m = sono_dot(way, sono_cross(n, s));
    if (fabs(first_m) >= reach_m || fabs(second_m) >= reach_m)
        return 0;
    const double u = sono_place_in_aperture(&leg->ends[0], first_m, along, reach_m);
    if (second_m == 0 && leg->ends[1].before_m == 0)
        return sono_window_at(leg->window, fabs(u));
    const double v = sono_place_in_aperture(&leg->ends[1], second_m, along, reach_m);
    return sono_window_at(leg->window, sqrt(u * u + v * v));
}

/* For the kinds that spread from, or meet in, leg->position_m. */
SONO_INLINE double sono_spherical_path_m(double *weight, const sono_leg *leg, sono_point p)
{
    if (leg->kind == SONO_LEG_ELEMENT) {
        sono_point way = sono_way_from_strip(leg->position_m, &leg->strip, p);
        if (leg->f_number > 0)
            *weight = sono_cone_weight(leg, way);
        return sono_length(way);
    }
    sono_point from = sono_step(p, -1, leg->position_m);
    double lengthwise = 1;
    /* The wave of a line is a cylinder, which fades out beyond the strips' ends. */
    if (leg->strip.half_length_m > 0) {
        lengthwise =
            sono_leg_fade(leg, fabs(sono_dot(from, leg->strip.along)) - leg->strip.half_length_m);
        from = sono_across_strip(&leg->strip, from);
    }
    double squared = sono_dot(from, from), distance = sqrt(squared);
    double along = sono_dot(from, leg->direction);
    double across = sqrt(SONO_MAX(squared - along * along, 0.0));
    bool focused = leg->kind == SONO_LEG_FOCUSED;
    double beside_m =
        across * leg->cos_half_angle - (focused ? fabs(along) : along) * leg->sin_half_angle;
    *weight = sono_leg_fade(leg, beside_m - leg->waist_m) * lengthwise;
    /* Spherical inside the beam, and with no jump beside the focus. */
    return focused ? copysign(fmin(distance, fabs(along) / leg->cos_half_angle), along) : distance;
}

/* In a medium of one sound speed. */
SONO_INLINE sono_term sono_straight_term(const sono_leg *leg, sono_point p)
{
    double path_m = 0, weight = 1;
    if (leg->kind == SONO_LEG_PLANE) {
        path_m = sono_dot(p, leg->direction);
        weight = sono_plane_weight(leg, p);
    } else if (leg->kind == SONO_LEG_FIRST_ARRIVAL) {
        path_m = sono_first_arrival_m(leg, p);
    } else if (leg->kind != SONO_LEG_FLASH) {
        path_m = sono_spherical_path_m(&weight, leg, p);
    }
    sono_term term = {path_m * leg->slowness_s_per_m + leg->offset_s, leg->gain * weight};
    return term;
}

SONO_BEGIN_C
sono_term sono_refracted_term(const sono_leg *leg, sono_pixel p);
sono_term sono_refracted_guess(const sono_leg *leg, sono_point p);
SONO_END_C

SONO_INLINE double sono_solid_angle_share(const sono_leg *leg, sono_pixel p)
{
    /* The margin settles pixels in the element's own plane the same way on every processor. */
    const double least_depth_m = 1e-9;
    const sono_point way = sono_way_from_strip(leg->position_m, &leg->strip, p.at_m);
    const double depth_m = sono_dot(way, leg->direction), squared = sono_dot(way, way);
    const float *sums = (const float *)sono_mirrored_here(leg->weight_sums);
    const double sum = sums ? sums[p.index] : 1;
    return depth_m > least_depth_m && sum > 0
               ? leg->area * depth_m / (squared * sqrt(squared) * sum)
               : 0;
}

/* An element's cone follows straight lines. */
SONO_INLINE sono_term sono_mapped_term(const sono_leg *leg, sono_point p)
{
    const sono_lattice_cell cell = sono_lattice_find(&leg->lattice, p);
    const float *weights = (const float *)sono_mirrored_here(leg->weights);
    sono_term term = {sono_lattice_read((const float *)sono_mirrored_here(leg->times_s), &cell), 1};
    if (leg->kind == SONO_LEG_ELEMENT) {
        const sono_point way = sono_way_from_strip(leg->position_m, &leg->strip, p);
        term.time_s *= (leg->is_round_trip ? 2 : 1) * sono_length(way);
        term.weight = leg->f_number > 0 ? sono_cone_weight(leg, way) : 1;
    } else if (weights) {
        const double weight = sono_lattice_read(weights, &cell);
        term.weight = SONO_MAX(SONO_MIN(weight, 1.0), 0.0);
    }
    term.time_s += leg->offset_s;
    term.weight *= leg->gain;
    return term;
}

/* A wave may light what it would not light in a plain medium, so it is taken to light everything.
 */
static inline sono_term sono_mapped_guess(const sono_leg *leg, sono_point p)
{
    const sono_term straight = sono_straight_term(leg, p);
    sono_term term = {straight.time_s + leg->guessed_delay_s,
                      leg->kind == SONO_LEG_ELEMENT ? straight.weight : leg->gain};
    return term;
}

SONO_INLINE sono_term sono_timed_term(const sono_leg *leg, sono_pixel p)
{
    if (leg->timing == SONO_TIMING_STRAIGHT)
        return sono_straight_term(leg, p.at_m);
    const double *times_s = (const double *)sono_mirrored_here(leg->times_s);
#ifndef __CUDA_ARCH__
    if (!times_s)
        return leg->timing == SONO_TIMING_MAPPED ? sono_mapped_guess(leg, p.at_m)
                                                 : sono_refracted_term(leg, p);
#endif
    if (leg->timing == SONO_TIMING_MAPPED)
        return sono_mapped_term(leg, p.at_m);
    const float *weights = (const float *)sono_mirrored_here(leg->weights);
    double weight = weights ? weights[p.index] : 1;
    if (leg->timing == SONO_TIMING_GIVEN && leg->f_number > 0)
        weight *= sono_cone_weight(leg, sono_way_from_strip(leg->position_m, &leg->strip, p.at_m));
    sono_term term = {times_s[p.index] + leg->offset_s, leg->gain * weight};
    return term;
}

SONO_INLINE sono_term sono_leg_term(const sono_leg *leg, sono_pixel p)
{
    sono_term term = sono_timed_term(leg, p);
    if (leg->area != 0)
        term.weight *= sono_solid_angle_share(leg, p);
    return term;
}

/* A quick approximation, for planning on the host. */
static inline sono_term sono_leg_guess(const sono_leg *leg, sono_pixel p)
{
    if (leg->timing == SONO_TIMING_MAPPED)
        return sono_mapped_guess(leg, p.at_m);
    return leg->timing == SONO_TIMING_REFRACTED ? sono_refracted_guess(leg, p.at_m)
                                                : sono_leg_term(leg, p);
}

/* False only if the weight is 1 at every pixel. */
SONO_INLINE bool sono_leg_is_weighted(const sono_leg *leg)
{
    return leg->gain != 1 || leg->f_number > 0 || leg->edge_m > 0 || leg->is_shaded ||
           leg->area != 0;
}

#endif
