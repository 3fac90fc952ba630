/* The kernels of flow.h, as each unit gives them. */
#ifndef SONO_KERNELS_FLOW_FLOW_UNIT_H
#define SONO_KERNELS_FLOW_FLOW_UNIT_H

#include <math.h>

#include "kernels/flow/flow.h"

SONO_BEGIN_C

/* A basis is complex64 [frame][vector], with both counts padded by zeros to a multiple of this. */
enum { SONO_BASIS_UNIT = 8 };

SONO_INLINE size_t sono_basis_padded(size_t n) { return sono_round_up(n, SONO_BASIS_UNIT); }

SONO_INLINE size_t sono_basis_bytes(const sono_clutter *c)
{
    return sono_basis_padded(c->n_frames) * sono_basis_padded(c->n_removed) * 2 * sizeof(float);
}

/* One ensemble's work. */
typedef struct {
    float *out;
    const float *in;
    size_t n_frames, n_pixels;
    sono_threads *threads;
    sono_stream stream;

    /* For `project`, which needs no basis or scratch to give a power with nothing removed. */
    const float *basis;
    size_t n_removed;
    bool gives_power;
    float *scratch;

    /* For `correlate`, which also gives root mean squares unless `levels` is NULL; and for `mask`,
     * which clears `out` where those are under least_share of levels[n_pixels]. */
    float *levels;
    float per_radian, least_share, least_coherence;
} sono_flow_job;

SONO_INLINE float sono_flow_velocity(const sono_flow_job *job, double real, double imaginary,
                                     double summed_power)
{
    double least = job->least_coherence * summed_power;
    if (job->least_coherence > 0 && real * real + imaginary * imaginary < least * least)
        return 0;
    return isfinite(real + imaginary) ? job->per_radian * (float)atan2(imaginary, real) : NAN;
}

/* A pixel that is not finite cannot be the strongest. */
SONO_INLINE float sono_flow_level(const sono_flow_job *job, double summed_power)
{
    return isfinite(summed_power) ? (float)sqrt(summed_power / (double)job->n_frames) : 0;
}

SONO_INLINE float sono_flow_masked(const sono_flow_job *job, size_t pixel)
{
    float velocity = job->out[pixel], least = job->least_share * job->levels[job->n_pixels];
    return job->levels[pixel] < least && isfinite(velocity) ? 0 : velocity;
}

typedef sono_status sono_flow_step(const sono_flow_job *job, sono_error *err);

/* Finds the basis of an SVD filter. The Gram matrix squares the data's range, so it has
 * float64's precision. Values that are not finite count as 0 in it. */
typedef struct {
    sono_status (*check)(sono_error *err);
    size_t (*bytes)(const sono_clutter *c, const sono_target *target);

    /* A failed create may leave *plan set, for destroy. */
    sono_status (*create)(void **plan, const sono_clutter *c, const sono_target *target,
                          sono_error *err);

    /* Unless `list` is NULL, it gets the n_removed + 1 strongest components, on the host. */
    sono_status (*run)(void *plan, sono_component *list, const float *in, sono_stream stream,
                       sono_error *err);

    /* Makes a basis of the last run's strongest vectors. After a list, the strongest is last. */
    sono_status (*fill)(const void *plan, float *basis, size_t n_vectors, sono_stream stream,
                        sono_error *err);
    void (*destroy)(void *plan); /* takes NULL */
} sono_subspace_finder;

/* A CPU's share of a Gram matrix: float64 [f][re, im][g] sums of x[f] conj(x[g]) over pixels first
 * to end, for g <= f at least, with both counts padded as a basis's are. */
typedef void sono_gram_kernel(double *gram, double *scratch, const float *in, size_t n_frames,
                              size_t n_pixels, size_t first, size_t end);

/* Its scratch holds this many pixels of each padded frame, as complex128. */
enum { SONO_GRAM_PIXELS = 96 };

typedef struct {
    size_t (*scratch_bytes)(const sono_clutter *c, const sono_target *target);
    sono_flow_step *project, *correlate, *mask;
    const sono_subspace_finder *subspace;
    sono_gram_kernel *gram;
} sono_flow_unit;

extern const sono_flow_unit sono_flow_portable, sono_flow_avx2, sono_flow_avx512, sono_flow_cuda;
extern const sono_subspace_finder sono_subspace_lapack, sono_subspace_cusolver;

const sono_flow_unit *sono_flow_unit_of(const sono_target *target);

SONO_END_C

#endif
