/* The arithmetic of localize.h, which the CPU and the GPU share. */
#ifndef SONO_KERNELS_LOCALIZE_LOCALIZE_JOB_H
#define SONO_KERNELS_LOCALIZE_LOCALIZE_JOB_H

#include <string.h>

#include "kernels/localize/localize.h"

SONO_BEGIN_C

enum {
    SONO_LEVEL_BINS = 2048,  /* a float's exponent and three bits of its mantissa */
    SONO_LEVEL_SHIFT = 20,   /* the bits that follow those */
    SONO_ROW_SAMPLES = 2048, /* from which a row's median is taken */
    SONO_MOST_FLOOR_ROWS = 64,

    /* The survey counts peaks in steps of half a decibel, from this many under the threshold. Its
     * last step, 6 dB over the threshold, has all that are stronger. */
    SONO_SURVEY_FRAMES = 16,
    SONO_SURVEY_STEPS_UNDER = 10,
    SONO_SURVEY_STEPS = 23,
};

/* Axes are in the order x, y, z, and lengths in pixels. */
typedef struct {
    float at[3];
    float per_width[3]; /* 1 / the full width at half the amplitude */
    float amplitude;
    float margin; /* of that amplitude over the threshold; negative once it is no bubble */
    uint32_t pixel;
} sono_peak;

typedef struct {
    sono_localization problem;
    const float *images;
    uint64_t first_sequence;
    sono_bubble *out;
    uint64_t *counts;

    int n[3], radius[3]; /* of the grid, and of a peak's window */
    int wide_radius[3];
    int n_floor_rows; /* on each side of a row */
    uint32_t n_pixels, max_peaks;

    uint32_t n_surveyed;

    float *medians, *floors; /* [z], powers */
    uint32_t *survey;        /* [surveyed frame][step] */
    float *threshold;        /* the one in force */
    float *strongest;        /* [frame][z], amplitudes: of the row, and then as seen from it */
    uint32_t *n_peaks, *n_bubbles; /* [frame]; either may exceed its limit */
    sono_peak *peaks;              /* [frame][max_peaks] */
} sono_localize_job;

/* Fills in the members that follow from the problem alone. */
sono_localize_job sono_localize_job_of(const sono_localization *problem);

void sono_localize_cpu(const sono_localize_job *job, sono_threads *threads);
sono_status sono_localize_cuda(const sono_localize_job *job, sono_stream stream, sono_error *err);

SONO_INLINE float sono_localize_power(const sono_localize_job *job, size_t frame, size_t pixel)
{
    size_t i = frame * job->n_pixels + pixel;
    const float *in = job->images;
    return job->problem.dtype == SONO_C64 ? in[2 * i] * in[2 * i] + in[2 * i + 1] * in[2 * i + 1]
                                          : in[i] * in[i];
}

/* ---- The noise floor ---- */

SONO_INLINE uint32_t sono_count_row_samples(const sono_localize_job *job)
{
    size_t n_all = job->problem.n_frames * job->n[0] * job->n[1];
    return (uint32_t)SONO_MIN(n_all, (size_t)SONO_ROW_SAMPLES);
}

/* Where a row's sample k is among all the images' pixels. Each sample comes from its own stretch of
 * the row's values, at a place that varies so that no column is favoured. */
SONO_INLINE size_t sono_row_sample(const sono_localize_job *job, int z, uint32_t k)
{
    const uint64_t n_row = (uint64_t)job->n[0] * job->n[1], n_all = job->problem.n_frames * n_row;
    const uint32_t golden = 2654435769u;
    const uint64_t spread = (k * n_all + (n_all * ((k * golden) >> 16) >> 16)) / SONO_ROW_SAMPLES;
    const uint64_t i = n_all > SONO_ROW_SAMPLES ? spread : k;
    return i / n_row * job->n_pixels + z * n_row + i % n_row;
}

/* Bin 0 has the pixels that no wave reached. */
SONO_INLINE uint32_t sono_row_sample_bin(const sono_localize_job *job, int z, uint32_t k)
{
    float power = sono_localize_power(job, 0, sono_row_sample(job, z, k));
    uint32_t bits;
    memcpy(&bits, &power, sizeof bits);
    return power < INFINITY ? bits >> SONO_LEVEL_SHIFT : 0;
}

/* The value that has `share` of a bin's samples below it. */
SONO_INLINE float sono_level_in_bin(uint32_t bin, float share)
{
    uint32_t bits = (bin << SONO_LEVEL_SHIFT) + (uint32_t)(share * ((1 << SONO_LEVEL_SHIFT) - 1));
    float level;
    memcpy(&level, &bits, sizeof level);
    return level;
}

