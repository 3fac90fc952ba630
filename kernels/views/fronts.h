/* Rays through smooth interfaces that change with every frame, in the plane of a linear probe. The
 * host and the GPU run these same functions, the host in float64 and the GPU in float32.
 *
 * Each interface is a row of nodes. A front is the first arrival of one element's sound at those
 * nodes. A ray to a point crosses the last interface near the node that gives the least time, and
 * Newton's method finds the place between nodes, on parabolas through three of them.
 *
 * Quickest rays do not cross each other, so along a row of pixels the best node only moves one way.
 * Every node is therefore tried for a few pixels of a row, its anchors, and the pixels between two
 * anchors try only the nodes between theirs. */
#ifndef SONO_KERNELS_VIEWS_FRONTS_H
#define SONO_KERNELS_VIEWS_FRONTS_H

#include "model/leg.h"
#include "model/refraction/views.h"

#ifdef __CUDA_ARCH__
typedef float sono_real;
#define sono_real_rsqrt rsqrtf
#define sono_real_divide __fdividef
#else
typedef double sono_real;
#define sono_real_rsqrt(x) (1 / sqrt(x))
#define sono_real_divide(a, b) ((a) / (b))
#endif

enum { SONO_MOST_NODES = 2048, SONO_ANCHOR_PIXELS = 32 };

typedef struct __attribute__((aligned(8))) {
    float x, z;
} sono_node_place;

typedef struct __attribute__((aligned(16))) {
    float x, z, time_s;
    float leaving_rad; /* the ray's angle at the element, from straight down */
} sono_front_node;

typedef struct __attribute__((aligned(16))) {
    float x, z;
    int layer; /* n_layers under the back wall */
} sono_spot;

typedef struct {
    bool skips;
    int front;              /* that its last leg starts from */
    float slowness_s_per_m; /* of that leg */
    uint16_t *anchors;      /* [element][row][anchor]: the best nodes */

    /* Where the rays go, each as [element][pixel]. Any may be NULL. */
    double *times_s;
    float *weights;
    void *packed; /* for kernels/views/sums.h */
} sono_front_path;

/* Plain data, whose pointers are all to the host or all to a GPU. */
typedef struct {
    int n_layers, n_interfaces; /* equal if there is a back wall */
    float slowness_s_per_m[SONO_MAX_LAYERS], shear_slowness_s_per_m;
    int n_nodes, n_elements;
    sono_node_place *nodes; /* [interface][node] */

    /* [front][element][node]. Front k is at interface k. One more is the shear wave's at the back
     * wall. */
    sono_front_node *fronts;
    int n_fronts;

    const sono_leg *elements; /* as they would be with no layers */
    sono_node_place *sources; /* [element] */
    bool has_cones, is_round_trip;

    sono_grid grid;
    unsigned n_pixels, n_columns, n_anchors; /* A list of points has one column. */
    sono_spot *spots;                        /* [pixel] */

    int n_paths;
    sono_front_path paths[SONO_N_PATHS];
} sono_fronts;

typedef struct {
    sono_real time_s;
    sono_real leaving_rad, last_leg_m; /* the first only if it was asked for */
} sono_front_ray_end;

SONO_INLINE const sono_front_node *sono_front_of(const sono_fronts *f, int front, int element)
{
    return f->fronts + ((size_t)front * f->n_elements + element) * f->n_nodes;
}

SONO_INLINE float sono_time_by_node(sono_front_node n, float x, float z, float slowness_s_per_m)
{
    const float squared = (n.x - x) * (n.x - x) + (n.z - z) * (n.z - z);
#ifdef __CUDA_ARCH__
    float distance_m;
    asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(distance_m) : "f"(squared));
#else
    const float distance_m = sqrtf(squared);
#endif
    return n.time_s + slowness_s_per_m * distance_m;
}

/* Among the nodes first to last. If that is one of those two, it goes on while the time falls. */
SONO_INLINE int sono_best_node(const sono_front_node *front, int n_nodes, int first, int last,
                               float x, float z, float slowness_s_per_m)
{
    int best = first;
    float best_s = INFINITY;
    for (int i = first; i <= last; i++) {
        const float time_s = sono_time_by_node(front[i], x, z, slowness_s_per_m);
        best = time_s < best_s ? i : best;
        best_s = SONO_MIN(time_s, best_s);
    }
    const int step = best == last ? 1 : best == first ? -1 : 0;
    for (int i = best + step; step && i >= 0 && i < n_nodes; i += step) {
        const float time_s = sono_time_by_node(front[i], x, z, slowness_s_per_m);
        if (time_s >= best_s)
            break;
        best = i;
        best_s = time_s;
    }
    return best;
}

