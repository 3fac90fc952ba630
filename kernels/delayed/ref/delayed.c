/* Delayed channels and the adaptive methods as their definitions read, in float64. */
#include "kernels/delayed/delayed.h"

#include <complex.h>
#include <stdlib.h>

typedef struct {
    double complex sum;
    double transmit_weight; /* of the pairs that count; 0 outside the aperture */
    double term_power;
} channel;

static double weight_of(const sono_leg *leg, sono_pixel pixel)
{
    double weight = fabs(sono_leg_term(leg, pixel).weight);
    return weight > SONO_LEAST_LEG_WEIGHT * fabs(leg->gain) ? weight : 0;
}

/* Each pair is a delay and sum of its own. */
static channel delay(const sono_das_problem *p, const void *iq, sono_dtype dtype, size_t pixel,
                     size_t receiver)
{
    const sono_pixel at = sono_pixel_of(&p->grid, pixel);
    channel c = {0};
    if (weight_of(&p->receive_legs[receiver], at) == 0)
        return c;
    sono_das_problem pair = *p;
    pair.method = SONO_METHOD_DAS;
    pair.n_transmits = pair.n_receivers = 1;
    pair.receive_legs = &p->receive_legs[receiver];
    for (size_t t = 0; t < p->n_transmits; t++) {
        pair.transmit_legs = &p->transmit_legs[t];
        pair.phase_rad = &p->phase_rad[t];
        pair.trace_of = &p->trace_of[t * p->n_receivers + receiver];
        double value[2], weight = *pair.trace_of < 0 ? 0 : weight_of(pair.transmit_legs, at);
        if (weight == 0)
            continue;
        c.term_power += sono_das_ref(value, &pair, iq, dtype, pixel, 0, 1);
        c.sum += value[0] + I * value[1];
        c.transmit_weight += weight;
    }
    return c;
}

double sono_delayed_channel_ref(double out[2], const sono_das_problem *problem, const void *iq,
                                sono_dtype dtype, size_t pixel, size_t receiver)
{
    channel c = delay(problem, iq, dtype, pixel, receiver);
    out[0] = creal(c.sum);
    out[1] = cimag(c.sum);
    return c.term_power;
}

/* The aperture of a pixel, in its own row and those that are averaged with it. */
typedef struct {
    size_t n, n_rows, own_row;
    double complex *means; /* [channel][row] */
    double complex *sums;  /* [channel] */
    double weight, peak;
} aperture;

static double complex mean_at(const aperture *a, size_t i, size_t row)
{
    return a->means[i * a->n_rows + row];
}

/* Solves matrix x = 1 in place, by Gaussian elimination. */
static void solve_for_ones(double complex *x, double complex *matrix, size_t n)
{
    for (size_t i = 0; i < n; i++)
        x[i] = 1;
    for (size_t j = 0; j < n; j++)
        for (size_t i = j + 1; i < n; i++) {
            double complex times = matrix[i * n + j] / matrix[j * n + j];
            for (size_t k = j; k < n; k++)
                matrix[i * n + k] -= times * matrix[j * n + k];
            x[i] -= times * x[j];
        }
    for (size_t i = n; i-- > 0;) {
        for (size_t k = i + 1; k < n; k++)
            x[i] -= matrix[i * n + k] * x[k];
        x[i] /= matrix[i * n + i];
    }
}

static double complex minimum_variance(const aperture *a, const sono_delayed_options *o,
                                       double complex *workspace)
{
    const size_t size = (size_t)sono_subarray_size(o, (int)a->n), n_subarrays = a->n - size + 1;
    double complex *weights = workspace, *covariance = workspace + size, y = 0, gain = 0;
    double trace = 0;
    for (size_t i = 0; i < size; i++) {
        for (size_t j = 0; j <= i; j++) {
            double complex sum = 0;
            for (size_t k = 0; k < n_subarrays; k++)
                for (size_t row = 0; row < a->n_rows; row++)
                    sum += mean_at(a, k + i, row) * conj(mean_at(a, k + j, row));
            covariance[j * size + i] = conj(sum);
            covariance[i * size + j] = sum;
        }
        trace += creal(covariance[i * size + i]);
    }
    for (size_t i = 0; i < size; i++)
        covariance[i * size + i] += o->diagonal_loading * trace / (double)size;
    solve_for_ones(weights, covariance, size);
    for (size_t i = 0; i < size; i++) {
        gain += conj(weights[i]);
        for (size_t k = 0; k < n_subarrays; k++)
            y += conj(weights[i]) * mean_at(a, k + i, a->own_row);
    }
    return a->weight * y / (gain * (double)n_subarrays);
}

