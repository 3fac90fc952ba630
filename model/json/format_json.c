/* A format as JSON, both ways. */
#include <stdio.h>

#include "base/json_build.h"
#include "model/keys.h"
#include "model/table.h"

static sono_status put_if(bool applies, cJSON *json, const char *key, double value, sono_error *err)
{
    return applies && value > 0 ? sono_json_put(json, key, cJSON_CreateNumber(value), err)
                                : SONO_OK;
}

/* Appends an object to the list under `key`, which is made if need be. */
static sono_status add_entry(cJSON **out, cJSON *json, const char *key, sono_error *err)
{
    if (!sono_json_get(json, key))
        SONO_TRY(sono_json_put(json, key, cJSON_CreateArray(), err));
    return cJSON_AddItemToArray(sono_json_get(json, key), *out = cJSON_CreateObject())
               ? SONO_OK
               : sono_fail_memory(err);
}

static sono_status put_text(cJSON *json, const char *key, const char *text, sono_error *err)
{
    return *text ? sono_json_put(json, key, cJSON_CreateString(text), err) : SONO_OK;
}

static sono_status describe_field(cJSON *json, const sono_field_spec *field, bool is_column,
                                  sono_error *err)
{
    cJSON *entry;
    const int shape[] = {field->shape[0], field->shape[1]};
    SONO_TRY(add_entry(&entry, json, is_column ? "columns" : "fields", err));
    SONO_TRY(put_text(entry, "name", field->name, err));
    SONO_TRY(put_text(entry, "dtype", sono_number_names[field->type], err));
    SONO_TRY(is_column ? sono_json_put(entry, "offset", cJSON_CreateNumber(field->offset), err)
                       : sono_json_put(entry, "shape",
                                       cJSON_CreateIntArray(shape, !!shape[0] + !!shape[1]), err));
    return put_text(entry, "unit", field->unit, err);
}

static sono_status describe_coordinates(cJSON *json, const sono_frame_axis *axis, sono_error *err)
{
    char path[sizeof "coordinates." + SONO_NAME_BYTES];
    if (!axis->is_even && !axis->values)
        return SONO_OK;
    cJSON *entry = cJSON_CreateObject();
    snprintf(path, sizeof path, "coordinates.%s", axis->name);
    SONO_TRY(sono_json_put_path(json, path, entry, err));
    if (axis->is_even) {
        SONO_TRY(sono_json_put(entry, "first", cJSON_CreateNumber(axis->first), err));
        SONO_TRY(sono_json_put(entry, "last", cJSON_CreateNumber(axis->last), err));
    } else {
        SONO_TRY(sono_json_put(entry, "values", cJSON_Duplicate(axis->values, true), err));
    }
    return put_text(entry, "unit", axis->unit, err);
}

static sono_status describe_frame(cJSON *json, const sono_format *f, sono_error *err)
{
    sono_layout layout = sono_format_layout(f);
    double shape[SONO_MAX_RANK];
    for (size_t i = 0; i < SONO_MAX_RANK; i++)
        shape[i] = (double)layout.shape[i];
    SONO_TRY(put_text(json, "dtype", f->n_columns ? "table" : sono_dtype_name(f->dtype), err));
    SONO_TRY(sono_json_put(json, "shape", cJSON_CreateDoubleArray(shape, (int)layout.rank), err));
    SONO_TRY(
        sono_json_put(json, "axes", cJSON_CreateStringArray(layout.axes, (int)layout.rank), err));
    SONO_TRY(put_text(json, "quantity", sono_format_quantity(f), err));
    SONO_TRY(put_text(json, "unit", f->unit, err));
    for (size_t i = 0; i < f->n_axes; i++)
        SONO_TRY(describe_coordinates(json, &f->axes[i], err));
    for (size_t i = 0; i < f->n_columns; i++)
        SONO_TRY(describe_field(json, &f->columns[i], true, err));
    SONO_TRY(put_if(f->n_columns, json, "row_bytes", (double)f->row_bytes, err));
    for (size_t i = 0; i < f->n_fields; i++)
        if (!sono_field_is_like(&f->fields[i], &sono_field_level))
            SONO_TRY(describe_field(json, &f->fields[i], false, err));
    return SONO_OK;
}

