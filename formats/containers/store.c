#include "formats/containers/store.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/free_bytes.h"
#include "base/os/disk.h"
#include "base/os/file.h"
#include "formats/containers/mat4_check.h"

sono_status sono_store_open_file(int *fd, size_t *file_bytes, const char *path, sono_error *err)
{
    sono_file_info info;
    int errnum = sono_file_open(fd, path, SONO_FILE_READ);
    if (errnum)
        return sono_disk_fail(err, errnum);
    if (sono_file_inspect(&info, *fd) || info.type != SONO_FILE_REGULAR) {
        sono_file_close(*fd);
        *fd = -1;
        return sono_refuse(err, NULL, "is not a regular file");
    }
    *file_bytes = info.bytes;
    return SONO_OK;
}

bool sono_store_holds_at(sono_store *file, size_t offset, const char *signature, size_t bytes)
{
    char found[16];
    int errnum = sono_disk_read(file->fd, found, bytes, offset, NULL);
    if (errnum && errnum != ENODATA)
        sono_disk_fail(&file->fault, errnum);
    return !errnum && memcmp(found, signature, bytes) == 0;
}

sono_status sono_store_check(const sono_store *store, sono_status status, sono_error *err)
{
    if (!store || store->fault.status == SONO_OK)
        return status;
    /* An error that has the fault in it may also say which part of a recording it is in. */
    if (status == SONO_OK || !strstr(err->message, store->fault.message))
        *err = store->fault;
    return err->status;
}

static const char kind_mat4[] = "MAT v4", kind_mat5[] = "MAT v5", kind_npz[] = "NumPy .npz";

static const char *find_kind(sono_store *file)
{
    if (sono_store_holds_at(file, 0, "MATLAB 7.3", 10))
        return "MAT v7.3";
    if (sono_store_holds_at(file, 0, "MATLAB 5.0", 10))
        return kind_mat5;
    /* HDF5 may follow a block of the user's, of 512 bytes or a higher power of two. */
    for (size_t at = 0; at < file->file_bytes; at = at ? 2 * at : 512)
        if (sono_store_holds_at(file, at, "\211HDF\r\n\032\n", 8))
            return "HDF5";
    if (sono_store_holds_at(file, 0, "PK\3\4", 4))
        return kind_npz;
    return sono_mat4_is_found(file) ? kind_mat4 : NULL;
}

sono_status sono_store_create(sono_store **out, const char *path, sono_error *err)
{
    sono_store file = {0};
    sono_status status = SONO_OK;
    *out = NULL;
    SONO_TRY(sono_store_open_file(&file.fd, &file.file_bytes, path, err));
    file.kind = find_kind(&file);
    if (file.fault.status != SONO_OK)
        status = sono_store_check(&file, status, err);
    else if (file.kind == kind_npz)
        status = sono_npz_store_create(out, &file, err);
    else if (file.kind == kind_mat4 || file.kind == kind_mat5)
        status = sono_mat5_store_create(out, &file, path, err);
    else if (file.kind)
        status = sono_hdf5_store_create(out, &file, err);
    if (!*out)
        sono_file_close(file.fd);
    if (status != SONO_OK)
        sono_store_destroy(out);
    return status;
}

void sono_store_destroy(sono_store **store)
{
    if (!*store)
        return;
    (*store)->class->release(*store);
    sono_file_close((*store)->fd);
    free(*store);
    *store = NULL;
}

bool sono_store_has(sono_store *store, const char *name) { return store->class->has(store, name); }

sono_status sono_store_open(sono_lazy_array **out, sono_store *store, const char *name,
                            sono_error *err)
{
    SONO_TRY(sono_store_check(store, SONO_OK, err));
    sono_status status = store->class->open(out, store, name, err);
    if (status != SONO_OK)
        sono_error_prefix(err, "%s", name);
    return status;
}

char *sono_store_attribute(sono_store *store, const char *object, const char *name)
{
    return store->class->attribute ? store->class->attribute(store, object, name) : NULL;
}

enum { MOST_LISTED = 12 };

typedef struct {
    sono_store *store;
    size_t n_found;
    struct {
        size_t size;
        char text[320];
    } largest[MOST_LISTED + 1];
} listing;

static void list_array(void *context, const char *name)
{
    listing *l = context;
    sono_lazy_array *array = NULL;
    sono_error ignored;
    if (l->store->class->open(&array, l->store, name, &ignored) != SONO_OK)
        return;
    size_t size = sono_lazy_size(array, 0), at = SONO_MIN(l->n_found, (size_t)MOST_LISTED);
    for (; at && l->largest[at - 1].size < size; at--)
        l->largest[at] = l->largest[at - 1];
    l->largest[at].size = size;
    snprintf(l->largest[at].text, sizeof l->largest[at].text, "\"%.100s\" %s", name,
             sono_lazy_describe(array).text);
    l->n_found++;
    sono_lazy_destroy(&array);
}

