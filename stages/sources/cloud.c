#include "stages/sources/cloud.h"

#include <stdlib.h>

#include "base/free_bytes.h"
#include "model/keys.h"

enum { MOST_SCATTERERS = 10000000 };

typedef struct {
    const cJSON *from_m, *to_m, *velocity_m_per_s, *inclusions;
    double width_m, amplitude, flow_m_per_s;
    size_t n_scatterers;
} cloud_keys;

typedef struct {
    const cJSON *center_m;
    double radius_m, amplitude;
} inclusion_keys;

static const sono_option inclusion_options[] = {
    {SONO_OPTION(inclusion_keys, center_m), .required = true, .json_types = "array",
     .help = "[x, y, z] in frame 0"},
    {SONO_OPTION(inclusion_keys, radius_m), .required = true, .max = SONO_MAX_DISTANCE_M,
     .help = "the radius of the ball"},
    {SONO_OPTION(inclusion_keys, amplitude), .min = -1e20, .max = 1e20,
     .help = "the amplitude of each scatterer within it, in place of the cloud's; 0 makes a cyst"},
    {0},
};

const sono_option sono_cloud_options[] = {
    {SONO_OPTION(cloud_keys, from_m), .required = true, .json_types = "array",
     .help = "[x, y, z]: one end of its centre line, in frame 0"},
    {SONO_OPTION(cloud_keys, to_m), .required = true, .json_types = "array",
     .help = "the other end"},
    {SONO_OPTION(cloud_keys, width_m), .required = true, .max = SONO_MAX_DISTANCE_M,
     .help = "its width across the centre line, at right angles to y"},
    {SONO_OPTION(cloud_keys, n_scatterers), .required = true, .max = MOST_SCATTERERS,
     .help = "the points that are strewn over it at random"},
    {SONO_OPTION(cloud_keys, amplitude), .def = 1, .min = -1e20, .max = 1e20,
     .help = "the amplitude of each of its scatterers"},
    {SONO_OPTION(cloud_keys, velocity_m_per_s), .json_types = "array",
     .help = "[x, y, z], of the whole cloud; needs acquisition.frame_rate_hz"},
    {SONO_OPTION(cloud_keys, flow_m_per_s), .min = -1e4, .max = 1e4,
     .help = "the speed along the centre line towards to_m, falling as a parabola to 0 at the "
             "sides; what leaves one end enters the other"},
    {SONO_OPTION(cloud_keys, inclusions), .json_types = "array", .members = inclusion_options,
     .help = "round parts of the cloud that are darker or brighter, such as cysts"},
    {0},
};

static sono_status need_rate(const sono_acquisition *a, const char *key, sono_error *err)
{
    return isnan(a->frame_rate_hz) ? sono_refuse(err, key, "needs acquisition.frame_rate_hz")
                                   : SONO_OK;
}

sono_status sono_scatterer_read_velocity(double out[3], const cJSON *json,
                                         const sono_acquisition *a, sono_error *err)
{
    if (!json)
        return SONO_OK;
    SONO_TRY(need_rate(a, "velocity_m_per_s", err));
    return sono_json_numbers(out, 3, json, 1e4, "velocity_m_per_s", err);
}

static double length_of(const double v[3]) { return sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]); }

/* One that starts at from_m and stays there. */
static sono_status read_model(sono_scatterer *out, const cloud_keys *k, const sono_acquisition *a,
                              sono_error *err)
{
    *out = (sono_scatterer){.amplitude = k->amplitude};
    SONO_TRY(sono_json_numbers(out->position_m, 3, k->from_m, SONO_MAX_DISTANCE_M, "from_m", err));
    SONO_TRY(sono_json_numbers(out->path_m, 3, k->to_m, SONO_MAX_DISTANCE_M, "to_m", err));
    for (size_t i = 0; i < 3; i++)
        out->path_m[i] -= out->position_m[i];
    if (length_of(out->path_m) < 1e-9)
        return sono_refuse(err, "to_m", "is the same point as from_m");
    if (k->flow_m_per_s)
        SONO_TRY(need_rate(a, "flow_m_per_s", err));
    return sono_scatterer_read_velocity(out->velocity_m_per_s, k->velocity_m_per_s, a, err);
}

static void strew(sono_scatterer *out, const sono_scatterer *model, const cloud_keys *k,
                  size_t seed)
{
    unsigned short state[3] = {0x330e, (unsigned short)seed, (unsigned short)(40503 * seed)};
    double heading_rad = atan2(model->path_m[0], model->path_m[2]);
    for (sono_scatterer *s = out; s < out + k->n_scatterers; s++) {
        double side = 2 * erand48(state) - 1;
        *s = *model;
        s->position_m[0] += 0.5 * k->width_m * side * cos(heading_rad);
        s->position_m[2] -= 0.5 * k->width_m * side * sin(heading_rad);
        s->first_lap = erand48(state);
        s->laps_per_s = k->flow_m_per_s * (1 - side * side) / length_of(model->path_m);
    }
}

static sono_status apply_inclusion(sono_scatterer *cloud, size_t n, const cJSON *json,
                                   sono_error *err)
{
    inclusion_keys k;
    double center_m[3];
    SONO_TRY(sono_options_parse(&k, inclusion_options, NULL, json, "", err));
    SONO_TRY(sono_json_numbers(center_m, 3, k.center_m, SONO_MAX_DISTANCE_M, "center_m", err));
    for (sono_scatterer *s = cloud; s < cloud + n; s++) {
        const sono_point at = sono_scatterer_at(s, 0);
        const double offset_m[3] = {at.x - center_m[0], at.y - center_m[1], at.z - center_m[2]};
        if (length_of(offset_m) < k.radius_m)
            s->amplitude = k.amplitude;
    }
    return SONO_OK;
}

static sono_status read_cloud(sono_scatterer **points, size_t *n_points, const cJSON *json,
                              size_t index, const sono_acquisition *a, sono_error *err)
{
    cloud_keys k;
    sono_scatterer model;
    SONO_TRY(sono_options_parse(&k, sono_cloud_options, NULL, json, "", err));
    SONO_TRY(read_model(&model, &k, a, err));
    if (*n_points + k.n_scatterers > MOST_SCATTERERS)
        return sono_refuse(err, "n_scatterers", "there can be %d in all", MOST_SCATTERERS);
    SONO_TRY(sono_host_check_free_bytes(k.n_scatterers, sizeof model, "n_scatterers", "scatterers",
                                        err));
    sono_scatterer *all = realloc(*points, (*n_points + k.n_scatterers + 1) * sizeof *all);
    if (!all)
        return sono_fail_memory(err);
    strew(all + *n_points, &model, &k, index);
    *points = all;
    size_t i = 0;
    for (const cJSON *ball = k.inclusions ? k.inclusions->child : NULL; ball;
         ball = ball->next, i++)
        if (apply_inclusion(all + *n_points, k.n_scatterers, ball, err) != SONO_OK) {
            sono_error_prefix(err, "inclusions[%zu]", i);
            return err->status;
        }
    *n_points += k.n_scatterers;
    return SONO_OK;
}

sono_status sono_clouds_read(sono_scatterer **points, size_t *n_points, const cJSON *clouds,
                             const sono_acquisition *a, sono_error *err)
{
    size_t index = 0;
    for (const cJSON *json = clouds ? clouds->child : NULL; json; json = json->next, index++)
        if (read_cloud(points, n_points, json, index, a, err) != SONO_OK) {
            sono_error_prefix(err, "clouds[%zu]", index);
            return err->status;
        }
    return SONO_OK;
}
