/* Estimates the sound speed from the echoes of a row of elements.
 *
 * Two pairs of a transmit and a receive direction that have the same bisector see the same speckle.
 * Any phase between their images is therefore an error of the flight times, and is linear in the
 * error of the slowness along their four paths. Gauss-Newton steps drive those phases to zero. The
 * times of each step come from the eikonal solver, and their gradients from straight paths. */
#ifndef SONO_KERNELS_TOMOGRAPHY_TOMOGRAPHY_H
#define SONO_KERNELS_TOMOGRAPHY_TOMOGRAPHY_H

#include "base/target.h"
#include "model/format.h"
#include "model/map/speed_map.h"

typedef struct {
    const sono_format *channels; /* IQ, whose geometry and frequency have been stated */
    const void *iq;              /* one frame, on the host */
    sono_box pixels;             /* where the echoes are taken from */
    double first_speed_m_per_s;
    bool is_uniform; /* one speed is sought for the whole medium, within about 1% of the first */
} sono_tomography_problem;

typedef struct {
    sono_speed_map map; /* [z][x]; it covers the probe and the pixels */

    /* [z][x]: the standard deviation that the echoes leave of a smooth variation whose own is
     * SONO_PRIOR_SHARE of the speed. For a uniform medium, that of its one speed. */
    float *uncertainty_m_per_s;
    size_t n_phases;        /* that the last step used */
    double phase_error_rad; /* their weighted RMS; NAN if there are none */
} sono_tomogram;

#define SONO_PRIOR_SHARE 0.03

/* Refuses a scan that the method cannot use. */
sono_status sono_tomography_check(const sono_acquisition *a, const sono_box *pixels,
                                  sono_error *err);

/* Destroy it after a failure too. */
sono_status sono_tomogram_create(sono_tomogram *out, const sono_tomography_problem *problem,
                                 const sono_target *target, sono_error *err);
void sono_tomogram_destroy(sono_tomogram *tomogram);

#endif
