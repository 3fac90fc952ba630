/* From a transmit to the wavelets that its elements send. */
#ifndef SONO_MODEL_REFRACTION_WAVELETS_H
#define SONO_MODEL_REFRACTION_WAVELETS_H

#include "model/acquisition.h"
#include "model/refraction/wavefront.h"

/* Appends to r->wavefronts, which must have the capacity, and to r->wavelets, which it grows. */
sono_status sono_wavefront_add(sono_refraction *r, const sono_leg *leg, const sono_transmit *t,
                               const sono_acquisition *a, sono_error *err);

#endif
