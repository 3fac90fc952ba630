/* Valid HDF5 files with wrong contents. An input chooses one of the scratch folder's files and a
 * purpose, and then lists edits, which libhdf5 itself makes. */
#include <glob.h>
#include <hdf5.h>
#include <math.h>
#include <string.h>

#include "formats/containers/hdf5_process.h"
#include "formats/containers/libraries.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_FILES = 32, MOST_ITEMS = 2048, MOST_EDITS = 4, MOST_RANK = 10, MOST_BYTES = 1 << 20 };

/* An object, or one of its attributes. */
typedef struct {
    char *path, *attribute;
} item;

typedef struct {
    const char *path;
    char *bytes;
    size_t n_bytes, n_items;
    item items[MOST_ITEMS];
} original;

typedef struct {
    uint16_t item;
    uint8_t action, choice;
    uint16_t index;
} edit;

typedef enum { SET_ONE, SET_ALL, RESHAPE, RETYPE, COMPRESS, REMOVE, GROUP, LINK, N_ACTIONS } action;

/* A dataset's or attribute's values, in memory. */
typedef struct {
    hid_t type;
    int rank;
    hsize_t shape[MOST_RANK];
    size_t count; /* in `values`; fewer than the shape has if it is to stay unwritten */
    char *values, *text;
} contents;

static original originals[MOST_FILES];
static size_t n_originals;

static void add_item(original *o, const char *path, const char *attribute)
{
    FUZZ_NEED(o->n_items < MOST_ITEMS);
    o->items[o->n_items++] = (item){strdup(path), attribute ? strdup(attribute) : NULL};
}

static herr_t list_attribute(hid_t object, const char *name, const H5A_info_t *info, void *context)
{
    char path[PATH_MAX];
    (void)info;
    H5Iget_name(object, path, sizeof path);
    add_item(context, path, name);
    return 0;
}

static herr_t list_object(hid_t file, const char *path, const H5L_info_t *info, void *context)
{
    (void)info;
    add_item(context, path, NULL);
    return H5Aiterate_by_name(file, path, H5_INDEX_NAME, H5_ITER_INC, NULL, list_attribute, context,
                              H5P_DEFAULT);
}

static void load_originals(void)
{
    static glob_t found;
    FUZZ_NEED(glob(FUZZ_SCRATCH "/*", 0, NULL, &found) == 0 && found.gl_pathc <= MOST_FILES);
    for (; n_originals < found.gl_pathc; n_originals++) {
        original *o = &originals[n_originals];
        o->path = found.gl_pathv[n_originals];
        FILE *stream = fopen(o->path, "rbe");
        FUZZ_NEED(stream && (o->bytes = malloc(MOST_BYTES)));
        o->n_bytes = fread(o->bytes, 1, MOST_BYTES, stream);
        FUZZ_NEED(feof(stream) && fclose(stream) == 0);
        hid_t file = H5Fopen(o->path, H5F_ACC_RDONLY, H5P_DEFAULT);
        H5Aiterate2(file, H5_INDEX_NAME, H5_ITER_INC, NULL, list_attribute, o);
        H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, list_object, o);
        FUZZ_NEED(H5Fclose(file) >= 0 && o->n_items);
    }
}

static size_t value_bytes(const contents *c) { return H5Tget_size(c->type); }

static void set_text(char *value, hid_t type, contents *c, const edit *e)
{
    bool is_pointer = H5Tis_variable_str(type) > 0;
    const char *old = is_pointer ? *(char **)value : value;
    size_t room = H5Tget_size(type), n = !is_pointer ? strnlen(old, room) : old ? strlen(old) : 0;
    if (!c->text)
        c->text = n ? fuzz_mutate_json((const uint8_t *)old, n, e->index << 8 | e->choice) : NULL;
    if (!c->text)
        c->text = strndup(n ? old : "", e->choice % (n + 1));
    FUZZ_NEED(c->text);
    if (!is_pointer && type == c->type && c->count == 1 && strlen(c->text) < MOST_BYTES) {
        H5Tset_size(type, strlen(c->text) + 1);
        room = H5Tget_size(type);
    }
    if (is_pointer)
        *(char **)value = c->text;
    else
        strncpy(value, c->text, room);
}

