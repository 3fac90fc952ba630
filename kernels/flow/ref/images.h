/* Images of complex128 for the references of motion and of registration. */
#ifndef SONO_KERNELS_FLOW_REF_IMAGES_H
#define SONO_KERNELS_FLOW_REF_IMAGES_H

#define SONO_REAL double
#include "kernels/flow/flow.h"
#include "kernels/flow/phasor.h"

/* A value of any real or complex dtype. */
static inline sono_phasor sono_view_value(const sono_ensemble_view *x, size_t frame, size_t pixel)
{
    size_t i = frame * x->n_pixels + pixel;
    return sono_dtype_is_complex(x->dtype)
               ? sono_phasor_of(sono_dtype_load(x->data, x->dtype, 2 * i),
                                sono_dtype_load(x->data, x->dtype, 2 * i + 1))
               : sono_phasor_of(sono_dtype_load(x->data, x->dtype, i), 0);
}

/* From one value to the next along an axis, in an image with these counts along x, y and z. */
static inline ptrdiff_t sono_pitch_along(const int counts[3], int axis)
{
    return (ptrdiff_t)(axis > 0 ? counts[0] : 1) * (axis > 1 ? counts[1] : 1);
}

static inline int sono_index_along(const int counts[3], int axis, size_t pixel)
{
    return (int)(pixel / sono_pitch_along(counts, axis) % counts[axis]);
}

#endif
