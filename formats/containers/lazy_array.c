#include "formats/containers/lazy_array.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/disk.h"

void sono_lazy_destroy(sono_lazy_array **array)
{
    if (*array && (*array)->release)
        (*array)->release(*array);
    free(*array);
    *array = NULL;
}

size_t sono_lazy_size(const sono_lazy_array *array, size_t first_axis)
{
    const size_t most = (size_t)1 << 58;
    size_t n = 1;
    for (size_t i = first_axis; i < array->rank; i++)
        if (__builtin_mul_overflow(n, array->shape[i], &n) || n > most)
            n = most;
    return n;
}

sono_lazy_text sono_lazy_describe(const sono_lazy_array *array)
{
    sono_lazy_text out;
    bool needs_word = array->is_complex && array->scalar->kind != 'f';
    int at = snprintf(out.text, sizeof out.text, "%s%s [", needs_word ? "complex " : "",
                      sono_scalar_name(array->scalar, array->is_complex));
    for (size_t i = 0; i < array->rank; i++)
        at += snprintf(out.text + at, sizeof out.text - (size_t)at, "%s%zu", i ? ", " : "",
                       array->shape[sono_lazy_stored_axis(array, i)]);
    snprintf(out.text + at, sizeof out.text - (size_t)at, "]");
    return out;
}

/* Runs of values at a fixed stride. */
typedef struct {
    size_t first, length, stride, count;
} runs;

/* Runs that lie close together are read with the gaps between them, since a call costs as much as
 * copying a page. */
static sono_status read_runs(sono_lazy_array *a, char *to, runs r, sono_threads *threads,
                             sono_error *err)
{
    enum { NEAR_BYTES = 4096 };
    _Alignas(16) char near_runs[16 * NEAR_BYTES];
    size_t bytes = sono_lazy_value_bytes(a);
    if (r.count == 1 || r.stride * bytes > NEAR_BYTES) {
        for (size_t i = 0; i < r.count; i++)
            SONO_TRY(a->read_run(a, to + i * r.length * bytes, r.first + i * r.stride, r.length,
                                 threads, err));
        return SONO_OK;
    }
    size_t n_at_once = sizeof near_runs / (r.stride * bytes);
    for (size_t i = 0; i < r.count; i += n_at_once) {
        size_t n = SONO_MIN(n_at_once, r.count - i);
        SONO_TRY(a->read_run(a, near_runs, r.first + i * r.stride, (n - 1) * r.stride + r.length,
                             NULL, err));
        for (size_t k = 0; k < n; k++)
            memcpy(to + (i + k) * r.length * bytes, near_runs + k * r.stride * bytes,
                   r.length * bytes);
    }
    return SONO_OK;
}

/* The last of the first n axes that a box does not cover, or axis 0. */
static size_t find_last_cut(const sono_lazy_array *a, const sono_lazy_box *box, size_t n)
{
    while (n > 1 && box->count[n - 1] == a->shape[n - 1])
        n--;
    return n ? n - 1 : 0;
}

/* The innermost axis that is cut sets the length of a run, and the next one how many runs share a
 * stride. The axes outside those are gone through one index at a time. */
static sono_status read_box_in_runs(sono_lazy_array *a, char *to, const sono_lazy_box *box,
                                    sono_threads *threads, sono_error *err)
{
    size_t inner = find_last_cut(a, box, a->rank), outer = find_last_cut(a, box, inner), n_sets = 1;
    runs r = {.length = box->count[inner] * sono_lazy_size(a, inner + 1),
              .stride = sono_lazy_size(a, inner),
              .count = 1};
    for (size_t i = 0; i < inner; i++)
        *(i < outer ? &n_sets : &r.count) *= box->count[i];
    for (size_t set = 0; set < n_sets; set++, to += r.count * r.length * sono_lazy_value_bytes(a)) {
        r.first = 0;
        for (size_t i = a->rank, rest = set; i--;) {
            r.first +=
                (box->first[i] + (i < outer ? rest % box->count[i] : 0)) * sono_lazy_size(a, i + 1);
            rest /= i < outer ? box->count[i] : 1;
        }
        SONO_TRY(read_runs(a, to, r, threads, err));
    }
    return SONO_OK;
}

static size_t count_values(const sono_lazy_box *box, size_t rank)
{
    size_t n = 1;
    for (size_t i = 0; i < rank; i++)
        n *= box->count[i];
    return n;
}

sono_status sono_lazy_read_box(sono_lazy_array *array, void *to, const sono_lazy_box *box,
                               sono_threads *threads, sono_error *err)
{
    if (!count_values(box, array->rank))
        return SONO_OK;
    return array->read_box ? array->read_box(array, to, box, threads, err)
                           : read_box_in_runs(array, to, box, threads, err);
}

sono_status sono_lazy_read(sono_lazy_array *array, void *to, sono_slice slice,
                           sono_threads *threads, sono_error *err)
{
    sono_lazy_box box = {0};
    memcpy(box.count, array->shape, sizeof box.count);
    box.first[slice.axis] = slice.first;
    box.count[slice.axis] = slice.count;
    return sono_lazy_size(array, 0) ? sono_lazy_read_box(array, to, &box, threads, err) : SONO_OK;
}

