/* A list of records, each an unsigned integer and one or two strings. */
#include <string.h>

#include "formats/containers/hdf5/child.h"
#include "formats/containers/hdf5_store.h"

enum { MOST_ROW_BYTES = 1024, MOST_CHUNK_ROWS = 1 << 16 };

typedef struct {
    hid_t dataset, creation, space, type;
    hid_t row_type, row_space, transfer;
    size_t n_texts;
    size_t bytes_left; /* rows can share a text, and so seem to hold more than the file does */
} table;

static size_t count_texts(sono_table_names names) { return names.texts[1] ? 2 : 1; }

static bool has_member(hid_t type, const char *name, bool is_text)
{
    hid_t member = H5Tget_member_type(type, (unsigned)H5Tget_member_index(type, name));
    bool has = is_text ? H5Tis_variable_str(member) > 0 && H5Tget_cset(member) == H5T_CSET_UTF8
                       : H5Tget_class(member) == H5T_INTEGER && H5Tget_sign(member) == H5T_SGN_NONE;
    H5Tclose(member);
    return has;
}

static sono_status count_rows(hsize_t *n_rows, const table *t, sono_table_names names,
                              sono_error *err)
{
    hsize_t n_in_chunk = 0;
    if (H5Sget_simple_extent_ndims(t->space) != 1 || H5Tget_class(t->type) != H5T_COMPOUND ||
        H5Tget_size(t->type) > MOST_ROW_BYTES || !has_member(t->type, names.number, false))
        return sono_refuse(err, NULL, "need a list of records with an unsigned %s", names.number);
    for (size_t i = 0; i < count_texts(names); i++)
        if (!has_member(t->type, names.texts[i], true))
            return sono_refuse(err, names.texts[i], "need UTF-8 of any length");
    H5Sget_simple_extent_dims(t->space, n_rows, NULL);
    H5Pget_chunk(t->creation, 1, &n_in_chunk);
    if (*n_rows > t->bytes_left || n_in_chunk > MOST_CHUNK_ROWS)
        return sono_refuse(err, NULL, "is damaged: it has %llu rows in chunks of %llu",
                           (unsigned long long)*n_rows, (unsigned long long)n_in_chunk);
    return SONO_OK;
}

static sono_status read_row(sono_note *out, table *t, hsize_t index, sono_error *err)
{
    const hsize_t one = 1;
    if (H5Sselect_hyperslab(t->space, H5S_SELECT_SET, &index, NULL, &one, NULL) < 0 ||
        H5Dread(t->dataset, t->row_type, t->row_space, t->space, t->transfer, out) < 0)
        return sono_hdf5_fail(err, "is damaged");
    out->n_texts = t->n_texts;
    for (size_t i = 0; i < out->n_texts; i++) {
        if (!out->texts[i])
            return sono_refuse(err, NULL, "was never written");
        if (strlen(out->texts[i]) > t->bytes_left)
            return sono_refuse(err, NULL, "is damaged: the rows hold more text than the file");
        t->bytes_left -= strlen(out->texts[i]);
    }
    return SONO_OK;
}

static sono_status add_rows(child *c, table *t, sono_table_names names, sono_error *err)
{
    hsize_t n_rows = 0;
    SONO_TRY(count_rows(&n_rows, t, names, err));
    for (hsize_t i = 0; i < n_rows; i++) {
        sono_note r = {0};
        sono_status status = read_row(&r, t, i, err);
        if (status == SONO_OK)
            status = reply_add(c, &r.number, sizeof r.number, err);
        for (size_t k = 0; k < t->n_texts; k++) {
            if (status == SONO_OK)
                status = reply_add(c, r.texts[k], strlen(r.texts[k]) + 1, err);
            H5free_memory((void *)r.texts[k]);
        }
        watchdog_note_progress();
        if (status != SONO_OK) {
            sono_error_prefix(err, "row %llu", (unsigned long long)i);
            return status;
        }
    }
    return SONO_OK;
}

static hid_t create_row_type(sono_table_names names)
{
    hid_t type = H5Tcreate(H5T_COMPOUND, sizeof(sono_note)), text = H5Tcopy(H5T_C_S1);
    H5Tset_size(text, H5T_VARIABLE);
    H5Tset_cset(text, H5T_CSET_UTF8);
    H5Tinsert(type, names.number, offsetof(sono_note, number), H5T_NATIVE_UINT64);
    for (size_t i = 0; i < count_texts(names); i++)
        H5Tinsert(type, names.texts[i], offsetof(sono_note, texts) + i * sizeof(char *), text);
    H5Tclose(text);
    return type;
}

static sono_status add_table(child *c, hid_t dataset, sono_error *err)
{
    const sono_table_names names = {c->texts[0], c->texts[1], {c->texts[2], c->texts[3]}};
    SONO_TRY(check_local(dataset, err));
    table t = {.dataset = dataset,
               .creation = H5Dget_create_plist(dataset),
               .space = H5Dget_space(dataset),
               .type = H5Dget_type(dataset),
               .row_type = create_row_type(names),
               .row_space = H5Screate(H5S_SCALAR),
               .transfer = H5Pcreate(H5P_DATASET_XFER),
               .n_texts = count_texts(names),
               .bytes_left = c->file_bytes};
    /* HDF5 would otherwise clear a megabyte for each read. */
    H5Pset_buffer(t.transfer, (size_t)2 * MOST_ROW_BYTES, NULL, NULL);
    sono_status status = add_rows(c, &t, names, err);
    H5Pclose(t.transfer);
    H5Sclose(t.row_space);
    H5Tclose(t.row_type);
    H5Tclose(t.type);
    H5Sclose(t.space);
    H5Pclose(t.creation);
    return status;
}

sono_status read_table(child *c, sono_error *err)
{
    hid_t object;
    SONO_TRY(open_named(&object, c, c->texts[0], err));
    sono_status status = H5Iget_type(object) == H5I_DATASET
                             ? add_table(c, object, err)
                             : sono_refuse(err, NULL, "is missing, or is no table");
    H5Oclose(object);
    return status;
}
