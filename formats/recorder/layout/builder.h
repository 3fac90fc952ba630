/* Steps for laying out a structure, under the libraries' lock. Objects are named by their paths.
 * The first failure is kept in the builder, so a layout needs no checks between steps. */
#ifndef SONO_FORMATS_RECORDER_LAYOUT_BUILDER_H
#define SONO_FORMATS_RECORDER_LAYOUT_BUILDER_H

#include <hdf5.h>

#include "formats/recorder/layout/structure.h"

typedef struct {
    sono_structure *structure;
    const sono_write_request *request;
    const sono_uff_rows *uff;
    hid_t file;
    sono_status status;
    sono_error *err;
} sono_builder;

/* Passes on the result of an HDF5 call. */
hid_t sono_builder_check(sono_builder *b, hid_t result);

/* Starts a file with a root group. Finishing gives its image to the structure. */
void sono_builder_start(sono_builder *b);
void sono_builder_finish(sono_builder *b);

void sono_build_group(sono_builder *b, const char *path);
void sono_build_column_group(sono_builder *b, const char *path);
void sono_build_link(sono_builder *b, const char *path, const char *existing);

/* A dataset, or an attribute of the object at path. Rank 0 is a scalar. */
typedef struct {
    hid_t type;
    int rank;
    hsize_t shape[SONO_MAX_RANK];
} sono_value_layout;

/* Returns where its values lie in the file. */
size_t sono_build_dataset(sono_builder *b, const char *path, sono_value_layout layout,
                          const void *values);
/* A list that takes no space, and reads as -1 throughout. */
void sono_build_unwritten(sono_builder *b, const char *path, hsize_t length);

void sono_build_axis(sono_builder *b, const char *path, const sono_axis *axis);
void sono_build_list(sono_builder *b, const char *path, const struct cJSON *numbers_or_texts);
void sono_build_attribute(sono_builder *b, const char *path, const char *name,
                          sono_value_layout layout, const void *values);
void sono_build_text(sono_builder *b, const char *path, const char *name, const char *text);
void sono_build_column(sono_builder *b, sono_column_id id, const char *path, sono_value_layout row);

/* Its rows are a uint64 and then texts, with these NULL-terminated names. */
void sono_build_table(sono_builder *b, sono_column_id id, const char *path,
                      const char *const *names);

/* The type of a real sample, or of each part of a complex one. */
hid_t sono_build_real_type(sono_dtype dtype);

#endif
