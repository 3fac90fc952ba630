/* NIfTI: images on a Cartesian grid as (x, y, z, time), and then the frames' own axes. The header
 * needs the number of frames and comes first, so frames wait in a second draft until the end. */
#include <nifti2_io.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/os/disk.h"
#include "formats/writers/sidecar.h"

enum { MOST_OWN_AXES = 3, TIME_AXIS = 4, EXTENDER_BYTES = 4, BLOCK_BYTES = 1 << 18 };

typedef struct {
    sono_output_lock waiting, sidecar;
    size_t waiting_end;
    bool is_compressed;
    z_stream gzip;
    unsigned char block[BLOCK_BYTES], compressed[BLOCK_BYTES];
} nifti;

static sono_status check(const sono_export_request *request, sono_error *err)
{
    const sono_format *f = request->format;
    if (sono_format_has_grid(f) && f->grid.kind == SONO_GRID_CARTESIAN &&
        f->n_axes <= MOST_OWN_AXES)
        return sono_sidecar_check(request, err);
    return sono_refuse(err, "path",
                       "\"%s\": a NIfTI file holds images on a grid of x_m, y_m and z_m, but the "
                       "input is %s; use .h5, .mat or .npy",
                       request->path,
                       !sono_format_has_grid(f)           ? sono_format_noun(f)
                       : f->grid.kind == SONO_GRID_SECTOR ? "a sector"
                       : f->grid.kind == SONO_GRID_POINTS
                           ? "a list of points"
                           : "an image with more than 3 further axes");
}