static void set_value(char *value, hid_t type, contents *c, const edit *e)
{
    H5T_class_t class = H5Tget_class(type);
    if (class == H5T_COMPOUND) {
        unsigned which = e->index / 256U % (unsigned)H5Tget_nmembers(type);
        hid_t member = H5Tget_member_type(type, which);
        set_value(value + H5Tget_member_offset(type, which), member, c, e);
        H5Tclose(member);
    } else if (class == H5T_STRING) {
        set_text(value, type, c, e);
    } else if (class == H5T_REFERENCE) {
        /* Another entry's object, or none. */
        hobj_ref_t other = e->choice ? ((hobj_ref_t *)c->values)[e->choice % c->count] : 0;
        memcpy(value, &other, sizeof other);
    } else if (H5Tget_size(type) <= sizeof(double)) {
        double number = 0;
        memcpy(&number, value, H5Tget_size(type));
        H5Tconvert(type, H5T_NATIVE_DOUBLE, 1, &number, NULL, H5P_DEFAULT);
        number = fuzz_number(e->choice, number);
        H5Tconvert(H5T_NATIVE_DOUBLE, type, 1, &number, NULL, H5P_DEFAULT);
        memcpy(value, &number, H5Tget_size(type));
    }
}

static void change_shape(contents *c, const edit *e)
{
    int axis = e->index % SONO_MAX(c->rank, 1);
    hsize_t *at = &c->shape[axis];
    if (e->choice % 4 == 0 && c->rank) {
        memmove(at, at + 1, (size_t)(--c->rank - axis) * sizeof *at);
    } else if (e->choice % 4 == 1 && c->rank < MOST_RANK) {
        memmove(at + 1, at, (size_t)(c->rank++ - axis) * sizeof *at);
        *at = 1 + e->index / 256 % 2;
    } else if (e->choice % 4 == 2 && c->rank) {
        hsize_t last = c->shape[c->rank - 1];
        c->shape[c->rank - 1] = *at;
        *at = last;
    } else {
        *at = (hsize_t)fmin(fabs(fuzz_number(e->choice / 4U, (double)*at)), 0x1p40);
    }
}

/* The values repeat to fill the new shape. */
static void reshape(contents *c, const edit *e)
{
    change_shape(c, e);
    double count = 1;
    for (int i = 0; i < c->rank; i++)
        count *= (double)c->shape[i];
    size_t had = c->count * value_bytes(c);
    c->count = count * (double)value_bytes(c) <= MOST_BYTES ? (size_t)count : 0;
    for (size_t i = had; had && i < c->count * value_bytes(c); i++)
        c->values[i] = c->values[i - had];
}

static void retype(contents *c, const edit *e)
{
    const hid_t types[] = {H5T_STD_I8LE,   H5T_STD_U8LE,   H5T_STD_I16LE, H5T_STD_U16BE,
                           H5T_STD_I32BE,  H5T_STD_I64LE,  H5T_STD_U64LE, H5T_IEEE_F32LE,
                           H5T_IEEE_F64BE, H5T_IEEE_F64LE, H5T_C_S1};
    hid_t type = H5Tcopy(types[e->choice % SONO_COUNT(types)]);
    c->count = SONO_MIN(c->count, MOST_BYTES / (2 * sizeof(double)));
    if (H5Tget_class(c->type) <= H5T_FLOAT)
        H5Tconvert(c->type, type, c->count, c->values, NULL, H5P_DEFAULT);
    H5Tclose(c->type);
    c->type = e->index % 4 ? H5Tcopy(type) : H5Tcreate(H5T_COMPOUND, 2 * H5Tget_size(type));
    if (e->index % 4 == 0) {
        H5Tinsert(c->type, "r", 0, type);
        H5Tinsert(c->type, "i", H5Tget_size(type), type);
    }
    H5Tclose(type);
}

