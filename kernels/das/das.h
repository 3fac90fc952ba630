/* Delay and sum. For pixel p, with a = transmit leg t's term and b = receive leg r's:
 *
 *   d = (a.time_s + b.time_s) * sample_rate_hz
 *   image[t][p] = sum over r of a.weight * b.weight * iq[trace_of[t][r]](d)
 *                 * exp(j (radians_per_sample * d + phase_rad[t]))
 *
 * A trace is zero outside its record, and interpolation runs across its ends. For the other methods
 * a variant gives the sums of das_method.h, and a finisher (method.h) makes the image of them. */
#ifndef SONO_KERNELS_DAS_DAS_H
#define SONO_KERNELS_DAS_DAS_H

#include "base/target.h"
#include "kernels/das/das_method.h"
#include "kernels/demodulate/demodulate.h"
#include "model/leg.h"

SONO_BEGIN_C

typedef enum { SONO_LINEAR, SONO_CUBIC /* Catmull-Rom */ } sono_interpolation;

/* The error against the reference that a variant may have: -55 dB, or -70 dB. */
typedef enum { SONO_PRECISION_AUTO, SONO_PRECISION_FLOAT32 } sono_precision;

/* All pointers are to host memory. */
typedef struct {
    sono_grid grid;
    size_t n_transmits, n_receivers;
    const sono_leg *transmit_legs; /* their offsets count time from the first sample */
    const sono_leg *receive_legs;
    const double *phase_rad; /* [transmit] */

    size_t n_traces, n_samples; /* a frame is complex64 [trace][sample] */
    const int32_t *trace_of;    /* [transmit][receiver]; -1 = not recorded */
    double sample_rate_hz, radians_per_sample;

    /* If set, frames are this RF, and the fields above describe the IQ that it makes. */
    const sono_demodulation *demodulation;

    sono_method method;
    sono_interpolation interpolation;
    sono_precision precision;
    bool per_transmit;  /* out is [frame][transmit][pixel]; otherwise their sum, [frame][pixel] */
    bool deterministic; /* the same frame gives the same bits, in any batch */

    /* If set, only errors that are the same linear map in every frame, such as rounded weights, may
     * exceed those of float32, or from int16 RF those of 16 bits. A weak moving echo needs it. */
    bool exact_samples;

    /* Pairs (i, j) and (j, i) have the same delay, weight and phase, so a variant may add their
     * traces first and do half the sums. Only for SONO_METHOD_DAS, and never with per_transmit. */
    bool reciprocal;

    /* If set, a variant declines only what it cannot do, and not what another does faster. */
    bool is_variant_forced;

    size_t max_frames;      /* in one call */
    size_t group_transmits; /* n_transmits, or the size of the groups that a frame comes in */
} sono_das_problem;

SONO_INLINE size_t sono_das_count_images(const sono_das_problem *p)
{
    return p->per_transmit ? p->n_transmits : 1;
}

/* One call: either n_frames whole frames, or one group of transmits of a single frame. Groups
 * start at multiples of group_transmits and are called in order; the traces of earlier groups are
 * still in place. On a GPU a frame's groups may overlap on different streams, but two frames or
 * batches never do. Whole frames and per-transmit images are stored; a group's share of a sum is
 * added, atomically on a GPU, to an image that the caller has cleared. A variant may leave that
 * share to a later group, so a group's stream must first wait for the input of all before it. */
typedef struct {
    float *out;     /* complex64; the start of frame 0, in the target's space */
    const void *in; /* likewise */
    size_t n_frames;
    size_t first_transmit, n_transmits;
    sono_stream stream;
    float
        *powers; /* a float for each value of out, stored or added alike; NULL if there are none */
} sono_das_call;

typedef struct {
    const char *name;
    const char *suits; /* what it is the best choice for; a plan prints it after "suits" */
    sono_unit unit;

    /* Returns NULL if it can do the problem and should be preferred to the variants listed after
     * it. Otherwise it returns the reason, in a few words. It is quick and allocates little,
     * whatever the grid's size. */
    const char *(*declines)(const sono_das_problem *problem, const sono_target *target);

    /* An upper bound on what create allocates in the target's space. */
    size_t (*bytes)(const sono_das_problem *problem, const sono_target *target);

    /* Makes the tables. The problem and the target outlive the plan. A failed create may leave
     * *plan set, for destroy. */
    sono_status (*create)(void **plan, const sono_das_problem *problem, const sono_target *target,
                          sono_error *err);

    /* Allocates nothing; on a GPU, only queues work. */
    sono_status (*run)(void *plan, const sono_das_call *call, sono_error *err);

    void (*destroy)(void *plan); /* takes NULL */
} sono_das_variant;

/* Fastest first, NULL-terminated. */
extern const sono_das_variant *const sono_das_variants[];

/* Returns the first variant that runs on the target, accepts the problem and needs at most
 * max_bytes. If all need more, it returns the one that needs least. It returns NULL only for a
 * problem with `demodulation`. */
const sono_das_variant *sono_das_select(const sono_das_problem *problem, const sono_target *target,
                                        size_t max_bytes);

/* The unit of the GPU that a variant's time is expected to go to, such as "shared memory"; NULL if
 * there is no estimate. */
const char *sono_das_limit(const sono_das_variant *variant, const sono_das_problem *problem,
                           const sono_target *target);

/* The float64 reference: the sums over some transmits at one pixel, from one frame of any dtype.
 * Returns the summed power of the terms of S. */
double sono_das_ref_sums(sono_das_sums *out, const sono_das_problem *problem, const void *iq,
                         sono_dtype dtype, size_t pixel, size_t first_transmit, size_t n_transmits);

/* The same with the method applied, which gives those transmits' contribution to the image. */
double sono_das_ref(double out[2], const sono_das_problem *problem, const void *iq,
                    sono_dtype dtype, size_t pixel, size_t first_transmit, size_t n_transmits);

/* Whether any leg has a weight other than 1. */
bool sono_das_is_weighted(const sono_leg *legs, size_t n_legs);

SONO_END_C

#endif
