/* The named arrays of a MAT v5 file (MATLAB's -v6 and -v7) or a v4 one, through matio. */
#include <limits.h>
#include <matio.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/file.h"
#include "formats/containers/libraries.h"
#include "formats/containers/mat4_check.h"
#include "formats/containers/mat5_check.h"

enum { MOST_LISTED = 4096 };

typedef struct {
    sono_store store;
    mat_t *file;
    size_t n_variables;
    matvar_t **variables; /* their descriptions; no values */
} mat5_store;

typedef struct {
    sono_lazy_array array;
    const mat5_store *store;
    matvar_t *variable;
    char *inflated; /* all of a compressed variable, which cannot be entered in the middle */
} mat5_array;

static bool is_named(const char *name, const char *text, size_t length)
{
    return name && strlen(name) == length && memcmp(name, text, length) == 0;
}

static size_t count_values(const matvar_t *v)
{
    size_t n = 1;
    for (int i = 0; i < v->rank; i++)
        n *= v->dims[i];
    return v->rank ? n : 0;
}

static size_t count_entries(const matvar_t *v, enum matio_classes class)
{
    return v && v->class_type == class && v->data ? count_values(v) : 0;
}

static size_t count_fields(matvar_t *v)
{
    return count_entries(v, MAT_C_STRUCT) == 1 ? Mat_VarGetNumberOfFields(v) : 0;
}

static matvar_t *find_field(matvar_t *parent, const char *name, size_t length)
{
    for (size_t i = 0; i < count_fields(parent); i++)
        if (is_named(Mat_VarGetStructFieldnames(parent)[i], name, length))
            return Mat_VarGetStructFieldByIndex(parent, i, 0);
    return NULL;
}

static matvar_t *find(const mat5_store *s, const char *name)
{
    matvar_t *v = NULL;
    name += *name == '/';
    size_t length = strcspn(name, "./");
    for (size_t i = 0; i < s->n_variables && !v; i++)
        if (s->variables[i] && is_named(s->variables[i]->name, name, length))
            v = s->variables[i];
    while (v && name[length]) {
        name += length + 1;
        length = strcspn(name, "./");
        v = find_field(v, name, length);
    }
    return v;
}

static bool has(sono_store *store, const char *name)
{
    sono_libraries_lock();
    bool found = find((mat5_store *)store, name);
    sono_libraries_unlock();
    return found;
}

static sono_status read_with_matio(const mat5_array *m, void *to, size_t first, size_t n,
                                   sono_error *err)
{
    sono_file_info info;
    sono_libraries_lock();
    int failed = Mat_VarReadDataLinear(m->store->file, m->variable, to, (int)first, 1, (int)n);
    sono_status status = sono_matio_check(err);
    sono_libraries_unlock();
    if (sono_file_inspect(&info, m->store->store.fd) || info.bytes < m->store->store.file_bytes)
        return sono_refuse(err, NULL, "the file has been truncated since it was opened");
    return failed && status == SONO_OK ? sono_refuse(err, NULL, "the file is damaged") : status;
}

static sono_status read_stored(const mat5_array *m, char *to, size_t first, size_t n,
                               sono_error *err)
{
    if (!m->array.is_complex)
        return read_with_matio(m, to, first, n, err);
    size_t bytes = m->array.scalar->bytes;
    char *parts = malloc(2 * n * bytes);
    if (!parts)
        return sono_fail_memory(err);
    mat_complex_split_t split = {parts, parts + n * bytes};
    sono_status status = read_with_matio(m, &split, first, n, err);
    for (size_t i = 0; status == SONO_OK && i < 2 * n; i++)
        memcpy(to + i * bytes, parts + (i % 2 * n + i / 2) * bytes, bytes);
    free(parts);
    return status;
}

static sono_status read_run(sono_lazy_array *array, void *to, size_t first_value, size_t n_values,
                            sono_threads *threads, sono_error *err)
{
    enum { PIECE_VALUES = 1 << 18 };
    size_t bytes = sono_lazy_value_bytes(array);
    (void)threads;
    for (size_t i = 0; i < n_values; i += PIECE_VALUES)
        SONO_TRY(read_stored((mat5_array *)array, (char *)to + i * bytes, first_value + i,
                             SONO_MIN(n_values - i, (size_t)PIECE_VALUES), err));
    return SONO_OK;
}

static sono_status read_compressed_run(sono_lazy_array *array, void *to, size_t first_value,
                                       size_t n_values, sono_threads *threads, sono_error *err)
{
    mat5_array *m = (mat5_array *)array;
    if (!m->inflated) {
        char *all = malloc(array->held_bytes);
        sono_status status =
            all ? read_stored(m, all, 0, sono_lazy_size(array, 0), err) : sono_fail_memory(err);
        if (status != SONO_OK) {
            free(all);
            return status;
        }
        m->inflated = all;
    }
    size_t bytes = sono_lazy_value_bytes(array);
    sono_threads_copy(threads, to, m->inflated + first_value * bytes, n_values * bytes);
    return SONO_OK;
}

