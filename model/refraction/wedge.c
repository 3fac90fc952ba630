#include "model/refraction/wedge.h"

#include "base/json_build.h"
#include "model/keys.h"

typedef struct {
    double sound_speed_m_per_s;
    const cJSON *bottom_m;
} keys;

const sono_option sono_wedge_options[] = {
    {SONO_OPTION(keys, sound_speed_m_per_s), .def = NAN, .min = 50, .max = 25000,
     .help = "in the wedge or the water"},
    {SONO_OPTION(keys, bottom_m), .json_types = "number array",
     .help = "the medium's surface: its depth, or [x, z] points, as in beamform's layers"},
    {0},
};

sono_status sono_wedge_check(const cJSON *wedge, sono_error *err)
{
    keys k;
    return sono_options_parse(&k, sono_wedge_options, NULL, wedge, "acquisition.wedge.", err);
}

const cJSON *sono_acquisition_wedge(const sono_acquisition *a)
{
    return sono_json_get(a->json, "wedge");
}

sono_status sono_layers_choose(sono_layers *out, const cJSON *given, const sono_acquisition *a,
                               sono_error *err)
{
    const cJSON *wedge = sono_acquisition_wedge(a);
    if (!wedge || (given && given->child))
        return sono_layers_parse(out, given, err);
    *out = (sono_layers){0};
    for (const sono_option *o = sono_wedge_options; o->key; o++)
        if (!sono_json_get(wedge, o->key))
            return sono_refuse(err, "acquisition.wedge",
                               "its %s is missing, and an image that ignored the refraction would "
                               "be in the wrong place; give acquisition.wedge.%s, or this stage's "
                               "layers",
                               o->key, o->key);
    cJSON *list = cJSON_CreateArray();
    sono_json_add(list, NULL, cJSON_Duplicate(wedge, true));
    sono_json_add_number(sono_json_add_object(list, NULL), "sound_speed_m_per_s",
                         a->sound_speed_m_per_s);
    sono_status status = sono_json_check_built(list, err);
    if (status == SONO_OK)
        status = sono_layers_parse(out, list, err);
    cJSON_Delete(list);
    if (status != SONO_OK)
        sono_error_prefix(err, "acquisition.wedge");
    return status;
}
