/* Sound-speed maps in files. Errors name no file. */
#ifndef SONO_FORMATS_MAPS_MAP_FILE_H
#define SONO_FORMATS_MAPS_MAP_FILE_H

#include "model/map/speed_map.h"

/* From HDF5, MAT, NumPy or NIfTI, which are told apart by content. `variable` may be NULL. The
 * caller frees the speeds, after a failure too. */
sono_status sono_map_file_read(sono_stored_map *out, const char *path, const char *variable,
                               sono_error *err);

/* ---- For this folder ---- */

/* Takes the lengths that are not 1, and makes room for the speeds. */
sono_status sono_map_file_allocate(sono_stored_map *out, const size_t *shape, size_t rank,
                                   sono_error *err);

/* Leaves the speeds NULL if the file is not NIfTI. */
sono_status sono_map_file_read_nifti(sono_stored_map *out, const char *path, size_t file_bytes,
                                     sono_error *err);

#endif
