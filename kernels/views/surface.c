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
 * a coarse probe make thick clouds. `under` is the row just clear of a pulse's own length. */
static void mark_row(float *restrict peaks, const float *restrict row, const float *restrict under,
                     const float *restrict sums, float share, size_t n)
{
    const float least_fall = 1.5F;
    for (size_t c = 0; c < n; c++) {
        const float value = row[c];
        const bool is_peak = (value > (row - n)[c]) & (value >= row[c + n]) &
                             (value > share * sums[c]) & (value > least_fall * under[c]);
        peaks[c] = is_peak ? value : 0;
    }
}

static void mark_peaks(float *peaks, const float *envelope, const sono_surface_search *s)
{
    const size_t n = s->x.count, last_row = s->z.count - 1;
    float sums[MOST_COLUMNS] = {0};
    for (size_t row = NEAR_ROWS; row < last_row; row++) {
        const size_t n_dark = SONO_MIN(row, (size_t)FAR_ROWS) - NEAR_ROWS + 1;
        for (size_t c = 0; c < n; c++)
            sums[c] += envelope[(row - NEAR_ROWS) * n + c];
        for (size_t c = 0; row > FAR_ROWS && c < n; c++)
            sums[c] -= envelope[(row - FAR_ROWS - 1) * n + c];
        if (row >= FIRST_ROW)
            mark_row(peaks + row * n, envelope + row * n,
                     envelope + SONO_MIN(row + NEAR_ROWS, last_row) * n, sums,
                     least_contrast / (float)n_dark, n);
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

/* The strongest peak of each column before its row of `ends`, with its height as its weight. That
 * is 0 if there is none over `least`. */
static void pick_peaks(sono_ridge_point *picks, const float *envelope, const float *peaks,
                       const int *ends, float least, const sono_surface_search *s)
{
    const size_t n = s->x.count;
    float strongest[MOST_COLUMNS];
    int rows[MOST_COLUMNS] = {0}, end = 0;
    for (size_t c = 0; c < n; c++) {
        strongest[c] = least;
        end = SONO_MAX(end, ends[c]);
    }
    for (int row = FIRST_ROW; row < end; row++)
        for (size_t c = 0; c < n; c++) {
            const float value = peaks[(size_t)row * n + c];
            const bool is_better = (value > strongest[c]) & (row < ends[c]);
            rows[c] = is_better ? row : rows[c];
            strongest[c] = is_better ? value : strongest[c];
        }
    for (size_t c = 0; c < n; c++)
        picks[c] = rows[c] ? refine(envelope, (size_t)rows[c], c, s) : (sono_ridge_point){0};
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
    const double ample_share = 0.3, least_share = 0.05;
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
    const double steepest = 0.8;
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
    const double least_share = 0.4, steepest_gap = 0.5;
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

/* Returns the height of the main ridge. If that is too short, it leaves `out` as it is and returns
 * 0.
 */
static double gather_points(sono_surface *out, const sono_ridge_point *picks, double least_length_m,
                            const sono_surface_search *s)
{
    const double least_point_widths = 3, least_share_of_aperture = 0.15;
    ridge ridges[MOST_COLUMNS];
    bool is_kept[MOST_COLUMNS] = {0};
    const size_t n_ridges = list_ridges(ridges, picks, s);
    size_t best = 0;
    if (!n_ridges)
        return 0;
    for (size_t i = 1; i < n_ridges; i++)
        best = ridges[i].energy > ridges[best].energy ? i : best;
    const ridge *r = &ridges[best];
    const double point_width_m =
        s->wavelength_m * fmax(1, (picks[r->first].z_m - s->probe_z_m) / s->aperture_m);
    const double length_m = (double)(r->end - r->first) * sono_axis_step(&s->x);
    if (r->end - r->first < LEAST_POINTS || length_m < least_length_m ||
        length_m <
            fmax(least_point_widths * point_width_m, least_share_of_aperture * s->aperture_m))
        return 0;
    out->n_points = 0;
    keep_ridges(is_kept, ridges, n_ridges, best, picks, s->wavelength_m);
    for (size_t i = 0; i < n_ridges; i++)
        for (size_t c = ridges[i].first; is_kept[i] && c < ridges[i].end; c++)
            out->points[out->n_points++] = (sono_ridge_point){picks[c].x_m, picks[c].z_m,
                                                              fmin(picks[c].weight / r->height, 1)};
    return r->height;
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

/* The strongest ridge may be a back wall, since a plastic in water reflects less than half as much.
 * So a ridge over it takes its place, unless that is much weaker or shorter. */
void sono_surface_find(sono_surface *out, const float *envelope, float *scratch,
                       const sono_surface_search *search)
{
    const double least_share_of_height = 0.25, least_share_of_length = 0.5;
    const double last_row = (double)search->z.count - 1;
    sono_ridge_point picks[MOST_COLUMNS];
    int ends[MOST_COLUMNS];
    double least = 0, least_length_m = 0;
    out->n_points = 0;
    mark_peaks(scratch, envelope, search);
    for (size_t c = 0; c < search->x.count; c++)
        ends[c] = (int)last_row;
    for (int round = 0; round < 2; round++) {
        pick_peaks(picks, envelope, scratch, ends, (float)least, search);
        least = least_share_of_height * gather_points(out, picks, least_length_m, search);
        if (least == 0)
            return;
        fit_curve(out, search);
        least_length_m = least_share_of_length * (double)out->n_points * sono_axis_step(&search->x);
        for (size_t c = 0; c < search->x.count && round == 0; c++) {
            const double z_m = sono_surface_depth(out, sono_axis_at(&search->x, c));
            const double row = (z_m - search->z.first) / sono_axis_step(&search->z);
            ends[c] = (int)fmin(fmax(row - 2 * NEAR_ROWS, 0), last_row);
        }
    }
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
