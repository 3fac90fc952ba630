/* A map in a single NIfTI-1 or NIfTI-2 file, compressed or not. nifti_clib reads the header. Its
 * own loader would turn NaN into 0 and look for other files, so the voxels are read here. */
#include <nifti2_io.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "formats/containers/libraries.h"
#include "formats/containers/scalar.h"
#include "formats/maps/map_file.h"

static const sono_scalar *scalar_of(int datatype)
{
    static const struct {
        int datatype;
        char kind;
        size_t bytes;
    } types[] = {{DT_UINT8, 'u', 1},   {DT_INT16, 'i', 2},  {DT_UINT16, 'u', 2},
                 {DT_INT32, 'i', 4},   {DT_UINT32, 'u', 4}, {DT_INT64, 'i', 8},
                 {DT_FLOAT32, 'f', 4}, {DT_FLOAT64, 'f', 8}};
    for (size_t i = 0; i < SONO_COUNT(types); i++)
        if (types[i].datatype == datatype)
            return sono_scalar_find(types[i].kind, types[i].bytes);
    return NULL;
}

typedef union {
    nifti_1_header one;
    nifti_2_header two;
} header;

/* The library prints its complaints about a header, so it is given only sound ones. */
static sono_status convert(nifti_image **out, header *h, bool is_first_version, sono_error *err)
{
    const int n_axes = is_first_version ? h->one.dim[0] : (int)SONO_MIN(h->two.dim[0], 8);
    const int64_t first_length = is_first_version ? h->one.dim[1] : h->two.dim[1];
    if (n_axes < 1 || n_axes > 7 || first_length < 1)
        return sono_refuse(err, NULL, "its NIfTI header is damaged");
    double n_values = 1;
    for (int i = 1; i <= n_axes; i++)
        n_values *= fmax((double)(is_first_version ? h->one.dim[i] : h->two.dim[i]), 1);
    if (n_values > (double)SONO_MOST_MAP_VALUES)
        return sono_refuse(err, NULL, "need at most %zu speeds, got %.0f", SONO_MOST_MAP_VALUES,
                           n_values);
    if (!scalar_of(is_first_version ? h->one.datatype : h->two.datatype))
        return sono_refuse(err, NULL, "need integers, float32 or float64");
    sono_libraries_lock();
    nifti_set_debug_level(0);
    *out = is_first_version ? nifti_convert_n1hdr2nim(h->one, NULL)
                            : nifti_convert_n2hdr2nim(h->two, NULL);
    sono_libraries_unlock();
    return *out ? SONO_OK : sono_fail_memory(err);
}

static sono_status read_voxels(float *speeds, gzFile file, const nifti_image *image, bool swaps,
                               sono_error *err)
{
    enum { RUN = 1024 };
    const sono_scalar *scalar = scalar_of(image->datatype);
    double stored[RUN], widened[RUN];
    const bool is_found = gzseek(file, image->iname_offset, SEEK_SET) >= 0;
    for (size_t first = 0; first < (size_t)image->nvox; first += RUN) {
        const size_t n = SONO_MIN((size_t)image->nvox - first, (size_t)RUN);
        if (!is_found || gzfread(stored, scalar->bytes, n, file) != n)
            return sono_refuse(err, NULL, "is truncated or damaged");
        if (swaps)
            sono_scalar_swap_bytes(stored, n, scalar);
        scalar->gather(widened, 1, stored, 1, n);
        for (size_t i = 0; i < n; i++) {
            double speed = sono_dtype_load(widened, scalar->dtype, i);
            speed = image->scl_slope != 0 ? speed * image->scl_slope + image->scl_inter : speed;
            speeds[first + i] = (float)(fabs(speed) > 1e30 ? speed * INFINITY : speed);
        }
    }
    return SONO_OK;
}

/* Puts the array in the order [z][y][x], by the affine. Lengths of no stated unit are millimetres,
 * as every reader of NIfTI takes them. An oblique volume is left without axes. */