sono_status sono_lazy_read_all(sono_lazy_array *array, void *to, sono_error *err)
{
    return sono_lazy_read(array, to, (sono_slice){0, 0, array->shape[0]}, NULL, err);
}

typedef struct {
    sono_lazy_array array;
    int fd;
    size_t offset;
    bool swapped;
} flat;

static sono_status read_flat(sono_lazy_array *array, void *to, size_t first_value, size_t n_values,
                             sono_threads *threads, sono_error *err)
{
    const flat *f = (const flat *)array;
    size_t bytes = sono_lazy_value_bytes(array);
    int errnum =
        sono_disk_read(f->fd, to, n_values * bytes, f->offset + first_value * bytes, threads);
    if (errnum)
        return sono_disk_fail(err, errnum);
    if (f->swapped)
        sono_scalar_swap_bytes(to, n_values * bytes / array->scalar->bytes, array->scalar);
    return SONO_OK;
}

sono_status sono_lazy_create_flat(sono_lazy_array **out, const sono_lazy_array *layout, int fd,
                                  size_t offset, bool big_endian, sono_error *err)
{
    flat *f = malloc(sizeof *f);
    if (!f)
        return sono_fail_memory(err);
    *f = (flat){
        .array = {.scalar = layout->scalar,
                  .is_complex = layout->is_complex,
                  .rank = layout->rank,
                  .is_reversed = layout->is_reversed,
                  .read_run = read_flat},
        .fd = fd,
        .offset = offset,
        .swapped = big_endian != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__),
    };
    memcpy(f->array.shape, layout->shape, sizeof layout->shape);
    *out = &f->array;
    return SONO_OK;
}

typedef struct {
    sono_lazy_array array;
    sono_lazy_array *parts[];
} stack;

static sono_status read_stack(sono_lazy_array *array, void *to, const sono_lazy_box *box,
                              sono_threads *threads, sono_error *err)
{
    stack *s = (stack *)array;
    sono_lazy_box within = {0};
    memcpy(within.first, box->first + 1, (array->rank - 1) * sizeof *box->first);
    memcpy(within.count, box->count + 1, (array->rank - 1) * sizeof *box->count);
    size_t part_bytes = count_values(&within, array->rank - 1) * sono_lazy_value_bytes(array);
    for (size_t i = 0; i < box->count[0]; i++)
        SONO_TRY(sono_lazy_read_box(s->parts[box->first[0] + i], (char *)to + i * part_bytes,
                                    &within, threads, err));
    return SONO_OK;
}

static void release_stack(sono_lazy_array *array)
{
    for (size_t i = 0; i < array->shape[0]; i++)
        sono_lazy_destroy(&((stack *)array)->parts[i]);
}

static bool are_alike(const sono_lazy_array *a, const sono_lazy_array *b)
{
    return a->scalar == b->scalar && a->is_complex == b->is_complex && a->rank == b->rank &&
           memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

static sono_status fill_stack(stack *s, sono_lazy_opener *open_part, void *context, sono_error *err)
{
    sono_lazy_array *a = &s->array;
    for (size_t i = 0; i < a->shape[0]; i++) {
        SONO_TRY(open_part(&s->parts[i], context, i, err));
        if (!are_alike(s->parts[0], s->parts[i]))
            return sono_refuse(err, NULL, "entry %zu is %s, but entry 0 is %s", i,
                               sono_lazy_describe(s->parts[i]).text,
                               sono_lazy_describe(s->parts[0]).text);
        a->held_bytes += s->parts[i]->held_bytes;
    }
    const sono_lazy_array *part = s->parts[0];
    if (part->rank == SONO_LAZY_MAX_RANK)
        return sono_refuse(err, NULL, "has more than %d axes", SONO_LAZY_MAX_RANK);
    a->scalar = part->scalar;
    a->is_complex = part->is_complex;
    a->rank = part->rank + 1;
    memcpy(a->shape + 1, part->shape, part->rank * sizeof *a->shape);
    memcpy(a->chunk + 1, part->chunk, part->rank * sizeof *a->chunk);
    return SONO_OK;
}

sono_status sono_lazy_create_stack(sono_lazy_array **out, const char *axis, size_t n_parts,
                                   sono_lazy_opener *open_part, void *context, sono_error *err)
{
    enum { MOST_PARTS = 1 << 20 };
    if (n_parts < 1 || n_parts > MOST_PARTS)
        return sono_refuse(err, NULL, "need 1 to %d entries, got %zu", MOST_PARTS, n_parts);
    stack *s = calloc(1, sizeof *s + n_parts * sizeof(sono_lazy_array *));
    if (!s)
        return sono_fail_memory(err);
    s->array = (sono_lazy_array){
        .shape = {n_parts}, .first_axis = axis, .read_box = read_stack, .release = release_stack};
    *out = &s->array;
    sono_status status = fill_stack(s, open_part, context, err);
    if (status != SONO_OK)
        sono_lazy_destroy(out);
    return status;
}
