/* Builds the structure in which rays are traced, from the layers and the probe. */
#ifndef SONO_MODEL_REFRACTION_MEDIUM_H
#define SONO_MODEL_REFRACTION_MEDIUM_H

#include "model/acquisition.h"
#include "model/refraction/ray.h"

/* Sets source_of[element]. Contours get their memory, untouched, and are not filled. is_volume says
 * that a point may lie outside an element's plane in y. The layers outlive it. Destroy it after a
 * failure too. */
sono_status sono_medium_create(sono_medium *out, int *source_of, const sono_layers *layers,
                               const sono_acquisition *a, bool is_volume, sono_error *err);
void sono_medium_destroy(sono_medium *medium);

/* How many layers a wave gets into from an element, if it is fired with this slowness along the
 * probe's face there. */
int sono_layers_entered(const sono_layers *layers, sono_point from, sono_point normal,
                        sono_point slowness_s_per_m);

/* Where that ray is after time_s. It ends at an interface that it meets past the critical angle. */
sono_point sono_layers_follow(const sono_layers *layers, sono_point from, sono_point normal,
                              sono_point slowness_s_per_m, double time_s);

#endif
