/* The CPU's kernels along slow time, built once for each level. The file that includes this defines
 * UNIT, the name to export, and VECTOR_BYTES. */
#include <math.h>
#include <string.h>

#include "kernels/flow/cpu/flow_gram.h"

typedef float floats __attribute__((vector_size(VECTOR_BYTES), aligned(4)));

enum {
    LANES = VECTOR_BYTES / sizeof(float),
    ROWS = 2, /* by VECTORS and two parts: the sums that registers hold */
    VECTORS = 3,
    SLAB_PIXELS = 96, /* filtered at once: all their frames stay in the second cache */
    SLAB_FLOATS = 2 * SLAB_PIXELS,
    RUN_PIXELS = 512, /* summed at once, straight from memory */
};

/* Complex weights: that of term i in row r starts at first[r * row_step + i * term_step]. */
typedef struct {
    const float *first;
    size_t row_step, term_step;
} weights;

/* For ROWS rows, the sums of the terms times the weights' real parts, and times their imaginary
 * parts. Real and imaginary values lie side by side and are treated alike. */
static void combine(float sums[ROWS][2][SLAB_FLOATS], weights w, const float *terms, size_t n_terms)
{
    for (size_t at = 0; at < SLAB_FLOATS; at += VECTORS * LANES) {
        floats sum[2 * ROWS][VECTORS] = {0};
        for (size_t i = 0; i < n_terms; i++) {
            const floats *term = (const floats *)(terms + i * SLAB_FLOATS + at);
            for (size_t r = 0; r < 2 * ROWS; r++)
                for (size_t v = 0; v < VECTORS; v++)
                    sum[r][v] += w.first[r / 2 * w.row_step + i * w.term_step + r % 2] * term[v];
        }
        for (size_t r = 0; r < 2 * ROWS; r++)
            for (size_t v = 0; v < VECTORS; v++)
                *(floats *)&sums[r / 2][r % 2][at + v * LANES] = sum[r][v];
    }
}

static size_t slab_rows(size_t n_frames, size_t n_removed)
{
    return n_frames + sono_round_up(n_removed, ROWS);
}

static size_t scratch_bytes(const sono_clutter *c, const sono_target *target)
{
    return sono_threads_count(target->threads) * slab_rows(c->n_frames, c->n_removed) *
           SLAB_FLOATS * sizeof(float);
}

/* shares[vector] = u^H x */
static void find_shares(float *restrict shares, const float *slab, const sono_flow_job *job)
{
    float sums[ROWS][2][SLAB_FLOATS];
    for (size_t j = 0; j < job->n_removed; j += ROWS) {
        weights w = {job->basis + 2 * j, 2, 2 * sono_basis_padded(job->n_removed)};
        combine(sums, w, slab, job->n_frames);
        for (size_t r = 0; r < ROWS; r++, shares += SLAB_FLOATS)
            for (size_t i = 0; i < SLAB_FLOATS; i += 2) {
                shares[i] = sums[r][0][i] + sums[r][1][i + 1];
                shares[i + 1] = sums[r][0][i + 1] - sums[r][1][i];
            }
    }
}

static void subtract_shares(float *restrict slab, const float *shares, const sono_flow_job *job)
{
    float sums[ROWS][2][SLAB_FLOATS];
    size_t pitch = 2 * sono_basis_padded(job->n_removed);
    for (size_t f = 0; f < job->n_frames; f += ROWS) {
        combine(sums, (weights){job->basis + f * pitch, pitch, 2}, shares, job->n_removed);
        for (size_t r = 0; r < ROWS && f + r < job->n_frames; r++, slab += SLAB_FLOATS)
            for (size_t i = 0; i < SLAB_FLOATS; i += 2) {
                slab[i] -= sums[r][0][i] - sums[r][1][i + 1];
                slab[i + 1] -= sums[r][0][i + 1] + sums[r][1][i];
            }
    }
}

/* Of n pixels, at most RUN_PIXELS, whose frames are `pitch` floats apart. */
static void mean_power(float *out, const float *x, size_t pitch, size_t n_frames, size_t n)
{
    float sums[2 * RUN_PIXELS] = {0};
    for (size_t f = 0; f < n_frames; f++, x += pitch)
        for (size_t i = 0; i < 2 * n; i++)
            sums[i] += x[i] * x[i];
    for (size_t i = 0; i < n; i++)
        out[i] = (sums[2 * i] + sums[2 * i + 1]) / (float)n_frames;
}

