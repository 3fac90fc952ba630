#include "kernels/tomography/fit.h"

#include <stdlib.h>
#include <string.h>

static void add_scaled(double *restrict to, double times, const double *restrict from, size_t n)
{
    for (size_t i = 0; i < n; i++)
        to[i] += times * from[i];
}

/* Cholesky's U, with U^T U the matrix, in place in the upper triangle. */
static void factor(double *u, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        double *row = u + i * n;
        for (size_t k = 0; k < i; k++)
            add_scaled(row + i, -u[k * n + i], u + k * n + i, n - i);
        const double scale = 1 / sqrt(fmax(row[i], 1e-9));
        for (size_t k = i; k < n; k++)
            row[k] *= scale;
    }
}

/* Solves U^T x = b in place. */
static void solve_lower(double *x, const double *u, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        x[i] /= u[i * n + i];
        add_scaled(x + i + 1, -x[i], u + i * n + i + 1, n - i - 1);
    }
}

static void solve_upper(double *x, const double *u, size_t n)
{
    for (size_t i = n; i-- > 0;) {
        for (size_t k = i + 1; k < n; k++)
            x[i] -= u[i * n + k] * x[k];
        x[i] /= u[i * n + i];
    }
}

/* Makes the penalty on each pair of neighbours quadratic, about their present difference. `shift`
 * is the step that was found last. */
static void add_prior(double *matrix, double *gradient, const double *values, const double *shift,
                      size_t n, size_t n_across)
{
    /* The mean differences that are expected between neighbours, and one that counts as none. */
    const double usual[2] = {0.002, 0.01}, rounding = 3e-4;
    /* Beyond `edge` the penalty grows only as a logarithm, so a real step keeps its height. */
    const double widest = 0.2, edge = 0.005;
    for (size_t i = 0; i < n; i++) {
        matrix[i * n + i] += 1 / (widest * widest * (double)n);
        for (size_t axis = 0; axis < 2; axis++) {
            const size_t k = i + (axis ? n_across : 1);
            if (axis ? k >= n : k % n_across == 0)
                continue;
            const double difference = values[k] - values[i];
            const double size = hypot(difference + shift[k] - shift[i], rounding);
            const double weight = 1 / (usual[axis] * size * (1 + size / edge));
            matrix[i * n + i] += weight;
            matrix[k * n + k] += weight;
            matrix[i * n + k] -= weight;
            gradient[i] += weight * difference;
            gradient[k] -= weight * difference;
        }
    }
}

sono_status sono_fit_map(double *values, const sono_normal_equations *e, size_t n_across,
                         sono_error *err)
{
    enum { N_REWEIGHTINGS = 3 };
    const size_t n = e->n;
    double *matrix = calloc(n * (n + 2), sizeof *matrix);
    if (!matrix)
        return sono_fail_memory(err);
    double *shift = matrix + n * n, *next = shift + n;
    for (int round = 0; round < N_REWEIGHTINGS; round++) {
        memcpy(matrix, e->matrix, n * n * sizeof *matrix);
        memcpy(next, e->gradient, n * sizeof *next);
        add_prior(matrix, next, values, shift, n, n_across);
        factor(matrix, n);
        solve_lower(next, matrix, n);
        solve_upper(next, matrix, n);
        memcpy(shift, next, n * sizeof *shift);
    }
    add_scaled(values, 1, shift, n);
    free(matrix);
    return SONO_OK;
}

/* Phases that scatter more than clean ones do are trusted that much less. Clutter is the usual
 * cause, and it averages out less than their coherence says. */
static double trust(const sono_normal_equations *e)
{
    const double clean_rad = 0.07;
    return e->misfit > 0 ? fmin(1, clean_rad * clean_rad * e->weight / e->misfit) : 1;
}

/* Gaussian bumps with independent heights add up to the field. */
static void list_bumps(double *bumps, const size_t n_nodes[2], const size_t n_bumps[2],
                       const double lengths[2], double prior)
{
    const size_t m = n_bumps[0] * n_bumps[1];
    for (size_t i = 0; i < n_nodes[0] * n_nodes[1]; i++) {
        const size_t node[2] = {i % n_nodes[0], i / n_nodes[0]};
        double *row = bumps + i * m, power = 0;
        for (size_t k = 0; k < m; k++) {
            const size_t bump[2] = {k % n_bumps[0], k / n_bumps[0]};
            row[k] = exp(-pow((double)node[0] / lengths[0] - (double)bump[0], 2) -
                         pow((double)node[1] / lengths[1] - (double)bump[1], 2));
            power += row[k] * row[k];
        }
        for (size_t k = 0; k < m; k++)
            row[k] *= prior / sqrt(power);
    }
}

sono_status sono_fit_uncertainty(double *out, const sono_normal_equations *e, size_t n_across,
                                 const double lengths[2], double prior, sono_error *err)
{
    const size_t n = e->n, n_nodes[2] = {n_across, n / n_across};
    const size_t n_bumps[2] = {2 + (size_t)((double)n_nodes[0] / lengths[0]),
                               2 + (size_t)((double)n_nodes[1] / lengths[1])};
    const size_t m = n_bumps[0] * n_bumps[1];
    double *bumps = calloc(m * (n + m + 1), sizeof *bumps);
    if (!bumps)
        return sono_fail_memory(err);
    double *matrix = bumps + n * m, *row = matrix + m * m;
    list_bumps(bumps, n_nodes, n_bumps, lengths, prior);
    for (size_t i = 0; i < n; i++) {
        memset(row, 0, m * sizeof *row);
        for (size_t k = 0; k < n; k++)
            add_scaled(row, trust(e) * e->matrix[i * n + k], bumps + k * m, m);
        for (size_t k = 0; k < m; k++)
            add_scaled(matrix + k * m, bumps[i * m + k], row, m);
    }
    for (size_t k = 0; k < m; k++)
        matrix[k * m + k] += 1;
    factor(matrix, m);
    for (size_t i = 0; i < n; i++) {
        solve_lower(bumps + i * m, matrix, m);
        double variance = 0;
        for (size_t k = 0; k < m; k++)
            variance += bumps[i * m + k] * bumps[i * m + k];
        out[i] = sqrt(variance);
    }
    free(bumps);
    return SONO_OK;
}

double sono_fit_uniform(double *uncertainty, const sono_normal_equations *e, double prior)
{
    double curvature = 0, gradient = 0;
    for (size_t i = 0; i < e->n * e->n; i++)
        curvature += e->matrix[i];
    for (size_t i = 0; i < e->n; i++)
        gradient += e->gradient[i];
    *uncertainty = 1 / sqrt(trust(e) * fmax(curvature, 0) + 1 / (prior * prior));
    return gradient / (curvature + 1 / (prior * prior));
}
