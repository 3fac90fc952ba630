#include "model/aperture.h"

/* A plane wave fades out over this many pitches beside the aperture. */
static const double edge_pitches = 4;

static double window_across(sono_window window, double at_m, double low_m, double high_m,
                            double pitch_m)
{
    /* The window ends one pitch beyond the outer elements, so that they too count. */
    double half_m = 0.5 * (high_m - low_m) + pitch_m;
    return half_m > 0 ? sono_window_at(window, fabs(at_m - 0.5 * (low_m + high_m)) / half_m) : 1;
}

static sono_leg element_leg(const sono_acquisition *a, size_t e, const sono_extent *box,
                            const sono_aperture *aperture)
{
    sono_point p = a->probe.positions_m[e];
    sono_leg leg = {.kind = SONO_LEG_ELEMENT,
                    .position_m = p,
                    .direction = a->probe.normals[e],
                    .slowness_s_per_m = 1 / a->sound_speed_m_per_s,
                    .gain = 1,
                    .f_number = aperture->f_number,
                    .window = aperture->window};
    if (aperture->f_number == 0)
        leg.gain = window_across(leg.window, p.x, box->low_m.x, box->high_m.x, box->pitch_m) *
                   window_across(leg.window, p.y, box->low_m.y, box->high_m.y, box->pitch_m);
    return leg;
}

static sono_leg plane_leg(const sono_acquisition *a, size_t t, const sono_extent *box,
                          bool weighted)
{
    sono_leg leg = {.kind = SONO_LEG_PLANE,
                    .direction = sono_transmit_direction(&a->transmits[t]),
                    .slowness_s_per_m = 1 / a->sound_speed_m_per_s,
                    .offset_s = sono_acquisition_time_shift_s(a, t),
                    .gain = 1,
                    .low_m = box->low_m,
                    .high_m = box->high_m,
                    .edge_m = weighted ? edge_pitches * box->pitch_m : 0};
    /* The centres of a single row say nothing of how far its wave reaches to either side. */
    if (box->high_m.x - box->low_m.x < 0.5 * box->pitch_m) {
        leg.low_m.x = -INFINITY;
        leg.high_m.x = INFINITY;
    }
    if (box->high_m.y - box->low_m.y < 0.5 * box->pitch_m) {
        leg.low_m.y = -INFINITY;
        leg.high_m.y = INFINITY;
    }
    return leg;
}

void sono_aperture_legs(sono_leg *transmit_legs, sono_leg *receive_legs, const sono_acquisition *a,
                        const sono_aperture *aperture)
{
    const sono_aperture whole = {0};
    sono_extent box = sono_probe_extent(&a->probe);
    for (size_t e = 0; e < a->probe.n_elements; e++)
        receive_legs[e] = element_leg(a, e, &box, aperture);
    for (size_t t = 0; t < a->n_transmits; t++) {
        transmit_legs[t] = a->wave == SONO_WAVE_PLANE
                               ? plane_leg(a, t, &box, aperture->transmit_weights)
                               : element_leg(a, a->transmits[t].element, &box,
                                             aperture->transmit_weights ? aperture : &whole);
        transmit_legs[t].offset_s -= a->transmits[t].t0_s;
    }
}

bool sono_aperture_is_reciprocal(const sono_acquisition *a, const sono_aperture *aperture)
{
    bool unweighted = aperture->f_number == 0 && aperture->window == SONO_WINDOW_RECT;
    if (a->wave != SONO_WAVE_SINGLE_ELEMENT || a->n_transmits != a->probe.n_elements ||
        !(aperture->transmit_weights || unweighted))
        return false;
    for (size_t t = 0; t < a->n_transmits; t++)
        if (a->transmits[t].element != t || a->transmits[t].t0_s != a->transmits[0].t0_s)
            return false;
    return true;
}
