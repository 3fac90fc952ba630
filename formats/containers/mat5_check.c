#include "formats/containers/mat5_check.h"

#include <errno.h>
#include <matio.h>
#include <zlib.h>

#include "base/free_bytes.h"
#include "base/os/disk.h"

enum { HEADER_BYTES = 128, TAG_BYTES = 8, DEEPEST = 64, BUFFER_BYTES = 1 << 14 };

/* matio keeps a record for each, and a compressed file can hold a hundred in a byte. */
enum { MOST_ENTRIES = 1 << 24, ENTRY_BYTES = 256 };

/* A place in the file, or in the inflated bytes of one variable. */
typedef struct {
    int fd;
    bool swapped, inflating, inflated_all;
    size_t at, end;   /* in the file */
    int errnum;       /* of a read that failed within the file */
    size_t n_entries; /* variables, cells and fields so far */
    z_stream zlib;
    unsigned char input[BUFFER_BYTES], skipped[BUFFER_BYTES];
} cursor;

typedef struct {
    uint32_t type;
    size_t bytes;
    size_t stored_bytes; /* after the tag, with padding; 0 when the data is within the tag */
    uint32_t small_data;
} tag;

static bool read_at(cursor *c, void *to, size_t bytes, size_t at)
{
    int errnum = sono_disk_read(c->fd, to, bytes, at, NULL);
    if (errnum && errnum != ENODATA)
        c->errnum = errnum;
    return !errnum;
}

static bool refill(cursor *c)
{
    size_t n = SONO_MIN(sizeof c->input, c->end - c->at);
    c->zlib.next_in = c->input;
    c->zlib.avail_in = (uInt)n;
    c->at += n;
    return read_at(c, c->input, n, c->at - n);
}

static bool inflate_next(cursor *c, void *to, size_t bytes)
{
    c->zlib.next_out = to;
    c->zlib.avail_out = (uInt)bytes;
    for (int result = Z_OK; result == Z_OK && c->zlib.avail_out && !c->inflated_all;) {
        result = c->zlib.avail_in || refill(c) ? inflate(&c->zlib, Z_NO_FLUSH) : Z_ERRNO;
        c->inflated_all = result == Z_STREAM_END;
    }
    c->zlib.next_out = NULL;
    return c->zlib.avail_out == 0;
}

static bool skip(cursor *c, size_t bytes)
{
    if (!c->inflating)
        return (c->at += bytes) <= c->end;
    for (size_t n; bytes; bytes -= n)
        if (!inflate_next(c, c->skipped, n = SONO_MIN(bytes, sizeof c->skipped)))
            return false;
    return true;
}

static bool read_word(cursor *c, uint32_t *word)
{
    bool ok = c->inflating ? inflate_next(c, word, sizeof *word)
                           : read_at(c, word, sizeof *word, c->at) && skip(c, sizeof *word);
    if (ok && c->swapped)
        *word = __builtin_bswap32(*word);
    return ok;
}

/* Takes the whole element out of *left, the bytes that remain of its parent. */
static bool read_tag(cursor *c, tag *t, size_t *left)
{
    uint32_t first = 0, second = 0;
    if (*left < TAG_BYTES || !read_word(c, &first) || !read_word(c, &second))
        return false;
    *left -= TAG_BYTES;
    if (first >> 16) {
        *t = (tag){.type = first & 0xFFFF, .bytes = first >> 16, .small_data = second};
        return t->bytes <= sizeof second;
    }
    size_t padded = first == MAT_T_COMPRESSED ? second : sono_round_up(second, TAG_BYTES);
    *t = (tag){.type = first, .bytes = second, .stored_bytes = SONO_MIN(padded, *left)};
    *left -= t->stored_bytes;
    return t->bytes <= t->stored_bytes;
}

static bool skip_element(cursor *c, tag *t, size_t *left)
{
    return read_tag(c, t, left) && skip(c, t->stored_bytes);
}

static bool read_size(cursor *c, size_t *n_values, size_t *left)
{
    tag t;
    if (!read_tag(c, &t, left) || t.type != MAT_T_INT32 || t.bytes < 8 || t.bytes % 4)
        return false;
    *n_values = 1;
    for (size_t i = 0; i < t.bytes / 4; i++) {
        uint32_t length = 0;
        if (!read_word(c, &length) || length > INT32_MAX ||
            __builtin_mul_overflow(*n_values, length, n_values))
            return false;
    }
    return skip(c, t.stored_bytes - t.bytes);
}

static bool check_values(cursor *c, size_t n_values, size_t *left)
{
    tag t;
    if (!skip_element(c, &t, left))
        return false;
    size_t value_bytes = Mat_SizeOf((enum matio_types)t.type);
    return t.type <= MAT_T_UINT64 && value_bytes && t.bytes % value_bytes == 0 &&
           t.bytes / value_bytes == n_values;
}

/* matio allocates what a text's or a sparse array's own tags and lengths say. */
static bool check_parts(cursor *c, size_t n_characters, size_t *left)
{
    enum { MOST_BLANKS = 1 << 16 }; /* old MATLABs store none of a blank text */
    size_t bytes = 0;
    for (tag t; *left >= TAG_BYTES; bytes += t.bytes)
        if (!skip_element(c, &t, left))
            return false;
    return n_characters <= SONO_MAX(bytes, (size_t)MOST_BLANKS);
}

