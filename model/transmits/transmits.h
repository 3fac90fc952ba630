/* A config's `acquisition.transmits`, and the wave that each one makes. */
#ifndef SONO_MODEL_TRANSMITS_TRANSMITS_H
#define SONO_MODEL_TRANSMITS_TRANSMITS_H

#include "model/acquisition.h"

/* Fills a->wave and a->transmits, given the probe and whatever else was stated. Either JSON may be
 * NULL. n_rows is the number of transmits that the data has, or 0 if its shape does not say. */
sono_status sono_transmits_parse(sono_acquisition *a, const struct cJSON *json,
                                 const struct cJSON *t0_s, size_t n_rows, sono_error *err);

/* Sets a transmit's front and passage_s, from its angles, its source or its delays. */
void sono_front_settle(sono_transmit *t, const sono_acquisition *a, bool from_first_firing);

/* How far a plane or spherical front has travelled, from the time passage_s until it crosses an
 * element. */
double sono_front_travel_m(const sono_transmit *t, sono_point element_m);

/* The way that a plane or spherical front goes as it crosses an element, as a unit vector. */
sono_point sono_front_ray(const sono_transmit *t, sono_point element_m);

/* For delays that fit no simple wave but still converge, as a focal law for layers does. Returns
 * the sine of the beam's half-angle as it leaves the probe at this speed, or 0 if they do not
 * converge. */
double sono_delays_convergence(const sono_transmit *t, const sono_acquisition *a,
                               double speed_m_per_s);

/* The centre of the elements that send, and their mean direction. */
typedef struct {
    sono_point centre_m, normal;
    sono_box box;
    size_t n_elements;
} sono_sender;

sono_sender sono_transmit_sender(const sono_transmit *t, const sono_probe *probe);

#endif
