/* An HDF5 dataset as an array. */
#include "formats/hdf5_array.h"

#include <stdlib.h>
#include <strings.h>

#include "base/room.h"
#include "formats/hdf5_chunks.h"
#include "formats/libraries.h"

typedef struct {
    sono_lazy_array array;
    hid_t dataset, memory_type;
} dataset_array;

/* What is asked of a dataset while it is examined. */
typedef struct {
    hid_t dataset, creation, space, type, memory_type;
    sono_lazy_array layout;
} examination;

sono_status sono_hdf5_check_local(hid_t dataset, sono_error *err)
{
    hid_t creation = H5Dget_create_plist(dataset);
    if (creation < 0)
        return sono_hdf5_fail(err, "is damaged");
    bool is_virtual = H5Pget_layout(creation) == H5D_VIRTUAL;
    bool is_external = H5Pget_external_count(creation) != 0;
    H5Pclose(creation);
    if (is_virtual || is_external)
        return sono_refuse(err, NULL, "%s, and sonopipe opens no file that another names",
                           is_virtual ? "is a virtual dataset" : "has external storage");
    return SONO_OK;
}

static const sono_scalar *find_scalar(hid_t type)
{
    size_t bytes = H5Tget_size(type);
    if (H5Tget_class(type) == H5T_FLOAT)
        return sono_scalar_find('f', bytes <= 4 ? 4 : 8);
    if (H5Tget_class(type) == H5T_INTEGER)
        return sono_scalar_find(H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i', bytes);
    return NULL;
}

static hid_t native_type(const sono_scalar *scalar)
{
    bool is_signed = scalar->kind == 'i';
    if (scalar->kind == 'f')
        return scalar->bytes == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
    switch (scalar->bytes) {
    case 1: return is_signed ? H5T_NATIVE_INT8 : H5T_NATIVE_UINT8;
    case 2: return is_signed ? H5T_NATIVE_INT16 : H5T_NATIVE_UINT16;
    case 4: return is_signed ? H5T_NATIVE_INT32 : H5T_NATIVE_UINT32;
    default: return is_signed ? H5T_NATIVE_INT64 : H5T_NATIVE_UINT64;
    }
}

/* Which of two members is the real part, or -1 if they are not the parts of a complex number. */
static int find_real_member(char *const names[2])
{
    static const char *const spellings[][2] = {
        {"r", "i"}, {"real", "imag"}, {"re", "im"}, {"i", "q"}};
    for (size_t i = 0; names[0] && names[1] && i < SONO_COUNT(spellings); i++)
        for (int real = 0; real < 2; real++)
            if (strcasecmp(names[real], spellings[i][0]) == 0 &&
                strcasecmp(names[1 - real], spellings[i][1]) == 0)
                return real;
    return -1;
}

static void examine_pair(examination *x)
{
    char *names[2];
    const sono_scalar *scalars[2];
    for (unsigned i = 0; i < 2; i++) {
        hid_t member = H5Tget_member_type(x->type, i);
        names[i] = H5Tget_member_name(x->type, i);
        scalars[i] = find_scalar(member);
        H5Tclose(member);
    }
    int real = find_real_member(names);
    if (real >= 0 && scalars[0] && scalars[0] == scalars[1]) {
        x->layout.scalar = scalars[0];
        x->layout.is_complex = true;
        x->memory_type = H5Tcreate(H5T_COMPOUND, 2 * scalars[0]->bytes);
        H5Tinsert(x->memory_type, names[real], 0, native_type(scalars[0]));
        H5Tinsert(x->memory_type, names[1 - real], scalars[0]->bytes, native_type(scalars[0]));
    }
    H5free_memory(names[0]);
    H5free_memory(names[1]);
}

/* As h5py stores NumPy's. */
static bool is_boolean(hid_t type)
{
    return H5Tget_class(type) == H5T_ENUM && H5Tget_size(type) == 1 && H5Tget_nmembers(type) == 2 &&
           H5Tget_member_index(type, "TRUE") >= 0;
}

static sono_status examine_type(examination *x, sono_error *err)
{
    if (H5Tget_class(x->type) == H5T_COMPOUND && H5Tget_nmembers(x->type) == 2)
        examine_pair(x);
    else if ((x->layout.scalar =
                  is_boolean(x->type) ? sono_scalar_find('u', 1) : find_scalar(x->type)))
        x->memory_type = H5Tcopy(native_type(x->layout.scalar));
    if (!x->layout.scalar)
        return sono_refuse(err, NULL, "does not hold real or complex numbers");
    if (H5Tget_size(x->type) > 32)
        return sono_refuse(err, NULL, "is damaged: a number takes %zu bytes", H5Tget_size(x->type));
    return SONO_OK;
}

static sono_status examine_shape(examination *x, sono_error *err)
{
    hsize_t shape[SONO_LAZY_MAX_RANK] = {H5Sget_simple_extent_type(x->space) == H5S_SCALAR};
    hsize_t chunk[SONO_LAZY_MAX_RANK] = {0};
    int rank = H5Sget_simple_extent_ndims(x->space);
    if (rank < 0 || rank > SONO_LAZY_MAX_RANK)
        return sono_refuse(err, NULL, "has more than %d axes", SONO_LAZY_MAX_RANK);
    H5Sget_simple_extent_dims(x->space, shape, NULL);
    if (H5Pget_layout(x->creation) == H5D_CHUNKED &&
        H5Pget_chunk(x->creation, SONO_LAZY_MAX_RANK, chunk) != rank)
        return sono_refuse(err, NULL, "is damaged: its chunks do not fit its shape");
    x->layout.rank = (size_t)SONO_MAX(rank, 1);
    for (size_t i = 0; i < x->layout.rank; i++) {
        x->layout.shape[i] = shape[i];
        x->layout.chunk[i] = chunk[i];
    }
    return SONO_OK;
}

static sono_status check_filters(const examination *x, sono_error *err)
{
    for (int i = 0; i < H5Pget_nfilters(x->creation); i++) {
        char name[40] = "";
        H5Z_filter_t filter =
            H5Pget_filter2(x->creation, (unsigned)i, NULL, NULL, NULL, sizeof name, name, NULL);
        if (H5Zfilter_avail(filter) <= 0)
            return sono_refuse(err, NULL,
                               "is compressed with filter %d (%.39s), which this HDF5 "
                               "library lacks",
                               filter, name);
    }
    return SONO_OK;
}

static sono_status check_chunks(const examination *x, sono_error *err)
{
    sono_lazy_array grid = x->layout, chunk = x->layout;
    for (size_t i = 0; i < grid.rank; i++) {
        chunk.shape[i] = SONO_MAX(chunk.chunk[i], 1);
        grid.shape[i] = (grid.shape[i] - 1) / chunk.shape[i] + 1;
    }
    /* HDF5 inflates a whole chunk to read any of it, and a chunk may be larger than its array. */
    if (H5Pget_nfilters(x->creation))
        SONO_TRY(sono_host_check_room(sono_lazy_size(&chunk, 0), H5Tget_size(x->type), NULL,
                                      "values in a chunk", err));
    size_t n_chunks = sono_lazy_size(&grid, 0);
    hsize_t n_stored = 0;
    /* While a file grows, its index runs past the end that we saw. If it is damaged instead, the
     * read of a chunk fails. */
    if (H5Dget_num_chunks(x->dataset, x->space, &n_stored) < 0)
        return SONO_OK;
    if (n_stored < n_chunks)
        return sono_refuse(err, NULL, "only %llu of its %zu chunks were ever written",
                           (unsigned long long)n_stored, n_chunks);
    /* HDF5 would read beyond a chunk that is shorter than its shape. */
    size_t bytes = H5Pget_nfilters(x->creation) ? 0 : H5Dget_storage_size(x->dataset);
    if (bytes && bytes / n_chunks < sono_lazy_size(&chunk, 0) * H5Tget_size(x->type))
        return sono_refuse(err, NULL, "is damaged: its chunks are too short");
    return SONO_OK;
}

/* HDF5 reads what was never written as zeros, which would pass for samples. */
static sono_status check_written(const examination *x, const sono_store *store, sono_error *err)
{
    size_t bytes = sono_lazy_size(&x->layout, 0) * H5Tget_size(x->type);
    if (bytes && x->layout.chunk[0])
        return check_chunks(x, err);
    if (H5Dget_storage_size(x->dataset) < bytes || bytes > store->file_bytes)
        return sono_refuse(err, NULL, "%s was never written, or is damaged",
                           sono_lazy_describe(&x->layout).text);
    return SONO_OK;
}

static sono_status read_dataset(sono_lazy_array *array, void *to, const sono_lazy_box *box,
                                sono_threads *threads, sono_error *err)
{
    const dataset_array *d = (const dataset_array *)array;
    hsize_t start[SONO_LAZY_MAX_RANK] = {0}, count[SONO_LAZY_MAX_RANK];
    (void)threads;
    for (size_t i = 0; i < array->rank; i++) {
        start[i] = box->first[i];
        count[i] = box->count[i];
    }

    sono_libraries_lock();
    hid_t stored = H5Dget_space(d->dataset);
    hid_t wanted = H5Screate_simple((int)array->rank, count, NULL);
    bool ok = (H5Sget_simple_extent_type(stored) == H5S_SCALAR ||
               H5Sselect_hyperslab(stored, H5S_SELECT_SET, start, NULL, count, NULL) >= 0) &&
              H5Dread(d->dataset, d->memory_type, wanted, stored, H5P_DEFAULT, to) >= 0;
    sono_status status = ok ? SONO_OK : sono_hdf5_fail(err, "the file is damaged");
    H5Sclose(wanted);
    H5Sclose(stored);
    sono_libraries_unlock();
    return status;
}

static void release_dataset(sono_lazy_array *array)
{
    const dataset_array *d = (const dataset_array *)array;
    sono_libraries_lock();
    H5Tclose(d->memory_type);
    H5Dclose(d->dataset);
    sono_libraries_unlock();
}

static sono_status create_array(sono_lazy_array **out, examination *x, const sono_store *store,
                                sono_error *err)
{
    SONO_TRY(examine_type(x, err));
    SONO_TRY(examine_shape(x, err));
    bool is_native = H5Tequal(x->type, x->memory_type) > 0;
    sono_chunk_codec codec =
        is_native ? sono_hdf5_find_codec(x->creation, H5Tget_size(x->type)) : SONO_CODEC_OTHER;
    if (codec == SONO_CODEC_OTHER)
        SONO_TRY(check_filters(x, err));
    SONO_TRY(check_written(x, store, err));
    if (codec != SONO_CODEC_OTHER)
        return sono_hdf5_chunks_create(out, &x->layout, x->dataset, codec, store, err);

    /* Values that lie end to end as we want them need neither the library nor its lock. */
    haddr_t offset = H5Dget_offset(x->dataset);
    if (offset != HADDR_UNDEF && is_native)
        return sono_lazy_create_flat(out, &x->layout, store->fd, offset,
                                     H5Tget_order(H5T_NATIVE_INT) == H5T_ORDER_BE, err);
    dataset_array *d = malloc(sizeof *d);
    if (!d)
        return sono_fail_memory(err);
    *d = (dataset_array){x->layout, x->dataset, x->memory_type};
    d->array.read_box = read_dataset;
    d->array.release = release_dataset;
    H5Iinc_ref(d->dataset);
    H5Iinc_ref(d->memory_type);
    *out = &d->array;
    return SONO_OK;
}

sono_status sono_hdf5_array_create(sono_lazy_array **out, const sono_store *store, hid_t dataset,
                                   sono_error *err)
{
    SONO_TRY(sono_hdf5_check_local(dataset, err));
    examination x = {.dataset = dataset,
                     .creation = H5Dget_create_plist(dataset),
                     .space = H5Dget_space(dataset),
                     .type = H5Dget_type(dataset),
                     .memory_type = H5I_INVALID_HID};
    sono_status status = create_array(out, &x, store, err);
    H5Tclose(x.memory_type);
    H5Tclose(x.type);
    H5Sclose(x.space);
    H5Pclose(x.creation);
    return status;
}
