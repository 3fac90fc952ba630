#include "formats/containers/hdf5_chunks.h"

#include <blosc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/arrays/transpose.h"
#include "base/os/disk.h"

enum {
    /* Of the decoded chunks that are in hand at once, unless one alone is larger. */
    MOST_BYTES_AT_ONCE = 1 << 27,
    /* From this size on, new memory for a chunk at each read would cost more than fetching it. */
    LARGE_CHUNK_BYTES = 1 << 20,
};

/* One chunk on its way from the file to the caller's buffer. */
typedef struct {
    size_t origin[SONO_LAZY_MAX_RANK];
    char *stored, *own; /* as in the file, and room for its values; both serve the next chunk too */
    size_t stored_bytes, stored_capacity;
    uint32_t skipped_filters; /* a bit for each, in their order */
    char *values;             /* `own`, the kept chunk, or its place in the caller's buffer */
    bool is_kept;
    bool has_shuffled_bits; /* Blosc gives its blocks with their bits still shuffled */
} slot;

typedef struct {
    sono_lazy_array array;
    sono_hdf5_dataset *dataset;
    int fd;
    sono_chunk_codec codec;
    size_t chunk_bytes;
    slot *slots;
    size_t n_slots;

    /* The chunk in which the last read ended, if the next is likely to want the rest of it. */
    char *kept;
    size_t kept_origin[SONO_LAZY_MAX_RANK];
} chunked_array;

typedef struct {
    const chunked_array *a;
    const sono_lazy_box *box;
    char *to;
    size_t n_along[SONO_LAZY_MAX_RANK], n_chunks; /* that the box touches */
    slot *slots;
    size_t n_pieces; /* into which threads that share a chunk divide it */
    atomic_bool has_failed;
    sono_error *err;
} reading;

static sono_status damaged(sono_error *err)
{
    return sono_refuse(err, NULL, "the file is damaged: a chunk does not decode to its shape");
}

static bool is_compressed(const chunked_array *a, const slot *s)
{
    return !(s->skipped_filters & (a->codec == SONO_CODEC_SHUFFLED_GZIP ? 2 : 1));
}

static sono_status fetch(slot *s, const chunked_array *a, sono_threads *threads, sono_error *err)
{
    sono_hdf5_chunk place;
    SONO_TRY(sono_hdf5_dataset_locate(&place, a->dataset, s->origin, err));
    size_t bytes = place.bytes;
    if (bytes > s->stored_capacity) {
        free(s->stored);
        size_t capacity = bytes + bytes / 8; /* since the next chunk may be a little longer */
        s->stored_capacity = (s->stored = malloc(capacity)) ? capacity : 0;
        if (!s->stored)
            return sono_fail_memory(err);
    }
    s->stored_bytes = bytes;
    s->skipped_filters = (uint32_t)place.skipped_filters;
    int errnum = sono_disk_read(a->fd, s->stored, bytes, place.offset, threads);
    return errnum ? sono_disk_fail(err, errnum) : SONO_OK;
}

/* Blosc believes the sizes in a chunk's header, so they are checked before it decodes. */
static bool has_right_sizes(const chunked_array *a, const slot *s)
{
    size_t bytes = 0;
    if (!is_compressed(a, s))
        return s->stored_bytes == a->chunk_bytes;
    return a->codec != SONO_CODEC_BLOSC ||
           (blosc_cbuffer_validate(s->stored, s->stored_bytes, &bytes) == 0 &&
            bytes == a->chunk_bytes);
}

typedef struct {
    size_t block_bytes, item_bytes;
    int flags;
} blosc_header;

static blosc_header read_header(const slot *s)
{
    blosc_header h = {0};
    size_t bytes = 0, stored_bytes = 0;
    blosc_cbuffer_sizes(s->stored, &bytes, &stored_bytes, &h.block_bytes);
    blosc_cbuffer_metainfo(s->stored, &h.item_bytes, &h.flags);
    return h;
}

/* Whether a Blosc chunk's blocks can be asked for one at a time. */
static bool has_whole_items(const chunked_array *a, blosc_header h)
{
    return h.item_bytes && h.block_bytes && h.block_bytes <= a->chunk_bytes &&
           h.block_bytes % h.item_bytes == 0 && a->chunk_bytes % h.item_bytes == 0;
}

/* Blosc spends most of its time on undoing the bit shuffle that zea's files have, and ours takes
 * under half as long. Without the flag in a chunk's header, Blosc leaves that step out. */
