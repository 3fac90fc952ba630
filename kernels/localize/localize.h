/* Finds microbubbles in a stack of images, and places each to a fraction of a pixel.
 *
 * 1. The noise floor at a depth is the median power of that row over all the images, and then the
 *    median of those over the nearby rows, so that a vessel along a row does not raise it.
 * 2. A peak is a pixel that is the strongest in its window, is `threshold` times the floor, and is
 *    within `range` of its image's strongest pixel. Since echoes weaken with depth, a pixel in
 *    another row counts as a quarter of a decibel weaker for each wavelength between them.
 *    Where most peaks are weak, the threshold may be lowered by up to 5 dB, as long as noise can
 *    account for no more than a tenth of them. Up to 16 of the images are surveyed for that.
 * 3. A Gaussian, which may lie aslant, is fitted to the window, or to a larger one if it is wide.
 * 4. A peak is a bubble unless it is on the image's border, or would be under the threshold without
 *    the strongest side lobe that another peak can have there. */
#ifndef SONO_KERNELS_LOCALIZE_LOCALIZE_H
#define SONO_KERNELS_LOCALIZE_LOCALIZE_H

#include "base/dtype.h"
#include "base/target.h"
#include "model/grid.h"

SONO_BEGIN_C

typedef struct {
    uint64_t sequence;
    float x_m, y_m, z_m, amplitude;
} sono_bubble;

typedef struct {
    sono_grid grid;   /* Cartesian or a sector */
    sono_dtype dtype; /* SONO_C64 or SONO_F32 */
    size_t n_frames;
    size_t max_bubbles;     /* in one image; an image with more gives none */
    float wavelength_px[3]; /* along x, y and z; 0 for an axis of one pixel */
    float threshold, range; /* ratios of powers, both above 1 */
    bool lowers_threshold;
} sono_localization;

/* The number of cells of this many wavelengths a side in the grid, with at least a pixel in each.
 */
SONO_INLINE float sono_localize_count_cells(const sono_localization *p, float n_wavelengths)
{
    float n = (float)sono_grid_size(&p->grid);
    for (int a = 0; a < 3; a++)
        n /= fmaxf(n_wavelengths * p->wavelength_px[a], 1);
    return fmaxf(n, 1);
}

/* The most peaks over a threshold t that noise gives in an image, on average. A pixel exceeds it
 * with the chance exp(-t), and band-limited noise has about t such chances in a resolution cell. */
SONO_INLINE float sono_count_noise_peaks(const sono_localization *p, float t)
{
    return fminf(t * sono_localize_count_cells(p, 1), (float)sono_grid_size(&p->grid)) * expf(-t);
}

/* The memory that sono_localize needs for its work, in the target's space. */
size_t sono_localize_scratch_bytes(const sono_localization *problem);

/* Writes the bubbles in the order of their frames, and within one in the order of their pixels.
 * counts[0] is their number, and counts[1] the number that were left out of crowded images. */
sono_status sono_localize(sono_bubble *out, uint64_t counts[2], const float *images,
                          uint64_t first_sequence, const sono_localization *problem, void *scratch,
                          const sono_target *target, sono_stream stream, sono_error *err);

/* The float64 reference, for images on the host of any floating-point dtype. Rows are the columns
 * of a sono_bubble, with sequence numbers from 0. There is room for max_bubbles for each frame. */
sono_status sono_localize_ref(double (*out)[5], size_t *n_rows, const void *images,
                              sono_dtype dtype, const sono_localization *problem, sono_error *err);

SONO_END_C

#endif
