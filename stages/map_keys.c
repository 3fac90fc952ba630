#include "stages/map_keys.h"

#include <stdlib.h>
#include <string.h>

#include "base/free_bytes.h"

typedef struct {
    const char *path, *variable;
    const cJSON *values, *x_m, *y_m, *z_m;
} keys;

const sono_option sono_speed_map_options[] = {
    {SONO_OPTION(keys, path), .live = true,
     .help = "an HDF5, MAT, NumPy or NIfTI file of speeds in m/s, [z][x] or [z][y][x]\n"
             "Its axes are /x_m, /y_m and /z_m in HDF5 or MAT. In NIfTI they come from the sform "
             "or else the qform, in millimetres if it has no unit; resample an oblique volume "
             "first. A MAT array may be [x, z] or [z, x], and is [x, z] if the counts are equal."},
    {SONO_OPTION(keys, variable), .live = true,
     .help = "that file's array, in HDF5 or MAT; by default /data, or the only one that can be a "
             "map"},
    {SONO_OPTION(keys, values), .live = true, .json_types = "array object",
     .help = "instead of a file: the speeds themselves\n"
             "In MATLAB they have a row for each z."},
    {SONO_OPTION(keys, x_m), .live = true, .json_types = "array",
     .help = "[first, last, count] of its points; by default the file's\n"
             "Evenly spaced coordinates will also do. The medium is uniform along an axis that "
             "is left out, so a ring in the x-y plane takes [y][x]."},
    {SONO_OPTION(keys, y_m), .live = true, .json_types = "array",
     .help = "the same along y; without it the medium is the same at every y"},
    {SONO_OPTION(keys, z_m), .live = true, .json_types = "array", .help = "the same along z"},
    {0},
};

static sono_status allocate(sono_stored_map *s, sono_error *err)
{
    const double n = (double)s->shape[0] * (double)s->shape[1] * (double)s->shape[2];
    if (n < 1 || n > (double)SONO_MOST_MAP_VALUES)
        return sono_refuse(err, "values", "need 1 to %zu speeds, got %.0f", SONO_MOST_MAP_VALUES,
                           n);
    SONO_TRY(sono_host_check_free_bytes((size_t)n, sizeof(float), "values", "speeds", err));
    s->speeds_m_per_s = calloc((size_t)n, sizeof(float));
    return s->speeds_m_per_s ? SONO_OK : sono_fail_memory(err);
}

/* null is how NaN is written, and is refused later, with its place. */
static bool copy_list(float **to, const cJSON *json, const size_t *shape, size_t rank)
{
    if (!rank) {
        *(*to)++ = (float)fmax(fmin(json->valuedouble, 1e30), -1e30);
        (*to)[-1] = cJSON_IsNull(json) ? NAN : (*to)[-1];
        return cJSON_IsNumber(json) || cJSON_IsNull(json);
    }
    if (!cJSON_IsArray(json) || sono_json_length(json) != *shape)
        return false;
    for (const cJSON *item = json->child; item; item = item->next)
        if (!copy_list(to, item, shape + 1, rank - 1))
            return false;
    return true;
}

static sono_status read_lists(sono_stored_map *s, const cJSON *values, sono_error *err)
{
    size_t rank = 0;
    for (const cJSON *list = values; cJSON_IsArray(list) && rank < 3; list = list->child)
        s->shape[rank++] = sono_json_length(list);
    SONO_TRY(allocate(s, err));
    return copy_list(&(float *){s->speeds_m_per_s}, values, s->shape, rank)
               ? SONO_OK
               : sono_refuse(err, "values",
                             "need numbers as [z][x] or [z][y][x], in lists of equal length");
}

typedef struct {
    const cJSON *shape;
    const char *float32_base64;
} packed_keys;

static const sono_option packed_options[] = {
    {SONO_OPTION(packed_keys, shape), .required = true, .json_types = "array"},
    {SONO_OPTION(packed_keys, float32_base64), .required = true},
    {0},
};

static bool decode_base64(unsigned char *to, size_t n_bytes, const char *text)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    unsigned char values[UCHAR_MAX + 1] = {0};
    for (size_t i = 0; digits[i]; i++)
        values[(unsigned char)digits[i]] = (unsigned char)(i + 1);
    const unsigned char *at = (const unsigned char *)text, *end = to + n_bytes;
    for (unsigned bits = 0, n_bits = 0; to < end; at++) {
        if (!values[*at])
            return false;
        bits = (bits << 6 | (values[*at] - 1U)) & 0xffff;
        n_bits += 6;
        if (n_bits >= 8) {
            n_bits -= 8;
            *to++ = (unsigned char)(bits >> n_bits);
        }
    }
    return !at[strspn((const char *)at, "=")];
}

