#include "stages/stored_values.h"

#include <stdio.h>
#include <string.h>

#include "base/json_build.h"

typedef struct {
    const char *path, *variable;
} keys;

static const sono_option options[] = {
    {SONO_OPTION(keys, path), .help = "a MAT, HDF5 or NumPy file"},
    {SONO_OPTION(keys, variable), .help = "the array in a MAT or HDF5 file"},
    {0},
};

static bool names_stored_values(const cJSON *json)
{
    return cJSON_IsObject(json) && (sono_json_get(json, "path") || sono_json_get(json, "variable"));
}

static sono_status read_named(cJSON **out, const sono_value_files *files, const cJSON *json,
                              sono_error *err)
{
    keys k;
    char resolved[PATH_MAX];
    SONO_TRY(sono_options_parse(&k, options, NULL, json, "", err));
    const char *path = k.path ? k.path : files->own_path;
    if (!path)
        return sono_refuse(err, "path", "missing (the file that holds the array)");
    if (!files->stage)
        return files->read(out, path, k.variable, err);
    if (k.path) {
        SONO_TRY(sono_stage_resolve(files->stage, resolved, k.path, err));
        SONO_TRY(sono_stage_declare_file(files->stage, resolved, err));
    }
    return sono_stage_read_list(out, files->stage, k.path ? resolved : path, k.variable, err);
}

sono_status sono_read_stored_values(cJSON **out, const sono_value_files *files, const cJSON *json,
                                    const char *key, sono_error *err)
{
    *out = NULL;
    sono_status status = read_named(out, files, json, err);
    if (status != SONO_OK)
        sono_error_prefix(err, "%s", key);
    return status;
}

/* Points are often stored as three rows, which is also how MATLAB's n x 3 matrix lies in a file. */
static bool is_three_rows_of_points(const cJSON *list, const char *key)
{
    bool holds_points = strcmp(key, "positions_m") == 0 || strcmp(key, "normals") == 0 ||
                        strcmp(key, "source_m") == 0;
    return holds_points && sono_json_length(list) == 3 && cJSON_IsArray(list->child) &&
           sono_json_length(list->child) != 3;
}

/* Takes rows. NULL if memory ran out. */
static cJSON *points_of(cJSON *rows)
{
    cJSON *points = cJSON_CreateArray();
    while (points && rows->child->child) {
        cJSON *point = sono_json_add_list(points, NULL);
        for (cJSON *row = rows->child; row; row = row->next)
            sono_json_add(point, NULL, cJSON_DetachItemFromArray(row, 0));
    }
    cJSON_Delete(rows);
    return sono_json_if_built(points);
}

static sono_status read_members(cJSON *object, const char *name, const sono_value_files *files,
                                sono_error *err)
{
    for (cJSON *member = object->child, *next; member; member = next) {
        char key[160];
        next = member->next;
        snprintf(key, sizeof key, "%.100s.%.50s", name, member->string);
        if (names_stored_values(member)) {
            const char *own_name = key + SONO_MIN(strlen(name), 100) + 1;
            cJSON *values;
            SONO_TRY(sono_read_stored_values(&values, files, member, key, err));
            if (is_three_rows_of_points(values, own_name))
                values = points_of(values);
            SONO_TRY(sono_json_put(object, own_name, values, err));
        } else if (cJSON_IsObject(member)) {
            SONO_TRY(read_members(member, key, files, err));
        }
    }
    return SONO_OK;
}

sono_status sono_read_stored_acquisition(cJSON **out, const sono_value_files *files,
                                         const cJSON *acquisition, sono_error *err)
{
    *out = cJSON_Duplicate(acquisition, true);
    if (!*out)
        return acquisition ? sono_fail_memory(err) : SONO_OK;
    return read_members(*out, "acquisition", files, err);
}
