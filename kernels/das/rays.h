/* Every ray between a probe and a grid, solved once and kept where the kernels look them up. */
#ifndef SONO_KERNELS_DAS_RAYS_H
#define SONO_KERNELS_DAS_RAYS_H

#include "base/gpu.h"
#include "model/refraction/wavefront.h"

SONO_BEGIN_C

/* Solves on the calling thread's GPU. `tables` is the host's refraction with its tables laid out on
 * the device, and the grid's points are there too. Complete on return. */
sono_status sono_rays_solve_cuda(const sono_refraction *tables, const sono_grid *grid,
                                 sono_error *err);

/* For a caller that fills the elements' rows itself. The first moves the arrays of `tables` to a
 * new block on the device, which the caller destroys, after a failure too. The second queues the
 * work that makes the wavefronts' rows. */
sono_status sono_rays_place_cuda(char **block, sono_refraction *tables, sono_error *err);
sono_status sono_rays_gather_cuda(const sono_refraction *placed, const sono_grid *grid,
                                  sono_stream stream, sono_error *err);

SONO_END_C

#endif
