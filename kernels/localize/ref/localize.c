/* localize.h in float64. It shares only the choices: of windows and weights, of a row's samples,
 * and of the threshold from the survey's counts. */
#include <stdlib.h>

#include "base/list.h"
#include "kernels/localize/localize_job.h"
#include "kernels/pixels/pixels.h"

typedef struct {
    double at[3], width[3], amplitude, margin;
} peak;

typedef struct {
    sono_localize_job job;
    const char *images;
    sono_dtype dtype;
    double *powers;             /* of the image at hand */
    double *floors, *strongest; /* [z] */
    peak *peaks;
} search;

static double power_at(const search *s, size_t index)
{
    double magnitude;
    sono_magnitude_ref(&magnitude, s->images + index * sono_dtype_bytes(s->dtype), s->dtype, 1);
    return magnitude * magnitude;
}

/* Values are taken to be spread evenly within each eighth of an octave. */
static double find_median(const search *s, int z)
{
    double powers[SONO_ROW_SAMPLES], n_below = 0, n_within = 0;
    size_t n = 0;
    for (uint32_t k = 0; k < sono_count_row_samples(&s->job); k++) {
        powers[n] = power_at(s, sono_row_sample(&s->job, z, k));
        n += powers[n] > 0 && isfinite(powers[n]);
    }
    if (!n)
        return 0;
    sono_sort_doubles(powers, n);
    const double middle = powers[(n - 1) / 2], step = ldexp(1, ilogb(middle) - 3);
    const double low = step * floor(middle / step);
    for (size_t i = 0; i < n; i++) {
        n_below += powers[i] < low;
        n_within += powers[i] >= low && powers[i] < low + step;
    }
    return low + step * (0.5 * (double)n - n_below) / n_within;
}

/* The medians are kept where an image's powers will be. */
static void find_floors(search *s)
{
    const int n = s->job.n[2];
    double near[2 * SONO_MOST_FLOOR_ROWS + 1];
    for (int z = 0; z < n; z++)
        s->powers[z] = find_median(s, z);
    for (int z = 0; z < n; z++) {
        size_t reach = (size_t)SONO_MIN(s->job.n_floor_rows, SONO_MIN(z, n - 1 - z));
        memcpy(near, s->powers + z - reach, (2 * reach + 1) * sizeof *near);
        sono_sort_doubles(near, 2 * reach + 1);
        s->floors[z] = near[reach] / log(2);
    }
}

static void load_image(search *s, size_t frame)
{
    const size_t n_z = (size_t)s->job.n[2], n_row = s->job.n_pixels / n_z;
    const double fading = pow(sono_fading_per_row(&s->job), 2);
    memset(s->strongest, 0, n_z * sizeof *s->strongest);
    for (size_t i = 0; i < s->job.n_pixels; i++) {
        s->powers[i] = power_at(s, frame * s->job.n_pixels + i);
        s->strongest[i / n_row] = fmax(s->strongest[i / n_row], s->powers[i]);
    }
    for (size_t z = 1; z < n_z; z++)
        s->strongest[z] = fmax(s->strongest[z], fading * s->strongest[z - 1]);
    for (size_t z = n_z - 1; z > 0; z--)
        s->strongest[z - 1] = fmax(s->strongest[z - 1], fading * s->strongest[z]);
}

enum { N_TERMS = 10 };

/* The power at a window's place i, counted with x fastest, and that place; NULL past the last. */
static const double *visit(int at[3], const search *s, uint32_t pixel, const sono_peak_window *w,
                           int i)
{
    for (int a = 0; a < 3; a++) {
        at[a] = w->first[a] + i % (w->last[a] - w->first[a] + 1);
        i /= w->last[a] - w->first[a] + 1;
    }
    return i ? NULL
             : s->powers + pixel + ((ptrdiff_t)at[2] * s->job.n[1] + at[1]) * s->job.n[0] + at[0];
}

static bool is_peak(const search *s, uint32_t pixel, double threshold)
{
    const double *own = s->powers + pixel, *other;
    const size_t row = pixel / s->job.n[0] / s->job.n[1];
    if (!(*own > threshold * s->floors[row] && *own > s->strongest[row] / s->job.problem.range))
        return false;
    const sono_peak_window w = sono_window_round(&s->job, pixel, s->job.radius);
    for (int i = 0, at[3]; (other = visit(at, s, pixel, &w, i)); i++)
        if (!(*other <= *own) || (*other == *own && other < own))
            return false;
    return true;
}

