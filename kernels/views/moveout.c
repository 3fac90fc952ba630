#include "kernels/views/moveout.h"

#include <complex.h>

sono_gather sono_gather_choose(const sono_das_problem *p)
{
    const size_t least_traces = 6, n = p->n_receivers;
    const size_t wanted = SONO_MIN(2 * n / 3, (size_t)SONO_MOST_GATHER_TRACES);
    /* A half matrix has consecutive traces on one side of the sender only. */
    for (size_t side = 0; side < 2 && wanted >= least_traces; side++) {
        const size_t sender = side ? n - 1 - (n - wanted / 2) / 2 : (n - wanted / 2) / 2;
        sono_gather g = {.first_receiver = side ? sender + 1 - wanted : sender, .n_traces = wanted};
        while (g.transmit < p->n_transmits &&
               (p->transmit_legs[g.transmit].kind != SONO_LEG_ELEMENT ||
                sono_distance(p->transmit_legs[g.transmit].position_m,
                              p->receive_legs[sender].position_m) > 0))
            g.transmit++;
        if (g.transmit == p->n_transmits)
            continue;
        /* The trace of a dead element is in its place too, and is only not used. */
        const int32_t *traces = p->trace_of + g.transmit * n + g.first_receiver;
        size_t i = 1;
        while (i < wanted && (traces[i] < 0 || traces[i] == traces[0] + (int32_t)i))
            i++;
        g.first_trace = (size_t)traces[0];
        if (i == wanted && traces[0] >= 0 && traces[wanted - 1] >= 0)
            return g;
    }
    return (sono_gather){0};
}

static double shortest_path_m(const sono_surface *s, sono_point from, sono_point to)
{
    double lengths_m[SONO_MOST_SURFACE_COLUMNS];
    size_t best = 0;
    for (size_t i = 0; i < s->n_points; i++) {
        const sono_point at = {s->points[i].x_m, from.y, s->points[i].z_m};
        lengths_m[i] = sono_distance(from, at) + sono_distance(at, to);
        best = lengths_m[i] < lengths_m[best] ? i : best;
    }
    /* At an end, the echo comes from a part of the surface that was not seen. */
    return best == 0 || best + 1 == s->n_points ? NAN : lengths_m[best];
}

static double complex read_trace(const float *trace, const sono_das_problem *p, double samples)
{
    if (!(samples >= 0 && samples < (double)p->n_samples - 1))
        return 0;
    const float *at = trace + 2 * (size_t)samples;
    const double share = samples - floor(samples);
    return at[0] + share * (at[2] - at[0]) + I * (at[1] + share * (at[3] - at[1]));
}

/* A flaw's echo is early by up to offset^2 / (4 depth) of path. The gather is summed along the
 * surface's own times, and along times that are early by ever more of that. */
bool sono_gather_contradicts(const sono_gather *g, const float *traces, const sono_das_problem *p,
                             const sono_surface *surface, double slowness_s_per_m)
{
    enum { N_STEPS = 32 };
    const double least_gain = 1.3, widest_offset_by_depth = 0.7;
    const sono_leg *sender = &p->transmit_legs[g->transmit];
    const double samples_per_m = slowness_s_per_m * p->sample_rate_hz;
    const double depth_m = surface->points[surface->n_points / 2].z_m - sender->position_m.z;
    double complex sums[N_STEPS] = {0};
    for (size_t i = 0; i < g->n_traces; i++) {
        const size_t r = g->first_receiver + i;
        const sono_leg *hearer = &p->receive_legs[r];
        const double offset_m = sono_distance(sender->position_m, hearer->position_m);
        if (offset_m > widest_offset_by_depth * depth_m ||
            p->trace_of[g->transmit * p->n_receivers + r] < 0)
            continue;
        const double due =
            samples_per_m * shortest_path_m(surface, sender->position_m, hearer->position_m) +
            (sender->offset_s + hearer->offset_s) * p->sample_rate_hz;
        if (isnan(due))
            continue;
        const double step = samples_per_m * offset_m * offset_m / (4 * depth_m * N_STEPS);
        const double complex turn = cexp(-I * p->radians_per_sample * step);
        double complex phasor = copysign(1, hearer->gain) * cexp(I * p->radians_per_sample * due);
        for (int k = 0; k < N_STEPS; k++, phasor *= turn)
            sums[k] += phasor * read_trace(traces + 2 * i * p->n_samples, p, due - k * step);
    }
    for (int k = 1; k < N_STEPS; k++)
        if (cabs(sums[k]) > least_gain * cabs(sums[0]))
            return true;
    return false;
}
