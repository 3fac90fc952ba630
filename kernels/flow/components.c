#include "kernels/flow/components.h"

/* A component that is this far under the strongest may be blood. */
static const double LEAST_CONTRAST_DB = 20;

/* Anything weaker than this share of the strongest is the rounding of float32 pixels. */
static const double LEAST_SHARE = 1e-13;

static double level_db(const sono_component *list, size_t j)
{
    return 10 * log10(fmax(list[j].power / list[0].power, LEAST_SHARE));
}

static double coherence_of(const sono_component *c) { return hypot(c->lag_one[0], c->lag_one[1]); }

/* How far a component's Doppler frequency is from the strongest one's, in cycles a frame. */
static double cycles_from_first(const sono_component *list, size_t j)
{
    const double *a = list[j].lag_one, *b = list[0].lag_one;
    return fabs(atan2(a[1] * b[0] - a[0] * b[1], a[0] * b[0] + a[1] * b[1])) / (2 * SONO_PI);
}

/* Whether a component has a frequency of its own, at least so far from the strongest one's. */
static bool lies_beyond(const sono_component *list, size_t j, double least_cycles)
{
    const double least_coherence = 0.6;
    return coherence_of(&list[j]) > least_coherence && coherence_of(list) > least_coherence &&
           cycles_from_first(list, j) > least_cycles;
}

/* The first j components of tissue fill a band about j Fourier bins wide, around the strongest
 * one's Doppler frequency. This is its width in cycles a frame. */
static double tissue_band(size_t j, size_t n_frames) { return ((double)j + 1) / (double)n_frames; }

/* Steady flow lies well outside that band. */
static bool is_flowing(const sono_component *list, size_t j, size_t n_frames)
{
    const double least_cycles = 0.03;
    return lies_beyond(list, j, fmax(tissue_band(j, n_frames), least_cycles));
}

static double limiting_slope_db(size_t n_frames) { return fmin(250 / (double)n_frames, 3); }

static size_t count_least_plateau(size_t n_frames) { return SONO_MAX(n_frames / 32, 3); }

/* Tissue's singular values fall steeply, and those of blood and noise fall gently. The answer is
 * the first knee between the two, where a line of the limiting slope touches the curve. The search
 * ends there, because the curve has a second knee where blood gives way to noise. */
static size_t find_knee(const sono_component *list, size_t most, size_t n_frames)
{
    const double slope_db = limiting_slope_db(n_frames);
    const size_t least_plateau = count_least_plateau(n_frames);
    size_t knee = 0;
    double lowest_db = 0;
    for (size_t j = 1; j <= most && list[0].power > 0; j++) {
        double db = level_db(list, j) + slope_db * (double)j;
        if (db < lowest_db)
            knee = j, lowest_db = db;
        if (level_db(list, knee) < -LEAST_CONTRAST_DB &&
            (j - knee >= least_plateau || is_flowing(list, j, n_frames)))
            break;
    }
    return knee;
}

/* Tissue that moves far has no steep fall at first, and so no knee. It differs from flow with no
 * tissue in lying far above the noise, and in having no mean Doppler frequency. */
static bool is_restless_tissue(const sono_component *list, size_t most)
{
    const double least_fall_db = 40, most_cycles = 0.03;
    double sum[2] = {0, 0};
    for (size_t j = 0; j <= most; j++)
        for (int part = 0; part < 2; part++)
            sum[part] += list[j].power * list[j].lag_one[part];
    return list[0].power > 0 && level_db(list, most) < -least_fall_db &&
           fabs(atan2(sum[1], sum[0])) < 2 * SONO_PI * most_cycles;
}

/* Whether the components from j on, up to `end`, are as level as those of blood are. */
static bool begins_plateau(const sono_component *list, size_t j, size_t end, size_t n_frames)
{
    const double most_share_of_slope = 0.4;
    const size_t n = count_least_plateau(n_frames);
    return j + n < end && level_db(list, j) < -LEAST_CONTRAST_DB &&
           level_db(list, j) - level_db(list, j + n) <
               most_share_of_slope * limiting_slope_db(n_frames) * (double)n;
}

/* Tissue that deforms leaves a tail of components after the knee. They stand above the noise, and
 * stay within tissue's band. */
size_t sono_count_candidates(const sono_component *list, size_t most, size_t n_frames)
{
    const double over_noise_db = 4;
    const size_t knee = find_knee(list, most, n_frames);
    if (!knee && !is_restless_tissue(list, most))
        return 0;
    size_t end = knee;
    while (end < most && level_db(list, end) > level_db(list, most) + over_noise_db &&
           (level_db(list, end) > -LEAST_CONTRAST_DB ||
            !lies_beyond(list, end, tissue_band(end, n_frames) / 2)))
        end++;
    for (size_t j = knee; j < end; j++)
        if (begins_plateau(list, j, end, n_frames))
            return j + count_least_plateau(n_frames) + 1;
    return end;
}

/* The geometric mean of the power of speckle is this share of its mean. */
static const double SPECKLE_SHARE = 0.5615;

