#include "kernels/views/surface.h"

#include <string.h>

#include "base/list.h"

enum {
    MOST_COLUMNS = SONO_MOST_SURFACE_COLUMNS,

    /* The rows that must be dark: from clear of a pulse's own length, to this far above it. */
    NEAR_ROWS = 3 * SONO_SURFACE_ROWS_A_WAVELENGTH / 2 + 1,
    FAR_ROWS = 6 * SONO_SURFACE_ROWS_A_WAVELENGTH,
    FIRST_ROW = NEAR_ROWS + 2 * SONO_SURFACE_ROWS_A_WAVELENGTH - 1, /* that has enough of them */

    LEAST_POINTS = 6,
};

/* Noise or speckle exceeds three times its mean in one pixel of a thousand. */
static const float least_contrast = 3;

/* Gives each thin peak that has darkness over it, and 0 for every other pixel. The grating lobes of
 * a coarse probe make thick clouds. The rows `under` and `further` are clear of a short pulse and
 * of a long one. */
static void mark_row(float *restrict peaks, float *restrict strongest, const float *restrict row,
                     const float *restrict under, const float *restrict further,
                     const float *restrict sums, float share, size_t n)
{
    const float least_fall = 1.5F;
    for (size_t c = 0; c < n; c++) {
        const float value = row[c];
        const bool is_peak = (value > (row - n)[c]) & (value >= row[c + n]) &
                             (value > share * sums[c]) &
                             (value > least_fall * SONO_MIN(under[c], further[c]));
        peaks[c] = is_peak ? value : 0;
        strongest[c] = SONO_MAX(strongest[c], peaks[c]);
    }
}

/* Returns the strongest. */
static float mark_peaks(float *peaks, const float *envelope, const sono_surface_search *s)
{
    const size_t n = s->x.count, last_row = s->z.count - 1;
    float sums[MOST_COLUMNS] = {0}, strongest[MOST_COLUMNS] = {0};
    for (size_t row = NEAR_ROWS; row < last_row; row++) {
        const size_t n_dark = SONO_MIN(row, (size_t)FAR_ROWS) - NEAR_ROWS + 1;
        for (size_t c = 0; c < n; c++)
            sums[c] += envelope[(row - NEAR_ROWS) * n + c];
        for (size_t c = 0; row > FAR_ROWS && c < n; c++)
            sums[c] -= envelope[(row - FAR_ROWS - 1) * n + c];
        if (row >= FIRST_ROW)
            mark_row(peaks + row * n, strongest, envelope + row * n,
                     envelope + SONO_MIN(row + NEAR_ROWS, last_row) * n,
                     envelope + SONO_MIN(row + 2 * NEAR_ROWS, last_row) * n, sums,
                     least_contrast / (float)n_dark, n);
    }
    for (size_t c = 1; c < n; c++)
        strongest[0] = SONO_MAX(strongest[0], strongest[c]);
    return strongest[0];
}

/* The rows from a peak to where it has fallen to `level`, one way. A Gaussian is fitted to the
 * three rows there. NAN if it does not fall within n_rows. */
static double find_flank(const float *peak, ptrdiff_t stride, size_t n_rows, float level)
{
    const float *at = peak;
    size_t n = 0;
    for (; n < n_rows && at[stride] >= level; n++)
        at += stride;
    if (n == n_rows)
        return NAN;
    const float least = 1e-3F * level;
    const double before = logf(SONO_MAX(*(at - stride), least) / level), inside = logf(*at / level);
    const double after = logf(SONO_MAX(at[stride], least) / level);
    const double bend = fmin(0.5 * (before + after) - inside, 0), fall = inside - after + bend;
    const double root = sqrt(fall * fall - 4 * bend * inside);
    return (double)n + (fall + root > 0 ? 2 * inside / (fall + root) : 0.5);
}

/* A surface's echo is often clipped, and then has a flat top. Its middle is therefore taken between
 * its flanks. */