/* The rows lie evenly on both sides, so that a floor which rises or steps with depth is kept. */
SONO_INLINE float sono_row_floor(const sono_localize_job *job, int z)
{
    const float mean_per_median = 1.442695f; /* of the power of complex Gaussian noise */
    const int reach = SONO_MIN(job->n_floor_rows, SONO_MIN(z, job->n[2] - 1 - z));
    const float *near = job->medians + z;
    float median = INFINITY;
    for (int i = -reach; i <= reach; i++) {
        int n_up_to = 0;
        for (int j = -reach; j <= reach; j++)
            n_up_to += near[j] <= near[i];
        median = n_up_to > reach ? fminf(median, near[i]) : median;
    }
    return median * mean_per_median;
}

/* ---- The threshold ---- */

SONO_INLINE size_t sono_surveyed_frame(const sono_localize_job *job, size_t i)
{
    return i * job->problem.n_frames / job->n_surveyed;
}

SONO_INLINE float sono_survey_threshold(const sono_localize_job *job, int step)
{
    return job->problem.threshold * powf(10, (float)(step - SONO_SURVEY_STEPS_UNDER) / 20);
}

SONO_INLINE int sono_survey_step(const sono_localize_job *job, int z, float power)
{
    float step = 20 * log10f(power / (job->floors[z] * sono_survey_threshold(job, 0)));
    return (int)fminf(fmaxf(step, 0), SONO_SURVEY_STEPS - 1);
}

/* Each strong peak may have brought several weak ones with it, as side lobes. */
SONO_INLINE float sono_choose_threshold(const sono_localize_job *job)
{
    const float lobes_per_bubble = 8, most_noise_share = 0.1f;
    float n_weak = 0, threshold = job->problem.threshold;
    for (int step = SONO_SURVEY_STEPS - 1; step >= 0 && job->n_surveyed; step--) {
        for (uint32_t i = 0; i < job->n_surveyed; i++)
            n_weak += (float)job->survey[i * SONO_SURVEY_STEPS + step] *
                      (step == SONO_SURVEY_STEPS - 1 ? -lobes_per_bubble : 1);
        float lower = sono_survey_threshold(job, step);
        float n_noise = (float)job->n_surveyed * sono_count_noise_peaks(&job->problem, lower);
        if (step < SONO_SURVEY_STEPS_UNDER && n_noise <= most_noise_share * n_weak)
            threshold = lower;
    }
    return threshold;
}

/* ---- Peaks ---- */

SONO_INLINE float sono_fading_per_row(const sono_localize_job *job)
{
    const float db_per_wavelength = 0.25f;
    return powf(10, -db_per_wavelength / 20 / fmaxf(job->problem.wavelength_px[2], 1e-3f));
}

/* Lets the strongest pixel of each of an image's rows count in the others. */
SONO_INLINE void sono_spread_strongest(const sono_localize_job *job, size_t frame)
{
    const float fading = sono_fading_per_row(job);
    float *rows = job->strongest + frame * job->n[2], seen = 0;
    for (int z = 0; z < job->n[2]; z++)
        rows[z] = seen = fmaxf(rows[z], seen * fading);
    for (int z = job->n[2] - 1; z >= 0; z--)
        rows[z] = seen = fmaxf(rows[z], seen * fading);
}

SONO_INLINE float sono_least_peak_power(const sono_localize_job *job, size_t frame, int z,
                                        float threshold)
{
    float strongest = job->strongest[frame * job->n[2] + z];
    return fmaxf(job->floors[z] * threshold, strongest * strongest / job->problem.range);
}

typedef struct {
    int at[3], first[3], last[3]; /* the last two from `at` */
} sono_peak_window;

SONO_INLINE sono_peak_window sono_window_round(const sono_localize_job *job, uint32_t pixel,
                                               const int radius[3])
{
    sono_peak_window w;
    for (int a = 0; a < 3; pixel /= job->n[a++]) {
        w.at[a] = (int)(pixel % job->n[a]);
        w.first[a] = -SONO_MIN(radius[a], w.at[a]);
        w.last[a] = SONO_MIN(radius[a], job->n[a] - 1 - w.at[a]);
    }
    return w;
}

/* Of equal pixels the first is the peak. Most pixels that are not fail on a neighbour in their own
 * row, so each axis is searched from the middle on. */
SONO_INLINE bool sono_is_peak(const sono_localize_job *job, size_t frame, uint32_t pixel,
                              float power)
{
    const sono_peak_window w = sono_window_round(job, pixel, job->radius);
    for (int z = 0; z != w.first[2] - 1; z = z < 0 ? z - 1 : z < w.last[2] ? z + 1 : -1)
        for (int y = 0; y != w.first[1] - 1; y = y < 0 ? y - 1 : y < w.last[1] ? y + 1 : -1)
            for (int x = w.first[0]; x <= w.last[0]; x++) {
                ptrdiff_t step = ((ptrdiff_t)z * job->n[1] + y) * job->n[0] + x;
                float other = sono_localize_power(job, frame, pixel + step);
                if (step && !(step < 0 ? other < power : other <= power))
                    return false;
            }
    return true;
}

