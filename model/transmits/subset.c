#include "model/transmits/subset.h"

#include <stdlib.h>

#include "base/json_build.h"

static const struct {
    const char *key;
    bool has_rows; /* a flat list is then one row for all */
} lists[] = {
    {"t0_s", false},
    {"channel_elements", true},
    {"transmits.steer_rad", false},
    {"transmits.elevation_rad", false},
    {"transmits.sound_speed_m_per_s", false},
    {"transmits.source_m", true},
    {"transmits.delays_s", true},
    {"transmits.apodization", true},
};

/* `items` has an entry for every transmit. */
static sono_status keep_items(cJSON *json, const char *key, const cJSON **items, const size_t *kept,
                              size_t n_kept, sono_error *err)
{
    size_t n = 0;
    for (const cJSON *item = sono_json_get_path(json, key)->child; item; item = item->next)
        items[n++] = item;
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < n_kept; i++)
        sono_json_add(list, NULL, cJSON_Duplicate(items[kept[i]], true));
    return sono_json_put_path(json, key, sono_json_if_built(list), err);
}

/* The elements are listed even if the original did not list them, since the default would be all of
 * them. */
static sono_status list_elements(cJSON *json, const sono_acquisition *a, const size_t *kept,
                                 size_t n_kept, sono_error *err)
{
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < n_kept; i++)
        sono_json_add_number(list, NULL, (double)a->transmits[kept[i]].element);
    return sono_json_put_path(json, "transmits.elements", sono_json_if_built(list), err);
}

sono_status sono_acquisition_subset(cJSON **out, const sono_acquisition *a, const size_t *kept,
                                    size_t n_kept, sono_error *err)
{
    cJSON *json = *out = cJSON_Duplicate(a->json, true);
    const cJSON **items = json ? calloc(a->n_transmits, sizeof(cJSON *)) : NULL;
    sono_status status = items ? SONO_OK : sono_fail_memory(err);
    for (size_t i = 0; i < SONO_COUNT(lists) && status == SONO_OK; i++) {
        const cJSON *list = sono_json_get_path(json, lists[i].key);
        if (cJSON_IsArray(list) && (!lists[i].has_rows || cJSON_IsArray(list->child)))
            status = keep_items(json, lists[i].key, items, kept, n_kept, err);
    }
    free((void *)items);
    if (status == SONO_OK && a->wave == SONO_WAVE_SINGLE_ELEMENT)
        status = list_elements(json, a, kept, n_kept, err);
    return status;
}