static bool count_fields(cursor *c, size_t *n_fields, size_t *left)
{
    tag length, names;
    if (!read_tag(c, &length, left) || length.stored_bytes || !skip_element(c, &names, left))
        return false;
    *n_fields = length.small_data ? names.bytes / length.small_data : 0;
    return *n_fields * length.small_data == names.bytes;
}

static bool check_matrix(cursor *c, const tag *matrix, size_t depth);

static bool check_children(cursor *c, size_t n, size_t *left, size_t depth)
{
    c->n_entries += SONO_MIN(n, (size_t)MOST_ENTRIES + 1);
    if (c->n_entries > MOST_ENTRIES)
        return false;
    for (tag t; n; n--)
        if (!read_tag(c, &t, left) || !check_matrix(c, &t, depth + 1))
            return false;
    return true;
}

static bool check_matrix(cursor *c, const tag *matrix, size_t depth)
{
    size_t left = matrix->stored_bytes, n = 0, n_fields = 1;
    uint32_t flags = 0;
    tag t;
    if (matrix->type != MAT_T_MATRIX || depth > DEEPEST)
        return false;
    if (left == 0)
        return true;
    if (!read_tag(c, &t, &left) || t.bytes != 8 || !read_word(c, &flags) || !skip(c, 4))
        return false;
    uint32_t class = flags & 0xFF;
    /* Class objects have a layout of their own, and are never read. */
    if (class == MAT_C_OPAQUE)
        return skip(c, left);
    if (class > MAT_C_OPAQUE || !read_size(c, &n, &left) || !skip_element(c, &t, &left))
        return false;
    if (class >= MAT_C_DOUBLE && class <= MAT_C_UINT64)
        return check_values(c, n, &left) &&
               (!(flags & MAT_F_COMPLEX) || check_values(c, n, &left)) && skip(c, left);
    if (class == MAT_C_CHAR || class == MAT_C_SPARSE)
        return check_parts(c, class == MAT_C_CHAR ? n : 0, &left) && skip(c, left);
    if (class == MAT_C_STRUCT && !count_fields(c, &n_fields, &left))
        return false;
    if ((class == MAT_C_STRUCT || class == MAT_C_CELL || class == MAT_C_FUNCTION) &&
        (__builtin_mul_overflow(n, n_fields, &n) || !check_children(c, n, &left, depth)))
        return false;
    return skip(c, left);
}

static bool check_compressed(cursor *c)
{
    size_t left = SIZE_MAX;
    tag t;
    c->zlib = (z_stream){0};
    if (inflateInit(&c->zlib) != Z_OK)
        return false;
    c->inflating = true;
    c->inflated_all = false;
    bool ok = read_tag(c, &t, &left) && check_matrix(c, &t, 0);
    /* zlib compares its checksum at the end of the stream. */
    while (ok && inflate_next(c, c->skipped, sizeof c->skipped))
        continue;
    c->inflating = false;
    inflateEnd(&c->zlib);
    return ok && c->inflated_all;
}

static sono_status check_variables(size_t *n_variables, cursor *c, const sono_store *file,
                                   sono_error *err)
{
    *n_variables = 0;
    for (size_t start = HEADER_BYTES; start < file->file_bytes; start = c->end, ++*n_variables) {
        size_t left = file->file_bytes - start;
        tag t;
        c->at = start;
        c->end = file->file_bytes;
        if (!read_tag(c, &t, &left))
            return sono_refuse(err, NULL,
                               "the file is truncated: it ends at byte %zu, within the variable "
                               "that starts at byte %zu",
                               file->file_bytes, start);
        c->end = c->at + t.stored_bytes;
        c->n_entries++;
        bool ok = t.type == MAT_T_COMPRESSED ? check_compressed(c) : check_matrix(c, &t, 0);
        if (c->n_entries > MOST_ENTRIES)
            return sono_refuse(err, NULL, "is damaged, or has more than %d cells and fields",
                               MOST_ENTRIES);
        if (!ok)
            return sono_refuse(err, NULL, "the variable that starts at byte %zu is damaged", start);
    }
    return sono_host_check_free_bytes(c->n_entries, ENTRY_BYTES, NULL, "cells and fields", err);
}

sono_status sono_mat5_check(size_t *n_variables, const sono_store *file, sono_error *err)
{
    uint16_t ending[2] = {0}; /* the version, and a mark of the byte order */
    int errnum =
        sono_disk_read(file->fd, ending, sizeof ending, HEADER_BYTES - sizeof ending, NULL);
    if (errnum)
        return sono_disk_fail(err, errnum);
    cursor c = {.fd = file->fd, .swapped = ending[1] == ('I' << 8 | 'M')};
    /* matio would take it for v4 or open it as HDF5, with none of our checks. */
    if ((!c.swapped && ending[1] != ('M' << 8 | 'I')) ||
        (c.swapped ? __builtin_bswap16(ending[0]) : ending[0]) != MAT_FT_MAT5)
        return sono_refuse(err, NULL, "its MAT header is damaged");
    sono_status status = check_variables(n_variables, &c, file, err);
    return c.errnum ? sono_disk_fail(err, c.errnum) : status;
}
