/* The fields of MATLAB structs and struct arrays, such as "Receive.mode", by entry. Entries count
 * from 0, and in errors from 1 as in MATLAB. The first failure is kept, and every call after it
 * gives the least value that it may, so a run of reads needs no checks between them. */
#ifndef SONO_FORMATS_READERS_VERASONICS_WORKSPACE_H
#define SONO_FORMATS_READERS_VERASONICS_WORKSPACE_H

#include "formats/containers/store.h"

/* Starts zeroed, but for store and err. */
typedef struct {
    sono_store *store;
    sono_error *err;
    sono_status status;
    struct sono_workspace_field *fields; /* those that have been asked for, by lasting names */
} sono_workspace;

void sono_workspace_release(sono_workspace *w);

/* Fails with "Receive.mode, in Receive(3): cause", unless it has failed already. Returns the
 * status. */
sono_status sono_workspace_refuse(sono_workspace *w, const char *name, size_t entry,
                                  const char *format, ...) __attribute__((format(printf, 4, 5)));

/* 0 if the field is absent. */
size_t sono_workspace_count(sono_workspace *w, const char *name);

/* For the caller to destroy; NULL if it is absent or empty. */
sono_lazy_array *sono_workspace_open(sono_workspace *w, const char *name, size_t entry);

/* Column after column. */
typedef struct {
    const double *values;
    size_t count, n_rows;
} sono_matrix;

/* Finite numbers, valid until the field is next read. The count is 0 if it is absent or empty. */
sono_matrix sono_workspace_find(sono_workspace *w, const char *name, size_t entry);

static inline bool sono_workspace_has(sono_workspace *w, const char *name, size_t entry)
{
    return sono_workspace_find(w, name, entry).count;
}

/* These fail if it is absent or empty. */
sono_matrix sono_workspace_matrix(sono_workspace *w, const char *name, size_t entry);
double sono_workspace_number(sono_workspace *w, const char *name, size_t entry, double min,
                             double max, const char *unit);
size_t sono_workspace_integer(sono_workspace *w, const char *name, size_t entry, size_t min,
                              size_t max);

/* The same, but gives `absent` if it is. */
size_t sono_workspace_integer_or(sono_workspace *w, const char *name, size_t entry, size_t min,
                                 size_t max, size_t absent);

/* Printable ASCII; empty if it is absent. */
typedef struct {
    char text[40];
} sono_word;

sono_word sono_workspace_word(sono_workspace *w, const char *name, size_t entry);

/* Fails, giving the reason, unless two entries agree in each of the NULL-terminated fields.
 * Comparing many entries with one model reads that once. */
void sono_workspace_match(sono_workspace *w, const char *const *names, size_t entry, size_t model,
                          const char *reason);

#endif
