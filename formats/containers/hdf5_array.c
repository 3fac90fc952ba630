#include "formats/containers/hdf5_array.h"

#include <stdlib.h>
#include <string.h>

#include "base/free_bytes.h"
#include "formats/containers/hdf5_chunks.h"

enum { MOST_VALUE_BYTES = 32, MOST_ROW_BYTES = 256 };

typedef struct {
    sono_lazy_array array;
    sono_hdf5_dataset *dataset;
} dataset_array;

typedef struct {
    sono_lazy_array array;
    char values[];
} small_array;

static sono_status read_layout(sono_lazy_array *out, const sono_hdf5_dataset_info *info,
                               sono_error *err)
{
    *out =
        (sono_lazy_array){.scalar = sono_scalar_find((char)info->scalar_kind, info->scalar_bytes),
                          .is_complex = info->is_complex,
                          .rank = info->rank};
    if (!out->scalar || !info->rank || info->rank > SONO_LAZY_MAX_RANK ||
        info->codec > SONO_CODEC_SHUFFLED_GZIP || info->small_bytes > sizeof info->values)
        return sono_refuse(err, NULL, "is damaged");
    if (!info->stored_value_bytes ||
        info->stored_value_bytes > (info->is_member ? MOST_ROW_BYTES : MOST_VALUE_BYTES))
        return sono_refuse(err, NULL, "is damaged: a number takes %zu bytes",
                           (size_t)info->stored_value_bytes);
    for (size_t i = 0; i < out->rank; i++) {
        out->shape[i] = info->shape[i];
        out->chunk[i] = info->chunk[i];
        if (!info->chunk[i] != !info->chunk[0] || (info->codec && !info->chunk[i]))
            return sono_refuse(err, NULL, "is damaged: its chunks do not fit its shape");
    }
    return SONO_OK;
}

static sono_status check_chunks(const sono_lazy_array *layout, const sono_hdf5_dataset_info *info,
                                sono_error *err)
{
    sono_lazy_array grid = *layout, chunk = *layout;
    for (size_t i = 0; i < grid.rank; i++) {
        chunk.shape[i] = chunk.chunk[i];
        grid.shape[i] = (grid.shape[i] - 1) / chunk.shape[i] + 1;
    }
    /* A whole chunk is inflated to read any of it, and a chunk may be larger than its array. */
    if (info->has_filters)
        SONO_TRY(sono_host_check_free_bytes(sono_lazy_size(&chunk, 0), info->stored_value_bytes,
                                            NULL, "values in a chunk", err));
    size_t n_chunks = sono_lazy_size(&grid, 0);
    /* While a file grows, its index runs past the end that we saw. If it is damaged instead, the
     * read of a chunk fails. */
    if (info->n_stored_chunks == SONO_HDF5_UNKNOWN)
        return SONO_OK;
    if (info->n_stored_chunks < n_chunks)
        return sono_refuse(err, NULL, "only %zu of its %zu chunks were ever written",
                           (size_t)info->n_stored_chunks, n_chunks);
    if (!info->has_filters && info->stored_bytes &&
        info->stored_bytes / n_chunks < sono_lazy_size(&chunk, 0) * info->stored_value_bytes)
        return sono_refuse(err, NULL, "is damaged: its chunks are too short");
    return SONO_OK;
}

/* HDF5 reads what was never written as zeros, which would pass for samples. */
static sono_status check_written(const sono_lazy_array *layout, const sono_hdf5_dataset_info *info,
                                 const sono_store *store, sono_error *err)
{
    size_t bytes = sono_lazy_size(layout, 0) * info->stored_value_bytes;
    if (bytes && layout->chunk[0])
        return check_chunks(layout, info, err);
    if (info->stored_bytes < bytes || bytes > store->file_bytes)
        return sono_refuse(err, NULL, "%s was never written, or is damaged",
                           sono_lazy_describe(layout).text);
    return SONO_OK;
}

static sono_status read_small(sono_lazy_array *array, void *to, size_t first_value, size_t n_values,
                              sono_threads *threads, sono_error *err)
{
    size_t bytes = sono_lazy_value_bytes(array);
    (void)threads, (void)err;
    memcpy(to, ((const small_array *)array)->values + first_value * bytes, n_values * bytes);
    return SONO_OK;
}

static sono_status create_small(sono_lazy_array **out, const sono_lazy_array *layout,
                                const sono_hdf5_dataset_info *info, sono_error *err)
{
    if (info->small_bytes != sono_lazy_size(layout, 0) * sono_lazy_value_bytes(layout))
        return sono_refuse(err, NULL, "is damaged");
    small_array *s = malloc(sizeof *s + info->small_bytes);
    if (!s)
        return sono_fail_memory(err);
    s->array = *layout;
    s->array.read_run = read_small;
    memcpy(s->values, info->values, info->small_bytes);
    *out = &s->array;
    return SONO_OK;
}

static sono_status read_dataset(sono_lazy_array *array, void *to, const sono_lazy_box *box,
                                sono_threads *threads, sono_error *err)
{
    return sono_hdf5_dataset_read(((dataset_array *)array)->dataset, to, box, threads, err);
}

static void release_dataset(sono_lazy_array *array)
{
    sono_hdf5_dataset_destroy(&((dataset_array *)array)->dataset);
}

/* The array takes the dataset, if there is one and this succeeds. */
static sono_status create_array(sono_lazy_array **out, sono_hdf5_dataset *dataset,
                                const sono_hdf5_dataset_info *info, const sono_hdf5_location *place,
                                sono_error *err)
{
    sono_lazy_array layout;
    if (info->is_text && !place->accepts_text)
        return sono_refuse(err, NULL, "is text, not an array of numbers");
    SONO_TRY(read_layout(&layout, info, err));
    SONO_TRY(check_written(&layout, info, place->store, err));
    if (!dataset && info->offset != SONO_HDF5_UNKNOWN)
        return sono_lazy_create_flat(out, &layout, place->store->fd, info->offset,
                                     __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__, err);
    if (!dataset)
        return create_small(out, &layout, info, err);
    if (info->codec > SONO_CODEC_NONE)
        return sono_hdf5_chunks_create(out, &layout, dataset, (sono_chunk_codec)info->codec,
                                       place->store, err);
    dataset_array *d = malloc(sizeof *d);
    if (!d)
        return sono_fail_memory(err);
    *d = (dataset_array){layout, dataset};
    d->array.read_box = read_dataset;
    d->array.release = release_dataset;
    *out = &d->array;
    return SONO_OK;
}

sono_status sono_hdf5_array_create(sono_lazy_array **out, const sono_hdf5_location *place,
                                   sono_error *err)
{
    if (place->described)
        return create_array(out, NULL, place->described, place, err);
    sono_hdf5_dataset_info info;
    sono_hdf5_dataset *dataset = NULL;
    sono_hdf5_call call = {
        .request = {.operation = SONO_HDF5_OPEN_DATASET, .address = place->address},
        .texts = {place->member},
        .answer = &info,
        .answer_bytes = sizeof info};
    SONO_TRY(sono_hdf5_process_call(place->process, &call, err));
    if (info.dataset && info.rank <= SONO_LAZY_MAX_RANK)
        SONO_TRY(sono_hdf5_dataset_create(&dataset, place->process, &info, place->store, err));
    sono_status status = create_array(out, dataset, &info, place, err);
    if (status != SONO_OK)
        sono_hdf5_dataset_destroy(&dataset);
    return status;
}
