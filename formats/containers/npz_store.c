/* The named arrays of NumPy's .npz, which is a ZIP archive of .npy files, through minizip. */
#include <stdlib.h>
#include <string.h>
#include <unzip.h>

#include "base/free_bytes.h"
#include "base/list.h"
#include "base/os/disk.h"
#include "formats/containers/store.h"
#include "formats/readers/npy.h"

enum { NAME_BYTES = 256, MOST_MEMBERS = 1 << 16, MOST_INFLATION = 1032 /* deflate's limit */ };

typedef struct {
    char name[NAME_BYTES]; /* without .npy */
    unz64_file_pos place;
} member;

typedef struct {
    sono_store store;
    unzFile zip;
    size_t position; /* minizip's, in the file */
    member *members; /* sorted by name */
    size_t n_members;
} npz_store;

static void *open_stream(void *store, const void *name, int mode)
{
    (void)name, (void)mode;
    return store;
}

static uLong read_stream(void *store, void *stream, void *to, uLong bytes)
{
    npz_store *s = store;
    (void)stream;
    if (s->position > s->store.file_bytes)
        return 0;
    const size_t n = SONO_MIN((size_t)bytes, s->store.file_bytes - s->position);
    const int errnum = sono_disk_read(s->store.fd, to, n, s->position, NULL);
    if (errnum)
        sono_disk_fail(&s->store.fault, errnum);
    s->position += n;
    return errnum ? 0 : (uLong)n;
}

static ZPOS64_T tell_stream(void *store, void *stream)
{
    (void)stream;
    return ((npz_store *)store)->position;
}

static long seek_stream(void *store, void *stream, ZPOS64_T offset, int origin)
{
    npz_store *s = store;
    (void)stream;
    s->position = offset + (origin == ZLIB_FILEFUNC_SEEK_END   ? s->store.file_bytes
                            : origin == ZLIB_FILEFUNC_SEEK_CUR ? s->position
                                                               : 0);
    return 0;
}

static int leave_stream(void *store, void *stream)
{
    (void)store, (void)stream;
    return 0;
}

static sono_status fail_in(const npz_store *s, int code, sono_error *err)
{
    SONO_TRY(sono_store_check(&s->store, SONO_OK, err));
    if (code == UNZ_INTERNALERROR || code == Z_MEM_ERROR)
        return sono_fail_memory(err);
    return sono_refuse(err, NULL, "the archive is truncated or damaged");
}

typedef struct {
    size_t bytes, offset; /* of the .npy file, and where it lies unless it is compressed */
    bool is_compressed;
} extent;

static sono_status enter(extent *out, const npz_store *s, const member *m, sono_error *err)
{
    unz_file_info64 info = {0};
    int code = unzGoToFilePos64(s->zip, &m->place);
    code = code ? code : unzGetCurrentFileInfo64(s->zip, &info, NULL, 0, NULL, 0, NULL, 0);
    if (!code &&
        (info.flag & 1 || (info.compression_method && info.compression_method != Z_DEFLATED)))
        return sono_refuse(err, NULL,
                           "is encrypted, or compressed in a way that NumPy does not write");
    code = code ? code : unzOpenCurrentFile(s->zip);
    if (code)
        return fail_in(s, code, err);
    *out = (extent){info.uncompressed_size, unzGetCurrentFileZStreamPos64(s->zip),
                    info.compression_method};
    const size_t bytes_left = s->store.file_bytes - SONO_MIN(out->offset, s->store.file_bytes);
    return out->bytes / (out->is_compressed ? MOST_INFLATION : 1) <= bytes_left
               ? SONO_OK
               : fail_in(s, UNZ_BADZIPFILE, err);
}

/* Reads the first bytes of the member that was entered, and checks its CRC if they are all of it.
 */
static sono_status read_entered(char *to, size_t bytes, const npz_store *s, sono_error *err)
{
    for (size_t at = 0; at < bytes;) {
        const int n = unzReadCurrentFile(s->zip, to + at, (unsigned)SONO_MIN(bytes - at, 1u << 24));
        if (n <= 0)
            return fail_in(s, n, err);
        at += (size_t)n;
    }
    const int code = unzCloseCurrentFile(s->zip);
    return code ? fail_in(s, code, err) : SONO_OK;
}

typedef struct {
    sono_lazy_array array;
    const npz_store *store;
    const member *member;
    sono_npy_header header;
    char *inflated; /* the whole member, which cannot be entered in the middle */
} compressed_array;

static sono_status inflate_member(compressed_array *c, sono_error *err)
{
    extent e;
    const size_t bytes = c->array.held_bytes;
    SONO_TRY(sono_host_check_free_bytes(bytes, 1, NULL, "bytes of a compressed array", err));
    SONO_TRY(enter(&e, c->store, c->member, err));
    char *all = malloc(bytes);
    const sono_status status =
        all ? read_entered(all, bytes, c->store, err) : sono_fail_memory(err);
    if (status == SONO_OK)
        c->inflated = all;
    else
        free(all);
    return status;
}

