/* The legs of an echo through layers. An element's is its ray. A wave from many elements, a
 * wavefront, arrives when its wavelets add up in step: where their time is stationary across the
 * aperture. */
#ifndef SONO_MODEL_REFRACTION_WAVEFRONT_H
#define SONO_MODEL_REFRACTION_WAVEFRONT_H

#include "model/leg.h"
#include "model/refraction/ray.h"

typedef struct {
    int element;
    int beside[2][2]; /* [along x, y][before, after]: a wavelet of the same wavefront, or -1 */
    double delay_s;
} sono_wavelet;

typedef struct {
    sono_leg leg; /* as it would be with no layers */
    size_t first_wavelet;
    int n_wavelets;
    int n_layers_entered;
    bool is_level_plane; /* a plane wave from a level probe... */
    double probe_z_m;    /* ...at this depth */
    double reach_m;      /* how far beyond the aperture its front is carried on */
} sono_wavefront;

/* Plain data, whose pointers are all to the host or all to a GPU. Its rows are the elements and
 * then the wavefronts. */
typedef struct sono_refraction {
    sono_medium medium;
    sono_leg *elements; /* as they would be with no layers */
    int *source_of;     /* [element] */
    sono_wavefront *wavefronts;
    sono_wavelet *wavelets;
    size_t n_elements, n_wavefronts, n_wavelets;
    bool is_shaded; /* a row may have weights other than 1 */

    /* [row][pixel], once there is a grid; the weights only if it is shaded. */
    size_t n_pixels;
    double *times_s;
    float *weights;
} sono_refraction;

/* A ray's direction at its element, made as long as the distance at which the element seems to see
 * the pixel. A faster layer spreads the rays, and so counts for more than its thickness. */
SONO_INLINE sono_point sono_apparent_way(const sono_layers *layers, sono_point way, sono_point from,
                                         sono_point to)
{
    double top_m = from.z, depth_m = 0, apparent_m = 0;
    for (int k = 0, last = sono_layer_at(layers, to); k <= last; k++) {
        const double bottom_m = k < last ? sono_interface_z(layers, k, to.x) : to.z;
        const double thickness_m = fabs(bottom_m - top_m);
        depth_m += thickness_m;
        apparent_m += thickness_m * layers->slowness_s_per_m[0] / layers->slowness_s_per_m[k];
        top_m = bottom_m;
    }
    const sono_point zero = {0, 0, 0};
    const double scale = depth_m > 0 ? apparent_m / depth_m : 1;
    to.z = layers->reflects ? from.z + depth_m : to.z;
    return sono_step(zero, scale * sono_distance(from, to), sono_unit_vector(way));
}

/* A weight of -0 tells a blocked ray from one that is outside the f-number's cone. The layers are
 * the same all along a strip, so its ray is that from its centre to a pixel that is moved alike. */
SONO_INLINE sono_term sono_element_term(const sono_refraction *r, size_t element, sono_point p,
                                        bool may_drift)
{
    const sono_leg *leg = &r->elements[element];
    const sono_term blocked = {0, -0.0};
    if (!sono_layers_reach(&r->medium.layers, p))
        return blocked;
    if (leg->strip.half_length_m > 0)
        p = sono_step(leg->position_m, 1, sono_way_from_strip(leg->position_m, &leg->strip, p));
    sono_ray ray = sono_ray_find(&r->medium, r->source_of[element], leg->position_m, p, may_drift);
    if (leg->f_number > 0 && leg->window != SONO_WINDOW_RECT)
        ray.way = sono_apparent_way(&r->medium.layers, ray.way, leg->position_m, p);
    sono_term term = {(leg->is_round_trip ? 2 : 1) * ray.time_s,
                      !ray.is_open        ? -0.0
                      : leg->f_number > 0 ? sono_cone_weight(leg, ray.way)
                                          : 1};
    return term;
}

SONO_BEGIN_C

/* On the host, with no tables: sono_element_term, from any thread. */
sono_term sono_refraction_solve(const sono_refraction *r, size_t element, sono_point p);

SONO_END_C

SONO_INLINE sono_term sono_wavelet_term(const sono_refraction *r, const sono_wavelet *w,
                                        sono_pixel p, bool weighs)
{
    sono_term term = {0, 1};
    if (r->times_s) {
        size_t at = w->element * r->n_pixels + p.index;
        term.time_s = r->times_s[at];
        term.weight = weighs && r->weights ? r->weights[at] : 1;
    }
#ifndef __CUDA_ARCH__
    else
        term = sono_refraction_solve(r, (size_t)w->element, p.at_m);
#endif
    term.time_s += w->delay_s;
    term.weight = signbit(term.weight) ? 0 : 1;
    return term;
}

/* The earliest wavelet (sign 1) or the latest (sign -1), refined by a parabola through its
 * neighbours. The vertex may lie up to reach_m beyond the aperture, where the wave fades. The
 * slope is the time's at the aperture's edge, or 0 if the vertex lies inside. */
