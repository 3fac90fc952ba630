#include "kernels/views/moveout.h"

#include <complex.h>

#include "model/refraction/refraction.h"

enum { MOST_MIDDLE_TRACES = 32 };

/* Only the first layer lies over the surface. Its speed need not be the acquisition's, which the
 * legs were made with: a plane wave keeps its slowness along the probe, and an element's ray is
 * straight. */
static sono_term term_at(const sono_leg *leg, sono_point at)
{
    if (leg->timing == SONO_TIMING_STRAIGHT)
        return sono_straight_term(leg, at);
    const double slowness = leg->refraction->medium.layers.slowness_s_per_m[0];
    if (leg->kind == SONO_LEG_ELEMENT) {
        sono_leg in_layer = *leg;
        in_layer.slowness_s_per_m = (leg->is_round_trip ? 2 : 1) * slowness;
        return sono_straight_term(&in_layer, at);
    }
    if (leg->kind != SONO_LEG_PLANE)
        return sono_refracted_guess(leg, at);
    const double along = leg->slowness_s_per_m * hypot(leg->direction.x, leg->direction.y);
    const double down = sqrt(fmax(slowness * slowness - along * along, 0));
    sono_term term = sono_straight_term(leg, at);
    term.time_s += at.z * (down - leg->slowness_s_per_m * leg->direction.z);
    return term;
}

/* Leaves out a pair that was not recorded, or whose element is dead. */
static void add_pair(sono_gather *g, const sono_das_problem *p, size_t transmit, size_t receiver)
{
    const int32_t trace =
        transmit < p->n_transmits ? p->trace_of[transmit * p->n_receivers + receiver] : -1;
    if (trace < 0)
        return;
    g->pairs[g->n_traces].transmit = transmit;
    g->pairs[g->n_traces].receiver = receiver;
    g->pairs[g->n_traces++].trace = (size_t)trace;
}

/* The transmit in which this element sends alone, or n_transmits. */
static size_t find_sender(const sono_das_problem *p, size_t element)
{
    size_t t = 0;
    while (t < p->n_transmits &&
           sono_distance(p->transmit_legs[t].position_m, p->receive_legs[element].position_m) > 0)
        t++;
    return t;
}

static void choose_element(sono_gather *g, const sono_das_problem *p)
{
    const size_t least_traces = 6, n = p->n_receivers;
    const size_t wanted = SONO_MIN(2 * n / 3, (size_t)MOST_MIDDLE_TRACES);
    /* A half matrix has traces on one side of the sender only. */
    for (size_t side = 0; side < 2 && wanted >= least_traces; side++) {
        const size_t sender = side ? n - 1 - (n - wanted / 2) / 2 : (n - wanted / 2) / 2;
        const size_t transmit = find_sender(p, sender), first = side ? sender + 1 - wanted : sender;
        for (size_t r = first; r < first + wanted; r++)
            add_pair(g, p, transmit, r);
        if (2 * g->n_traces > wanted)
            return;
        g->n_traces = 0;
    }
}

/* The sine of a wave's angle to z, at a point. */
static double find_sine(const sono_leg *wave, sono_point at, const sono_surface_search *s)
{
    const sono_point beside = {at.x + s->wavelength_m, at.y, at.z};
    return (term_at(wave, beside).time_s - term_at(wave, at).time_s) / s->period_s;
}

static sono_point point_under(const sono_das_problem *p, size_t element,
                              const sono_surface_search *s)
{
    const sono_point at = p->receive_legs[element].position_m;
    return (sono_point){at.x, at.y, 0.5 * (s->z.first + s->z.last)};
}

/* The wave that lights a point most nearly from straight above. */
static size_t find_straight_wave(const sono_das_problem *p, sono_point at,
                                 const sono_surface_search *s)
{
    size_t best = 0;
    double least_cost = INFINITY;
    for (size_t t = 0; t < p->n_transmits; t++) {
        const sono_leg *wave = &p->transmit_legs[t];
        const double cost = fabs(find_sine(wave, at, s)) - fabs(term_at(wave, at).weight);
        best = cost < least_cost ? t : best;
        least_cost = fmin(cost, least_cost);
    }
    return best;
}