/* Gauss-Jordan elimination. An unknown that no equation holds comes out as 0. */
static void solve(double out[N_TERMS], double m[N_TERMS][N_TERMS + 1])
{
    for (int pivot = 0; pivot < N_TERMS; pivot++)
        for (int row = 0; row < N_TERMS && m[pivot][pivot] != 0; row++)
            for (int column = N_TERMS; column >= pivot && row != pivot; column--)
                m[row][column] -= m[pivot][column] * m[row][pivot] / m[pivot][pivot];
    for (int row = 0; row < N_TERMS; row++)
        out[row] = m[row][row] != 0 ? m[row][N_TERMS] / m[row][row] : 0;
}

/* The coefficients of 1, x, y, z, xx, yy, zz, xy, xz and yz in the logarithm of the power. */
static void fit_quadratic(double out[N_TERMS], const search *s, uint32_t pixel,
                          const sono_peak_window *w)
{
    double m[N_TERMS][N_TERMS + 1] = {0};
    const double *power;
    for (int i = 0, at[3]; (power = visit(at, s, pixel, w, i)); i++) {
        const double x = at[0], y = at[1], z = at[2],
                     share = fmax(*power / s->powers[pixel], 1e-12);
        double product = 1;
        for (ptrdiff_t a = 0, stride = 1; a < 3; stride *= s->job.n[a++])
            product *= s->powers[pixel + at[a] * stride] / s->powers[pixel];
        const double weight = sono_fit_weight(share, product, !at[0] + !at[1] + !at[2] >= 2);
        const double terms[] = {1, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z, log(share)};
        for (int row = 0; row < N_TERMS; row++)
            for (int column = 0; column <= N_TERMS; column++)
                m[row][column] += weight * terms[row] * terms[column];
    }
    for (int row = 7; row < N_TERMS; row++)
        m[row][row] += SONO_SLANT_WEIGHT;
    solve(out, m);
    for (int a = 0; a < 3; a++)
        out[4 + a] = s->job.n[a] == 1 ? -1 : out[4 + a];
}

static sono_gaussian fit_gaussian(const search *s, uint32_t pixel, const sono_peak_window *w)
{
    double c[N_TERMS];
    fit_quadratic(c, s, pixel, w);
    /* The curvature's rows, and those of its inverse times its determinant. */
    const sono_point q[3] = {
        {-2 * c[4], -c[7], -c[8]}, {-c[7], -2 * c[5], -c[9]}, {-c[8], -c[9], -2 * c[6]}};
    const sono_point inverse[3] = {sono_cross(q[1], q[2]), sono_cross(q[2], q[0]),
                                   sono_cross(q[0], q[1])};
    const double determinant = sono_dot(q[0], inverse[0]);
    const double diagonal[3] = {inverse[0].x, inverse[1].y, inverse[2].z};
    sono_gaussian fit = {.log_gain = c[0] / 2,
                         .has_top = q[0].x > 0 && diagonal[2] > 0 && determinant > 0};
    for (int a = 0; a < 3; a++) {
        fit.offset[a] = sono_dot(inverse[a], (sono_point){c[1], c[2], c[3]}) / determinant;
        fit.width[a] = 4 * sqrt(log(2) * diagonal[a] / determinant);
        fit.log_gain += c[1 + a] * fit.offset[a] / 4;
        fit.has_top &=
            s->job.n[a] == 1 || (w->first[a] && w->last[a] && fit.offset[a] >= w->first[a] &&
                                 fit.offset[a] <= w->last[a]);
    }
    return fit;
}

