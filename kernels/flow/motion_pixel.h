/* Which correlations a motion estimate needs, and how a pixel's estimate follows from them. */
#ifndef SONO_KERNELS_FLOW_MOTION_PIXEL_H
#define SONO_KERNELS_FLOW_MOTION_PIXEL_H

#include "kernels/flow/motion.h"
#include "kernels/flow/phasor.h"

SONO_BEGIN_C

/* The first planes of correlations: C(0), the power, and C one step up and down each axis. */
enum {
    SONO_PLANE_CENTER,
    SONO_PLANE_POWER,
    SONO_PLANE_Z,
    SONO_PLANE_X = SONO_PLANE_Z + 2,
    SONO_PLANE_Y = SONO_PLANE_X + 2,
};

/* A vector then has a search, [x or y][3 lags along z][lag across]. Each of its products is first
 * turned back by the phase of a trend, so that shear does not blur the average. The trend is C(0)
 * averaged once more, over a window this many times as wide. C(0) itself also follows the speckle,
 * and would take some of the motion across the beam with it. */
#define SONO_TREND_WIDTHS 1.5F

enum { SONO_SEARCH_ROWS = 3, SONO_MOST_SEARCH_REACH = 5 };

typedef struct {
    sono_motion problem;
    int counts[3];
    float half_widths[3]; /* of the window, in pixels; it is 0 that far from its centre */
    int strides[3];       /* pixels from one of the search's lags to the next */
    int reaches[2];       /* its lags on each side of 0, along x and y */
    int n_first_planes, n_planes;
} sono_motion_plan;

sono_motion_plan sono_motion_plan_of(const sono_motion *m);

SONO_INLINE int sono_search_planes(const sono_motion_plan *p, int axis)
{
    return p->reaches[axis] ? SONO_SEARCH_ROWS * (2 * p->reaches[axis] + 1) : 0;
}

/* A plane's product at pixel p is next[p + ahead] conj(before[p - behind]). Opposite lags share a
 * midpoint, so a still image has no motion however its brightness varies. The product is 0 within
 * `margin` of the grid's ends, which is the same for all the lags of a search. */
typedef struct {
    int ahead[3], behind[3], margin[3];
} sono_lag;

SONO_INLINE sono_lag sono_lag_of(const sono_motion_plan *p, int plane)
{
    int lag[3] = {0, 0, 0}, index = plane - p->n_first_planes;
    const int sign = plane % 2 ? -1 : 1;
    const bool is_search = index >= 0;
    if (is_search) {
        const int axis = index >= sono_search_planes(p, 0), n = 2 * p->reaches[axis] + 1;
        index -= axis ? sono_search_planes(p, 0) : 0;
        const int across = (index % n - p->reaches[axis]) * p->strides[axis];
        lag[0] = axis ? 0 : across;
        lag[1] = axis ? across : 0;
        lag[2] = (index / n - 1) * p->strides[2];
    } else {
        lag[0] = plane / 2 == SONO_PLANE_X / 2 ? sign : 0;
        lag[1] = plane / 2 == SONO_PLANE_Y / 2 ? sign : 0;
        lag[2] = plane / 2 == SONO_PLANE_Z / 2 ? sign * p->strides[2] : 0;
    }
    sono_lag l;
    for (int a = 0; a < 3; a++) {
        const int size = lag[a] < 0 ? -lag[a] : lag[a];
        const int longest = is_search ? p->strides[a] * (a < 2 ? p->reaches[a] : 1) : size;
        l.ahead[a] = lag[a] < 0 ? -(size / 2) : (size + 1) / 2;
        l.behind[a] = lag[a] - l.ahead[a];
        l.margin[a] = (longest + 1) / 2;
    }
    return l;
}

/* One pixel's averaged correlations, `pitch` apart. They are read as shares of its power. */
typedef struct {
    const sono_phasor *first;
    size_t pitch;
    sono_real per_power;
} sono_correlations;

SONO_INLINE sono_phasor sono_correlation(const sono_correlations *c, int plane)
{
    return sono_phasor_scaled(c->first[(size_t)plane * c->pitch], c->per_power);
}

/* Its phase is the echoes' mean turn over the lag of the two planes from `plane` on. */
SONO_INLINE sono_phasor sono_mean_turn(const sono_correlations *c, int plane)
{
    const sono_phasor center = sono_correlation(c, SONO_PLANE_CENTER);
    return sono_phasor_plus(sono_phasor_cross(sono_correlation(c, plane), center), 1,
                            sono_phasor_cross(center, sono_correlation(c, plane + 1)));
}

/* The echoes' radians a metre along z. The measured turn gives it only up to whole cycles, so it is
 * taken near the expected one. */
