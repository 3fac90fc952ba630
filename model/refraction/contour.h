/* The first arrival of one element's sound along an interface, and from that the least time to any
 * point under it. The interface is cut into short cells, over which the time is a parabola. The
 * search over them is branch and bound, so it finds the global minimum however the interface winds,
 * in about log2(cells) steps. Bounds are float32 and err low; times are float64, so that the host
 * and a GPU find the same ray. */
#ifndef SONO_MODEL_REFRACTION_CONTOUR_H
#define SONO_MODEL_REFRACTION_CONTOUR_H

#include "model/refraction/layers.h"

/* At a node, which is where two cells meet. */
typedef struct {
    double time_s;
    double from;   /* where the ray crossed the interface above: a node's index, and a fraction */
    float bow_s;   /* in the next cell, the time lies bow_s u (1 - u) under its chord */
    float is_open; /* 0 if the ray left a layer on its way */
} sono_arrival;

/* The search halves a range of cells at its middle node, and finds this there. Times are distances
 * in the layer under the interface. */
typedef struct __attribute__((aligned(16))) {
    float x, z, time_m, unused;
    struct {
        float width_m;
        float rise[3]; /* the least slopes, away from the node, of time + z, time and time - z */
    } sides[2];        /* the left half, and the right */
} sono_fork;

typedef struct {
    const sono_vertex *nodes;
    sono_arrival *arrivals; /* [node] */
    sono_fork *forks;       /* [node] */
    int n_cells;
    double slowness_s_per_m; /* under the interface */
} sono_contour;

typedef struct {
    double time_s;
    double at; /* a node's index, and a fraction */
} sono_crossing;

/* An interface has fewer than 2^this cells. */
enum { SONO_CONTOUR_LEVELS = 20 };

#ifdef __CUDA_ARCH__
#define sono_rsqrt rsqrt
#define sono_rsqrtf rsqrtf
#else
#define sono_rsqrt(x) (1 / sqrt(x))
#define sono_rsqrtf(x) (1 / sqrtf(x))
#endif

SONO_INLINE int sono_contour_cell(const sono_contour *c, double at)
{
    return SONO_MIN((int)at, c->n_cells - 1);
}

SONO_INLINE sono_vertex sono_contour_place(const sono_contour *c, double at)
{
    int i = sono_contour_cell(c, at);
    sono_vertex a = c->nodes[i], b = c->nodes[i + 1];
    sono_vertex place = {a.x + (at - i) * (b.x - a.x), a.z + (at - i) * (b.z - a.z)};
    return place;
}

/* An inner node's fork, before any cell is admitted to it. */
SONO_INLINE void sono_contour_open_fork(const sono_contour *c, int node)
{
    int ends[2] = {0, c->n_cells};
    for (int middle; (middle = (ends[0] + ends[1]) / 2) != node;)
        if (middle < node)
            ends[0] = middle;
        else
            ends[1] = middle;
    sono_fork *fork = &c->forks[node];
    fork->x = (float)c->nodes[node].x;
    fork->z = (float)c->nodes[node].z;
    fork->time_m = (float)(c->arrivals[node].time_s / c->slowness_s_per_m);
    for (int side = 0; side < 2; side++) {
        fork->sides[side].width_m = (float)fabs(c->nodes[ends[side]].x - c->nodes[node].x);
        for (int i = 0; i < 3; i++)
            fork->sides[side].rise[i] = INFINITY;
    }
}

/* On a GPU, atomically: the bits of floats order as they do, and in reverse if they are negative.
 */
SONO_INLINE void sono_lower(float *least, float value)
{
#ifdef __CUDA_ARCH__
    if (signbit(value))
        atomicMax((unsigned *)least, __float_as_uint(value));
    else
        atomicMin((int *)least, __float_as_int(value));
#else
    *least = SONO_MIN(*least, value);
#endif
}

