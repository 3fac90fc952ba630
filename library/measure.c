/* The public calls that measure an image. */
#include "library/measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/options.h"

typedef struct {
    size_t frame;
    double radius, drop, threshold;
    const cJSON *point, *region, *within;
    const char *view;
    bool indications;
} keys;

static const sono_option options[] = {
    {SONO_OPTION(keys, frame), .max = 1e15},
    {SONO_OPTION(keys, radius), .def = 1e-3, .min = 1e-12, .max = 1000},
    {SONO_OPTION(keys, point), .json_types = "array"},
    {SONO_OPTION(keys, region), .json_types = "object"},
    {SONO_OPTION(keys, view)},
    {SONO_OPTION(keys, indications)},
    {SONO_OPTION(keys, drop), .min = 1e-3, .max = 200},
    {SONO_OPTION(keys, threshold), .min = 1e-3, .max = 200},
    {SONO_OPTION(keys, within), .json_types = "array"},
    {0},
};

/* Anything but a short list of numbers gives none, which the measurement refuses. */
static void read_numbers(sono_measure_place *p, const cJSON *list)
{
    sono_error ignored;
    size_t n = sono_json_length(list);
    if (n <= SONO_COUNT(p->numbers) && !sono_json_numbers(p->numbers, n, list, 1e30, "", &ignored))
        p->n_numbers = n;
}

static void read_region(sono_measure_place *p, const cJSON *region)
{
    snprintf(p->label, sizeof p->label, "region \"%.200s\"", region->string);
    snprintf(p->name, sizeof p->name, "%.64s", region->string);
    if (!cJSON_IsObject(region) || sono_json_length(region) != 1)
        return;
    snprintf(p->shape, sizeof p->shape, "%.7s", region->child->string);
    read_numbers(p, region->child);
}

/* Sets *places to memory that the caller frees. A list of numbers is one point. */
static sono_status read_request(sono_measure_request *r, sono_measure_place **places,
                                const cJSON *json, sono_error *err)
{
    keys k;
    SONO_TRY(sono_options_parse(&k, options, NULL, json, "", err));
    bool is_one = k.point && k.point->child && !cJSON_IsArray(k.point->child);
    *r = (sono_measure_request){.frame = k.frame,
                                .radius_m = k.radius,
                                .view = k.view,
                                .indications = k.indications,
                                .drop_db = k.drop,
                                .threshold_db = k.threshold,
                                .n_points = is_one ? 1 : sono_json_length(k.point),
                                .n_regions = sono_json_length(k.region)};
    sono_measure_place *p = *places = calloc(r->n_points + r->n_regions + 1, sizeof *p);
    if (!p)
        return sono_fail_memory(err);
    r->points = p;
    const cJSON *point = is_one || !k.point ? k.point : k.point->child;
    for (size_t i = 0; point && i < r->n_points; i++, p++, point = point->next) {
        snprintf(p->label, sizeof p->label, is_one ? "point" : "point[%zu]", i);
        read_numbers(p, point);
    }
    r->regions = p;
    for (const cJSON *region = k.region ? k.region->child : NULL; region; region = region->next)
        read_region(p++, region);
    snprintf(p->label, sizeof p->label, "within");
    if (k.within)
        read_numbers(p, k.within);
    r->within = k.within ? p : NULL;
    return SONO_OK;
}

static sono_status parse_object(cJSON **out, const char *text, const char *key, sono_error *err)
{
    text = text ? text : "{}";
    if (sono_json_parse(out, text, strlen(text), err) != SONO_OK) {
        sono_error_prefix(err, "%s", key);
        return err->status;
    }
    return cJSON_IsObject(*out) ? SONO_OK : sono_json_mismatch(err, key, "an object", *out);
}

/* Measures the file if there is a path, and otherwise the array. */
static sono_status measure(char **json, const char *path, const sono_array *image,
                           const char *description_json, const char *options_json, sono_error *err)
{
    cJSON *description = NULL, *given = NULL, *result = NULL;
    sono_measure_place *places = NULL;
    sono_measure_request request;
    bool failed = parse_object(&description, description_json, "description", err) ||
                  parse_object(&given, options_json, "options", err) ||
                  read_request(&request, &places, given, err) ||
                  (path ? sono_builtin_measure_file(&result, path, &request, err)
                        : sono_measure_array(&result, image, description, &request, err));
    *json = failed ? NULL : cJSON_PrintUnformatted(result);
    free(places);
    cJSON_Delete(result);
    cJSON_Delete(given);
    cJSON_Delete(description);
    return failed ? err->status : *json ? SONO_OK : sono_fail_memory(err);
}

sono_status sono_measure(char **json, const sono_array *image, const char *description_json,
                         const char *options_json, sono_error *err)
{
    *json = NULL;
    return image ? measure(json, NULL, image, description_json, options_json, err)
                 : sono_refuse(err, "image", "need an array, got NULL");
}

sono_status sono_measure_file(char **json, const char *path, const char *options_json,
                              sono_error *err)
{
    *json = NULL;
    return path ? measure(json, path, NULL, NULL, options_json, err)
                : sono_refuse(err, "path", "need text, got NULL");
}

void sono_text_free(char *text) { cJSON_free(text); }
