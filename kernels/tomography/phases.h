/* From the images of patches to the normal equations of a Gauss-Newton step. The unknown at each
 * node is the change of its slowness, as a share of a reference slowness. */
#ifndef SONO_KERNELS_TOMOGRAPHY_PHASES_H
#define SONO_KERNELS_TOMOGRAPHY_PHASES_H

#include "kernels/tomography/paths.h"

typedef struct {
    size_t n;                   /* nodes */
    double *matrix;             /* [n][n] */
    double *gradient;           /* [n] */
    size_t n_phases, n_patches; /* that were used */
    double weight, misfit; /* the sums of the phases' weights, and of those times their squares */
} sono_normal_equations;

void sono_normal_equations_clear(sono_normal_equations *e);

typedef struct {
    const sono_paths *paths;
    const float *images;
    size_t n_across;      /* patches in a row */
    double radians_per_m; /* at the reference slowness */

    /* How far off the slowness may still be, as a share. Phases that such an error could wrap are
     * left out, and those that it would explain are not taken for outliers. */
    double doubt;
} sono_phase_problem;

/* The caller gives out->n and its arrays. */
sono_status sono_phases_gather(sono_normal_equations *out, const sono_phase_problem *problem,
                               sono_threads *threads, sono_error *err);

#endif
