/* NumPy's .npy, version 1: a Python dict, as text, and then the values of one array. Tables make
 * one structured array that lists all their rows. */
#include <stdio.h>

#include "formats/writers/export.h"
#include "model/table.h"

enum { ALIGNMENT = 64, MOST_HEADER_BYTES = 2048, LENGTH_AT = 8, TEXT_AT = 10 };

typedef struct {
    char text[MOST_HEADER_BYTES];
    size_t n;
} header;

#define PRINT(h, ...)                                                                              \
    ((h)->n += (size_t)snprintf((h)->text + (h)->n, sizeof(h)->text - (h)->n, __VA_ARGS__))

static void print_number_type(header *h, char kind, size_t bytes)
{
    PRINT(h, "'<%c%zu'", kind, bytes);
}

/* A field with no name is padding. */
static void print_row_type(header *h, const sono_format *f)
{
    size_t at = 0;
    PRINT(h, "[");
    for (const sono_field_spec *c = f->columns; c < f->columns + f->n_columns; c++) {
        if (c->offset > at)
            PRINT(h, "('', '|V%zu'), ", c->offset - at);
        PRINT(h, "('%s', ", c->name);
        print_number_type(h, *sono_number_names[c->type], sono_number_bytes(c->type));
        PRINT(h, "), ");
        at = c->offset + sono_number_bytes(c->type);
    }
    if (f->row_bytes > at)
        PRINT(h, "('', '|V%zu')", f->row_bytes - at);
    PRINT(h, "]");
}

static void print_value_type(header *h, sono_dtype dtype)
{
    if (sono_dtype_is_integer(dtype))
        print_number_type(h, 'i', sono_dtype_bytes(sono_dtype_real(dtype)));
    else
        print_number_type(h, sono_dtype_is_complex(dtype) ? 'c' : 'f', sono_dtype_bytes(dtype));
}

/* The count is padded, so that the header's length does not depend on it. */
static header make_header(const sono_format *f, size_t count)
{
    header h = {"\x93NUMPY\x01", TEXT_AT};
    bool is_table = sono_format_is_table(f);
    sono_layout layout = sono_format_layout(f);
    PRINT(&h, "{'descr': ");
    if (is_table)
        print_row_type(&h, f);
    else
        print_value_type(&h, f->dtype);
    PRINT(&h, ", 'fortran_order': False, 'shape': (%20zu,", count);
    for (size_t i = 0; !is_table && i < layout.rank; i++)
        PRINT(&h, " %zu,", layout.shape[i]);
    PRINT(&h, ")}");
    PRINT(&h, "%*s\n", (int)(sono_round_up(h.n + 1, ALIGNMENT) - h.n - 1), "");
    h.text[LENGTH_AT] = (char)((h.n - TEXT_AT) & 255);
    h.text[LENGTH_AT + 1] = (char)((h.n - TEXT_AT) >> 8);
    return h;
}

static sono_status begin(sono_export *e, sono_error *err)
{
    const header h = make_header(e->request.format, 0);
    return sono_export_write(e, h.text, h.n, err);
}

static sono_status append(sono_export *e, const sono_frames *frame, sono_error *err)
{
    const sono_format *f = frame->format;
    bool is_table = sono_format_is_table(f);
    size_t n = is_table ? sono_table_n_rows(f, frame->data) : 1;
    *(size_t *)e->state += n;
    return sono_export_write(e, frame->data, n * (is_table ? f->row_bytes : sono_format_bytes(f)),
                             err);
}

static sono_status end(sono_export *e, sono_error *err)
{
    const header h = make_header(e->request.format, *(size_t *)e->state);
    return sono_export_write_to(e, e->lock.fd, &(size_t){0}, h.text, h.n, err);
}

const sono_export_format sono_export_npy = {
    .name = "NumPy",
    .extensions = {".npy"},
    .state_bytes = sizeof(size_t), /* the length of the first axis so far */
    .begin = begin,
    .append = append,
    .end = end,
};