static sono_status place(sono_stored_map *out, const nifti_image *image, sono_error *err)
{
    const nifti_dmat44 *affine = image->sform_code > 0 ? &image->sto_xyz : &image->qto_xyz;
    const double unit_m = image->xyz_units == NIFTI_UNITS_METER    ? 1
                          : image->xyz_units == NIFTI_UNITS_MICRON ? 1e-6
                                                                   : 1e-3;
    const size_t counts[3] = {out->shape[2], out->shape[1], out->shape[0]};
    size_t order[3] = {3, 3, 3};
    sono_axis axes[3];
    out->may_be_reversed = true;
    for (size_t index = 0; index < 3 && (image->sform_code > 0 || image->qform_code > 0); index++) {
        const double length =
            hypot(affine->m[0][index], hypot(affine->m[1][index], affine->m[2][index]));
        for (size_t axis = 0; axis < 3; axis++) {
            const double step = affine->m[axis][index], first_m = unit_m * affine->m[axis][3];
            if (!(fabs(step) > (1 - 1e-8) * length))
                continue;
            const double triple[3] = {first_m,
                                      first_m + unit_m * step * (double)(counts[index] - 1),
                                      (double)counts[index]};
            SONO_TRY(sono_map_axis_from(&axes[axis], triple, 3, "its affine", err));
            order[2 - axis] = 2 - index;
        }
    }
    if (order[0] == 3 || order[1] == 3 || order[2] == 3)
        return SONO_OK;
    memcpy(out->axes, axes, sizeof axes);
    out->has_affine = true;
    return sono_stored_map_permute(out, order, err);
}

static sono_status read_image(sono_stored_map *out, gzFile file, const nifti_image *image,
                              size_t file_bytes, bool swaps, sono_error *err)
{
    const size_t most_inflation = 1032;
    if ((size_t)image->nvox * (size_t)image->nbyper >
        file_bytes * (gzdirect(file) ? 1 : most_inflation))
        return sono_refuse(err, NULL, "is truncated or damaged");
    const size_t shape[3] = {image->ndim > 2 ? (size_t)image->nz : 1,
                             image->ndim > 1 ? (size_t)image->ny : 1, (size_t)image->nx};
    if (shape[0] * shape[1] * shape[2] != (size_t)image->nvox)
        return sono_refuse(err, NULL, "holds several volumes; need one");
    SONO_TRY(sono_map_file_allocate(out, shape, 3, err));
    memcpy(out->shape, shape, sizeof shape);
    SONO_TRY(read_voxels(out->speeds_m_per_s, file, image, swaps, err));
    return place(out, image, err);
}

sono_status sono_map_file_read_nifti(sono_stored_map *out, const char *path, size_t file_bytes,
                                     sono_error *err)
{
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return sono_fail(err, SONO_ERR_IO, NULL, "cannot be opened");
    header h;
    memset(&h, 0, sizeof h);
    const int n_read = gzread(file, &h, sizeof h);
    const bool is_first = n_read >= (int)sizeof h.one && memcmp(h.one.magic, "n+1", 4) == 0;
    const bool is_second = n_read == (int)sizeof h.two && memcmp(h.two.magic, "n+2", 4) == 0;
    const bool swaps = h.one.sizeof_hdr != (int)(is_first ? sizeof h.one : sizeof h.two);
    nifti_image *image = NULL;
    bool failed = false;
    if (is_first || is_second) {
        if (swaps)
            swap_nifti_header(&h, is_first ? 1 : 2);
        failed = h.one.sizeof_hdr != (int)(is_first ? sizeof h.one : sizeof h.two)
                     ? sono_refuse(err, NULL, "its NIfTI header is damaged")
                     : convert(&image, &h, is_first, err) ||
                           read_image(out, file, image, file_bytes, swaps, err);
    }
    nifti_image_free(image);
    gzclose(file);
    return failed ? err->status : SONO_OK;
}
