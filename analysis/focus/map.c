/* A sound-speed map from the scene's frame. */
#include "analysis/focus/scene.h"
#include "base/json_build.h"
#include "kernels/tomography/tomography.h"
#include "model/refraction/wedge.h"

/* The speed counts as determined where its uncertainty is under the first share of it, and it
 * lies within the second of the stated speed. Further off, the phases may have wrapped. */
static const double most_uncertain_share = 0.01, most_distant_share = 0.15;

static sono_tomography_problem pose(const focus_scene *scene, double speed_m_per_s)
{
    const char *source = sono_config_stage_name(focus_source(scene->config));
    return (sono_tomography_problem){.channels = sono_graph_format(scene->planned, source),
                                     .iq = scene->frame.data,
                                     .pixels = sono_grid_box(scene->grid),
                                     .first_speed_m_per_s = speed_m_per_s};
}

static sono_status check_plain(const focus_scene *scene, sono_error *err)
{
    const cJSON *beamform = focus_beamform(scene->config);
    const char *key = sono_json_length(sono_json_get(beamform, "layers"))   ? "layers"
                      : sono_json_length(sono_json_get(beamform, "tables")) ? "tables"
                      : sono_acquisition_wedge(scene->acquisition)          ? "acquisition.wedge"
                                                                            : NULL;
    if (key)
        return sono_refuse(err, key,
                           "a map is estimated from one stated speed, for a medium that is within "
                           "about 10%% of it");
    return SONO_OK;
}

static void add_axis(cJSON *map, const char *key, const sono_axis *a)
{
    sono_json_add(map, key,
                  cJSON_CreateDoubleArray((double[]){a->first, a->last, (double)a->count}, 3));
}

static double rounded(double speed_m_per_s) { return rint(100 * speed_m_per_s) / 100; }

static void describe(cJSON *result, const sono_tomogram *t, double stated_m_per_s)
{
    const sono_axis *x = &t->map.axes[0], *z = &t->map.axes[2];
    cJSON *map = sono_json_add_object(result, "sound_speed_map");
    cJSON *planes[] = {sono_json_add_list(map, "values"),
                       sono_json_add_list(result, "uncertainty_m_per_s"),
                       sono_json_add_list(result, "determined")};
    add_axis(map, "x_m", x);
    add_axis(map, "z_m", z);
    double n_determined = 0;
    for (size_t first = 0; first < x->count * z->count; first += x->count) {
        cJSON *rows[SONO_COUNT(planes)];
        for (size_t k = 0; k < SONO_COUNT(planes); k++)
            rows[k] = sono_json_add_list(planes[k], NULL);
        for (size_t i = first; i < first + x->count; i++) {
            const double speed = t->map.speeds_m_per_s[i], uncertainty = t->uncertainty_m_per_s[i];
            const bool is_determined = uncertainty < most_uncertain_share * speed &&
                                       fabs(speed / stated_m_per_s - 1) < most_distant_share;
            sono_json_add_number(rows[0], NULL, rounded(speed));
            sono_json_add_number(rows[1], NULL, rounded(uncertainty));
            sono_json_add_flag(rows[2], NULL, is_determined);
            n_determined += is_determined;
        }
    }
    sono_json_add_text(result, "verdict", n_determined ? "map" : "undetermined");
    sono_json_add_number(result, "stated", stated_m_per_s);
    sono_json_add_number(result, "determined_share", n_determined / (double)(x->count * z->count));
    sono_json_add(result, "phase_error_rad",
                  t->n_phases ? cJSON_CreateNumber(t->phase_error_rad) : cJSON_CreateNull());
}

sono_status sono_focus_map(cJSON *result, const focus_scene *scene, sono_error *err)
{
    SONO_TRY(check_plain(scene, err));
    const sono_tomography_problem problem = pose(scene, scene->acquisition->sound_speed_m_per_s);
    sono_tomogram tomogram;
    const sono_status status =
        sono_tomogram_create(&tomogram, &problem, sono_graph_target(scene->planned), err);
    if (status == SONO_OK)
        describe(result, &tomogram, problem.first_speed_m_per_s);
    sono_tomogram_destroy(&tomogram);
    SONO_TRY(status);
    return sono_json_check_built(result, err);
}

sono_status sono_focus_refine(double *speed_m_per_s, const focus_scene *scene, sono_error *err)
{
    /* The phases must be near enough to speak of the same peak. */
    const double most_shift_share = 0.015;
    sono_tomography_problem problem = pose(scene, *speed_m_per_s);
    problem.is_uniform = true;
    sono_error unsuited;
    if (check_plain(scene, &unsuited) ||
        sono_tomography_check(scene->acquisition, &problem.pixels, &unsuited))
        return SONO_OK;
    /* Points that stand this far above any speckle are best timed by their own sharpness. */
    const double clear_ratio = 3000;
    focus_levels levels;
    SONO_TRY(sono_focus_scene_try(&levels, scene, *speed_m_per_s, err));
    if (levels.weighted_power > clear_ratio * levels.typical_power)
        return SONO_OK;
    sono_tomogram t;
    const sono_status status =
        sono_tomogram_create(&t, &problem, sono_graph_target(scene->planned), err);
    if (status == SONO_OK && t.uncertainty_m_per_s[0] < most_uncertain_share * *speed_m_per_s &&
        fabs(t.map.speeds_m_per_s[0] / *speed_m_per_s - 1) < most_shift_share)
        *speed_m_per_s = t.map.speeds_m_per_s[0];
    sono_tomogram_destroy(&t);
    return status;
}
