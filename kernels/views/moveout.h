/* Tells a surface from a flaw under one that gives no echo. Focused in the couplant, such a flaw
 * also makes a long, thin ridge. But its echo reaches the elements that are far from the sender
 * sooner than any echo of a surface along that ridge could. */
#ifndef SONO_KERNELS_VIEWS_MOVEOUT_H
#define SONO_KERNELS_VIEWS_MOVEOUT_H

#include "kernels/das/das.h"
#include "kernels/views/surface.h"

enum { SONO_MOST_GATHER_TRACES = 32 };

/* Consecutive traces of a frame, in which one element sends and it and its neighbours hear. */
typedef struct {
    size_t transmit, first_receiver, first_trace;
    size_t n_traces; /* 0 if the frame has no such gather */
} sono_gather;

sono_gather sono_gather_choose(const sono_das_problem *problem);

/* `traces` are the gather's, as complex64 on the host. Rays are straight, at this slowness. */
bool sono_gather_contradicts(const sono_gather *gather, const float *traces,
                             const sono_das_problem *problem, const sono_surface *surface,
                             double slowness_s_per_m);

#endif
