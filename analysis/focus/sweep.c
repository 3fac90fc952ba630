/* The search for the sharpest value, and whether the curve supports it.
 *
 * Sharpness is the sum of the envelope's fourth power over the sum of its square. After the even
 * steps, up to 6 more close in on the best. The curve is flat if it falls by under 1 dB, or 2.5
 * dB on speckle alone, and has several peaks if it rises again by a third of its depth. Speckle
 * shifts its top by several m/s, so where the scan could give a map, the phases between transmit
 * directions then refine the best value by up to 1.5%.
 *
 * In photoacoustics a wrong speed shrinks the rim of a solid absorber to a bright point. So if
 * the detectors surround the grid, the curve is instead 1 + |sum of a^2| / sum of |a|^2 over the
 * complex pixels a, which peaks where the images from opposite sides coincide. Otherwise the
 * best value lies midway between the outermost places at which the usual curve is 2 dB under its
 * top. */
#include <stdlib.h>
#include <string.h>

#include "analysis/focus/scene.h"
#include "base/json_build.h"

/* A curve that falls less than this is flat. Speckle that nothing focuses wanders by over 1 dB. */
static const double least_depth_db = 1, least_speckle_depth_db = 2.5;

/* Weighted power over mean power, which is 2 for even speckle and far more for a point. */
static const double most_speckle_ratio = 8;

/* A second peak counts if it stands this share of the curve's depth above the valley before it. */
static const double rival_share = 1.0 / 3;

/* The same two for the coincidence, whose curve is 3 dB deep at most, and has lesser peaks of half
 * its height where solid absorbers shrink to points. */
static const double least_enclosed_depth_db = 0.4, enclosed_rival_share = 0.8;

enum { N_HALVINGS = 3 };

typedef struct {
    double value, level_db;
    bool is_speckle;
} sample;

typedef struct {
    const focus_scene *scene;
    sample *samples; /* by rising value */
    size_t n, best;
} curve;

static sono_status insert(curve *c, size_t place, double value, sono_error *err)
{
    focus_levels levels;
    if (sono_focus_scene_try(&levels, c->scene, value, err) != SONO_OK) {
        sono_error_prefix(err, "with %s at %g", c->scene->key, value);
        return err->status;
    }
    memmove(c->samples + place + 1, c->samples + place, (c->n++ - place) * sizeof *c->samples);
    /* Out of focus the coincidence falls to nothing, and is noise. */
    c->samples[place] =
        c->scene->is_enclosed
            ? (sample){value, 10 * log10(1 + levels.coincidence), false}
            : (sample){value, 10 * log10(levels.weighted_power),
                       levels.weighted_power < most_speckle_ratio * levels.mean_power};
    for (size_t i = 0; i < c->n; i++)
        if (c->samples[i].level_db > c->samples[c->best].level_db)
            c->best = i;
    return SONO_OK;
}

/* Evenly over the range, and then ever closer on both sides of the best. */
static sono_status search(curve *c, sono_axis range, sono_error *err)
{
    const sample *s = c->samples;
    for (size_t i = 0; i < range.count; i++)
        SONO_TRY(insert(c, i, sono_axis_at(&range, i), err));
    for (size_t halving = 0; halving < N_HALVINGS; halving++) {
        size_t i = c->best;
        if (i + 1 < c->n)
            SONO_TRY(insert(c, i + 1, (s[i].value + s[i + 1].value) / 2, err));
        if (i > 0)
            SONO_TRY(insert(c, i, (s[i - 1].value + s[i].value) / 2, err));
    }
    return SONO_OK;
}

static double depth_db(const curve *c)
{
    double lowest_db = INFINITY;
    for (size_t i = 0; i < c->n; i++)
        lowest_db = fmin(lowest_db, c->samples[i].level_db);
    return c->samples[c->best].level_db - lowest_db;
}

