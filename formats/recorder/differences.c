#include "formats/recorder/differences.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char prefix[] = "acquisition.";

static bool is_of_acquisition(const cJSON *member)
{
    return strncmp(member->string, prefix, strlen(prefix)) == 0;
}

/* Each of these three passes on the object, or deletes it and gives NULL. */
static cJSON *kept_if(bool ok, cJSON *object)
{
    if (ok)
        return object;
    cJSON_Delete(object);
    return NULL;
}

static cJSON *with(cJSON *object, const char *key, cJSON *value)
{
    return kept_if(kept_if(cJSON_AddItemToObject(object, key, value), value), object);
}

/* cJSON_AddItemReferenceToObject would leak the reference if it could not copy the name. */
static cJSON *with_borrowed(cJSON *object, cJSON *member)
{
    if (!kept_if(cJSON_AddItemReferenceToArray(object, member), object))
        return NULL;
    cJSON *reference = cJSON_DetachItemViaPointer(object, object->child->prev);
    return with(object, member->string, reference);
}

cJSON *sono_description_flatten(cJSON *description)
{
    cJSON *acquisition = cJSON_DetachItemFromObjectCaseSensitive(description, "acquisition");
    while (description && cJSON_IsObject(acquisition) && acquisition->child) {
        char *key = NULL;
        cJSON *member = cJSON_DetachItemViaPointer(acquisition, acquisition->child);
        if (asprintf(&key, "%s%s", prefix, member->string) < 0)
            key = NULL;
        description = with(description, key, member);
        free(key);
    }
    cJSON_Delete(acquisition);
    return description;
}

cJSON *sono_description_less_acquisition(const cJSON *flat)
{
    cJSON *rest = cJSON_CreateObject();
    for (cJSON *member = flat->child; member; member = member->next)
        if (!is_of_acquisition(member))
            rest = with_borrowed(rest, member);
    return rest;
}

cJSON *sono_description_acquisition(const cJSON *flat)
{
    cJSON *acquisition = cJSON_CreateObject();
    for (const cJSON *member = flat->child; member; member = member->next)
        if (is_of_acquisition(member))
            acquisition =
                with(acquisition, member->string + strlen(prefix), cJSON_Duplicate(member, true));
    return acquisition;
}

cJSON *sono_differences_find(const cJSON *from, const cJSON *to)
{
    cJSON *differences = cJSON_CreateObject();
    for (const cJSON *member = to->child; member; member = member->next)
        if (!sono_json_equal(member, sono_json_get(from, member->string)))
            differences = with(differences, member->string, cJSON_Duplicate(member, true));
    for (const cJSON *member = from->child; member; member = member->next)
        if (!sono_json_get(to, member->string))
            differences = with(differences, member->string, cJSON_CreateNull());
    return differences;
}

cJSON *sono_differences_apply(const cJSON *flat, const cJSON *differences)
{
    cJSON *changed = cJSON_CreateObject();
    for (cJSON *member = flat->child; member; member = member->next)
        if (!sono_json_get(differences, member->string))
            changed = with_borrowed(changed, member);
    for (cJSON *member = differences ? differences->child : NULL; member; member = member->next)
        if (!cJSON_IsNull(member))
            changed = with_borrowed(changed, member);
    return changed;
}

sono_status sono_differences_check(const sono_format *first, const sono_format *next,
                                   sono_error *err)
{
    char texts[2][SONO_FORMAT_TEXT];
    if (!sono_format_is_like(texts, first, next))
        return sono_refuse(err, NULL, "frames of %s cannot follow those of %s", texts[1], texts[0]);
    if (!sono_format_holds(first, sono_format_quantity(next)))
        return sono_refuse(err, "quantity", "cannot change within a file");
    for (size_t i = 0; i < first->n_axes; i++) {
        const cJSON *a = first->axes[i].values, *b = next->axes[i].values;
        if ((a || b) && !(a && b && sono_json_equal(a, b)))
            return sono_refuse(err, "coordinates", "a list of them cannot change within a file");
    }
    const void *points[] = {first->grid.points_m.host, next->grid.points_m.host};
    if (first->grid.kind == SONO_GRID_POINTS && points[1] &&
        memcmp(points[0], points[1], sono_grid_size(&first->grid) * sizeof(sono_point)) != 0)
        return sono_refuse(err, "grid.points_m", "cannot change within a file");
    return SONO_OK;
}
