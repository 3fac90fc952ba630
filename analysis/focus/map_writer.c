#include "analysis/focus/map_writer.h"

#include <stdlib.h>
#include <string.h>

#include "base/os/disk.h"
#include "formats/containers/libraries.h"
#include "formats/recorder/layout/builder.h"
#include "formats/recorder/output_lock.h"
#include "formats/recorder/parts.h"

enum { MAP_FORMAT_VERSION = 1 };

sono_status sono_map_writer_check(const char *path, bool overwrite, sono_error *err)
{
    const char *extension = strrchr(sono_path_name(path), '.');
    if (!extension || (strcasecmp(extension, ".h5") != 0 && strcasecmp(extension, ".hdf5") != 0))
        return sono_refuse(err, "path", "\"%s\": a map is written as HDF5, so need .h5 or .hdf5",
                           path);
    return sono_output_lock_check(path, overwrite, err);
}

static sono_axis axis_of(const cJSON *map, const char *key)
{
    const cJSON *first = sono_json_get(map, key)->child;
    return (sono_axis){first->valuedouble, first->next->valuedouble,
                       (size_t)first->next->next->valuedouble};
}

/* `values` has room for a float at each node. */
static void build_plane(sono_builder *b, const char *path, const cJSON *rows, float *values)
{
    const bool are_flags = cJSON_IsBool(rows->child->child);
    size_t n = 0;
    for (const cJSON *row = rows->child; row; row = row->next)
        for (const cJSON *item = row->child; item; item = item->next, n++)
            if (are_flags)
                ((uint8_t *)values)[n] = cJSON_IsTrue(item) != 0;
            else
                values[n] = (float)item->valuedouble;
    /* This is how h5py stores NumPy's bool, so that it can be used as a mask. */
    const hid_t flag = sono_builder_check(b, H5Tenum_create(H5T_NATIVE_INT8));
    sono_builder_check(b, H5Tenum_insert(flag, "FALSE", &(int8_t){0}));
    sono_builder_check(b, H5Tenum_insert(flag, "TRUE", &(int8_t){1}));
    const sono_value_layout layout = {are_flags ? flag : H5T_NATIVE_FLOAT,
                                      2,
                                      {sono_json_length(rows), sono_json_length(rows->child)}};
    sono_build_dataset(b, path, layout, values);
    H5Tclose(flag);
    if (!are_flags)
        sono_build_text(b, path, "units", "m/s");
}

static sono_status build(sono_structure *out, const cJSON *estimate, sono_error *err)
{
    const cJSON *map = sono_json_get(estimate, "sound_speed_map");
    const sono_axis x = axis_of(map, "x_m"), z = axis_of(map, "z_m");
    float *values = calloc(x.count * z.count, sizeof *values);
    if (!values)
        return sono_fail_memory(err);
    sono_builder b = {.structure = out, .err = err};
    sono_libraries_lock();
    sono_builder_start(&b);
    build_plane(&b, "data", sono_json_get(map, "values"), values);
    build_plane(&b, "uncertainty_m_per_s", sono_json_get(estimate, "uncertainty_m_per_s"), values);
    build_plane(&b, "determined", sono_json_get(estimate, "determined"), values);
    sono_build_axis(&b, "x_m", &x);
    sono_build_axis(&b, "z_m", &z);
    sono_build_attribute(&b, "/", SONO_NAME_FORMAT_VERSION,
                         (sono_value_layout){.type = H5T_NATIVE_INT32},
                         &(int32_t){MAP_FORMAT_VERSION});
    sono_builder_finish(&b);
    sono_libraries_unlock();
    free(values);
    return b.status;
}

static sono_status store(sono_output_lock *lock, const sono_structure *file, sono_error *err)
{
    const int errnum = sono_disk_write(lock->fd, file->image, file->bytes, 0);
    return errnum ? sono_fail_errno(err, errnum, "path", lock->path)
                  : sono_output_lock_publish(lock, err);
}

sono_status sono_map_writer_write(const char *path, bool overwrite, const cJSON *estimate,
                                  sono_error *err)
{
    sono_structure file = {0};
    sono_output_lock lock = {0};
    const bool failed = build(&file, estimate, err) ||
                        sono_output_lock_take(&lock, path, overwrite, err) ||
                        store(&lock, &file, err);
    sono_output_lock_release(&lock);
    sono_structure_free(&file);
    return failed ? err->status : SONO_OK;
}
