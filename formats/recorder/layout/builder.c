/* Everything is made in HDF5's oldest encoding, which has no checksums and which snapshot.c and
 * chunk_index.c extend. */
#include "formats/recorder/layout/builder.h"

#include <stdlib.h>

#include "base/json.h"
#include "base/os/disk.h"
#include "formats/containers/libraries.h"
#include "formats/recorder/layout/text_heap.h"

static hid_t checked(sono_builder *b, hid_t result)
{
    if (result < 0 && b->status == SONO_OK)
        b->status = sono_hdf5_fail(b->err, "cannot lay out the file");
    return result;
}

hid_t sono_builder_check(sono_builder *b, hid_t result) { return checked(b, result); }

/* An object reference is the address of the object's header. */
static size_t find_header(sono_builder *b, const char *path)
{
    hobj_ref_t address = 0;
    checked(b, H5Rcreate(&address, b->file, path, H5R_OBJECT, -1));
    return address;
}

static hid_t create_properties(sono_builder *b, hid_t class)
{
    hid_t properties = checked(b, H5Pcreate(class));
    checked(b, H5Pset_obj_track_times(properties, false));
    return properties;
}

/* Tracking their order makes a group keep its links in its own header, up to a count. */
static hid_t create_group_properties(sono_builder *b, hid_t class)
{
    enum { MOST_LINKS_IN_HEADER = 64 };
    hid_t properties = create_properties(b, class);
    checked(b, H5Pset_link_creation_order(properties, H5P_CRT_ORDER_TRACKED));
    checked(b, H5Pset_link_phase_change(properties, MOST_LINKS_IN_HEADER, MOST_LINKS_IN_HEADER));
    return properties;
}

static void add_column_group(sono_builder *b, const char *path)
{
    b->structure->group_header_at[b->structure->n_groups++] = find_header(b, path);
}

void sono_builder_start(sono_builder *b)
{
    hid_t creation = create_group_properties(b, H5P_FILE_CREATE);
    hid_t access = checked(b, H5Pcreate(H5P_FILE_ACCESS));
    checked(b, H5Pset_fapl_core(access, 1 << 16, false));
    checked(b, H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_V18));
    /* HDF5 looks on disk for a file of this name first, so it is one that cannot exist. */
    b->file = checked(b, H5Fcreate("/dev/null/structure", H5F_ACC_TRUNC, creation, access));
    H5Pclose(access);
    H5Pclose(creation);
    add_column_group(b, "/");
}

void sono_builder_finish(sono_builder *b)
{
    sono_structure *s = b->structure;
    checked(b, H5Fflush(b->file, H5F_SCOPE_LOCAL));
    ssize_t bytes = checked(b, H5Fget_file_image(b->file, NULL, 0));
    if (b->status == SONO_OK && !(s->image = malloc((size_t)bytes)))
        b->status = sono_fail_memory(b->err);
    if (b->status == SONO_OK)
        s->bytes = (size_t)checked(b, H5Fget_file_image(b->file, s->image, (size_t)bytes));
    H5Fclose(b->file);
}

void sono_build_group(sono_builder *b, const char *path)
{
    hid_t properties = create_group_properties(b, H5P_GROUP_CREATE);
    H5Gclose(checked(b, H5Gcreate2(b->file, path, H5P_DEFAULT, properties, H5P_DEFAULT)));
    H5Pclose(properties);
}

void sono_build_column_group(sono_builder *b, const char *path)
{
    sono_build_group(b, path);
    add_column_group(b, path);
}

void sono_build_link(sono_builder *b, const char *path, const char *existing)
{
    checked(b, H5Lcreate_hard(b->file, existing, b->file, path, H5P_DEFAULT, H5P_DEFAULT));
}

