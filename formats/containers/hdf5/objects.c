/* Names, attributes and references. MAT v7.3 is HDF5 in which a struct is a group and a cell is a
 * dataset of references. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/containers/hdf5/child.h"

/* For a member that failed to open. A soft link may lead nowhere, but a hard one may not. */
static sono_status check_member(const child *c, hid_t owner, const char *name, sono_error *err)
{
    H5L_info_t link;
    htri_t exists = H5Iget_type(owner) == H5I_DATASET ? 0 : H5Lexists(owner, name, c->links);
    if (exists == 0)
        return SONO_OK;
    if (exists < 0 || H5Lget_info(owner, name, &link, c->links) < 0)
        return sono_hdf5_fail(err, "is damaged");
    return link.type == H5L_TYPE_HARD ? sono_refuse(err, NULL, "is damaged") : SONO_OK;
}

/* For a path that failed to open: either a link on it is missing, or something is damaged. */
static sono_status check_absent(const child *c, char *path, sono_error *err)
{
    for (char *slash; (slash = strrchr(path, '/')) && slash > path;) {
        *slash = '\0';
        hid_t owner = slash[1] ? H5Oopen(c->file, path, c->links) : H5I_INVALID_HID;
        if (owner >= 0) {
            sono_status status = check_member(c, owner, slash + 1, err);
            H5Oclose(owner);
            return status;
        }
    }
    return *path ? check_member(c, c->file, path, err) : SONO_OK;
}

static sono_status open_spelling(hid_t *out, child *c, const char *name, bool dots_separate,
                                 sono_error *err)
{
    char *path = strdup(name);
    if (!path)
        return sono_fail_memory(err);
    for (char *dot = path; dots_separate && (dot = strchr(dot, '.'));)
        *dot = '/';
    *out = H5Oopen(c->file, path, c->links);
    sono_status status = *out < 0 ? check_absent(c, path, err) : SONO_OK;
    free(path);
    return status;
}

/* A dot is taken as part of a name first, and as a separator if nothing has that name. */
sono_status open_named(hid_t *out, child *c, const char *name, sono_error *err)
{
    c->met_external_link = false;
    *out = H5I_INVALID_HID;
    SONO_TRY(open_spelling(out, c, name, false, err));
    return *out < 0 && strchr(name, '.') ? open_spelling(out, c, name, true, err) : SONO_OK;
}

static bool is_cell(hid_t dataset)
{
    hid_t type = H5Dget_type(dataset);
    bool holds_references = H5Tequal(type, H5T_STD_REF_OBJ) > 0;
    H5Tclose(type);
    return holds_references;
}

static bool is_vector(hid_t cell)
{
    sono_error ignored; /* It comes again when the entries are listed. */
    if (check_local(cell, &ignored) != SONO_OK)
        return true;
    hsize_t shape[H5S_MAX_RANK] = {0};
    hid_t space = H5Dget_space(cell);
    H5Sget_simple_extent_dims(space, shape, NULL);
    hssize_t n = H5Sget_simple_extent_npoints(space);
    H5Sclose(space);
    return (hsize_t)n == SONO_MAX(shape[0], shape[1]);
}

static sono_hdf5_kind find_kind(const child *c, hid_t object)
{
    if (object < 0)
        return c->met_external_link ? SONO_HDF5_EXTERNAL_LINK : SONO_HDF5_ABSENT;
    if (H5Iget_type(object) == H5I_GROUP && H5Lexists(object, "real", c->links) > 0 &&
        H5Lexists(object, "imag", c->links) > 0)
        return SONO_HDF5_COMPLEX_GROUP;
    return H5Iget_type(object) == H5I_DATASET && is_cell(object) ? SONO_HDF5_CELL
                                                                 : SONO_HDF5_OTHER_OBJECT;
}

sono_status find_object(child *c, sono_error *err)
{
    hid_t object;
    hobj_ref_t address = 0;
    SONO_TRY(open_named(&object, c, c->texts[0], err));
    sono_hdf5_object found = {.kind = find_kind(c, object)};
    if (object >= 0) {
        H5Rcreate(&address, object, ".", H5R_OBJECT, -1);
        found.address = address;
        found.is_vector = found.kind == SONO_HDF5_CELL && is_vector(object);
        H5Oclose(object);
    }
    return reply_add(c, &found, sizeof found, err);
}

typedef struct {
    child *child;
    sono_error *err;
    sono_status status;
} listing;

static herr_t list_link(hid_t group, const char *name, const H5L_info_t *info, void *context)
{
    enum { LONGEST_LISTED_NAME = 1024 };
    listing *l = context;
    (void)group, (void)info;
    watchdog_note_progress();
    /* HDF5 takes stack for each level of groups. */
    if (strlen(name) > LONGEST_LISTED_NAME)
        return 1;
    /* MATLAB keeps the entries of cells under "#refs#". */
    if (name[0] != '#')
        l->status = reply_add(l->child, name, strlen(name) + 1, l->err);
    return l->status != SONO_OK;
}

sono_status list_names(child *c, sono_error *err)
{
    listing l = {c, err, SONO_OK};
    H5Lvisit(c->file, H5_INDEX_NAME, H5_ITER_INC, list_link, &l);
    return l.status;
}

/* *out is negative if the object or its attribute is absent. */
static sono_status open_attribute(hid_t *out, hid_t object, const char *name, sono_error *err)
{
    htri_t exists = object >= 0 && *name ? H5Aexists(object, name) : 0;
    *out = exists > 0 ? H5Aopen(object, name, H5P_DEFAULT) : H5I_INVALID_HID;
    return exists && *out < 0 ? sono_hdf5_fail(err, "is damaged") : SONO_OK;
}

