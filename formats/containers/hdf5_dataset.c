#include "formats/containers/hdf5_dataset.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/os/disk.h"

enum {
    MOST_KNOWN_CHUNKS = 2048,
    MOST_LOCATED_AT_ONCE = 256,
    NEAR_CHUNKS = 32,         /* Threads ask for chunks a little out of order. */
    LEAST_RUN_BYTES = 1 << 14 /* The library gathers shorter runs faster, from whole chunks. */
};

typedef struct {
    size_t number; /* counted from 1, in C order */
    sono_hdf5_chunk place;
} known_chunk;

struct sono_hdf5_dataset {
    sono_hdf5_process *process;
    sono_hdf5_dataset_info info;
    int fd;
    size_t file_bytes, value_bytes, chunk_bytes;
    size_t n_along[SONO_LAZY_MAX_RANK], n_chunks;

    pthread_mutex_t lock; /* Guards the rest. */
    size_t next_chunk, n_at_once, n_known;
    known_chunk known[];
};

static sono_hdf5_call begin_call(const sono_hdf5_dataset_info *info, sono_hdf5_operation operation)
{
    return (sono_hdf5_call){.request = {.operation = operation,
                                        .dataset = info->dataset,
                                        .memory_type = info->memory_type}};
}

static void close_in_child(sono_hdf5_process *process, const sono_hdf5_dataset_info *info)
{
    sono_error ignored;
    sono_hdf5_call call = begin_call(info, SONO_HDF5_CLOSE_DATASET);
    sono_hdf5_process_call(process, &call, &ignored);
}

sono_status sono_hdf5_dataset_create(sono_hdf5_dataset **out, sono_hdf5_process *process,
                                     const sono_hdf5_dataset_info *info, const sono_store *store,
                                     sono_error *err)
{
    sono_lazy_array grid = {.rank = info->rank}, chunk = grid;
    for (size_t i = 0; i < info->rank; i++) {
        chunk.shape[i] = info->chunk[i];
        grid.shape[i] = info->chunk[i] ? sono_ceil_div(info->shape[i], info->chunk[i]) : 0;
    }
    size_t n_chunks = sono_lazy_size(&grid, 0);
    size_t n_known = SONO_MIN(n_chunks, (size_t)MOST_KNOWN_CHUNKS);
    sono_hdf5_dataset *d = *out = calloc(1, sizeof *d + n_known * sizeof *d->known);
    if (!d) {
        close_in_child(process, info);
        return sono_fail_memory(err);
    }
    d->process = process;
    d->info = *info;
    d->fd = store->fd;
    d->file_bytes = store->file_bytes;
    d->value_bytes = info->scalar_bytes * (info->is_complex ? 2 : 1);
    d->chunk_bytes = sono_lazy_size(&chunk, 0) * info->stored_value_bytes;
    for (size_t i = 0; i < info->rank; i++)
        d->n_along[i] = grid.shape[i];
    d->n_chunks = n_chunks;
    d->n_at_once = 1;
    d->n_known = n_known;
    pthread_mutex_init(&d->lock, NULL);
    return SONO_OK;
}

void sono_hdf5_dataset_destroy(sono_hdf5_dataset **dataset)
{
    sono_hdf5_dataset *d = *dataset;
    if (!d)
        return;
    close_in_child(d->process, &d->info);
    pthread_mutex_destroy(&d->lock);
    free(d);
    *dataset = NULL;
}

/* While chunks are wanted in order, ever more are located with each request. */
static sono_status learn_chunks(sono_hdf5_dataset *d, size_t first, sono_error *err)
{
    sono_hdf5_chunk places[MOST_LOCATED_AT_ONCE];
    bool is_near = first + NEAR_CHUNKS >= d->next_chunk && first <= d->next_chunk + NEAR_CHUNKS;
    d->n_at_once = is_near ? SONO_MIN(2 * d->n_at_once, SONO_COUNT(places)) : 1;
    sono_hdf5_call call = begin_call(&d->info, SONO_HDF5_LOCATE);
    call.request.first = first;
    call.request.count = SONO_MIN(d->n_at_once, d->n_chunks - first);
    call.answer = places;
    call.answer_bytes = call.request.count * sizeof *places;
    call.may_be_shorter = true;
    SONO_TRY(sono_hdf5_process_call(d->process, &call, err));
    d->next_chunk = first + call.answer_bytes / sizeof *places;
    for (size_t i = first; i < d->next_chunk; i++)
        d->known[i % d->n_known] = (known_chunk){i + 1, places[i - first]};
    return SONO_OK;
}

