/* localize.h in float64. It shares only the choice of windows, of a row's samples and of the
 * threshold from the survey's counts. */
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
    double *powers; /* of the image at hand */
    double *floors, strongest;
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
    s->strongest = 0;
    for (size_t i = 0; i < s->job.n_pixels; i++)
        s->strongest = fmax(s->strongest, s->powers[i] = power_at(s, frame * s->job.n_pixels + i));
}

typedef double profile[2 * SONO_MOST_FIT_RADIUS + 1];

/* Returns whether the pixel is a peak, and then sums its window along each axis. */
static bool find_profiles(profile out[3], const search *s, uint32_t pixel, double threshold)
{
    const int *n = s->job.n;
    const double power = s->powers[pixel];
    if (!(power > threshold * s->floors[pixel / n[0] / n[1]] &&
          power > s->strongest / s->job.problem.range))
        return false;
    const sono_peak_window w = sono_window_round(&s->job, pixel);
    memset(out, 0, 3 * sizeof *out);
    for (int z = w.first[2]; z <= w.last[2]; z++)
        for (int y = w.first[1]; y <= w.last[1]; y++)
            for (int x = w.first[0]; x <= w.last[0]; x++) {
                const double *other = s->powers + pixel + ((ptrdiff_t)z * n[1] + y) * n[0] + x;
                if (!(*other <= power) || (*other == power && other < s->powers + pixel))
                    return false;
                out[0][SONO_MOST_FIT_RADIUS + x] += *other;
                out[1][SONO_MOST_FIT_RADIUS + y] += *other;
                out[2][SONO_MOST_FIT_RADIUS + z] += *other;
            }
    return true;
}

/* The coefficients of 1, i and i^2 that best fit the logarithms, by Gauss-Jordan elimination. */
static void fit_parabola(double out[3], const double *middle, int first, int last)
{
    double m[3][4] = {0};
    for (int i = first; i <= last; i++) {
        double share = fmax(middle[i] / middle[0], 1e-12), weight = fmax(share, 1e-3);
        for (int row = 0; row < 3; row++)
            for (int column = 0; column < 4; column++)
                m[row][column] += weight * pow(i, row) * (column < 3 ? pow(i, column) : log(share));
    }
    for (int pivot = 0; pivot < 3; pivot++)
        for (int row = 0; row < 3; row++)
            for (int column = 3; column >= pivot && row != pivot; column--)
                m[row][column] -= m[pivot][column] * m[row][pivot] / m[pivot][pivot];
    for (int row = 0; row < 3; row++)
        out[row] = m[row][3] / m[row][row];
}

static peak fit_peak(const search *s, profile profiles[3], uint32_t pixel, double threshold)
{
    const sono_peak_window w = sono_window_round(&s->job, pixel);
    peak p = {.amplitude = sqrt(s->powers[pixel])};
    p.margin = p.amplitude - sqrt(threshold * s->floors[w.at[2]]);
    for (int a = 0; a < 3; a++) {
        const double wavelength = fmax(s->job.problem.wavelength_px[a], 1e-3);
        double c[3] = {0};
        if (w.first[a] && w.last[a])
            fit_parabola(c, profiles[a] + SONO_MOST_FIT_RADIUS, w.first[a], w.last[a]);
        const double offset = -0.5 * c[1] / c[2];
        const bool has_top = c[2] < 0 && offset >= w.first[a] && offset <= w.last[a];
        p.at[a] = w.at[a] + (has_top ? offset : 0);
        p.width[a] = has_top ? sqrt(8 * log(2) / -c[2]) : 2 * wavelength;
        p.width[a] = fmin(fmax(p.width[a], 0.5 * wavelength), 8 * wavelength);
        p.amplitude *= has_top ? exp(fmin(-0.5 * c[2] * offset * offset, 0.5)) : 1;
        p.margin = has_top || s->job.n[a] == 1 ? p.margin : -1;
    }
    return p;
}

static bool is_bubble(const peak *p, const peak *all, size_t n)
{
    for (const peak *other = all; other < all + n; other++) {
        double widths = 0;
        for (int a = 0; a < 3; a++)
            widths = hypot(widths, (p->at[a] - other->at[a]) / other->width[a]);
        if (other->amplitude > p->amplitude &&
            (widths < 0.6 || p->margin < 0.33 * other->amplitude / widths))
            return false;
    }
    return p->margin >= 0;
}

static double survey(search *s)
{
    uint32_t counts[SONO_SURVEY_FRAMES][SONO_SURVEY_STEPS] = {0};
    const double least = sono_survey_threshold(&s->job, 0);
    profile profiles[3];
    for (size_t i = 0; i < s->job.n_surveyed; i++) {
        load_image(s, sono_surveyed_frame(&s->job, i));
        for (uint32_t pixel = 0; pixel < s->job.n_pixels; pixel++) {
            if (!find_profiles(profiles, s, pixel, least))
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
    profile profiles[3];
    load_image(s, frame);
    for (uint32_t pixel = 0; pixel < s->job.n_pixels; pixel++) {
        if (!find_profiles(profiles, s, pixel, threshold))
            continue;
        if (n_peaks == s->job.max_peaks)
            return 0;
        s->peaks[n_peaks++] = fit_peak(s, profiles, pixel, threshold);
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
    s.peaks = calloc(s.job.max_peaks, sizeof *s.peaks);
    const bool is_allocated = s.powers && s.floors && s.peaks;
    *n_rows = 0;
    if (is_allocated) {
        find_floors(&s);
        const double threshold = survey(&s);
        for (size_t frame = 0; frame < problem->n_frames; frame++)
            *n_rows += search_image(out + *n_rows, &s, frame, threshold);
    }
    free(s.powers);
    free(s.floors);
    free(s.peaks);
    return is_allocated ? SONO_OK : sono_fail_memory(err);
}
