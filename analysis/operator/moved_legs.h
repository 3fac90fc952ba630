/* A beamformer's legs for other values of its geometry, and the chain rule back to those values.
 * All of this is on the host. */
#ifndef SONO_ANALYSIS_OPERATOR_MOVED_LEGS_H
#define SONO_ANALYSIS_OPERATOR_MOVED_LEGS_H

#include "analysis/operator/geometry.h"

/* The values lie in one vector: the sound speed, each transmit's t0_s, each element's x, y and z,
 * and each element's delay. */
typedef struct {
    const sono_linear_beamformer *das;
    size_t starts[SONO_N_GEOMETRIC + 1];
    size_t n_legs, n_firings; /* room for firings: [transmit][element], or none */
    bool phase_follows_t0;
    double *stated;  /* the values that the beamformer was configured with */
    sono_legs plain; /* the straight legs of those, before any layers or tables */
} sono_leg_model;

/* Destroy it after a failure too. */
sono_status sono_leg_model_create(sono_leg_model *out, const sono_linear_beamformer *das,
                                  bool phase_follows_t0, sono_error *err);
void sono_leg_model_destroy(sono_leg_model *model);

/* The cause, if the legs cannot follow this parameter; otherwise NULL. */
const char *sono_leg_model_declines(const sono_linear_beamformer *das, sono_parameter which);

/* Refuses a value that the acquisition's own keys would. */
sono_status sono_leg_model_check(const sono_leg_model *model, const double *values,
                                 sono_error *err);

typedef struct {
    sono_leg *legs; /* the transmits, then the receivers */
    double *phase_rad;
    sono_firing *firings;
} sono_moved_legs;

/* `out` has room for the legs. They point to its firings on the host alone. */
sono_status sono_leg_model_move(const sono_moved_legs *out, const sono_leg_model *model,
                                const double *values, bool has_times, sono_error *err);

/* Where the chain rule starts. */
typedef struct {
    const double *values;
    bool has_times;
    const sono_leg_sum *legs;
    const sono_firing_sum *firings;
} sono_leg_derivatives;

/* The gradient by one parameter. With n of 1, that is by a change that all its values share. It is
 * NaN if memory runs out. */
void sono_leg_model_chain(double *out, size_t n, const sono_leg_model *model, sono_parameter which,
                          const sono_leg_derivatives *by_legs, sono_threads *threads);

#endif