/* The second wave differs enough from the first to tell, and yet lights the same places. */
static void choose_waves(sono_gather *gathers, const sono_das_problem *p, size_t step,
                         const sono_surface_search *s)
{
    const double wanted_sine = 5 * s->wavelength_m / s->aperture_m;
    const sono_point middle = point_under(p, p->n_receivers / 2, s);
    const size_t straight = find_straight_wave(p, middle, s);
    const double sine = find_sine(&p->transmit_legs[straight], middle, s);
    size_t aside = straight;
    double least_miss = INFINITY;
    for (size_t t = 0; t < p->n_transmits; t++) {
        const double apart = fabs(find_sine(&p->transmit_legs[t], middle, s) - sine);
        const double miss = fabs(log(apart / wanted_sine));
        aside = miss < least_miss ? t : aside;
        least_miss = fmin(miss, least_miss);
    }
    for (size_t r = 0; r < p->n_receivers && aside != straight; r += step) {
        const int32_t *traces = p->trace_of + r;
        if (traces[straight * p->n_receivers] < 0 || traces[aside * p->n_receivers] < 0)
            continue;
        add_pair(&gathers[SONO_GATHER_MIDDLE], p, straight, r);
        add_pair(&gathers[SONO_GATHER_ASIDE], p, aside, r);
    }
}

/* The transmit whose echo an element hears from most nearly straight under it. */
static size_t find_sender_over(const sono_das_problem *p, size_t element,
                               const sono_surface_search *s)
{
    const size_t own = find_sender(p, element);
    return own < p->n_transmits && p->transmit_legs[own].kind == SONO_LEG_ELEMENT
               ? own
               : find_straight_wave(p, point_under(p, element, s), s);
}

void sono_gathers_choose(sono_gather *gathers, const sono_das_problem *p,
                         const sono_surface_search *search, double pitch_m)
{
    /* A full matrix averages out much of its grating lobes. Waves and pulse-echo scans do not. */
    const bool has_single_senders = p->transmit_legs->kind == SONO_LEG_ELEMENT;
    const double coarse_wavelengths = has_single_senders ? 2.1 : 1.05;
    const size_t step = (p->n_receivers - 1) / SONO_MOST_GATHER_TRACES + 1;
    sono_gather *across = &gathers[SONO_GATHER_ACROSS];
    for (size_t i = 0; i < SONO_N_GATHERS; i++)
        gathers[i].n_traces = 0;
    if (has_single_senders)
        choose_element(&gathers[SONO_GATHER_MIDDLE], p);
    else
        choose_waves(gathers, p, step, search);
    if (pitch_m < coarse_wavelengths * search->wavelength_m)
        return;
    for (size_t r = 0; r < p->n_receivers; r += step)
        add_pair(across, p, find_sender_over(p, r, search), r);
}

typedef struct {
    double due;   /* in samples */
    size_t point; /* of the surface, from which it comes */
} echo;

static sono_point point_of(const sono_surface *s, size_t i, const sono_das_problem *p)
{
    return (sono_point){s->points[i].x_m, p->receive_legs->position_m.y, s->points[i].z_m};
}

/* By Fermat's principle. */
static echo predict_echo(const sono_gather *g, size_t pair, const sono_das_problem *p,
                         const sono_surface *s)
{
    const sono_leg *sender = &p->transmit_legs[g->pairs[pair].transmit];
    const sono_leg *hearer = &p->receive_legs[g->pairs[pair].receiver];
    echo first = {INFINITY, 0};
    for (size_t i = 0; i < s->n_points; i++) {
        const sono_point at = point_of(s, i, p);
        const double due =
            (term_at(sender, at).time_s + term_at(hearer, at).time_s) * p->sample_rate_hz;
        first = due < first.due ? (echo){due, i} : first;
    }
    return first;
}

/* At an end, the echo comes from a part of the surface that was not seen. */
static bool is_within(echo e, const sono_surface *s)
{
    return e.point > 0 && e.point + 1 < s->n_points;
}

static double complex read_trace(const sono_gather *g, size_t pair, const sono_das_problem *p,
                                 double samples)
{
    if (!(samples >= 0 && samples < (double)p->n_samples - 1))
        return 0;
    const float *at = g->samples + 2 * (pair * p->n_samples + (size_t)samples);
    const double share = samples - floor(samples);
    return at[0] + share * (at[2] - at[0]) + I * (at[1] + share * (at[3] - at[1]));
}

