#include "formats/containers/csv_table.h"

#include <csv.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/free_bytes.h"
#include "base/list.h"
#include "base/os/disk.h"
#include "base/os/file.h"
#include "base/os/locale.h"
#include "formats/containers/store.h"

enum { MOST_FILE_MIB = 1024, SHOWN_BYTES = 32 };

typedef struct {
    size_t n_cells, n_numbers;
    size_t n_filled;      /* the cells up to the last that is not empty */
    size_t first_other;   /* the first cell that is no number, from 1; or 0 */
    bool numbers_columns; /* as ",0,1,2" does */
    char other[SHOWN_BYTES], first[SHOWN_BYTES];
} row;

typedef struct {
    sono_csv_table *table;
    char delimiter;
    size_t n_values, line;
    int line_end;
    row row, heading;
    size_t heading_line;

    /* Where commas do not part the cells, they may be decimal marks or part thousands. */
    char mark;
    bool mark_is_decimal;

    sono_status status;
    sono_error *err;
} parser;

bool sono_csv_counts_up(const double *values, size_t n, size_t step)
{
    for (size_t i = 0; i < n; i++)
        if (values[i * step] != values[0] + (double)i)
            return false;
    return n && (values[0] == 0 || values[0] == 1);
}

/* As in 1,234: up to three digits that do not start with 0, the mark, and three more. */
static bool may_part_thousands(const char *number, const char *mark)
{
    number += *number == '-' || *number == '+';
    return *number != '0' && mark > number && mark - number <= 3 &&
           strspn(mark + 1, "0123456789") == 3 && !mark[4];
}

static bool read_number(double *out, parser *p, char *text)
{
    char *mark = strpbrk(text, p->delimiter == ',' ? "." : ".,"), *end;
    const char written = *(mark ? mark : "");
    if (mark)
        *mark = '.';
    *out = strtod(text, &end);
    if (mark)
        *mark = written;
    if (end == text || *end || (mark && p->mark && written != p->mark))
        return false;
    if (mark) {
        p->mark = written;
        p->mark_is_decimal |=
            (written == '.' && p->delimiter != ';') || !may_part_thousands(text, mark);
    }
    return true;
}

static void end_cell(void *cell, size_t length, void *context)
{
    parser *p = context;
    row *r = &p->row;
    char nothing = '\0', *text = length ? cell : &nothing;
    double value;
    if (p->status != SONO_OK || (!length && p->delimiter == ' '))
        return;
    if (!r->n_cells++)
        snprintf(r->first, sizeof r->first, "%s", text);
    r->n_filled = length ? r->n_cells : r->n_filled;
    if (read_number(&value, p, text)) {
        double *added = SONO_LIST_EXTEND(p->table->values, p->n_values);
        if (added)
            *added = value;
        else
            p->status = sono_fail_memory(p->err);
        r->n_numbers++;
    } else if (!r->first_other) {
        r->first_other = r->n_cells;
        snprintf(r->other, sizeof r->other, "%s", text);
    }
}

static sono_status refuse_cell(const row *r, size_t line, sono_error *err)
{
    return sono_refuse(err, NULL, "line %zu, column %zu: need a number, got \"%s\"", line,
                       r->first_other, r->other);
}

/* A first row of samples with a damaged cell must not pass for a heading, but pandas writes
 * ",0,1,2" over a column of row numbers and three of data. */
static sono_status check_heading(const parser *p, sono_error *err)
{
    sono_csv_table *t = p->table;
    const row *h = &p->heading;
    t->has_names = h->n_filled == t->n_columns;
    snprintf(t->first_name, sizeof t->first_name, "%s", h->first);
    if (t->has_names && h->n_numbers && !h->numbers_columns)
        return refuse_cell(h, p->heading_line, err);
    return SONO_OK;
}

