/* The named arrays of an HDF5 file, as a child process describes them. MAT v7.3 is HDF5 in which a
 * struct is a group and a cell is a dataset of references. */
#include "formats/containers/hdf5_store.h"

#include <stdlib.h>
#include <string.h>

#include "formats/containers/hdf5_array.h"

typedef struct {
    sono_store store;
    sono_hdf5_process *process;
    bool is_visiting;
} hdf5_store;

/* For the calls that can only answer "absent". An object that cannot be read does not matter if it
 * was met only in a search through all of them. */
static void keep_fault(hdf5_store *s, const char *name, sono_error *err)
{
    sono_error end;
    bool has_ended = sono_hdf5_process_check(s->process, &end) != SONO_OK;
    if (s->store.fault.status != SONO_OK || (s->is_visiting && !has_ended))
        return;
    if (name && err->status == SONO_ERR_INPUT)
        sono_error_prefix(err, "%s", name);
    s->store.fault = *err;
}

static sono_status find(sono_hdf5_object *out, const hdf5_store *s, const char *name,
                        sono_error *err)
{
    sono_hdf5_call call = {.request.operation = SONO_HDF5_FIND,
                           .texts = {name},
                           .answer = out,
                           .answer_bytes = sizeof *out};
    return sono_hdf5_process_call(s->process, &call, err);
}

static sono_hdf5_object find_or_keep_fault(sono_store *store, const char *name)
{
    sono_hdf5_object object;
    sono_error err;
    if (find(&object, (hdf5_store *)store, name, &err) == SONO_OK)
        return object;
    keep_fault((hdf5_store *)store, name, &err);
    return (sono_hdf5_object){.kind = SONO_HDF5_ABSENT};
}

static bool has(sono_store *store, const char *name)
{
    return find_or_keep_fault(store, name).kind != SONO_HDF5_ABSENT;
}

uint64_t sono_hdf5_address(sono_store *store, const char *name)
{
    return find_or_keep_fault(store, name).address;
}

static char *get_attribute(sono_store *store, const char *object, const char *name)
{
    hdf5_store *s = (hdf5_store *)store;
    sono_hdf5_call call = {.request.operation = SONO_HDF5_ATTRIBUTE_TEXT, .texts = {object, name}};
    sono_error err;
    if (sono_hdf5_process_call(s->process, &call, &err) != SONO_OK)
        keep_fault(s, name, &err);
    else if (call.answer_bytes)
        return call.answer;
    free(call.answer);
    return NULL;
}

static sono_status open_at(sono_lazy_array **out, const hdf5_store *s, sono_hdf5_location place,
                           sono_error *err)
{
    place.store = &s->store;
    place.process = s->process;
    return sono_hdf5_array_create(out, &place, err);
}

static sono_status read_references(uint64_t **out, size_t *count, const hdf5_store *s,
                                   uint64_t cell, sono_error *err)
{
    sono_hdf5_call call = {.request = {.operation = SONO_HDF5_REFERENCES, .address = cell}};
    SONO_TRY(sono_hdf5_process_call(s->process, &call, err));
    *out = call.answer;
    *count = call.answer_bytes / sizeof **out;
    return SONO_OK;
}

typedef struct {
    const hdf5_store *store;
    uint64_t *addresses; /* of a cell's entries, or of one group */
} parent;

static sono_status open_entry(sono_lazy_array **out, void *context, size_t index, sono_error *err)
{
    const parent *p = context;
    return open_at(out, p->store, (sono_hdf5_location){.address = p->addresses[index]}, err);
}

static sono_status open_cell(sono_lazy_array **out, const hdf5_store *s,
                             const sono_hdf5_object *cell, sono_error *err)
{
    parent p = {s, NULL};
    size_t n = 0;
    if (!cell->is_vector)
        return sono_refuse(err, NULL, "need a cell of one row or column");
    SONO_TRY(read_references(&p.addresses, &n, s, cell->address, err));
    sono_status status = sono_lazy_create_stack(out, "transmit", n, open_entry, &p, err);
    free(p.addresses);
    return status;
}

static sono_status open_complex_part(sono_lazy_array **out, void *context, size_t index,
                                     sono_error *err)
{
    const parent *p = context;
    sono_hdf5_location place = {.address = *p->addresses, .member = index ? "imag" : "real"};
    return open_at(out, p->store, place, err);
}