static double correlate(const aperture *a, size_t i, size_t j)
{
    double sum = 0;
    for (size_t row = 0; row < a->n_rows; row++)
        sum += creal(mean_at(a, i, row) * conj(mean_at(a, j, row)));
    return sum;
}

static double short_lag_coherence(const aperture *a, const sono_delayed_options *o)
{
    const size_t n_lags = (size_t)sono_max_lag(o, (int)a->n);
    const double least = SONO_SLSC_FLOOR * a->peak * a->peak;
    double mean = 0;
    for (size_t lag = 1; lag <= n_lags; lag++)
        for (size_t i = 0, j = lag; j < a->n; i++, j++)
            mean += correlate(a, i, j) /
                    sqrt((correlate(a, i, i) + least) * (correlate(a, j, j) + least)) /
                    (double)((a->n - lag) * n_lags);
    return fmax(mean, 0);
}

/* The standard deviation of the phases of the channels that have one, or of their opposites. */
static double phase_spread(const aperture *a, bool is_opposite)
{
    double n = 0, mean = 0, squares = 0;
    for (size_t i = 0; i < a->n; i++) {
        if (a->sums[i] == 0)
            continue;
        double phase = atan2(cimag(a->sums[i]) + 0.0, creal(a->sums[i]));
        if (is_opposite)
            phase += phase < 0 ? SONO_PI : -SONO_PI;
        double step = phase - mean;
        mean += step / ++n;
        squares += step * (phase - mean);
    }
    return sqrt(squares / fmax(n, 1));
}

static double complex phase_coherence(const aperture *a, const sono_delayed_options *o)
{
    const double of_noise = SONO_PI / sqrt(3);
    const double spread = fmin(phase_spread(a, false), phase_spread(a, true));
    double complex sum = 0;
    for (size_t i = 0; i < a->n; i++)
        sum += a->sums[i];
    return sum * fmax(0, 1 - o->phase_sensitivity * spread / of_noise);
}

static void gather_aperture(aperture *a, const sono_das_problem *p, const void *iq,
                            sono_dtype dtype, size_t pixel)
{
    const size_t row_size = p->grid.x.count * p->grid.y.count;
    for (size_t r = 0; r < p->n_receivers; r++) {
        const channel own = delay(p, iq, dtype, pixel, r);
        if (own.transmit_weight == 0)
            continue;
        for (size_t row = 0; row < a->n_rows; row++) {
            const size_t other = pixel + row * row_size - a->own_row * row_size;
            const channel c = other == pixel ? own : delay(p, iq, dtype, other, r);
            const double complex mean = c.transmit_weight > 0 ? c.sum / c.transmit_weight : 0;
            a->means[a->n * a->n_rows + row] = mean;
            a->peak = fmax(a->peak, fmax(fabs(creal(mean)), fabs(cimag(mean))));
        }
        a->sums[a->n++] = own.sum;
        a->weight += own.transmit_weight;
    }
}

bool sono_delayed_method_ref(double out[2], const sono_delayed_options *o,
                             const sono_das_problem *p, const void *iq, sono_dtype dtype,
                             size_t pixel)
{
    const size_t row = pixel / (p->grid.x.count * p->grid.y.count);
    const size_t size = (size_t)sono_subarray_size(o, (int)p->n_receivers);
    aperture a = {.own_row = SONO_MIN(row, o->n_rows_averaged)};
    a.n_rows = a.own_row + 1 + SONO_MIN(p->grid.z.count - 1 - row, o->n_rows_averaged);
    a.means = calloc((a.n_rows + 1) * p->n_receivers + size * (size + 1), sizeof *a.means);
    if (!a.means)
        return false;
    a.sums = a.means + a.n_rows * p->n_receivers;
    gather_aperture(&a, p, iq, dtype, pixel);
    double complex y = 0;
    if (o->output == SONO_DELAYED_PHASE_COHERENCE)
        y = phase_coherence(&a, o);
    else if (a.peak >= SONO_LEAST_CHANNEL)
        y = o->output == SONO_DELAYED_SLSC ? short_lag_coherence(&a, o)
                                           : minimum_variance(&a, o, a.sums + p->n_receivers);
    out[0] = creal(y);
    out[1] = cimag(y);
    free(a.means);
    return true;
}
