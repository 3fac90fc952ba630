/* A config's `grid`. */
#include "model/format.h"
#include "model/keys.h"

typedef struct {
    const cJSON *x_m, *y_m, *z_m;
} keys;

const sono_option sono_grid_options[] = {
    {SONO_OPTION(keys, x_m), .required = true, .json_types = "array",
     .help = "[first, last, count] along the array, both ends included"},
    {SONO_OPTION(keys, y_m), .json_types = "array",
     .help = "the same in elevation, for a volume; default the plane y = 0"},
    {SONO_OPTION(keys, z_m), .required = true, .json_types = "array",
     .help = "[first, last, count] in depth"},
    {0},
};

static sono_status read_axis(sono_axis *a, const cJSON *json, const char *key, sono_error *err)
{
    if (sono_json_length(json) != 3)
        return sono_json_mismatch(err, key, "[first, last, count]", json);
    const cJSON *first = json->child, *last = first->next, *count = last->next;
    const double limit_m = SONO_MAX_DISTANCE_M;
    SONO_TRY(sono_json_number(&a->first_m, first, -limit_m, limit_m, key, err));
    SONO_TRY(sono_json_number(&a->last_m, last, -limit_m, limit_m, key, err));
    if (sono_json_count(&a->count, count, 1, SONO_MAX_AXIS, NULL, err) != SONO_OK) {
        sono_error_prefix(err, "%s: the count in [first, last, count]", key);
        return SONO_ERR_INPUT;
    }
    if ((a->count == 1) != (a->first_m == a->last_m))
        return sono_refuse(err, key, "first and last must be equal if, and only if, count is 1");
    return SONO_OK;
}

sono_status sono_grid_parse(sono_grid *out, const cJSON *json, sono_error *err)
{
    keys k;
    SONO_TRY(sono_options_parse(&k, sono_grid_options, NULL, json, "grid.", err));
    out->y = (sono_axis){0, 0, 1};
    SONO_TRY(read_axis(&out->x, k.x_m, "grid.x_m", err));
    SONO_TRY(read_axis(&out->z, k.z_m, "grid.z_m", err));
    if (k.y_m)
        SONO_TRY(read_axis(&out->y, k.y_m, "grid.y_m", err));
    if (sono_grid_size(out) > SONO_MAX_PIXELS)
        return sono_refuse(
            err, "grid", "%zu pixels would take %.0f GB of memory an image; the limit is %d pixels",
            sono_grid_size(out), 8e-9 * (double)sono_grid_size(out), SONO_MAX_PIXELS);
    return SONO_OK;
}
