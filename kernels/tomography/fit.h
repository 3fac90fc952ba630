/* Solves the normal equations for a map, and says how well they determine it. Values are shares of
 * the reference slowness, at nodes that are stored [z][x]. */
#ifndef SONO_KERNELS_TOMOGRAPHY_FIT_H
#define SONO_KERNELS_TOMOGRAPHY_FIT_H

#include "kernels/tomography/phases.h"

/* Moves the values to those that explain the phases with the fewest and smallest steps, which keeps
 * the step between two layers sharp. */
sono_status sono_fit_map(double *values, const sono_normal_equations *e, size_t n_across,
                         sono_error *err);

/* The standard deviation that the phases leave at each node, of a Gaussian field that has `prior`
 * before them. Its correlation lengths are given in nodes, along x and z. */
sono_status sono_fit_uncertainty(double *out, const sono_normal_equations *e, size_t n_across,
                                 const double lengths[2], double prior, sono_error *err);

/* The change of all the values together that explains the phases best, and its standard deviation.
 */
double sono_fit_uniform(double *uncertainty, const sono_normal_equations *e, double prior);

#endif
