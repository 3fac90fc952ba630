#include "formats/readers/verasonics/workspace.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    size_t entry, n_rows;
    sono_numbers numbers;
} reading;

typedef struct sono_workspace_field {
    const char *name;
    sono_entries *entries; /* NULL if it is absent */
    reading last, model;
    struct sono_workspace_field *next;
} field;

void sono_workspace_release(sono_workspace *w)
{
    for (field *f; (f = w->fields);) {
        w->fields = f->next;
        free(f->entries);
        free(f->last.numbers.values);
        free(f->model.numbers.values);
        free(f);
    }
}

/* NULL once the workspace has failed. */
static field *find_field(sono_workspace *w, const char *name)
{
    if (w->status != SONO_OK)
        return NULL;
    for (field *f = w->fields; f; f = f->next)
        if (strcmp(f->name, name) == 0)
            return f;
    field *f = malloc(sizeof *f);
    if (!f) {
        w->status = sono_fail_memory(w->err);
        return NULL;
    }
    *f = (field){.name = name, .last.entry = SIZE_MAX, .model.entry = SIZE_MAX, .next = w->fields};
    w->fields = f;
    w->status = w->store->class->list(&f->entries, w->store, name, w->err);
    if (w->status == SONO_OK)
        return f;
    sono_error_prefix(w->err, "%s", name);
    return NULL;
}

size_t sono_workspace_count(sono_workspace *w, const char *name)
{
    const field *f = find_field(w, name);
    return f && f->entries ? f->entries->count : 0;
}

/* Keeps a failure, and says where it lies. The plain name comes first, to be searched for. */
static void keep(sono_workspace *w, sono_status status, const char *name, size_t entry)
{
    if (status == SONO_OK)
        return;
    const char *dot = strrchr(name, '.');
    if (sono_workspace_count(w, name) < 2 && entry == 0)
        sono_error_prefix(w->err, "%s", name);
    else if (dot)
        sono_error_prefix(w->err, "%s, in %.*s(%zu)", name, (int)(dot - name), name, entry + 1);
    else
        sono_error_prefix(w->err, "%s{%zu}", name, entry + 1);
    w->status = status;
}

sono_status sono_workspace_refuse(sono_workspace *w, const char *name, size_t entry,
                                  const char *format, ...)
{
    if (!find_field(w, name))
        return w->status;
    char cause[512];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    keep(w, sono_refuse(w->err, NULL, "%s", cause), name, entry);
    return w->status;
}

sono_lazy_array *sono_workspace_open(sono_workspace *w, const char *name, size_t entry)
{
    sono_lazy_array *array = NULL;
    if (entry >= sono_workspace_count(w, name))
        return NULL;
    const sono_entries *entries = find_field(w, name)->entries;
    keep(w, entries->open(&array, entries, entry, w->err), name, entry);
    if (array && !sono_lazy_size(array, 0))
        sono_lazy_destroy(&array);
    return array;
}

static sono_matrix read_entry(sono_workspace *w, const field *f, reading *r, size_t entry)
{
    if (r->entry != entry) {
        free(r->numbers.values);
        *r = (reading){.entry = entry};
        sono_lazy_array *array = sono_workspace_open(w, f->name, entry);
        if (array) {
            r->n_rows = array->shape[array->rank - 1];
            keep(w, sono_numbers_read(&r->numbers, array, w->err), f->name, entry);
        }
        sono_lazy_destroy(&array);
        for (size_t i = 0; i < r->numbers.count; i++)
            if (!isfinite(r->numbers.values[i]))
                sono_workspace_refuse(w, f->name, entry, "need finite numbers, got %g",
                                      r->numbers.values[i]);
    }
    return (sono_matrix){r->numbers.values, w->status == SONO_OK ? r->numbers.count : 0, r->n_rows};
}

sono_matrix sono_workspace_find(sono_workspace *w, const char *name, size_t entry)
{
    field *f = find_field(w, name);
    return f ? read_entry(w, f, &f->last, entry) : (sono_matrix){0};
}

sono_matrix sono_workspace_matrix(sono_workspace *w, const char *name, size_t entry)
{
    sono_matrix m = sono_workspace_find(w, name, entry);
    if (!m.count)
        sono_workspace_refuse(w, name, entry, "missing");
    return m;
}

double sono_workspace_number(sono_workspace *w, const char *name, size_t entry, double min,
                             double max, const char *unit)
{
    sono_matrix m = sono_workspace_matrix(w, name, entry);
    if (m.count != 1)
        sono_workspace_refuse(w, name, entry, "need one number, got %zu", m.count);
    else if (m.values[0] < min || m.values[0] > max)
        sono_workspace_refuse(w, name, entry, "need %.10g to %.10g%s%s, got %.10g", min, max,
                              *unit ? " " : "", unit, m.values[0]);
    else
        return m.values[0];
    return min;
}

size_t sono_workspace_integer(sono_workspace *w, const char *name, size_t entry, size_t min,
                              size_t max)
{
    double value = sono_workspace_number(w, name, entry, (double)min, (double)max, "");
    if (value != floor(value))
        sono_workspace_refuse(w, name, entry, "need a whole number, got %g", value);
    return (size_t)value;
}

size_t sono_workspace_integer_or(sono_workspace *w, const char *name, size_t entry, size_t min,
                                 size_t max, size_t absent)
{
    return sono_workspace_has(w, name, entry) ? sono_workspace_integer(w, name, entry, min, max)
                                              : absent;
}

sono_word sono_workspace_word(sono_workspace *w, const char *name, size_t entry)
{
    sono_word word = {""};
    sono_matrix m = sono_workspace_find(w, name, entry);
    for (size_t i = 0; i < SONO_MIN(m.count, sizeof word.text - 1); i++)
        word.text[i] = (char)(m.values[i] >= ' ' && m.values[i] <= '~' ? m.values[i] : '?');
    return word;
}

void sono_workspace_match(sono_workspace *w, const char *const *names, size_t entry, size_t model,
                          const char *reason)
{
    for (field *f; entry != model && *names && (f = find_field(w, *names)); names++) {
        sono_matrix want = read_entry(w, f, &f->model, model);
        sono_matrix got = read_entry(w, f, &f->last, entry);
        bool same = got.count == want.count;
        for (size_t i = 0; same && i < got.count; i++)
            same = got.values[i] == want.values[i];
        if (!same)
            sono_workspace_refuse(w, f->name, entry, "differs from that of entry %zu, %s",
                                  model + 1, reason);
    }
}