/* What a table keeps of the images in which its rows were found. */
static sono_status describe_searched(cJSON *json, const sono_format *f, sono_error *err)
{
    SONO_TRY(put_if(true, json, "n_source_frames", (double)f->n_source_frames, err));
    SONO_TRY(put_if(true, json, "sound_speed_m_per_s", f->sound_speed_m_per_s, err));
    SONO_TRY(put_if(true, json, "center_frequency_hz", f->center_frequency_hz, err));
    SONO_TRY(put_if(true, json, "frame_rate_hz", f->frame_rate_hz, err));
    cJSON *corners = sono_json_add_list(json, "region_m");
    sono_json_add(corners, NULL, sono_point_describe(f->region_m.low_m));
    sono_json_add(corners, NULL, sono_point_describe(f->region_m.high_m));
    return sono_json_check_built(json, err);
}

static sono_status describe(cJSON *json, const sono_format *f, bool lists_points, sono_error *err)
{
    SONO_TRY(describe_frame(json, f, err));
    bool is_decibels = sono_format_holds(f, SONO_DECIBELS), is_complex = f->dtype == SONO_C64;
    SONO_TRY(put_if(is_decibels || sono_format_is_overlay(f), json, "range_db", f->range_db, err));
    if (is_decibels && f->of_power)
        SONO_TRY(sono_json_put(json, "of_power", cJSON_CreateTrue(), err));
    SONO_TRY(put_if(sono_format_holds(f, SONO_POWER_OVERLAY), json, "flow_range_db",
                    f->flow_range_db, err));
    SONO_TRY(put_if(sono_format_has_velocity(f), json, "nyquist_m_per_s", f->nyquist_m_per_s, err));
    SONO_TRY(put_if(f->n_wavelengths, json, "n_wavelengths", (double)f->n_wavelengths, err));
    if (sono_format_is_channels(f) && f->acquisition)
        return sono_json_put(json, "acquisition", cJSON_Duplicate(f->acquisition->json, true), err);
    if (!sono_format_has_grid(f))
        return f->n_source_frames ? describe_searched(json, f, err) : SONO_OK;
    SONO_TRY(put_if(is_complex, json, "demodulation_frequency_hz", f->mixer_hz, err));
    SONO_TRY(put_if(is_complex, json, "sound_speed_m_per_s", f->sound_speed_m_per_s, err));
    const bool has_carrier = is_complex || (sono_format_holds(f, SONO_SIGNAL) && !f->one_way);
    SONO_TRY(put_if(has_carrier && f->center != SONO_CENTER_REMOVED, json, "center_frequency_hz",
                    f->center_frequency_hz, err));
    SONO_TRY(put_if(is_complex, json, "frame_rate_hz", f->frame_rate_hz, err));
    if (sono_format_holds(f, SONO_SIGNAL) && f->one_way)
        SONO_TRY(sono_json_put(json, "one_way", cJSON_CreateTrue(), err));
    if (f->is_fixed)
        SONO_TRY(sono_json_put(json, "grid_is_fixed", cJSON_CreateTrue(), err));
    if (f->outline)
        SONO_TRY(sono_json_put(json, "outline_m", cJSON_Duplicate(f->outline, true), err));
    if (f->grid.kind == SONO_GRID_POINTS && !lists_points)
        return sono_json_put(json, "n_points", cJSON_CreateNumber((double)f->grid.x.count), err);
    return sono_json_put(json, "grid", sono_grid_describe(&f->grid), err);
}

static cJSON *create_description(const sono_format *f, bool lists_points)
{
    sono_error err;
    cJSON *json = cJSON_CreateObject();
    if (json && describe(json, f, lists_points, &err) == SONO_OK)
        return json;
    cJSON_Delete(json);
    return NULL;
}

cJSON *sono_format_describe(const sono_format *f) { return create_description(f, true); }

cJSON *sono_format_describe_briefly(const sono_format *f) { return create_description(f, false); }

typedef struct {
    const char *dtype, *quantity, *unit;
    double range_db, demodulation_frequency_hz, sound_speed_m_per_s;
    double flow_range_db, nyquist_m_per_s, center_frequency_hz, frame_rate_hz;
    bool of_power, one_way, grid_is_fixed;
    size_t n_points, n_wavelengths, row_bytes, n_source_frames;
    const cJSON *region_m;
    const cJSON *shape, *axes, *coordinates, *columns, *fields, *grid, *acquisition, *outline_m;
} description_keys;

