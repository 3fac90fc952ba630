#include "kernels/sample_points.h"

size_t sono_sample_point(size_t point, size_t n_points, size_t n)
{
    uint64_t hash = (point + 1) * 0x9e3779b97f4a7c15u;
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u;
    size_t first = point * n / n_points, length = (point + 1) * n / n_points - first;
    return first + (length ? (hash >> 16) % length : 0);
}

static void count_pixel(sono_das_reach *reach, const sono_das_problem *p, sono_pixel at)
{
    for (size_t t = 0; t < p->n_transmits; t++) {
        sono_term there = sono_leg_term(&p->transmit_legs[t], at);
        for (size_t r = 0; r < p->n_receivers; r++) {
            if (p->trace_of[t * p->n_receivers + r] < 0)
                continue;
            reach->n_sums++;
            sono_term back = sono_leg_term(&p->receive_legs[r], at);
            if (there.weight == 0 || back.weight == 0)
                continue;
            double d = (there.time_s + back.time_s) * p->sample_rate_hz;
            reach->n_weighted++;
            reach->n_early += d <= -1;
            reach->n_late += d >= (double)p->n_samples;
        }
    }
}

sono_das_reach sono_das_find_reach(const sono_das_problem *problem, size_t n_points)
{
    sono_das_reach reach = {0};
    size_t n = sono_grid_size(&problem->grid);
    for (size_t i = 0; i < n_points; i++)
        count_pixel(&reach, problem,
                    sono_pixel_of(&problem->grid, sono_sample_point(i, n_points, n)));
    return reach;
}
