/* A beamform stage that has only been configured, lent to a caller that runs the kernels itself. */
#ifndef SONO_STAGES_BEAMFORM_LINEAR_H
#define SONO_STAGES_BEAMFORM_LINEAR_H

#include "kernels/adjoint/adjoint.h"
#include "stages/beamform/flight.h"
#include "stages/beamform/photoacoustic.h"

/* It points into the stage's state. */
typedef struct {
    sono_das_setup *setup;
    sono_flight *flight;
    sono_photoacoustic *photoacoustic;
    const sono_acquisition *acquisition; /* that the legs were made from */
    sono_aperture aperture;
    sono_kept kept;
    const uint32_t *places; /* of a list of points in the problem's grid, or NULL */
    size_t n_points;
} sono_linear_beamformer;

/* Refuses a stage whose image is not one linear sum of its input. */
sono_status sono_beamform_lend(sono_linear_beamformer *out, void *state, bool sums_transmits,
                               sono_error *err);

#endif