static const sono_option description_options[] = {
    {SONO_OPTION(description_keys, dtype), .required = true, .help = "NumPy's name"},
    {SONO_OPTION(description_keys, shape), .required = true, .json_types = "array",
     .help = "of a frame"},
    {SONO_OPTION(description_keys, axes), .required = true, .json_types = "array",
     .help = "their names"},
    {SONO_OPTION(description_keys, quantity)},
    {SONO_OPTION(description_keys, unit)},
    {SONO_OPTION(description_keys, coordinates), .json_types = "object"},
    {SONO_OPTION(description_keys, columns), .json_types = "array"},
    {SONO_OPTION(description_keys, row_bytes), .max = 1e6},
    {SONO_OPTION(description_keys, n_source_frames), .max = 65536},
    {SONO_OPTION(description_keys, region_m), .json_types = "array"},
    {SONO_OPTION(description_keys, fields), .json_types = "array"},
    {SONO_OPTION(description_keys, range_db), .max = 1000},
    {SONO_OPTION(description_keys, of_power)},
    {SONO_OPTION(description_keys, one_way)},
    {SONO_OPTION(description_keys, grid_is_fixed)},
    {SONO_OPTION(description_keys, flow_range_db), .max = 1000},
    {SONO_OPTION(description_keys, nyquist_m_per_s), .max = 1e15},
    {SONO_OPTION(description_keys, center_frequency_hz), .max = 1e11},
    {SONO_OPTION(description_keys, frame_rate_hz), .max = 1e9},
    {SONO_OPTION(description_keys, demodulation_frequency_hz), .max = 1e11},
    {SONO_OPTION(description_keys, sound_speed_m_per_s), .min = 50, .max = 25000},
    {SONO_OPTION(description_keys, n_points), .min = 1, .max = SONO_MAX_PIXELS},
    {SONO_OPTION(description_keys, n_wavelengths), .max = INT32_MAX},
    {SONO_OPTION(description_keys, grid), .json_types = "object"},
    {SONO_OPTION(description_keys, outline_m), .json_types = "array"},
    {SONO_OPTION(description_keys, acquisition), .json_types = "object"},
    {0},
};

typedef struct {
    const char *name, *unit;
    int dtype;
    const cJSON *shape, *offset;
} field_keys;

const sono_option sono_field_options[] = {
    {SONO_OPTION(field_keys, name), .required = true,
     .help = "pose, optical_wavelength_m, or one of your own"},
    {SONO_OPTION(field_keys, dtype), .choices = sono_number_names, .def = SONO_NUMBER_F64,
     .help = "the type of its numbers"},
    {SONO_OPTION(field_keys, shape), .json_types = "array",
     .help = "up to two lengths; default a scalar, or [4, 4] for pose"},
    {SONO_OPTION(field_keys, unit), .help = "the unit of its numbers"},
    {0},
};

static const sono_option column_options[] = {
    {SONO_OPTION(field_keys, name), .required = true},
    {SONO_OPTION(field_keys, dtype), .choices = sono_number_names, .required = true},
    {SONO_OPTION(field_keys, offset), .json_types = "number"},
    {SONO_OPTION(field_keys, unit)},
    {0},
};

static sono_status parse_field(sono_field_spec *out, const cJSON *json, const sono_option *options,
                               const char *key, sono_error *err)
{
    field_keys k = {0};
    SONO_TRY(sono_options_parse(&k, options, NULL, json, key, err));
    *out = (sono_field_spec){.type = (sono_number_type)k.dtype};
    SONO_TRY(sono_name_copy(out->name, k.name, key, err));
    SONO_TRY(sono_unit_copy(out->unit, k.unit, key, err));
    if (!k.shape && options == sono_field_options && strcmp(k.name, sono_field_pose.name) == 0)
        memcpy(out->shape, sono_field_pose.shape, sizeof out->shape);
    if (sono_json_length(k.shape) > SONO_COUNT(out->shape))
        return sono_refuse(err, key, "\"%s\" has over two axes", k.name);
    for (size_t i = 0, length; i < sono_json_length(k.shape); i++) {
        SONO_TRY(sono_json_count(&length, cJSON_GetArrayItem(k.shape, (int)i), 1,
                                 SONO_STAMP_FIELD_BYTES, "fields.shape", err));
        out->shape[i] = (uint16_t)length;
    }
    return SONO_OK;
}

