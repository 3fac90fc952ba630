/* The range of a sweep, and its result. */
#include <string.h>

#include "analysis/focus/scene.h"
#include "base/json_build.h"

static const double default_share = 0.1;
enum { DEFAULT_STEPS = 21, LEAST_STEPS = 5, MOST_STEPS = 1000 };

/* Opposite detectors' images coincide only within about a wavelength, so each step moves them by a
 * quarter of one. */
static double count_steps(const focus_scene *scene, double low, double high)
{
    const double most_steps = 201;
    const sono_acquisition *a = scene->acquisition;
    if (!scene->is_enclosed || !strstr(scene->key, "sound_speed_m_per_s"))
        return DEFAULT_STEPS;
    sono_point size_m = sono_box_size(&a->probe.box);
    double shift_m = (high - low) / scene->stated * fmax(size_m.x, fmax(size_m.y, size_m.z)) / 2;
    return fmin(fmax(ceil(4 * shift_m / sono_acquisition_wavelength_m(a)), DEFAULT_STEPS),
                most_steps);
}

static sono_status read_range(sono_axis *out, const focus_scene *scene, sono_error *err)
{
    const sono_focus_request *r = scene->request;
    const char *name = focus_option(scene, "--range");
    double v[3] = {scene->stated * (1 - default_share), scene->stated * (1 + default_share),
                   DEFAULT_STEPS};
    memcpy(v, r->range, r->n_range * sizeof *v);
    if (!r->range_text && !strstr(scene->key, "sound_speed_m_per_s"))
        return sono_refuse(err, name, "missing (only a sound speed has a default one)");
    if (r->range_text && (r->n_range < 2 || v[0] >= v[1] || v[2] != floor(v[2]) ||
                          v[2] < LEAST_STEPS || v[2] > MOST_STEPS))
        return sono_refuse(err, name,
                           "need LOW,HIGH, rising, and perhaps a COUNT of %d to %d; got \"%.200s\"",
                           LEAST_STEPS, MOST_STEPS, r->range_text);
    *out =
        (sono_axis){v[0], v[1], (size_t)(r->n_range == 3 ? v[2] : count_steps(scene, v[0], v[1]))};
    return SONO_OK;
}

static sono_status sweep(cJSON *result, const focus_scene *scene, const cJSON *config,
                         sono_error *err)
{
    sono_axis range;
    SONO_TRY(read_range(&range, scene, err));
    sono_json_add_text(result, "key", scene->key);
    sono_json_add_number(result, "stated", scene->stated);
    sono_json_add_flag(result, "holds_firings", scene->holds_firings);
    SONO_TRY(sono_focus_sweep(result, scene, range, err));
    SONO_TRY(sono_json_check_built(result, err));
    cJSON *best = sono_json_get(result, "best");
    /* The phases follow the times at which the elements fired, and not the waves' angles. */
    if (cJSON_IsNumber(best) && scene->sweeps_medium && !scene->request->fixed_waves) {
        double speed_m_per_s = best->valuedouble;
        SONO_TRY(sono_focus_refine(&speed_m_per_s, scene, err));
        cJSON_SetNumberHelper(best, speed_m_per_s);
    }
    if (!scene->request->gives_config || !cJSON_IsNumber(best))
        return SONO_OK;
    cJSON *focused = sono_json_add(result, "config", cJSON_Duplicate(config, true));
    return focused ? sono_focus_scene_apply(focused, scene, best->valuedouble, err)
                   : sono_fail_memory(err);
}

sono_status sono_graph_focus(cJSON **out, const cJSON *config, const sono_graph_options *options,
                             const sono_focus_request *request, sono_error *err)
{
    const char *sweeping =
        request->key            ? "--key"
        : request->range_text   ? "--range"
        : request->fixed_waves  ? request->names_flags ? "--fixed-waves" : "--fixed_waves"
        : request->gives_config ? request->names_flags ? "--print-config" : "--print_config"
                                : NULL;
    focus_scene scene = {.request = request};
    if (request->finds_map && sweeping)
        return sono_refuse(err, focus_option(&scene, sweeping),
                           "is for a sweep, and has no use with %s", focus_option(&scene, "--map"));
    cJSON *result = cJSON_CreateObject();
    bool failed = sono_focus_scene_create(&scene, config, options, request, err) ||
                  (request->finds_map ? sono_focus_map(result, &scene, err)
                                      : sweep(result, &scene, config, err));
    sono_focus_scene_destroy(&scene);
    *out = failed ? NULL : result;
    if (failed)
        cJSON_Delete(result);
    return failed ? err->status : SONO_OK;
}
