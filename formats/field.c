#include "formats/field.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/containers/hdf5_store.h"
#include "model/keys.h"

sono_field sono_field_at(sono_input *input, const char *path)
{
    return sono_field_in((sono_field){.input = input}, path);
}

sono_field sono_field_in(sono_field group, const char *name)
{
    size_t at = strlen(group.name);
    snprintf(group.name + at, sizeof group.name - at, "%s%s", at ? "/" : "", name);
    return group;
}

sono_field sono_field_attribute(sono_field object, const char *name)
{
    sono_field field = sono_field_in(object, name);
    field.is_attribute = !sono_field_exists(field);
    return field;
}

bool sono_field_exists(sono_field field) { return sono_store_has(field.input->store, field.name); }

bool sono_field_is_labelled(sono_field object, const char *attribute, const char *text)
{
    char *found = sono_store_attribute(object.input->store, object.name, attribute);
    bool matches = found && strcmp(found, text) == 0;
    free(found);
    return matches;
}

typedef struct {
    sono_field first;
    sono_field_test *test;
    size_t count;
} search;

static void try_object(void *context, const char *name)
{
    enum { LONGEST_MEMBER_NAME = 128 };
    search *s = context;
    /* Its members' names would be cut short, and might then name the object itself. */
    if (strlen(name) > sizeof s->first.name - LONGEST_MEMBER_NAME)
        return;
    sono_field object = sono_field_at(s->first.input, name);
    /* Behind an external link, which has no address, every name seems to exist. */
    if (s->test(object) && (!*name || sono_hdf5_address(object.input->store, name)) && !s->count++)
        s->first = object;
}

static search find(sono_input *input, sono_field_test *test)
{
    search s = {.first.input = input, .test = test};
    if (!input->store || strcmp(input->store->kind, "HDF5") != 0)
        return s;
    try_object(&s, input->request->variable ? input->request->variable : "");
    if (!input->request->variable)
        input->store->class->visit(input->store, try_object, &s);
    return s;
}

bool sono_field_is_found(sono_input *input, sono_field_test *test)
{
    return find(input, test).count;
}

sono_field sono_field_choose(sono_input *input, sono_field_test *test, const char *plural)
{
    search s = find(input, test);
    if (s.count > 1)
        sono_input_warn(input, "of the file's %zu %s, \"%s\" is read; variable can name another",
                        s.count, plural, s.first.name);
    return s.first;
}

/* Keeps the last n_axes axes that are longer than 1, and gives the length of the very last. */
static size_t narrow(sono_lazy_array *array, size_t n_axes)
{
    size_t row_length = 1, n_kept = 0;
    for (size_t i = array->rank; i--;) {
        if (array->shape[i] > 1 && !n_kept++)
            row_length = array->shape[i];
        if (n_kept > n_axes)
            array->shape[i] = SONO_MIN(array->shape[i], 1);
    }
    return row_length;
}

static sono_status read_rows(sono_numbers *out, size_t *row_length, sono_field field, size_t n_axes,
                             sono_error *err)
{
    sono_store *store = field.input->store;
    sono_lazy_array *array = NULL;
    sono_status status = SONO_OK;
    *out = (sono_numbers){0};
    if (field.is_attribute) {
        status = sono_hdf5_attribute_numbers(out, store, field.name, err);
        *row_length = out->count;
    } else if (sono_field_exists(field)) {
        SONO_TRY(sono_store_open(&array, store, field.name, err));
        *row_length = narrow(array, n_axes);
        status = sono_numbers_read(out, array, err);
        sono_lazy_destroy(&array);
    }
    if (status != SONO_OK)
        sono_error_prefix(err, "%s", field.name);
    return out->values ? sono_input_adopt(field.input, out->values, err) : status;
}

sono_status sono_field_first_values(sono_numbers *out, sono_field field, size_t n_axes,
                                    sono_error *err)
{
    size_t row_length;
    return read_rows(out, &row_length, field, n_axes, err);
}

sono_status sono_field_numbers(sono_numbers *out, sono_field field, sono_error *err)
{
    return sono_field_first_values(out, field, SONO_LAZY_MAX_RANK, err);
}

typedef struct {
    sono_lazy_array array, *whole;
    size_t row;
} row_view;

static sono_status read_row_view(sono_lazy_array *array, void *to, const sono_lazy_box *box,
                                 sono_threads *threads, sono_error *err)
{
    const row_view *view = (const row_view *)array;
    sono_lazy_box moved = *box;
    moved.first[0] = view->row;
    return sono_lazy_read_box(view->whole, to, &moved, threads, err);
}

sono_status sono_field_row(sono_numbers *out, sono_field field, size_t row, sono_error *err)
{
    sono_lazy_array *whole = NULL;
    *out = (sono_numbers){0};
    SONO_TRY(sono_store_open(&whole, field.input->store, field.name, err));
    row_view view = {{.scalar = whole->scalar,
                      .is_complex = whole->is_complex,
                      .rank = 2,
                      .shape = {1, whole->shape[1]},
                      .read_box = read_row_view},
                     whole,
                     row};
    sono_status status =
        whole->rank == 2 && row < whole->shape[0]
            ? sono_numbers_read(out, &view.array, err)
            : sono_refuse(err, NULL, "%s has no row %zu", sono_lazy_describe(whole).text, row);
    sono_lazy_destroy(&whole);
    if (status != SONO_OK)
        sono_error_prefix(err, "%s", field.name);
    return status;
}

sono_status sono_field_number(double *out, sono_field field, sono_error *err)
{
    sono_numbers numbers;
    SONO_TRY(sono_field_numbers(&numbers, field, err));
    *out = numbers.count ? numbers.values[0] : NAN;
    for (size_t i = 1; i < numbers.count; i++)
        if (numbers.values[i] != *out)
            return sono_refuse(err, field.name, "need one value, got both %g and %g", *out,
                               numbers.values[i]);
    return SONO_OK;
}

