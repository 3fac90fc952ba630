#include "stages/sources/fields.h"

static void *number_at(sono_stamp *stamp, const sono_field_spec *field, size_t i)
{
    return stamp->fields + field->offset + i * sono_number_bytes(field->type);
}

void sono_fields_clear(sono_stamp *stamp, const sono_format *format)
{
    for (const sono_field_spec *f = format->fields; f < format->fields + format->n_fields; f++)
        for (size_t i = 0; !f->is_with_data && i < sono_field_size(f); i++)
            sono_number_store(number_at(stamp, f, i), f->type, NAN);
}

static sono_status check_value(const sono_field_spec *field, double value, sono_error *err)
{
    uint64_t stored;
    if (field->type == SONO_NUMBER_F32 || field->type == SONO_NUMBER_F64)
        return SONO_OK;
    sono_number_store(&stored, field->type, value);
    /* A larger integer may have been rounded on its way here. */
    if (fabs(value) < 0x1p53 && sono_number_load(&stored, field->type) == value)
        return SONO_OK;
    return sono_refuse(err, field->name, "need whole numbers below 2^53 that fit %s, got %.17g",
                       sono_number_names[field->type], value);
}

static void store(sono_stamp *stamp, const sono_field_spec *field, const double *values)
{
    for (size_t i = 0; i < sono_field_size(field); i++)
        sono_number_store(number_at(stamp, field, i), field->type, values[i]);
}

/* Appends the numbers of a value. False if it holds anything else, or too many. */
static bool flatten(double *out, size_t *n, size_t most, const cJSON *json)
{
    if (!cJSON_IsArray(json)) {
        if (*n == most || !(cJSON_IsNumber(json) || cJSON_IsNull(json)))
            return false;
        out[(*n)++] = cJSON_GetNumberValue(json);
        return true;
    }
    for (const cJSON *item = json->child; item; item = item->next)
        if (!flatten(out, n, most, item))
            return false;
    return true;
}

static sono_status read_field(sono_stamp *stamp, unsigned *given, const sono_format *format,
                              const cJSON *value, sono_error *err)
{
    double numbers[SONO_STAMP_FIELD_BYTES];
    const sono_field_spec *field = sono_format_field(format, value->string);
    size_t n = 0;
    if (!field)
        return sono_refuse(
            err, NULL, "\"%.64s\" is left out, since the config's \"fields\" does not declare it",
            value->string);
    if (!flatten(numbers, &n, sono_field_size(field), value) || n < sono_field_size(field))
        return sono_refuse(err, field->name, "need %zu number%s", sono_field_size(field),
                           sono_field_size(field) == 1 ? "" : "s");
    for (size_t i = 0; i < n; i++)
        SONO_TRY(check_value(field, numbers[i], err));
    store(stamp, field, numbers);
    *given |= 1U << (field - format->fields);
    return SONO_OK;
}

sono_status sono_fields_read(sono_stamp *stamp, unsigned *given, const sono_format *format,
                             const cJSON *values, sono_error *err)
{
    sono_status status = SONO_OK;
    if (!cJSON_IsObject(values))
        return sono_json_mismatch(err, "field_values", "an object", values);
    for (const cJSON *value = values->child; value; value = value->next)
        if (read_field(stamp, given, format, value, err) != SONO_OK)
            status = err->status;
    return status;
}

/* NAN if the acquisition does not list one for each that the frames take in turn. */
static double find_wavelength_m(const sono_format *format, const sono_wavelength_order *order,
                                size_t position)
{
    const cJSON *list = format->acquisition
                            ? sono_json_get(format->acquisition->json, "optical_wavelengths_m")
                            : NULL;
    size_t n = cJSON_IsArray(list) ? sono_json_length(list) : 1, index = 0;
    if (n > 1 && order->chosen)
        index = order->chosen - 1;
    else if (n > 1 && n == format->n_wavelengths && order->n_in_a_row)
        index = position / order->n_in_a_row % n;
    else if (n > 1 || format->n_wavelengths > 1)
        return NAN;
    return cJSON_GetNumberValue(cJSON_IsArray(list) ? cJSON_GetArrayItem(list, (int)index) : list);
}

sono_status sono_wavelength_declare(sono_format *format, sono_wavelength_order *order,
                                    sono_error *err)
{
    order->is_derived = !sono_format_field(format, sono_field_wavelength.name) &&
                        !isnan(find_wavelength_m(format, order, 0));
    return order->is_derived ? sono_format_add_field(format, &sono_field_wavelength, err) : SONO_OK;
}

void sono_wavelength_fill(sono_stamp *stamp, const sono_format *format,
                          const sono_wavelength_order *order, size_t position)
{
    if (order->is_derived)
        store(stamp, sono_format_field(format, sono_field_wavelength.name),
              &(double){find_wavelength_m(format, order, position)});
}