/* Lowers the slopes to take in a point that lies this far from a fork's node. */
SONO_INLINE void sono_rise_admit(float rise[3], double dx, double dz, double later_m)
{
    const float safety = 2e-6F;
    float per_m = 1 / fabsf((float)dx), time = (float)later_m * per_m, z = (float)dz * per_m;
    time -= safety * (1 + fabsf(time) + fabsf(z));
    rise[0] = SONO_MIN(rise[0], time + z);
    rise[1] = SONO_MIN(rise[1], time);
    rise[2] = SONO_MIN(rise[2], time - z);
}

/* Adds a cell to each fork whose range it is in. A parabola lies between its ends and the point
 * where their tangents meet; the end that is nearer to the fork is another cell's far one. */
SONO_INLINE void sono_contour_admit(const sono_contour *c, int cell)
{
    const double speed = 1 / c->slowness_s_per_m;
    const sono_vertex a = c->nodes[cell], b = c->nodes[cell + 1];
    const double a_s = c->arrivals[cell].time_s, b_s = c->arrivals[cell + 1].time_s;
    const double meet_s = 0.5 * (a_s + b_s - c->arrivals[cell].bow_s);
    for (int first = 0, end = c->n_cells; end - first > 1;) {
        const int node = (first + end) / 2, side = cell >= node;
        const sono_vertex here = c->nodes[node], far = side ? b : a;
        const double here_s = c->arrivals[node].time_s;
        float rise[3] = {INFINITY, INFINITY, INFINITY};
        sono_rise_admit(rise, 0.5 * (a.x + b.x) - here.x, 0.5 * (a.z + b.z) - here.z,
                        (meet_s - here_s) * speed);
        sono_rise_admit(rise, far.x - here.x, far.z - here.z,
                        ((side ? b_s : a_s) - here_s) * speed);
        for (int i = 0; i < 3; i++)
            sono_lower(&c->forks[node].sides[side].rise[i], rise[i]);
        first = side ? node : first;
        end = side ? end : node;
    }
}

/* The least time to p through one cell, by Newton's method inside a bracket. */
SONO_INLINE sono_crossing sono_contour_cross(const sono_contour *c, int cell, sono_vertex p)
{
    const double tiny = 1e-30, s = c->slowness_s_per_m;
    const sono_vertex a = c->nodes[cell], b = c->nodes[cell + 1];
    const double first_s = c->arrivals[cell].time_s, last_s = c->arrivals[cell + 1].time_s;
    const double bow_s = c->arrivals[cell].bow_s, lean_s = last_s - first_s - bow_s;
    const double ex = b.x - a.x, ez = b.z - a.z, rx = p.x - a.x, rz = p.z - a.z;
    const double ee = ex * ex + ez * ez, re = rx * ex + rz * ez;
    const double squared_a = rx * rx + rz * rz + tiny;
    const double squared_b = (rx - ex) * (rx - ex) + (rz - ez) * (rz - ez) + tiny;
    const double s_by_a = s * sono_rsqrt(squared_a), s_by_b = s * sono_rsqrt(squared_b);
    const double via_a = first_s + squared_a * s_by_a, via_b = last_s + squared_b * s_by_b;
    const double slope_a = lean_s - re * s_by_a, slope_b = lean_s + 2 * bow_s + (ee - re) * s_by_b;
    sono_crossing best = {SONO_MIN(via_a, via_b), (double)(cell + (via_b < via_a))};
    if (slope_a >= 0 || slope_b <= 0)
        return best;
    double low = 0, high = 1, u = slope_a / (slope_a - slope_b), time_s = 0;
    for (int round = 0; round < 40; round++) {
        double squared = (rx - u * ex) * (rx - u * ex) + (rz - u * ez) * (rz - u * ez) + tiny;
        double inverse = sono_rsqrt(squared), along = (u * ee - re) * inverse;
        double slope = lean_s + 2 * bow_s * u + s * along;
        double curvature = 2 * bow_s + s * (ee - along * along) * inverse;
        double step = -slope / SONO_MAX(curvature, tiny);
        time_s = first_s + (lean_s + bow_s * u) * u + s * squared * inverse;
        low = slope < 0 ? u : low;
        high = slope < 0 ? high : u;
        bool stays = u + step >= low && u + step <= high;
        u = stays ? u + step : 0.5 * (low + high);
        if (stays && step * step * ee < 1e-7 * squared) {
            time_s += 0.5 * slope * step;
            break;
        }
    }
    if (time_s < best.time_s) {
        best.time_s = time_s;
        best.at = cell + u;
    }
    return best;
}

