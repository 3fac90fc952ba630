/* Rigid registration: finds how far each image has moved from a reference image, and moves it back.
 *
 * The peak of the correlation of the two magnitudes, by FFT, gives the shift to about a pixel.
 * Gauss-Newton steps then interpolate the image at that shift, and fit its magnitude to the
 * reference's. A complex image is interpolated without its carrier, which is measured from the
 * reference, so the grid needs to sample only its bandwidth. It is finally turned to the phase of
 * the reference. Pixels that have left the view are the reference's own.
 *
 * Images are [z][y][x] in the target's space, and axes are listed as x, y, z. */
#ifndef SONO_KERNELS_FLOW_SHIFT_H
#define SONO_KERNELS_FLOW_SHIFT_H

#include "kernels/flow/flow.h"

SONO_BEGIN_C

typedef struct {
    int counts[3];
    bool is_complex;   /* complex64; otherwise float32 */
    float least, most; /* of real outputs, since interpolation overshoots */
    size_t max_frames; /* in one call, which may have more at some cost in speed */
} sono_shift;

typedef struct sono_shifter sono_shifter;

size_t sono_shifter_bytes(const sono_shift *s, const sono_target *target);

/* The target outlives the shifter. Destroy it after a failure too. */
sono_status sono_shifter_create(sono_shifter **out, const sono_shift *s, const sono_target *target,
                                sono_error *err);
void sono_shifter_destroy(sono_shifter **shifter);

void sono_shifter_set_least(sono_shifter *shifter, float least);

/* Both calls wait for the stream. A blank reference leaves images as they are. */
sono_status sono_shifter_set_reference(sono_shifter *shifter, bool *is_blank, const float *image,
                                       sono_stream stream, sono_error *err);

/* `shifts` is on the host, [frame][axis] in pixels: image(p + shift) is like reference(p). A value
 * that is not finite counts as 0, and the output nearest to where it went is NaN. */
sono_status sono_shifter_run(sono_shifter *shifter, float *out, float (*shifts)[3], const float *in,
                             size_t n_frames, sono_stream stream, sono_error *err);

/* The float64 reference, on the host: every frame of x against one frame of `reference`. It gives
 * complex128 [frame][pixel], which the caller frees, after a failure too. */
sono_status sono_shift_ref(double **out, const sono_shift *s, const sono_ensemble_view *x,
                           const sono_ensemble_view *reference, size_t reference_frame,
                           sono_threads *threads, sono_error *err);

SONO_END_C

#endif
