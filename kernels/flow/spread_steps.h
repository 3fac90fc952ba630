/* The sums from which a component's spread follows. Reference: sono_spread_ref. */
#ifndef SONO_KERNELS_FLOW_SPREAD_STEPS_H
#define SONO_KERNELS_FLOW_SPREAD_STEPS_H

#include "kernels/flow/flow_unit.h"
#include "kernels/flow/phasor.h"
#include "kernels/flow/steps.h"

/* Pixels are dealt out in turn to this many sums. */
enum { SONO_SPREAD_PARTS = 4096 };

typedef struct {
    sono_share_sums *sums; /* [vector][part] */
    const sono_phasor *in, *basis;
    size_t n_frames, n_pixels, n_vectors;
} sono_spread_job;

/* A line is a vector of the basis. */
SONO_INLINE void sono_sum_shares_step(const sono_spread_job *job, size_t line, size_t first,
                                      size_t n)
{
    const size_t pitch = sono_basis_padded(job->n_vectors);
    sono_share_sums sums[SONO_RUN] = {{0, 0, 0}};
    for (size_t start = first; start < job->n_pixels; start += SONO_SPREAD_PARTS) {
        const size_t length = SONO_RUN == 1 ? 1 : SONO_MIN(n, job->n_pixels - start);
        sono_phasor shares[SONO_RUN] = {{0, 0}};
        SONO_MANY_LOADS
        for (size_t f = 0; f < job->n_frames; f++) {
            const sono_phasor u = job->basis[f * pitch + line],
                              *x = job->in + f * job->n_pixels + start;
            for (size_t i = 0; i < length; i++)
                shares[i] = sono_phasor_plus(shares[i], 1, sono_phasor_cross(x[i], u));
        }
        for (size_t i = 0; i < length; i++)
            sono_add_share(&sums[i], hypotf(shares[i].re, shares[i].im));
    }
    for (size_t i = 0; i < n; i++)
        job->sums[line * SONO_SPREAD_PARTS + first + i] = sums[i];
}

#endif
