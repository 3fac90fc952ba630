/* First arrivals from many sources, by the eikonal equation |grad T| = s.
 *
 * The slowness s is constant in each cell of a lattice, and times belong to the cells' corners. So
 * an interface that follows the cells' faces is exactly in its place. The unknown is the mean
 * slowness m = T / r, where r is the distance from the source; it is smooth at the source, and the
 * result is exact in a uniform medium. With w the vector from the source, a node's m is the least,
 * over the cells around it, that solves
 *
 *   sum over the axes of max(d, f)^2 = (s r)^2
 *   d = w m + (r^2 / h - w) (m - m') - (h / 4) (1 - w^2 / r^2) max(least m' - s, 0)
 *
 * Here m' is the neighbour's along that edge of the cell, h is the edge's length, and w counts in
 * the direction from the neighbour to the node. d is r times the one-sided difference of T, with
 * the error that the front's curvature causes taken off; its last term allows for the flatter front
 * in a cell that is faster than the path so far. f is |w| s if |w| is at most h / 2, since neither
 * neighbour is then nearer to the source, and otherwise 0. Nodes within SONO_EIKONAL_SEED_STEPS of
 * the source take the mean slowness of the straight line. */
#ifndef SONO_KERNELS_EIKONAL_EIKONAL_H
#define SONO_KERNELS_EIKONAL_EIKONAL_H

#include "base/target.h"
#include "model/map/lattice.h"
#include "model/strip.h"

SONO_BEGIN_C

/* In units of the lattice's longest step, and the number of cells that such a line samples. */
#define SONO_EIKONAL_SEED_STEPS 1.51F
enum { SONO_EIKONAL_SEED_SAMPLES = 16 };

typedef struct {
    sono_point position_m; /* inside the lattice, and in its plane if it is flat */
    sono_segment strip;
} sono_eikonal_source;

/* All pointers are to host memory. */
typedef struct {
    sono_lattice nodes;            /* at most one axis has a single node */
    const float *slowness_s_per_m; /* [z][y][x] of the cells */
    const sono_eikonal_source *sources;
    size_t n_sources;
    double tolerance_s; /* sweeping ends when no time falls by more than this in a round */

    /* The result has every kept_stride-th node from kept_first on. */
    int kept_first[3], kept_count[3], kept_stride;
} sono_eikonal_problem;

static inline size_t sono_eikonal_count_cells(const sono_lattice *l)
{
    return (size_t)SONO_MAX(l->count[0] - 1, 1) * (size_t)SONO_MAX(l->count[1] - 1, 1) *
           (size_t)SONO_MAX(l->count[2] - 1, 1);
}

sono_lattice sono_eikonal_kept_nodes(const sono_eikonal_problem *problem);

/* What a solve takes meanwhile, in the target's space. */
size_t sono_eikonal_bytes(const sono_eikonal_problem *problem);

/* Fills out[source][kept node], in the target's space, with the mean slowness. It is complete on
 * return. */
sono_status sono_eikonal_solve(float *out, const sono_eikonal_problem *problem,
                               const sono_target *target, sono_error *err);

/* The float64 reference: one source's mean slowness at every node. */
void sono_eikonal_ref(double *out, const sono_eikonal_problem *problem, size_t source);

SONO_END_C

#endif