/* ---- The fit ---- */

#define SONO_SLANT_WEIGHT 2e-4

/* In pixels from the middle of a window. */
typedef struct {
    double offset[3], width[3], log_gain; /* of the amplitude at its top over the middle pixel's */
    bool has_top;
} sono_gaussian;

/* Solves a symmetric system of n equations, of which the upper triangle is given, for each of the
 * right sides that follow it in a row. Returns false unless it is positive definite. */
SONO_INLINE bool sono_solve_symmetric(double *m, int n, int n_columns)
{
    for (int pivot = 0; pivot < n; pivot++) {
        const double *top = m + pivot * n_columns;
        if (!(top[pivot] > 0))
            return false;
        for (int row = pivot + 1; row < n; row++) {
            const double factor = top[row] / top[pivot];
            for (int column = row; column < n_columns && factor != 0; column++)
                m[row * n_columns + column] -= factor * top[column];
        }
    }
    for (int row = n - 1; row >= 0; row--)
        for (int side = n; side < n_columns; side++) {
            double *own = m + row * n_columns;
            for (int later = row + 1; later < n; later++)
                own[side] -= own[later] * m[later * n_columns + side];
            own[side] /= own[row];
        }
    return true;
}

/* A pixel's weight is the square of its share of the middle pixel's power, so that the main lobe
 * decides. One that is far over the product of the shares on the window's axes is mostly noise.
 * Those on the axes always count a little, since the fit needs them. */
SONO_INLINE double sono_fit_weight(double share, double product, bool is_on_axis)
{
    const double trusted = SONO_MIN(share, 10 * product);
    return trusted * trusted + (is_on_axis ? 1e-8 : 0);
}

/* Fits a quadratic form to the logarithm of the window's power, by weighted least squares. */
SONO_INLINE sono_gaussian sono_fit_gaussian(const sono_localize_job *job, size_t frame,
                                            uint32_t pixel, const sono_peak_window *w)
{
    enum { N = 10 }; /* the terms: 1, x, y, z, xx, yy, zz, xy, xz, yz */
    const float middle = sono_localize_power(job, frame, pixel);
    sono_gaussian fit = {{0, 0, 0}, {0, 0, 0}, 0, false};
    double m[N][N + 1] = {{0}};
    for (int z = w->first[2]; z <= w->last[2]; z++)
        for (int y = w->first[1]; y <= w->last[1]; y++)
            for (int x = w->first[0]; x <= w->last[0]; x++) {
                const ptrdiff_t dy = (ptrdiff_t)y * job->n[0],
                                dz = (ptrdiff_t)z * job->n[0] * job->n[1];
                const float share = sono_localize_power(job, frame, pixel + x + dy + dz) / middle;
                const double expected =
                    (double)(sono_localize_power(job, frame, pixel + x) / middle) *
                    (sono_localize_power(job, frame, pixel + dy) / middle) *
                    (sono_localize_power(job, frame, pixel + dz) / middle);
                const int terms[N] = {1, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z};
                const double level = logf(fmaxf(share, 1e-12f));
                const double weight = sono_fit_weight(share, expected, !x + !y + !z >= 2);
                for (int row = 0; row < N; row++) {
                    const double weighted = weight * terms[row];
                    for (int column = row; column < N && terms[row]; column++)
                        m[row][column] += weighted * terms[column];
                    m[row][N] += weighted * level;
                }
            }
    /* On a coarse grid the window's corners are too weak to show a slant, which is then taken as 0.
     */
    for (int row = 7; row < N; row++)
        m[row][row] += SONO_SLANT_WEIGHT;
    /* The terms of an axis of one pixel are all 0. It is given a top there. */
    for (int row = 1; row < 7; row++)
        if (m[row][row] == 0)
            m[row][row] = 1, m[row][N] = row >= 4 ? -1 : 0;
    if (!sono_solve_symmetric(&m[0][0], N, N + 1))
        return fit;

    /* The curvature, and then the slope and a unit matrix as right sides. */
    double q[3][7] = {{-2 * m[4][N], -m[7][N], -m[8][N], m[1][N], 1, 0, 0},
                      {0, -2 * m[5][N], -m[9][N], m[2][N], 0, 1, 0},
                      {0, 0, -2 * m[6][N], m[3][N], 0, 0, 1}};
    fit.has_top = sono_solve_symmetric(&q[0][0], 3, 7);
    fit.log_gain = 0.5 * m[0][N];
    for (int a = 0; a < 3 && fit.has_top; a++) {
        fit.offset[a] = q[a][3];
        fit.width[a] = 3.3302 * sqrt(q[a][4 + a]); /* 4 sqrt(ln 2) deviations of the power */
        fit.log_gain += 0.25 * m[1 + a][N] * q[a][3];
        fit.has_top = job->n[a] == 1 || (q[a][3] >= w->first[a] && q[a][3] <= w->last[a] &&
                                         w->first[a] && w->last[a]);
    }
    return fit;
}