static sono_status read_compressed(sono_lazy_array *array, void *to, size_t first_value,
                                   size_t n_values, sono_threads *threads, sono_error *err)
{
    compressed_array *c = (compressed_array *)array;
    const size_t bytes = sono_lazy_value_bytes(array);
    if (!c->inflated)
        SONO_TRY(inflate_member(c, err));
    sono_threads_copy(threads, to, c->inflated + c->header.values_at + first_value * bytes,
                      n_values * bytes);
    if (c->header.big_endian != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__))
        sono_scalar_swap_bytes(to, n_values * bytes / array->scalar->bytes, array->scalar);
    return SONO_OK;
}

static void release_compressed(sono_lazy_array *array)
{
    free(((compressed_array *)array)->inflated);
}

static int by_name(const void *a, const void *b) { return strcmp(a, b); }

static const member *find(const npz_store *s, const char *name)
{
    return s->n_members
               ? bsearch(name + (*name == '/'), s->members, s->n_members, sizeof(member), by_name)
               : NULL;
}

static bool has(sono_store *store, const char *name) { return find((npz_store *)store, name); }

static sono_status read_header(sono_npy_header *out, const npz_store *s, size_t member_bytes,
                               sono_error *err)
{
    /* NumPy's header for an array of plain numbers is a few hundred bytes at most. */
    char start[4096];
    const size_t bytes = SONO_MIN(member_bytes, sizeof start);
    SONO_TRY(read_entered(start, bytes, s, err));
    return sono_npy_parse(out, start, bytes, member_bytes, err);
}

static sono_status open_array(sono_lazy_array **out, sono_store *store, const char *name,
                              sono_error *err)
{
    const npz_store *s = (const npz_store *)store;
    const member *m = find(s, name);
    extent e;
    sono_npy_header h;
    if (!m)
        return sono_refuse(err, NULL, "is not in the file");
    SONO_TRY(enter(&e, s, m, err));
    SONO_TRY(read_header(&h, s, e.bytes, err));
    if (!e.is_compressed)
        return sono_lazy_create_flat(out, &h.layout, store->fd, e.offset + h.values_at,
                                     h.big_endian, err);
    compressed_array *c = malloc(sizeof *c);
    if (!c)
        return sono_fail_memory(err);
    *c = (compressed_array){.array = h.layout, .store = s, .member = m, .header = h};
    c->array.read_run = read_compressed;
    c->array.release = release_compressed;
    c->array.held_bytes = e.bytes;
    *out = &c->array;
    return SONO_OK;
}

static void visit(sono_store *store, sono_name_visitor *visitor, void *context)
{
    const npz_store *s = (const npz_store *)store;
    for (size_t i = 0; i < s->n_members; i++)
        visitor(context, s->members[i].name);
}

static void release(sono_store *store)
{
    npz_store *s = (npz_store *)store;
    if (s->zip)
        unzClose(s->zip);
    free(s->members);
}

/* An archive has no cells and no struct arrays. */
static sono_status list(sono_entries **out, sono_store *store, const char *name, sono_error *err)
{
    (void)out, (void)store, (void)name, (void)err;
    return SONO_OK;
}

static sono_status list_members(npz_store *s, sono_error *err)
{
    static const char ending[] = ".npy";
    int code = unzGoToFirstFile(s->zip);
    for (; code == UNZ_OK; code = unzGoToNextFile(s->zip)) {
        member m = {0};
        if ((code =
                 unzGetCurrentFileInfo64(s->zip, NULL, m.name, NAME_BYTES - 1, NULL, 0, NULL, 0)) ||
            (code = unzGetFilePos64(s->zip, &m.place)))
            break;
        char *dot = strrchr(m.name, '.');
        if (!dot || strcmp(dot, ending) != 0)
            continue;
        *dot = '\0';
        if (s->n_members == MOST_MEMBERS)
            return sono_refuse(err, NULL, "holds more than %d arrays", MOST_MEMBERS);
        member *added = SONO_LIST_EXTEND(s->members, s->n_members);
        if (!added)
            return sono_fail_memory(err);
        *added = m;
    }
    if (code != UNZ_END_OF_LIST_OF_FILE)
        return fail_in(s, code, err);
    if (!s->n_members)
        return sono_refuse(err, NULL,
                           "is a ZIP archive with no .npy file in it; unpack it, or if it is a "
                           "spreadsheet, save it as CSV");
    qsort(s->members, s->n_members, sizeof(member), by_name);
    return SONO_OK;
}

sono_status sono_npz_store_create(sono_store **out, const sono_store *file, sono_error *err)
{
    static const sono_store_class npz_class = {has, open_array, visit, NULL, release, list};
    npz_store *s = calloc(1, sizeof *s);
    if (!s)
        return sono_fail_memory(err);
    s->store = *file;
    s->store.class = &npz_class;
    *out = &s->store;
    zlib_filefunc64_def stream = {.zopen64_file = open_stream,
                                  .zread_file = read_stream,
                                  .ztell64_file = tell_stream,
                                  .zseek64_file = seek_stream,
                                  .zclose_file = leave_stream,
                                  .zerror_file = leave_stream,
                                  .opaque = s};
    s->zip = unzOpen2_64("", &stream);
    return s->zip ? list_members(s, err) : fail_in(s, UNZ_BADZIPFILE, err);
}