static sono_ridge_point refine(const float *envelope, size_t row, size_t column,
                               const sono_surface_search *s)
{
    const float *peak = envelope + row * s->x.count + column, level = 0.6F * *peak;
    const ptrdiff_t stride = (ptrdiff_t)s->x.count;
    const size_t most_rows = 2 * NEAR_ROWS;
    const double rows =
        0.5 * (find_flank(peak, stride, SONO_MIN(most_rows, s->z.count - 1 - row), level) -
               find_flank(peak, -stride, SONO_MIN(most_rows, row), level));
    const double above = *(peak - stride), below = peak[stride];
    return isnan(rows)
               ? (sono_ridge_point){0}
               : (sono_ridge_point){sono_axis_at(&s->x, column),
                                    sono_axis_at(&s->z, row) + rows * sono_axis_step(&s->z),
                                    sqrt(above * above + (double)*peak * *peak + below * below)};
}

/* The steepest slope of a ridge, and of the gap between two. */
static const double steepest = 0.8, steepest_gap = 0.5;

/* Where a ridge is weaker than this share of its height, it may be fading out. */
static const double ample_share = 0.3;

/* The row of a column's strongest peak within n_rows of `row`, or 0. */
static size_t peak_near(const float *peaks, size_t row, size_t n_rows, size_t column,
                        const sono_surface_search *s)
{
    size_t best = 0;
    float strongest = 0;
    for (size_t i = SONO_MAX(row, FIRST_ROW + n_rows) - n_rows;
         i <= row + n_rows && i + 1 < s->z.count; i++) {
        const float value = fabsf(peaks[i * s->x.count + column]);
        best = value > strongest ? i : best;
        strongest = SONO_MAX(value, strongest);
    }
    return best;
}

/* Peaks that lead from column to column. */
typedef struct {
    size_t row, column; /* of one of them */
    size_t first, end;  /* the columns in which it is ample */
    double energy, height;
} chain;

/* Follows the chain through a peak, and sets rows[column] for each of its columns. It turns the
 * peaks negative, so that none of them starts another. */
static chain follow_chain(size_t *rows, float *peaks, size_t row, size_t column,
                          const sono_surface_search *s)
{
    const size_t n = s->x.count;
    const size_t n_rows = (size_t)ceil(steepest * sono_axis_step(&s->x) / sono_axis_step(&s->z));
    chain c = {row, column, column, column + 1, 0, 0};
    rows[column] = row;
    while (c.first > 0 &&
           (rows[c.first - 1] = peak_near(peaks, rows[c.first], n_rows, c.first - 1, s)))
        c.first--;
    while (c.end < n && (rows[c.end] = peak_near(peaks, rows[c.end - 1], n_rows, c.end, s)))
        c.end++;
    double sum = 0;
    for (size_t i = c.first; i < c.end; i++) {
        float *peak = &peaks[rows[i] * n + i];
        *peak = -fabsf(*peak);
        sum -= *peak;
        c.energy += (double)*peak * *peak;
    }
    c.height = c.energy / sum;
    while (c.first + 1 < c.end && -peaks[rows[c.first] * n + c.first] < ample_share * c.height)
        c.first++;
    while (c.first + 1 < c.end && -peaks[rows[c.end - 1] * n + c.end - 1] < ample_share * c.height)
        c.end--;
    return c;
}

/* The strongest chain may be a back wall: a plastic in water reflects less than half as much, and a
 * clipped echo no more. So the first chain that lies over most of that one, and is not much weaker,
 * takes its place. Returns false if there is no chain. */
static bool choose_chain(chain *out, float *peaks, float strongest, const sono_surface_search *s)
{
    enum { MOST_CHAINS = 256 };
    const float least_share = 0.2F;
    const size_t n = s->x.count;
    chain chains[MOST_CHAINS];
    size_t rows[MOST_COLUMNS] = {0}, n_chains = 0, best = 0;
    for (size_t row = FIRST_ROW; row + 1 < s->z.count; row++)
        for (size_t column = 0; column < n; column++) {
            if (!(peaks[row * n + column] > least_share * strongest) || n_chains == MOST_CHAINS)
                continue;
            const chain *c = &chains[n_chains];
            chains[n_chains] = follow_chain(rows, peaks, row, column, s);
            if (c->end - c->first < LEAST_POINTS)
                continue;
            best = c->energy > chains[best].energy ? n_chains : best;
            n_chains++;
        }
    const chain *top = &chains[best];
    for (const chain *c = chains; c < chains + n_chains; c++) {
        const double n_shared =
            (double)SONO_MIN(c->end, top->end) - (double)SONO_MAX(c->first, top->first);
        *out = *c;
        if (c->height >= least_share * top->height &&
            2 * n_shared >= (double)(top->end - top->first))
            return true;
    }
    return false;
}