static void filter_slab(void *context, size_t item, size_t worker)
{
    const sono_flow_job *job = context;
    size_t first = item * SLAB_PIXELS, n = SONO_MIN(job->n_pixels - first, (size_t)SLAB_PIXELS);
    float *slab = job->scratch + worker * slab_rows(job->n_frames, job->n_removed) * SLAB_FLOATS;
    float *shares = slab + job->n_frames * SLAB_FLOATS;
    if (n < SLAB_PIXELS)
        memset(slab, 0, job->n_frames * SLAB_FLOATS * sizeof *slab);
    for (size_t f = 0; f < job->n_frames; f++)
        memcpy(slab + f * SLAB_FLOATS, job->in + 2 * (f * job->n_pixels + first),
               2 * n * sizeof *slab);
    find_shares(shares, slab, job);
    subtract_shares(slab, shares, job);
    if (job->gives_power)
        mean_power(job->out + first, slab, SLAB_FLOATS, job->n_frames, n);
    else
        for (size_t f = 0; f < job->n_frames; f++)
            memcpy(job->out + 2 * (f * job->n_pixels + first), slab + f * SLAB_FLOATS,
                   2 * n * sizeof *slab);
}

static size_t run_length(const sono_flow_job *job, size_t first)
{
    return SONO_MIN(job->n_pixels - first, (size_t)RUN_PIXELS);
}

static void power_of_run(void *context, size_t item, size_t worker)
{
    const sono_flow_job *job = context;
    size_t first = item * RUN_PIXELS;
    (void)worker;
    mean_power(job->out + first, job->in + 2 * first, 2 * job->n_pixels, job->n_frames,
               run_length(job, first));
}

static sono_status for_pixels(const sono_flow_job *job, size_t at_once, sono_loop_body *body)
{
    sono_threads_for(job->threads, sono_ceil_div(job->n_pixels, at_once), body, (void *)job);
    return SONO_OK;
}

static sono_status project(const sono_flow_job *job, sono_error *err)
{
    (void)err;
    if (job->n_removed)
        return for_pixels(job, SLAB_PIXELS, filter_slab);
    if (job->gives_power)
        return for_pixels(job, RUN_PIXELS, power_of_run);
    sono_threads_copy(job->threads, job->out, job->in,
                      job->n_frames * job->n_pixels * 2 * sizeof(float));
    return SONO_OK;
}

/* In float64, where no product overflows or vanishes. */
static void correlate_run(void *context, size_t item, size_t worker)
{
    const sono_flow_job *job = context;
    size_t first = item * RUN_PIXELS, n = run_length(job, first);
    double real[RUN_PIXELS] = {0}, imaginary[RUN_PIXELS] = {0}, power[RUN_PIXELS] = {0};
    (void)worker;
    for (size_t f = 0; f < job->n_frames; f++) {
        const float *x = job->in + 2 * (f * job->n_pixels + first);
        for (size_t i = 0; i < n && job->levels; i++)
            power[i] += (double)x[2 * i] * x[2 * i] + (double)x[2 * i + 1] * x[2 * i + 1];
        const float *before = f ? x - 2 * job->n_pixels : NULL;
        for (size_t i = 0; i < n && before; i++) {
            double a = x[2 * i], b = x[2 * i + 1], c = before[2 * i], d = before[2 * i + 1];
            real[i] += a * c + b * d;
            imaginary[i] += b * c - a * d;
        }
    }
    for (size_t i = 0; i < n; i++) {
        job->out[first + i] = sono_flow_velocity(job, real[i], imaginary[i], power[i]);
        if (job->levels)
            job->levels[first + i] = sono_flow_level(job, power[i]);
    }
}

static sono_status correlate(const sono_flow_job *job, sono_error *err)
{
    (void)err;
    return for_pixels(job, RUN_PIXELS, correlate_run);
}

static sono_status mask(const sono_flow_job *job, sono_error *err)
{
    (void)err;
    for (size_t i = 0; i < job->n_pixels; i++)
        job->out[i] = sono_flow_masked(job, i);
    return SONO_OK;
}

const sono_flow_unit UNIT = {scratch_bytes, project, correlate, mask, &sono_subspace_lapack, gram};