size_t sono_build_dataset(sono_builder *b, const char *path, sono_value_layout layout,
                          const void *values)
{
    hid_t space = checked(b, H5Screate_simple(layout.rank, layout.shape, NULL));
    hid_t properties = create_properties(b, H5P_DATASET_CREATE);
    hid_t dataset = checked(
        b, H5Dcreate2(b->file, path, layout.type, space, H5P_DEFAULT, properties, H5P_DEFAULT));
    checked(b, H5Dwrite(dataset, layout.type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    size_t at = H5Dget_offset(dataset);
    H5Dclose(dataset);
    H5Pclose(properties);
    H5Sclose(space);
    return at;
}

void sono_build_unwritten(sono_builder *b, const char *path, hsize_t length)
{
    hid_t space = checked(b, H5Screate_simple(1, &length, NULL));
    hid_t properties = create_properties(b, H5P_DATASET_CREATE);
    checked(b, H5Pset_fill_value(properties, H5T_NATIVE_INT8, &(int8_t){-1}));
    H5Dclose(checked(b, H5Dcreate2(b->file, path, H5T_NATIVE_INT8, space, H5P_DEFAULT, properties,
                                   H5P_DEFAULT)));
    H5Pclose(properties);
    H5Sclose(space);
}

void sono_build_axis(sono_builder *b, const char *path, const sono_axis *axis)
{
    double *values = malloc(axis->count * sizeof *values);
    if (!values) {
        b->status = sono_fail_memory(b->err);
        return;
    }
    for (size_t i = 0; i < axis->count; i++)
        values[i] = sono_axis_at(axis, i);
    sono_build_dataset(b, path, (sono_value_layout){H5T_NATIVE_DOUBLE, 1, {axis->count}}, values);
    free(values);
}

void sono_build_attribute(sono_builder *b, const char *path, const char *name,
                          sono_value_layout layout, const void *values)
{
    hid_t space = checked(b, H5Screate_simple(layout.rank, layout.shape, NULL));
    hid_t object = checked(b, H5Oopen(b->file, path, H5P_DEFAULT));
    hid_t attribute =
        checked(b, H5Acreate2(object, name, layout.type, space, H5P_DEFAULT, H5P_DEFAULT));
    checked(b, H5Awrite(attribute, layout.type, values));
    H5Aclose(attribute);
    H5Oclose(object);
    H5Sclose(space);
}

static hid_t create_text_type(sono_builder *b)
{
    hid_t type = checked(b, H5Tcopy(H5T_C_S1));
    checked(b, H5Tset_size(type, H5T_VARIABLE));
    checked(b, H5Tset_cset(type, H5T_CSET_UTF8));
    return type;
}

void sono_build_text(sono_builder *b, const char *path, const char *name, const char *text)
{
    hid_t type = create_text_type(b);
    sono_build_attribute(b, path, name, (sono_value_layout){.type = type}, (const void *)&text);
    H5Tclose(type);
}

void sono_build_list(sono_builder *b, const char *path, const cJSON *numbers_or_texts)
{
    size_t n = sono_json_length(numbers_or_texts), i = 0;
    bool has_texts = cJSON_IsString(numbers_or_texts->child);
    void *values = malloc(n * (has_texts ? sizeof(char *) : sizeof(double)));
    if (!values) {
        b->status = sono_fail_memory(b->err);
        return;
    }
    for (const cJSON *item = numbers_or_texts->child; item; item = item->next) {
        if (has_texts)
            ((const char **)values)[i++] = item->valuestring;
        else
            ((double *)values)[i++] = item->valuedouble;
    }
    hid_t type = has_texts ? create_text_type(b) : checked(b, H5Tcopy(H5T_NATIVE_DOUBLE));
    sono_build_dataset(b, path, (sono_value_layout){type, 1, {n}}, values);
    H5Tclose(type);
    free(values);
}

/* A file holds whole chunks, so they are kept small beside the most that it may come to. */
static size_t choose_rows_per_chunk(const sono_write_request *request, sono_column_id id,
                                    size_t row_bytes)
{
    enum { CHUNK_BYTES = 1 << 18, MOST_ROWS = 1024, MOST_TABLE_ROWS = 256 };
    size_t limit = sono_disk_size_limit();
    if (request->max_file_bytes)
        limit = SONO_MIN(limit, request->max_file_bytes);
    size_t n = SONO_MIN((size_t)CHUNK_BYTES, limit / 64) / row_bytes;
    /* The rows of one table then reach into no more than one new chunk. */
    if (id == SONO_COLUMN_DATA && sono_format_is_table(request->format))
        return SONO_MAX(SONO_MIN(n, (size_t)MOST_ROWS), request->format->capacity);
    if (id >= SONO_FIRST_TABLE)
        n = SONO_MIN(n, (size_t)MOST_TABLE_ROWS);
    else
        n = SONO_MIN(n, request->n_frames ? SONO_MIN(request->n_frames, MOST_ROWS) : MOST_ROWS);
    return SONO_MAX(n, 1);
}

void sono_build_column(sono_builder *b, sono_column_id id, const char *path, sono_value_layout row)
{
    hsize_t shape[SONO_MAX_RANK + 1] = {0}, most[SONO_MAX_RANK + 1] = {H5S_UNLIMITED};
    hsize_t chunk[SONO_MAX_RANK + 1];
    sono_column *column = &b->structure->columns[id];
    *column = (sono_column){.row_bytes = H5Tget_size(row.type), .rank = (size_t)row.rank + 1};
    for (int i = 0; i < row.rank; i++)
        column->row_bytes *= shape[i + 1] = most[i + 1] = chunk[i + 1] = row.shape[i];
    if (column->row_bytes > UINT32_MAX && b->status == SONO_OK)
        b->status = sono_refuse(b->err, NULL, "a frame of %zu bytes is beyond HDF5's 4 GiB chunks",
                                column->row_bytes);
    if (b->status != SONO_OK)
        return;
    chunk[0] = column->rows_per_chunk = choose_rows_per_chunk(b->request, id, column->row_bytes);

    hid_t space = checked(b, H5Screate_simple(row.rank + 1, shape, most));
    hid_t properties = create_properties(b, H5P_DATASET_CREATE);
    checked(b, H5Pset_chunk(properties, row.rank + 1, chunk));
    H5Dclose(checked(
        b, H5Dcreate2(b->file, path, row.type, space, H5P_DEFAULT, properties, H5P_DEFAULT)));
    H5Pclose(properties);
    H5Sclose(space);
    column->header_at = find_header(b, path);
}

void sono_build_table(sono_builder *b, sono_column_id id, const char *path,
                      const char *const *names)
{
    size_t n_texts = 0;
    while (names[n_texts + 1])
        n_texts++;
    hid_t text = create_text_type(b);
    hid_t row = checked(b, H5Tcreate(H5T_COMPOUND, sizeof(uint64_t) + n_texts * sizeof(char *)));
    checked(b, H5Tinsert(row, names[0], 0, H5T_STD_U64LE));
    for (size_t i = 0; i < n_texts; i++)
        checked(b, H5Tinsert(row, names[i + 1], sizeof(uint64_t) + i * sizeof(char *), text));
    sono_build_column(b, id, path, (sono_value_layout){.type = row});
    /* In the file, a reference stands in place of each pointer. */
    b->structure->columns[id].row_bytes = sizeof(uint64_t) + n_texts * SONO_TEXT_REFERENCE_BYTES;
    H5Tclose(row);
    H5Tclose(text);
}

hid_t sono_build_real_type(sono_dtype dtype)
{
    switch (sono_dtype_real(dtype)) {
    case SONO_I16: return H5T_NATIVE_INT16;
    case SONO_I32: return H5T_NATIVE_INT32;
    case SONO_F32: return H5T_NATIVE_FLOAT;
    default: return H5T_NATIVE_DOUBLE;
    }
}