static sono_status take_row(parser *p, sono_error *err)
{
    sono_csv_table *t = p->table;
    const row *r = &p->row;
    if (r->n_numbers < r->n_filled) {
        if (t->n_rows)
            return refuse_cell(r, p->line, err);
        t->n_headings++;
        p->heading = *r;
        p->heading.numbers_columns = r->first_other == 1 && r->n_numbers + 1 == r->n_filled &&
                                     sono_csv_counts_up(t->values, r->n_numbers, 1);
        p->heading_line = p->line;
        p->n_values = 0;
        p->mark = 0;
        p->mark_is_decimal = false;
        return SONO_OK;
    }
    if (!t->n_rows++) {
        t->n_columns = r->n_numbers;
        return check_heading(p, err);
    }
    if (r->n_numbers != t->n_columns)
        return sono_refuse(err, NULL, "line %zu has %zu numbers, but those above it have %zu",
                           p->line, r->n_numbers, t->n_columns);
    return SONO_OK;
}

static void end_row(int ending, void *context)
{
    parser *p = context;
    if (p->status == SONO_OK && p->row.n_filled)
        p->status = take_row(p, p->err);
    p->line += !(ending == '\n' && p->line_end == '\r' && !p->row.n_cells);
    p->line_end = ending;
    p->row = (row){0};
}

/* The last line holds numbers, whatever stands above them. */
static char find_delimiter(const char *text, size_t bytes)
{
    const char *end = text + bytes;
    while (end > text && isspace((unsigned char)end[-1]))
        end--;
    const char *line = end;
    while (line > text && line[-1] != '\n' && line[-1] != '\r')
        line--;
    for (const char *c = ";\t,"; *c; c++)
        if (memchr(line, *c, (size_t)(end - line)))
            return *c;
    return ' ';
}

static sono_status parse(sono_csv_table *out, const char *text, size_t bytes, sono_error *err)
{
    if (memchr(text, 0, bytes))
        return sono_refuse(err, NULL, "is not UTF-8 text; save it as CSV in that encoding");
    const size_t mark_bytes = bytes >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    parser p = {.table = out, .delimiter = find_delimiter(text, bytes), .line = 1, .err = err};
    struct csv_parser csv;
    csv_init(&csv, CSV_REPALL_NL | CSV_APPEND_NULL);
    csv_set_delim(&csv, (unsigned char)p.delimiter);
    csv_set_blk_size(&csv, 1 << 16);
    void *locale = sono_locale_use_plain();
    const bool is_parsed = csv_parse(&csv, text + mark_bytes, bytes - mark_bytes, end_cell, end_row,
                                     &p) == bytes - mark_bytes;
    if (is_parsed)
        csv_fini(&csv, end_cell, end_row, &p);
    sono_locale_restore(locale);
    csv_free(&csv);
    SONO_TRY(p.status);
    if (!is_parsed)
        return sono_fail_memory(err);
    if (!out->n_rows)
        return p.heading_line ? refuse_cell(&p.heading, p.heading_line, err)
                              : sono_refuse(err, NULL, "holds no numbers");
    if (p.mark && !p.mark_is_decimal)
        return sono_refuse(err, NULL,
                           "its numbers are like 1%c234, which may be a thousand or one; save them "
                           "with no mark between thousands, or with more decimals",
                           p.mark);
    return SONO_OK;
}

static sono_status read_open_file(sono_csv_table *out, int fd, size_t bytes, sono_error *err)
{
    if (bytes > (size_t)MOST_FILE_MIB << 20)
        return sono_refuse(err, NULL, "a CSV file is at most %d MiB", MOST_FILE_MIB);
    /* Two bytes of text may be a number of eight. */
    SONO_TRY(sono_host_check_free_bytes(bytes, 5, NULL, "bytes of CSV", err));
    char *text = malloc(bytes + 1);
    if (!text)
        return sono_fail_memory(err);
    const int errnum = sono_disk_read(fd, text, bytes, 0, NULL);
    const sono_status status = errnum ? sono_disk_fail(err, errnum) : parse(out, text, bytes, err);
    free(text);
    return status;
}

sono_status sono_csv_read(sono_csv_table *out, const char *path, sono_error *err)
{
    int fd;
    size_t bytes;
    *out = (sono_csv_table){0};
    SONO_TRY(sono_store_open_file(&fd, &bytes, path, err));
    const sono_status status = read_open_file(out, fd, bytes, err);
    sono_file_close(fd);
    return status;
}
