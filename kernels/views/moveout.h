/* Checks a surface that was found in an image against the times of the echoes in a few traces.
 *
 * Focused in the couplant, a flaw under a surface that gives no echo also makes a long, thin ridge.
 * So do the grating lobes of a coarse probe. Neither echo arrives as that of a surface along the
 * ridge would. */
#ifndef SONO_KERNELS_VIEWS_MOVEOUT_H
#define SONO_KERNELS_VIEWS_MOVEOUT_H

#include "kernels/das/das.h"
#include "kernels/views/surface.h"

enum { SONO_MOST_GATHER_TRACES = 256 };

/* Some traces of a frame, in the order of their receivers. */
typedef struct {
    size_t n_traces; /* 0 if the frame has no such gather */
    struct {
        size_t transmit, receiver, trace;
    } pairs[SONO_MOST_GATHER_TRACES];
    const float *samples; /* complex64 [pair][sample] on the host, which the caller fills */
} sono_gather;

enum {
    SONO_GATHER_MIDDLE, /* the middle element sends, or the wave that goes most nearly straight */
    SONO_GATHER_ASIDE,  /* a wave from another direction, on the same receivers */
    SONO_GATHER_ACROSS, /* an echo from under each element, if the probe is coarse */
    SONO_N_GATHERS
};

/* The problem's medium must be the couplant alone. */
void sono_gathers_choose(sono_gather *gathers, const sono_das_problem *problem,
                         const sono_surface_search *search, double pitch_m);

/* Takes from the surface the points that the gathers do not bear out, which may be all. */
void sono_gathers_check(sono_surface *surface, const sono_gather *gathers,
                        const sono_das_problem *problem, const sono_surface_search *search);

#endif