SONO_INLINE sono_term sono_wavefront_extreme(double *squared_slope, const sono_refraction *r,
                                             const sono_wavefront *v, int best, double sign,
                                             double reach_m, sono_pixel p)
{
    const sono_wavelet *w = r->wavelets + v->first_wavelet;
    sono_term term = sono_wavelet_term(r, &w[best], p, true);
    const double best_s = term.time_s;
    *squared_slope = 0;
    for (int axis = 0; axis < 2; axis++) {
        /* At the aperture's edge the neighbours are both on one side. */
        const int before = w[best].beside[axis][0], after = w[best].beside[axis][1];
        const int near = after < 0 ? before : after;
        const bool is_edge = before < 0 || after < 0;
        const int other = !is_edge ? before : near < 0 ? -1 : w[near].beside[axis][after >= 0];
        if (other < 0)
            continue;
        const sono_point here = r->elements[w[best].element].position_m;
        const double near_m = sono_distance(here, r->elements[w[near].element].position_m);
        const double other_m =
            (is_edge ? 1 : -1) * sono_distance(here, r->elements[w[other].element].position_m);
        const double to_near =
            sign * (sono_wavelet_term(r, &w[near], p, false).time_s - best_s) / near_m;
        const double to_other =
            sign * (sono_wavelet_term(r, &w[other], p, false).time_s - best_s) / other_m;
        const double bend = (to_near - to_other) / (near_m - other_m);
        const double lean = to_near - bend * near_m;
        const double vertex_m =
            fmin(fmax(-0.5 * lean / fmax(bend, 1e-30), is_edge ? -reach_m : other_m), near_m);
        term.time_s += sign * (lean + bend * vertex_m) * vertex_m;
        if (is_edge)
            term.weight *= sono_leg_fade(&v->leg, -vertex_m);
        *squared_slope += is_edge && lean > 0 ? lean * lean : 0;
    }
    return term;
}

SONO_INLINE sono_term sono_level_plane_term(const sono_layers *layers, const sono_wavefront *v,
                                            sono_point p, int layer)
{
    const sono_leg *leg = &v->leg;
    const sono_point along = {leg->direction.x * leg->slowness_s_per_m,
                              leg->direction.y * leg->slowness_s_per_m, 0};
    sono_point from = {p.x, p.y, v->probe_z_m};
    sono_term term = {sono_dot(from, leg->direction) * leg->slowness_s_per_m, 0};
    for (int k = 0; k <= layer; k++) {
        const double s = layers->slowness_s_per_m[k], squared = s * s - sono_dot(along, along);
        if (squared <= 0)
            return term;
        const double thickness_m = sono_level_thickness(layers, k, layer, v->probe_z_m, p.z);
        term.time_s += thickness_m * sqrt(squared);
        from = sono_step(from, -thickness_m / sqrt(squared), along);
    }
    term.weight = sono_plane_weight(leg, from);
    return term;
}

/* Before a focus the earliest wavelet is the stationary one, and behind it the latest, wherever the
 * layers have put it. Beside the beam both lie at the aperture's edge, and the time goes from one
 * to the other with no jump. The slope there tells by how far that edge's ray misses.
 */
SONO_INLINE sono_term sono_focused_term(const sono_refraction *r, const sono_wavefront *v,
                                        const int ends[2], sono_pixel p)
{
    const sono_leg *leg = &v->leg;
    double squared[2];
    const sono_term first = sono_wavefront_extreme(&squared[0], r, v, ends[0], 1, 0, p);
    const sono_term last = sono_wavefront_extreme(&squared[1], r, v, ends[1], -1, 0, p);
    const double share = squared[0] / (squared[0] + squared[1] + 1e-30);
    const bool is_behind = share > 0.5;
    const sono_term nearer = is_behind ? last : first;
    const double flight_s = nearer.time_s - r->wavelets[v->first_wavelet + ends[is_behind]].delay_s;
    const double beside_m = sqrt(squared[is_behind]) * flight_s /
                            (leg->slowness_s_per_m * leg->slowness_s_per_m * leg->cos_half_angle);
    sono_term term = {first.time_s + share * (last.time_s - first.time_s),
                      nearer.weight * sono_leg_fade(leg, beside_m - leg->waist_m)};
    return term;
}

/* With tables, the elements' rows must have been filled. */
SONO_INLINE sono_term sono_wavefront_term(const sono_refraction *r, const sono_wavefront *v,
                                          sono_pixel p)
{
    const sono_layers *layers = &r->medium.layers;
    const int layer = sono_layer_at(layers, p.at_m);
    if (v->is_level_plane && layer <= layers->n_level) {
        sono_term term = sono_level_plane_term(layers, v, p.at_m, layer);
        term.weight *= sono_layers_reach(layers, p.at_m);
        return term;
    }
    const sono_wavelet *w = r->wavelets + v->first_wavelet;
    const bool is_focused = v->leg.kind == SONO_LEG_FOCUSED;
    double first_s = INFINITY, last_s = -INFINITY;
    int ends[2] = {0, 0};
    for (int i = 0; i < v->n_wavelets; i++) {
        const double time_s = sono_wavelet_term(r, &w[i], p, false).time_s;
        if (time_s < first_s) {
            first_s = time_s;
            ends[0] = i;
        }
        if (is_focused && time_s > last_s) {
            last_s = time_s;
            ends[1] = i;
        }
    }
    if (is_focused)
        return sono_focused_term(r, v, ends, p);
    double squared_slope;
    sono_term term = sono_wavefront_extreme(&squared_slope, r, v, ends[0], 1, v->reach_m, p);
    term.weight *= layer < v->n_layers_entered;
    return term;
}

SONO_INLINE void sono_refraction_store(const sono_refraction *r, size_t row, size_t pixel,
                                       sono_term term)
{
    r->times_s[row * r->n_pixels + pixel] = term.time_s;
    if (r->weights)
        r->weights[row * r->n_pixels + pixel] = (float)term.weight;
}

#endif