SONO_INLINE sono_real sono_axial_wavenumber(const sono_motion_plan *p, const sono_correlations *c,
                                            sono_real expected)
{
    const sono_real most_share = (sono_real)0.3;
    if (!p->problem.measures_frequency)
        return expected;
    const sono_real lag_m =
        (sono_real)p->strides[2] * (sono_real)sono_axis_step(&p->problem.grid.z);
    const sono_phasor turn = sono_mean_turn(c, SONO_PLANE_Z);
    const sono_real excess =
        sono_phasor_power(turn) == 0
            ? 0
            : sono_phasor_angle(sono_phasor_cross(turn, sono_phasor_at(expected * lag_m))) / lag_m;
    return expected + sono_real_within(excess, -most_share * expected, most_share * expected);
}

/* A search along one axis without its carrier, as [lag along z][lag -2 to 2]. */
typedef struct {
    sono_phasor at[SONO_SEARCH_ROWS][5];
} sono_search;

/* Smoothing along the lags weighs down the edges of the aperture, where grating lobes, aberration
 * and aliasing are worst. It is symmetric, so it does not move the peak. */
SONO_INLINE sono_search sono_smooth_search(const sono_correlations *c, int first_plane, int reach,
                                           sono_real radians_across, sono_phasor turn_down)
{
    const sono_phasor step = sono_phasor_at(-radians_across);
    const sono_phasor start = sono_phasor_at(radians_across * (sono_real)reach);
    sono_search s;
    for (int row = 0; row < SONO_SEARCH_ROWS; row++) {
        sono_phasor line[2 * SONO_MOST_SEARCH_REACH + 1];
        sono_phasor turn = row == 0   ? sono_phasor_times(start, turn_down)
                           : row == 1 ? start
                                      : sono_phasor_cross(start, turn_down);
        for (int i = 0; i <= 2 * SONO_MOST_SEARCH_REACH; i++, turn = sono_phasor_times(turn, step))
            line[i] = i > 2 * reach
                          ? sono_phasor_of(0, 0)
                          : sono_phasor_times(
                                sono_correlation(c, first_plane + row * (2 * reach + 1) + i), turn);
        for (int pass = 0; pass < 2 * (reach - 2); pass++)
            for (int i = 0; i < 2 * SONO_MOST_SEARCH_REACH; i++)
                line[i] = sono_phasor_plus(line[i], 1, line[i + 1]);
        for (int i = 0; i < 5; i++)
            s.at[row][i] = line[i];
    }
    return s;
}

/* One Newton step from lag u towards the peak of log |C|, on the parabola through the rows at lag w
 * and then the quartic through the five values. */
SONO_INLINE sono_real sono_climb(const sono_search *s, sono_real u, sono_real w)
{
    const sono_real half = (sono_real)0.5, least_curvature = (sono_real)1e-3;
    const sono_real sum_1 = u / 6 * (4 * u - u * u * u), odd_1 = (4 * u - u * u * u) / 6;
    const sono_real sum_2 = u * u * (u * u - 1) / 24, odd_2 = u * (u * u - 1) / 12;
    const sono_real weights[3][5] = {
        {sum_2 - odd_2, sum_1 - odd_1, 1 - 2 * (sum_1 + sum_2), sum_1 + odd_1, sum_2 + odd_2},
        {(2 * u * u * u - 3 * u * u - u + 1) / 12, (-4 * u * u * u + 3 * u * u + 8 * u - 4) / 6,
         u * (2 * u * u - 5) / 2, (-4 * u * u * u - 3 * u * u + 8 * u + 4) / 6,
         (2 * u * u * u + 3 * u * u - u - 1) / 12},
        {(6 * u * u - 6 * u - 1) / 12, (-6 * u * u + 3 * u + 4) / 3, (6 * u * u - 5) / 2,
         (-6 * u * u - 3 * u + 4) / 3, (6 * u * u + 6 * u - 1) / 12}};
    sono_phasor derivatives[3] = {{0, 0}, {0, 0}, {0, 0}};
    for (int i = 0; i < 5; i++) {
        sono_phasor value = sono_phasor_scaled(s->at[1][i], 1 - w * w);
        value = sono_phasor_plus(value, half * w * (w - 1), s->at[0][i]);
        value = sono_phasor_plus(value, half * w * (w + 1), s->at[2][i]);
        for (int d = 0; d < 3; d++)
            derivatives[d] = sono_phasor_plus(derivatives[d], weights[d][i], value);
    }
    const sono_real power = sono_phasor_power(derivatives[0]);
    if (power == 0)
        return u;
    const sono_phasor slope =
        sono_phasor_scaled(sono_phasor_cross(derivatives[1], derivatives[0]), 1 / power);
    const sono_real curvature = slope.re * slope.re - slope.im * slope.im -
                                sono_phasor_cross(derivatives[2], derivatives[0]).re / power;
    const sono_real step = slope.re / (curvature < least_curvature ? least_curvature : curvature);
    return sono_real_within(u + sono_real_within(step, -half, half), -2, 2);
}

