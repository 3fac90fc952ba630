/* From the gradient by each leg's time and weight at every pixel, to that by the few numbers that
 * describe the leg. The derivatives of sono_leg_term are float64 differences, so every kind of leg
 * and window is covered as model/leg.h defines it. A weight's jump, as at the edge of a rectangular
 * window, has no derivative and is left out. */
#ifndef SONO_KERNELS_ADJOINT_LEG_SUMS_H
#define SONO_KERNELS_ADJOINT_LEG_SUMS_H

#include "kernels/adjoint/adjoint_tables.h"

SONO_BEGIN_C

/* The numbers of a leg that follow from the sound speed and the elements' positions. */
typedef enum {
    SONO_LEG_SLOWNESS,
    SONO_LEG_GAIN,
    SONO_LEG_POSITION,                          /* x, y and z */
    SONO_LEG_DIRECTION = SONO_LEG_POSITION + 3, /* likewise */
    SONO_LEG_ENDS = SONO_LEG_DIRECTION + 3,     /* the three numbers of each */
    SONO_LEG_EDGE = SONO_LEG_ENDS + 6,
    SONO_LEG_LIT, /* x and y of its low corner, and then of its high one */
    SONO_LEG_COS_HALF_ANGLE = SONO_LEG_LIT + 4,
    SONO_LEG_SIN_HALF_ANGLE,
    SONO_LEG_WAIST,
    SONO_LEG_OFFSET, /* This and the phase need no differences. */
    SONO_LEG_PHASE,
    SONO_N_LEG_NUMBERS
} sono_leg_number;

typedef struct {
    double by[SONO_N_LEG_NUMBERS];
} sono_leg_sum;

typedef struct {
    double by_position[3], by_lag;
} sono_firing_sum;

typedef struct {
    sono_leg_sum *legs;       /* the transmits, then the receivers; NULL if they are not wanted */
    sono_firing_sum *firings; /* [transmit][firing], with room for a firing of every receiver */
    uint32_t wanted[2];       /* for each side, a bit for each number before SONO_LEG_OFFSET */

    /* The gradient by a side's weights then becomes that by its given weights. */
    bool to_given_weights[2];
    sono_leg_gradient gradient;
} sono_leg_sums;

/* Adds to the sums, which the caller has cleared. Arrays are in the target's space. */
sono_status sono_adjoint_sum_legs(const sono_adjoint *plan, const sono_leg_sums *sums,
                                  const sono_target *target, sono_stream stream, sono_error *err);

/* ---- What the CPU and the GPU share ---- */

SONO_INLINE double *sono_coordinate_at(sono_point *p, int axis)
{
    return axis == 0 ? &p->x : axis == 1 ? &p->y : &p->z;
}

/* For any number but the phase. */
SONO_INLINE double *sono_leg_number_at(sono_leg *leg, int k)
{
    if (k >= SONO_LEG_POSITION && k < SONO_LEG_ENDS)
        return sono_coordinate_at(k < SONO_LEG_DIRECTION ? &leg->position_m : &leg->direction,
                                  (k - SONO_LEG_POSITION) % 3);
    if (k >= SONO_LEG_ENDS && k < SONO_LEG_EDGE) {
        sono_ends *ends = &leg->ends[(k - SONO_LEG_ENDS) / 3];
        const int which = (k - SONO_LEG_ENDS) % 3;
        return which == 0 ? &ends->before_m : which == 1 ? &ends->after_m : &ends->curvature_per_m;
    }
    switch (k) {
    case SONO_LEG_SLOWNESS: return &leg->slowness_s_per_m;
    case SONO_LEG_GAIN: return &leg->gain;
    case SONO_LEG_EDGE: return &leg->edge_m;
    case SONO_LEG_COS_HALF_ANGLE: return &leg->cos_half_angle;
    case SONO_LEG_SIN_HALF_ANGLE: return &leg->sin_half_angle;
    case SONO_LEG_WAIST: return &leg->waist_m;
    case SONO_LEG_OFFSET: return &leg->offset_s;
    default:
        return sono_coordinate_at(k < SONO_LEG_LIT + 2 ? &leg->lit.low_m : &leg->lit.high_m,
                                  (k - SONO_LEG_LIT) % 2);
    }
}

SONO_INLINE uint32_t sono_leg_bits(int first, int n) { return ((1U << n) - 1) << first; }

