/* A grid in a config's words, both ways. */
#include <stdlib.h>

#include "model/format.h"
#include "model/keys.h"

typedef struct {
    const cJSON *x_m, *y_m, *z_m, *r_m, *angle_rad, *apex_m, *points_m;
} keys;

const sono_option sono_grid_options[] = {
    {SONO_OPTION(keys, x_m), .live = true, .json_types = "array",
     .help = "[first, last, count] along the array, both ends included"},
    {SONO_OPTION(keys, y_m), .live = true, .json_types = "array",
     .help = "[first, last, count] in elevation, for a volume; with x_m and z_m, default the "
             "plane y = 0"},
    {SONO_OPTION(keys, z_m), .live = true, .json_types = "array",
     .help = "[first, last, count] in depth"},
    {SONO_OPTION(keys, r_m), .live = true, .json_types = "array",
     .help = "for a sector: [first, last, count] of the distance from its apex"},
    {SONO_OPTION(keys, angle_rad), .live = true, .json_types = "array",
     .help = "for a sector: [first, last, count] of the angle from straight down, positive "
             "towards +x"},
    {SONO_OPTION(keys, apex_m), .json_types = "array",
     .help = "the [x, y, z] of a sector's apex; default the origin"},
    {SONO_OPTION(keys, points_m), .json_types = "array",
     .help = "instead of axes: any list of points [x, y, z]"},
    {0},
};

static const char choices[] = "a grid is x_m and z_m, or r_m and angle_rad, or points_m";

sono_status sono_point_parse(sono_point *out, const cJSON *json, double limit_m, const char *key,
                             sono_error *err)
{
    double xyz[3];
    SONO_TRY(sono_json_numbers(xyz, 3, json, limit_m, key, err));
    *out = (sono_point){xyz[0], xyz[1], xyz[2]};
    return SONO_OK;
}

cJSON *sono_point_describe(sono_point p)
{
    return cJSON_CreateDoubleArray((double[]){p.x, p.y, p.z}, 3);
}

static sono_status read_axis(sono_axis *a, const cJSON *json, double least, double most,
                             const char *key, sono_error *err)
{
    if (!json)
        return sono_refuse(err, key, "missing (%s)", choices);
    if (sono_json_length(json) != 3)
        return sono_json_mismatch(err, key, "[first, last, count]", json);
    const cJSON *first = json->child, *last = first->next, *count = last->next;
    SONO_TRY(sono_json_number(&a->first, first, least, most, key, err));
    SONO_TRY(sono_json_number(&a->last, last, least, most, key, err));
    if (sono_json_count(&a->count, count, 1, SONO_MAX_AXIS, NULL, err) != SONO_OK) {
        sono_error_prefix(err, "%s: the count in [first, last, count]", key);
        return SONO_ERR_INPUT;
    }
    if ((a->count == 1) != (a->first == a->last))
        return sono_refuse(err, key, "first and last must be equal if, and only if, count is 1");
    return SONO_OK;
}

/* An axis that is left out keeps its value if `has_rest`; without that only y may be. */
static sono_status read_cartesian(sono_grid *g, const keys *k, bool has_rest, sono_error *err)
{
    const double limit_m = SONO_MAX_DISTANCE_M;
    if (k->x_m || !has_rest)
        SONO_TRY(read_axis(&g->x, k->x_m, -limit_m, limit_m, "grid.x_m", err));
    if (k->z_m || !has_rest)
        SONO_TRY(read_axis(&g->z, k->z_m, -limit_m, limit_m, "grid.z_m", err));
    return k->y_m ? read_axis(&g->y, k->y_m, -limit_m, limit_m, "grid.y_m", err) : SONO_OK;
}

static sono_status read_sector(sono_grid *g, const keys *k, sono_error *err)
{
    const double turn_rad = 6.2832;
    g->kind = SONO_GRID_SECTOR;
    SONO_TRY(read_axis(&g->x, k->angle_rad, -turn_rad, turn_rad, "grid.angle_rad", err));
    SONO_TRY(read_axis(&g->z, k->r_m, 0, SONO_MAX_DISTANCE_M, "grid.r_m", err));
    if (fabs(g->x.last - g->x.first) > turn_rad)
        return sono_refuse(err, "grid.angle_rad", "spans more than a turn; it is in radians");
    return k->apex_m
               ? sono_point_parse(&g->apex_m, k->apex_m, SONO_MAX_DISTANCE_M, "grid.apex_m", err)
               : SONO_OK;
}

