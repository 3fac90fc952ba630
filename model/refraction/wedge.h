/* `acquisition.wedge`: a wedge or a water path that lies between the probe and the medium. */
#ifndef SONO_MODEL_REFRACTION_WEDGE_H
#define SONO_MODEL_REFRACTION_WEDGE_H

#include "model/acquisition.h"
#include "model/refraction/layers.h"

/* Checks the keys that are there. Either may be absent, as when a file states only one of them. */
sono_status sono_wedge_check(const struct cJSON *wedge, sono_error *err);

/* The acquisition's own keys for its wedge, or NULL if the probe touches the medium. */
const struct cJSON *sono_acquisition_wedge(const sono_acquisition *a);

/* Reads a stage's `layers`. If those are NULL or empty, the layers are the acquisition's wedge and
 * its medium, or none if it has no wedge. Destroy them after a failure too. */
sono_status sono_layers_choose(sono_layers *out, const struct cJSON *given,
                               const sono_acquisition *a, sono_error *err);

#endif