/* The most that the curve rises again, going one way from the best. */
static double rebound_db(const curve *c, ptrdiff_t way)
{
    double valley_db = INFINITY, most_db = 0;
    for (ptrdiff_t i = (ptrdiff_t)c->best; i >= 0 && i < (ptrdiff_t)c->n; i += way) {
        valley_db = fmin(valley_db, c->samples[i].level_db);
        most_db = fmax(most_db, c->samples[i].level_db - valley_db);
    }
    return most_db;
}

/* Of the parabola through a sample and its two neighbours. */
static double top(const sample *s)
{
    double before = (s[0].level_db - s[-1].level_db) / (s[0].value - s[-1].value);
    double after = (s[1].level_db - s[0].level_db) / (s[1].value - s[0].value);
    double share = before > after ? before / (before - after) : 0.5;
    return (s[-1].value + s[0].value + share * (s[1].value - s[-1].value)) / 2;
}

/* Where the curve first reaches a level, going one way from an end; NAN if it starts above it. */
static double crossing(const sample *end, ptrdiff_t way, double level_db)
{
    const sample *s = end;
    while (s->level_db < level_db)
        s += way;
    return s == end ? NAN
                    : s->value + (s[-way].value - s->value) * (s->level_db - level_db) /
                                     (s->level_db - s[-way].level_db);
}

/* Heard from one side, a solid absorber's near rim comes to a point at too high a speed, and its
 * far rim at one as much too low. The truth lies in the middle of both peaks, or of a point's one.
 */
static double middle(const curve *c)
{
    const double most_fall_db = 2;
    double level_db = c->samples[c->best].level_db - fmin(most_fall_db, depth_db(c) / 2);
    double low = crossing(c->samples, 1, level_db),
           high = crossing(c->samples + c->n - 1, -1, level_db);
    return strstr(c->scene->key, "sound_speed") ? sqrt(low * high) : (low + high) / 2;
}

/* Sets *best only for a peak. */
static const char *judge(double *best, const curve *c)
{
    const sample *s = c->samples + c->best;
    const focus_scene *scene = c->scene;
    double depth = depth_db(c);
    if (depth < (scene->is_enclosed ? least_enclosed_depth_db
                 : s->is_speckle    ? least_speckle_depth_db
                                    : least_depth_db))
        return "flat";
    if (c->best == 0 || c->best + 1 == c->n)
        return "at_end";
    if (scene->acquisition->wave == SONO_WAVE_NONE && !scene->is_enclosed) {
        *best = middle(c);
        return isnan(*best) ? "at_end" : "peak";
    }
    if (fmax(rebound_db(c, -1), rebound_db(c, 1)) >
        (scene->is_enclosed ? enclosed_rival_share : rival_share) * depth)
        return "several_peaks";
    *best = top(s);
    return "peak";
}

static void describe(cJSON *result, const curve *c)
{
    const sample *best = c->samples + c->best;
    double depth = depth_db(c), value = NAN;
    sono_json_add_text(result, "verdict", judge(&value, c));
    sono_json_add(result, "best", isnan(value) ? cJSON_CreateNull() : cJSON_CreateNumber(value));
    sono_json_add_number(result, "depth_db", depth);
    cJSON *list = sono_json_add_list(result, "curve");
    for (const sample *s = c->samples; list && s < c->samples + c->n; s++) {
        cJSON *row = sono_json_add_object(list, NULL);
        sono_json_add_number(row, "value", s->value);
        sono_json_add_number(row, "sharpness_db", s->level_db - best->level_db);
    }
}

sono_status sono_focus_sweep(cJSON *result, const focus_scene *scene, sono_axis range,
                             sono_error *err)
{
    sample *samples = calloc(range.count + 2 * (size_t)N_HALVINGS, sizeof *samples);
    curve c = {.scene = scene, .samples = samples};
    sono_status status = samples ? search(&c, range, err) : sono_fail_memory(err);
    if (status == SONO_OK)
        describe(result, &c);
    free(samples);
    return status;
}