static double power_of(double complex value)
{
    return creal(value) * creal(value) + cimag(value) * cimag(value);
}

/* Where the envelope is highest within n_periods of `middle`, to half a period. */
static double find_strongest(const sono_gather *g, size_t pair, const sono_das_problem *p,
                             double middle, double period, int n_periods)
{
    double best = middle, most_power = 0;
    for (int k = -2 * n_periods; k <= 2 * n_periods; k++) {
        const double at = middle + 0.5 * k * period, power = power_of(read_trace(g, pair, p, at));
        best = power > most_power ? at : best;
        most_power = fmax(power, most_power);
    }
    return best;
}

/* When one element sends, a flaw's echo is early by up to offset^2 / (4 depth) of path. The gather
 * is summed along the surface's own times, and along times that are early by ever more of that. */
static bool comes_early(const sono_gather *g, const sono_das_problem *p,
                        const sono_surface *surface, const sono_surface_search *search)
{
    enum { N_STEPS = 32 };
    const double least_gain = 1.3, widest_offset_by_depth = 0.7;
    const sono_leg *sender = &p->transmit_legs[g->pairs->transmit];
    const double samples_per_m = search->period_s * p->sample_rate_hz / search->wavelength_m;
    const double depth_m = surface->points[surface->n_points / 2].z_m - sender->position_m.z;
    double complex sums[N_STEPS] = {0};
    for (size_t i = 0; i < g->n_traces; i++) {
        const sono_leg *hearer = &p->receive_legs[g->pairs[i].receiver];
        const double offset_m = sono_distance(sender->position_m, hearer->position_m);
        if (offset_m > widest_offset_by_depth * depth_m)
            continue;
        const echo e = predict_echo(g, i, p, surface);
        if (!is_within(e, surface))
            continue;
        const double step = samples_per_m * offset_m * offset_m / (4 * depth_m * N_STEPS);
        const double complex turn = cexp(-I * p->radians_per_sample * step);
        double complex phasor = copysign(1, hearer->gain) * cexp(I * p->radians_per_sample * e.due);
        for (int k = 0; k < N_STEPS; k++, phasor *= turn)
            sums[k] += phasor * read_trace(g, i, p, e.due - k * step);
    }
    for (int k = 1; k < N_STEPS; k++)
        if (cabs(sums[k]) > least_gain * cabs(sums[0]))
            return true;
    return false;
}

/* A surface turns its echo as the wave is turned. A flaw's echo keeps its shape, and only comes
 * sooner or later. So the two gathers are correlated, with one lag for all receivers. */
static bool keeps_its_shape(const sono_gather *one, const sono_gather *other,
                            const sono_das_problem *p, const sono_surface *surface,
                            const sono_surface_search *search)
{
    enum { N_TIMES = 7, N_LAGS = 25 };
    const double least_correlation = 0.8, most_expected = 0.5;
    const double period = search->period_s * p->sample_rate_hz;
    double dues[SONO_MOST_GATHER_TRACES], least_lag = INFINITY, most_lag = -INFINITY, weights = 0;
    double complex expected = 0;
    for (size_t i = 0; i < one->n_traces; i++) {
        /* A false ridge may follow the echo at a few receivers only. */
        dues[i] = find_strongest(one, i, p, predict_echo(one, i, p, surface).due, period, 10);
        sono_point at = p->receive_legs[one->pairs[i].receiver].position_m;
        at.z = surface->points[surface->n_points / 2].z_m;
        const double lag = (term_at(&p->transmit_legs[other->pairs->transmit], at).time_s -
                            term_at(&p->transmit_legs[one->pairs->transmit], at).time_s) *
                           p->sample_rate_hz;
        const double weight = power_of(read_trace(one, i, p, dues[i]));
        expected += weight * cexp(2 * SONO_PI * I * lag / period);
        weights += weight;
        least_lag = fmin(least_lag, lag);
        most_lag = fmax(most_lag, lag);
    }
    /* With narrow beams or close angles, a plate's echoes are alike too. */
    if (cabs(expected) >= most_expected * weights)
        return false;
    const double first_lag = least_lag - period;
    const double lag_step = (most_lag + period - first_lag) / (N_LAGS - 1);
    double complex products[N_LAGS] = {0};
    double power = 0, other_powers[N_LAGS] = {0};
    for (size_t i = 0; i < one->n_traces; i++)
        for (int n = 0; n < N_TIMES; n++) {
            const double at = dues[i] + (n - 0.5 * (N_TIMES - 1)) * period;
            const double complex value = read_trace(one, i, p, at);
            power += power_of(value);
            for (int k = 0; k < N_LAGS; k++) {
                const double complex later = read_trace(other, i, p, at + first_lag + k * lag_step);
                products[k] += conj(value) * later;
                other_powers[k] += power_of(later);
            }
        }
    for (int k = 0; k < N_LAGS; k++)
        if (power_of(products[k]) > pow(least_correlation, 2) * power * other_powers[k])
            return true;
    return false;
}

