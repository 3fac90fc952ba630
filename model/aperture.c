#include "model/aperture.h"

#include <stdlib.h>

#include "model/span.h"
#include "model/transmits/transmits.h"

/* A wave's weight falls to 0 over this many pitches beside the region that it insonifies. */
static const double edge_pitches = 4;

bool sono_is_phased_array(const sono_acquisition *a)
{
    return a->probe.pitch_m <= 0.65 * sono_acquisition_wavelength_m(a);
}

/* Elements about a wavelength wide receive little from the side, so a medical scan gets an
 * f-number. Phased arrays, full-matrix captures and diverging waves are designed to use every
 * element. */
static bool suits_cone(const sono_acquisition *a)
{
    size_t n_wide = 0;
    for (const sono_transmit *t = a->transmits; t < a->transmits + a->n_transmits; t++)
        n_wide += t->front == SONO_LEG_DIVERGING || t->front == SONO_LEG_ELEMENT ||
                  t->front == SONO_LEG_FLASH;
    return 2 * n_wide <= a->n_transmits && a->probe.has_normals && !sono_is_phased_array(a);
}

sono_aperture sono_aperture_choose(const sono_acquisition *a, double f_number)
{
    const double usual_f_number = 1.5;
    /* A coarse scan has grating lobes where the sine of the angle is half a wavelength over its
     * step, and every flat interface shows in them. Its cone ends at two thirds of that. */
    const double step = a->probe.pitch_m / sono_acquisition_wavelength_m(a);
    const bool is_coarse_scan = a->wave == SONO_WAVE_PULSE_ECHO && a->probe.has_normals &&
                                !isnan(step) && !sono_is_phased_array(a);
    bool has_cone = suits_cone(a) || is_coarse_scan;
    if (isnan(f_number))
        f_number = has_cone ? usual_f_number * (is_coarse_scan ? step : 1) : 0;
    return (sono_aperture){f_number,
                           has_cone && f_number > 0 ? SONO_WINDOW_TUKEY : SONO_WINDOW_RECT, true};
}

static sono_leg element_leg(const sono_acquisition *a, const sono_span *span, size_t e,
                            const sono_aperture *aperture)
{
    sono_leg leg = {.kind = SONO_LEG_ELEMENT,
                    .position_m = a->probe.positions_m[e],
                    .strip = a->probe.strips[e],
                    .direction = a->probe.normals[e],
                    .slowness_s_per_m = 1 / a->sound_speed_m_per_s,
                    .offset_s = a->probe.delay_s[e],
                    .gain = a->probe.gain[e],
                    .f_number = aperture->f_number,
                    .window = aperture->window};
    if (a->wave == SONO_WAVE_PULSE_ECHO) {
        leg.is_round_trip = true;
        leg.slowness_s_per_m *= 2;
        leg.offset_s *= 2;
        leg.gain *= leg.gain;
    }
    if (aperture->f_number == 0)
        leg.gain *= sono_span_weight(span, &a->probe, e, leg.window);
    else
        sono_span_set_ends(&leg, span, &a->probe);
    return leg;
}

static void aim_plane(sono_leg *leg, const sono_transmit *t, const sono_probe *probe)
{
    leg->direction = sono_transmit_direction(t);
    leg->lit = sono_box_empty();
    for (size_t e = 0; e < probe->n_elements; e++)
        for (int side = -1; side <= 1 && sono_transmit_uses(t, e); side += 2) {
            sono_point end = sono_element_end(probe, e, side);
            sono_box_add(&leg->lit, sono_step(end, -end.z / leg->direction.z, leg->direction));
        }
    /* The element centres of a single row do not tell how far its wave extends in elevation. */
    sono_point size_m = sono_box_size(&leg->lit);
    if (!sono_probe_spreads(probe, size_m.x)) {
        leg->lit.low_m.x = -INFINITY;
        leg->lit.high_m.x = INFINITY;
    }
    if (!sono_probe_spreads(probe, size_m.y)) {
        leg->lit.low_m.y = -INFINITY;
        leg->lit.high_m.y = INFINITY;
    }
}

static sono_point furthest_ray(const sono_transmit *t, const sono_probe *probe, sono_point from)
{
    sono_point furthest = from;
    for (size_t e = 0; e < probe->n_elements; e++)
        if (sono_transmit_uses(t, e) &&
            sono_dot(sono_front_ray(t, probe->positions_m[e]), from) < sono_dot(furthest, from))
            furthest = sono_front_ray(t, probe->positions_m[e]);
    return furthest;
}

double sono_beam_waist_m(const sono_acquisition *a, const sono_box *senders, double sin_half_angle)
{
    double wavelength_m = sono_acquisition_wavelength_m(a);
    return fmin((isnan(wavelength_m) ? a->probe.pitch_m : wavelength_m) / (2 * sin_half_angle),
                0.5 * sono_length(sono_box_size(senders)));
}

