/* Delay and sum with no tables: each pixel's terms are worked out when it is reached. */
#include "kernels/das.h"

#include <complex.h>
#include <stdlib.h>

typedef struct {
    double delay_samples;
    double complex phasor;
} term;

typedef struct {
    const sono_das_problem *problem;
    sono_threads *threads;
    const sono_das_call *call;
    term terms[]; /* [worker][receiver] */
} plan;

static term term_at(const sono_das_problem *p, const sono_leg *leg, sono_point at, double phase_rad)
{
    sono_term t = sono_leg_term(leg, at);
    double d = t.time_s * p->sample_rate_hz;
    return (term){d, t.weight * cexp(I * (p->radians_per_sample * d + phase_rad))};
}

static double complex read_trace(const sono_das_problem *p, const float complex *trace, double d)
{
    if (!(d > -2 && d < (double)p->n_samples + 1))
        return 0;
    double whole = floor(d), f = d - whole, g = 1 - f;
    double shares[4] = {0, g, f, 0};
    if (p->interpolation == SONO_CUBIC) {
        shares[0] = -0.5 * f * g * g;
        shares[1] = g * (1 + f - 1.5 * f * f);
        shares[2] = f * (1 + g - 1.5 * g * g);
        shares[3] = -0.5 * f * f * g;
    }
    double complex value = 0;
    for (size_t k = 0, n = (size_t)((ptrdiff_t)whole - 1); k < 4; k++, n++)
        if (n < p->n_samples)
            value += shares[k] * trace[n];
    return value;
}

static void sum_pixel(void *context, size_t pixel, size_t worker)
{
    plan *s = context;
    const sono_das_problem *p = s->problem;
    const sono_das_call *call = s->call;
    size_t n_pixels = sono_grid_size(&p->grid);
    sono_point at = sono_grid_pixel(&p->grid, pixel);
    term *b = s->terms + worker * p->n_receivers;
    float complex *out = (float complex *)call->out + pixel;
    for (size_t r = 0; r < p->n_receivers; r++)
        b[r] = term_at(p, &p->receive_legs[r], at, 0);
    for (size_t f = 0; f < call->n_frames; f++) {
        const float complex *in = (const float complex *)call->in + f * p->n_traces * p->n_samples;
        double complex total = 0;
        for (size_t t = call->first_transmit; t < call->first_transmit + call->n_transmits; t++) {
            term a = term_at(p, &p->transmit_legs[t], at, p->phase_rad[t]);
            double complex sum = 0;
            for (size_t r = 0; r < p->n_receivers; r++) {
                int32_t trace = p->trace_of[t * p->n_receivers + r];
                if (trace >= 0)
                    sum += b[r].phasor * read_trace(p, in + (size_t)trace * p->n_samples,
                                                    a.delay_samples + b[r].delay_samples);
            }
            total += a.phasor * sum;
            if (p->per_transmit)
                out[(f * p->n_transmits + t) * n_pixels] = a.phasor * sum;
        }
        if (!p->per_transmit)
            out[f * n_pixels] =
                total + (call->n_transmits < p->n_transmits ? out[f * n_pixels] : 0);
    }
}

static const char *declines(const sono_das_problem *problem, const sono_target *target)
{
    (void)target;
    return problem->demodulation ? "takes IQ only" : NULL;
}

static size_t bytes(const sono_das_problem *problem, const sono_target *target)
{
    return sizeof(plan) + sono_threads_count(target->threads) * problem->n_receivers * sizeof(term);
}

static sono_status create(void **out, const sono_das_problem *problem, const sono_target *target,
                          sono_error *err)
{
    plan *s = *out = malloc(bytes(problem, target));
    if (!s)
        return sono_fail_memory(err);
    s->problem = problem;
    s->threads = target->threads;
    return SONO_OK;
}

static sono_status run(void *state, const sono_das_call *call, sono_error *err)
{
    plan *s = state;
    (void)err;
    s->call = call;
    sono_threads_for(s->threads, sono_grid_size(&s->problem->grid), sum_pixel, s);
    return SONO_OK;
}

const sono_das_variant sono_das_portable = {
    "portable", "any processor", SONO_UNIT_PORTABLE, declines, bytes, create, run, free,
};