/* A point for each column, with its strength as its weight, or 0 for none: the chain's, and beyond
 * its ends the strongest peaks that could lie on the same surface. */
static void pick_points(sono_ridge_point *picks, const float *envelope, float *peaks,
                        const chain *chosen, const sono_surface_search *s)
{
    const double rows_a_column = steepest_gap * sono_axis_step(&s->x) / sono_axis_step(&s->z);
    size_t rows[MOST_COLUMNS] = {0};
    const chain c = follow_chain(rows, peaks, chosen->row, chosen->column, s);
    for (size_t i = 0; i < s->x.count; i++) {
        const size_t end = i < c.first ? c.first : c.end - 1;
        const double n_rows =
            fmin(NEAR_ROWS + rows_a_column * fabs((double)i - (double)end), 2 * FAR_ROWS);
        const size_t row = rows[i] ? rows[i] : peak_near(peaks, rows[end], (size_t)n_rows, i, s);
        picks[i] = row ? refine(envelope, row, i, s) : (sono_ridge_point){0};
    }
}

/* Neighbouring columns whose peaks join up. */
typedef struct {
    size_t first, end;
    double energy, height;
} ridge;

static bool may_join(sono_ridge_point a, sono_ridge_point b, double slope, double slack_m)
{
    return a.weight > 0 && b.weight > 0 &&
           fabs(b.z_m - a.z_m) <= slope * fabs(b.x_m - a.x_m) + slack_m;
}

/* Whether the ridge's normal at an inner column meets the probe, clear of its ends. */
static bool faces_probe(const sono_ridge_point *at, const sono_surface_search *s)
{
    const double slope = (at[1].z_m - at[-1].z_m) / (at[1].x_m - at[-1].x_m);
    const double depth_m = at->z_m - s->probe_z_m, middle_m = 0.5 * (s->x.first + s->x.last);
    const double fresnel_m = sqrt(0.5 * s->wavelength_m * fabs(depth_m));
    return fabs(at->x_m + slope * depth_m - middle_m) < 0.5 * s->aperture_m - fresnel_m;
}

/* Where no pair of elements sees the surface any more, its image fades and curls up round the ends
 * of the probe. A steep flank is faint too, but it faces the probe. */
static ridge trim(const sono_ridge_point *picks, size_t first, size_t end,
                  const sono_surface_search *s)
{
    const double least_share = 0.05;
    ridge r = {first, end, 0, 0};
    double sum = 0;
    for (size_t c = first; c < end; c++) {
        sum += picks[c].weight;
        r.energy += picks[c].weight * picks[c].weight;
    }
    r.height = sum > 0 ? r.energy / sum : 0;
    while (picks[r.first].weight < ample_share * r.height)
        r.first++;
    while (picks[r.end - 1].weight < ample_share * r.height)
        r.end--;
    while (r.first > first + 1 && picks[r.first - 1].weight > least_share * r.height &&
           faces_probe(&picks[r.first - 1], s))
        r.first--;
    while (r.end + 1 < end && picks[r.end].weight > least_share * r.height &&
           faces_probe(&picks[r.end], s))
        r.end++;
    return r;
}

static size_t list_ridges(ridge *ridges, const sono_ridge_point *picks,
                          const sono_surface_search *s)
{
    const size_t least_columns = 3;
    size_t n = 0;
    for (size_t first = 0, end = 1; first < s->x.count; first = end++) {
        while (end < s->x.count &&
               may_join(picks[end - 1], picks[end], steepest, s->wavelength_m / 8))
            end++;
        ridges[n] = trim(picks, first, end, s);
        n += ridges[n].end - ridges[n].first >= least_columns;
    }
    return n;
}