static bool take_over_bit_shuffle(const chunked_array *a, const slot *s)
{
    enum { FLAGS_AT = 2 };
    if (a->codec != SONO_CODEC_BLOSC || !is_compressed(a, s))
        return false;
    blosc_header h = read_header(s);
    if ((h.flags & (BLOSC_DOBITSHUFFLE | BLOSC_DOSHUFFLE | BLOSC_MEMCPYED)) != BLOSC_DOBITSHUFFLE ||
        !has_whole_items(a, h) || !(h.item_bytes == 2 || h.item_bytes == 4 || h.item_bytes == 8))
        return false;
    s->stored[FLAGS_AT] ^= BLOSC_DOBITSHUFFLE;
    return true;
}

/* Where a chunk can be decoded straight into the caller's buffer, or NULL if it is not all wanted
 * or does not lie there in one piece. */
static char *find_place(const reading *r, const slot *s)
{
    const sono_lazy_array *a = &r->a->array;
    size_t at = 0;
    bool spans_outer_axis = false;
    for (size_t i = 0; i < a->rank; i++) {
        size_t first = r->box->first[i], count = r->box->count[i];
        if (s->origin[i] < first || s->origin[i] + a->chunk[i] > first + count ||
            (spans_outer_axis && a->chunk[i] != count))
            return NULL;
        spans_outer_axis |= a->chunk[i] > 1;
        at = at * count + s->origin[i] - first;
    }
    return r->to + at * sono_lazy_value_bytes(a);
}

static void find_origin(size_t *origin, const reading *r, size_t chunk)
{
    const sono_lazy_array *a = &r->a->array;
    for (size_t i = a->rank; i--; chunk /= r->n_along[i])
        origin[i] = (r->box->first[i] / a->chunk[i] + chunk % r->n_along[i]) * a->chunk[i];
}

static sono_status load(slot *s, const reading *r, size_t chunk, sono_threads *threads,
                        sono_error *err)
{
    const chunked_array *a = r->a;
    find_origin(s->origin, r, chunk);
    s->values = a->kept;
    s->is_kept = a->kept && memcmp(s->origin, a->kept_origin, sizeof s->origin) == 0;
    if (s->is_kept)
        return SONO_OK;
    SONO_TRY(fetch(s, a, threads, err));
    if (!has_right_sizes(a, s))
        return damaged(err);
    s->has_shuffled_bits = take_over_bit_shuffle(a, s);
    if ((s->values = find_place(r, s)))
        return SONO_OK;
    if (!s->own)
        s->own = malloc(a->chunk_bytes);
    return (s->values = s->own) ? SONO_OK : sono_fail_memory(err);
}

static bool get_items(char *to, const slot *s, blosc_header h, size_t first, size_t bytes)
{
    return blosc_getitem(s->stored, (int)(first / h.item_bytes), (int)(bytes / h.item_bytes), to) ==
           (int)bytes;
}

/* Blosc shuffles a block's bits only if it holds a multiple of 8 items. */
static sono_status unshuffle_blocks(const slot *s, blosc_header h, size_t first, size_t end,
                                    sono_error *err)
{
    char *block = malloc(h.block_bytes);
    bool is_whole = true;
    if (!block)
        return sono_fail_memory(err);
    for (size_t at = first; at < end && is_whole; at += h.block_bytes) {
        size_t bytes = SONO_MIN(h.block_bytes, end - at), n_items = bytes / h.item_bytes;
        is_whole = get_items(n_items % 8 ? s->values + at : block, s, h, at, bytes);
        if (is_whole && n_items % 8 == 0)
            sono_unshuffle_bits(s->values + at, block, n_items, h.item_bytes);
    }
    free(block);
    return is_whole ? SONO_OK : damaged(err);
}

/* A Blosc chunk is a row of blocks that decode on their own, so threads can share one chunk. */
static sono_status decode_blosc(const chunked_array *a, const slot *s, size_t piece,
                                size_t n_pieces, sono_error *err)
{
    blosc_header h = read_header(s);
    size_t bytes = a->chunk_bytes;
    if (!has_whole_items(a, h) || (n_pieces == 1 && !s->has_shuffled_bits))
        return piece || blosc_decompress_ctx(s->stored, s->values, bytes, 1) == (int)bytes
                   ? SONO_OK
                   : damaged(err);
    size_t n_blocks = sono_ceil_div(bytes, h.block_bytes);
    size_t first = piece * n_blocks / n_pieces * h.block_bytes;
    size_t end = SONO_MIN((piece + 1) * n_blocks / n_pieces * h.block_bytes, bytes);
    if (first == end)
        return SONO_OK;
    if (s->has_shuffled_bits)
        return unshuffle_blocks(s, h, first, end, err);
    return get_items(s->values + first, s, h, first, end - first) ? SONO_OK : damaged(err);
}

