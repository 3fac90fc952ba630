/* The arithmetic of localize.h, which the CPU and the GPU share. */
#ifndef SONO_KERNELS_LOCALIZE_LOCALIZE_JOB_H
#define SONO_KERNELS_LOCALIZE_LOCALIZE_JOB_H

#include <string.h>

#include "kernels/localize/localize.h"

SONO_BEGIN_C

enum {
    SONO_LEVEL_BINS = 2048,   /* a float's exponent and three bits of its mantissa */
    SONO_LEVEL_SHIFT = 20,    /* the bits that follow those */
    SONO_ROW_SAMPLES = 2048,  /* from which a row's median is taken */
    SONO_MOST_FIT_RADIUS = 8, /* pixels */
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
    int n_floor_rows;    /* on each side of a row */
    uint32_t n_pixels, max_peaks;

    uint32_t n_surveyed;

    float *medians, *floors;       /* [z], powers */
    uint32_t *survey;              /* [surveyed frame][step] */
    float *threshold;              /* the one in force */
    float *strongest;              /* [frame], amplitudes */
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

SONO_INLINE float sono_least_peak_power(const sono_localize_job *job, size_t frame, int z,
                                        float threshold)
{
    float strongest = job->strongest[frame];
    return fmaxf(job->floors[z] * threshold, strongest * strongest / job->problem.range);
}

typedef struct {
    int at[3], first[3], last[3]; /* the last two from `at` */
} sono_peak_window;

SONO_INLINE sono_peak_window sono_window_round(const sono_localize_job *job, uint32_t pixel)
{
    sono_peak_window w;
    for (int a = 0; a < 3; pixel /= job->n[a++]) {
        w.at[a] = (int)(pixel % job->n[a]);
        w.first[a] = -SONO_MIN(job->radius[a], w.at[a]);
        w.last[a] = SONO_MIN(job->radius[a], job->n[a] - 1 - w.at[a]);
    }
    return w;
}

/* Of equal pixels the first is the peak. Most pixels that are not fail on a neighbour in their own
 * row, so each axis is searched from the middle on. */
SONO_INLINE bool sono_is_peak(const sono_localize_job *job, size_t frame, uint32_t pixel,
                              float power)
{
    const sono_peak_window w = sono_window_round(job, pixel);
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

typedef struct {
    float offset, curvature; /* log power = its top - curvature (i - offset)^2 */
} sono_gaussian;

/* Fits a parabola to the logarithm of profile[first..last], by least squares with the profile as
 * the weights. Three points need none. The curvature is 0 if there is no top among the points. */
SONO_INLINE sono_gaussian sono_fit_gaussian(const float *profile, int first, int last)
{
    const sono_gaussian none = {0, 0};
    float s[5] = {0, 0, 0, 0, 0}, t[3] = {0, 0, 0};
    if (!first || !last)
        return none;
    for (int i = first; i <= last; i++) {
        float share = fmaxf(profile[i] / profile[0], 1e-12f), level = logf(share);
        float term = last - first == 2 ? 1 : fmaxf(share, 1e-3f);
        for (int k = 0; k < 5; k++, term *= (float)i) {
            s[k] += term;
            if (k < 3)
                t[k] += term * level;
        }
    }
    /* The normal equations, with the constant term eliminated. */
    float a11 = s[2] - s[1] * s[1] / s[0], a12 = s[3] - s[1] * s[2] / s[0];
    float a22 = s[4] - s[2] * s[2] / s[0];
    float b1 = t[1] - s[1] * t[0] / s[0], b2 = t[2] - s[2] * t[0] / s[0];
    float determinant = a11 * a22 - a12 * a12;
    float slope = (b1 * a22 - b2 * a12) / determinant, bend = (b2 * a11 - b1 * a12) / determinant;
    sono_gaussian fit = {-0.5f * slope / bend, -bend};
    return bend < 0 && fit.offset >= (float)first && fit.offset <= (float)last ? fit : none;
}

SONO_INLINE sono_peak sono_fit_peak(const sono_localize_job *job, size_t frame, uint32_t pixel,
                                    float power)
{
    enum { MIDDLE = SONO_MOST_FIT_RADIUS };
    const float sigmas_per_width = 2.3548f, narrowest = 0.5f, widest = 8; /* in wavelengths */
    const sono_peak_window w = sono_window_round(job, pixel);
    float profiles[3][2 * MIDDLE + 1] = {{0}}, log_gain = 0;
    for (int z = w.first[2]; z <= w.last[2]; z++)
        for (int y = w.first[1]; y <= w.last[1]; y++)
            for (int x = w.first[0]; x <= w.last[0]; x++) {
                ptrdiff_t step = ((ptrdiff_t)z * job->n[1] + y) * job->n[0] + x;
                float share = sono_localize_power(job, frame, pixel + step) / power;
                profiles[0][MIDDLE + x] += share;
                profiles[1][MIDDLE + y] += share;
                profiles[2][MIDDLE + z] += share;
            }
    sono_peak peak;
    bool is_inside = true;
    for (int a = 0; a < 3; a++) {
        sono_gaussian fit = sono_fit_gaussian(profiles[a] + MIDDLE, w.first[a], w.last[a]);
        float wavelength = fmaxf(job->problem.wavelength_px[a], 1e-3f);
        float per_width =
            fit.curvature > 0 ? sqrtf(fit.curvature) / sigmas_per_width : 1 / (2 * wavelength);
        is_inside &= job->n[a] == 1 || fit.curvature > 0;
        peak.at[a] = (float)w.at[a] + fit.offset;
        peak.per_width[a] =
            fminf(fmaxf(per_width, 1 / (widest * wavelength)), 1 / (narrowest * wavelength));
        log_gain += fminf(0.5f * fit.curvature * fit.offset * fit.offset, 0.5f);
    }
    peak.amplitude = sqrtf(power) * expf(log_gain);
    peak.margin = is_inside ? sqrtf(power) - sqrtf(job->floors[w.at[2]] * *job->threshold) : -1;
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
    bool is_weaker = peak->amplitude < other->amplitude;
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
