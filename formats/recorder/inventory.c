#include "formats/recorder/inventory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/os/file.h"
#include "base/os/path.h"
#include "formats/recorder/index.h"

static sono_status read_ends(sono_stored_file *f, sono_lazy_array *a, sono_error *err)
{
    if (strcmp(a->scalar->name, "uint64") != 0 || a->is_complex || a->rank != 1)
        return sono_refuse(err, SONO_NAME_SEQUENCE, "need a list of uint64, got %s",
                           sono_lazy_describe(a).text);
    if (!(f->n_frames = a->shape[0]))
        return SONO_OK;
    SONO_TRY(sono_lazy_read(a, &f->first_sequence, (sono_slice){0, 0, 1}, NULL, err));
    return sono_lazy_read(a, &f->last_sequence, (sono_slice){0, f->n_frames - 1, 1}, NULL, err);
}

static sono_status examine(sono_stored_file *f, sono_store *store, sono_error *err)
{
    double index = 0, has_next = 0;
    if (!store || !(f->run_id = sono_store_attribute(store, "/", SONO_NAME_RUN)))
        return sono_refuse(err, NULL, "is not a file of save or record");
    f->origin = sono_store_attribute(store, "/", SONO_NAME_ORIGIN);
    if ((f->is_index = sono_store_has(store, SONO_NAME_PARTS)))
        return SONO_OK;
    SONO_TRY(sono_store_number(&index, store, SONO_NAME_PART_INDEX, err));
    SONO_TRY(sono_store_number(&has_next, store, SONO_NAME_HAS_NEXT, err));
    f->part_index = index > 0 && index <= UINT32_MAX ? (size_t)index : 0;
    f->has_next = has_next > 0;
    sono_lazy_array *sequences = NULL;
    SONO_TRY(sono_store_open(&sequences, store, SONO_NAME_SEQUENCE, err));
    sono_status status = read_ends(f, sequences, err);
    sono_lazy_destroy(&sequences);
    return status;
}

sono_stored_file *sono_inventory_add(sono_inventory *inventory)
{
    return SONO_LIST_EXTEND(inventory->files, inventory->count);
}

typedef struct {
    sono_inventory *found;
    const char *first;
    sono_inventory listed; /* by the first file, if that is an index */
} survey;

static sono_status add_file(void *context, const char *path, sono_error *err)
{
    survey *s = context;
    sono_file_info info;
    if (sono_file_inspect_path(&info, path))
        return SONO_OK;
    SONO_TRY(sono_output_lock_check_idle(path, err));
    sono_stored_file *f = sono_inventory_add(s->found);
    if (!f || !(f->path = strdup(path)))
        return sono_fail_memory(err);
    f->file_id = info.id;
    f->kind = sono_part_kind_of(sono_path_name(path), sono_path_name(s->first));
    if (f->kind == SONO_PART_OF_SHARD)
        f->generation = sono_shard_generation(sono_path_name(path), sono_path_name(s->first));
    sono_store *store = NULL;
    sono_status status = sono_store_create(&store, path, err);
    if (status == SONO_OK)
        status = sono_store_check(store, examine(f, store, err), err);
    if (status == SONO_OK && f->is_index && f->kind == SONO_NO_PART)
        status = sono_index_read(&s->listed, store, path, err);
    sono_store_destroy(&store);
    if (status == SONO_OK || status == SONO_ERR_MEMORY)
        return status;
    f->n_frames = 0;
    return (f->problem = strdup(err->message)) ? SONO_OK : sono_fail_memory(err);
}

static bool is_listed(const sono_stored_file *f, const sono_inventory *listed)
{
    for (size_t i = 0; i < listed->count; i++)
        if (strcmp(listed->files[i].path, f->path) == 0)
            return strcmp(listed->files[i].run_id, f->run_id) == 0;
    return false;
}

