/* A MAT or HDF5 file of no known layout, for people: its arrays, and no frames. */
#include <stdlib.h>

#include "formats/input.h"

typedef struct {
    sono_input *input;
    bool lacks_memory;
} listing;

static void list_array(void *context, const char *name)
{
    listing *l = context;
    sono_lazy_array *array = NULL;
    sono_error err;
    double shape[SONO_LAZY_MAX_RANK];
    if (sono_store_open(&array, l->input->store, name, &err) != SONO_OK)
        return;
    for (size_t i = 0; i < array->rank; i++)
        shape[i] = (double)array->shape[i];
    cJSON *entry = cJSON_CreateObject();
    const char *dtype = sono_scalar_name(array->scalar, array->is_complex);
    l->lacks_memory |=
        !cJSON_AddItemToArray(l->input->contents.arrays, entry) ||
        !cJSON_AddStringToObject(entry, "name", name) ||
        !cJSON_AddStringToObject(entry, "dtype", dtype) ||
        sono_json_put(entry, "shape", cJSON_CreateDoubleArray(shape, (int)array->rank), &err);
    sono_numbers one = {0};
    if (sono_lazy_size(array, 0) == 1 && sono_numbers_read(&one, array, &err) == SONO_OK)
        l->lacks_memory |= !cJSON_AddNumberToObject(entry, "value", one.values[0]);
    free(one.values);
    sono_lazy_destroy(&array);
}

static sono_status open_unknown(sono_input *input, sono_error *err)
{
    listing *l = input->state;
    l->input = input;
    if (!(input->contents.arrays = cJSON_CreateArray()))
        return sono_fail_memory(err);
    input->store->class->visit(input->store, list_array, l);
    return l->lacks_memory ? sono_fail_memory(err) : SONO_OK;
}

static void release(sono_input *input) { cJSON_Delete(input->contents.arrays); }

const sono_file_format sono_file_unknown = {
    .state_bytes = sizeof(listing),
    .open = open_unknown,
    .release = release,
};