/* Through three neighbouring nodes, at u = -1, 0 and 1. */
typedef struct {
    sono_real middle, slope, bend;
} sono_parabola;

SONO_INLINE sono_parabola sono_parabola_through(sono_real before, sono_real middle, sono_real after)
{
    const sono_parabola p = {middle, (after - before) / 2,
                             ((after - middle) - (middle - before)) / 2};
    return p;
}

SONO_INLINE sono_real sono_parabola_at(sono_parabola p, sono_real u)
{
    return p.middle + u * (p.slope + u * p.bend);
}

/* The least time to a point within one node of `best`, by Newton's method inside a bracket. */
SONO_INLINE sono_front_ray_end sono_front_cross(const sono_front_node *front, int n_nodes, int best,
                                                float x_m, float z_m, sono_real s)
{
    const int i = SONO_MIN(SONO_MAX(best, 1), n_nodes - 2);
    const sono_front_node a = front[i - 1], b = front[i], c = front[i + 1];
    const sono_real tiny = 1e-20F, near_enough = 3e-4F;
    sono_parabola x = sono_parabola_through(a.x, b.x, c.x);
    sono_parabola z = sono_parabola_through(a.z, b.z, c.z);
    const sono_parabola t = sono_parabola_through(a.time_s, b.time_s, c.time_s);
    x.middle -= x_m;
    z.middle -= z_m;
    sono_real u = 0, low = -1, high = 1;
    sono_front_ray_end end = {0, 0, 0};
    for (int round = 0; round < 12; round++) {
        const sono_real dx = sono_parabola_at(x, u), dz = sono_parabola_at(z, u);
        const sono_real ex = x.slope + 2 * u * x.bend, ez = z.slope + 2 * u * z.bend;
        const sono_real squared = dx * dx + dz * dz + tiny, inverse = sono_real_rsqrt(squared);
        const sono_real along = (dx * ex + dz * ez) * inverse, ee = ex * ex + ez * ez;
        const sono_real slope = t.slope + 2 * u * t.bend + s * along;
        const sono_real curvature =
            2 * t.bend + s * inverse * (ee + 2 * (dx * x.bend + dz * z.bend) - along * along);
        const sono_real step = sono_real_divide(-slope, SONO_MAX(curvature, tiny));
        end.last_leg_m = squared * inverse;
        end.time_s = sono_parabola_at(t, u) + s * end.last_leg_m;
        low = slope < 0 ? u : low;
        high = slope < 0 ? high : u;
        const bool stays = u + step >= low && u + step <= high;
        u = stays ? u + step : (low + high) / 2;
        if (stays && step * step * ee < near_enough * squared) {
            end.time_s += slope * step / 2;
            break;
        }
    }
    end.leaving_rad =
        sono_parabola_at(sono_parabola_through(a.leaving_rad, b.leaving_rad, c.leaving_rad), u);
    return end;
}

/* To a point in a layer, or on its bottom. The last leg starts from front `from`, or with -1 from
 * the element. */
SONO_INLINE sono_front_ray_end sono_front_reach(const sono_fronts *f, int element, int from,
                                                float x_m, float z_m, float slowness_s_per_m)
{
    if (from < 0) {
        const sono_real dx = (sono_real)x_m - f->sources[element].x;
        const sono_real dz = (sono_real)z_m - f->sources[element].z;
        const sono_real squared = dx * dx + dz * dz + 1e-20F;
        const sono_real distance_m = squared * sono_real_rsqrt(squared);
        const sono_front_ray_end end = {slowness_s_per_m * distance_m,
                                        f->has_cones ? atan2f((float)dx, (float)dz) : 0,
                                        distance_m};
        return end;
    }
    const sono_front_node *front = sono_front_of(f, from, element);
    const int best =
        sono_best_node(front, f->n_nodes, 0, f->n_nodes - 1, x_m, z_m, slowness_s_per_m);
    return sono_front_cross(front, f->n_nodes, best, x_m, z_m, slowness_s_per_m);
}

/* The front before it must have been filled. */
SONO_INLINE void sono_front_fill(const sono_fronts *f, int front, int element, int node)
{
    const bool is_shear = front == f->n_interfaces;
    const int k = front - is_shear;
    const sono_node_place at = f->nodes[(size_t)k * f->n_nodes + node];
    const sono_front_ray_end end =
        sono_front_reach(f, element, k - 1, at.x, at.z,
                         is_shear ? f->shear_slowness_s_per_m : f->slowness_s_per_m[k]);
    const sono_front_node filled = {at.x, at.z, (float)end.time_s, (float)end.leaving_rad};
    f->fronts[((size_t)front * f->n_elements + element) * f->n_nodes + node] = filled;
}

