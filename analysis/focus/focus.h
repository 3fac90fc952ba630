/* The parts of sonopipe focus. */
#ifndef SONO_ANALYSIS_FOCUS_FOCUS_H
#define SONO_ANALYSIS_FOCUS_FOCUS_H

#include "tools/cli/session.h"

/* focus_scene.c: one frame of a user's graph, as its beamformer gets it, and the key to sweep. */
typedef struct {
    const arguments *args;
    const char *folder;
    char *key;
    double stated;      /* the key's value in the config */
    bool holds_firings; /* the key would otherwise move the transmits' delays with it */
    bool is_enclosed;   /* by photoacoustic detectors, many of which have one opposite */
    sono_array frame;   /* IQ */
    cJSON *config;      /* push, beamform and accumulate, with the user's names for the first two */
    cJSON *source_acquisition;
    sono_graph *planned; /* that config, which holds the next two */
    const sono_acquisition *acquisition;
    const sono_grid *grid;
} focus_scene;

/* Destroy it after a failure too. */
sono_status focus_scene_create(focus_scene *out, const config *user, const arguments *args,
                               sono_error *err);
void focus_scene_destroy(focus_scene *scene);

/* Of an image's pixels. A point's weighted power follows its peak, and speckle's its mean. Neither
 * depends on how wide a spot is, which a lower speed would shrink even out of focus. */
typedef struct {
    double mean_power;
    double weighted_power; /* the mean with each power weighted by itself */

    /* |sum of the squares| over the sum of the powers, from 0 to 1. Waves that come from opposite
     * sides give images that are each other's conjugates, and this says how well they coincide. A
     * solid absorber, which a wrong speed shrinks to a bright point, has only half of it there. */
    double coincidence;
} focus_levels;

/* Images the frame with the key at this value. */
sono_status focus_scene_try(focus_levels *out, const focus_scene *scene, double value,
                            sono_error *err);

/* Makes the user's config that of this value. */
sono_status focus_scene_apply(cJSON *user, const focus_scene *scene, double value, sono_error *err);

/* focus_follow.c: what must change with the value, so that nothing but the focus does. */

/* Rewrites the transmits of `json`, which is `a` in a config's words, as the times at which the
 * elements fired. */
sono_status focus_hold_firings(cJSON *json, const sono_acquisition *a, sono_error *err);

/* Gives a trial's beamform stage the grid on which each pixel holds the echoes that it does in the
 * scene's. */
sono_status focus_follow_echoes(cJSON *beamform, const cJSON *acquisition, const focus_scene *scene,
                                sono_error *err);

/* focus_sweep.c: adds "curve", "verdict", "best" and "depth_db" to the result. */
sono_status focus_sweep(cJSON *result, const focus_scene *scene, sono_axis range, sono_error *err);

/* The stages of a scene's config, or of a copy. */
static inline cJSON *focus_source(const cJSON *json)
{
    return sono_json_get(json, "stages")->child;
}
static inline cJSON *focus_beamform(const cJSON *json) { return focus_source(json)->next; }

#endif
