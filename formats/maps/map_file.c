#include "formats/maps/map_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/free_bytes.h"
#include "base/os/file.h"
#include "formats/containers/store.h"
#include "formats/readers/npy.h"

sono_status sono_map_file_allocate(sono_stored_map *out, const size_t *shape, size_t rank,
                                   sono_error *err)
{
    double n = 1;
    size_t kept = 0;
    for (size_t i = 0; i < rank; i++) {
        if (shape[i] == 1)
            continue;
        if (kept == 3)
            return sono_refuse(err, NULL, "has more than 3 axes; need [z][x] or [z][y][x]");
        n *= (double)(out->shape[kept++] = shape[i]);
    }
    if (n < 1 || n > (double)SONO_MOST_MAP_VALUES)
        return sono_refuse(err, NULL, "need 1 to %zu speeds, got %.0f", SONO_MOST_MAP_VALUES, n);
    SONO_TRY(sono_host_check_free_bytes((size_t)n, 5 * sizeof(float), NULL, "speeds", err));
    out->speeds_m_per_s = calloc((size_t)n, sizeof(float));
    return out->speeds_m_per_s ? SONO_OK : sono_fail_memory(err);
}

static sono_status read_speeds(sono_stored_map *out, sono_lazy_array *array, sono_error *err)
{
    if (array->is_complex)
        return sono_refuse(err, NULL, "need real speeds, got %s", sono_lazy_describe(array).text);
    SONO_TRY(sono_map_file_allocate(out, array->shape, array->rank, err));
    sono_numbers numbers;
    SONO_TRY(sono_numbers_read_up_to(&numbers, array, SONO_MOST_MAP_VALUES, err));
    for (size_t i = 0; i < numbers.count; i++) {
        const double speed = numbers.values[i];
        out->speeds_m_per_s[i] = (float)(fabs(speed) > 1e30 ? speed * INFINITY : speed);
    }
    free(numbers.values);
    return array->is_reversed ? sono_stored_map_permute(out, (size_t[]){2, 1, 0}, err) : SONO_OK;
}

typedef struct {
    sono_store *store;
    char name[256];
    size_t n_found;
} search;

static void consider(void *context, const char *name)
{
    search *s = context;
    sono_lazy_array *array = NULL;
    sono_error ignored;
    size_t n_axes = 0;
    if (sono_store_open(&array, s->store, name, &ignored) == SONO_OK)
        for (size_t i = 0; i < array->rank; i++)
            n_axes += array->shape[i] > 1;
    sono_lazy_destroy(&array);
    if (n_axes > 1 && !s->n_found++)
        snprintf(s->name, sizeof s->name, "%s", name);
}

static sono_status read_axis(sono_axis *out, sono_store *store, const char *name, sono_error *err)
{
    sono_numbers numbers = {0};
    SONO_TRY(sono_store_numbers(&numbers, store, name, err));
    const sono_status status =
        numbers.count ? sono_map_axis_from(out, numbers.values, numbers.count, name, err) : SONO_OK;
    free(numbers.values);
    return status;
}

static sono_status read_store(sono_stored_map *out, sono_store *store, const char *variable,
                              sono_error *err)
{
    search found = {.store = store, .name = "data", .n_found = 1};
    char arrays[400];
    if (!variable && !sono_store_has(store, found.name)) {
        found.n_found = 0;
        store->class->visit(store, consider, &found);
    }
    if (variable ? !sono_store_has(store, variable) : found.n_found != 1)
        return sono_refuse(err, "variable", "%s; %s",
                           variable ? "the file has no such array"
                                    : "missing (which array holds the speeds)",
                           sono_store_list(arrays, sizeof arrays, store));
    sono_lazy_array *array = NULL;
    SONO_TRY(sono_store_open(&array, store, variable ? variable : found.name, err));
    const sono_status status = read_speeds(out, array, err);
    sono_lazy_destroy(&array);
    SONO_TRY(status);
    out->may_be_reversed = strncmp(store->kind, "MAT", 3) == 0;
    static const char *const names[] = {"x_m", "y_m", "z_m"};
    for (int i = 0; i < 3; i++)
        SONO_TRY(read_axis(&out->axes[i], store, names[i], err));
    return SONO_OK;
}

static sono_status read_single_array(sono_stored_map *out, const char *path, sono_error *err)
{
    sono_lazy_array *array = NULL;
    int fd;
    size_t file_bytes;
    SONO_TRY(sono_store_open_file(&fd, &file_bytes, path, err));
    const bool failed = sono_npy_open(&array, fd, file_bytes, err) ||
                        (array ? read_speeds(out, array, err)
                               : sono_map_file_read_nifti(out, path, file_bytes, err));
    sono_lazy_destroy(&array);
    sono_file_close(fd);
    if (failed)
        return err->status;
    return out->speeds_m_per_s
               ? SONO_OK
               : sono_refuse(err, NULL, "is not an HDF5, MAT, NumPy (.npy) or NIfTI file");
}

sono_status sono_map_file_read(sono_stored_map *out, const char *path, const char *variable,
                               sono_error *err)
{
    sono_store *store = NULL;
    *out = (sono_stored_map){.shape = {1, 1, 1}};
    sono_status status = sono_store_create(&store, path, err);
    if (status == SONO_OK && store)
        status = sono_store_check(store, read_store(out, store, variable, err), err);
    else if (status == SONO_OK)
        status = variable ? sono_refuse(err, "variable", "this key is for MAT and HDF5 files")
                          : read_single_array(out, path, err);
    sono_store_destroy(&store);
    return status;
}