SONO_INLINE float sono_nodes_depth(const sono_node_place *nodes, int n_nodes, float x)
{
    int low = 0, high = n_nodes - 1;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        if (nodes[middle].x <= x)
            low = middle;
        else
            high = middle;
    }
    const sono_node_place a = nodes[low], b = nodes[high];
    return a.z + (b.z - a.z) * (x - a.x) / SONO_MAX(b.x - a.x, 1e-9F);
}

SONO_INLINE void sono_spot_fill(const sono_fronts *f, unsigned pixel)
{
    const float slack_m = 3e-8F;
    const sono_point p = sono_grid_pixel(&f->grid, pixel);
    sono_spot spot = {(float)p.x, (float)p.z, 0};
    while (spot.layer < f->n_interfaces &&
           spot.z - slack_m >
               sono_nodes_depth(f->nodes + (size_t)spot.layer * f->n_nodes, f->n_nodes, spot.x))
        spot.layer++;
    f->spots[pixel] = spot;
}

/* `item` counts an element's anchors, row by row. The fronts and spots must have been filled. */
SONO_INLINE void sono_anchor_fill(const sono_fronts *f, const sono_front_path *path, int element,
                                  unsigned item)
{
    const unsigned row = item / f->n_anchors, column = item % f->n_anchors * SONO_ANCHOR_PIXELS;
    const sono_spot p = f->spots[row * f->n_columns + SONO_MIN(column, f->n_columns - 1)];
    path->anchors[(size_t)element * (f->n_pixels / f->n_columns) * f->n_anchors + item] =
        (uint16_t)sono_best_node(sono_front_of(f, path->front, element), f->n_nodes, 0,
                                 f->n_nodes - 1, p.x, p.z, path->slowness_s_per_m);
}

/* The pixel seems as far away as the first layer would have to reach, to spread the rays as much.
 */
SONO_INLINE float sono_front_cone_weight(const sono_fronts *f, int element, sono_front_ray_end end,
                                         float slowness_s_per_m)
{
    const double before_s = end.time_s - end.last_leg_m * slowness_s_per_m;
    const double apparent_m = before_s / f->slowness_s_per_m[0] +
                              end.last_leg_m * f->slowness_s_per_m[0] / slowness_s_per_m;
    const sono_point way = {apparent_m * sinf((float)end.leaving_rad), 0,
                            apparent_m * cosf((float)end.leaving_rad)};
    return (float)sono_cone_weight(&f->elements[element], way);
}

typedef struct {
    sono_real time_s;
    float weight; /* -0 where the path does not go, as for sono_element_term */
} sono_front_term;

/* The path's anchors must have been filled. */
SONO_INLINE sono_front_term sono_front_path_term(const sono_fronts *f, const sono_front_path *path,
                                                 int element, unsigned row, unsigned column)
{
    const sono_spot p = f->spots[row * f->n_columns + column];
    const int part = f->n_layers - 1;
    sono_front_term term = {0, -0.0F};
    if (path->skips && p.layer != part)
        return term;
    float slowness_s_per_m = path->slowness_s_per_m;
    sono_front_ray_end end;
    if (p.layer < part) {
        slowness_s_per_m = f->slowness_s_per_m[p.layer];
        end = sono_front_reach(f, element, p.layer - 1, p.x, p.z, slowness_s_per_m);
    } else {
        const sono_front_node *front = sono_front_of(f, path->front, element);
        const unsigned anchor = column / SONO_ANCHOR_PIXELS;
        const uint16_t *anchors =
            path->anchors + ((size_t)element * (f->n_pixels / f->n_columns) + row) * f->n_anchors;
        const int one = anchors[anchor], other = anchors[SONO_MIN(anchor + 1, f->n_anchors - 1)];
        const int best = sono_best_node(front, f->n_nodes, SONO_MAX(SONO_MIN(one, other) - 1, 0),
                                        SONO_MIN(SONO_MAX(one, other) + 1, f->n_nodes - 1), p.x,
                                        p.z, slowness_s_per_m);
        end = sono_front_cross(front, f->n_nodes, best, p.x, p.z, slowness_s_per_m);
    }
    term.time_s = f->is_round_trip ? 2 * end.time_s : end.time_s;
    term.weight = f->has_cones ? sono_front_cone_weight(f, element, end, slowness_s_per_m) : 1;
    return term;
}

SONO_INLINE void sono_front_path_store(const sono_front_path *path, size_t at, sono_front_term term)
{
    if (path->times_s)
        path->times_s[at] = term.time_s;
    if (path->weights)
        path->weights[at] = term.weight;
}

#endif