static void release_array(sono_lazy_array *array) { free(((mat5_array *)array)->inflated); }

static const sono_scalar *find_scalar(enum matio_classes class)
{
    static const char kinds[] = "ffiuiuiuiu"; /* from MAT_C_DOUBLE on */
    if (class == MAT_C_EMPTY)
        return sono_scalar_find('f', 8);
    if (class < MAT_C_DOUBLE || class > MAT_C_UINT64)
        return NULL;
    return sono_scalar_find(kinds[class - MAT_C_DOUBLE], Mat_SizeOfClass((int)class));
}

typedef struct {
    const mat5_store *store;
    matvar_t *variable;
} place;

static sono_status open_numbers(sono_lazy_array **out, place p, sono_error *err)
{
    const matvar_t *v = p.variable;
    const sono_scalar *scalar = v ? find_scalar(v->class_type) : NULL;
    if (!scalar)
        return sono_refuse(err, NULL, "is not an array of numbers");
    if (v->rank > SONO_LAZY_MAX_RANK || count_values(v) > INT_MAX)
        return sono_refuse(err, NULL, "has more than %d axes or %d values", SONO_LAZY_MAX_RANK,
                           INT_MAX);
    mat5_array *m = calloc(1, sizeof *m);
    if (!m)
        return sono_fail_memory(err);
    *m = (mat5_array){.array = {.scalar = scalar,
                                .is_complex = v->isComplex,
                                .rank = (size_t)SONO_MAX(v->rank, 1),
                                .read_run = read_run,
                                .release = release_array},
                      .store = p.store,
                      .variable = p.variable};
    for (int i = 0; v->class_type != MAT_C_EMPTY && i < v->rank; i++)
        m->array.shape[i] = v->dims[v->rank - 1 - i];
    if (v->compression != MAT_COMPRESSION_NONE) {
        m->array.read_run = read_compressed_run;
        m->array.held_bytes = count_values(v) * sono_lazy_value_bytes(&m->array);
    }
    *out = &m->array;
    return SONO_OK;
}

static sono_status open_entry(sono_lazy_array **out, void *context, size_t index, sono_error *err)
{
    const place *cell = context;
    return open_numbers(out, (place){cell->store, Mat_VarGetCell(cell->variable, (int)index)}, err);
}

static sono_status open_any(sono_lazy_array **out, place p, sono_error *err)
{
    if (!p.variable)
        return sono_refuse(err, NULL, "is not in the file");
    if (p.variable->class_type != MAT_C_CELL)
        return open_numbers(out, p, err);
    size_t n = count_values(p.variable);
    if (!n || !p.variable->data || n != SONO_MAX(p.variable->dims[0], p.variable->dims[1]))
        return sono_refuse(err, NULL, "need a cell of one row or column");
    return sono_lazy_create_stack(out, "transmit", n, open_entry, &p, err);
}

static sono_status open_array(sono_lazy_array **out, sono_store *store, const char *name,
                              sono_error *err)
{
    const mat5_store *s = (const mat5_store *)store;
    sono_libraries_lock();
    sono_status status = open_any(out, (place){s, find(s, name)}, err);
    sono_libraries_unlock();
    return status;
}

/* matio reads text only whole. */
static sono_status read_text(sono_lazy_array *array, void *to, size_t first_value, size_t n_values,
                             sono_threads *threads, sono_error *err)
{
    size_t bytes = array->scalar->bytes;
    (void)threads, (void)err;
    memcpy(to, (char *)((mat5_array *)array)->variable->data + first_value * bytes,
           n_values * bytes);
    return SONO_OK;
}

static sono_status open_text(sono_lazy_array **out, place p, sono_error *err)
{
    matvar_t *v = p.variable;
    if (!v->data && count_values(v) && Mat_VarReadDataAll(p.store->file, v))
        return sono_refuse(err, NULL, "is damaged");
    const sono_scalar *scalar = sono_scalar_find('u', v->data ? Mat_SizeOf(v->data_type) : 1);
    if (!scalar)
        return sono_refuse(err, NULL, "is damaged");
    mat5_array *m = malloc(sizeof *m);
    if (!m)
        return sono_fail_memory(err);
    size_t length = v->data ? v->nbytes / scalar->bytes : 0;
    *m = (mat5_array){
        .array = {.scalar = scalar, .rank = 1, .shape = {length}, .read_run = read_text},
        .variable = v};
    *out = &m->array;
    return SONO_OK;
}

typedef struct {
    sono_entries entries;
    const mat5_store *store;
    matvar_t *variables[];
} mat5_entries;