/* A job merges its shards when it ends, so any that remain are an unfinished one's. Version 0.2
 * kept them as the parts of an index, which may have been renamed. */
static bool is_of_output(const sono_stored_file *f, const survey *s)
{
    const sono_stored_file *first = s->found->files;
    if (f->kind == SONO_NO_PART)
        return true;
    if (f->problem)
        return false;
    if (f->kind == SONO_PART_OF_SHARD && f->origin && sono_origin_names_version(f->origin))
        return true;
    return first->kind == SONO_NO_PART && first->run_id &&
           ((f->part_index && strcmp(f->run_id, first->run_id) == 0) || is_listed(f, &s->listed));
}

static int compare_files(const void *one, const void *other)
{
    const sono_stored_file *a = one, *b = other;
    if (!a->n_frames || !b->n_frames)
        return !!a->n_frames - !!b->n_frames;
    return (a->first_sequence > b->first_sequence) - (a->first_sequence < b->first_sequence);
}

sono_status sono_inventory_take(sono_inventory *out, const char *path, sono_error *err)
{
    *out = (sono_inventory){0};
    survey s = {.found = out, .first = path};
    sono_status status = add_file(&s, path, err);
    if (status == SONO_OK)
        status = sono_parts_visit(path, add_file, &s, err);
    for (size_t i = 0; i < out->count && status == SONO_OK; i++)
        out->files[i].is_of_output = is_of_output(&out->files[i], &s);
    sono_inventory_free(&s.listed);
    if (out->count)
        qsort(out->files, out->count, sizeof *out->files, compare_files);
    return status;
}

void sono_inventory_free(sono_inventory *inventory)
{
    for (size_t i = 0; i < inventory->count; i++) {
        free(inventory->files[i].path);
        free(inventory->files[i].problem);
        free(inventory->files[i].run_id);
        free(inventory->files[i].origin);
    }
    free(inventory->files);
    *inventory = (sono_inventory){0};
}

sono_status sono_inventory_check_replaceable(const sono_inventory *inventory, bool has_parts,
                                             sono_error *err)
{
    for (size_t i = 0; i < inventory->count; i++) {
        const sono_stored_file *f = &inventory->files[i];
        if (f->kind == SONO_NO_PART && f->part_index)
            return sono_refuse(err, "path",
                               "\"%s\": is part %zu of another recording, and overwrite replaces "
                               "only whole recordings; choose another path",
                               f->path, f->part_index);
        if (has_parts && f->kind == SONO_LATER_PART && !f->is_of_output)
            return sono_refuse(err, "path",
                               "\"%s\": has a name that this run may need, and is no part of the "
                               "file that it replaces; if its recording was renamed, rename the "
                               "parts to match, or else remove them or choose another path",
                               f->path);
    }
    return SONO_OK;
}

bool sono_inventory_holds_anything(const sono_inventory *inventory)
{
    for (size_t i = 0; i < inventory->count; i++) {
        const sono_stored_file *f = &inventory->files[i];
        if (f->is_of_output && (f->n_frames || f->is_index || f->problem))
            return true;
    }
    return false;
}

static bool is_in_place(const sono_stored_file *f)
{
    sono_file_info info;
    return sono_file_inspect_path(&info, f->path) == 0 && info.id == f->file_id;
}

bool sono_inventory_has_moved(const sono_inventory *inventory)
{
    for (size_t i = 0; i < inventory->count; i++)
        if (inventory->files[i].kind == SONO_NO_PART)
            return !is_in_place(&inventory->files[i]);
    return false;
}

sono_status sono_stored_file_remove(const sono_stored_file *file, sono_error *err)
{
    sono_error busy;
    if (!is_in_place(file) || sono_output_lock_check_idle(file->path, &busy) != SONO_OK)
        return SONO_OK;
    int errnum = sono_path_remove(file->path);
    return errnum ? sono_fail_errno(err, errnum, "path", file->path) : SONO_OK;
}
