#include "model/detectors.h"

#include "base/json.h"

static const sono_point zero = {0, 0, 0};

typedef struct {
    sono_point mean_m;
    size_t n_axes; /* along which the detectors spread: 1 for a line, 2 for a plane */
    sono_point axes[3];
    bool is_round; /* they lie near one circle or sphere, which the next two give */
    sono_point centre_m;
    double radius_m;
} shape;

/* Removes from a vector its components along the shape's axes. */
static sono_point across(const shape *s, sono_point way)
{
    for (size_t i = 0; i < s->n_axes; i++)
        way = sono_step(way, -sono_dot(way, s->axes[i]), s->axes[i]);
    return way;
}

/* Each axis points to the detector that is furthest from the span of the earlier axes. */
static void find_axes(shape *s, const sono_probe *probe)
{
    while (s->n_axes < 3) {
        sono_point furthest = zero;
        for (size_t e = 0; e < probe->n_elements; e++) {
            sono_point way = across(s, sono_step(probe->positions_m[e], -1, s->mean_m));
            furthest = sono_length(way) > sono_length(furthest) ? way : furthest;
        }
        if (!sono_probe_spreads(probe, 2 * sono_length(furthest)))
            return;
        s->axes[s->n_axes++] = sono_unit_vector(furthest);
    }
}

/* Least squares on the squared distances, which is linear in the centre. */
static void fit_sphere(shape *s, const sono_probe *probe)
{
    const double most_scatter = 0.2; /* of the radius; a square frame has 0.11, a matrix 0.35 */
    double n = (double)probe->n_elements, sum_m = 0, squares = 0;
    sono_point rows[3] = {zero, zero, {0, 0, s->n_axes == 2}}, right = zero;
    for (size_t e = 0; e < probe->n_elements; e++) {
        sono_point way = sono_step(probe->positions_m[e], -1, s->mean_m);
        sono_point q = {sono_dot(way, s->axes[0]), sono_dot(way, s->axes[1]),
                        sono_dot(way, s->axes[2])};
        rows[0] = sono_step(rows[0], q.x, q);
        rows[1] = sono_step(rows[1], q.y, q);
        rows[2] = sono_step(rows[2], q.z, q);
        right = sono_step(right, sono_dot(q, q) / 2, q);
    }
    double determinant = sono_dot(rows[0], sono_cross(rows[1], rows[2]));
    s->centre_m = s->mean_m;
    for (size_t i = 0; i < 3; i++) {
        sono_point inverse_row = sono_cross(rows[(i + 1) % 3], rows[(i + 2) % 3]);
        s->centre_m =
            sono_step(s->centre_m, sono_dot(inverse_row, right) / determinant, s->axes[i]);
    }
    for (size_t e = 0; e < probe->n_elements; e++) {
        double distance_m = sono_distance(probe->positions_m[e], s->centre_m);
        sum_m += distance_m;
        squares += distance_m * distance_m;
    }
    s->radius_m = sum_m / n;
    s->is_round = squares / n < (1 + most_scatter * most_scatter) * s->radius_m * s->radius_m;
}

static shape find_shape(const sono_probe *probe)
{
    shape s = {0};
    for (size_t e = 0; e < probe->n_elements; e++)
        s.mean_m = sono_step(s.mean_m, 1 / (double)probe->n_elements, probe->positions_m[e]);
    find_axes(&s, probe);
    if (s.n_axes >= 2)
        fit_sphere(&s, probe);
    return s;
}

/* A flat list of positions gets +z as its default normals, and those do not count as stated. */
static bool states_normals(const sono_acquisition *a)
{
    return sono_json_get_path(a->json, "probe.normals") ||
           !sono_json_get_path(a->json, "probe.positions_m");
}

enum { N_SAMPLE_POINTS = 128 };

/* Whether a good part of the grid lies in front of a detector. */
static bool faces(sono_point position_m, sono_point normal, const sono_point *sample_points)
{
    size_t n = 0;
    for (size_t i = 0; i < N_SAMPLE_POINTS; i++) {
        sono_point way = sono_step(sample_points[i], -1, position_m);
        n += sono_dot(way, normal) > 1e-3 * sono_length(way);
    }
    return n >= N_SAMPLE_POINTS / 4;
}

/* Picks pixels throughout the grid. The steps along the axes have irrational ratios, so they form
 * no pattern. */
