/* The least-time path from an element to a point, through layers. Under level interfaces it is
 * Snell's law; under others it is a search along the last one (model/refraction/contour.h).
 *
 * Interfaces are the same at every y, so a ray keeps its slowness along y, its `drift`. Seen along
 * y it is a ray through layers of slowness sqrt(s^2 - drift^2). A volume has contours for a range
 * of drifts, and a ray's crossings come from those of the two that it lies between. */
#ifndef SONO_MODEL_REFRACTION_RAY_H
#define SONO_MODEL_REFRACTION_RAY_H

#include "model/refraction/contour.h"

/* Plain data, whose pointers are all to the host or all to a GPU. Only `layers` and slack_m are set
 * if every interface is level. */
typedef struct {
    sono_layers layers;
    double slack_m; /* a ray may cut a corner by this much */

    sono_vertex *nodes;
    int first_node[SONO_MAX_LAYERS]; /* of each interface, and then their number */

    double *drifts_s_per_m; /* rising from 0 */
    int n_drifts;

    /* Elements that differ only in y are one source. */
    sono_vertex *sources;
    int n_sources;

    sono_arrival *arrivals; /* [source][drift][node] */
    sono_fork *forks;       /* likewise */
} sono_medium;

/* Of `arrivals` and of `forks`. */
SONO_INLINE size_t sono_medium_size(const sono_medium *m)
{
    return (size_t)m->n_sources * m->n_drifts * m->first_node[m->layers.count - 1];
}

typedef struct {
    double time_s;
    sono_point way; /* in which it leaves the element; of any length */
    bool is_open;   /* false: the quickest path bends round something, and is no ray */
} sono_ray;

/* A point that lies this near to an element's plane in y needs no drift. */
#define SONO_IN_PLANE_M 1e-9

SONO_INLINE double sono_slowness_in_plane(const sono_medium *m, int layer, int drift)
{
    double s = m->layers.slowness_s_per_m[layer];
    if (drift == 0)
        return s;
    double squared = s * s - m->drifts_s_per_m[drift] * m->drifts_s_per_m[drift];
    return squared > 0 ? sqrt(squared) : 0;
}

SONO_INLINE sono_contour sono_contour_of(const sono_medium *m, int source, int drift, int interface)
{
    const int first = m->first_node[interface];
    size_t at = ((size_t)source * m->n_drifts + drift) * m->first_node[m->layers.count - 1] + first;
    sono_contour c = {m->nodes + first, m->arrivals + at, m->forks + at,
                      m->first_node[interface + 1] - first - 1,
                      sono_slowness_in_plane(m, interface + 1, drift)};
    return c;
}

/* Where the ray that crosses an interface at `at` crossed the one above. */
SONO_INLINE double sono_contour_from(const sono_contour *c, double at)
{
    int i = sono_contour_cell(c, at);
    return c->arrivals[i].from + (at - i) * (c->arrivals[i + 1].from - c->arrivals[i].from);
}

SONO_INLINE double sono_vertex_distance(sono_vertex a, sono_vertex b)
{
    return sqrt((a.x - b.x) * (a.x - b.x) + (a.z - b.z) * (a.z - b.z));
}

/* The first arrival at a point of a layer, or of its bottom. */
SONO_INLINE sono_arrival sono_arrival_at(const sono_medium *m, int source, int drift, int layer,
                                         sono_vertex p)
{
    sono_vertex last = m->sources[source];
    sono_arrival arrival = {0, 0, 0, 1};
    if (layer == 0) {
        arrival.time_s = sono_slowness_in_plane(m, 0, drift) * sono_vertex_distance(last, p);
    } else {
        const sono_contour c = sono_contour_of(m, source, drift, layer - 1);
        const sono_crossing crossing = sono_contour_search(&c, p);
        last = sono_contour_place(&c, crossing.at);
        arrival.time_s = crossing.time_s;
        arrival.from = crossing.at;
        arrival.is_open = c.arrivals[(int)(crossing.at + 0.5)].is_open;
    }
    if (arrival.is_open != 0 && !sono_line_is_clear(&m->layers, layer, last, p, m->slack_m))
        arrival.is_open = 0;
    return arrival;
}