/* A steep flank sends its echo past the probe, and leaves a gap between two ridges. */
static void keep_ridges(bool *is_kept, const ridge *ridges, size_t n_ridges, size_t best,
                        const sono_ridge_point *picks, double wavelength_m)
{
    const double least_share = 0.4;
    is_kept[best] = true;
    for (int way = -1; way <= 1; way += 2)
        for (size_t last = best, i = best + way; i < n_ridges; i += way) {
            const ridge *left = &ridges[SONO_MIN(last, i)], *right = &ridges[SONO_MAX(last, i)];
            is_kept[i] =
                ridges[i].height >= least_share * ridges[best].height &&
                may_join(picks[left->end - 1], picks[right->first], steepest_gap, wavelength_m);
            last = is_kept[i] ? i : last;
        }
}

/* From third differences, which a smooth surface hardly adds to. */
static double estimate_noise_m(const sono_ridge_point *p, size_t n_points)
{
    const double median_over_deviation = 0.6745 * sqrt(20.0);
    double sizes_m[MOST_COLUMNS];
    const size_t n = n_points - 3;
    for (size_t i = 0; i < n; i++)
        sizes_m[i] = fabs(p[i + 3].z_m - 3 * p[i + 2].z_m + 3 * p[i + 1].z_m - p[i].z_m);
    sono_sort_doubles(sizes_m, n);
    return sizes_m[n / 2] / median_over_deviation;
}

/* It gives none if the chain's strongest ridge is too short or too rough. */
static void gather_points(sono_surface *out, const sono_ridge_point *picks, const chain *chosen,
                          const sono_surface_search *s)
{
    const double least_point_widths = 3, least_share = 0.15, most_share = 0.45;
    ridge ridges[MOST_COLUMNS];
    bool is_kept[MOST_COLUMNS] = {0};
    const size_t n_ridges = list_ridges(ridges, picks, s);
    const ridge *r = NULL;
    for (const ridge *other = ridges; other < ridges + n_ridges; other++)
        if (other->first < chosen->end && other->end > chosen->first &&
            (!r || other->energy > r->energy))
            r = other;
    if (!r || r->end - r->first < LEAST_POINTS)
        return;
    const double point_width_m =
        s->wavelength_m * fmax(1, (picks[r->first].z_m - s->probe_z_m) / s->aperture_m);
    /* A probe that is small for its distance sees a surface hardly wider than a point. */
    const double least_length_m =
        fmin(fmax(least_point_widths * point_width_m, least_share * s->aperture_m),
             most_share * s->aperture_m);
    const double length_m = (double)(r->end - r->first) * sono_axis_step(&s->x);
    if (length_m < least_length_m ||
        estimate_noise_m(picks + r->first, r->end - r->first) > s->wavelength_m / 10)
        return;
    out->strength = r->energy;
    keep_ridges(is_kept, ridges, n_ridges, (size_t)(r - ridges), picks, s->wavelength_m);
    for (size_t i = 0; i < n_ridges; i++)
        for (size_t c = ridges[i].first; is_kept[i] && c < ridges[i].end; c++)
            out->points[out->n_points++] = (sono_ridge_point){picks[c].x_m, picks[c].z_m,
                                                              fmin(picks[c].weight / r->height, 1)};
}

/* A weighted least-squares line or parabola about x_m. The weights fall to 0 at the half-width,
 * which grows where it would hold too few points. */
static sono_local_fit fit_about(const sono_surface *s, double x_m)
{
    const sono_ridge_point *p = s->points;
    size_t next = LEAST_POINTS / 2;
    while (next + LEAST_POINTS / 2 < s->n_points && p[next].x_m < x_m)
        next++;
    const double needed_m =
        fmax(x_m - p[next - LEAST_POINTS / 2].x_m, p[next + LEAST_POINTS / 2 - 1].x_m - x_m);
    const double per_m = 1 / fmax(s->half_width_m, 1.2 * needed_m);
    double m[5] = {0}, b[3] = {0};
    for (; p < s->points + s->n_points; p++) {
        const double d = p->x_m - x_m, u = fabs(d) * per_m, taper = 1 - u * u * u;
        double term = p->weight * taper * taper * taper;
        for (int k = 0; k < 5 && u < 1; k++, term *= d) {
            m[k] += term;
            if (k < 3)
                b[k] += term * p->z_m;
        }
    }
    /* Elimination on the normal equations, whose matrix is m[i + j]. */
    const double m11 = m[2] - m[1] * m[1] / m[0], m12 = m[3] - m[1] * m[2] / m[0];
    const double m22 = m[4] - m[2] * m[2] / m[0] - m12 * m12 / m11;
    const double b1 = b[1] - m[1] * b[0] / m[0], b2 = b[2] - m[2] * b[0] / m[0] - m12 * b1 / m11;
    const double bend = s->is_straight || !(m22 > 0) ? 0 : b2 / m22,
                 slope = (b1 - m12 * bend) / m11;
    return (sono_local_fit){(b[0] - m[1] * slope - m[2] * bend) / m[0], slope, bend};
}

