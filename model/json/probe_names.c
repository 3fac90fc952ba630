#include "model/json/probe_names.h"

#include <stdio.h>
#include <strings.h>

#include "base/json_build.h"

/* Nominal values. 0 is unknown, or for a radius flat. */
static const struct {
    const char *name;
    double n_elements, pitch_m, width_m, radius_m, center_frequency_hz;
} probes[] = {
    /* From getparam in the MUST toolbox. */
    {"L11-5v", 128, 0.3e-3, 0.27e-3, 0, 7.6e6},
    {"L12-3v", 192, 0.2e-3, 0.17e-3, 0, 7.54e6},
    {"C5-2v", 128, 0.508e-3, 0.46e-3, 49.57e-3, 3.57e6},
    {"P4-2v", 64, 0.3e-3, 0.25e-3, 0, 2.72e6},
    {"PA4-2/20", 64, 0.3e-3, 0, 0, 2.5e6},
    {"L9-4/38", 128, 0.3048e-3, 0, 0, 5e6},
    {"L14-5/38", 128, 0.3048e-3, 0, 0, 7.2e6},
    {"L14-5W/60", 128, 0.472e-3, 0, 0, 7.5e6},
    {"P6-3", 64, 0.218e-3, 0, 0, 4.5e6},
    /* From Verasonics' computeTrans. */
    {"L7-4", 128, 0.298e-3, 0.25e-3, 0, 5.208e6},
    {"L11-4v", 128, 0.3e-3, 0.27e-3, 0, 7.24e6},
    /* From TransducerArray in QUPS. The L12-5 is also made 38 mm wide, with fewer elements. */
    {"L12-5 50mm", 256, 0.1953e-3, 0.1703e-3, 0, 7.5e6},
    /* From get_transducer_properties in PROTEUS. */
    {"L22-14v", 128, 0.1e-3, 0.08e-3, 0, 18e6},
    {"P4-1", 96, 0.295e-3, 0.245e-3, 0, 2.5e6},
    {"9L-D", 192, 0.23e-3, 0.21e-3, 0, 5.3e6},
    {"C1-6D", 192, 0.35e-3, 0.34e-3, 56.8e-3, 3.4e6},
    /* From the examples of us4us's ARRUS. */
    {"SL1543", 192, 0.245e-3, 0, 0, 8.3e6},
    {"AL2442", 192, 0.21e-3, 0, 0, 5.6e6},
    {"SP2430", 96, 0.22e-3, 0, 0, 2.45e6},
    {"AC2541", 192, 0.3e-3, 0, 50e-3, 3.3e6},
};

static sono_status find_probe(size_t *out, const char *name, sono_error *err)
{
    const char *names[SONO_COUNT(probes) + 1] = {0};
    for (*out = 0; *out < SONO_COUNT(probes); ++*out) {
        names[*out] = probes[*out].name;
        if (strcasecmp(name, probes[*out].name) == 0)
            return SONO_OK;
    }
    char cause[160];
    snprintf(cause, sizeof cause, "no probe is named \"%.64s\", so give its n_elements and pitch_m",
             name);
    /* With the name, the message would suggest a probe that is only spelt alike. */
    sono_set_unknown_name(err, "acquisition.probe", cause, "", names);
    return SONO_ERR_INPUT;
}

static void add_default(cJSON *object, const char *key, double value)
{
    if (value && !sono_json_get(object, key))
        sono_json_add_number(object, key, value);
}

sono_status sono_probe_expand_name(cJSON *acquisition, sono_error *err)
{
    cJSON *probe = sono_json_get(acquisition, "probe");
    const char *name =
        cJSON_GetStringValue(cJSON_IsObject(probe) ? sono_json_get(probe, "name") : probe);
    if (!name)
        return SONO_OK;
    size_t i;
    SONO_TRY(find_probe(&i, name, err));
    if (!cJSON_IsObject(probe))
        SONO_TRY(sono_json_put(acquisition, "probe", probe = cJSON_CreateObject(), err));
    cJSON_DeleteItemFromObjectCaseSensitive(probe, "name");
    add_default(probe, "n_elements", probes[i].n_elements);
    add_default(probe, "pitch_m", probes[i].pitch_m);
    add_default(probe, "width_m", probes[i].width_m);
    add_default(probe, "radius_m", probes[i].radius_m);
    add_default(acquisition, "center_frequency_hz", probes[i].center_frequency_hz);
    return sono_json_check_built(acquisition, err);
}
