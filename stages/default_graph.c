#include "stages/default_graph.h"

#include <string.h>

#include "base/json_build.h"
#include "stages/beamform/photoacoustic.h"

/* `keys` may be NULL. They cannot change the stage's name or type. */
static sono_status add_stage(cJSON *stages, const char *name, const char *type, const cJSON *keys,
                             sono_error *err)
{
    cJSON *stage = sono_json_add_object(stages, NULL);
    sono_json_add_text(stage, "name", name);
    sono_json_add_text(stage, "type", type);
    for (const cJSON *key = keys ? keys->child : NULL; key; key = key->next)
        if (!sono_json_get(stage, key->string))
            sono_json_add(stage, key->string, cJSON_Duplicate(key, true));
    return sono_json_check_built(stages, err);
}

/* Photoacoustic RF is beamformed as it is, unless it is band-pass sampled, or another method than
 * back-projection is asked for and there is a centre frequency to mix with. */
static bool demodulates(const sono_format *source, const cJSON *beamform_keys)
{
    const sono_acquisition *a = source->acquisition;
    const char *method = cJSON_GetStringValue(sono_json_get(beamform_keys, "method"));
    bool back_projects =
        !method || strcasecmp(method, "auto") == 0 || strcasecmp(method, "back_projection") == 0;
    return !sono_is_photoacoustic_rf(source) || 2 * a->center_frequency_hz >= a->sample_rate_hz ||
           (!back_projects && !isnan(a->center_frequency_hz));
}

sono_status sono_add_imaging_stages(cJSON *stages, const sono_format *source,
                                    const cJSON *beamform_keys, sono_error *err)
{
    if (sono_format_is_channels(source)) {
        const sono_acquisition *a = source->acquisition;
        /* It refuses a code that cannot be inverted, and names the cure. */
        if (sono_acquisition_find_mixed_signs(a) < a->n_transmits)
            SONO_TRY(add_stage(stages, "elements", "decode", NULL, err));
        if (demodulates(source, beamform_keys))
            SONO_TRY(add_stage(stages, "iq", "demodulate", NULL, err));
        SONO_TRY(add_stage(stages, "das", "beamform", beamform_keys, err));
    }
    const char *keep = cJSON_GetStringValue(sono_json_get(beamform_keys, "keep"));
    if (sono_format_is_channels(source) ? !keep || strcasecmp(keep, "none") == 0
                                        : sono_format_is_stack(source, SONO_TRANSMIT))
        SONO_TRY(add_stage(stages, "sum", "accumulate", NULL, err));
    return SONO_OK;
}
