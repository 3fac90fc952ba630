#include "model/refraction/wedge.h"

#include "base/json_build.h"
#include "model/keys.h"

typedef struct {
    double sound_speed_m_per_s, angle_rad, height_m;
    const cJSON *bottom_m;
} keys;

const sono_option sono_wedge_options[] = {
    {SONO_OPTION(keys, sound_speed_m_per_s), .def = NAN, .min = 50, .max = 25000,
     .help = "the speed in the wedge or the water"},
    {SONO_OPTION(keys, bottom_m), .json_types = "number array string",
     .help = "the medium's surface: its depth, [x, z] points or \"auto\", as in beamform's layers"},
    {SONO_OPTION(keys, angle_rad), .def = NAN, .min = -1.4, .max = 1.4,
     .help = "instead of bottom_m: the probe's tilt, positive if it looks towards +x. Images are "
             "then in the part's coordinates, with its surface at z = 0\n"
             "With a positive angle, the first element is the lowest."},
    {SONO_OPTION(keys, height_m), .def = NAN, .min = 1e-6, .max = 2,
     .help = "with angle_rad: the height of the probe's middle above the part, at x = 0"},
    {0},
};

static const char prefix[] = "acquisition.wedge.";

static bool is_angled(const cJSON *wedge)
{
    return sono_json_get(wedge, "angle_rad") || sono_json_get(wedge, "height_m");
}

sono_status sono_wedge_check(const cJSON *wedge, sono_error *err)
{
    keys k;
    SONO_TRY(sono_options_parse(&k, sono_wedge_options, NULL, wedge, prefix, err));
    if (is_angled(wedge) && k.bottom_m)
        return sono_refuse(err, "acquisition.wedge", "give bottom_m, or angle_rad and height_m");
    if (isnan(k.angle_rad) != isnan(k.height_m))
        return sono_refuse(err, "acquisition.wedge",
                           "its %s is missing (a wedge needs both angle_rad and height_m)",
                           isnan(k.angle_rad) ? "angle_rad" : "height_m");
    return SONO_OK;
}

sono_point sono_tilt(sono_point p, double angle_rad)
{
    const double c = cos(angle_rad), s = sin(angle_rad);
    return (sono_point){c * p.x + s * p.z, p.y, c * p.z - s * p.x};
}

sono_status sono_wedge_place_probe(sono_acquisition *a, const cJSON *wedge, sono_error *err)
{
    keys k;
    if (!is_angled(wedge))
        return SONO_OK;
    SONO_TRY(sono_options_parse(&k, sono_wedge_options, NULL, wedge, prefix, err));
    const sono_point origin_m = {0, 0, -k.height_m};
    sono_probe *probe = &a->probe;
    probe->box = sono_box_empty();
    for (size_t e = 0; e < probe->n_elements; e++) {
        probe->positions_m[e] =
            sono_step(origin_m, 1, sono_tilt(probe->positions_m[e], k.angle_rad));
        probe->normals[e] = sono_tilt(probe->normals[e], k.angle_rad);
        probe->strips[e].along = sono_tilt(probe->strips[e].along, k.angle_rad);
        sono_box_add(&probe->box, probe->positions_m[e]);
    }
    if (probe->box.high_m.z >= 0)
        return sono_refuse(err, "acquisition.wedge.height_m",
                           "puts an element %.4g mm inside the part; it is the height of the "
                           "probe's middle, not of its first element",
                           1e3 * probe->box.high_m.z);
    for (sono_transmit *t = a->transmits; t < a->transmits + a->n_transmits; t++) {
        t->source_m = sono_step(origin_m, 1, sono_tilt(t->source_m, k.angle_rad));
        t->strip.along = sono_tilt(t->strip.along, k.angle_rad);
        if (t->front != SONO_LEG_PLANE)
            continue;
        t->steer_rad += k.angle_rad;
        t->passage_s -= sono_dot(sono_transmit_direction(t), origin_m) / sono_transmit_speed(t, a);
    }
    return SONO_OK;
}

const cJSON *sono_acquisition_wedge(const sono_acquisition *a)
{
    return sono_json_get(a->json, "wedge");
}

/* Whether a stage's layers describe the part alone, and leave the wedge to the acquisition. */
static bool lie_under_wedge(const cJSON *given, const cJSON *wedge)
{
    static const char speed[] = "sound_speed_m_per_s";
    const cJSON *first = given->child, *bottom = sono_json_get(first, "bottom_m");
    if (cJSON_GetNumberValue(sono_json_get(first, speed)) ==
        cJSON_GetNumberValue(sono_json_get(wedge, speed)))
        return false;
    if (is_angled(wedge))
        return cJSON_GetNumberValue(bottom) != 0;
    return !first->next && (bottom || sono_json_get(first, "thickness_m") ||
                            sono_json_get(first, "shear_speed_m_per_s"));
}

static sono_status check_stated(const cJSON *wedge, const char *key, sono_error *err)
{
    return sono_json_get(wedge, key)
               ? SONO_OK
               : sono_refuse(err, "acquisition.wedge",
                             "its %s is missing, and an image that ignored the refraction would "
                             "be in the wrong place; give acquisition.wedge.%s, or this stage's "
                             "layers",
                             key, key);
}

static sono_status choose(sono_layers *out, const cJSON *given, const sono_acquisition *a,
                          bool is_part, sono_error *err)
{
    const cJSON *wedge = sono_acquisition_wedge(a);
    const bool is_given = given && given->child;
    sono_layers_context context = {.is_part = is_part, .probe_z_m = a->probe.box.high_m.z};
    if (!wedge || (is_given && !lie_under_wedge(given, wedge)))
        return sono_layers_read(out, given, &context, err);
    *out = (sono_layers){0};
    SONO_TRY(check_stated(wedge, "sound_speed_m_per_s", err));
    if (!is_angled(wedge))
        SONO_TRY(check_stated(wedge, "bottom_m", err));
    cJSON *both = cJSON_CreateArray();
    cJSON *top = sono_json_add(both, NULL, cJSON_Duplicate(wedge, true));
    cJSON *medium = sono_json_add_list(both, NULL);
    sono_json_add_number(sono_json_add_object(medium, NULL), "sound_speed_m_per_s",
                         a->sound_speed_m_per_s);
    if (is_angled(wedge)) {
        cJSON_DeleteItemFromObjectCaseSensitive(top, "angle_rad");
        cJSON_DeleteItemFromObjectCaseSensitive(top, "height_m");
        sono_json_add_number(top, "bottom_m", 0);
    }
    context.wedge = top;
    sono_status status = sono_json_check_built(both, err);
    if (status == SONO_OK)
        status = sono_layers_read(out, is_given ? given : medium, &context, err);
    cJSON_Delete(both);
    return status;
}

sono_status sono_layers_choose(sono_layers *out, const cJSON *given, const sono_acquisition *a,
                               sono_error *err)
{
    return choose(out, given, a, false, err);
}

sono_status sono_layers_choose_part(sono_layers *out, const cJSON *given, const sono_acquisition *a,
                                    sono_error *err)
{
    return choose(out, given, a, true, err);
}

bool sono_layers_seek_surface(const cJSON *given, const sono_acquisition *a)
{
    const cJSON *wedge = sono_acquisition_wedge(a), *layer;
    cJSON_ArrayForEach(layer,
                       given) if (cJSON_IsString(sono_json_get(layer, "bottom_m"))) return true;
    return cJSON_IsString(sono_json_get(wedge, "bottom_m")) &&
           (!given || !given->child || lie_under_wedge(given, wedge));
}
