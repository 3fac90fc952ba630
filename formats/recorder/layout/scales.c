/* The attributes are written here, and not by HDF5's own functions for scales. Those also list each
 * dataset in its scales, by an address that is stale as soon as the file has a frame. */
#include "formats/recorder/layout/scales.h"

#include <stdio.h>

#include "formats/recorder/parts.h"

enum { SCALE_NAME_BYTES = 2 * SONO_NAME_BYTES };

/* netCDF's readers take a scale with this name for a dimension that has no coordinates. */
static const char no_coordinates[] = "This is a netCDF dimension but not a netCDF variable.";

typedef struct {
    char name[SCALE_NAME_BYTES];
    size_t length;
    bool has_scale; /* It is the dataset of this name. */
} dimension;

static bool exists(sono_builder *b, const char *path)
{
    return b->status == SONO_OK && sono_builder_check(b, H5Lexists(b->file, path, H5P_DEFAULT)) > 0;
}

/* Readers take only texts of a fixed length for these. */
static void build_word(sono_builder *b, const char *path, const char *name, const char *text)
{
    hid_t type = sono_builder_check(b, H5Tcopy(H5T_C_S1));
    sono_builder_check(b, H5Tset_size(type, strlen(text) + 1));
    sono_build_attribute(b, path, name, (sono_value_layout){.type = type}, text);
    H5Tclose(type);
}

static void make_scale(sono_builder *b, const char *path, const char *name)
{
    if (!exists(b, path) || H5Aexists_by_name(b->file, path, "CLASS", H5P_DEFAULT) > 0)
        return;
    build_word(b, path, "CLASS", "DIMENSION_SCALE");
    build_word(b, path, "NAME", name);
}

/* It has only a length, and takes no space. */
static void build_dimension(sono_builder *b, const dimension *d)
{
    sono_build_unwritten(b, d->name, d->length);
    make_scale(b, d->name, no_coordinates);
}

/* A dataset gets a scale for every axis or for none, since readers refuse a mixture. So it gets
 * none if the name of an axis with no coordinates is taken. */
static void attach(sono_builder *b, const char *path, const dimension *dimensions, size_t rank)
{
    hobj_ref_t references[SONO_MAX_RANK + 1] = {0};
    hvl_t lists[SONO_MAX_RANK + 1];
    for (const dimension *d = dimensions; d < dimensions + rank; d++)
        if (!d->has_scale && (sono_name_is_reserved(d->name) || exists(b, d->name)))
            return;
    for (size_t i = 0; i < rank && b->status == SONO_OK; i++) {
        if (!dimensions[i].has_scale)
            build_dimension(b, &dimensions[i]);
        make_scale(b, dimensions[i].name, dimensions[i].name);
        sono_builder_check(b,
                           H5Rcreate(&references[i], b->file, dimensions[i].name, H5R_OBJECT, -1));
        lists[i] = (hvl_t){1, &references[i]};
    }
    if (!exists(b, path))
        return;
    hid_t type = sono_builder_check(b, H5Tvlen_create(H5T_STD_REF_OBJ));
    sono_build_attribute(b, path, SONO_NAME_SCALES, (sono_value_layout){type, 1, {rank}}, lists);
    H5Tclose(type);
}

static const dimension frames = {SONO_NAME_SEQUENCE, 0, true};

static void attach_to_data(sono_builder *b, const sono_format *f)
{
    const sono_layout layout = sono_format_layout(f);
    dimension dimensions[SONO_MAX_RANK + 1] = {frames};
    for (size_t i = 0; i < layout.rank; i++) {
        dimension *d = &dimensions[i + 1];
        bool is_own = i < f->n_axes;
        bool is_placed = !is_own && sono_format_has_grid(f) && f->grid.kind != SONO_GRID_POINTS;
        const char *unit = !is_placed ? "" : strcmp(layout.axes[i], "angle") == 0 ? "_rad" : "_m";
        snprintf(d->name, sizeof d->name, "%s%s", layout.axes[i], unit);
        d->length = layout.shape[i];
        d->has_scale = is_placed || (is_own && (f->axes[i].is_even || f->axes[i].values));
    }
    attach(b, SONO_NAME_SAVED_DATA, dimensions, layout.rank + 1);
}

static void attach_to_field(sono_builder *b, const sono_field_spec *field)
{
    dimension dimensions[3] = {frames};
    size_t rank = 1;
    for (; rank < SONO_COUNT(dimensions) && field->shape[rank - 1]; rank++) {
        snprintf(dimensions[rank].name, SCALE_NAME_BYTES, "%s_%s", field->name,
                 !field->shape[1] ? "index"
                 : rank == 1      ? "row"
                                  : "column");
        dimensions[rank].length = field->shape[rank - 1];
    }
    attach(b, field->name, dimensions, rank);
}

static void describe_grid(sono_builder *b, const sono_grid *g)
{
    static const char *const axes[] = {"x_m", "y_m", "z_m", "r_m", "angle_rad"};
    const dimension xyz = {"xyz", 3, false};
    if (g->kind == SONO_GRID_POINTS) {
        if (H5Aexists_by_name(b->file, SONO_NAME_SAVED_DATA, SONO_NAME_SCALES, H5P_DEFAULT) > 0)
            attach(b, SONO_NAME_POINTS, (dimension[]){{"point", 0, true}, xyz}, 2);
        return;
    }
    bool is_sector = g->kind == SONO_GRID_SECTOR;
    if (is_sector)
        attach(b, "apex_m", &xyz, 1);
    for (size_t i = is_sector ? 3 : 0; i < (is_sector ? 5 : 3); i++) {
        make_scale(b, axes[i], axes[i]);
        build_word(b, axes[i], "units", strrchr(axes[i], '_') + 1);
    }
}

void sono_build_scales(sono_builder *b)
{
    const sono_format *f = b->request->format;
    if (b->status != SONO_OK || sono_format_is_table(f))
        return;
    attach_to_data(b, f);
    attach(b, SONO_NAME_TIMESTAMP, &frames, 1);
    attach(b, SONO_NAME_CLOCK, &frames, 1);
    for (size_t i = 0; i < f->n_fields; i++)
        attach_to_field(b, &f->fields[i]);
    if (sono_format_has_grid(f))
        describe_grid(b, &f->grid);
    build_word(b, SONO_NAME_CLOCK, "coordinates", SONO_NAME_TIMESTAMP);
    /* This hides the two tables, which xarray has no use for. */
    make_scale(b, SONO_NAME_CHANGES, no_coordinates);
    make_scale(b, SONO_NAME_FORMATS, no_coordinates);
}
