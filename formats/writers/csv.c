/* Tables as comma-separated text: a line of column names, and then the rows of all frames. */
#include <inttypes.h>
#include <stdio.h>

#include "base/os/locale.h"
#include "formats/writers/export.h"
#include "model/table.h"

enum { MOST_LINE_BYTES = (SONO_MAX_COLUMNS + 1) * SONO_NAME_BYTES + 1 };

typedef struct {
    char text[1 << 16];
    size_t n;
} csv;

static sono_status check(const sono_export_request *request, sono_error *err)
{
    if (sono_format_is_table(request->format))
        return SONO_OK;
    return sono_refuse(err, "path",
                       "\"%s\": a CSV file holds a table, but the input is %s; use .h5, .nii, .mat "
                       "or .npy",
                       request->path, sono_format_noun(request->format));
}

/* The frame's number is then the first column, so that its rows can be told from the next one's. */
static bool lacks_sequence(const sono_format *f) { return !sono_format_column(f, "sequence"); }

static sono_status begin(sono_export *e, sono_error *err)
{
    const sono_format *f = e->request.format;
    csv *c = e->state;
    char *to = stpcpy(c->text, lacks_sequence(f) ? "sequence," : "");
    (void)err;
    for (size_t i = 0; i < f->n_columns; i++)
        to = stpcpy(stpcpy(to, f->columns[i].name), i + 1 < f->n_columns ? "," : "\n");
    c->n = (size_t)(to - c->text);
    return SONO_OK;
}

/* Each number has the digits that give back its exact value. */
static int print_number(char *to, const char *number, sono_number_type type)
{
    int64_t whole;
    if (type != SONO_NUMBER_I64 && type != SONO_NUMBER_U64)
        return snprintf(to, SONO_NAME_BYTES, "%.*g,", type == SONO_NUMBER_F32 ? 9 : 17,
                        sono_number_load(number, type));
    memcpy(&whole, number, sizeof whole);
    return type == SONO_NUMBER_I64 ? snprintf(to, SONO_NAME_BYTES, "%" PRId64 ",", whole)
                                   : snprintf(to, SONO_NAME_BYTES, "%" PRIu64 ",", (uint64_t)whole);
}

static void print_row(csv *c, const sono_format *f, const char *row, const uint64_t *sequence)
{
    char *to = c->text + c->n;
    if (sequence)
        to += print_number(to, (const char *)sequence, SONO_NUMBER_U64);
    for (size_t i = 0; i < f->n_columns; i++)
        to += print_number(to, row + f->columns[i].offset, f->columns[i].type);
    to[-1] = '\n';
    c->n = (size_t)(to - c->text);
}

static sono_status flush(sono_export *e, sono_error *err)
{
    csv *c = e->state;
    size_t n = c->n;
    c->n = 0;
    return sono_export_write(e, c->text, n, err);
}

static sono_status append(sono_export *e, const sono_frames *frame, sono_error *err)
{
    const sono_format *f = frame->format;
    const uint64_t *sequence = lacks_sequence(f) ? &frame->stamps->sequence : NULL;
    csv *c = e->state;
    sono_status status = SONO_OK;
    void *locale = sono_locale_use_plain();
    for (size_t i = 0; i < sono_table_n_rows(f, frame->data) && status == SONO_OK; i++) {
        print_row(c, f, (const char *)frame->data + i * f->row_bytes, sequence);
        if (c->n + MOST_LINE_BYTES > sizeof c->text)
            status = flush(e, err);
    }
    sono_locale_restore(locale);
    return status;
}

const sono_export_format sono_export_csv = {
    .name = "CSV",
    .extensions = {".csv"},
    .state_bytes = sizeof(csv),
    .check = check,
    .begin = begin,
    .append = append,
    .end = flush,
};