static sono_status open_array(sono_lazy_array **out, sono_store *store, const char *name,
                              sono_error *err)
{
    const hdf5_store *s = (const hdf5_store *)store;
    sono_hdf5_object object;
    SONO_TRY(find(&object, s, name, err));
    switch (object.kind) {
    case SONO_HDF5_ABSENT: return sono_refuse(err, NULL, "is not in the file");
    case SONO_HDF5_EXTERNAL_LINK:
        return sono_refuse(err, NULL,
                           "is an external link, and sonopipe opens no file that another names");
    case SONO_HDF5_COMPLEX_GROUP:
        return sono_lazy_create_stack(out, "iq", 2, open_complex_part,
                                      &(parent){s, &object.address}, err);
    case SONO_HDF5_CELL: return open_cell(out, s, &object, err);
    default: return open_at(out, s, (sono_hdf5_location){.address = object.address}, err);
    }
}

typedef struct {
    sono_entries entries;
    const hdf5_store *store;
    size_t next; /* the entry after the one that was opened last */
    size_t first_described, n_described;
    sono_hdf5_dataset_info described[SONO_HDF5_MAX_DESCRIBED];
    uint64_t addresses[];
} hdf5_entries;

/* A struct array has thousands of small entries, which would otherwise take a request each. */
static sono_status describe_from(hdf5_entries *e, size_t first, sono_error *err)
{
    size_t n = SONO_MIN(e->entries.count - first, SONO_COUNT(e->described));
    sono_hdf5_call call = {.request = {.operation = SONO_HDF5_DESCRIBE, .count = n},
                           .answer = e->described,
                           .answer_bytes = n * sizeof *e->described,
                           .may_be_shorter = true};
    memcpy(call.request.addresses, e->addresses + first, n * sizeof *e->addresses);
    e->n_described = 0;
    SONO_TRY(sono_hdf5_process_call(e->store->process, &call, err));
    e->first_described = first;
    e->n_described = call.answer_bytes / sizeof *e->described;
    return SONO_OK;
}

static const sono_hdf5_dataset_info *find_described(const hdf5_entries *e, size_t index)
{
    size_t place = index - e->first_described;
    return index >= e->first_described && place < e->n_described ? &e->described[place] : NULL;
}

static sono_status open_listed(sono_lazy_array **out, const sono_entries *entries, size_t index,
                               sono_error *err)
{
    hdf5_entries *e = (hdf5_entries *)entries;
    if (index && index == e->next && !find_described(e, index))
        SONO_TRY(describe_from(e, index, err));
    e->next = index + 1;
    sono_hdf5_location place = {.address = e->addresses[index],
                                .accepts_text = true,
                                .described = find_described(e, index)};
    return open_at(out, e->store, place, err);
}

static sono_status list(sono_entries **out, sono_store *store, const char *name, sono_error *err)
{
    const hdf5_store *s = (const hdf5_store *)store;
    sono_hdf5_object object;
    uint64_t *of_cell = NULL;
    size_t n = 1;
    SONO_TRY(find(&object, s, name, err));
    if (object.kind == SONO_HDF5_ABSENT)
        return SONO_OK;
    if (object.kind == SONO_HDF5_EXTERNAL_LINK)
        return sono_refuse(err, NULL, "has an external link");
    if (object.kind == SONO_HDF5_CELL)
        SONO_TRY(read_references(&of_cell, &n, s, object.address, err));
    hdf5_entries *e = malloc(sizeof *e + n * sizeof *e->addresses);
    if (e) {
        *e = (hdf5_entries){.entries = {n, open_listed}, .store = s};
        memcpy(e->addresses, of_cell ? of_cell : &object.address, n * sizeof *e->addresses);
        *out = &e->entries;
    }
    free(of_cell);
    return e ? SONO_OK : sono_fail_memory(err);
}

sono_status sono_hdf5_references(uint64_t **out, size_t *count, sono_store *store, const char *name,
                                 sono_error *err)
{
    const hdf5_store *s = (const hdf5_store *)store;
    sono_hdf5_object object;
    *count = 0;
    SONO_TRY(find(&object, s, name, err));
    if (object.kind != SONO_HDF5_CELL)
        return sono_refuse(err, NULL, object.address ? "need object references" : "missing");
    SONO_TRY(read_references(out, count, s, object.address, err));
    return *count ? SONO_OK : sono_refuse(err, NULL, "is empty");
}

