/* What every file of ours holds, and the layout of `save`. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/os/disk.h"
#include "base/os/machine.h"
#include "formats/containers/libraries.h"
#include "formats/recorder/layout/scales.h"
#include "formats/recorder/parts.h"
#include "formats/recorder/uff_layout.h"

/* Complex floats are the compound that h5py knows; complex integers have an axis for I and Q. */
static hid_t create_value_type(sono_dtype dtype)
{
    hid_t real = sono_build_real_type(dtype);
    if (!sono_dtype_is_complex(dtype) || sono_dtype_is_integer(dtype))
        return H5Tcopy(real);
    hid_t pair = H5Tcreate(H5T_COMPOUND, sono_dtype_bytes(dtype));
    H5Tinsert(pair, "r", 0, real);
    H5Tinsert(pair, "i", sono_dtype_bytes(dtype) / 2, real);
    return pair;
}

static sono_value_layout scalar(hid_t type) { return (sono_value_layout){.type = type}; }

static hid_t number_type(sono_number_type type)
{
    const hid_t types[] = {H5T_NATIVE_INT8,  H5T_NATIVE_UINT8,  H5T_NATIVE_INT16, H5T_NATIVE_UINT16,
                           H5T_NATIVE_INT32, H5T_NATIVE_UINT32, H5T_NATIVE_INT64, H5T_NATIVE_UINT64,
                           H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE};
    return types[type];
}

static void build_table_layout(sono_builder *b)
{
    const sono_format *f = b->request->format;
    hid_t row = sono_builder_check(b, H5Tcreate(H5T_COMPOUND, f->row_bytes));
    for (const sono_field_spec *c = f->columns; c < f->columns + f->n_columns; c++)
        sono_builder_check(b, H5Tinsert(row, c->name, c->offset, number_type(c->type)));
    sono_build_column(b, SONO_COLUMN_DATA, SONO_NAME_SAVED_DATA, scalar(row));
    H5Tclose(row);
    sono_build_column(b, SONO_COLUMN_N_ROWS, SONO_NAME_N_ROWS, scalar(H5T_NATIVE_UINT64));
    sono_build_column(b, SONO_COLUMN_N_OVERFLOWED, SONO_NAME_N_OVERFLOWED,
                      scalar(H5T_NATIVE_UINT64));
}

static void build_saved_layout(sono_builder *b)
{
    const sono_format *f = b->request->format;
    sono_layout layout = sono_format_layout(f);
    sono_value_layout row = {.type = create_value_type(f->dtype), .rank = (int)layout.rank};
    for (size_t i = 0; i < layout.rank; i++)
        row.shape[i] = layout.shape[i];
    sono_build_column(b, SONO_COLUMN_DATA, SONO_NAME_SAVED_DATA, row);
    H5Tclose(row.type);
}

static void build_grid(sono_builder *b, const sono_grid *g)
{
    if (g->kind == SONO_GRID_POINTS) {
        sono_build_dataset(b, SONO_NAME_POINTS,
                           (sono_value_layout){H5T_NATIVE_DOUBLE, 2, {sono_grid_size(g), 3}},
                           g->points_m.host);
    } else if (g->kind == SONO_GRID_SECTOR) {
        sono_build_axis(b, "r_m", &g->z);
        sono_build_axis(b, "angle_rad", &g->x);
        sono_build_dataset(b, "apex_m", (sono_value_layout){H5T_NATIVE_DOUBLE, 1, {3}}, &g->apex_m);
    } else {
        sono_build_axis(b, "x_m", &g->x);
        sono_build_axis(b, "y_m", &g->y);
        sono_build_axis(b, "z_m", &g->z);
    }
}

/* Fields and coordinates lie at the root under their own names. */
static bool is_free(sono_builder *b, const char *name, const char *what)
{
    if (b->status != SONO_OK)
        return false;
    if (sono_builder_check(b, H5Lexists(b->file, name, H5P_DEFAULT)) > 0 ||
        sono_name_is_reserved(name))
        b->status = sono_refuse(
            b->err, NULL, "the file uses /%s for something else, so the %s needs another name",
            name, what);
    return b->status == SONO_OK;
}

static void build_fields(sono_builder *b, const sono_format *f)
{
    for (size_t i = 0; i < f->n_fields && is_free(b, f->fields[i].name, "field"); i++) {
        const uint16_t *shape = f->fields[i].shape;
        sono_value_layout row = {
            number_type(f->fields[i].type), !!shape[0] + !!shape[1], {shape[0], shape[1]}};
        sono_build_column(b, (sono_column_id)(SONO_COLUMN_FIELDS + i), f->fields[i].name, row);
    }
}

