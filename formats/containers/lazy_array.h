/* An array of numbers that lies in a file and is read a slice at a time. Errors name no key. */
#ifndef SONO_FORMATS_CONTAINERS_LAZY_ARRAY_H
#define SONO_FORMATS_CONTAINERS_LAZY_ARRAY_H

#include "base/threads.h"
#include "formats/containers/scalar.h"

enum { SONO_LAZY_MAX_RANK = 8 };

/* Indices first to first + count - 1 along one axis, and all of every other axis. */
typedef struct {
    size_t axis, first, count;
} sono_slice;

/* A range of indices along every axis. */
typedef struct {
    size_t first[SONO_LAZY_MAX_RANK], count[SONO_LAZY_MAX_RANK];
} sono_lazy_box;

typedef struct sono_lazy_array sono_lazy_array;

/* Each kind of storage puts this at the start of its own record. */
struct sono_lazy_array {
    const sono_scalar *scalar;
    bool is_complex; /* a value is a (real, imaginary) pair of scalars */
    size_t rank;
    size_t shape[SONO_LAZY_MAX_RANK]; /* slowest first */
    size_t chunk[SONO_LAZY_MAX_RANK]; /* extent of what is stored as a unit; 0 if nothing is */
    const char *first_axis;           /* what a stack's parts stand for; otherwise NULL */
    bool is_reversed;  /* its user counts the axes fastest first, as in Fortran order */
    size_t held_bytes; /* memory that it keeps once it has been read from */

    /* An array has one of these two. Both give packed values in the machine's byte order. */
    sono_status (*read_run)(sono_lazy_array *array, void *to, size_t first_value, size_t n_values,
                            sono_threads *threads, sono_error *err);
    sono_status (*read_box)(sono_lazy_array *array, void *to, const sono_lazy_box *box,
                            sono_threads *threads, sono_error *err);
    void (*release)(sono_lazy_array *array); /* of what it owns; may be NULL */
};

/* An array like `layout` whose values lie end to end from `offset`. It borrows fd. */
sono_status sono_lazy_create_flat(sono_lazy_array **out, const sono_lazy_array *layout, int fd,
                                  size_t offset, bool big_endian, sono_error *err);

/* Joins n_parts arrays of one type and shape along a new slowest axis, opening each by its index.
 */
typedef sono_status sono_lazy_opener(sono_lazy_array **out, void *context, size_t index,
                                     sono_error *err);
sono_status sono_lazy_create_stack(sono_lazy_array **out, const char *axis, size_t n_parts,
                                   sono_lazy_opener *open_part, void *context, sono_error *err);

void sono_lazy_destroy(sono_lazy_array **array);

static inline size_t sono_lazy_value_bytes(const sono_lazy_array *a)
{
    return a->scalar->bytes * (a->is_complex ? 2 : 1);
}

/* Converts an axis from the numbering of the array's user to its index in `shape`. */
static inline size_t sono_lazy_stored_axis(const sono_lazy_array *a, size_t axis)
{
    return a->is_reversed && axis < a->rank ? a->rank - 1 - axis : axis;
}

/* Values in the axes from `first_axis` on. A size beyond any file's is given as 2^58. */
size_t sono_lazy_size(const sono_lazy_array *array, size_t first_axis);

sono_status sono_lazy_read(sono_lazy_array *array, void *to, sono_slice slice,
                           sono_threads *threads, sono_error *err);
sono_status sono_lazy_read_box(sono_lazy_array *array, void *to, const sono_lazy_box *box,
                               sono_threads *threads, sono_error *err);
sono_status sono_lazy_read_all(sono_lazy_array *array, void *to, sono_error *err);

/* A description for messages, such as "int16 [32, 128, 334]". */
typedef struct {
    char text[200];
} sono_lazy_text;

sono_lazy_text sono_lazy_describe(const sono_lazy_array *array);

#endif