static sono_status begin(sono_export *e, sono_error *err)
{
    enum { GZIP_WINDOW = 15 + 16, MEMORY_LEVEL = 8 };
    nifti *n = e->state;
    char path[PATH_MAX + 16];
    sono_sidecar_name(path, e->request.path);
    const sono_permissions own = sono_permissions_of(path);
    SONO_TRY(sono_output_lock_take_with(&n->sidecar, path, e->request.overwrite,
                                        own.are_known ? &own : &e->lock.permissions, err));
    snprintf(path, sizeof path, "%s.frames", e->lock.path);
    SONO_TRY(sono_output_lock_take_with(&n->waiting, path, true, &e->lock.permissions, err));
    n->is_compressed = sono_path_has_extension(e->request.path, ".gz");
    /* Higher levels take several times as long, and gain next to nothing on noisy floats. */
    return !n->is_compressed || deflateInit2(&n->gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW,
                                             MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK
               ? SONO_OK
               : sono_fail_memory(err);
}

static sono_status append(sono_export *e, const sono_frames *frame, sono_error *err)
{
    nifti *n = e->state;
    return sono_export_write_to(e, n->waiting.fd, &n->waiting_end, frame->data,
                                sono_format_bytes(frame->format), err);
}

/* Adds the start of `block` to the file. No bytes end it. */
static sono_status put_block(sono_export *e, size_t bytes, sono_error *err)
{
    nifti *n = e->state;
    if (!n->is_compressed)
        return sono_export_write(e, n->block, bytes, err);
    n->gzip.next_in = n->block;
    n->gzip.avail_in = (uInt)bytes;
    do {
        n->gzip.next_out = n->compressed;
        n->gzip.avail_out = BLOCK_BYTES;
        deflate(&n->gzip, bytes ? Z_NO_FLUSH : Z_FINISH);
        SONO_TRY(sono_export_write(e, n->compressed, BLOCK_BYTES - n->gzip.avail_out, err));
    } while (!n->gzip.avail_out);
    return SONO_OK;
}

/* An axis of one point has no spacing, and gets NIfTI's default of 1 mm. */
static void place_voxels(nifti_image *image, const sono_grid *grid)
{
    const sono_axis *axes[] = {&grid->x, &grid->y, &grid->z};
    image->sto_xyz.m[3][3] = 1;
    for (size_t i = 0; i < SONO_COUNT(axes); i++) {
        image->sto_xyz.m[i][i] = sono_axis_step(axes[i]) ? 1e3 * sono_axis_step(axes[i]) : 1;
        image->sto_xyz.m[i][3] = 1e3 * axes[i]->first;
    }
    nifti_dmat44_to_quatern(image->sto_xyz, &image->quatern_b, &image->quatern_c, &image->quatern_d,
                            &image->qoffset_x, &image->qoffset_y, &image->qoffset_z, &image->dx,
                            &image->dy, &image->dz, &image->qfac);
    image->sform_code = image->qform_code = NIFTI_XFORM_SCANNER_ANAT;
    image->xyz_units = NIFTI_UNITS_MM;
}

/* Returns the greatest length. */
static int64_t set_shape(nifti_image *image, const sono_format *f, size_t n_frames)
{
    int64_t *lengths[] = {&image->nx, &image->ny, &image->nz, &image->nt,
                          &image->nu, &image->nv, &image->nw};
    size_t shape[] = {f->grid.x.count, f->grid.y.count, f->grid.z.count, n_frames, 1, 1, 1};
    int64_t longest = 0;
    for (size_t i = 0; i < f->n_axes; i++)
        shape[TIME_AXIS + i] = f->axes[f->n_axes - 1 - i].length;
    image->ndim = (int64_t)(TIME_AXIS + f->n_axes);
    for (size_t i = 0; i < SONO_COUNT(lengths); i++) {
        *lengths[i] = (int64_t)shape[i];
        longest = SONO_MAX(longest, *lengths[i]);
    }
    return longest;
}

/* More programs read version 1, whose lengths have 16 bits. */
static sono_status put_header(sono_export *e, sono_error *err)
{
    const sono_format *f = e->request.format;
    nifti *n = e->state;
    nifti_image image = {.datatype = f->dtype == SONO_C64 ? DT_COMPLEX64 : DT_FLOAT32,
                         .nbyper = (int)sono_dtype_bytes(f->dtype),
                         .dt = sono_sidecar_spacing_s(e),
                         .du = 1,
                         .dv = 1,
                         .dw = 1,
                         .time_units = NIFTI_UNITS_SEC};
    union {
        nifti_1_header first;
        nifti_2_header second;
    } header;
    snprintf(image.descrip, sizeof image.descrip, "sonopipe " SONO_VERSION ": %s",
             sono_format_quantity(f));
    place_voxels(&image, &f->grid);
    bool is_short = set_shape(&image, f, e->n_frames) <= INT16_MAX;
    size_t bytes = is_short ? sizeof header.first : sizeof header.second;
    image.nifti_type = is_short ? NIFTI_FTYPE_NIFTI1_1 : NIFTI_FTYPE_NIFTI2_1;
    image.iname_offset = (int64_t)(bytes + EXTENDER_BYTES);
    if (is_short ? nifti_convert_nim2n1hdr(&image, &header.first)
                 : nifti_convert_nim2n2hdr(&image, &header.second))
        return sono_refuse(err, "path", "\"%s\": NIfTI has no header for these frames",
                           e->request.path);
    /* nifti_clib leaves out the last four bytes of this signature. */
    if (!is_short)
        memcpy(header.second.magic, "n+2\0\r\n\032\n", sizeof header.second.magic);
    memcpy(n->block, &header, bytes);
    memset(n->block + bytes, 0, EXTENDER_BYTES);
    return put_block(e, bytes + EXTENDER_BYTES, err);
}

static sono_status put_image(sono_export *e, size_t at, size_t bytes, sono_error *err)
{
    nifti *n = e->state;
    for (size_t done = 0, part; done < bytes; done += part) {
        part = SONO_MIN(bytes - done, (size_t)BLOCK_BYTES);
        int errnum = sono_disk_read(n->waiting.fd, n->block, part, at + done, NULL);
        SONO_TRY(sono_export_check_disk(e, errnum, err));
        SONO_TRY(put_block(e, part, err));
    }
    return SONO_OK;
}

static sono_status end(sono_export *e, sono_error *err)
{
    const sono_format *f = e->request.format;
    nifti *n = e->state;
    size_t frame_bytes = sono_format_bytes(f);
    size_t image_bytes = sono_grid_size(&f->grid) * sono_dtype_bytes(f->dtype);
    SONO_TRY(put_header(e, err));
    for (size_t within = 0; within < frame_bytes; within += image_bytes)
        for (size_t frame = 0; frame < e->n_frames; frame++)
            SONO_TRY(put_image(e, frame * frame_bytes + within, image_bytes, err));
    SONO_TRY(put_block(e, 0, err));
    /* Emptied first, the second draft takes no time to sync, and closing it then cannot fail. */
    SONO_TRY(sono_export_check_disk(e, sono_file_resize(n->waiting.fd, 0), err));
    SONO_TRY(sono_export_check_disk(e, sono_file_sync(n->waiting.fd), err));
    sono_output_lock_release(&n->waiting);
    SONO_TRY(sono_sidecar_write(e, n->sidecar.fd, err));
    return sono_export_check_disk(e, sono_file_sync(n->sidecar.fd), err);
}

static sono_status publish_sidecar(sono_export *e, sono_error *err)
{
    return sono_output_lock_publish(&((nifti *)e->state)->sidecar, err);
}

static void release(sono_export *e)
{
    nifti *n = e->state;
    deflateEnd(&n->gzip);
    sono_output_lock_release(&n->waiting);
    sono_output_lock_release(&n->sidecar);
}

const sono_export_format sono_export_nifti = {
    .name = "NIfTI",
    .extensions = {".nii", ".nii.gz"},
    .state_bytes = sizeof(nifti),
    .keeps_log = true,
    .name_sidecar = sono_sidecar_name,
    .check = check,
    .begin = begin,
    .append = append,
    .end = end,
    .after_publishing = publish_sidecar,
    .release = release,
};
