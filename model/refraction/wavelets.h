/* From a transmit to the wavelets that its elements send. */
#ifndef SONO_MODEL_REFRACTION_WAVELETS_H
#define SONO_MODEL_REFRACTION_WAVELETS_H

#include "model/aperture.h"
#include "model/refraction/wavefront.h"

/* The first arrival is the wave only as far as a focus, so delays that converge are followed as a
 * focused wave is. Gives the leg that the wavefront is to have. */
sono_leg sono_wavefront_leg(sono_leg *leg, const sono_legs *legs, const sono_transmit *t,
                            const sono_acquisition *a, double speed_m_per_s);

/* Appends to r->wavefronts, which must have the capacity, and to r->wavelets, which it grows. */
sono_status sono_wavefront_add(sono_refraction *r, const sono_leg *leg, const sono_transmit *t,
                               const sono_acquisition *a, sono_error *err);

#endif
