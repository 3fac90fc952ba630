/* Opens the file through HDF5's usual driver, with a look at each read that it makes. */
#include <stdio.h>

#include "base/os/file.h"
#include "base/os/program/parent.h"
#include "formats/containers/hdf5/child.h"

static H5FD_class_t usual;

/* A read into this is not made. Its place in the file is noted instead. */
static sono_hdf5_chunk located;

static herr_t read_file(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t offset, size_t bytes,
                        void *to)
{
    if (to == &located) {
        located = (sono_hdf5_chunk){.offset = offset, .bytes = bytes};
        return 0;
    }
    watchdog_note_read(bytes);
    return usual.read(file, type, transfer, offset, bytes, to);
}

/* With this feature HDF5 would look for the file under its name, which may have changed. */
static herr_t query_features(const H5FD_t *file, unsigned long *features)
{
    herr_t result = usual.query(file, features);
    *features &= ~(unsigned long)H5FD_FEAT_POSIX_COMPAT_HANDLE;
    return result;
}

static bool set_driver(hid_t access, const char *path)
{
    H5FD_t *sample =
        H5Pset_fapl_sec2(access) < 0 ? NULL : H5FDopen(path, H5F_ACC_RDONLY, access, HADDR_UNDEF);
    if (!sample)
        return false;
    H5FD_class_t driver = usual = *sample->cls;
    H5FDclose(sample);
    driver.read = read_file;
    driver.query = query_features;
    driver.cmp = NULL;
    driver.terminate = NULL;
    return H5Pset_driver(access, H5FDregister(&driver), NULL) >= 0;
}

static herr_t refuse_external_link(const char *parent_file, const char *parent_group,
                                   const char *child_file, const char *child_object,
                                   unsigned *flags, hid_t access, void *context)
{
    (void)parent_file, (void)parent_group, (void)child_file, (void)child_object;
    (void)flags, (void)access;
    ((child *)context)->met_external_link = true;
    return -1;
}

static bool open_path(child *c, const char *path)
{
    static hid_t access;
    if (!access) {
        access = H5Pcreate(H5P_FILE_ACCESS);
        c->links = H5Pcreate(H5P_LINK_ACCESS);
        if (!set_driver(access, path) || H5Pset_elink_cb(c->links, refuse_external_link, c) < 0)
            return false;
    }
    return (c->file = H5Fopen(path, H5F_ACC_RDONLY, access)) >= 0;
}

/* By the store's own descriptor, so that both processes are sure to read the same file. */
sono_status open_file(child *c, sono_error *err)
{
    char path[SONO_PASSED_PATH_BYTES];
    sono_file_info info;
    if (sono_file_inspect(&info, c->passed_fd))
        return sono_fail(err, SONO_ERR_IO, NULL, "too many files are open");
    c->file_bytes = info.bytes;
    sono_parent_path_of(path, c->passed_fd);
    sono_status status =
        open_path(c, path) ? SONO_OK : sono_hdf5_fail(err, "cannot be opened as HDF5");
    sono_file_close(c->passed_fd);
    return status;
}

sono_status close_file(child *c, sono_error *err)
{
    return H5Fclose(c->file) < 0 ? sono_hdf5_fail(err, "cannot be closed") : SONO_OK;
}

/* H5Dget_chunk_info_by_coord would walk the whole index for each chunk. */
sono_status locate_chunk(sono_hdf5_chunk *out, hid_t dataset, const hsize_t *origin,
                         sono_error *err)
{
    uint32_t skipped_filters = 0;
    located = (sono_hdf5_chunk){0};
    if (H5Dread_chunk(dataset, H5P_DEFAULT, origin, &skipped_filters, &located) < 0)
        return sono_hdf5_fail(err, "the file is damaged");
    *out = located;
    out->skipped_filters = skipped_filters;
    return SONO_OK;
}
