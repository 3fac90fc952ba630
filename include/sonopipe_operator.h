/* Demodulation and delay and sum as a linear operator: its product with samples, its adjoint, and
 * the gradient of a loss by the geometry. Link libsonopipe or libsonopipe_core.
 *
 * An operator takes one call at a time, from any thread. Arrays may have any strides on the host,
 * and may lie in either memory. If they all lie on the operator's GPU, a call only queues its work
 * on their `stream`, and they must last until the stream has done it. The first call, and one with
 * more frames than any before, makes tables or allocates, and may wait. A stream that is being
 * captured into a CUDA graph is refused. */
#ifndef SONOPIPE_OPERATOR_H
#define SONOPIPE_OPERATOR_H

#include "sonopipe.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sono_operator sono_operator;

/* `keys_json` has the "acquisition", and either "n_samples" or the "shape" of one frame. Its other
 * keys are the beamform stage's, such as "grid" and "f_number"; "precision" defaults to "float32".
 * Samples are complex if the acquisition has a demodulation_frequency_hz. Of the `options`, which
 * may be NULL, it reads device, folder and n_threads. */
sono_status sono_operator_create(sono_operator **out, const char *keys_json,
                                 const sono_options *options, sono_error *err);

/* Waits for its work, frees it and sets *op to NULL, which it may be already. */
void sono_operator_destroy(sono_operator **op);

/* JSON text that lasts as long as the operator. Its "samples" and "images" each describe one frame,
 * as sono_pipeline_describe does. It also has "n_transmits", "n_elements", "device", a list of
 * "warnings" and, under "fixed", the cause for each parameter that cannot vary. */
const char *sono_operator_describe(const sono_operator *op);

/* Set the dtype and shape of one frame: float32 or complex64, packed and on the host. */
void sono_operator_samples(const sono_operator *op, sono_array *out);
void sono_operator_images(const sono_operator *op, sono_array *out);

/* In these two, both arrays are one frame, or have one more axis in front that counts frames.
 * Samples may leave out leading axes of length 1. Forward takes any real or any complex dtype. */
sono_status sono_operator_forward(sono_operator *op, const sono_array *images,
                                  const sono_array *samples, sono_error *err);

/* The adjoint over the reals: Re <forward(x), y> = Re <x, adjoint(y)>. */
sono_status sono_operator_adjoint(sono_operator *op, const sono_array *samples,
                                  const sono_array *images, sono_error *err);

/* What a loss can be differentiated by, beside the samples. Each is float32 or float64. */
typedef enum {
    SONO_BY_SOUND_SPEED,      /* acquisition.sound_speed_m_per_s: [1] */
    SONO_BY_T0,               /* acquisition.t0_s: [1] or [transmit] */
    SONO_BY_POSITIONS,        /* acquisition.probe.positions_m: [element][3] */
    SONO_BY_DELAYS,           /* acquisition.probe.delay_s: [1] or [element] */
    SONO_BY_TRANSMIT_TIMES,   /* tables.transmit_s: [transmit] and the grid's axes */
    SONO_BY_RECEIVE_TIMES,    /* tables.receive_s: [element] and the grid's axes */
    SONO_BY_TRANSMIT_WEIGHTS, /* tables.transmit_weight */
    SONO_BY_RECEIVE_WEIGHTS,  /* tables.receive_weight */
    SONO_N_PARAMETERS
} sono_parameter;

/* Gives later calls these values. One whose `data` is NULL is as the operator was created. A packed
 * table in the operator's own memory is not copied: keep it until the next call of this, and call
 * this again if it changes. A value on the GPU that is out of its range makes the results NaN. */
sono_status sono_operator_set(sono_operator *op, const sono_array values[SONO_N_PARAMETERS],
                              sono_error *err);

/* Fills each of `out` whose `data` is not NULL with the gradient of a real loss by that parameter,
 * summed over the frames. Each has the parameter's shape, and a table's is float32. `by_images` is
 * the gradient of the loss by each pixel's real and imaginary part. The adjoint of that is the
 * gradient by the samples. */
sono_status sono_operator_gradient(sono_operator *op, const sono_array out[SONO_N_PARAMETERS],
                                   const sono_array *samples, const sono_array *by_images,
                                   sono_error *err);

#ifdef __cplusplus
}
#endif

#endif