/* How fast the time rises along `step` at a node: the ray's slowness along it. */
SONO_INLINE double sono_arrival_slope(const sono_medium *m, int source, int drift, int interface,
                                      int node, sono_vertex step)
{
    const sono_contour c = sono_contour_of(m, source, drift, interface);
    sono_vertex from = m->sources[source], to = c.nodes[node];
    if (interface > 0) {
        const sono_contour above = sono_contour_of(m, source, drift, interface - 1);
        from = sono_contour_place(&above, c.arrivals[node].from);
    }
    return sono_slowness_in_plane(m, interface, drift) *
           ((to.x - from.x) * step.x + (to.z - from.z) * step.z) / sono_vertex_distance(from, to);
}

#ifdef __CUDA_ARCH__
#define SONO_AWAIT_WORKERS() (__threadfence(), __syncthreads())
#else
#define SONO_AWAIT_WORKERS()
#endif

/* Fills a source's contours for one drift: by one worker on the host, or by a GPU's block. */
SONO_INLINE void sono_medium_spread(const sono_medium *m, int source, int drift, int worker,
                                    int n_workers)
{
    for (int k = 0; k + 1 < m->layers.count; k++) {
        const sono_contour c = sono_contour_of(m, source, drift, k);
        if (sono_slowness_in_plane(m, k, drift) == 0 || c.slowness_s_per_m == 0)
            return;
        for (int i = worker; i <= c.n_cells; i += n_workers)
            c.arrivals[i] = sono_arrival_at(m, source, drift, k, c.nodes[i]);
        SONO_AWAIT_WORKERS();
        for (int i = worker; i < c.n_cells; i += n_workers) {
            sono_vertex step = {c.nodes[i + 1].x - c.nodes[i].x, c.nodes[i + 1].z - c.nodes[i].z};
            c.arrivals[i].bow_s =
                (float)(0.5 * (sono_arrival_slope(m, source, drift, k, i + 1, step) -
                               sono_arrival_slope(m, source, drift, k, i, step)));
            if (i > 0)
                sono_contour_open_fork(&c, i);
        }
        SONO_AWAIT_WORKERS();
        for (int i = worker; i < c.n_cells; i += n_workers)
            sono_contour_admit(&c, i);
        SONO_AWAIT_WORKERS();
    }
}

typedef struct {
    double time_s;
    double along_s_per_m;  /* the ray's slowness along the slabs, which is the same in each */
    double across_s_per_m; /* and across the first */
    double cos_fastest;    /* of its angle in the fastest */
} sono_slant;

SONO_INLINE double sono_least_slowness(const sono_layers *layers, int last)
{
    double least = layers->slowness_s_per_m[0];
    for (int k = 1; k <= last; k++)
        least = SONO_MIN(least, layers->slowness_s_per_m[k]);
    return least;
}

/* Snell's law: the ray through parallel slabs 0 to last that moves offset_m along them. The offset
 * is concave in the tangent of the angle in the fastest, so Newton's method rises straight to it.
 */
SONO_INLINE sono_slant sono_slant_through(const sono_layers *layers, const double *thickness_m,
                                          int last, double offset_m)
{
    const double *s = layers->slowness_s_per_m, least = sono_least_slowness(layers, last);
    double tangent = 0, delay_s = 0, first = 0;
    for (int round = 0; round < 200; round++) {
        double reach_m = 0, rate_m = 0;
        delay_s = 0;
        for (int k = last; k >= 0; k--) {
            double squared = s[k] * s[k] + (s[k] - least) * (s[k] + least) * tangent * tangent;
            double inverse = sono_rsqrt(squared), share_m = thickness_m[k] * least * inverse;
            reach_m += share_m * tangent;
            rate_m += share_m * s[k] * s[k] * inverse * inverse;
            first = squared * inverse;
            delay_s += thickness_m[k] * first;
        }
        if (offset_m - reach_m <= 1e-6 * offset_m)
            break;
        tangent += (offset_m - reach_m) / rate_m;
    }
    const double cosine = sono_rsqrt(1 + tangent * tangent), along = least * tangent * cosine;
    sono_slant slant = {along * offset_m + delay_s * cosine, along, first * cosine, cosine};
    return slant;
}

