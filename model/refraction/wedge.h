/* `acquisition.wedge`: a wedge or a water path that lies between the probe and the medium. */
#ifndef SONO_MODEL_REFRACTION_WEDGE_H
#define SONO_MODEL_REFRACTION_WEDGE_H

#include "model/acquisition.h"
#include "model/refraction/layers.h"

/* Checks the keys that are there. Either may be absent, as when a file states only one of them. */
sono_status sono_wedge_check(const struct cJSON *wedge, sono_error *err);

/* Turns a point about y, so that straight down turns towards +x. */
sono_point sono_tilt(sono_point p, double angle_rad);

/* If the wedge, which may be NULL, is given by its angle and height, this moves the elements and
 * the waves into the part's coordinates. */
sono_status sono_wedge_place_probe(sono_acquisition *a, const struct cJSON *wedge, sono_error *err);

/* The acquisition's own keys for its wedge, or NULL if the probe touches the medium. */
const struct cJSON *sono_acquisition_wedge(const sono_acquisition *a);

/* Reads a stage's `layers`. If those are NULL or empty, the layers are the acquisition's wedge and
 * its medium, or none if it has no wedge. Layers that describe only the part go under the wedge.
 * Destroy them after a failure too. */
sono_status sono_layers_choose(sono_layers *out, const struct cJSON *given,
                               const sono_acquisition *a, sono_error *err);

/* The same, for a stage that can use a back wall and find a surface. */
sono_status sono_layers_choose_part(sono_layers *out, const struct cJSON *given,
                                    const sono_acquisition *a, sono_error *err);

/* Whether the layers that those would choose have a bottom_m that is to be found. */
bool sono_layers_seek_surface(const struct cJSON *given, const sono_acquisition *a);

#endif