sono_status sono_format_parse_fields(sono_format *f, const cJSON *fields, sono_error *err)
{
    const cJSON *json;
    if (fields && !cJSON_IsArray(fields))
        return sono_json_mismatch(err, "fields", "a list", fields);
    cJSON_ArrayForEach(json, fields)
    {
        sono_field_spec field;
        SONO_TRY(parse_field(&field, json, sono_field_options, "fields", err));
        SONO_TRY(sono_format_add_field(f, &field, err));
    }
    return SONO_OK;
}

static sono_status parse_searched(sono_format *out, const description_keys *k, sono_error *err)
{
    const double limit_m = 2 * SONO_MAX_DISTANCE_M;
    sono_point corners[2];
    if (sono_json_length(k->region_m) != 2)
        return sono_refuse(err, "region_m", "n_source_frames needs it, as two corners [x, y, z]");
    out->region_m = sono_box_empty();
    for (int i = 0; i < 2; i++) {
        SONO_TRY(sono_point_parse(&corners[i], cJSON_GetArrayItem(k->region_m, i), limit_m,
                                  "region_m", err));
        sono_box_add(&out->region_m, corners[i]);
    }
    out->n_source_frames = k->n_source_frames;
    out->sound_speed_m_per_s = k->sound_speed_m_per_s;
    out->center_frequency_hz = k->center_frequency_hz;
    out->frame_rate_hz = k->frame_rate_hz;
    return SONO_OK;
}

static sono_status parse_table(sono_format *out, const description_keys *k,
                               const sono_layout *stated, sono_error *err)
{
    sono_field_spec columns[SONO_MAX_COLUMNS];
    size_t n = sono_json_length(k->columns);
    if (stated->rank != 1)
        return sono_refuse(err, "shape", "a table's is [capacity]");
    for (size_t i = 0; i < SONO_MIN(n, SONO_COUNT(columns)); i++)
        SONO_TRY(parse_field(&columns[i], cJSON_GetArrayItem(k->columns, (int)i), column_options,
                             "columns", err));
    SONO_TRY(sono_format_set_table(out, columns, n, stated->shape[0], err));
    for (size_t i = 0; i < n; i++) {
        const cJSON *offset = sono_json_get(cJSON_GetArrayItem(k->columns, (int)i), "offset");
        if (offset && offset->valuedouble != out->columns[i].offset)
            return sono_refuse(err, "columns", "\"%s\" lies at offset %d, as in a C struct",
                               out->columns[i].name, out->columns[i].offset);
    }
    if (k->row_bytes && k->row_bytes != out->row_bytes)
        return sono_refuse(err, "row_bytes", "these columns take %zu, as in a C struct",
                           out->row_bytes);
    return k->n_source_frames ? parse_searched(out, k, err) : SONO_OK;
}

static sono_status add_axes(sono_format *out, const sono_layout *stated, size_t n, sono_error *err)
{
    for (size_t i = 0; i < n; i++) {
        sono_frame_axis axis = {.length = stated->shape[i]};
        SONO_TRY(sono_name_copy(axis.name, stated->axes[i], "axes", err));
        SONO_TRY(sono_format_add_axis(out, &axis, err));
    }
    return SONO_OK;
}

static bool is_named(const sono_layout *stated, size_t axis, const char *name)
{
    return axis < stated->rank && stated->axes[axis] && strcmp(stated->axes[axis], name) == 0;
}

static sono_status parse_outline(sono_format *out, const cJSON *lines, sono_error *err)
{
    static const char key[] = "outline_m";
    double point_m[2];
    for (const cJSON *line = lines->child; line; line = line->next) {
        if (!cJSON_IsArray(line))
            return sono_json_mismatch(err, key, "lines of points [x, z]", line);
        for (const cJSON *point = line->child; point; point = point->next)
            SONO_TRY(sono_json_numbers(point_m, 2, point, 4 * SONO_MAX_DISTANCE_M, key, err));
    }
    return (out->outline = cJSON_Duplicate(lines, true)) ? SONO_OK : sono_fail_memory(err);
}