static sono_status transpose(double **table, sono_input *input, size_t n_rows, size_t n_columns,
                             sono_error *err)
{
    const double *stored = *table;
    SONO_TRY(SONO_INPUT_SCRATCH(table, input, n_rows * n_columns, err));
    for (size_t i = 0; i < n_rows * n_columns; i++)
        (*table)[i] = stored[i % n_columns * n_rows + i / n_columns];
    return SONO_OK;
}

sono_status sono_field_table(double **out, sono_field field, sono_table_shape shape,
                             sono_error *err)
{
    sono_numbers numbers;
    size_t row_length = 1;
    SONO_TRY(read_rows(&numbers, &row_length, field, SONO_LAZY_MAX_RANK, err));
    *out = numbers.values;
    if (!numbers.values)
        return shape.need == SONO_REQUIRED ? sono_refuse(err, field.name, "missing") : SONO_OK;
    if (numbers.count != shape.n_rows * shape.n_columns ||
        (row_length != shape.n_columns && row_length != shape.n_rows))
        return sono_refuse(err, field.name,
                           "need %zu x %zu values, to agree with the rest of the file; got %zu x "
                           "%zu",
                           shape.n_rows, shape.n_columns, numbers.count / row_length, row_length);
    for (size_t i = 0; i < numbers.count && !isinf(shape.limit); i++)
        if (!(fabs(numbers.values[i]) <= shape.limit))
            return sono_refuse(err, field.name, "need %s, at most %g in size, got %g", shape.unit,
                               shape.limit, numbers.values[i]);
    return row_length == shape.n_columns
               ? SONO_OK
               : transpose(out, field.input, shape.n_rows, shape.n_columns, err);
}

sono_status sono_field_scalar(double *out, sono_field field, double limit, const char *unit,
                              sono_need need, sono_error *err)
{
    double *value = NULL;
    SONO_TRY(sono_field_table(&value, field, (sono_table_shape){1, 1, limit, unit, need}, err));
    *out = value ? *value : 0;
    return SONO_OK;
}

sono_status sono_field_state(double *value, const char *key, sono_field field, sono_need need,
                             sono_error *err)
{
    const sono_option *option = sono_acquisition_options;
    while (strcmp(option->key, key) != 0)
        option++;
    if (*value >= option->min && *value <= option->max)
        return sono_input_put_number(field.input, key, *value, err);
    const cJSON *given = sono_json_get(field.input->request->acquisition, key);
    if (given || (need == SONO_OPTIONAL && (isnan(*value) || *value == 0))) {
        *value = cJSON_GetNumberValue(given);
        return SONO_OK;
    }
    if (isnan(*value))
        return sono_refuse(err, field.name, "missing; give acquisition.%s in its place", key);
    return sono_refuse(err, field.name,
                       "makes %s %g, which is not within %g to %g; give acquisition.%s in its "
                       "place",
                       key, *value, option->min, option->max, key);
}

sono_status sono_field_put(double *out, const char *key, sono_field field, sono_need need,
                           sono_error *err)
{
    SONO_TRY(sono_field_number(out, field, err));
    return sono_field_state(out, key, field, need, err);
}

sono_status sono_field_open_samples(sono_field field, sono_error *err)
{
    sono_input *s = field.input;
    if (!sono_field_exists(field))
        return sono_refuse(err, field.name, "missing");
    return sono_store_open(&s->array, s->store, field.name, err);
}

/* Judged by one transmit, so that opening a long recording does not read it all. */
static sono_status find_if_blank(bool *is_blank, sono_field field, sono_error *err)
{
    sono_numbers numbers;
    SONO_TRY(sono_field_first_values(&numbers, field, 2, err));
    *is_blank = true;
    for (size_t i = 0; i < numbers.count; i++)
        *is_blank &= numbers.values[i] == 0;
    return SONO_OK;
}

sono_status sono_field_open_signal(double *mixer_hz, sono_field samples, sono_field mixer,
                                   sono_error *err)
{
    sono_field imaginary = sono_field_in(samples, "imag");
    bool has_parts = sono_field_exists(imaginary), is_blank = false;
    SONO_TRY(sono_field_number(mixer_hz, mixer, err));
    if (has_parts && !(*mixer_hz > 0))
        SONO_TRY(find_if_blank(&is_blank, imaginary, err));
    SONO_TRY(sono_field_open_samples(is_blank ? sono_field_in(samples, "real") : samples, err));
    if ((has_parts && !is_blank) || samples.input->array->is_complex)
        return sono_field_state(mixer_hz, "demodulation_frequency_hz", mixer, SONO_REQUIRED, err);
    if (*mixer_hz > 0)
        return sono_refuse(err, mixer.name, "is %g Hz, which means IQ, but %s is real", *mixer_hz,
                           samples.name);
    *mixer_hz = 0;
    return SONO_OK;
}

sono_status sono_field_use_samples(sono_field field, sono_axis_order order, sono_error *err)
{
    const sono_lazy_array *array = field.input->array;
    size_t rank = array->rank - (array->first_axis ? 1 : 0);
    if (rank < order.count) {
        memmove(order.roles, order.roles + order.count - rank, rank * sizeof *order.roles);
        order.count = rank;
    }
    sono_status status = sono_lazy_size(array, 0) ? sono_input_use_array(field.input, order, err)
                                                  : sono_refuse(err, NULL, "is empty");
    if (status != SONO_OK)
        sono_error_prefix(err, "%s", field.name);
    return status;
}