static void pick_sample_points(sono_point *sample_points, const sono_grid *g)
{
    for (size_t i = 0; i < N_SAMPLE_POINTS; i++) {
        double k = (double)i + 0.5;
        sample_points[i] = sono_grid_point(g, (size_t)(fmod(k * sqrt(2), 1) * (double)g->x.count),
                                           (size_t)(fmod(k * sqrt(3), 1) * (double)g->y.count),
                                           (size_t)(k / N_SAMPLE_POINTS * (double)g->z.count));
    }
}

size_t sono_detectors_face(sono_point *normals, const sono_acquisition *a, const sono_grid *grid)
{
    const sono_probe *probe = &a->probe;
    const shape s = find_shape(probe);
    bool is_stated = states_normals(a);
    sono_box box = sono_grid_box(grid);
    sono_point middle = sono_step(box.low_m, 0.5, sono_box_size(&box)),
               sample_points[N_SAMPLE_POINTS];
    sono_point side = across(&s, sono_step(middle, -1, s.mean_m));
    bool has_side = !s.is_round && sono_probe_spreads(probe, sono_length(side));
    size_t n_changed = 0;
    pick_sample_points(sample_points, grid);
    for (size_t e = 0; e < probe->n_elements; e++) {
        sono_point at = probe->positions_m[e], given = probe->normals[e];
        sono_point reversed = sono_step(zero, -1, given);
        bool is_kept = is_stated && faces(at, given, sample_points);
        normals[e] = is_kept ? given
                     : is_stated && faces(at, reversed, sample_points)
                         ? reversed
                         : sono_unit_vector(has_side ? side : sono_step(middle, -1, at));
        n_changed += is_stated && !is_kept;
    }
    return n_changed;
}

bool sono_detectors_enclose(const sono_probe *probe)
{
    /* That is an arc of 240 degrees, or 60% of a sphere. */
    const shape s = find_shape(probe);
    return s.is_round && sono_distance(s.mean_m, s.centre_m) < 0.42 * s.radius_m;
}

static bool looks_inward(const shape *s, const sono_acquisition *a, double reach_m)
{
    const sono_probe *probe = &a->probe;
    /* Over half a circle, or about half a sphere. */
    bool is_deep = sono_distance(s->mean_m, s->centre_m) < 0.66 * s->radius_m;
    /* A shallow arc that bulges into the depth is a convex probe. */
    if (!states_normals(a))
        return is_deep || sono_unit_vector(sono_step(s->mean_m, -1, s->centre_m)).z < 0.9;
    double inward = 0;
    for (size_t e = 0; e < probe->n_elements; e++)
        inward += sono_dot(probe->normals[e],
                           sono_unit_vector(sono_step(s->centre_m, -1, probe->positions_m[e]))) /
                  (double)probe->n_elements;
    /* A ring's outward normals are taken to be reversed, unless its record reaches far beyond the
     * ring, as a catheter's does. */
    const double most_radii = 8;
    return inward > 0.7 || (inward < -0.7 && is_deep && reach_m < most_radii * s->radius_m);
}

bool sono_detectors_surround(sono_box *out, const sono_acquisition *a, double reach_m)
{
    const shape s = find_shape(&a->probe);
    if (!s.is_round || !looks_inward(&s, a, reach_m))
        return false;
    *out = a->probe.box;
    for (size_t e = 0; e < a->probe.n_elements; e++) {
        sono_point at = a->probe.positions_m[e], way = sono_step(s.centre_m, -1, at);
        sono_box_add(out, sono_step(at, fmin(2, reach_m / sono_length(way)), way));
    }
    return true;
}

bool sono_detectors_infer_normals(sono_point *normals, const sono_acquisition *a)
{
    const double least_cosine = 0.1; /* Either side of an upright probe may be its front. */
    const sono_probe *probe = &a->probe;
    const shape s = find_shape(probe);
    const sono_point down = across(&s, (sono_point){0, 0, 1});
    if (probe->has_normals ||
        (s.is_round ? looks_inward(&s, a, 0) : sono_length(down) < least_cosine))
        return false;
    for (size_t e = 0; e < probe->n_elements; e++)
        normals[e] =
            sono_unit_vector(s.is_round ? sono_step(probe->positions_m[e], -1, s.centre_m) : down);
    return true;
}
