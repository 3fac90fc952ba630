/* The search for the sharpest value, and whether the curve supports it. */
#include <stdlib.h>
#include <string.h>

#include "analysis/focus/focus.h"
#include "base/json_build.h"

/* A curve that falls less than this is flat. Speckle that nothing focuses wanders by over 1 dB. */
static const double least_depth_db = 1, least_speckle_depth_db = 2.5;

/* Weighted power over mean power, which is 2 for even speckle and far more for a point. */
static const double most_speckle_ratio = 8;

/* A second peak counts if it stands this share of the curve's depth above the valley before it. */
static const double rival_share = 1.0 / 3;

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
    if (focus_scene_try(&levels, c->scene, value, err) != SONO_OK) {
        sono_error_prefix(err, "with %s at %g", c->scene->key, value);
        return err->status;
    }
    memmove(c->samples + place + 1, c->samples + place, (c->n++ - place) * sizeof *c->samples);
    c->samples[place] = (sample){value, 10 * log10(levels.weighted_power),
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

static void describe(cJSON *result, const curve *c)
{
    const sample *best = c->samples + c->best;
    double depth = depth_db(c), least = best->is_speckle ? least_speckle_depth_db : least_depth_db;
    const char *verdict = depth < least                         ? "flat"
                          : c->best == 0 || c->best + 1 == c->n ? "at_end"
                          : fmax(rebound_db(c, -1), rebound_db(c, 1)) > rival_share * depth
                              ? "several_peaks"
                              : "peak";
    sono_json_add_text(result, "verdict", verdict);
    sono_json_add(result, "best",
                  strcmp(verdict, "peak") == 0 ? cJSON_CreateNumber(top(best))
                                               : cJSON_CreateNull());
    sono_json_add_number(result, "depth_db", depth);
    cJSON *list = sono_json_add_list(result, "curve");
    for (const sample *s = c->samples; list && s < c->samples + c->n; s++) {
        cJSON *row = sono_json_add_object(list, NULL);
        sono_json_add_number(row, "value", s->value);
        sono_json_add_number(row, "sharpness_db", s->level_db - best->level_db);
    }
}

sono_status focus_sweep(cJSON *result, const focus_scene *scene, sono_axis range, sono_error *err)
{
    sample *samples = calloc(range.count + 2 * (size_t)N_HALVINGS, sizeof *samples);
    curve c = {.scene = scene, .samples = samples};
    sono_status status = samples ? search(&c, range, err) : sono_fail_memory(err);
    if (status == SONO_OK)
        describe(result, &c);
    free(samples);
    return status;
}