static void change(contents *c, const edit *e)
{
    action what = (action)(e->action % N_ACTIONS);
    if (what == RESHAPE)
        reshape(c, e);
    if (what == RETYPE)
        retype(c, e);
    for (size_t i = 0; what <= SET_ALL && i < SONO_MIN(c->count, what == SET_ALL ? 256 : 1); i++)
        set_value(c->values + (e->index + i) % c->count * value_bytes(c), c->type, c, e);
}

static void write_attribute(hid_t file, const item *it, const contents *c)
{
    hid_t space = H5Screate_simple(c->rank, c->shape, NULL);
    if ((size_t)H5Sget_simple_extent_npoints(space) == c->count) {
        H5Adelete_by_name(file, it->path, it->attribute, H5P_DEFAULT);
        hid_t made = H5Acreate_by_name(file, it->path, it->attribute, c->type, space, H5P_DEFAULT,
                                       H5P_DEFAULT, H5P_DEFAULT);
        H5Awrite(made, c->type, c->values);
        H5Aclose(made);
    }
    H5Sclose(space);
}

/* The old object stays in the file, since references to it would otherwise lead into free space. */
static void unlink_object(hid_t file, const char *path)
{
    hid_t object = H5Oopen(file, path, H5P_DEFAULT);
    H5Oincr_refcount(object);
    H5Oclose(object);
    H5Ldelete(file, path, H5P_DEFAULT);
}

typedef struct {
    hobj_ref_t from, to;
} redirection;

static herr_t redirect(hid_t file, const char *path, const H5L_info_t *info, void *context)
{
    const redirection *r = context;
    hobj_ref_t list[256];
    (void)info;
    hid_t dataset = *path == '#' ? H5I_INVALID_HID : H5Dopen2(file, path, H5P_DEFAULT);
    hid_t type = H5Dget_type(dataset), space = H5Dget_space(dataset);
    size_t n = (size_t)H5Sget_simple_extent_npoints(space);
    if (H5Tget_class(type) == H5T_REFERENCE && n <= SONO_COUNT(list) &&
        H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, list) >= 0) {
        for (size_t i = 0; i < n; i++)
            list[i] = list[i] == r->from ? r->to : list[i];
        H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, list);
    }
    H5Sclose(space);
    H5Tclose(type);
    H5Dclose(dataset);
    return 0;
}

static void write_dataset(hid_t file, const item *it, const contents *c, const edit *e)
{
    hid_t space = H5Screate_simple(c->rank, c->shape, NULL);
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    if (e->action % N_ACTIONS == COMPRESS) {
        hsize_t chunk[MOST_RANK];
        for (int i = 0; i < c->rank; i++)
            chunk[i] = SONO_MAX(c->shape[i] >> (e->choice >> i % 8 & 1), 1);
        H5Pset_chunk(creation, c->rank, chunk);
        if (e->index % 2)
            H5Pset_deflate(creation, 1);
    }
    redirection r = {0};
    H5Rcreate(&r.from, file, it->path, H5R_OBJECT, -1);
    unlink_object(file, it->path);
    hid_t made = H5Dcreate2(file, it->path, c->type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    if ((size_t)H5Sget_simple_extent_npoints(space) == c->count)
        H5Dwrite(made, c->type, H5S_ALL, H5S_ALL, H5P_DEFAULT, c->values);
    H5Dclose(made);
    H5Pclose(creation);
    H5Sclose(space);
    /* MATLAB keeps the entries of cells under "#refs#". */
    if (*it->path == '#' && H5Rcreate(&r.to, file, it->path, H5R_OBJECT, -1) >= 0)
        H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, redirect, &r);
}