sono_status sono_hdf5_open_member(sono_lazy_array **out, sono_store *store, const char *name,
                                  const char *member, sono_error *err)
{
    const hdf5_store *s = (const hdf5_store *)store;
    sono_hdf5_object object;
    SONO_TRY(find(&object, s, name, err));
    if (object.kind == SONO_HDF5_ABSENT || object.kind == SONO_HDF5_EXTERNAL_LINK)
        return sono_refuse(err, NULL, "is not in the file");
    return open_at(out, s, (sono_hdf5_location){.address = object.address, .member = member}, err);
}

/* Each row is its number and then its texts. */
static sono_status visit_rows(const char *at, const char *end, size_t n_texts,
                              sono_row_visitor *visitor, void *context, sono_error *err)
{
    sono_note row = {.n_texts = n_texts};
    for (size_t i = 0; end - at > (ptrdiff_t)sizeof row.number; i++) {
        memcpy(&row.number, at, sizeof row.number);
        at += sizeof row.number;
        for (size_t k = 0; k < n_texts; k++) {
            row.texts[k] = at;
            at += strlen(at);
            at += at < end;
        }
        sono_status status = visitor(context, &row, err);
        if (status != SONO_OK) {
            sono_error_prefix(err, "row %zu", i);
            return status;
        }
    }
    return SONO_OK;
}

sono_status sono_hdf5_visit_table(sono_store *store, sono_table_names names,
                                  sono_row_visitor *visitor, void *context, sono_error *err)
{
    sono_hdf5_call call = {.request.operation = SONO_HDF5_TABLE,
                           .texts = {names.table, names.number, names.texts[0], names.texts[1]}};
    sono_status status = sono_hdf5_process_call(((hdf5_store *)store)->process, &call, err);
    const char *rows = call.answer;
    if (status == SONO_OK)
        status = visit_rows(rows, rows + call.answer_bytes, names.texts[1] ? 2 : 1, visitor,
                            context, err);
    free(call.answer);
    if (status != SONO_OK)
        sono_error_prefix(err, "%s", names.table);
    return status;
}

sono_status sono_hdf5_attribute_numbers(sono_numbers *out, sono_store *store, const char *path,
                                        sono_error *err)
{
    const char *slash = strrchr(path, '/');
    char *owner = slash ? strndup(path, (size_t)(slash - path)) : strdup("/");
    *out = (sono_numbers){0};
    if (!owner)
        return sono_fail_memory(err);
    sono_hdf5_call call = {.request.operation = SONO_HDF5_ATTRIBUTE_NUMBERS,
                           .texts = {owner, slash ? slash + 1 : path}};
    sono_status status = sono_hdf5_process_call(((hdf5_store *)store)->process, &call, err);
    if (status == SONO_OK && call.answer_bytes >= sizeof *out->values)
        *out = (sono_numbers){call.answer, call.answer_bytes / sizeof *out->values};
    else
        free(call.answer);
    free(owner);
    return status;
}

static void visit(sono_store *store, sono_name_visitor *visitor, void *context)
{
    hdf5_store *s = (hdf5_store *)store;
    sono_hdf5_call call = {.request.operation = SONO_HDF5_NAMES};
    sono_error err;
    if (sono_hdf5_process_call(s->process, &call, &err) != SONO_OK) {
        keep_fault(s, NULL, &err);
        return;
    }
    const char *names = call.answer;
    bool was_visiting = s->is_visiting;
    s->is_visiting = true;
    for (size_t at = 0; at < call.answer_bytes; at += strlen(names + at) + 1)
        visitor(context, names + at);
    s->is_visiting = was_visiting;
    free(call.answer);
    if (sono_hdf5_process_check(s->process, &err) != SONO_OK)
        keep_fault(s, NULL, &err);
}

static void release(sono_store *store) { sono_hdf5_process_close(&((hdf5_store *)store)->process); }

static const sono_store_class hdf5_class = {has, open_array, visit, get_attribute, release, list};

sono_status sono_hdf5_store_create(sono_store **out, const sono_store *file, sono_error *err)
{
    hdf5_store *s = calloc(1, sizeof *s);
    if (!s)
        return sono_fail_memory(err);
    s->store = *file;
    s->store.class = &hdf5_class;
    *out = &s->store;
    return sono_hdf5_process_open(&s->process, file->fd, err);
}
