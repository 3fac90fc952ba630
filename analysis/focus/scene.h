/* What the files of this folder share. */
#ifndef SONO_ANALYSIS_FOCUS_SCENE_H
#define SONO_ANALYSIS_FOCUS_SCENE_H

#include "analysis/focus/focus.h"

/* scene.c: one frame of a user's graph, as its beamformer gets it, and the key to sweep. */
typedef struct {
    const sono_focus_request *request;
    sono_graph_options options; /* of the graphs that are made here; they give no warnings */
    char *key;
    double stated;      /* the key's value in the config */
    bool holds_firings; /* the key would otherwise move the transmits' delays with it */
    bool sweeps_medium; /* the key is the acquisition's sound speed */
    bool is_enclosed;   /* by photoacoustic detectors, many of which have one opposite */
    sono_array frame;   /* IQ, on the host */
    cJSON *config;      /* push, beamform and accumulate, with the user's names for the first two */
    cJSON *source_acquisition;
    sono_graph *planned; /* that config, which holds the next two */
    const sono_acquisition *acquisition;
    const sono_grid *grid;
} focus_scene;

/* Destroy it after a failure too. */
sono_status sono_focus_scene_create(focus_scene *out, const cJSON *user,
                                    const sono_graph_options *options,
                                    const sono_focus_request *request, sono_error *err);
void sono_focus_scene_destroy(focus_scene *scene);

/* Of an image's pixels. A point's weighted power follows its peak, and speckle's its mean. Neither
 * depends on how wide a spot is, which a lower speed would shrink even out of focus. */
typedef struct {
    double mean_power;
    double typical_power;  /* the geometric mean, which points hardly raise */
    double weighted_power; /* the mean with each power weighted by itself */

    /* |sum of the squares| over the sum of the powers, from 0 to 1. Waves that come from opposite
     * sides give images that are each other's conjugates, and this says how well they coincide. A
     * solid absorber, which a wrong speed shrinks to a bright point, has only half of it there. */
    double coincidence;
} focus_levels;

/* Images the frame with the key at this value. */
sono_status sono_focus_scene_try(focus_levels *out, const focus_scene *scene, double value,
                                 sono_error *err);

/* Makes the user's config that of this value. */
sono_status sono_focus_scene_apply(cJSON *user, const focus_scene *scene, double value,
                                   sono_error *err);

/* follow.c: what must change with the value, so that nothing but the focus does. */

/* Rewrites the transmits of `json`, which is `a` in a config's words, as the times at which the
 * elements fired. */
sono_status sono_focus_hold_firings(cJSON *json, const sono_acquisition *a, sono_error *err);

/* Gives a trial's beamform stage the grid on which each pixel holds the echoes that it does in the
 * scene's. */
sono_status sono_focus_follow_echoes(cJSON *beamform, const cJSON *acquisition,
                                     const focus_scene *scene, sono_error *err);

/* sweep.c: adds "curve", "verdict", "best" and "depth_db" to the result. */
sono_status sono_focus_sweep(cJSON *result, const focus_scene *scene, sono_axis range,
                             sono_error *err);

/* map.c: adds the estimate of a map to the result. */
sono_status sono_focus_map(cJSON *result, const focus_scene *scene, sono_error *err);

/* Moves the sharpest sound speed to the one at which images from different directions are in phase,
 * if the scan has such images and they are sure of it. */
sono_status sono_focus_refine(double *speed_m_per_s, const focus_scene *scene, sono_error *err);

/* An option's name as the caller knows it. `flag` starts with two dashes. */
static inline const char *focus_option(const focus_scene *scene, const char *flag)
{
    return scene->request->names_flags ? flag : flag + 2;
}

/* The stages of a scene's config, or of a copy. */
static inline cJSON *focus_source(const cJSON *json)
{
    return sono_json_get(json, "stages")->child;
}
static inline cJSON *focus_beamform(const cJSON *json) { return focus_source(json)->next; }

#endif
