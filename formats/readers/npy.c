/* NumPy's .npy, versions 1 to 3: a Python dict, as text, and then the values of one array. */
#include "formats/readers/npy.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/disk.h"
#include "base/os/file.h"
#include "formats/input.h"

static const char magic[] = "\x93NUMPY";

enum { MAGIC_BYTES = sizeof magic - 1, MOST_HEADER_BYTES = 1 << 16 };

typedef struct {
    int fd;
    size_t file_bytes, values_at, spare_bytes;
    bool big_endian;
    const char *start; /* if it is not NULL, the header is read from there and not from fd */
    size_t start_bytes;
} npy;

static bool recognise(sono_input *input)
{
    sono_store file = {0};
    if (input->store ||
        sono_store_open_file(&file.fd, &file.file_bytes, input->path, &input->fault))
        return false;
    bool found = sono_store_holds_at(&file, 0, magic, MAGIC_BYTES);
    sono_file_close(file.fd);
    sono_store_check(&file, SONO_OK, &input->fault);
    return found;
}

static sono_status read_bytes(void *to, const npy *n, size_t bytes, size_t at, sono_error *err)
{
    int errnum = !n->start                     ? sono_disk_read(n->fd, to, bytes, at, NULL)
                 : at + bytes > n->start_bytes ? ENODATA
                                               : 0;
    if (n->start && !errnum)
        memcpy(to, n->start + at, bytes);
    if (errnum == ENODATA)
        return sono_refuse(err, "header", "the file is truncated");
    return errnum ? sono_disk_fail(err, errnum) : SONO_OK;
}

/* After the magic come a major and a minor version, and the header's length: two bytes in version
 * 1, and then four. */
static sono_status read_header(char **out, npy *n, sono_error *err)
{
    unsigned char start[6];
    SONO_TRY(read_bytes(start, n, sizeof start, MAGIC_BYTES, err));
    if (start[0] < 1 || start[0] > 3)
        return sono_refuse(err, "version", "need 1 to 3, got %d", start[0]);
    size_t length_bytes = start[0] == 1 ? 2 : 4, at = MAGIC_BYTES + 2 + length_bytes, bytes = 0;
    for (size_t i = length_bytes; i--;)
        bytes = bytes << 8 | start[2 + i];
    if (bytes > MOST_HEADER_BYTES)
        return sono_refuse(err, "header", "is damaged: it claims %zu bytes", bytes);
    if (!(*out = calloc(bytes + 1, 1)))
        return sono_fail_memory(err);
    n->values_at = at + bytes;
    return read_bytes(*out, n, bytes, at, err);
}