static sono_status inflate_chunk(char *to, const chunked_array *a, const slot *s, sono_error *err)
{
    uLongf bytes = a->chunk_bytes;
    if (!is_compressed(a, s)) {
        memcpy(to, s->stored, a->chunk_bytes);
        return SONO_OK;
    }
    int result = uncompress((Bytef *)to, &bytes, (const Bytef *)s->stored, s->stored_bytes);
    if (result == Z_MEM_ERROR)
        return sono_fail_memory(err);
    return result == Z_OK && bytes == a->chunk_bytes ? SONO_OK : damaged(err);
}

/* HDF5's shuffle stores the first byte of every value, then the second, and so on. */
static sono_status inflate_shuffled(const chunked_array *a, const slot *s, sono_error *err)
{
    size_t value_bytes = sono_lazy_value_bytes(&a->array), n = a->chunk_bytes / value_bytes;
    char *planes = malloc(a->chunk_bytes), *values = s->values;
    sono_status status = planes ? inflate_chunk(planes, a, s, err) : sono_fail_memory(err);
    for (size_t byte = 0; status == SONO_OK && byte < value_bytes; byte++)
        for (size_t i = 0; i < n; i++)
            values[i * value_bytes + byte] = planes[byte * n + i];
    free(planes);
    return status;
}

static sono_status decode(const chunked_array *a, const slot *s, size_t piece, size_t n_pieces,
                          sono_error *err)
{
    if (s->is_kept)
        return SONO_OK;
    if (a->codec == SONO_CODEC_BLOSC && is_compressed(a, s))
        return decode_blosc(a, s, piece, n_pieces, err);
    if (piece)
        return SONO_OK;
    return a->codec == SONO_CODEC_SHUFFLED_GZIP && !(s->skipped_filters & 1)
               ? inflate_shuffled(a, s, err)
               : inflate_chunk(s->values, a, s, err);
}

/* Copies what a chunk and the box have in common, unless the chunk was decoded in place. */
static void copy_out(const reading *r, const slot *s)
{
    const sono_lazy_array *a = &r->a->array;
    const sono_lazy_box *box = r->box;
    size_t first[SONO_LAZY_MAX_RANK] = {0}, count[SONO_LAZY_MAX_RANK] = {0}, n_values = 1, run = 1;
    if (!s->is_kept && s->values != s->own)
        return;
    for (size_t i = 0; i < a->rank; i++) {
        first[i] = SONO_MAX(box->first[i], s->origin[i]);
        count[i] = SONO_MIN(box->first[i] + box->count[i], s->origin[i] + a->chunk[i]) - first[i];
        n_values *= count[i];
        run = count[i] * (count[i] == a->chunk[i] && count[i] == box->count[i] ? run : 1);
    }
    size_t bytes = sono_lazy_value_bytes(a);
    for (size_t value = 0; value < n_values; value += run) {
        size_t from = 0, to = 0, from_step = 1, to_step = 1;
        for (size_t i = a->rank, rest = value; i--; rest /= count[i]) {
            size_t index = first[i] + rest % count[i];
            from += (index - s->origin[i]) * from_step;
            to += (index - box->first[i]) * to_step;
            from_step *= a->chunk[i];
            to_step *= box->count[i];
        }
        memcpy(r->to + to * bytes, s->values + from * bytes, run * bytes);
    }
}

/* The first failure is the one that is reported. */
static void fail(reading *r, const sono_error *err)
{
    if (!atomic_exchange(&r->has_failed, true))
        *r->err = *err;
}

static void read_chunk(void *context, size_t chunk, size_t worker)
{
    reading *r = context;
    slot *s = &r->slots[worker];
    sono_error err;
    if (atomic_load(&r->has_failed))
        return;
    if (load(s, r, chunk, NULL, &err) == SONO_OK && decode(r->a, s, 0, 1, &err) == SONO_OK)
        copy_out(r, s);
    else
        fail(r, &err);
}

static void decode_piece(void *context, size_t item, size_t worker)
{
    reading *r = context;
    sono_error err;
    (void)worker;
    if (decode(r->a, &r->slots[item / r->n_pieces], item % r->n_pieces, r->n_pieces, &err) !=
        SONO_OK)
        fail(r, &err);
}

static void copy_slot(void *context, size_t item, size_t worker)
{
    const reading *r = context;
    (void)worker;
    copy_out(r, &r->slots[item]);
}

/* For fewer chunks than there are threads. */
static sono_status read_round(reading *r, size_t first_chunk, size_t n, sono_threads *threads)
{
    size_t n_threads = sono_threads_count(threads);
    for (size_t i = 0; i < n; i++)
        SONO_TRY(load(&r->slots[i], r, first_chunk + i, threads, r->err));
    r->n_pieces = n_threads == 1 ? 1 : sono_ceil_div(2 * n_threads, SONO_MAX(n, 1));
    sono_threads_for(threads, n * r->n_pieces, decode_piece, r);
    if (atomic_load(&r->has_failed))
        return r->err->status;
    sono_threads_for(threads, n, copy_slot, r);
    return SONO_OK;
}