/* Cells first to end - 1, through which no time is under least_m. */
typedef struct {
    int first, end;
    float least_m;
} sono_stretch;

typedef struct {
    float x, z;    /* of the point */
    float most_m;  /* the best time so far, with room for rounding */
    int n_waiting; /* stretches */
} sono_search;

SONO_INLINE void sono_search_found(sono_search *search, float time_m)
{
    float most_m = time_m + 1e-6F * (time_m + fabsf(search->x) + fabsf(search->z));
    search->most_m = SONO_MIN(search->most_m, most_m);
}

/* Goes on in the half where the time falls faster, and leaves the other waiting if the time may
 * fall there too. A distance lies over its tangent plane, and that gives each half a least slope.
 */
SONO_INLINE sono_stretch sono_search_halve(sono_search *search, sono_stretch *waiting,
                                           const sono_fork *forks, sono_stretch now)
{
    const int middle = (now.first + now.end) / 2;
    const sono_fork f = forks[middle];
    float dx = search->x - f.x, dz = search->z - f.z, squared = dx * dx + dz * dz + 1e-30F;
    float inverse = sono_rsqrtf(squared), time_m = f.time_m + squared * inverse;
    float nx = dx * inverse, nz = fabsf(dz) * inverse, rise[2], least_m[2];
    sono_search_found(search, time_m);
    for (int side = 0; side < 2; side++) {
        float level = f.sides[side].rise[1];
        float upright = dz < 0 ? f.sides[side].rise[0] : f.sides[side].rise[2];
        rise[side] = level + nz * (upright - level) + (side ? -nx : nx);
        least_m[side] = time_m + SONO_MIN(rise[side], 0) * f.sides[side].width_m;
    }
    sono_stretch left = {now.first, middle, least_m[0]}, right = {middle, now.end, least_m[1]};
    const bool goes_right = rise[1] < rise[0];
    const sono_stretch other = goes_right ? left : right;
    if (SONO_MAX(rise[0], rise[1]) < 0 && other.least_m <= search->most_m)
        waiting[search->n_waiting++] = other;
    /* If it rises on both sides the node itself is best, and a cell beside it will say so. */
    if (SONO_MIN(rise[0], rise[1]) >= 0) {
        right.end = middle + 1;
        return right;
    }
#ifndef __CUDA_ARCH__
    /* As a branch, which is well predicted from the last pixel, it lets the levels overlap. */
    if (goes_right) {
        __asm__ volatile("");
        return right;
    }
#endif
    return goes_right ? right : left;
}

SONO_INLINE sono_crossing sono_contour_search(const sono_contour *c, sono_vertex p)
{
    const float speed = 1 / (float)c->slowness_s_per_m;
    sono_crossing best = {INFINITY, 0};
    sono_search search = {(float)p.x, (float)p.z, INFINITY, 0};
    sono_stretch waiting[SONO_CONTOUR_LEVELS], now = {0, c->n_cells, 0};
    for (;;) {
        /* Two loops, so that the lanes of a warp come to their cells together. */
        while (now.least_m > search.most_m || now.end - now.first > 1) {
            if (now.least_m <= search.most_m)
                now = sono_search_halve(&search, waiting, c->forks, now);
            else if (search.n_waiting)
                now = waiting[--search.n_waiting];
            else
                return best;
        }
        sono_crossing found = sono_contour_cross(c, now.first, p);
        if (found.time_s < best.time_s)
            best = found;
        sono_search_found(&search, (float)found.time_s * speed);
        now.least_m = INFINITY;
    }
}

#endif