/* The text from a key's value on; empty if there is no such key. */
static const char *find_value(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static sono_status read_type(sono_lazy_array *layout, npy *n, const char *header, sono_error *err)
{
    const char *descr = find_value(header, "descr");
    if (strncmp(descr, "|O", 2) == 0)
        return sono_refuse(err, "descr", "the file holds pickled Python objects, not numbers");
    if (*descr && strchr("<>|", descr[0]) && descr[1]) {
        size_t bytes = strtoull(descr + 2, NULL, 10);
        n->big_endian = descr[0] == '>';
        layout->is_complex = descr[1] == 'c';
        layout->scalar = layout->is_complex ? sono_scalar_find('f', bytes / 2)
                                            : sono_scalar_find(descr[1], bytes);
    }
    if (layout->scalar && !(layout->is_complex && layout->scalar->is_widened))
        return SONO_OK;
    return sono_refuse(err, "descr",
                       "need integers, float16 to float64, complex64 or complex128, got \"%.*s\"",
                       (int)SONO_MIN(strcspn(descr, "'\"\n"), 40), descr);
}

static sono_status read_shape(sono_lazy_array *layout, const char *header, sono_error *err)
{
    const char *order = find_value(header, "fortran_order"), *at = find_value(header, "shape");
    layout->is_reversed = *order == 'T';
    if (*order != 'T' && *order != 'F')
        return sono_refuse(err, "fortran_order", "need True or False");
    if (*at++ != '(')
        return sono_refuse(err, "shape", "missing");
    size_t shape[SONO_LAZY_MAX_RANK], rank = 0;
    for (char *end; *at != ')'; at = end + strspn(end, "L, ")) {
        size_t length = strtoull(at, &end, 10);
        if (end == at || !length || rank == SONO_LAZY_MAX_RANK)
            return sono_refuse(err, "shape", "need up to %d lengths, each 1 or more",
                               SONO_LAZY_MAX_RANK);
        shape[rank++] = length;
    }
    layout->rank = rank;
    for (size_t i = 0; i < rank; i++)
        layout->shape[sono_lazy_stored_axis(layout, i)] = shape[i];
    return SONO_OK;
}

static sono_status read_layout(sono_lazy_array *layout, npy *n, sono_error *err)
{
    char *header = NULL;
    bool failed = read_header(&header, n, err) || read_type(layout, n, header, err) ||
                  read_shape(layout, header, err);
    free(header);
    if (failed)
        return err->status;
    size_t bytes = sono_lazy_size(layout, 0) * sono_lazy_value_bytes(layout);
    size_t held_bytes = n->file_bytes - n->values_at;
    if (held_bytes < bytes)
        return sono_refuse(err, "shape", "%s takes %zu bytes, but the file is truncated at %zu",
                           sono_lazy_describe(layout).text, bytes, held_bytes);
    n->spare_bytes = held_bytes - bytes;
    return SONO_OK;
}

static sono_status open_array(sono_lazy_array **out, npy *n, sono_error *err)
{
    sono_lazy_array layout = {0};
    SONO_TRY(read_layout(&layout, n, err));
    if (!layout.rank)
        return sono_refuse(err, "shape", "the file holds a single number");
    return sono_lazy_create_flat(out, &layout, n->fd, n->values_at, n->big_endian, err);
}

sono_status sono_npy_parse(sono_npy_header *out, const char *start, size_t start_bytes,
                           size_t file_bytes, sono_error *err)
{
    npy n = {.file_bytes = file_bytes, .start = start, .start_bytes = start_bytes};
    *out = (sono_npy_header){.layout.shape = {1}};
    if (start_bytes < MAGIC_BYTES || memcmp(start, magic, MAGIC_BYTES) != 0)
        return sono_refuse(err, NULL, "is not a NumPy array");
    SONO_TRY(read_layout(&out->layout, &n, err));
    out->layout.rank = SONO_MAX(out->layout.rank, 1);
    out->values_at = n.values_at;
    out->big_endian = n.big_endian;
    return SONO_OK;
}

sono_status sono_npy_open(sono_lazy_array **out, int fd, size_t file_bytes, sono_error *err)
{
    sono_store file = {.fd = fd};
    bool found = sono_store_holds_at(&file, 0, magic, MAGIC_BYTES);
    SONO_TRY(sono_store_check(&file, SONO_OK, err));
    return found ? open_array(out, &(npy){.fd = fd, .file_bytes = file_bytes}, err) : SONO_OK;
}

static sono_status open_npy(sono_input *s, sono_error *err)
{
    npy *n = s->state;
    sono_axis_order order;
    SONO_TRY(sono_store_open_file(&n->fd, &n->file_bytes, s->path, err));
    SONO_TRY(open_array(&s->array, n, err));
    if (n->spare_bytes)
        sono_input_warn(s, "%zu bytes follow the array, and are not read", n->spare_bytes);
    SONO_TRY(sono_input_note(s, err, "the array is %s%s", sono_lazy_describe(s->array).text,
                             s->array->is_reversed ? ", in Fortran order" : ""));
    SONO_TRY(sono_input_axes(&order, s, err));
    return sono_input_blame(s, "axes", sono_input_use_array(s, order, err));
}

static void release(sono_input *input)
{
    const npy *n = input->state;
    if (n->fd >= 0)
        sono_file_close(n->fd);
}

const sono_file_format sono_file_npy = {
    .name = "NumPy",
    .takes = SONO_TAKES_AXES,
    .state_bytes = sizeof(npy),
    .recognise = recognise,
    .open = open_npy,
    .release = release,
};