/* The envelope when an echo is due, or 0 if that is not about where it peaks. */
static double find_peak(const sono_gather *g, size_t pair, const sono_das_problem *p, double due,
                        double period)
{
    const double least_share = 0.8, height = cabs(read_trace(g, pair, p, due));
    const double strongest = find_strongest(g, pair, p, due, period, 2);
    return height < least_share * cabs(read_trace(g, pair, p, strongest)) ? 0 : height;
}

/* A grating lobe has the phases of a surface, but its times are off by a period more from each
 * element to the next. So the surface is kept where its echo peaks when due at several elements in
 * a row. The outermost elements do not count, since the lobes curl round them. */
static void keep_echoing(sono_surface *surface, const sono_gather *g, const sono_das_problem *p,
                         const sono_surface_search *search)
{
    const size_t n_outer = g->n_traces < 12 ? 1 : 2, least_run = 4;
    /* A concave surface focuses a wave, so neighbours may hear it from places further apart. */
    const bool is_wave =
        p->transmit_legs->kind != SONO_LEG_ELEMENT && !p->receive_legs->is_round_trip;
    const double least_share = 0.1, most_spread = is_wave ? 4.5 : 2.5;
    size_t points[SONO_MOST_GATHER_TRACES];
    double heights[SONO_MOST_GATHER_TRACES], highest = 0;
    bool is_kept[SONO_MOST_SURFACE_COLUMNS] = {0};
    for (size_t i = 0; i < g->n_traces; i++) {
        const echo e = predict_echo(g, i, p, surface);
        points[i] = e.point;
        heights[i] = is_within(e, surface)
                         ? find_peak(g, i, p, e.due, search->period_s * p->sample_rate_hz)
                         : 0;
        highest = fmax(highest, heights[i]);
    }
    size_t first = 0, last = 0, n_run = 0;
    for (size_t i = n_outer; i + n_outer < g->n_traces; i++) {
        if (!(heights[i] > least_share * highest))
            continue;
        const double apart_m = sono_distance(p->receive_legs[g->pairs[i].receiver].position_m,
                                             p->receive_legs[g->pairs[last].receiver].position_m);
        const double moved_m = surface->points[points[i]].x_m - surface->points[points[last]].x_m;
        /* One element between the two may be dead. */
        n_run = n_run && i - last <= 2 && fabs(moved_m) <= most_spread * apart_m ? n_run + 1 : 1;
        first = n_run == 1 ? i : first;
        last = i;
        for (size_t k = SONO_MIN(points[first], points[last]);
             n_run >= least_run && k <= SONO_MAX(points[first], points[last]); k++)
            is_kept[k] = true;
    }
    sono_surface_keep(surface, is_kept, search);
}

void sono_gathers_check(sono_surface *surface, const sono_gather *gathers,
                        const sono_das_problem *p, const sono_surface_search *search)
{
    const sono_gather *middle = &gathers[SONO_GATHER_MIDDLE], *aside = &gathers[SONO_GATHER_ASIDE];
    if (surface->n_points && middle->n_traces &&
        (aside->n_traces ? keeps_its_shape(middle, aside, p, surface, search)
                         : comes_early(middle, p, surface, search)))
        surface->n_points = 0;
    if (surface->n_points && gathers[SONO_GATHER_ACROSS].n_traces)
        keep_echoing(surface, &gathers[SONO_GATHER_ACROSS], p, search);
}
