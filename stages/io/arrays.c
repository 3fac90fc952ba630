#include "stages/io/arrays.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/json_build.h"
#include "formats/containers/store.h"
#include "formats/reader.h"

/* Axes of one value are passed over, since MATLAB drops them. */
static bool has_shape(const sono_lazy_array *array, const sono_wanted_array *want, bool reversed)
{
    for (size_t i = 0, k = 0;; i++, k++) {
        while (i < array->rank && array->shape[reversed ? array->rank - 1 - i : i] == 1)
            i++;
        while (k < want->rank && want->shape[k] == 1)
            k++;
        if (i == array->rank || k == want->rank)
            return i == array->rank && k == want->rank;
        if (array->shape[reversed ? array->rank - 1 - i : i] != want->shape[k])
            return false;
    }
}

static sono_status check_shape(const sono_lazy_array *array, const sono_wanted_array *want,
                               sono_error *err)
{
    if (array->is_reversed)
        return sono_refuse(err, NULL, "is in Fortran order; save numpy.ascontiguousarray of it");
    if (has_shape(array, want, false) && !array->is_complex)
        return SONO_OK;
    char counts[128] = "", axes[128] = "";
    for (size_t i = 0, at = 0, axes_at = 0; i < want->rank; i++) {
        at += (size_t)snprintf(counts + at, sizeof counts - at, "%s%zu", i ? ", " : "",
                               want->shape[i]);
        axes_at += (size_t)snprintf(axes + axes_at, sizeof axes - axes_at, "[%s]", want->axes[i]);
    }
    return sono_refuse(err, NULL, "need real numbers of shape [%s], which is %s, got %s%s", counts,
                       axes, sono_lazy_describe(array).text,
                       !array->is_complex && has_shape(array, want, true)
                           ? "; reverse its axes, as MATLAB lists them fastest first"
                           : "");
}

static sono_status read_values(double **out, sono_lazy_array *array, const sono_wanted_array *want,
                               sono_error *err)
{
    SONO_TRY(check_shape(array, want, err));
    sono_numbers numbers;
    SONO_TRY(sono_numbers_read_up_to(&numbers, array, SIZE_MAX, err));
    *out = numbers.values;
    return SONO_OK;
}

static sono_status read_from(double **out, sono_store *store, const sono_wanted_array *want,
                             sono_error *err)
{
    const char *name = want->name + (*want->name == '/');
    char arrays[400], plural[128];
    if (!store)
        return sono_refuse(err, NULL, "is not an HDF5 or MAT file");
    snprintf(plural, sizeof plural, "%ss", name);
    if (!sono_store_has(store, name) && sono_store_has(store, plural))
        return sono_refuse(err, NULL, "has /%s, which would not be used; name it %s", plural,
                           want->name);
    if (!sono_store_has(store, name))
        return want->is_optional ? SONO_OK
                                 : sono_refuse(err, NULL, "has no %s; %s", want->name,
                                               sono_store_list(arrays, sizeof arrays, store));
    sono_lazy_array *array = NULL;
    SONO_TRY(sono_store_open(&array, store, name, err));
    sono_status status = read_values(out, array, want, err);
    if (status != SONO_OK)
        sono_error_prefix(err, "%s", want->name);
    sono_lazy_destroy(&array);
    return status;
}

sono_status sono_read_named_array(double **out, const char *path, const sono_wanted_array *want,
                                  sono_error *err)
{
    sono_store *store = NULL;
    sono_status status = sono_store_create(&store, path, err);
    if (status == SONO_OK)
        status = sono_store_check(store, read_from(out, store, want, err), err);
    sono_store_destroy(&store);
    return status;
}

/* The values from *next on, as lists within lists. Axes of one value are passed over. */
static cJSON *list_values(const void *data, sono_dtype dtype, size_t *next, const size_t *shape,
                          size_t rank)
{
    if (!rank)
        return cJSON_CreateNumber(sono_dtype_load(data, dtype, (*next)++));
    if (*shape == 1)
        return list_values(data, dtype, next, shape + 1, rank - 1);
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < *shape; i++)
        sono_json_add(list, NULL, list_values(data, dtype, next, shape + 1, rank - 1));
    return list;
}

static sono_status read_list(cJSON **out, sono_reader *reader, const char *path, sono_error *err)
{
    enum { MOST_VALUES = 1 << 20 };
    const sono_contents *contents = sono_reader_contents(reader);
    const sono_format *f = &contents->format;
    if (!sono_format_is_channels(f) || contents->n_frames != 1 || contents->acquisition->child)
        return sono_refuse(err, "path",
                           "\"%s\": need one plain array of up to 3 axes; give its "
                           "variable, if the file has several",
                           path);
    if (sono_format_size(f) > MOST_VALUES)
        return sono_refuse(err, "path", "\"%s\": need at most %d values, got %zu", path,
                           MOST_VALUES, sono_format_size(f));
    void *data = malloc(sono_format_bytes(f));
    if (!data)
        return sono_fail_memory(err);
    sono_status status = sono_reader_read(reader, data, NULL, NULL, 0, 1, NULL, err);
    const size_t shape[] = {f->n_transmits, f->n_channels, f->n_samples,
                            sono_dtype_is_complex(f->dtype) ? 2 : 1};
    if (status == SONO_OK)
        *out =
            sono_json_if_built(list_values(data, f->dtype, &(size_t){0}, shape, SONO_COUNT(shape)));
    free(data);
    return status == SONO_OK && !*out ? sono_fail_memory(err) : status;
}

sono_status sono_read_as_list(cJSON **out, const char *path, const char *variable, sono_error *err)
{
    sono_reader *reader = NULL;
    const sono_read_request request = {.path = path, .variable = variable, .keeps_layout = true};
    SONO_TRY(sono_reader_create(&reader, &request, err));
    sono_status status = read_list(out, reader, path, err);
    sono_reader_destroy(&reader);
    return status;
}
