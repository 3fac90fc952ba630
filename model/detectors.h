/* Which way photoacoustic detectors face, and what they look at. Files often leave out their
 * normals or have them backwards, so both are worked out from where the detectors stand. */
#ifndef SONO_MODEL_DETECTORS_H
#define SONO_MODEL_DETECTORS_H

#include "model/acquisition.h"

/* Fills normals[element] so that each faces the grid, and returns how many differ from what the
 * acquisition states. A normal that faces away is reversed. Where none is stated, a straight or
 * plane array faces squarely to the grid's side, and any other faces the grid's middle. */
size_t sono_detectors_face(sono_point *normals, const sono_acquisition *a, const sono_grid *grid);

/* Whether a ring, an arc or a bowl curves so far that many detectors face another detector. */
bool sono_detectors_enclose(const sono_probe *probe);

/* Finds the box that a ring, an arc or a bowl of detectors surrounds, up to reach_m from them. For
 * a flat ring or arc the box is a plane. Returns false if the detectors have another shape, or face
 * outwards. */
bool sono_detectors_surround(sono_box *out, const sono_acquisition *a, double reach_m);

/* Fills normals[element] for a convex probe, or a flat one that is tilted, whose positions came
 * with no normals. It faces into the depth. Returns false for any other probe. */
bool sono_detectors_infer_normals(sono_point *normals, const sono_acquisition *a);

#endif