static void edit_values(hid_t file, const item *it, const edit *e)
{
    static _Alignas(8) char stored[MOST_BYTES], values[MOST_BYTES];
    bool is_attribute = it->attribute;
    hid_t object = is_attribute
                       ? H5Aopen_by_name(file, it->path, it->attribute, H5P_DEFAULT, H5P_DEFAULT)
                       : H5Dopen2(file, it->path, H5P_DEFAULT);
    hid_t space = (is_attribute ? H5Aget_space : H5Dget_space)(object);
    hid_t type = (is_attribute ? H5Aget_type : H5Dget_type)(object);
    contents c = {.type = H5Tcopy(type), .values = values};
    c.count = (size_t)H5Sget_simple_extent_npoints(space);
    c.rank = H5Sget_simple_extent_dims(space, c.shape, NULL);
    bool is_read =
        object >= 0 && c.count <= MOST_BYTES / value_bytes(&c) &&
        (is_attribute ? H5Aread(object, type, stored)
                      : H5Dread(object, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, stored)) >= 0;
    (is_attribute ? H5Aclose : H5Dclose)(object);
    if (is_read) {
        memset(values, 0, sizeof values);
        memcpy(values, stored, c.count * value_bytes(&c));
        change(&c, e);
        if (is_attribute)
            write_attribute(file, it, &c);
        else
            write_dataset(file, it, &c, e);
        H5Dvlen_reclaim(type, space, H5P_DEFAULT, stored);
    }
    free(c.text);
    H5Tclose(c.type);
    H5Tclose(type);
    H5Sclose(space);
}

static void apply(hid_t file, const original *o, const edit *e)
{
    const item *it = &o->items[e->item % o->n_items];
    action what = (action)(e->action % N_ACTIONS);
    if (what < REMOVE)
        edit_values(file, it, e);
    else if (it->attribute)
        H5Adelete_by_name(file, it->path, it->attribute, H5P_DEFAULT);
    else
        unlink_object(file, it->path);
    if (what == GROUP && !it->attribute)
        H5Gclose(H5Gcreate2(file, it->path, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    const char *other = o->items[e->index % o->n_items].path;
    if (what == LINK && e->choice % 2)
        H5Lcreate_soft(other, file, it->path, H5P_DEFAULT, H5P_DEFAULT);
    else if (what == LINK)
        H5Lcreate_hard(file, other, file, it->path, H5P_DEFAULT, H5P_DEFAULT);
}

void fuzz_hdf5(const uint8_t *data, size_t size)
{
    if (size < 2)
        return;
    sono_libraries_lock();
    if (!n_originals) {
        sono_hdf5_processes_hold();
        load_originals();
    }
    FUZZ_NEED(n_originals);
    const original *o = &originals[data[0] % n_originals];
    edit edits[MOST_EDITS];
    size_t n_edits = SONO_MIN((size - 2) / sizeof *edits, (size_t)MOST_EDITS);
    memcpy(edits, data + 2, n_edits * sizeof *edits);
    hid_t file = H5Fopen(o->path, H5F_ACC_RDWR, H5P_DEFAULT);
    for (size_t i = 0; i < n_edits; i++)
        apply(file, o, &edits[i]);
    FUZZ_NEED(H5Fclose(file) >= 0);
    sono_libraries_unlock();

    /* A later part is reached through the first. */
    char first[PATH_MAX];
    const char *mark = strstr(o->path, strstr(o->path, ".from") ? ".from" : ".part");
    snprintf(first, sizeof first, "%.*s%s", (int)(mark ? mark - o->path : PATH_MAX), o->path,
             mark ? strrchr(mark, '.') : "");
    fuzz_read_file(first, data[1]);
    FUZZ_NEED(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE | H5F_OBJ_DATASET | H5F_OBJ_GROUP) == 0);
    fuzz_write_file(o->path, o->bytes, o->n_bytes);
}