char *sono_store_list(char *text, size_t size, sono_store *store)
{
    enum { ENDING_BYTES = 40 };
    listing l = {.store = store};
    store->class->visit(store, list_array, &l);
    size_t at = (size_t)snprintf(text, size, "%s",
                                 l.n_found ? "its arrays, slowest axis first, are "
                                           : "it holds no array of numbers");
    size_t i = 0;
    for (; i < SONO_MIN(l.n_found, (size_t)MOST_LISTED) &&
           at + strlen(l.largest[i].text) + ENDING_BYTES < size;
         i++)
        at += (size_t)snprintf(text + at, size - at, "%s%s", i ? ", " : "", l.largest[i].text);
    if (i < l.n_found)
        snprintf(text + at, size - at, " and %zu smaller", l.n_found - i);
    return text;
}

sono_status sono_numbers_read(sono_numbers *out, sono_lazy_array *array, sono_error *err)
{
    /* Settings go on to be JSON, in which a number takes this much. */
    const size_t most = (size_t)1 << 26, n = sono_lazy_size(array, 0), node_bytes = 80;
    *out = (sono_numbers){0};
    if (n <= most)
        SONO_TRY(sono_host_check_free_bytes(n, node_bytes, NULL, "numbers", err));
    return sono_numbers_read_up_to(out, array, most, err);
}

sono_status sono_numbers_read_up_to(sono_numbers *out, sono_lazy_array *array, size_t most,
                                    sono_error *err)
{
    size_t n = sono_lazy_size(array, 0);
    *out = (sono_numbers){0};
    if (n == 0)
        return SONO_OK;
    if (array->is_complex || n > most)
        return sono_refuse(err, NULL, "need at most %zu real numbers, got %s", most,
                           sono_lazy_describe(array).text);
    SONO_TRY(
        sono_host_check_free_bytes(n, array->scalar->bytes + sizeof(double), NULL, "numbers", err));
    char *stored = malloc(n * array->scalar->bytes);
    double *values = malloc(n * sizeof *values);
    sono_status status =
        stored && values ? sono_lazy_read_all(array, stored, err) : sono_fail_memory(err);
    if (status == SONO_OK) {
        const sono_scalar *scalar = array->scalar;
        for (size_t i = 0; i < n; i++) {
            union {
                int16_t i16;
                int32_t i32;
                float f32;
                double f64;
            } widened = {.f64 = 0};
            scalar->gather(&widened, 1, stored + i * scalar->bytes, 1, 1);
            values[i] = sono_dtype_load(&widened, scalar->dtype, 0);
        }
        *out = (sono_numbers){values, n};
    } else {
        free(values);
    }
    free(stored);
    return status;
}

static sono_status read_numbers(sono_numbers *out, sono_lazy_array *array, sono_error *err)
{
    size_t n = sono_lazy_size(array, 0), longest = 0;
    for (size_t i = 0; i < array->rank; i++)
        longest = SONO_MAX(longest, array->shape[i]);
    if (n && (array->is_complex || longest != n))
        return sono_refuse(err, NULL, "need a row or column of real numbers, got %s",
                           sono_lazy_describe(array).text);
    return sono_numbers_read(out, array, err);
}

sono_status sono_store_numbers(sono_numbers *out, sono_store *store, const char *name,
                               sono_error *err)
{
    sono_lazy_array *array = NULL;
    *out = (sono_numbers){0};
    if (!sono_store_has(store, name))
        return sono_store_check(store, SONO_OK, err);
    SONO_TRY(sono_store_open(&array, store, name, err));
    sono_status status = read_numbers(out, array, err);
    if (status != SONO_OK)
        sono_error_prefix(err, "%s", name);
    sono_lazy_destroy(&array);
    return status;
}

sono_status sono_store_number(double *out, sono_store *store, const char *name, sono_error *err)
{
    sono_numbers numbers;
    SONO_TRY(sono_store_numbers(&numbers, store, name, err));
    *out = numbers.count ? numbers.values[0] : NAN;
    free(numbers.values);
    if (numbers.count > 1)
        return sono_refuse(err, name, "need one number, got %zu", numbers.count);
    if (numbers.count && !isfinite(*out))
        return sono_refuse(err, name, "need a finite number, got %g", *out);
    return SONO_OK;
}
