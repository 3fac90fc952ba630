/* Delay and sum (kernels/das/das.h) as a linear map A from IQ to images: its adjoint, a forward
 * product that is the adjoint's transpose to within float32 rounding, and the gradient of a loss
 * with respect to the legs. All three read one set of tables (adjoint_tables.h).
 *
 * Of the problem they use the geometry, the sampling and the interpolation. They ignore its
 * `demodulation`, `method`, `per_transmit`, `reciprocal`, precision, batch and groups.
 *
 * IQ is complex64 [frame][trace][sample], and images are complex64 [frame][kept][pixel]. Arrays
 * are in the target's space. On a GPU a call only queues work, and two calls on one plan must not
 * overlap. No call but create allocates. */
#ifndef SONO_KERNELS_ADJOINT_ADJOINT_H
#define SONO_KERNELS_ADJOINT_ADJOINT_H

#include "kernels/das/das.h"

SONO_BEGIN_C

/* A frame has one image, or one for each transmit, or one for each receiver. */
typedef enum { SONO_KEPT_NONE, SONO_KEPT_TRANSMITS, SONO_KEPT_RECEIVERS } sono_kept;

typedef struct {
    const sono_das_problem *das; /* placed on the target, as by sono_das_setup_place */
    sono_kept kept;

    /* If set, images, tables and gradients list these n_points pixels of the grid, in this order.
     */
    const uint32_t *places;
    size_t n_points;

    bool may_round;     /* The adjoint of many frames may work in half precision, within -55 dB. */
    bool may_be_shaded; /* sono_adjoint_set_tables may be given weights */
    size_t most_bytes;  /* Larger tables are made again by each call, a part at a time. 0 = auto */
} sono_adjoint_problem;

/* Numbers for each [leg][pixel] of the transmits or the receivers, as SONO_F32 or SONO_F64. */
typedef struct {
    const void *data; /* NULL if there are none */
    sono_dtype dtype;
} sono_leg_table;

/* These take the place of the legs' own times and weights, as tables from a file do
 * (SONO_TIMING_GIVEN): a leg's offset_s, gain and f_number still apply. */
typedef struct {
    sono_leg_table times_s[2], weights[2]; /* of the transmits, then of the receivers */
} sono_leg_tables;

/* The derivatives of a real loss by each leg's time in seconds, its weight and its phase in
 * radians, at each pixel. Each is float32 [leg][pixel], or NULL if it is not wanted. */
typedef struct {
    float *times[2], *weights[2], *phases[2]; /* of the transmits, then of the receivers */
} sono_leg_gradient;

typedef struct sono_adjoint sono_adjoint;

/* The target, and the lists that the grid and legs point to, outlive the plan. Destroy it after a
 * failure too. */
sono_status sono_adjoint_create(sono_adjoint **out, const sono_adjoint_problem *problem,
                                const sono_target *target, sono_error *err);
void sono_adjoint_destroy(sono_adjoint **plan);

/* Copies new legs, the transmits and then the receivers, and each transmit's phase, from the host.
 * The next call makes the tables again. A leg may have weights only if one of its side had. */
sono_status sono_adjoint_set_legs(sono_adjoint *plan, const sono_leg *legs, const double *phase_rad,
                                  sono_stream stream, sono_error *err);

/* Later calls read these arrays. Call it again whenever their contents have changed. */
void sono_adjoint_set_tables(sono_adjoint *plan, const sono_leg_tables *tables);

/* images = A iq */
sono_status sono_adjoint_forward(sono_adjoint *plan, float *images, const float *iq,
                                 size_t n_frames, sono_stream stream, sono_error *err);

/* iq = A^H images */
sono_status sono_adjoint_run(sono_adjoint *plan, float *iq, const float *images, size_t n_frames,
                             sono_stream stream, sono_error *err);

/* Adds the frames' gradient to `out`, which the caller has cleared. `by_images` holds the
 * derivatives of the loss by each pixel's real and imaginary part, so the loss changes by
 * Re(sum of conj(by_images) * change of images). */
sono_status sono_adjoint_gradient(sono_adjoint *plan, const sono_leg_gradient *out, const float *iq,
                                  const float *by_images, size_t n_frames, sono_stream stream,
                                  sono_error *err);

/* ---- The float64 references, for one frame on the host, in the grid's own order ---- */

/* iq is [trace][sample][2]. */
void sono_adjoint_ref(double *iq, const float *images, const sono_das_problem *problem,
                      sono_kept kept);

/* Gives the derivatives by the time, the weight and the phase of one leg at one pixel. The
 * receivers' legs are counted on from the transmits'. */
void sono_adjoint_gradient_ref(double out[3], const float *iq, const float *by_images,
                               const sono_das_problem *problem, sono_kept kept, size_t leg,
                               size_t pixel);

SONO_END_C

#endif