sono_status sono_hdf5_dataset_locate(sono_hdf5_chunk *out, sono_hdf5_dataset *dataset,
                                     const size_t *index, sono_error *err)
{
    sono_hdf5_dataset *d = dataset;
    size_t chunk = 0;
    for (size_t i = 0; i < d->info.rank; i++)
        chunk = chunk * d->n_along[i] + index[i] / d->info.chunk[i];
    pthread_mutex_lock(&d->lock);
    const known_chunk *known = &d->known[chunk % d->n_known];
    sono_status status = known->number == chunk + 1 ? SONO_OK : learn_chunks(d, chunk, err);
    *out = known->number == chunk + 1 ? known->place : (sono_hdf5_chunk){0};
    pthread_mutex_unlock(&d->lock);
    SONO_TRY(status);
    if (!out->bytes || out->offset > INT64_MAX / 2 ||
        (d->info.has_filters ? out->bytes > d->file_bytes : out->bytes != d->chunk_bytes))
        return sono_refuse(err, NULL, "the file is damaged: chunk %zu is said to take %zu bytes",
                           chunk, (size_t)out->bytes);
    return SONO_OK;
}

/* Moves an index on within the box, by whole chunks from `first_by_chunk` to `last`, and by single
 * values before it. False after the last. */
static bool advance(size_t *index, const sono_hdf5_dataset *d, const sono_lazy_box *box,
                    size_t first_by_chunk, size_t last)
{
    for (size_t i = last + 1; i--;) {
        index[i] += i < first_by_chunk ? 1 : d->info.chunk[i] - index[i] % d->info.chunk[i];
        if (index[i] < box->first[i] + box->count[i])
            return true;
        index[i] = box->first[i];
    }
    return false;
}

/* Along `axis` and all after it, the box's values lie end to end within each chunk. */
static sono_status read_runs(sono_hdf5_dataset *d, char *to, const sono_lazy_box *box, size_t axis,
                             sono_threads *threads, sono_error *err)
{
    const uint64_t *chunk = d->info.chunk;
    sono_lazy_box at = *box;
    do {
        sono_hdf5_chunk place;
        size_t first = 0, bytes = d->value_bytes;
        SONO_TRY(sono_hdf5_dataset_locate(&place, d, at.first, err));
        for (size_t i = 0; i < d->info.rank; i++) {
            size_t within = at.first[i] % chunk[i], end = box->first[i] + box->count[i];
            first = first * chunk[i] + within;
            bytes *= i < axis ? 1 : SONO_MIN(chunk[i] - within, end - at.first[i]);
        }
        int errnum =
            sono_disk_read(d->fd, to, bytes, place.offset + first * d->value_bytes, threads);
        if (errnum)
            return sono_disk_fail(err, errnum);
        to += bytes;
    } while (advance(at.first, d, box, axis, axis));
    return SONO_OK;
}

static sono_status read_in_child(sono_hdf5_dataset *d, void *to, const sono_lazy_box *box,
                                 sono_error *err)
{
    sono_hdf5_call call = begin_call(&d->info, SONO_HDF5_READ);
    call.request.box = *box;
    call.answer = to;
    call.answer_bytes = d->value_bytes;
    for (size_t i = 0; i < d->info.rank; i++)
        call.answer_bytes *= box->count[i];
    /* The library gives zeros for a chunk that it cannot find, which would pass for samples. */
    sono_lazy_box at = *box;
    for (bool has_more = d->n_chunks; has_more;
         has_more = advance(at.first, d, box, 0, d->info.rank - 1))
        SONO_TRY(sono_hdf5_dataset_locate(&(sono_hdf5_chunk){0}, d, at.first, err));
    return sono_hdf5_process_call(d->process, &call, err);
}

sono_status sono_hdf5_dataset_read(sono_hdf5_dataset *dataset, void *to, const sono_lazy_box *box,
                                   sono_threads *threads, sono_error *err)
{
    const sono_hdf5_dataset_info *info = &dataset->info;
    size_t axis = info->rank - 1, run_bytes = dataset->value_bytes, n_rows = 1;
    for (; axis && box->first[axis] == 0 && box->count[axis] == info->chunk[axis]; axis--)
        run_bytes *= box->count[axis];
    run_bytes *= SONO_MIN(box->count[axis], info->chunk[axis]);
    for (size_t i = 0; i < axis; i++)
        n_rows *= box->count[i];
    return info->codec == SONO_CODEC_NONE && (n_rows == 1 || run_bytes >= LEAST_RUN_BYTES)
               ? read_runs(dataset, to, box, axis, threads, err)
               : read_in_child(dataset, to, box, err);
}