static void build_coordinates(sono_builder *b, const sono_frame_axis *axis)
{
    if ((!axis->is_even && !axis->values) || !is_free(b, axis->name, "axis"))
        return;
    if (axis->is_even)
        sono_build_axis(b, axis->name, &(sono_axis){axis->first, axis->last, axis->length});
    else
        sono_build_list(b, axis->name, axis->values);
    if (*axis->unit)
        sono_build_text(b, axis->name, "units", axis->unit);
}

/* USTB asks every group at the root for its class and name. */
static void build_checksums(sono_builder *b)
{
    sono_build_column_group(b, SONO_NAME_INPUT);
    sono_build_text(b, SONO_NAME_INPUT, "class", "sonopipe.input");
    sono_build_text(b, SONO_NAME_INPUT, "name", SONO_NAME_INPUT);
    sono_build_column(b, SONO_COLUMN_CHECKSUM, SONO_NAME_CHECKSUM, scalar(H5T_NATIVE_UINT64));
}

static void build_common(sono_builder *b, const char *description, const char *run_id)
{
    const int32_t version = SONO_FORMAT_VERSION;
    const uint32_t zero = 0;
    sono_build_attribute(b, "/", SONO_NAME_FORMAT_VERSION, scalar(H5T_NATIVE_INT32), &version);
    sono_build_text(b, "/", SONO_NAME_VERSION, SONO_VERSION);
    sono_build_text(b, "/", "config", b->request->config ? b->request->config : "");
    sono_build_text(b, "/", SONO_NAME_DESCRIPTION, description);
    sono_build_text(b, "/", SONO_NAME_RUN, run_id);
    if (b->request->origin)
        sono_build_text(b, "/", SONO_NAME_ORIGIN, b->request->origin);
    b->structure->part_index_at =
        sono_build_dataset(b, SONO_NAME_PART_INDEX, scalar(H5T_NATIVE_UINT32), &zero);
    b->structure->has_next_at =
        sono_build_dataset(b, SONO_NAME_HAS_NEXT, scalar(H5T_NATIVE_UINT8), &zero);
    sono_build_column(b, SONO_COLUMN_SEQUENCE, SONO_NAME_SEQUENCE, scalar(H5T_NATIVE_UINT64));
    sono_build_column(b, SONO_COLUMN_TIMESTAMP, SONO_NAME_TIMESTAMP, scalar(H5T_NATIVE_DOUBLE));
    sono_build_column(b, SONO_COLUMN_CLOCK, SONO_NAME_CLOCK, scalar(H5T_NATIVE_UINT8));

    sono_build_table(b, SONO_TABLE_CHANGES, SONO_NAME_CHANGES,
                     (const char *[]){SONO_NAME_SEQUENCE, SONO_NAME_KEY, SONO_NAME_VALUE, NULL});
    sono_build_table(b, SONO_TABLE_FORMATS, SONO_NAME_FORMATS,
                     (const char *[]){SONO_NAME_FIRST_FRAME, SONO_NAME_DIFFERENCES, NULL});
    if (b->request->origin)
        build_checksums(b);
    if (sono_format_has_grid(b->request->format))
        build_grid(b, &b->request->format->grid);
    build_fields(b, b->request->format);
    for (size_t i = 0; i < b->request->format->n_axes; i++)
        build_coordinates(b, &b->request->format->axes[i]);
}

sono_status sono_run_id_create(char run_id[SONO_RUN_ID_BYTES], sono_error *err)
{
    uint64_t random[2];
    int errnum = sono_random_bytes(random, sizeof random);
    if (errnum)
        return sono_disk_fail(err, errnum);
    snprintf(run_id, SONO_RUN_ID_BYTES, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    return SONO_OK;
}

sono_status sono_structure_build(sono_structure *out, const sono_write_request *request,
                                 const sono_held_format *held, const char *run_id, sono_error *err)
{
    sono_write_request wanted = *request;
    wanted.format = &held->format;
    *out = (sono_structure){.description = cJSON_Duplicate(held->description, true)};
    cJSON *json = out->description ? sono_format_describe_briefly(&held->format) : NULL;
    char *description = cJSON_PrintUnformatted(json);
    cJSON_Delete(json);
    if (!description)
        return sono_fail_memory(err);

    sono_builder b = {.structure = out, .request = &wanted, .uff = &held->uff, .err = err};
    sono_libraries_lock();
    sono_builder_start(&b);
    if (request->layout == SONO_FILE_UFF)
        sono_uff_build_layout(&b);
    else if (sono_format_is_table(wanted.format))
        build_table_layout(&b);
    else
        build_saved_layout(&b);
    build_common(&b, description, run_id);
    if (request->layout == SONO_FILE_SAVED)
        sono_build_scales(&b);
    sono_builder_finish(&b);
    sono_libraries_unlock();
    cJSON_free(description);
    return b.status;
}

void sono_structure_free(sono_structure *structure)
{
    cJSON_Delete(structure->description);
    free(structure->image);
    *structure = (sono_structure){0};
}
