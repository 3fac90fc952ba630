/* The regularised inverse of a code, from the normal equations in float64. With B the wider of H
 * and H^H, it solves (B B^H + d I) Z = B, and the inverse is Z or Z^H. */
#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/free_bytes.h"
#include "kernels/decode/decode_unit.h"

/* A row that the earlier ones explain but for this share of its power depends on them. Past it, the
 * inverse would amplify noise by 80 dB. */
static const double dependent_share = 1e-8;

/* Rows are in strips, as sono_row_adder takes them, and their sizes count doubles. */
typedef struct {
    size_t n, m; /* B's rows and columns */
    size_t gram_size, row_size;
    double *inverse; /* complex128 [transmit][element] */
    double *rows;    /* [n][row_size]: a row of B B^H, and after gram_size the same row of B */
    double *adjoint; /* [m][gram_size]: B^H */
    double *pivots;  /* [n]: reciprocals, and 0 for a dependent row */
    double complex *factors; /* [m] */
    sono_row_adder *add_rows;
} equations;

static equations shape_of(const sono_decoding *p)
{
    equations q = {.n = SONO_MIN(p->n_transmits, p->n_elements),
                   .m = SONO_MAX(p->n_transmits, p->n_elements)};
    q.gram_size = 2 * sono_round_up(q.n, SONO_STRIP);
    q.row_size = q.gram_size + 2 * sono_round_up(q.m, SONO_STRIP);
    return q;
}

size_t sono_decoding_work_size(const sono_decoding *p)
{
    equations q = shape_of(p);
    return sono_round_up(2 * q.n * q.m, SONO_STRIP) + q.n * q.row_size + q.m * q.gram_size +
           sono_round_up(2 * q.m + q.n, SONO_STRIP);
}

static equations lay_out(double *work, const sono_decoding *p)
{
    equations q = shape_of(p);
    q.inverse = work;
    q.rows = work + sono_round_up(2 * q.n * q.m, SONO_STRIP);
    q.adjoint = q.rows + q.n * q.row_size;
    q.factors = (double complex *)(q.adjoint + q.m * q.gram_size);
    q.pivots = (double *)(q.factors + q.m);
    q.add_rows = sono_decode_unit_at(sono_cpu_unit())->add_rows;
    return q;
}

/* Where the strip that holds a column starts. */
static size_t strip_of(size_t column) { return 2 * (column - column % SONO_STRIP); }

static double complex get(const double *row, size_t column)
{
    row += strip_of(column) + column % SONO_STRIP;
    return row[0] + I * row[SONO_STRIP];
}

static void set(double *row, size_t column, double complex value)
{
    row += strip_of(column) + column % SONO_STRIP;
    row[0] = creal(value);
    row[SONO_STRIP] = cimag(value);
}

static double *right_side(const equations *q, size_t i)
{
    return q->rows + i * q->row_size + q->gram_size;
}

/* Fills B and B^H, and gives the mean of their squared singular values. */
static double fill_code(const equations *q, const sono_decoding *p, double frequency)
{
    bool is_wide = p->n_transmits < p->n_elements;
    double power = 0;
    memset(q->rows, 0, (q->n * q->row_size + q->m * q->gram_size) * sizeof(double));
    for (size_t t = 0, at = 0; t < p->n_transmits; t++)
        for (size_t e = 0; e < p->n_elements; e++, at++) {
            double complex h = p->amplitudes[at];
            power += p->amplitudes[at] * p->amplitudes[at];
            if (p->delays_samples && p->amplitudes[at] != 0) {
                double angle = p->phase_rad[t] - 2 * SONO_PI * frequency * p->delays_samples[at];
                h = p->amplitudes[at] * (cos(angle) + I * sin(angle));
            }
            size_t i = is_wide ? t : e, k = is_wide ? e : t;
            set(right_side(q, i), k, is_wide ? h : conj(h));
            set(q->adjoint + k * q->gram_size, i, is_wide ? conj(h) : h);
        }
    return power / (double)q->n;
}

/* Makes the upper triangle of B B^H + d I a row at a time, and takes the earlier rows out of each,
 * as in a Cholesky factorisation. Returns the rank. */
