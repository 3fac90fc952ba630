/* Images of small patches, one for each pair of a transmit angle and a receive angle. Image (k, l)
 * is the sum of das.h, with each pair also weighted by its transmit's share in bin k and its
 * receiver's share in bin l. Interpolation is linear. */
#ifndef SONO_KERNELS_TOMOGRAPHY_SUBIMAGES_H
#define SONO_KERNELS_TOMOGRAPHY_SUBIMAGES_H

#include "kernels/das/das.h"

SONO_BEGIN_C

enum {
    SONO_PATCH_WIDTH = 4,
    SONO_PATCH_HEIGHT = 8,
    SONO_PATCH_PIXELS = SONO_PATCH_WIDTH * SONO_PATCH_HEIGHT,
    SONO_N_BINS = 21,
    SONO_PATCH_FLOATS = 2 * SONO_N_BINS * SONO_N_BINS * SONO_PATCH_PIXELS,
};

/* A leg's angle counts in bins, from 0 to SONO_N_BINS - 1, and is shared between the two nearest. A
 * leg with this angle is left out. */
#define SONO_NO_ANGLE (-2.0F)

SONO_INLINE float sono_bin_share(float angle, int bin)
{
    const float share = 1 - fabsf(angle - (float)bin);
    return SONO_MAX(share, 0.0F);
}

/* The grid is a plane of whole patches, which are counted along x first. */
SONO_INLINE size_t sono_count_patches(const sono_grid *g)
{
    return sono_grid_size(g) / SONO_PATCH_PIXELS;
}

SONO_INLINE sono_pixel sono_patch_pixel(const sono_grid *g, size_t patch, size_t pixel)
{
    const size_t n_across = g->x.count / SONO_PATCH_WIDTH;
    return sono_pixel_at(g, patch % n_across * SONO_PATCH_WIDTH + pixel / SONO_PATCH_HEIGHT, 0,
                         patch / n_across * SONO_PATCH_HEIGHT + pixel % SONO_PATCH_HEIGHT);
}

/* Fills complex64 images[patch][k][l][pixel], on the host. `iq` is one complex64 frame in the
 * target's space, and angles[patch][leg] is on the host, with the transmits first. */
sono_status sono_subimages_make(float *images, const sono_das_problem *problem, const float *angles,
                                const float *iq, const sono_target *target, sono_error *err);

/* The float64 reference: value `index` of those images, from a frame on the host. */
void sono_subimages_ref(double out[2], const sono_das_problem *problem, const float *angles,
                        const float *iq, size_t index);

/* ---- What the CPU and the GPU share ---- */

typedef struct {
    float delay_samples, re, im; /* the last two are its weight and phase */
} sono_patch_term;

SONO_INLINE sono_patch_term sono_patch_term_of(const sono_das_problem *p, size_t leg, size_t patch,
                                               size_t pixel)
{
    const bool sends = leg < p->n_transmits;
    const sono_term term =
        sono_leg_term(sends ? &p->transmit_legs[leg] : &p->receive_legs[leg - p->n_transmits],
                      sono_patch_pixel(&p->grid, patch, pixel));
    const double delay = term.time_s * p->sample_rate_hz;
    const double turns =
        (p->radians_per_sample * delay + (sends ? p->phase_rad[leg] : 0)) / (2 * SONO_PI);
    const float radians = (float)(2 * SONO_PI * (turns - rint(turns)));
    sono_patch_term made = {(float)delay, (float)term.weight * cosf(radians),
                            (float)term.weight * sinf(radians)};
    return made;
}

/* A trace at the sum of two delays, times the receive leg's weight and phase. */
SONO_INLINE void sono_patch_echo(float out[2], const float *trace, int n_samples,
                                 float sent_samples, sono_patch_term back)
{
    const float at = sent_samples + back.delay_samples + 1;
    out[0] = out[1] = 0;
    if (!(at > 0 && at < (float)n_samples + 1))
        return;
    const ptrdiff_t after = (int)at;
    const float late = after < n_samples ? at - (float)after : 0;
    const float early = after > 0 ? (float)after + 1 - at : 0;
    const float *one = trace + 2 * SONO_MAX(after - 1, 0);
    const float *other = trace + 2 * SONO_MIN(after, n_samples - 1);
    const float re = early * one[0] + late * other[0], im = early * one[1] + late * other[1];
    out[0] = re * back.re - im * back.im;
    out[1] = re * back.im + im * back.re;
}

sono_status sono_subimages_cuda(float *images, const sono_das_problem *problem, const float *angles,
                                const float *iq, sono_error *err);

SONO_END_C

#endif
