/* The kernels along slow time, in float64. The eigenvectors come from Jacobi's rotations, and so
 * owe nothing to the libraries that the fast paths use. */
#include "kernels/flow/flow.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static double complex value_at(const sono_ensemble_view *x, size_t frame, size_t pixel)
{
    size_t i = 2 * (frame * x->n_pixels + pixel);
    return sono_dtype_load(x->data, x->dtype, i) + I * sono_dtype_load(x->data, x->dtype, i + 1);
}

static double squared(double complex z) { return creal(z) * creal(z) + cimag(z) * cimag(z); }

double sono_power_doppler_ref(const sono_ensemble_view *x, size_t pixel)
{
    double sum = 0;
    for (size_t f = 0; f < x->n_frames; f++)
        sum += squared(value_at(x, f, pixel));
    return sum / (double)x->n_frames;
}

static double complex correlate(const sono_ensemble_view *x, size_t pixel)
{
    double complex sum = 0;
    for (size_t f = 1; f < x->n_frames; f++)
        sum += value_at(x, f, pixel) * conj(value_at(x, f - 1, pixel));
    return sum;
}

double sono_doppler_angle_ref(const sono_ensemble_view *x, size_t pixel)
{
    return carg(correlate(x, pixel));
}

sono_exact_velocity sono_exact_velocity_of(sono_ensemble_view x, const sono_velocity *v)
{
    double most = 0;
    for (size_t pixel = 0; v->range_db > 0 && pixel < x.n_pixels; pixel++)
        most = fmax(most, sono_power_doppler_ref(&x, pixel));
    return (sono_exact_velocity){x, v->nyquist, most * pow(10, -v->range_db / 10),
                                 v->least_coherence};
}

double sono_velocity_ref(const sono_exact_velocity *e, size_t pixel)
{
    double power = sono_power_doppler_ref(&e->x, pixel);
    double complex sum = correlate(&e->x, pixel);
    bool is_kept =
        power >= e->least_power && cabs(sum) >= e->least_coherence * power * (double)e->x.n_frames;
    return is_kept ? e->nyquist / SONO_PI * carg(sum) : 0;
}

static void take_out(double complex *y, const double complex *basis, size_t n_vectors, size_t n)
{
    for (const double complex *u = basis; u < basis + n_vectors * n; u += n) {
        double complex share = 0;
        for (size_t f = 0; f < n; f++)
            share += conj(u[f]) * y[f];
        for (size_t f = 0; f < n; f++)
            y[f] -= share * u[f];
    }
}

void sono_clutter_ref(double *out, const double *basis, size_t n_removed,
                      const sono_ensemble_view *x, size_t pixel)
{
    double complex *y = (double complex *)out;
    for (size_t f = 0; f < x->n_frames; f++)
        y[f] = value_at(x, f, pixel);
    take_out(y, (const double complex *)basis, n_removed, x->n_frames);
}

double sono_spread_ref(const double *u, const sono_ensemble_view *x)
{
    const double euler_gamma = 0.5772156649;
    double power = 0, log_power = 0, count = 0;
    for (size_t pixel = 0; pixel < x->n_pixels; pixel++) {
        double complex share = 0;
        for (size_t f = 0; f < x->n_frames; f++)
            share += (u[2 * f] - I * u[2 * f + 1]) * value_at(x, f, pixel);
        if (isnormal(squared(share)))
            power += squared(share), log_power += log(squared(share)), count++;
    }
    return count ? exp(log_power / count + euler_gamma) / (power / count) : 1;
}

/* The span of n_vectors tones, `step` radians a frame apart and centred on 0 Hz. As the step goes
 * to 0 it becomes the span of the polynomials. The tones themselves are too nearly parallel, so
 * each vector is the one before times exp(j step time) - 1, less its part along all before it. */
static void find_tones(double complex *basis, size_t n_vectors, size_t n, double step)
{
    for (size_t j = 0; j < n_vectors; j++) {
        double complex *u = basis + j * n;
        for (size_t f = 0; f < n; f++) {
            double time = (double)f - 0.5 * (double)(n - 1), half = 0.5 * step * time;
            u[f] = !j ? cexp(-I * half * (double)(n_vectors - 1))
                      : basis[(j - 1) * n + f] * (step ? sin(half) * cexp(I * half) : time);
        }
        take_out(u, basis, j, n);
        take_out(u, basis, j, n);
        double power = 0;
        for (size_t f = 0; f < n; f++)
            power += squared(u[f]);
        for (size_t f = 0; f < n; f++)
            u[f] /= sqrt(power);
    }
}

typedef struct {
    double complex *gram;
    const sono_ensemble_view *x;
} gram_job;

