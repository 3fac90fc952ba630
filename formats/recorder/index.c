#include "formats/recorder/index.h"

#include <stdio.h>
#include <string.h>

#include "base/os/path.h"
#include "formats/containers/hdf5_store.h"

static const sono_table_names part_names = {SONO_NAME_PARTS, "n_frames", {"name", SONO_NAME_RUN}};

typedef struct {
    sono_inventory *parts;
    const char *path;
} listing;

static sono_status list_part(void *context, const sono_note *row, sono_error *err)
{
    const listing *l = context;
    const char *own_name = sono_path_name(l->path), *name = row->texts[0];
    if (sono_part_kind_of(name, own_name) == SONO_NO_PART)
        return sono_refuse(err, NULL,
                           "\"%.200s\" is not the name of a part of \"%s\", and sonopipe opens no "
                           "other file that a file names; if it was renamed, name it back",
                           name, own_name);
    sono_stored_file *f = sono_inventory_add(l->parts);
    if (!f || !(f->run_id = strdup(row->texts[1])))
        return sono_fail_memory(err);
    f->n_frames = row->number;
    if (asprintf(&f->path, "%.*s%s", (int)(own_name - l->path), l->path, name) >= 0)
        return SONO_OK;
    f->path = NULL;
    return sono_fail_memory(err);
}

sono_status sono_index_read(sono_inventory *out, sono_store *index, const char *path,
                            sono_error *err)
{
    *out = (sono_inventory){0};
    SONO_TRY(sono_hdf5_visit_table(index, part_names, list_part, &(listing){out, path}, err));
    return out->count ? SONO_OK : sono_refuse(err, SONO_NAME_PARTS, "is empty");
}
