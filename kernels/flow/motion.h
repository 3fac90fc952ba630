/* Motion from the correlation of complex images with the next ones, averaged around each pixel:
 *
 *   C(lag) = the average over nearby pixels p of the sum over f of x[f + 1][p + lag] conj(x[f][p])
 *
 * An image that moves by d from frame to frame has C(lag) = R(lag - d), where R is the speckle's
 * autocorrelation. The phase of C(0) is then -k . d, where k is the echoes' mean wave vector, which
 * the phases at neighbouring lags give. The peak of |C| across the beam gives the rest of d.
 * Neither needs to know the probe or its aperture.
 *
 * Images are complex64 [z][y][x] in the target's space, and axes are listed as x, y, z. A value
 * that is not finite makes NaN of the pixels that average it. */
#ifndef SONO_KERNELS_FLOW_MOTION_H
#define SONO_KERNELS_FLOW_MOTION_H

#include "kernels/flow/flow.h"
#include "model/grid.h"

SONO_BEGIN_C

typedef enum {
    SONO_MOTION_COLOR,        /* the speed towards the probe, from the stated frequency */
    SONO_MOTION_DISPLACEMENT, /* the distance along the grid's z axis */
    SONO_MOTION_VECTOR,       /* [component]: the velocity along x, y if it is a volume, and z */
} sono_motion_kind;

typedef struct {
    sono_motion_kind kind;
    sono_grid grid;  /* Cartesian or a sector; any, if nothing is averaged or measured */
    size_t n_frames; /* of one estimate; the next estimate begins one frame later */
    double frame_rate_hz;
    double wavelength_m, radians_per_m; /* of the stated frequency; the second is along z */
    bool measures_frequency;            /* the images keep their carrier, and z samples it */
    double kernel_m[3];                 /* the width of the Hann window at half its height */

    /* A velocity is 0 where the averaged power is more than range_db under the strongest, unless
     * that is 0, and where |C(0)| is under least_coherence times the averaged power. */
    double range_db, least_coherence;
} sono_motion;

/* From one pixel to the next; on a sector, in the middle of its depth. */
double sono_motion_step_m(const sono_grid *grid, int axis);

/* The pixels that an axis needs for a vector's lags. */
size_t sono_motion_least_count(const sono_motion *m, int axis);

/* Values for each pixel of one estimate. */
SONO_INLINE size_t sono_motion_components(const sono_motion *m)
{
    return m->kind != SONO_MOTION_VECTOR ? 1 : m->grid.y.count > 1 ? 3 : 2;
}

/* Scratch for calls of up to n_estimates. It depends only on the kind and the grid's counts. */
size_t sono_motion_bytes(const sono_motion *m, size_t n_estimates);

/* The frames of a call: estimate i sums products of next[i + f] and before[i + f]. */
typedef struct {
    float *out; /* [estimate][component][pixel] */
    const float *before, *next;
    size_t n_estimates;  /* only displacements come several at a time */
    const float *speeds; /* each pixel's sound speed over the stated one, or NULL */
    void *scratch;
} sono_motion_call;

sono_status sono_motion_run(const sono_motion *m, const sono_motion_call *call,
                            const sono_target *target, sono_stream stream, sono_error *err);

/* The float64 reference for one estimate, on the host. It reads n_frames - 1 images of each view.
 * The caller frees *out, after a failure too. */
sono_status sono_motion_ref(double **out, const sono_motion *m, const sono_ensemble_view *before,
                            const sono_ensemble_view *next, const float *speeds,
                            sono_threads *threads, sono_error *err);

SONO_END_C

#endif