/* Far from a small probe, an echo is a wide ridge that may lie aslant of the grid. Its strongest
 * pixel can then be some way from its top, and it needs a wider window. */
SONO_INLINE bool sono_needs_wide_window(const sono_localize_job *job, const sono_gaussian *fit)
{
    const float widest = 3.5f; /* wavelengths */
    bool is_wide = !fit->has_top;
    for (int a = 0; a < 2; a++)
        is_wide |= job->n[a] > 1 && fit->width[a] > widest * job->problem.wavelength_px[a];
    return is_wide;
}

SONO_INLINE sono_peak sono_fit_peak(const sono_localize_job *job, size_t frame, uint32_t pixel,
                                    float power)
{
    const float narrowest = 0.5f, widest = 12,
                most_log_gain = 0.5f; /* the first two in wavelengths */
    sono_peak_window w = sono_window_round(job, pixel, job->radius);
    sono_gaussian fit = sono_fit_gaussian(job, frame, pixel, &w);
    if (sono_needs_wide_window(job, &fit)) {
        w = sono_window_round(job, pixel, job->wide_radius);
        fit = sono_fit_gaussian(job, frame, pixel, &w);
    }
    sono_peak peak;
    for (int a = 0; a < 3; a++) {
        const float wavelength = fmaxf(job->problem.wavelength_px[a], 1e-3f);
        const float width = fit.has_top ? (float)fit.width[a] : 2 * wavelength;
        peak.at[a] = (float)w.at[a] + (fit.has_top ? (float)fit.offset[a] : 0);
        peak.per_width[a] = 1 / fminf(fmaxf(width, narrowest * wavelength), widest * wavelength);
    }
    const float log_gain = fit.has_top ? fminf((float)fit.log_gain, most_log_gain) : 0;
    const float least = sqrtf(job->floors[w.at[2]] * *job->threshold);
    peak.amplitude = sqrtf(power) * expf(log_gain);
    peak.margin = fit.has_top ? fmaxf(peak.amplitude - least, 0) : -1;
    peak.pixel = pixel;
    return peak;
}

/* ---- Side lobes ---- */

/* Whether a side lobe of `other` may be what lifts `peak` over the threshold. Those of an
 * unweighted aperture, which are the highest, fall as 0.26 / the distance in widths. */
SONO_INLINE bool sono_is_side_lobe(const sono_peak *peak, const sono_peak *other)
{
    const float lobe_at_one_width = 0.33f, main_lobe_widths = 0.6f;
    float widths2 = 0;
    for (int a = 0; a < 3; a++) {
        float widths = (peak->at[a] - other->at[a]) * other->per_width[a];
        widths2 += widths * widths;
    }
    float lobe = lobe_at_one_width * other->amplitude;
    bool is_weaker = (peak->amplitude < other->amplitude) |
                     ((peak->amplitude == other->amplitude) & (peak->pixel > other->pixel));
    return is_weaker & ((widths2 < main_lobe_widths * main_lobe_widths) |
                        (peak->margin * peak->margin * widths2 < lobe * lobe));
}

/* ---- Rows of the table ---- */

SONO_INLINE bool sono_is_crowded(const sono_localize_job *job, size_t frame)
{
    return job->n_bubbles[frame] > job->problem.max_bubbles;
}

/* Where a raster's pixel would be if its indices could have fractions. */
SONO_INLINE sono_point sono_grid_between(const sono_grid *g, double ix, double iy, double iz)
{
    sono_grid moved = *g;
    moved.x.first += ix * sono_axis_step(&g->x);
    moved.y.first += iy * sono_axis_step(&g->y);
    moved.z.first += iz * sono_axis_step(&g->z);
    return sono_grid_point(&moved, 0, 0, 0);
}

SONO_INLINE sono_bubble sono_bubble_of(const sono_localize_job *job, size_t frame,
                                       const sono_peak *peak)
{
    sono_point at = sono_grid_between(&job->problem.grid, peak->at[0], peak->at[1], peak->at[2]);
    sono_bubble bubble = {job->first_sequence + frame, (float)at.x, (float)at.y, (float)at.z,
                          peak->amplitude};
    return bubble;
}

SONO_END_C

#endif
