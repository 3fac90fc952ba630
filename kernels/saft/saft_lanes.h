/* The sum at some pixels of one column, with a depth in each lane. */
#ifndef SONO_KERNELS_SAFT_SAFT_LANES_H
#define SONO_KERNELS_SAFT_SAFT_LANES_H

#include "kernels/delayed/interpolate_lanes.h"
#include "kernels/saft/saft_unit.h"

/* sono_place_in_aperture for a flat scan. */
LANE_CODE vf place_in_aperture(const float ends_m[2], vf offset_m, vf reach_m)
{
    if (ends_m[0] == 0)
        return offset_m / reach_m;
    const vf before_m = smaller(reach_m - offset_m, every_lane(ends_m[0]));
    const vf after_m = smaller(reach_m + offset_m, every_lane(ends_m[1]));
    return (before_m - after_m) / (before_m + after_m);
}

/* sono_cone_weight, between two rays of the table. */
LANE_CODE vf window_weight(const sono_saft_job *job, const sono_saft_position *position,
                           const sono_saft_ray *ray, int lane, float share, float dx_m, float dy_m)
{
    const vf sideways =
        load(ray[0].sideways + lane) * (1 - share) + load(ray[1].sideways + lane) * share;
    const vf reach_m = job->cone_tangent * (load(ray[0].ahead_m + lane) * (1 - share) +
                                            load(ray[1].ahead_m + lane) * share);
    const vf u = place_in_aperture(position->ends_m[0], dx_m * sideways, reach_m);
    const vf v = place_in_aperture(position->ends_m[1], dy_m * sideways, reach_m);
    const vf place = square_root(u * u + v * v);
    const vi is_inside =
        (absolute(dx_m * sideways) < reach_m) & (absolute(dy_m * sideways) < reach_m) & (place < 1);
    const vf taper = job->window == SONO_WINDOW_HANN ? place : larger(2 * place - 1, every_lane(0));
    const vf turns = choose(is_inside, 0.5f * taper, every_lane(0));
    return choose(is_inside, 0.5f + 0.5f * phasor_of(turns).re, every_lane(0));
}

LANE_CODE size_t count_positions_before(const sono_saft_job *job, double x_m)
{
    size_t low = 0, high = job->n_positions;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (job->positions[middle].x_m < x_m)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The pixels of a column from depth `first` on. */
LANE_CODE vc sum_positions(const sono_saft_job *job, const float *frame, size_t column,
                           size_t first, bool is_cubic)
{
    const sono_saft_block *block = &job->blocks[first / SONO_SAFT_DEPTHS];
    const sono_saft_ray *rays = job->rays + first / SONO_SAFT_DEPTHS * job->n_distances;
    const int lane = (int)(first % SONO_SAFT_DEPTHS);
    const double x_m = sono_axis_at(&job->grid.x, column % job->grid.x.count);
    const double y_m = sono_axis_at(&job->grid.y, column / job->grid.x.count);
    const vf squared_reach_m2 = load(block->squared_reach_m2 + lane);
    const float most_m2 = max_lanes(squared_reach_m2);
    const lane_delay below = {as_integers(load((const float *)block->whole + lane)),
                              load(block->fraction + lane)};
    vc sum = complex_zeros();
    const size_t end = count_positions_before(job, x_m + block->reach_m);
    for (size_t i = count_positions_before(job, x_m - block->reach_m); i < end; i++) {
        const sono_saft_position *position = &job->positions[i];
        const double dx_m = x_m - position->x_m, dy_m = y_m - position->y_m;
        const float squared_m2 = (float)(dx_m * dx_m + dy_m * dy_m);
        if (squared_m2 > most_m2)
            continue;

        const float steps = sqrtf(squared_m2) * job->steps_per_m;
        const sono_saft_ray *ray = &rays[(int)steps];
        const float u = steps - (float)(int)steps, v = 1 - u;
        vf weight =
            choose(squared_reach_m2 >= squared_m2, every_lane(position->gain), every_lane(0));
        if (job->window != SONO_WINDOW_RECT)
            weight *= window_weight(job, position, ray, lane, u, (float)dx_m, (float)dy_m);
        if (job->window != SONO_WINDOW_RECT && !any_lane(weight != 0))
            continue;

        /* A cubic through two rays, which has their slopes. */
        const vf nearer = load(ray[0].delay + lane);
        const vf delay = nearer + (position->offset_samples +
                                   (load(ray[1].delay + lane) - nearer) * (u * u * (3 - 2 * u)) +
                                   load(ray[0].slope + lane) * (u * v * v) -
                                   load(ray[1].slope + lane) * (u * u * v));
        const vi whole = round_down(delay);
        const lane_delay further = {whole, delay - as_floats(whole)};
        const vc echo = interpolate(frame + 2 * (size_t)position->trace * (size_t)job->n_samples,
                                    job->n_samples, below, further, is_cubic);
        sum = add_complex_product(sum, complex_lanes(echo.re * weight, echo.im * weight),
                                  phasor_of(delay * job->turns_per_sample));
    }
    return add_complex_product(complex_zeros(), sum,
                               complex_lanes(load(block->re + lane), load(block->im + lane)));
}

#endif