static hssize_t count_values(hid_t attribute)
{
    hid_t space = H5Aget_space(attribute);
    hssize_t n = H5Sget_simple_extent_npoints(space);
    H5Sclose(space);
    return n;
}

/* Leaves *out NULL unless the attribute is one string or integer. The caller frees it. */
static sono_status read_text(char **out, hid_t attribute, hid_t type, sono_error *err)
{
    enum { NUMBER_BYTES = 24 };
    long long number = 0;
    bool is_integer = H5Tget_class(type) == H5T_INTEGER && H5Tget_size(type) <= sizeof number;
    if (count_values(attribute) != 1 || (!is_integer && H5Tget_class(type) != H5T_STRING))
        return SONO_OK;
    if (!is_integer && H5Tis_variable_str(type) > 0)
        return H5Aread(attribute, type, (void *)out) < 0 ? sono_hdf5_fail(err, "is damaged")
                                                         : SONO_OK;
    if (!(*out = calloc(is_integer ? NUMBER_BYTES : H5Tget_size(type) + 1, 1)))
        return sono_fail_memory(err);
    if ((is_integer ? H5Aread(attribute, H5T_NATIVE_LLONG, &number)
                    : H5Aread(attribute, type, *out)) < 0)
        return sono_hdf5_fail(err, "is damaged");
    if (is_integer)
        snprintf(*out, NUMBER_BYTES, "%lld", number);
    return SONO_OK;
}

static sono_status find_text(char **out, hid_t object, const char *name, sono_error *err)
{
    hid_t attribute;
    SONO_TRY(open_attribute(&attribute, object, name, err));
    if (attribute < 0)
        return SONO_OK;
    hid_t type = H5Aget_type(attribute);
    sono_status status = read_text(out, attribute, type, err);
    H5Tclose(type);
    H5Aclose(attribute);
    return status;
}

bool is_matlab_text(hid_t object)
{
    sono_error ignored;
    char *class = NULL;
    bool is_text = find_text(&class, object, "MATLAB_class", &ignored) == SONO_OK && class &&
                   strcmp(class, "char") == 0;
    free(class);
    return is_text;
}

/* Leaves *out NULL unless the object is a dataset of one short string. */
static sono_status read_own_text(char **out, hid_t object, sono_error *err)
{
    enum { MOST_BYTES = 4096 };
    if (object < 0 || H5Iget_type(object) != H5I_DATASET)
        return SONO_OK;
    hid_t type = H5Dget_type(object), space = H5Dget_space(object);
    bool is_text = H5Sget_simple_extent_npoints(space) == 1 && H5Tget_class(type) == H5T_STRING &&
                   H5Tget_size(type) <= MOST_BYTES;
    bool is_fixed = is_text && H5Tis_variable_str(type) <= 0;
    sono_status status = SONO_OK;
    if (is_fixed && !(*out = calloc(H5Tget_size(type) + 1, 1)))
        status = sono_fail_memory(err);
    else if (is_text && H5Dread(object, type, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                                is_fixed ? (void *)*out : (void *)out) < 0)
        status = sono_hdf5_fail(err, "is damaged");
    H5Sclose(space);
    H5Tclose(type);
    return status;
}

sono_status read_attribute_text(child *c, sono_error *err)
{
    hid_t object;
    char *text = NULL;
    SONO_TRY(open_named(&object, c, c->texts[0], err));
    sono_status status = *c->texts[1] ? find_text(&text, object, c->texts[1], err)
                                      : read_own_text(&text, object, err);
    if (status == SONO_OK && text)
        status = reply_add(c, text, strlen(text) + 1, err);
    free(text);
    H5Oclose(object);
    return status;
}

static sono_status add_numbers(child *c, hid_t attribute, sono_error *err)
{
    enum { MOST_VALUES = 1 << 16 };
    hssize_t n = count_values(attribute);
    if (n < 0 || n > MOST_VALUES)
        return sono_refuse(err, NULL, "need at most %d numbers", MOST_VALUES);
    double *values = reply_extend(c, (size_t)n * sizeof *values);
    if (!values)
        return sono_fail_memory(err);
    return n && H5Aread(attribute, H5T_NATIVE_DOUBLE, values) < 0
               ? sono_refuse(err, NULL, "does not hold real numbers")
               : SONO_OK;
}

sono_status read_attribute_numbers(child *c, sono_error *err)
{
    hid_t object, attribute;
    SONO_TRY(open_named(&object, c, c->texts[0], err));
    sono_status status = open_attribute(&attribute, object, c->texts[1], err);
    if (attribute >= 0) {
        status = add_numbers(c, attribute, err);
        H5Aclose(attribute);
    }
    H5Oclose(object);
    return status;
}

static sono_status add_references(child *c, hid_t cell, sono_error *err)
{
    SONO_TRY(check_local(cell, err));
    hid_t space = H5Dget_space(cell);
    size_t n = (size_t)H5Sget_simple_extent_npoints(space);
    H5Sclose(space);
    if (n > c->file_bytes)
        return sono_refuse(err, NULL, "is damaged: it has %zu entries", n);
    hobj_ref_t *entries = reply_extend(c, n * sizeof *entries);
    if (!entries)
        return sono_fail_memory(err);
    return H5Dread(cell, H5T_STD_REF_OBJ, H5S_ALL, H5S_ALL, H5P_DEFAULT, entries) < 0
               ? sono_hdf5_fail(err, "is damaged")
               : SONO_OK;
}

sono_status list_references(child *c, sono_error *err)
{
    hobj_ref_t address = c->request.address;
    hid_t cell = H5Rdereference2(c->file, H5P_DEFAULT, H5R_OBJECT, &address);
    sono_status status =
        cell < 0 ? sono_hdf5_fail(err, "is damaged") : add_references(c, cell, err);
    H5Oclose(cell);
    return status;
}