static double follow(sono_local_fit fit, double d_m)
{
    return fit.z_m + d_m * (fit.slope + d_m * fit.bend_per_m);
}

static bool is_global(const sono_surface *s) { return isinf(s->half_width_m); }

static double depth_among_points(const sono_surface *s, double x_m)
{
    return is_global(s) ? follow(s->ends[0], x_m - s->points->x_m) : fit_about(s, x_m).z_m;
}

/* Fits the curve as it is set now, and gives the root mean square of its errors. */
static double try_fit(sono_surface *s)
{
    double squares = 0, weights = 0;
    s->ends[0] = fit_about(s, s->points[0].x_m);
    s->ends[1] = fit_about(s, s->points[s->n_points - 1].x_m);
    for (const sono_ridge_point *p = s->points; p < s->points + s->n_points; p++) {
        squares += p->weight * pow(p->z_m - depth_among_points(s, p->x_m), 2);
        weights += p->weight;
    }
    return sqrt(squares / weights);
}

/* Tries a line, a parabola, and then ever more local parabolas. */
static void fit_curve(sono_surface *s, const sono_surface_search *search)
{
    const double tolerance_m =
        fmax(search->wavelength_m / 50, 1.3 * estimate_noise_m(s->points, s->n_points));
    const double least_half_width_m = 4 * sono_axis_step(&search->x);
    s->half_width_m = INFINITY;
    s->is_straight = true;
    if (try_fit(s) <= tolerance_m)
        return;
    s->is_straight = false;
    double next_m = s->points[s->n_points - 1].x_m - s->points[0].x_m;
    while (try_fit(s) > tolerance_m && s->half_width_m > least_half_width_m)
        s->half_width_m = next_m = fmax(0.7 * next_m, least_half_width_m);
}

void sono_surface_find(sono_surface *out, const float *envelope, float *scratch,
                       const sono_surface_search *search)
{
    sono_ridge_point picks[MOST_COLUMNS];
    chain chosen;
    out->n_points = 0;
    if (!choose_chain(&chosen, scratch, mark_peaks(scratch, envelope, search), search))
        return;
    pick_points(picks, envelope, scratch, &chosen, search);
    gather_points(out, picks, &chosen, search);
    if (out->n_points)
        fit_curve(out, search);
}

void sono_surface_keep(sono_surface *s, const bool *is_kept, const sono_surface_search *search)
{
    size_t n = 0;
    for (size_t i = 0; i < s->n_points; i++)
        if (is_kept[i])
            s->points[n++] = s->points[i];
    s->strength *= (double)n / (double)s->n_points;
    s->n_points = n < LEAST_POINTS ? 0 : n;
    if (s->n_points)
        fit_curve(s, search);
}

double sono_surface_depth(const sono_surface *s, double x_m)
{
    const double first_m = s->points[0].x_m, last_m = s->points[s->n_points - 1].x_m;
    if (x_m >= first_m && x_m <= last_m)
        return depth_among_points(s, x_m);
    const sono_local_fit end = s->ends[x_m > last_m];
    const double beyond_m = x_m - (x_m > last_m ? last_m : first_m);
    const double reach_m = 0.5 * fmin(s->half_width_m, last_m - first_m);
    const double bent_m = copysign(fmin(fabs(beyond_m), reach_m), beyond_m);
    return follow(end, bent_m) + (beyond_m - bent_m) * (end.slope + 2 * bent_m * end.bend_per_m);
}