/* The beam's axis halves the angle between its outermost rays. */
static void aim_cone(sono_leg *leg, const sono_transmit *t, const sono_acquisition *a)
{
    const double widest_cos = 0.02;
    sono_sender sender = sono_transmit_sender(t, &a->probe);
    sono_point middle = sono_front_ray(t, sender.centre_m),
               one = furthest_ray(t, &a->probe, middle);
    sono_point sum = sono_step(one, 1, furthest_ray(t, &a->probe, one));
    bool is_narrow = sono_dot(one, middle) > widest_cos && sono_dot(sum, middle) > widest_cos;
    leg->direction = is_narrow ? sono_unit_vector(sum) : sender.normal;
    double cos_half = sono_dot(furthest_ray(t, &a->probe, leg->direction), leg->direction);
    leg->cos_half_angle = fmin(fmax(cos_half, widest_cos), 1);
    leg->sin_half_angle = sqrt(1 - leg->cos_half_angle * leg->cos_half_angle);
    /* A source on the probe's face, or a single element, sends every way. */
    if (t->front == SONO_LEG_DIVERGING && (!is_narrow || sender.n_elements < 2))
        leg->edge_m = 0;
    if (t->front == SONO_LEG_FOCUSED)
        leg->waist_m = sono_beam_waist_m(a, &sender.box, leg->sin_half_angle);
}

static void list_firings(sono_leg *leg, sono_legs *legs, const sono_transmit *t,
                         const sono_acquisition *a)
{
    leg->firings.host = legs->firings + legs->n_firings;
    leg->edge_m = 0;
    for (size_t e = 0; e < a->probe.n_elements; e++)
        if (sono_transmit_uses(t, e)) {
            double late_s = t->delays_s[e] + a->probe.delay_s[e];
            legs->firings[legs->n_firings++] = (sono_firing){
                a->probe.positions_m[e], late_s * sono_transmit_speed(t, a), a->probe.strips[e]};
            leg->n_firings++;
        }
}

/* A plane or spherical front keeps its shape, and is delayed by the mean delay of its elements. */
static double mean_delay_s(const sono_transmit *t, const sono_probe *probe)
{
    double sum_s = 0, n = 0;
    for (size_t e = 0; e < probe->n_elements; e++)
        if (sono_transmit_uses(t, e)) {
            sum_s += probe->delay_s[e];
            n++;
        }
    return n ? sum_s / n : 0;
}

static sono_leg transmit_leg(sono_legs *legs, const sono_transmit *t, const sono_acquisition *a,
                             const sono_span *span, const sono_aperture *aperture)
{
    const sono_aperture whole = {0};
    bool weighted = aperture->transmit_weights && t->front != SONO_LEG_FLASH;
    sono_leg leg = {.kind = t->front,
                    .position_m = t->source_m,
                    .strip = t->strip,
                    .gain = 1,
                    .edge_m = weighted ? legs->edge_m : 0};
    switch (t->front) {
    case SONO_LEG_ELEMENT:
        leg = element_leg(a, span, t->element, weighted ? aperture : &whole);
        break;
    case SONO_LEG_PLANE: aim_plane(&leg, t, &a->probe); break;
    case SONO_LEG_DIVERGING:
    case SONO_LEG_FOCUSED: aim_cone(&leg, t, a); break;
    case SONO_LEG_FIRST_ARRIVAL: list_firings(&leg, legs, t, a); break;
    case SONO_LEG_FLASH: break;
    }
    if (t->front == SONO_LEG_PLANE || t->front == SONO_LEG_DIVERGING ||
        t->front == SONO_LEG_FOCUSED)
        leg.offset_s = mean_delay_s(t, &a->probe);
    leg.slowness_s_per_m = 1 / sono_transmit_speed(t, a);
    leg.offset_s += t->passage_s - t->t0_s;
    return leg;
}

sono_status sono_legs_create(sono_legs *out, const sono_acquisition *a,
                             const sono_aperture *aperture, sono_error *err)
{
    *out = (sono_legs){.transmit = calloc(a->n_transmits, sizeof(sono_leg)),
                       .receive = calloc(a->probe.n_elements, sizeof(sono_leg)),
                       .edge_m = aperture->transmit_weights ? edge_pitches * a->probe.pitch_m : 0};
    size_t most_firings = 1;
    for (size_t t = 0; t < a->n_transmits; t++)
        most_firings += a->transmits[t].front == SONO_LEG_FIRST_ARRIVAL ? a->probe.n_elements : 0;
    out->firings = calloc(most_firings, sizeof(sono_firing));
    if (!out->transmit || !out->receive || !out->firings)
        return sono_fail_memory(err);
    if (aperture->f_number > 0 && !a->probe.has_normals)
        return sono_refuse(err, "acquisition.probe.normals",
                           "missing: the probe is not flat, and an f_number needs the way that "
                           "each element faces");
    const sono_span span = sono_span_find(a);
    for (size_t e = 0; e < a->probe.n_elements; e++)
        out->receive[e] = element_leg(a, &span, e, aperture);
    for (size_t t = 0; t < a->n_transmits; t++)
        out->transmit[t] = transmit_leg(out, &a->transmits[t], a, &span, aperture);
    return SONO_OK;
}

void sono_legs_destroy(sono_legs *legs)
{
    free(legs->transmit);
    free(legs->receive);
    free(legs->firings);
    *legs = (sono_legs){0};
}

bool sono_aperture_is_reciprocal(const sono_acquisition *a, const sono_aperture *aperture)
{
    bool unweighted = aperture->f_number == 0 && aperture->window == SONO_WINDOW_RECT;
    if (a->wave != SONO_WAVE_SINGLE_ELEMENT || a->n_transmits != a->probe.n_elements ||
        !(aperture->transmit_weights || unweighted))
        return false;
    for (size_t t = 0; t < a->n_transmits; t++)
        if (a->transmits[t].element != t || a->transmits[t].t0_s != a->transmits[0].t0_s ||
            sono_transmit_speed(&a->transmits[t], a) != a->sound_speed_m_per_s)
            return false;
    return true;
}