static sono_status parse_images(sono_format *out, const description_keys *k,
                                const sono_layout *stated, sono_error *err)
{
    out->grid =
        (sono_grid){.kind = SONO_GRID_POINTS, .x.count = k->n_points, .y.count = 1, .z.count = 1};
    if (k->grid)
        SONO_TRY(sono_grid_parse(&out->grid, k->grid, err));
    if (out->dtype != SONO_F32 && out->dtype != SONO_C64)
        return sono_refuse(err, "dtype", "an image is float32 or complex64, not %s", k->dtype);
    if (k->outline_m)
        SONO_TRY(parse_outline(out, k->outline_m, err));
    out->mixer_hz = k->sound_speed_m_per_s > 0 ? k->demodulation_frequency_hz : 0;
    out->sound_speed_m_per_s = k->sound_speed_m_per_s;
    out->center_frequency_hz = k->center_frequency_hz;
    out->frame_rate_hz = k->frame_rate_hz;
    out->one_way = k->one_way;
    out->is_fixed = k->grid_is_fixed;
    size_t grid_rank = sono_format_layout(out).rank;
    size_t n_own = stated->rank - SONO_MIN(stated->rank, grid_rank);

    /* A plugin that adds an axis in front of an image need not name it. */
    if (n_own == 1 && sono_json_length(k->axes) != stated->rank) {
        sono_format_stack(out, is_named(stated, 0, SONO_ENSEMBLE) ? SONO_ENSEMBLE : SONO_TRANSMIT,
                          stated->shape[0]);
        return SONO_OK;
    }
    return add_axes(out, stated, n_own, err);
}

static sono_status parse_array(sono_format *out, const description_keys *k,
                               const sono_layout *stated, sono_error *err)
{
    const size_t *shape = stated->shape, rank = stated->rank;
    if (!sono_dtype_from_name(&out->dtype, k->dtype))
        return sono_refuse(err, "dtype", "\"%s\" is unknown", k->dtype);
    if (k->grid || k->n_points)
        return parse_images(out, k, stated, err);
    bool names_traces = is_named(stated, 0, SONO_TRANSMIT) && is_named(stated, 1, "channel") &&
                        is_named(stated, 2, "sample");
    if ((k->acquisition || names_traces) &&
        (rank == 3 || (rank == 4 && shape[3] == 2 && sono_dtype_is_integer(out->dtype))))
        return sono_format_of_channels(out, rank == 4 ? sono_dtype_complex(out->dtype) : out->dtype,
                                       shape[0], shape[1], shape[2], err);
    if (sono_json_length(k->axes) != rank)
        return sono_refuse(err, "axes", "need a name for each of the shape's %zu lengths", rank);
    bool has_iq = rank && is_named(stated, rank - 1, "iq") && shape[rank - 1] == 2 &&
                  sono_dtype_is_integer(out->dtype);
    out->dtype = has_iq ? sono_dtype_complex(out->dtype) : out->dtype;
    return add_axes(out, stated, rank - has_iq, err);
}

typedef struct {
    const char *unit;
    const cJSON *first, *last, *values;
} coordinate_keys;

static const sono_option coordinate_options[] = {
    {SONO_OPTION(coordinate_keys, first), .json_types = "number"},
    {SONO_OPTION(coordinate_keys, last), .json_types = "number"},
    {SONO_OPTION(coordinate_keys, values), .json_types = "array"},
    {SONO_OPTION(coordinate_keys, unit)},
    {0},
};

static bool is_uniform_list(const cJSON *values, size_t length)
{
    const cJSON *v;
    cJSON_ArrayForEach(v, values) if (cJSON_IsString(values->child)
                                          ? !cJSON_IsString(v)
                                          : !cJSON_IsNumber(v) ||
                                                !isfinite(v->valuedouble)) return false;
    return sono_json_length(values) == length;
}

static sono_status parse_coordinates(sono_format *out, const cJSON *json, sono_error *err)
{
    coordinate_keys k;
    sono_frame_axis *axis = out->axes;
    while (axis < out->axes + out->n_axes && strcmp(axis->name, json->string) != 0)
        axis++;
    if (axis == out->axes + out->n_axes)
        return sono_refuse(err, "coordinates",
                           "\"%.64s\" is no axis, or one that the grid or the acquisition places",
                           json->string);
    SONO_TRY(sono_options_parse(&k, coordinate_options, NULL, json, "coordinates", err));
    SONO_TRY(sono_unit_copy(axis->unit, k.unit, "coordinates", err));
    if (k.values ? k.first || k.last || !is_uniform_list(k.values, axis->length)
                 : !k.first || !k.last)
        return sono_refuse(err, "coordinates",
                           "\"%s\" needs first and last, or values: %zu numbers or as many texts",
                           axis->name, axis->length);
    if (k.values)
        return (axis->values = cJSON_Duplicate(k.values, true)) ? SONO_OK : sono_fail_memory(err);
    axis->is_even = true;
    SONO_TRY(sono_json_number(&axis->first, k.first, -1e300, 1e300, "coordinates.first", err));
    return sono_json_number(&axis->last, k.last, -1e300, 1e300, "coordinates.last", err);
}