static size_t eliminate(const equations *q, double damping)
{
    size_t rank = 0;
    for (size_t i = 0; i < q->n; i++) {
        double *row = q->rows + i * q->row_size;
        size_t first = strip_of(i);
        for (size_t k = 0; k < q->m; k++)
            q->factors[k] = get(right_side(q, i), k);
        q->add_rows(row + first, (double *)q->factors, q->adjoint + first, q->gram_size, q->m,
                    q->gram_size - first);
        double power = creal(get(row, i));
        for (size_t j = 0; j < i; j++)
            q->factors[j] = -q->pivots[j] * conj(get(q->rows + j * q->row_size, i));
        q->add_rows(row + first, (double *)q->factors, q->rows + first, q->row_size, i,
                    q->row_size - first);
        double left = creal(get(row, i)) + damping;
        bool is_independent = left > (damping > 0 ? 0 : dependent_share * power);
        q->pivots[i] = is_independent ? 1 / left : 0;
        rank += is_independent;
    }
    return rank;
}

static void substitute_back(const equations *q)
{
    size_t size = q->row_size - q->gram_size;
    for (size_t i = q->n; i-- > 0;) {
        double *z = right_side(q, i);
        for (size_t j = i + 1; j < q->n; j++)
            q->factors[j - i - 1] = -get(q->rows + i * q->row_size, j);
        q->add_rows(z, (double *)q->factors, z + q->row_size, q->row_size, q->n - i - 1, size);
        for (size_t k = 0; k < size; k++)
            z[k] *= q->pivots[i];
    }
}

static void invert_at(double *work, const sono_decoding *p, double frequency)
{
    equations q = lay_out(work, p);
    eliminate(&q, fill_code(&q, p, frequency) * p->regularization * p->regularization);
    substitute_back(&q);
    double complex *to = (double complex *)q.inverse;
    for (size_t t = 0; t < p->n_transmits; t++)
        for (size_t e = 0; e < p->n_elements; e++)
            *to++ = p->n_transmits < p->n_elements ? conj(get(right_side(&q, t), e))
                                                   : get(right_side(&q, e), t);
}

void sono_decoding_invert_bin(double *work, const sono_decoding *p, size_t bin)
{
    double frequency = (double)bin / (double)p->fft_length;
    if (sono_dtype_is_complex(p->dtype)) {
        frequency += p->mixer_frequency;
        invert_at(work, p, frequency + round(p->center_frequency - frequency));
        return;
    }
    /* In an odd Nyquist zone, the bin holds one of the echo's negative frequencies. */
    double zone = floor(2 * p->center_frequency);
    invert_at(work, p, frequency + (fmod(zone, 2) == 0 ? zone / 2 : -(zone + 1) / 2));
    /* These two bins are their own mirror images, so a real filter is real there. */
    if (bin == 0 || 2 * bin == p->fft_length)
        for (size_t i = 0; i < p->n_transmits * p->n_elements; i++)
            work[2 * i + 1] = 0;
}

static sono_status create_work(double **out, const sono_decoding *p, sono_error *err)
{
    size_t size = sono_decoding_work_size(p);
    SONO_TRY(
        sono_host_check_free_bytes(size, sizeof **out, "input", "numbers to invert the code", err));
    *out = malloc(size * sizeof **out);
    return *out ? SONO_OK : sono_fail_memory(err);
}

sono_status sono_decoding_rank(size_t *rank, const sono_decoding *p, double frequency,
                               sono_error *err)
{
    double *work = NULL;
    SONO_TRY(create_work(&work, p, err));
    equations q = lay_out(work, p);
    fill_code(&q, p, frequency);
    *rank = eliminate(&q, 0);
    free(work);
    return SONO_OK;
}

sono_status sono_decoding_invert(sono_decoding *p, sono_error *err)
{
    size_t n = p->n_transmits * p->n_elements;
    double *work = NULL;
    if (!(p->inverse = malloc(n * sizeof *p->inverse)))
        return sono_fail_memory(err);
    SONO_TRY(create_work(&work, p, err));
    invert_at(work, p, 0);
    for (size_t i = 0; i < n; i++)
        p->inverse[i] = work[2 * i];
    free(work);
    return SONO_OK;
}