/* What lies of each layer between two depths, if the interfaces between them are level. */
SONO_INLINE double sono_level_thickness(const sono_layers *layers, int k, int last, double from_z_m,
                                        double to_z_m)
{
    if (layers->reflects && k + 1 == layers->count)
        return fmax(layers->bottoms[k - 1].least_z_m - to_z_m, SONO_ON_INTERFACE_M);
    return (k == last ? to_z_m : layers->bottoms[k].least_z_m) -
           (k == 0 ? from_z_m : layers->bottoms[k - 1].least_z_m);
}

SONO_INLINE sono_ray sono_level_ray(const sono_medium *m, sono_point from, sono_point to, int layer)
{
    sono_ray ray = {0, sono_step(to, -1, from), true};
    sono_vertex last = {from.x, from.z}, end = {to.x, to.z};
    if (layer == 0) {
        ray.time_s = m->layers.slowness_s_per_m[0] * sono_length(ray.way);
    } else {
        double thickness_m[SONO_MAX_LAYERS];
        for (int k = 0; k <= layer; k++)
            thickness_m[k] = sono_level_thickness(&m->layers, k, layer, from.z, to.z);
        double offset_m = sqrt(ray.way.x * ray.way.x + ray.way.y * ray.way.y);
        sono_slant slant = sono_slant_through(&m->layers, thickness_m, layer, offset_m);
        double per_m = offset_m > 0 ? slant.along_s_per_m / offset_m : 0;
        sono_point way = {ray.way.x * per_m, ray.way.y * per_m, slant.across_s_per_m};
        double s = m->layers.slowness_s_per_m[layer];
        double down = sqrt(fmax(s * s - slant.along_s_per_m * slant.along_s_per_m, 1e-12 * s * s));
        ray.time_s = slant.time_s;
        ray.way = way;
        last.x = to.x - thickness_m[layer] * way.x / down;
        last.z = to.z - thickness_m[layer];
    }
    ray.is_open = sono_line_is_clear(&m->layers, layer, last, end, m->slack_m);
    return ray;
}

SONO_INLINE sono_ray sono_plane_ray(const sono_medium *m, int source, sono_vertex to, int layer)
{
    const sono_arrival arrival = sono_arrival_at(m, source, 0, layer, to);
    double at = arrival.from;
    for (int k = layer - 1; k > 0; k--) {
        const sono_contour c = sono_contour_of(m, source, 0, k);
        at = sono_contour_from(&c, at);
    }
    const sono_contour top = sono_contour_of(m, source, 0, 0);
    const sono_vertex first = sono_contour_place(&top, at), from = m->sources[source];
    sono_ray ray = {arrival.time_s, {first.x - from.x, 0, first.z - from.z}, arrival.is_open != 0};
    return ray;
}

/* A path as it is seen along y. */
typedef struct {
    sono_vertex corners[SONO_MAX_LAYERS + 1]; /* from the source to the point */
    int drift;
    bool is_open;
} sono_course;

/* Returns how far along y the ray of this drift goes. */
SONO_INLINE double sono_course_trace(sono_course *out, const sono_medium *m, int source, int drift,
                                     sono_vertex to, int layer)
{
    const sono_arrival arrival = sono_arrival_at(m, source, drift, layer, to);
    double at = arrival.from, reach_m = 0;
    out->corners[0] = m->sources[source];
    out->corners[layer + 1] = to;
    out->drift = drift;
    out->is_open = arrival.is_open != 0;
    for (int k = layer; k >= 0; k--) {
        if (k > 0) {
            const sono_contour c = sono_contour_of(m, source, drift, k - 1);
            out->corners[k] = sono_contour_place(&c, at);
            at = sono_contour_from(&c, at);
        }
        reach_m += sono_vertex_distance(out->corners[k], out->corners[k + 1]) *
                   m->drifts_s_per_m[drift] / sono_slowness_in_plane(m, k, drift);
    }
    return reach_m;
}