static double complex finite_at(const sono_ensemble_view *x, size_t frame, size_t pixel)
{
    size_t i = 2 * (frame * x->n_pixels + pixel);
    double real = sono_dtype_load(x->data, x->dtype, i);
    double imaginary = sono_dtype_load(x->data, x->dtype, i + 1);
    return (isfinite(real) ? real : 0) + I * (isfinite(imaginary) ? imaginary : 0);
}

static void fill_gram_row(void *context, size_t f, size_t worker)
{
    const gram_job *j = context;
    size_t n = j->x->n_frames;
    (void)worker;
    for (size_t g = 0; g <= f; g++) {
        double complex sum = 0;
        for (size_t pixel = 0; pixel < j->x->n_pixels; pixel++)
            sum += finite_at(j->x, f, pixel) * conj(finite_at(j->x, g, pixel));
        j->gram[f * n + g] = sum;
        j->gram[g * n + f] = conj(sum);
    }
}

static void turn(double complex *a, double complex *b, size_t n, size_t step, double cosine,
                 double complex sine)
{
    for (size_t i = 0; i < n * step; i += step) {
        double complex first = a[i];
        a[i] = cosine * first - conj(sine) * b[i];
        b[i] = sine * first + cosine * b[i];
    }
}

/* Makes `a` diagonal. Row i of `vectors`, which starts as zero, becomes a[i][i]'s eigenvector. */
static void diagonalise(double complex *a, double complex *vectors, size_t n)
{
    enum { MOST_SWEEPS = 60 };
    double trace = 0;
    for (size_t i = 0; i < n; i++) {
        vectors[i * n + i] = 1;
        trace += creal(a[i * n + i]);
    }
    bool turned = true;
    for (int sweep = 0; turned && sweep < MOST_SWEEPS; sweep++) {
        turned = false;
        for (size_t p = 0; p < n; p++)
            for (size_t q = p + 1; q < n; q++) {
                double size = cabs(a[p * n + q]);
                if (size <= 1e-18 * trace)
                    continue;
                double gap = creal(a[q * n + q] - a[p * n + p]);
                double angle = 0.5 * copysign(atan2(2 * size, fabs(gap)), gap);
                double complex sine = sin(angle) * a[p * n + q] / size;
                turn(a + p, a + q, n, n, cos(angle), sine);
                turn(a + p * n, a + q * n, n, 1, cos(angle), conj(sine));
                turn(vectors + p * n, vectors + q * n, n, 1, cos(angle), sine);
                a[p * n + q] = a[q * n + p] = 0;
                turned = true;
            }
    }
}

sono_status sono_svd_ref(double **out, sono_component *components, size_t n_vectors,
                         const sono_ensemble_view *x, sono_threads *threads, sono_error *err)
{
    size_t n = x->n_frames;
    double complex *gram = calloc(2 * n * n, sizeof *gram);
    *out = calloc(2 * n_vectors * n + 1, sizeof **out);
    if (!gram || !*out) {
        free(gram);
        return sono_fail_memory(err);
    }
    double complex *vectors = gram + n * n;
    sono_threads_for(threads, n, fill_gram_row, &(gram_job){gram, x});
    diagonalise(gram, vectors, n);
    for (size_t j = 0; j < n; j++) {
        size_t best = 0;
        for (size_t i = 1; i < n; i++)
            if (creal(gram[i * n + i]) > creal(gram[best * n + best]))
                best = i;
        const double *u = (const double *)(vectors + best * n);
        if (components)
            components[j] = sono_component_of(creal(gram[best * n + best]), u, n);
        if (j < n_vectors)
            memcpy(*out + 2 * j * n, u, n * sizeof *vectors);
        gram[best * n + best] = -INFINITY;
    }
    free(gram);
    return SONO_OK;
}

sono_status sono_clutter_basis_ref(double **out, const sono_clutter *c, const sono_ensemble_view *x,
                                   sono_threads *threads, sono_error *err)
{
    if (sono_clutter_is_svd(c))
        return sono_svd_ref(out, NULL, c->n_removed, x, threads, err);
    double complex *basis = calloc(c->n_removed * c->n_frames + 1, sizeof *basis);
    *out = (double *)basis;
    if (!basis)
        return sono_fail_memory(err);
    bool has_band = c->method == SONO_CLUTTER_HIGHPASS && c->n_removed > SONO_HIGHPASS_SKIRTS;
    double step_bins = has_band ? 1 - (double)SONO_HIGHPASS_SKIRTS / (double)c->n_removed : 0;
    find_tones(basis, c->n_removed, c->n_frames, 2 * SONO_PI * step_bins / (double)c->n_frames);
    return SONO_OK;
}