static sono_status open_listed(sono_lazy_array **out, const sono_entries *entries, size_t index,
                               sono_error *err)
{
    const mat5_entries *e = (const mat5_entries *)entries;
    place p = {e->store, e->variables[index]};
    sono_libraries_lock();
    sono_status status = p.variable && p.variable->class_type == MAT_C_CHAR
                             ? open_text(out, p, err)
                             : open_numbers(out, p, err);
    sono_libraries_unlock();
    return status;
}

static sono_status list_entries(sono_entries **out, const mat5_store *s, const char *name,
                                sono_error *err)
{
    char path[256];
    const char *dot = strrchr(name, '.');
    snprintf(path, sizeof path, "%.*s", dot ? (int)(dot - name) : 0, name);
    matvar_t *parent = dot ? find(s, path) : NULL, *whole = find(s, name);
    size_t n_structs = count_entries(parent, MAT_C_STRUCT);
    size_t n_cells = count_entries(whole, MAT_C_CELL);
    if (!whole && !(n_structs && Mat_VarGetStructFieldByName(parent, dot + 1, 0)))
        return SONO_OK;
    size_t n = whole ? SONO_MAX(n_cells, 1) : n_structs;
    mat5_entries *e = malloc(sizeof *e + n * sizeof(matvar_t *));
    if (!e)
        return sono_fail_memory(err);
    *e = (mat5_entries){{n, open_listed}, s};
    for (size_t i = 0; i < n; i++)
        e->variables[i] = !whole    ? Mat_VarGetStructFieldByName(parent, dot + 1, i)
                          : n_cells ? Mat_VarGetCell(whole, (int)i)
                                    : whole;
    *out = &e->entries;
    return SONO_OK;
}

static sono_status list(sono_entries **out, sono_store *store, const char *name, sono_error *err)
{
    sono_libraries_lock();
    sono_status status = list_entries(out, (const mat5_store *)store, name, err);
    sono_libraries_unlock();
    return status;
}

typedef struct {
    sono_name_visitor *visitor;
    void *context;
    size_t n_left; /* each name is looked up among all those before it */
} visit_plan;

static void visit_variable(matvar_t *v, const char *name, visit_plan *plan)
{
    plan->visitor(plan->context, name);
    plan->n_left--;
    for (size_t i = 0; i < count_fields(v) && plan->n_left; i++) {
        char path[256];
        if (snprintf(path, sizeof path, "%s.%s", name, Mat_VarGetStructFieldnames(v)[i]) <
            (int)sizeof path)
            visit_variable(Mat_VarGetStructFieldByIndex(v, i, 0), path, plan);
    }
}

static void visit(sono_store *store, sono_name_visitor *visitor, void *context)
{
    const mat5_store *s = (const mat5_store *)store;
    visit_plan plan = {visitor, context, MOST_LISTED};
    sono_libraries_lock();
    for (size_t i = 0; i < s->n_variables && plan.n_left; i++)
        if (s->variables[i] && s->variables[i]->name && *s->variables[i]->name)
            visit_variable(s->variables[i], s->variables[i]->name, &plan);
    sono_libraries_unlock();
}

static void release(sono_store *store)
{
    mat5_store *s = (mat5_store *)store;
    sono_libraries_lock();
    for (size_t i = 0; i < s->n_variables; i++)
        Mat_VarFree(s->variables[i]);
    free((void *)s->variables);
    if (s->file)
        Mat_Close(s->file);
    sono_libraries_unlock();
}

static const sono_store_class mat5_class = {has, open_array, visit, NULL, release, list};

sono_status sono_mat5_store_create(sono_store **out, const sono_store *file, const char *path,
                                   sono_error *err)
{
    size_t n = 0;
    const bool is_v4 = strcmp(file->kind, "MAT v4") == 0;
    SONO_TRY((is_v4 ? sono_mat4_check : sono_mat5_check)(&n, file, err));
    mat5_store *s = calloc(1, sizeof *s);
    if (!s)
        return sono_fail_memory(err);
    s->store = *file;
    s->store.class = &mat5_class;
    *out = &s->store;
    if (!(s->variables = (matvar_t **)calloc(n + 1, sizeof(matvar_t *))))
        return sono_fail_memory(err);

    sono_libraries_lock();
    s->file = Mat_Open(path, MAT_ACC_RDONLY);
    bool ok = s->file && Mat_GetVersion(s->file) == (is_v4 ? MAT_FT_MAT4 : MAT_FT_MAT5);
    /* A variable that matio cannot describe, such as a class object, stays NULL. */
    for (; ok && s->n_variables < n; s->n_variables++)
        s->variables[s->n_variables] = Mat_VarReadNextInfo(s->file);
    sono_libraries_unlock();
    return ok ? SONO_OK : sono_refuse(err, NULL, "its MAT header is damaged");
}
