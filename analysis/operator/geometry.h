/* The legs as a function of the sound speed, t0_s, and the elements' positions and delays.
 *
 * The model makes the legs on the host. So that a call never waits for a GPU, that work is queued
 * on the stream too, between the copies that bring the values and take the legs. */
#ifndef SONO_ANALYSIS_OPERATOR_GEOMETRY_H
#define SONO_ANALYSIS_OPERATOR_GEOMETRY_H

#include "include/sonopipe_operator.h"
#include "kernels/adjoint/leg_sums.h"
#include "stages/beamform/linear.h"

/* The parameters before the tables. */
enum { SONO_N_GEOMETRIC = SONO_BY_TRANSMIT_TIMES };

extern const char *const sono_parameter_keys[SONO_N_PARAMETERS];

typedef struct sono_geometry sono_geometry;

/* The beamformer has been placed on the target, and both outlive the geometry. `phase_follows_t0`
 * is for IQ whose phase counts from flight time zero. Destroy it after a failure too. */
sono_status sono_geometry_create(sono_geometry **out, const sono_linear_beamformer *das,
                                 bool phase_follows_t0, const sono_target *target, sono_error *err);
void sono_geometry_destroy(sono_geometry **geometry);

/* Takes SONO_N_GEOMETRIC arrays, whose shapes have been checked. `has_times` says that tables take
 * the place of the legs' own times. *has_changed is false if the legs are known to be the same. */
sono_status sono_geometry_set(bool *has_changed, sono_geometry *g, const sono_array *values,
                              bool has_times, sono_stream stream, sono_error *err);

/* Whether the legs may differ from the beamformer's own. */
bool sono_geometry_has_moved(const sono_geometry *g);

/* Gives a plan the legs, once the stream has made them. */
sono_status sono_geometry_apply(const sono_geometry *g, sono_adjoint *plan, sono_stream stream,
                                sono_error *err);

/* Gives `sums` cleared memory for the sums that the gradients in `out` follow from, and says which
 * numbers of the legs those need. */
sono_status sono_geometry_prepare_sums(sono_leg_sums *sums, sono_geometry *g, const sono_array *out,
                                       sono_stream stream, sono_error *err);

/* Turns those sums into the gradients. */
sono_status sono_geometry_differentiate(sono_geometry *g, const sono_array *out, sono_stream stream,
                                        sono_error *err);

#endif
