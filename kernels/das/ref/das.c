/* Delay and sum as its definition reads, in float64. */
#include "kernels/das/ref/das_input.h"

#include <complex.h>

/* The share of a sample that lies u samples from the place being read. */
static double share(sono_interpolation interpolation, double u)
{
    u = fabs(u);
    if (interpolation == SONO_LINEAR)
        return fmax(0, 1 - u);
    if (u < 1)
        return (1.5 * u - 2.5) * u * u + 1;
    return u < 2 ? ((-0.5 * u + 2.5) * u - 4) * u + 2 : 0;
}

static double complex load(const void *iq, sono_dtype dtype, size_t i)
{
    return sono_dtype_is_complex(dtype)
               ? sono_dtype_load(iq, dtype, 2 * i) + I * sono_dtype_load(iq, dtype, 2 * i + 1)
               : sono_dtype_load(iq, dtype, i);
}

static double complex demodulated(const void *rf, const sono_demodulation *d, size_t i)
{
    double value[2];
    sono_demodulate_value_ref(value, rf, d, i);
    return value[0] + I * value[1];
}

/* A frame of samples, or of RF if there is a demodulation. */
typedef struct {
    const void *values;
    sono_dtype dtype;
    const sono_demodulation *demodulation;
} frame;

static double complex read_trace(const sono_das_problem *problem, frame in, size_t trace,
                                 double delay_samples)
{
    double complex value = 0;
    for (int k = -1; k <= 2; k++) {
        double n = floor(delay_samples) + k;
        if (n < 0 || n >= (double)problem->n_samples)
            continue;
        size_t i = trace * problem->n_samples + (size_t)n;
        value += share(problem->interpolation, n - delay_samples) *
                 (in.demodulation ? demodulated(in.values, in.demodulation, i)
                                  : load(in.values, in.dtype, i));
    }
    return value;
}

static double sum_pairs(sono_das_sums *out, const sono_das_problem *problem, frame in, size_t pixel,
                        size_t first_transmit, size_t n_transmits)
{
    sono_pixel p = sono_pixel_of(&problem->grid, pixel);
    bool takes_roots = sono_method_takes_roots(problem->method);
    double term_power = 0;
    *out = (sono_das_sums){0};
    for (size_t t = first_transmit; t < first_transmit + n_transmits; t++) {
        sono_term a = sono_leg_term(&problem->transmit_legs[t], p);
        for (size_t r = 0; r < problem->n_receivers; r++) {
            int32_t trace = problem->trace_of[t * problem->n_receivers + r];
            if (trace < 0)
                continue;
            sono_term b = sono_leg_term(&problem->receive_legs[r], p);
            double d = (a.time_s + b.time_s) * problem->sample_rate_hz, w = a.weight * b.weight;
            double complex x = read_trace(problem, in, (size_t)trace, d) *
                               cexp(I * (problem->radians_per_sample * d + problem->phase_rad[t]));
            if (takes_roots && x != 0)
                x /= sqrt(cabs(x));
            double squared = creal(x) * creal(x) + cimag(x) * cimag(x);
            double power = (takes_roots ? w * w : fabs(w)) * squared;
            sono_das_sums_add(out, (sono_das_sums){w * creal(x), w * cimag(x), power, fabs(w)});
            term_power += w * w * squared;
        }
    }
    return term_power;
}

double sono_das_ref_sums(sono_das_sums *out, const sono_das_problem *problem, const void *iq,
                         sono_dtype dtype, size_t pixel, size_t first_transmit, size_t n_transmits)
{
    return sum_pairs(out, problem, (frame){iq, dtype, NULL}, pixel, first_transmit, n_transmits);
}

void sono_das_ref_input_sums(sono_das_sums *out, const sono_das_problem *problem, const void *in,
                             size_t pixel, size_t first_transmit, size_t n_transmits)
{
    sum_pairs(out, problem, (frame){in, SONO_C64, problem->demodulation}, pixel, first_transmit,
              n_transmits);
}

double sono_das_ref(double out[2], const sono_das_problem *problem, const void *iq,
                    sono_dtype dtype, size_t pixel, size_t first_transmit, size_t n_transmits)
{
    sono_das_sums part;
    double term_power =
        sono_das_ref_sums(&part, problem, iq, dtype, pixel, first_transmit, n_transmits);
    sono_das_sums all = part;
    if (problem->method != SONO_METHOD_DAS && n_transmits < problem->n_transmits)
        sono_das_ref_sums(&all, problem, iq, dtype, pixel, 0, problem->n_transmits);
    sono_method_share(out, problem->method, part, all);
    return term_power;
}
