#include "kernels/views/surface.h"

#include <string.h>

#include "base/list.h"

enum {
    MOST_COLUMNS = SONO_MOST_SURFACE_COLUMNS,

    /* The rows that must be dark: from clear of a pulse's own length, to this far above it. */
    NEAR_ROWS = 3 * SONO_SURFACE_ROWS_A_WAVELENGTH / 2 + 1,
    FAR_ROWS = 6 * SONO_SURFACE_ROWS_A_WAVELENGTH,
    LEAST_DARK_ROWS = 2 * SONO_SURFACE_ROWS_A_WAVELENGTH,

    LEAST_POINTS = 6,
};

/* Noise or speckle exceeds three times its mean in one pixel of a thousand. */
static const float least_contrast = 3;

/* A plastic in water gives an echo that is under half as strong as its back wall's. */
static const float least_share_of_column = 0.3F;

/* Gives each peak that has darkness over it, and 0 for every other pixel. */
static void mark_row(float *restrict peaks, float *restrict strongest, const float *restrict row,
                     const float *restrict sums, float share, size_t n)
{
    for (size_t c = 0; c < n; c++) {
        const float value = row[c];
        const bool is_peak =
            (value > (row - n)[c]) & (value >= row[c + n]) & (value > share * sums[c]);
        peaks[c] = is_peak ? value : 0;
        strongest[c] = SONO_MAX(strongest[c], peaks[c]);
    }
}

/* The top of the Gaussian through a peak and its neighbours in a column. */
static sono_ridge_point refine(const float *envelope, size_t row, size_t column,
                               const sono_surface_search *s)
{
    const float *at = envelope + row * s->x.count + column;
    const double least = 1e-3;
    const double above = log(fmax(*(at - s->x.count) / (double)*at, least));
    const double below = log(fmax(at[s->x.count] / (double)*at, least));
    const double rows = above + below < 0 ? 0.5 * (above - below) / (above + below) : 0;
    return (sono_ridge_point){sono_axis_at(&s->x, column),
                              sono_axis_at(&s->z, row) + rows * sono_axis_step(&s->z),
                              *at * exp(0.25 * rows * (below - above))};
}

/* The first strong peak of each column, with its height as its weight; 0 if there is none. */
static void pick_peaks(sono_ridge_point *picks, const float *envelope, float *peaks,
                       const sono_surface_search *s)
{
    const size_t n = s->x.count, first_row = NEAR_ROWS + LEAST_DARK_ROWS - 1;
    float sums[MOST_COLUMNS] = {0}, strongest[MOST_COLUMNS] = {0};
    for (size_t row = NEAR_ROWS; row + 1 < s->z.count; row++) {
        const size_t n_dark = SONO_MIN(row, (size_t)FAR_ROWS) - NEAR_ROWS + 1;
        for (size_t c = 0; c < n; c++)
            sums[c] += envelope[(row - NEAR_ROWS) * n + c];
        for (size_t c = 0; row > FAR_ROWS && c < n; c++)
            sums[c] -= envelope[(row - FAR_ROWS - 1) * n + c];
        if (row >= first_row)
            mark_row(peaks + row * n, strongest, envelope + row * n, sums,
                     least_contrast / (float)n_dark, n);
    }
    for (size_t c = 0; c < n; c++) {
        size_t row = first_row;
        while (strongest[c] > 0 && !(peaks[row * n + c] / strongest[c] >= least_share_of_column))
            row++;
        picks[c] = strongest[c] > 0 ? refine(envelope, row, c, s) : (sono_ridge_point){0};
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

/* Where no pair of elements sees the surface any more, its image fades and curls up. */
static ridge trim(const sono_ridge_point *picks, size_t first, size_t end)
{
    const double least_share = 0.5;
    ridge r = {first, end, 0, 0};
    double sum = 0;
    for (size_t c = first; c < end; c++) {
        sum += picks[c].weight;
        r.energy += picks[c].weight * picks[c].weight;
    }
    r.height = sum > 0 ? r.energy / sum : 0;
    while (r.first < r.end && picks[r.first].weight < least_share * r.height)
        r.first++;
    while (r.first < r.end && picks[r.end - 1].weight < least_share * r.height)
        r.end--;
    return r;
}

static size_t list_ridges(ridge *ridges, const sono_ridge_point *picks,
                          const sono_surface_search *s)
{
    const double steepest = 0.8;
    const size_t least_columns = 3;
    size_t n = 0;
    for (size_t first = 0, end = 1; first < s->x.count; first = end++) {
        while (end < s->x.count &&
               may_join(picks[end - 1], picks[end], steepest, s->wavelength_m / 8))
            end++;
        ridges[n] = trim(picks, first, end);
        n += ridges[n].end - ridges[n].first >= least_columns;
    }
    return n;
}

/* A steep flank sends its echo past the probe, and leaves a gap between two ridges. */
static void keep_ridges(bool *is_kept, const ridge *ridges, size_t n_ridges, size_t best,
                        const sono_ridge_point *picks, double wavelength_m)
{
    const double least_share = 0.3, steepest_gap = 0.5;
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

static void gather_points(sono_surface *out, const sono_ridge_point *picks,
                          const sono_surface_search *s)
{
    const double least_point_widths = 3, least_share_of_aperture = 0.15;
    ridge ridges[MOST_COLUMNS];
    bool is_kept[MOST_COLUMNS] = {0};
    const size_t n_ridges = list_ridges(ridges, picks, s);
    size_t best = 0;
    if (!n_ridges)
        return;
    for (size_t i = 1; i < n_ridges; i++)
        best = ridges[i].energy > ridges[best].energy ? i : best;
    const ridge *r = &ridges[best];
    const double point_width_m =
        s->wavelength_m * fmax(1, (picks[r->first].z_m - s->probe_z_m) / s->aperture_m);
    const double length_m = (double)(r->end - r->first) * sono_axis_step(&s->x);
    if (r->end - r->first < LEAST_POINTS ||
        length_m <
            fmax(least_point_widths * point_width_m, least_share_of_aperture * s->aperture_m))
        return;
    keep_ridges(is_kept, ridges, n_ridges, best, picks, s->wavelength_m);
    for (size_t i = 0; i < n_ridges; i++)
        for (size_t c = ridges[i].first; is_kept[i] && c < ridges[i].end; c++)
            out->points[out->n_points++] =
                (sono_ridge_point){picks[c].x_m, picks[c].z_m, pow(picks[c].weight / r->height, 2)};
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

/* From third differences, which a smooth surface hardly adds to. */
static double estimate_noise_m(const sono_surface *s)
{
    const double median_over_deviation = 0.6745 * sqrt(20.0);
    const sono_ridge_point *p = s->points;
    double sizes_m[MOST_COLUMNS];
    const size_t n = s->n_points - 3;
    for (size_t i = 0; i < n; i++)
        sizes_m[i] = fabs(p[i + 3].z_m - 3 * p[i + 2].z_m + 3 * p[i + 1].z_m - p[i].z_m);
    sono_sort_doubles(sizes_m, n);
    return sizes_m[n / 2] / median_over_deviation;
}

/* Tries a line, a parabola, and then ever more local parabolas. */
static void fit_curve(sono_surface *s, const sono_surface_search *search)
{
    const double tolerance_m = fmax(search->wavelength_m / 50, 1.3 * estimate_noise_m(s));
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
    out->n_points = 0;
    pick_peaks(picks, envelope, scratch, search);
    gather_points(out, picks, search);
    if (out->n_points)
        fit_curve(out, search);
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