static sono_status read_points(sono_grid *g, const cJSON *list, sono_error *err)
{
    g->kind = SONO_GRID_POINTS;
    g->x.count = sono_json_length(list);
    if (!g->x.count)
        return sono_refuse(err, "grid.points_m", "lists no point");
    sono_point *to = calloc(g->x.count, sizeof *to);
    g->points_m.host = to;
    if (!to)
        return sono_fail_memory(err);
    for (const cJSON *point = list->child; point; point = point->next)
        SONO_TRY(sono_point_parse(to++, point, SONO_MAX_DISTANCE_M, "grid.points_m", err));
    return SONO_OK;
}

bool sono_grid_is_partial(const cJSON *json)
{
    static const char *const other_kinds[] = {"r_m", "angle_rad", "apex_m", "points_m"};
    for (size_t i = 0; i < SONO_COUNT(other_kinds); i++)
        if (sono_json_get(json, other_kinds[i]))
            return false;
    return !sono_json_get(json, "x_m") || !sono_json_get(json, "z_m");
}

sono_status sono_grid_parse(sono_grid *out, const cJSON *json, sono_error *err)
{
    return sono_grid_parse_over(out, json, NULL, err);
}

sono_status sono_grid_parse_over(sono_grid *out, const cJSON *json, const sono_grid *rest,
                                 sono_error *err)
{
    keys k;
    *out = rest ? *rest : (sono_grid){.x.count = 1, .y.count = 1, .z.count = 1};
    SONO_TRY(sono_options_parse(&k, sono_grid_options, NULL, json, "grid.", err));
    bool cartesian = k.x_m || k.y_m || k.z_m, sector = k.r_m || k.angle_rad || k.apex_m;
    if (cartesian + sector + (k.points_m != NULL) > 1)
        return sono_refuse(err, "grid", "has keys of two kinds (%s)", choices);
    SONO_TRY(k.points_m ? read_points(out, k.points_m, err)
             : sector   ? read_sector(out, &k, err)
                        : read_cartesian(out, &k, rest, err));
    size_t n = sono_grid_size(out);
    if (n > SONO_MAX_PIXELS)
        return sono_refuse(
            err, "grid", "%zu pixels would take %.0f GB of memory an image; the limit is %d pixels",
            n, 8e-9 * (double)n, SONO_MAX_PIXELS);
    return SONO_OK;
}

void sono_grid_destroy(sono_grid *grid)
{
    free((void *)grid->points_m.host);
    grid->points_m.host = NULL;
}

static sono_status put_axis(cJSON *json, const char *key, const sono_axis *a, sono_error *err)
{
    return sono_json_put(
        json, key, cJSON_CreateDoubleArray((double[]){a->first, a->last, (double)a->count}, 3),
        err);
}

static sono_status describe(cJSON *json, const sono_grid *g, sono_error *err)
{
    if (g->kind == SONO_GRID_POINTS) {
        cJSON *list = cJSON_AddArrayToObject(json, "points_m");
        for (size_t i = 0; i < sono_grid_size(g); i++)
            if (!list || !cJSON_AddItemToArray(list, sono_point_describe(sono_grid_pixel(g, i))))
                return sono_fail_memory(err);
        return SONO_OK;
    }
    if (g->kind == SONO_GRID_SECTOR) {
        SONO_TRY(put_axis(json, "r_m", &g->z, err));
        SONO_TRY(put_axis(json, "angle_rad", &g->x, err));
        return sono_length(g->apex_m) > 0
                   ? sono_json_put(json, "apex_m", sono_point_describe(g->apex_m), err)
                   : SONO_OK;
    }
    SONO_TRY(put_axis(json, "x_m", &g->x, err));
    if (g->y.count > 1 || g->y.first != 0)
        SONO_TRY(put_axis(json, "y_m", &g->y, err));
    return put_axis(json, "z_m", &g->z, err);
}

cJSON *sono_grid_describe(const sono_grid *grid)
{
    sono_error err;
    cJSON *json = cJSON_CreateObject();
    if (json && describe(json, grid, &err) == SONO_OK)
        return json;
    cJSON_Delete(json);
    return NULL;
}
