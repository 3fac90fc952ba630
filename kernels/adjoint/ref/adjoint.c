/* The adjoint of delay and sum, and its gradient by the legs, as they are defined, in float64. */
#include "kernels/adjoint/adjoint.h"

#include <complex.h>
#include <string.h>

/* One pair's part in one pixel, which is the sum over k of factor * shares[k] * trace[first + k]
 * times both weights. */
typedef struct {
    double complex factor;
    double weights[2], shares[4], slopes[4], first;
    size_t image;
} pair_term;

static pair_term term_of(const sono_das_problem *p, sono_kept kept, size_t t, size_t r,
                         size_t pixel)
{
    const sono_pixel at = sono_pixel_of(&p->grid, pixel);
    const sono_term a = sono_leg_term(&p->transmit_legs[t], at),
                    b = sono_leg_term(&p->receive_legs[r], at);
    const double d = (a.time_s + b.time_s) * p->sample_rate_hz;
    pair_term term = {.factor = cexp(I * (p->radians_per_sample * d + p->phase_rad[t])),
                      .weights = {a.weight, b.weight},
                      .first = floor(d) - 1,
                      .image = kept == SONO_KEPT_NONE        ? 0
                               : kept == SONO_KEPT_TRANSMITS ? t
                                                             : r};
    for (int k = 0; k < 4; k++) {
        const double u = fabs(term.first + k - d), away = k < 2 ? 1 : -1;
        const bool is_inner = k == 1 || k == 2;
        if (p->interpolation == SONO_LINEAR) {
            term.shares[k] = is_inner ? 1 - u : 0;
            term.slopes[k] = is_inner ? -away : 0;
        } else {
            term.shares[k] = is_inner ? 1.5 * pow(u, 3) - 2.5 * u * u + 1
                                      : -0.5 * pow(u, 3) + 2.5 * u * u - 4 * u + 2;
            term.slopes[k] = away * (is_inner ? 4.5 * u * u - 5 * u : -1.5 * u * u + 5 * u - 4);
        }
    }
    return term;
}

/* The index in a frame of the term's sample k, or -1 if that was not recorded. */
static ptrdiff_t index_of(const sono_das_problem *p, size_t pair, const pair_term *term, int k)
{
    const double n = term->first + k;
    return p->trace_of[pair] < 0 || n < 0 || n >= (double)p->n_samples
               ? -1
               : p->trace_of[pair] * (ptrdiff_t)p->n_samples + (ptrdiff_t)n;
}

static double complex value_at(const float *values, size_t i)
{
    return values[2 * i] + I * values[2 * i + 1];
}

void sono_adjoint_ref(double *iq, const float *images, const sono_das_problem *problem,
                      sono_kept kept)
{
    const size_t n_pixels = sono_grid_size(&problem->grid), n = problem->n_receivers;
    memset(iq, 0, 2 * problem->n_traces * problem->n_samples * sizeof *iq);
    for (size_t pair = 0; pair < problem->n_transmits * n; pair++)
        for (size_t pixel = 0; pixel < n_pixels; pixel++) {
            const pair_term term = term_of(problem, kept, pair / n, pair % n, pixel);
            const double complex value = term.weights[0] * term.weights[1] * conj(term.factor) *
                                         value_at(images, term.image * n_pixels + pixel);
            for (int k = 0; k < 4; k++) {
                const ptrdiff_t i = index_of(problem, pair, &term, k);
                if (i < 0)
                    continue;
                iq[2 * i] += term.shares[k] * creal(value);
                iq[2 * i + 1] += term.shares[k] * cimag(value);
            }
        }
}

void sono_adjoint_gradient_ref(double out[3], const float *iq, const float *by_images,
                               const sono_das_problem *problem, sono_kept kept, size_t leg,
                               size_t pixel)
{
    const size_t n_pixels = sono_grid_size(&problem->grid), n = problem->n_receivers;
    const bool sends = leg < problem->n_transmits;
    out[0] = out[1] = out[2] = 0;
    for (size_t other = 0; other < (sends ? n : problem->n_transmits); other++) {
        const size_t t = sends ? leg : other, r = sends ? other : leg - problem->n_transmits;
        const pair_term term = term_of(problem, kept, t, r, pixel);
        double complex x = 0, slope = 0;
        for (int k = 0; k < 4; k++) {
            const ptrdiff_t i = index_of(problem, t * n + r, &term, k);
            x += i < 0 ? 0 : term.shares[k] * value_at(iq, (size_t)i);
            slope += i < 0 ? 0 : term.slopes[k] * value_at(iq, (size_t)i);
        }
        const double complex by_x = conj(value_at(by_images, term.image * n_pixels + pixel)) *
                                    term.factor * term.weights[sends];
        const double own = term.weights[!sends];
        out[0] += own * problem->sample_rate_hz *
                  creal(by_x * (slope + I * problem->radians_per_sample * x));
        out[1] += creal(by_x * x);
        out[2] += own * creal(by_x * I * x);
    }
}
