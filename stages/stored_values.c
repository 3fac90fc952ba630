#include "stages/stored_values.h"

#include <stdio.h>
#include <string.h>

#include "base/json_build.h"
#include "model/json/probe_names.h"
#include "model/keys.h"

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
static cJSON *transposed(cJSON *rows)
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
                values = transposed(values);
            SONO_TRY(sono_json_put(object, own_name, values, err));
        } else if (cJSON_IsObject(member)) {
            SONO_TRY(read_members(member, key, files, err));
        }
    }
    return SONO_OK;
}

/* 0 if the acquisition does not say. */
static size_t count_elements(const cJSON *acquisition)
{
    sono_error ignored;
    cJSON *own = cJSON_CreateObject();
    sono_json_add(own, "probe", cJSON_Duplicate(sono_json_get(acquisition, "probe"), true));
    const bool is_known = own && sono_probe_expand_name(own, &ignored) == SONO_OK;
    const cJSON *count = is_known ? sono_json_get_path(own, "probe.n_elements") : NULL;
    size_t n = sono_json_length(sono_json_get_path(acquisition, "probe.positions_m"));
    if (count && sono_json_count(&n, count, 1, SONO_MAX_ELEMENTS, NULL, &ignored) != SONO_OK)
        n = 0;
    cJSON_Delete(own);
    return n;
}

/* MATLAB's table with a row for each transmit lies in its file with a row for each element. */
static sono_status turn_firings(cJSON *read, const cJSON *given, const char *key, sono_error *err)
{
    cJSON *transmits = sono_json_get(read, "transmits"), *table = sono_json_get(transmits, key);
    if (!names_stored_values(sono_json_get(sono_json_get(given, "transmits"), key)) ||
        !cJSON_IsArray(table) || !cJSON_IsArray(table->child))
        return SONO_OK;
    const size_t n_elements = count_elements(read);
    if (sono_json_length(table) != n_elements || sono_json_length(table->child) == n_elements)
        return SONO_OK;
    return sono_json_put(transmits, key, transposed(cJSON_DetachItemViaPointer(transmits, table)),
                         err);
}

sono_status sono_read_stored_acquisition(cJSON **out, const sono_value_files *files,
                                         const cJSON *acquisition, sono_error *err)
{
    *out = cJSON_Duplicate(acquisition, true);
    if (!*out)
        return acquisition ? sono_fail_memory(err) : SONO_OK;
    SONO_TRY(read_members(*out, "acquisition", files, err));
    SONO_TRY(turn_firings(*out, acquisition, "delays_s", err));
    return turn_firings(*out, acquisition, "apodization", err);
}