sono_status sono_format_check_quantity(const sono_format *f, sono_error *err)
{
    const char *name = sono_format_quantity(f);
    bool is_overlay = sono_format_is_overlay(f);
    if (f->dtype != SONO_F32 &&
        (is_overlay || sono_format_has_velocity(f) || sono_format_holds(f, SONO_MAGNITUDE) ||
         sono_format_holds(f, SONO_DECIBELS) || sono_format_holds(f, SONO_POWER)))
        return sono_refuse(err, "quantity", "%s are float32", name);
    if (sono_format_is_stack(f, SONO_ENSEMBLE) && f->dtype != SONO_C64)
        return sono_refuse(err, "dtype", "an ensemble is complex64");
    if (is_overlay && (!sono_format_has_grid(f) || f->n_axes != 1 || f->n_transmits != 2))
        return sono_refuse(err, "shape", "an overlay is two planes of an image");
    if ((sono_format_holds(f, SONO_POWER) || sono_format_holds(f, SONO_VELOCITY)) &&
        sono_format_has_transmits(f))
        return sono_refuse(err, "shape", "a %s is one image", name);
    if (sono_format_has_velocity(f) && sono_format_has_grid(f) && !f->nyquist_m_per_s)
        return sono_refuse(err, "nyquist_m_per_s", "a velocity needs it");
    if (is_overlay && !f->range_db)
        return sono_refuse(err, "range_db", "an overlay needs it");
    if (sono_format_holds(f, SONO_POWER_OVERLAY) && !f->flow_range_db)
        return sono_refuse(err, "flow_range_db", "an overlay of power needs it");
    return SONO_OK;
}

static sono_status parse_quantity(sono_format *out, const description_keys *k, sono_error *err)
{
    char name[SONO_NAME_BYTES];
    SONO_TRY(sono_name_copy(name, k->quantity ? k->quantity : SONO_SIGNAL, "quantity", err));
    sono_format_set_quantity(out, name);
    out->range_db = k->range_db;
    out->of_power = k->of_power;
    out->flow_range_db = k->flow_range_db;
    out->nyquist_m_per_s = k->nyquist_m_per_s;
    SONO_TRY(sono_unit_copy(out->unit, k->unit, "unit", err));
    SONO_TRY(sono_format_check_quantity(out, err));
    if (sono_format_is_overlay(out))
        sono_format_stack(out, SONO_PLANE, 2);
    return SONO_OK;
}

sono_status sono_format_parse(sono_format *out, const cJSON *description, sono_error *err)
{
    description_keys k;
    const cJSON *json;
    *out = (sono_format){.n_transmits = 1};
    SONO_TRY(sono_options_parse(&k, description_options, NULL, description, "", err));
    sono_layout stated = {.rank = sono_json_length(k.shape)};
    if (stated.rank > SONO_MAX_RANK)
        return sono_refuse(err, "shape", "a frame has at most %d axes", SONO_MAX_RANK);
    for (size_t i = 0; i < stated.rank; i++) {
        stated.axes[i] = cJSON_GetStringValue(cJSON_GetArrayItem(k.axes, (int)i));
        SONO_TRY(sono_json_count(&stated.shape[i], cJSON_GetArrayItem(k.shape, (int)i), 1,
                                 SONO_MAX_PIXELS, "shape", err));
    }
    SONO_TRY(k.columns ? parse_table(out, &k, &stated, err) : parse_array(out, &k, &stated, err));
    out->n_wavelengths = k.n_wavelengths;
    SONO_TRY(sono_format_parse_fields(out, k.fields, err));
    if (k.columns)
        return SONO_OK;
    SONO_TRY(parse_quantity(out, &k, err));
    sono_layout layout = sono_format_layout(out);
    if (stated.rank != layout.rank || memcmp(stated.shape, layout.shape, sizeof layout.shape) != 0)
        return sono_refuse(err, "shape", "does not agree with the dtype and the grid");
    cJSON_ArrayForEach(json, k.coordinates) SONO_TRY(parse_coordinates(out, json, err));
    return SONO_OK;
}
