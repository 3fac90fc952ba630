/* What only an HDF5 store can do. Errors name nothing. */
#ifndef SONO_FORMATS_CONTAINERS_HDF5_STORE_H
#define SONO_FORMATS_CONTAINERS_HDF5_STORE_H

#include "formats/containers/store.h"
#include "formats/recorder/layout/text_heap.h"

/* The path is the object's, a slash and the attribute's name. One that is absent has count 0. */
sono_status sono_hdf5_attribute_numbers(sono_numbers *out, sono_store *store, const char *path,
                                        sono_error *err);

/* An object's address, which is what a reference to it holds; 0 if there is no such object. */
uint64_t sono_hdf5_address(sono_store *store, const char *name);

/* The addresses in a dataset of references, for the caller to free after a failure too. */
sono_status sono_hdf5_references(uint64_t **out, size_t *count, sono_store *store, const char *name,
                                 sono_error *err);

/* One member of a compound dataset, as an array. */
sono_status sono_hdf5_open_member(sono_lazy_array **out, sono_store *store, const char *name,
                                  const char *member, sono_error *err);

/* A table, and its members: an unsigned integer and one or two strings. */
typedef struct {
    const char *table, *number, *texts[SONO_NOTE_MAX_TEXTS];
} sono_table_names;

/* Calls visitor for each row, until one fails. Errors name the table and the row. */
typedef sono_status sono_row_visitor(void *context, const sono_note *row, sono_error *err);
sono_status sono_hdf5_visit_table(sono_store *store, sono_table_names names,
                                  sono_row_visitor *visitor, void *context, sono_error *err);

#endif