double sono_spread_of(const sono_share_sums *parts, size_t n_parts)
{
    double power = 0, log_size = 0, count = 0;
    for (const sono_share_sums *p = parts; p < parts + n_parts; p++)
        power += p->power, log_size += p->log_size, count += p->count;
    return count ? exp(2 * log_size / count) / (power / count) / SPECKLE_SHARE : 1;
}

/* Slow bubbles have a knee of their own, but most pixels hold nothing of their components. A few
 * bright reflectors are like that too, but the components after theirs are much weaker. */
static size_t count_before_bubbles(const sono_component *list, const double *spreads, size_t knee,
                                   size_t most)
{
    const double gentle_db = 12, confined_db = -6, near_noise_db = 6, absent_db = -35;
    const size_t ahead = 3;
    for (size_t j = 0; j < knee; j++) {
        double db = level_db(list, j), spread_db = 10 * log10(spreads[j]);
        bool is_near_noise = db + spread_db < level_db(list, most) + near_noise_db;
        if (j + ahead <= most && db - level_db(list, j + ahead) < gentle_db &&
            spread_db < (is_near_noise ? confined_db : absent_db))
            return j;
    }
    return knee;
}

/* The tail fills the image as the tissue before it does, where blood keeps to its vessels. Blood
 * that fills the image too is told by its plateau. */
static size_t count_with_tail(const sono_component *list, const double *spreads, size_t knee,
                              size_t n_candidates, size_t n_frames)
{
    const double leeway_db = 3, least_restless_db = -9;
    /* Without a knee, the strong components stand for the tissue, if they fill the image. */
    size_t count = knee;
    while (!knee && count < n_candidates && level_db(list, count) > -LEAST_CONTRAST_DB)
        count++;
    double tissue_db = 0;
    for (size_t j = 0; j < count; j++)
        tissue_db += 10 * log10(spreads[j]) / (double)count;
    if (!knee && tissue_db < least_restless_db)
        return 0;
    size_t end = count;
    while (end < n_candidates && 10 * log10(spreads[end]) > fmin(tissue_db, 0) - leeway_db)
        end++;
    while (count < end && !begins_plateau(list, count, end, n_frames))
        count++;
    return count;
}

/* In a short ensemble, or where flow is uniform, blood has few components, and they fall as steeply
 * as tissue's do. But they keep to the vessels, and have a Doppler frequency of their own. */
static size_t count_before_flow(const sono_component *list, const double *spreads, size_t count,
                                size_t most, size_t n_frames)
{
    const double least_coherence = 0.5, least_cycles = 0.04, confined_db = -4, weaker_db = -12;
    const double alone_confined_db = -6, near_noise_db = 10;
    const size_t long_ensemble = 32;
    /* The strongest is flow only if there is no tissue at all. Tissue that drifts looks the same,
     * but a long ensemble shows the blood under it. */
    if (count && coherence_of(list) > least_coherence &&
        fabs(atan2(list->lag_one[1], list->lag_one[0])) > 2 * SONO_PI * least_cycles &&
        10 * log10(spreads[0]) < alone_confined_db &&
        (n_frames < long_ensemble || level_db(list, count) < level_db(list, most) + near_noise_db))
        return 0;
    for (size_t j = 1; j < count; j++)
        if (coherence_of(&list[j]) > least_coherence && level_db(list, j) < weaker_db &&
            cycles_from_first(list, j) > fmax(tissue_band(j - 1, n_frames) / 2, least_cycles) &&
            10 * log10(spreads[j]) < confined_db)
            return j;
    return count;
}

size_t sono_count_tissue(const sono_component *list, const double *spreads, size_t n_candidates,
                         size_t most, size_t n_frames)
{
    const size_t knee = find_knee(list, most, n_frames);
    size_t count = count_before_bubbles(list, spreads, knee, most);
    if (count == knee)
        count = count_with_tail(list, spreads, knee, n_candidates, n_frames);
    return count_before_flow(list, spreads, count, most, n_frames);
}

size_t sono_truncated_block(size_t n_frames, size_t n_removed)
{
    const size_t least_frames = 384, least_extra = 32;
    size_t block = sono_round_up(n_removed + SONO_MAX(n_removed / 2, least_extra), 8);
    return n_frames >= least_frames && 3 * block <= n_frames ? block : 0;
}

double sono_truncation_error(const sono_component *list, size_t n_frames, size_t n_removed)
{
    const double margin = 10;
    double least = LEAST_SHARE * list[0].power, error = 0, left = least;
    double beyond = fmax(list[sono_truncated_block(n_frames, n_removed)].power, least);
    for (size_t j = 0; j < n_removed; j++) {
        double ratio = fmax(list[j].power / beyond, 1);
        double gain = ratio * cosh(SONO_TRUNCATED_STEPS * acosh(2 * ratio - 1));
        error += 2 * fmax(list[j].power, 0) * fmin(margin * (double)n_frames / (gain * gain), 1);
    }
    for (size_t j = n_removed; j < n_frames; j++)
        left += fmax(list[j].power, 0);
    return error / left;
}