/* How Python passes an array: a list would take twenty times the memory, and as much longer. */
static sono_status read_packed(sono_stored_map *s, const cJSON *values, sono_error *err)
{
    packed_keys k;
    SONO_TRY(sono_options_parse(&k, packed_options, NULL, values, "values.", err));
    if (sono_json_length(k.shape) > 3)
        return sono_json_mismatch(err, "values.shape", "that of [z][x] or [z][y][x]", k.shape);
    size_t *length = s->shape;
    for (const cJSON *item = k.shape->child; item; item = item->next)
        SONO_TRY(sono_json_count(length++, item, 1, 1e9, "values.shape", err));
    SONO_TRY(allocate(s, err));
    return decode_base64((unsigned char *)s->speeds_m_per_s,
                         s->shape[0] * s->shape[1] * s->shape[2] * sizeof(float), k.float32_base64)
               ? SONO_OK
               : sono_refuse(err, "values.float32_base64", "does not hold an array of that shape");
}

static sono_status read_axis(sono_axis *out, const cJSON *json, const char *key, sono_error *err)
{
    const size_t n = sono_json_length(json);
    double *numbers = calloc(n + 1, sizeof *numbers);
    if (!numbers)
        return sono_fail_memory(err);
    const bool failed = sono_json_numbers(numbers, n, json, 1e9, key, err) ||
                        sono_map_axis_from(out, numbers, n, key, err);
    free(numbers);
    return failed ? err->status : SONO_OK;
}

/* A NIfTI file calls its second axis y, even if it is a plane of x and z. So the keys replace all
 * of the file's axes, if they describe the array by themselves. */
static sono_status override_axes(sono_stored_map *s, const keys *k, sono_error *err)
{
    static const char *const names[] = {"x_m", "y_m", "z_m"};
    const cJSON *given[] = {k->x_m, k->y_m, k->z_m};
    sono_stored_map alone = *s;
    for (int i = 0; i < 3; i++) {
        alone.axes[i] = (sono_axis){0};
        if (given[i])
            SONO_TRY(read_axis(&alone.axes[i], given[i], names[i], err));
        s->axes[i] = given[i] ? alone.axes[i] : s->axes[i];
    }
    if (sono_stored_map_fits(&alone, false) ||
        (s->may_be_reversed && sono_stored_map_fits(&alone, true)))
        *s = alone;
    return SONO_OK;
}

static bool is_ambiguous(const sono_stored_map *s)
{
    const int rank = (s->shape[0] > 1) + (s->shape[1] > 1) + (s->shape[2] > 1);
    return rank > 1 && s->may_be_reversed && sono_stored_map_fits(s, false) &&
           sono_stored_map_fits(s, true);
}

static sono_status read_stored(sono_stored_map *s, sono_stage *stage, const cJSON *json,
                               sono_error *err)
{
    keys k;
    char path[PATH_MAX];
    SONO_TRY(sono_options_parse(&k, sono_speed_map_options, NULL, json, "", err));
    if (!k.path == !k.values)
        return sono_refuse(err, NULL, "need path or values%s", k.path ? ", not both" : "");
    if (k.values && k.variable)
        return sono_refuse(err, "variable", "names an array in a file, and there is no path");
    if (k.values) {
        SONO_TRY(cJSON_IsArray(k.values) ? read_lists(s, k.values, err)
                                         : read_packed(s, k.values, err));
    } else {
        SONO_TRY(sono_stage_resolve(stage, path, k.path, err));
        SONO_TRY(sono_stage_declare_file(stage, path, err));
        SONO_TRY(sono_stage_read_map(s, stage, path, k.variable, err));
    }
    const bool has_affine = s->has_affine && !k.x_m && !k.y_m && !k.z_m;
    SONO_TRY(override_axes(s, &k, err));
    if (!has_affine && is_ambiguous(s))
        sono_stage_warn(stage,
                        "sound_speed_map: \"%s\" has as many points in x as in z; its first index, "
                        "as MATLAB and NIfTI count, is taken to be x",
                        k.path);
    return SONO_OK;
}

bool sono_speed_map_is_given(const cJSON *json)
{
    const cJSON *member = json ? json->child : NULL;
    while (member && cJSON_IsNull(member))
        member = member->next;
    return member;
}

sono_status sono_speed_map_blame(const cJSON *json, sono_error *err)
{
    const char *path = cJSON_GetStringValue(sono_json_get(json, "path"));
    if (path)
        sono_error_prefix(err, "\"%s\"", path);
    sono_error_prefix(err, "sound_speed_map");
    return err->status;
}

sono_status sono_speed_map_load(sono_speed_map *out, sono_stage *stage, const cJSON *json,
                                sono_error *err)
{
    sono_stored_map stored = {.shape = {1, 1, 1}};
    *out = (sono_speed_map){0};
    cJSON *given = cJSON_CreateObject();
    /* A reference is added as to an array, since cJSON leaks it if it cannot copy the key. */
    for (cJSON *member = json->child; member && given; member = member->next) {
        if (cJSON_IsNull(member))
            continue;
        if (cJSON_AddItemReferenceToArray(given, member)) {
            cJSON *added = given->child->prev;
            added->string = member->string;
            added->type |= cJSON_StringIsConst;
        } else {
            cJSON_Delete(given);
            given = NULL;
        }
    }
    if (!given)
        return sono_fail_memory(err);
    const bool failed =
        read_stored(&stored, stage, given, err) || sono_speed_map_create(out, &stored, err);
    cJSON_Delete(given);
    free(stored.speeds_m_per_s);
    return failed ? sono_speed_map_blame(json, err) : SONO_OK;
}