/* Gives the displacement along the grid's own axes, whose pixels are steps_m apart. */
SONO_INLINE void sono_find_vector(sono_real d_m[3], const sono_motion_plan *p,
                                  const sono_correlations *c, const sono_real steps_m[3],
                                  sono_real wavenumber)
{
    enum { N_STEPS = 5 };
    const int n_across = p->reaches[1] ? 2 : 1;
    const sono_real depth_lag_m = (sono_real)p->strides[2] * steps_m[2];
    const sono_phasor turn_down = sono_phasor_unit(sono_mean_turn(c, SONO_PLANE_Z));
    sono_search searches[2];
    sono_real radians[2] = {0, 0}, lags[2] = {0, 0}, axial_share = 1;
    for (int a = 0; a < n_across; a++) {
        const sono_real turn = sono_phasor_angle(sono_mean_turn(c, SONO_PLANE_X + 2 * a));
        const sono_real sine = steps_m[a] == 0 ? 0 : turn / (steps_m[a] * wavenumber);
        axial_share -= sine * sine;
        radians[a] = turn * (sono_real)p->strides[a];
        searches[a] = sono_smooth_search(c, p->n_first_planes + a * sono_search_planes(p, 0),
                                         p->reaches[a], radians[a], turn_down);
    }
    const sono_real axial = sono_axial_wavenumber(
        p, c, wavenumber * SONO_MATH(sqrt)(sono_real_within(axial_share, (sono_real)0.1, 1)));
    const sono_real phase = sono_phasor_angle(sono_correlation(c, SONO_PLANE_CENTER));
    for (int step = 0; step <= N_STEPS; step++) {
        d_m[2] = -(phase + radians[0] * lags[0] + radians[1] * lags[1]) / axial;
        for (int a = 0; a < n_across && step < N_STEPS; a++)
            lags[a] =
                sono_climb(&searches[a], lags[a], sono_real_within(d_m[2] / depth_lag_m, -1, 1));
    }
    for (int a = 0; a < 2; a++)
        d_m[a] = lags[a] * (sono_real)p->strides[a] * steps_m[a];
}

/* Stores a pixel's estimate, with its components n_pixels apart. `speed` is its sound speed over
 * the stated one. */
SONO_INLINE void sono_estimate_pixel(sono_real *out, const sono_motion_plan *p,
                                     const sono_phasor *correlations, size_t n_pixels, size_t ix,
                                     size_t iz, sono_real speed)
{
    const sono_motion *m = &p->problem;
    const sono_real power = correlations[SONO_PLANE_POWER * n_pixels].re;
    const sono_correlations c = {correlations, n_pixels, 1 / power};
    const sono_phasor center = sono_correlation(&c, SONO_PLANE_CENTER);
    const sono_real wavenumber = (sono_real)m->radians_per_m / speed;
    const sono_real rate_hz = (sono_real)m->frame_rate_hz, least = (sono_real)m->least_coherence;
    const size_t n_components = sono_motion_components(m);
    if (isinf(c.per_power) || isinf(power) || sono_phasor_power(center) <= least * least) {
        for (size_t i = 0; i < n_components; i++)
            out[i * n_pixels] = isfinite(power) ? 0 : NAN;
    } else if (m->kind == SONO_MOTION_COLOR) {
        *out = rate_hz * sono_phasor_angle(center) / wavenumber;
    } else if (m->kind == SONO_MOTION_DISPLACEMENT) {
        *out = -sono_phasor_angle(center) / sono_axial_wavenumber(p, &c, wavenumber);
    } else {
        const bool is_sector = m->grid.kind == SONO_GRID_SECTOR;
        const sono_real radius_m = is_sector ? (sono_real)sono_axis_at(&m->grid.z, iz) : 1;
        const sono_real steps_m[3] = {radius_m * (sono_real)sono_axis_step(&m->grid.x),
                                      (sono_real)sono_axis_step(&m->grid.y),
                                      (sono_real)sono_axis_step(&m->grid.z)};
        const sono_phasor beam =
            sono_phasor_at(is_sector ? (sono_real)sono_axis_at(&m->grid.x, ix) : 0);
        sono_real d_m[3];
        sono_find_vector(d_m, p, &c, steps_m, wavenumber);
        out[0] = rate_hz * (d_m[0] * beam.re + d_m[2] * beam.im);
        out[n_pixels] = rate_hz * d_m[1];
        out[(n_components - 1) * n_pixels] = rate_hz * (d_m[2] * beam.re - d_m[0] * beam.im);
    }
}

SONO_END_C

#endif
