/* Tabulates legs and delays channels, with a pixel in each lane. A strip's table is
 * [pixel / LANES][leg][plane][pixel % LANES], with the transmit legs first. */
#ifndef SONO_KERNELS_DELAYED_DELAY_LANES_H
#define SONO_KERNELS_DELAYED_DELAY_LANES_H

#include "kernels/delayed/delayed_unit.h"
#include "kernels/delayed/interpolate_lanes.h"

/* The channels that share each reading of a transmit's leg. */
enum { CHANNELS = 4 };

LANE_CODE float *table_entry(const sono_delayed_plan *plan, const sono_strip *strip, size_t block,
                             size_t leg)
{
    const size_t n_legs = plan->problem.n_transmits + plan->problem.n_receivers;
    return strip->table + (block * n_legs + leg) * SONO_TABLE_PLANES * LANES;
}

/* Fills every leg_step-th leg of pixel i, which may lie in the padding. */
LANE_CODE void tabulate_pixel(const sono_delayed_plan *plan, const sono_strip *strip, size_t i,
                              size_t first_leg, size_t leg_step)
{
    const double beyond_any_record = 1e9;
    const sono_das_problem *p = &plan->problem;
    const sono_pixel pixel =
        sono_pixel_of(&p->grid, sono_strip_pixel(plan, strip, SONO_MIN(i, strip->n_pixels - 1)));
    for (size_t k = first_leg; k < p->n_transmits + p->n_receivers; k += leg_step) {
        const bool sends = k < p->n_transmits;
        const sono_leg *leg = sends ? &p->transmit_legs[k] : &p->receive_legs[k - p->n_transmits];
        const sono_term term = sono_leg_term(leg, pixel);
        const double delay = term.time_s * p->sample_rate_hz;
        int32_t whole = 0;
        float fraction = 0, re = 0, im = 0;
        if (fabs(term.weight) > SONO_LEAST_LEG_WEIGHT * fabs(leg->gain)) {
            const double turns =
                (p->radians_per_sample * delay + (sends ? p->phase_rad[k] : 0)) * (0.5 / SONO_PI);
            const float radians = (float)(2 * SONO_PI * (turns - rint(turns)));
            const double below = floor(delay);
            whole = (int32_t)(fabs(below) < beyond_any_record ? below : beyond_any_record);
            fraction = (float)(delay - below);
            re = (float)term.weight * cosf(radians);
            im = (float)term.weight * sinf(radians);
        }
        float *entry = table_entry(plan, strip, i / LANES, k) + i % LANES;
        memcpy(entry, &whole, sizeof whole);
        entry[LANES] = fraction;
        entry[(size_t)2 * LANES] = re;
        entry[(size_t)3 * LANES] = im;
    }
}

typedef struct {
    lane_delay delay;
    vc factor;
} tabulated_leg;

LANE_CODE tabulated_leg read_leg(const float *entry)
{
    const tabulated_leg leg = {{as_integers(load(entry)), load(entry + LANES)},
                               {load(entry + (size_t)2 * LANES), load(entry + (size_t)3 * LANES)}};
    return leg;
}

LANE_CODE vi has_weight(const tabulated_leg *leg)
{
    return (leg->factor.re != 0) | (leg->factor.im != 0);
}

/* Gives the channels from `first` on for one block of pixels: as they are kept, or else as scratch
 * holds them. Those past the last receiver are 0. */
LANE_CODE void delay_channels(vc values[CHANNELS], vf weights[CHANNELS],
                              const sono_delayed_plan *plan, const sono_strip *strip, size_t block,
                              size_t first, bool is_cubic)
{
    const sono_das_problem *p = &plan->problem;
    tabulated_leg back[CHANNELS];
    bool hears[CHANNELS], any_hears = false;
    UNROLLED
    for (int c = 0; c < CHANNELS; c++) {
        const size_t r = SONO_MIN(first + c, p->n_receivers - 1);
        back[c] = read_leg(table_entry(plan, strip, block, p->n_transmits + r));
        values[c] = complex_zeros();
        weights[c] = every_lane(0);
    }
    UNROLLED
    for (int c = 0; c < CHANNELS; c++) {
        hears[c] = first + c < p->n_receivers && any_lane(has_weight(&back[c]));
        any_hears |= hears[c];
    }
    for (size_t t = 0; any_hears && t < p->n_transmits; t++) {
        const tabulated_leg out = read_leg(table_entry(plan, strip, block, t));
        if (!any_lane(has_weight(&out)))
            continue;
        const vf weight =
            square_root(out.factor.re * out.factor.re + out.factor.im * out.factor.im);
        UNROLLED
        for (int c = 0; c < CHANNELS; c++) {
            const int32_t trace = hears[c] ? p->trace_of[t * p->n_receivers + first + c] : -1;
            if (trace < 0)
                continue;
            const vc echo = interpolate(strip->in + 2 * (size_t)trace * p->n_samples,
                                        (int)p->n_samples, out.delay, back[c].delay, is_cubic);
            values[c] = add_complex_product(values[c], echo, out.factor);
            weights[c] += weight;
        }
    }
    UNROLLED
    for (int c = 0; c < CHANNELS; c++) {
        vc factor = back[c].factor;
        weights[c] = choose(has_weight(&back[c]), weights[c], every_lane(0));
        if (plan->options.output != SONO_DELAYED_CHANNELS) {
            const vf inverse = 1 / choose(weights[c] > 0, weights[c], every_lane(1));
            factor = complex_lanes(factor.re * inverse, factor.im * inverse);
        }
        values[c] = add_complex_product(complex_zeros(), values[c], factor);
    }
}

#endif