/* The numbers that can both move and change this leg's terms. */
SONO_INLINE uint32_t sono_leg_moving_numbers(const sono_leg *leg)
{
    const bool is_element = leg->kind == SONO_LEG_ELEMENT, fades = leg->edge_m > 0;
    const bool is_spherical = leg->kind == SONO_LEG_DIVERGING || leg->kind == SONO_LEG_FOCUSED;
    const bool is_tapered = is_element && leg->window != SONO_WINDOW_RECT;
    uint32_t bits = sono_leg_bits(SONO_LEG_SLOWNESS, 1) | sono_leg_bits(SONO_LEG_EDGE, fades);
    if (is_element || is_spherical)
        bits |= sono_leg_bits(SONO_LEG_POSITION, 3);
    if (leg->kind == SONO_LEG_PLANE)
        bits |= sono_leg_bits(SONO_LEG_DIRECTION, 3) | sono_leg_bits(SONO_LEG_LIT, fades ? 4 : 0);
    if (is_spherical)
        bits |= sono_leg_bits(SONO_LEG_DIRECTION, 3) | sono_leg_bits(SONO_LEG_COS_HALF_ANGLE, 3);
    if (is_tapered && leg->f_number == 0)
        bits |= sono_leg_bits(SONO_LEG_GAIN, 1);
    for (int i = 0; i < 2; i++)
        if (is_tapered && leg->ends[i].before_m > 0)
            bits |= sono_leg_bits(SONO_LEG_ENDS + 3 * i, leg->ends[i].curvature_per_m != 0 ? 3 : 2);
    return bits;
}

SONO_INLINE void sono_add_shared_double(double *to, double value)
{
#ifdef __CUDA_ARCH__
    atomicAdd(to, value);
#else
    *to += value;
#endif
}

/* Only the firing whose wavelet arrives first moves the pixel's time. */
SONO_INLINE void sono_add_firing_sum(sono_firing_sum *sums, const sono_leg *leg, sono_point p,
                                     double by_path)
{
    const sono_firing *firings = (const sono_firing *)sono_mirrored_here(leg->firings);
    size_t first = 0;
    double least_m = INFINITY;
    for (size_t i = 0; i < leg->n_firings; i++) {
        const sono_firing *f = &firings[i];
        const double path_m =
            f->lag_m + sono_length(sono_way_from_strip(f->position_m, &f->strip, p));
        first = path_m < least_m ? i : first;
        least_m = SONO_MIN(path_m, least_m);
    }
    sono_point way =
        sono_unit_vector(sono_way_from_strip(firings[first].position_m, &firings[first].strip, p));
    sono_add_shared_double(&sums[first].by_lag, by_path);
    for (int axis = 0; axis < 3; axis++)
        sono_add_shared_double(&sums[first].by_position[axis],
                               -by_path * *sono_coordinate_at(&way, axis));
}

/* Adds one pixel to a leg's sum. `leg` is the caller's own copy, which is left as it was. */
SONO_INLINE void sono_add_leg_sum(sono_leg_sum *sum, const sono_adjoint_tables *t,
                                  const sono_leg_sums *job, int s, size_t index, sono_leg *leg,
                                  sono_slot slot)
{
    const double length_step_m = 1e-9, relative_step = 1e-7, least_jump = 1e-3;
    const sono_table_side *side = &t->sides[s];
    const sono_side_gradient g = sono_side_gradient_of(&job->gradient, s);
    const size_t entry = index * t->n_points + (size_t)slot.place;
    const double by_time = g.times ? g.times[entry] : 0;
    double by_weight = g.weights ? g.weights[entry] : 0;
    sum->by[SONO_LEG_OFFSET] += by_time;
    sum->by[SONO_LEG_PHASE] += g.phases ? g.phases[entry] : 0;
    const uint32_t numbers = job->wanted[s] ? job->wanted[s] & sono_leg_moving_numbers(leg) : 0;
    const bool has_firings = job->firings && leg->kind == SONO_LEG_FIRST_ARRIVAL &&
                             leg->timing == SONO_TIMING_STRAIGHT && !side->given_times_s.data;
    if ((by_time == 0 && by_weight == 0) || !(numbers || has_firings || job->to_given_weights[s]))
        return;
    const sono_pixel p = sono_pixel_of(&t->grid, slot.pixel);
    const sono_term term = sono_own_term(side, leg, p, entry);
    if (job->to_given_weights[s] && g.weights)
        g.weights[entry] = (float)(by_weight * term.weight);
    if (side->given_weights.data)
        by_weight *= sono_leg_table_at(side->given_weights, entry);
    if (has_firings)
        sono_add_firing_sum(job->firings + index * t->sides[1].n_legs, leg, p.at_m,
                            by_time * leg->slowness_s_per_m);
    for (int k = 0; numbers >> k; k++) {
        if (!(numbers >> k & 1))
            continue;
        double *number = sono_leg_number_at(leg, k);
        const double was = *number,
                     step = k == SONO_LEG_SLOWNESS ? relative_step * was : length_step_m;
        *number = was + step;
        const sono_term moved = sono_own_term(side, leg, p, entry);
        *number = was;
        const double gained = moved.weight - term.weight;
        sum->by[k] += (by_time * (moved.time_s - term.time_s) +
                       (fabs(gained) <= least_jump * fabs(leg->gain) ? by_weight * gained : 0)) /
                      step;
    }
}

sono_status sono_sum_legs_cuda(const sono_adjoint_tables *t, const sono_leg_sums *sums,
                               sono_stream stream, sono_error *err);

SONO_END_C

#endif
