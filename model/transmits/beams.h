/* Where an acquisition's sound goes. */
#ifndef SONO_MODEL_TRANSMITS_BEAMS_H
#define SONO_MODEL_TRANSMITS_BEAMS_H

#include "model/acquisition.h"
#include "model/refraction/layers.h"

/* Widens a box to hold what the waves reach within time_s of leaving the probe, and through layers
 * also what the elements face. A row of elements adds nothing out of its plane. */
void sono_box_add_beams(sono_box *box, const sono_acquisition *a, const sono_layers *layers,
                        double time_s);

#endif
