/* The singular components of an ensemble: how many of them are tissue, and how closely a GPU's
 * truncated solver finds them. */
#ifndef SONO_KERNELS_FLOW_COMPONENTS_H
#define SONO_KERNELS_FLOW_COMPONENTS_H

#include <math.h>

#include "base/common.h"

SONO_BEGIN_C

/* Lists of these begin with the strongest. */
typedef struct {
    double power;      /* its eigenvalue, in any unit */
    double lag_one[2]; /* the complex sum of u[f + 1] conj(u[f]) over its time course */
} sono_component;

/* From a time course of complex128 and of unit length. */
SONO_INLINE sono_component sono_component_of(double power, const double *u, size_t n_frames)
{
    sono_component c = {power, {0, 0}};
    for (size_t i = 2; i < 2 * n_frames; i += 2) {
        c.lag_one[0] += u[i] * u[i - 2] + u[i + 1] * u[i - 1];
        c.lag_one[1] += u[i + 1] * u[i - 2] - u[i] * u[i - 1];
    }
    return c;
}

/* Returns how many components may be tissue, to judge by their powers and Doppler frequencies. That
 * is at most `most`, and the list has most + 1. */
size_t sono_count_candidates(const sono_component *list, size_t most, size_t n_frames);

/* Sums over the pixels' shares u^H x of a component, less those that are 0 or not finite. */
typedef struct {
    double power;
    float log_size, count;
} sono_share_sums;

SONO_INLINE void sono_add_share(sono_share_sums *sums, float size)
{
    if (!(size > 0) || isinf(size))
        return;
    sums->power += (double)size * size;
    sums->log_size += logf(size);
    sums->count++;
}

/* A component's spread is its power in a typical pixel over its mean power. That is 1 for uniform
 * speckle, and far less for a component that lies in a few vessels. */
double sono_spread_of(const sono_share_sums *parts, size_t n_parts);

/* Returns how many of those candidates are tissue, given their spreads. */
size_t sono_count_tissue(const sono_component *list, const double *spreads, size_t n_candidates,
                         size_t most, size_t n_frames);

/* The truncated solver iterates on a block of vectors, with this many Chebyshev steps. */
enum { SONO_TRUNCATED_STEPS = 5 };

/* The size of that block, or 0 if finding all the components is about as quick. */
size_t sono_truncated_block(size_t n_frames, size_t n_removed);

/* Estimates how far the truncated solver's filtered ensemble may be from the exact one, as a share
 * of its power. A component that is hardly stronger than those beyond the block may be exchanged
 * for one of them. The list has n_frames. */
double sono_truncation_error(const sono_component *list, size_t n_frames, size_t n_removed);

SONO_END_C

#endif