/* While there are enough chunks, each thread takes whole ones, and fetches as the others decode. */
static sono_status read_chunks(reading *r, size_t n_slots, sono_threads *threads)
{
    size_t n_threads = sono_threads_count(threads);
    size_t done = n_slots == n_threads ? r->n_chunks - r->n_chunks % n_threads : 0;
    sono_threads_for(threads, done, read_chunk, r);
    if (atomic_load(&r->has_failed))
        return r->err->status;
    for (; done < r->n_chunks; done += n_slots)
        SONO_TRY(read_round(r, done, SONO_MIN(n_slots, r->n_chunks - done), threads));
    return SONO_OK;
}

static void keep_last_chunk(chunked_array *a, const reading *r, size_t n_slots)
{
    size_t origin[SONO_LAZY_MAX_RANK] = {0};
    bool goes_on = false;
    find_origin(origin, r, r->n_chunks - 1);
    for (size_t i = 0; i < a->array.rank; i++)
        goes_on |= r->box->first[i] + r->box->count[i] <
                   SONO_MIN(origin[i] + a->array.chunk[i], a->array.shape[i]);
    if (goes_on && a->kept && memcmp(origin, a->kept_origin, sizeof origin) == 0)
        return;
    free(a->kept);
    a->kept = NULL;
    memcpy(a->kept_origin, origin, sizeof origin);
    for (slot *s = r->slots; goes_on && !a->kept && s < r->slots + n_slots; s++)
        if (memcmp(origin, s->origin, sizeof origin) == 0) {
            a->kept = s->own;
            s->own = NULL;
        }
}

static void free_slots(chunked_array *a)
{
    for (size_t i = 0; i < a->n_slots; i++)
        free(a->slots[i].stored);
    free(a->slots);
    a->slots = NULL;
    a->n_slots = 0;
}

static sono_status read_box(sono_lazy_array *array, void *to, const sono_lazy_box *box,
                            sono_threads *threads, sono_error *err)
{
    chunked_array *a = (chunked_array *)array;
    reading r = {.a = a, .box = box, .to = to, .n_chunks = 1, .err = err};
    bool is_last = true;
    for (size_t i = 0; i < array->rank; i++) {
        size_t last = box->first[i] + box->count[i] - 1;
        is_last &= last + 1 == array->shape[i];
        r.n_chunks *= r.n_along[i] = last / array->chunk[i] - box->first[i] / array->chunk[i] + 1;
    }
    size_t n_slots =
        SONO_MIN(sono_threads_count(threads), SONO_MAX(MOST_BYTES_AT_ONCE / a->chunk_bytes, 1));
    if (n_slots > a->n_slots) {
        free_slots(a);
        if (!(a->slots = calloc(n_slots, sizeof *a->slots)))
            return sono_fail_memory(err);
        a->n_slots = n_slots;
    }
    r.slots = a->slots;
    sono_status status = read_chunks(&r, n_slots, threads);
    if (status == SONO_OK)
        keep_last_chunk(a, &r, n_slots);
    for (size_t i = 0; i < n_slots; i++) {
        free(r.slots[i].own);
        r.slots[i].own = NULL;
    }
    if (a->chunk_bytes < LARGE_CHUNK_BYTES || is_last)
        free_slots(a);
    return status;
}

static void release(sono_lazy_array *array)
{
    chunked_array *a = (chunked_array *)array;
    free(a->kept);
    free_slots(a);
    sono_hdf5_dataset_destroy(&a->dataset);
}

sono_status sono_hdf5_chunks_create(sono_lazy_array **out, const sono_lazy_array *layout,
                                    sono_hdf5_dataset *dataset, sono_chunk_codec codec,
                                    const sono_store *store, sono_error *err)
{
    sono_lazy_array chunk = *layout;
    memcpy(chunk.shape, layout->chunk, sizeof chunk.shape);
    size_t chunk_bytes = sono_lazy_size(&chunk, 0) * sono_lazy_value_bytes(layout);
    if (!chunk_bytes || chunk_bytes > UINT32_MAX)
        return sono_refuse(err, NULL, "is damaged: a chunk takes %zu bytes", chunk_bytes);
    chunked_array *a = malloc(sizeof *a);
    if (!a)
        return sono_fail_memory(err);
    *a = (chunked_array){.array = *layout,
                         .dataset = dataset,
                         .codec = codec,
                         .chunk_bytes = chunk_bytes,
                         .fd = store->fd};
    a->array.read_box = read_box;
    a->array.release = release;
    *out = &a->array;
    return SONO_OK;
}