static peak fit_peak(const search *s, uint32_t pixel, double threshold)
{
    sono_peak_window w = sono_window_round(&s->job, pixel, s->job.radius);
    sono_gaussian fit = fit_gaussian(s, pixel, &w);
    if (sono_needs_wide_window(&s->job, &fit)) {
        w = sono_window_round(&s->job, pixel, s->job.wide_radius);
        fit = fit_gaussian(s, pixel, &w);
    }
    peak p = {.amplitude = sqrt(s->powers[pixel])};
    p.amplitude *= fit.has_top ? exp(fmin(fit.log_gain, 0.5)) : 1;
    p.margin = fit.has_top ? fmax(p.amplitude - sqrt(threshold * s->floors[w.at[2]]), 0) : -1;
    for (int a = 0; a < 3; a++) {
        const double wavelength = fmax(s->job.problem.wavelength_px[a], 1e-3);
        p.at[a] = w.at[a] + (fit.has_top ? fit.offset[a] : 0);
        p.width[a] = fit.has_top ? fmin(fmax(fit.width[a], 0.5 * wavelength), 12 * wavelength)
                                 : 2 * wavelength;
    }
    return p;
}

static bool is_bubble(const peak *p, const peak *all, size_t n)
{
    for (const peak *other = all; other < all + n; other++) {
        double widths = 0;
        for (int a = 0; a < 3; a++)
            widths = hypot(widths, (p->at[a] - other->at[a]) / other->width[a]);
        bool is_stronger =
            other < p ? other->amplitude >= p->amplitude : other->amplitude > p->amplitude;
        if (is_stronger && (widths < 0.6 || p->margin < 0.33 * other->amplitude / widths))
            return false;
    }
    return p->margin >= 0;
}

static double survey(search *s)
{
    uint32_t counts[SONO_SURVEY_FRAMES][SONO_SURVEY_STEPS] = {0};
    const double least = sono_survey_threshold(&s->job, 0);
    for (size_t i = 0; i < s->job.n_surveyed; i++) {
        load_image(s, sono_surveyed_frame(&s->job, i));
        for (uint32_t pixel = 0; pixel < s->job.n_pixels; pixel++) {
            if (!is_peak(s, pixel, least))
                continue;
            double over = s->powers[pixel] / (least * s->floors[pixel / s->job.n[0] / s->job.n[1]]);
            counts[i][(int)fmin(20 * log10(over), SONO_SURVEY_STEPS - 1)]++;
        }
    }
    sono_localize_job counted = s->job;
    counted.survey = (uint32_t *)counts;
    return sono_choose_threshold(&counted);
}

static size_t search_image(double (*out)[5], search *s, size_t frame, double threshold)
{
    size_t n_peaks = 0, n_rows = 0;
    load_image(s, frame);
    for (uint32_t pixel = 0; pixel < s->job.n_pixels; pixel++) {
        if (!is_peak(s, pixel, threshold))
            continue;
        if (n_peaks == s->job.max_peaks)
            return 0;
        s->peaks[n_peaks++] = fit_peak(s, pixel, threshold);
    }
    for (const peak *p = s->peaks; p < s->peaks + n_peaks; p++) {
        if (!is_bubble(p, s->peaks, n_peaks))
            continue;
        if (n_rows == s->job.problem.max_bubbles)
            return 0;
        const sono_point at = sono_grid_between(&s->job.problem.grid, p->at[0], p->at[1], p->at[2]);
        const double row[5] = {(double)frame, at.x, at.y, at.z, p->amplitude};
        memcpy(out[n_rows++], row, sizeof row);
    }
    return n_rows;
}

sono_status sono_localize_ref(double (*out)[5], size_t *n_rows, const void *images,
                              sono_dtype dtype, const sono_localization *problem, sono_error *err)
{
    search s = {.job = sono_localize_job_of(problem), .images = images, .dtype = dtype};
    s.powers = calloc(s.job.n_pixels, sizeof *s.powers);
    s.floors = calloc(problem->grid.z.count, sizeof *s.floors);
    s.strongest = calloc(problem->grid.z.count, sizeof *s.strongest);
    s.peaks = calloc(s.job.max_peaks, sizeof *s.peaks);
    const bool is_allocated = s.powers && s.floors && s.strongest && s.peaks;
    *n_rows = 0;
    if (is_allocated) {
        find_floors(&s);
        const double threshold = survey(&s);
        for (size_t frame = 0; frame < problem->n_frames; frame++)
            *n_rows += search_image(out + *n_rows, &s, frame, threshold);
    }
    free(s.powers);
    free(s.floors);
    free(s.strongest);
    free(s.peaks);
    return is_allocated ? SONO_OK : sono_fail_memory(err);
}
