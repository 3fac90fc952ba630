/* Delayed channels, and the adaptive methods that combine them. A pixel's delayed channel r is the
 * sum of das.h over the transmits alone, so the channels add up to the image.
 * docs/reference/methods.md defines the methods. */
#ifndef SONO_KERNELS_DELAYED_DELAYED_H
#define SONO_KERNELS_DELAYED_DELAYED_H

#include "kernels/das/das.h"

SONO_BEGIN_C

typedef enum {
    SONO_DELAYED_CHANNELS,
    SONO_DELAYED_MINIMUM_VARIANCE,
    SONO_DELAYED_SLSC,
    SONO_DELAYED_PHASE_COHERENCE,
} sono_delayed_output;

/* A leg whose weight is a smaller share of its gain counts as weighing 0. A channel on the very
 * edge of a window is then outside the aperture on every processor. */
#define SONO_LEAST_LEG_WEIGHT 1e-9

/* A pixel whose channels are all smaller than this is 0 under minimum variance and SLSC. */
#define SONO_LEAST_CHANNEL 1e-30

/* SLSC adds this share of the squared peak to each channel's energy, so silence has no coherence.
 */
#define SONO_SLSC_FLOOR 1e-12

typedef struct {
    sono_delayed_output output;
    size_t subarray_size;
    double diagonal_loading;
    size_t n_rows_averaged; /* on each side of a pixel, along the grid's z */
    size_t max_lag;         /* 0 = a fifth of the pixel's aperture */
    double phase_sensitivity;
} sono_delayed_options;

/* These two take the number of channels in a pixel's aperture. */
SONO_INLINE int sono_subarray_size(const sono_delayed_options *o, int n)
{
    return SONO_MAX(SONO_MIN((int)o->subarray_size, n / 2), 1);
}

SONO_INLINE int sono_max_lag(const sono_delayed_options *o, int n)
{
    return SONO_MIN(o->max_lag ? (int)o->max_lag : SONO_MAX((n + 2) / 5, 1), n - 1);
}

/* The images of one frame. A method gives one, or with `per_transmit` an equal part of it for each
 * transmit. */
SONO_INLINE size_t sono_delayed_count_images(const sono_delayed_options *o,
                                             const sono_das_problem *p)
{
    return o->output == SONO_DELAYED_CHANNELS ? p->n_receivers : sono_das_count_images(p);
}

typedef struct sono_delayed sono_delayed;

/* What create takes in the target's space. It keeps tables of the legs if they fit well within
 * free_bytes, and otherwise makes them again for each call, a few columns at a time. */
size_t sono_delayed_bytes(const sono_delayed_options *options, const sono_das_problem *problem,
                          const sono_target *target, size_t free_bytes);

/* The problem has been placed, takes IQ, and outlives *out, as does the target. Its `method` and
 * `reciprocal` are not read. Destroy *out after a failure too. */
sono_status sono_delayed_create(sono_delayed **out, const sono_delayed_options *options,
                                const sono_das_problem *problem, const sono_target *target,
                                size_t free_bytes, sono_error *err);
void sono_delayed_destroy(sono_delayed **delayed);

/* Takes whole complex64 frames, and gives complex64 [frame][image][pixel]. It allocates nothing,
 * and on a GPU only queues work. Two calls must not overlap. */
sono_status sono_delayed_run(sono_delayed *delayed, float *out, const float *in, size_t n_frames,
                             sono_stream stream, sono_error *err);

/* The float64 references, from one frame of any dtype. The first returns the summed power of the
 * channel's terms, and the second returns false if memory ran out. */
double sono_delayed_channel_ref(double out[2], const sono_das_problem *problem, const void *iq,
                                sono_dtype dtype, size_t pixel, size_t receiver);
bool sono_delayed_method_ref(double out[2], const sono_delayed_options *options,
                             const sono_das_problem *problem, const void *iq, sono_dtype dtype,
                             size_t pixel);

SONO_END_C

#endif
