#include "model/override.h"

#include <string.h>
#include <strings.h>

#include "base/json_build.h"

static void drop(cJSON *object, const char *key)
{
    cJSON_DeleteItemFromObjectCaseSensitive(object, key);
}

static bool states(const cJSON *object, const char *key)
{
    return sono_json_get(object, key) && !cJSON_IsNull(sono_json_get(object, key));
}

/* Where two different keys can describe the same thing, the user's key removes the file's. */
static void drop_overridden_probe(cJSON *probe, const cJSON *given)
{
    const cJSON *positions = sono_json_get(probe, "positions_m");
    if (states(given, "name"))
        drop(probe, "width_m");
    if (states(given, "positions_m") || states(given, "raster") || states(given, "name")) {
        drop(probe, "positions_m");
        drop(probe, "raster");
        drop(probe, "n_elements");
        drop(probe, "pitch_m");
        drop(probe, "radius_m");
        drop(probe, "normals");
    } else if (states(given, "pitch_m") || states(given, "radius_m")) {
        if (positions && !sono_json_get(probe, "n_elements"))
            sono_json_add_number(probe, "n_elements", (double)sono_json_length(positions));
        drop(probe, "raster");
        drop(probe, "positions_m");
        drop(probe, "normals");
    }
}

/* Delays have a time zero of their own, so the file's t0_s is dropped if only one of the two gives
 * `delays`. */
static void drop_overridden_transmits(cJSON *from_file, const cJSON *given)
{
    cJSON *transmits = sono_json_get(from_file, "transmits");
    const char *old = cJSON_GetStringValue(sono_json_get(transmits, "type"));
    const char *type = cJSON_GetStringValue(sono_json_get(given, "type"));
    if (!old || !type || strcasecmp(old, type) == 0)
        return;
    if ((strcmp(old, "delays") == 0 || strcasecmp(type, "delays") == 0) &&
        !states(given, "time_zero"))
        drop(from_file, "t0_s");
    for (cJSON *key = transmits->child, *next; key; key = next) {
        next = key->next;
        if (strcmp(key->string, "time_zero") != 0)
            cJSON_Delete(cJSON_DetachItemViaPointer(transmits, key));
    }
}

/* A null whose key the file lacks is kept, so that the parser refuses it by name. */
static void drop_nulled(cJSON *merged, const cJSON *from_file)
{
    for (const cJSON *old = from_file->child; old; old = old->next) {
        cJSON *now = sono_json_get(merged, old->string);
        if (cJSON_IsNull(now))
            drop(merged, old->string);
        else if (cJSON_IsObject(now) && cJSON_IsObject(old))
            drop_nulled(now, old);
    }
}

sono_status sono_acquisition_override(cJSON **out, const cJSON *from_file, const cJSON *given,
                                      sono_error *err)
{
    cJSON *json = *out = cJSON_Duplicate(from_file, true);
    if (!json)
        return sono_fail_memory(err);
    if (!given)
        return SONO_OK;
    drop_overridden_probe(sono_json_get(json, "probe"), sono_json_get(given, "probe"));
    drop_overridden_transmits(json, sono_json_get(given, "transmits"));
    if (states(given, "pairs"))
        drop(json, "channel_elements");
    if (states(given, "channel_elements"))
        drop(json, "pairs");
    SONO_TRY(sono_json_check_built(json, err));
    SONO_TRY(sono_json_merge(json, given, err));
    drop_nulled(json, from_file);
    return SONO_OK;
}