/* Unfolded, a course's pieces are parallel slabs. If the path along it that moves dy_m is quicker
 * than *best it takes its place. Returns the cosine of sono_slant. */
SONO_INLINE double sono_course_try(sono_ray *best, const sono_medium *m, const sono_course *course,
                                   int layer, double dy_m)
{
    const sono_vertex *corners = course->corners;
    double length_m[SONO_MAX_LAYERS] = {0};
    for (int k = 0; k <= layer; k++)
        length_m[k] = sono_vertex_distance(corners[k], corners[k + 1]);
    const sono_slant slant = sono_slant_through(&m->layers, length_m, layer, fabs(dy_m));
    const double per_m = slant.across_s_per_m / length_m[0];
    const sono_ray ray = {slant.time_s,
                          {(corners[1].x - corners[0].x) * per_m,
                           copysign(slant.along_s_per_m, dy_m),
                           (corners[1].z - corners[0].z) * per_m},
                          course->is_open};
    /* A near tie goes to the earlier, so that rounding does not choose. */
    if (ray.time_s < best->time_s * (1 - 1e-12))
        *best = ray;
    return slant.cos_fastest;
}

/* Crossings move about in step with the cosine in the fastest layer. Every path that is tried is a
 * real one, so a small error in them is of the second order in the time. */
SONO_INLINE sono_ray sono_drifting_ray(const sono_medium *m, int source, sono_vertex to,
                                       double dy_m, int layer)
{
    const double least = sono_least_slowness(&m->layers, layer);
    int low = 0, high = 1;
    while (high + 1 < m->n_drifts && m->drifts_s_per_m[high + 1] < least)
        high++;
    sono_course ends[2], mixed;
    ends[0].drift = ends[1].drift = -1;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        bool overshoots = sono_course_trace(&mixed, m, source, middle, to, layer) > fabs(dy_m);
        ends[overshoots] = mixed;
        low = overshoots ? low : middle;
        high = overshoots ? middle : high;
    }
    sono_ray best = {INFINITY, {0, 0, 1}, false};
    double cosines[2], cosine = 0;
    for (int i = 0; i < 2; i++) {
        const int drift = i ? high : low;
        const double sine = m->drifts_s_per_m[drift] / least;
        if (ends[i].drift != drift)
            sono_course_trace(&ends[i], m, source, drift, to, layer);
        cosines[i] = sqrt(1 - sine * sine);
        cosine += 0.5 * sono_course_try(&best, m, &ends[i], layer, dy_m);
    }
    mixed = ends[0];
    for (int round = 0; round < 2; round++) {
        const double share = (cosine - cosines[0]) / (cosines[1] - cosines[0]);
        for (int k = 1; k <= layer; k++) {
            double x = ends[0].corners[k].x + share * (ends[1].corners[k].x - ends[0].corners[k].x);
            mixed.corners[k].x = x;
            mixed.corners[k].z = sono_interface_z(&m->layers, k - 1, x);
        }
        mixed.is_open = ends[share > 0.5].is_open;
        cosine = sono_course_try(&best, m, &mixed, layer, dy_m);
    }
    return best;
}

/* `source` is the element's, whose contours must have been filled. With may_drift a constant false,
 * the code for volumes is left out. */
SONO_INLINE sono_ray sono_ray_find(const sono_medium *m, int source, sono_point from, sono_point to,
                                   bool may_drift)
{
    const int layer = sono_layer_at(&m->layers, to);
    const sono_vertex end = {to.x, to.z};
    if (layer <= m->layers.n_level)
        return sono_level_ray(m, from, to, layer);
    if (may_drift && fabs(to.y - from.y) > SONO_IN_PLANE_M)
        return sono_drifting_ray(m, source, end, to.y - from.y, layer);
    return sono_plane_ray(m, source, end, layer);
}

#endif
