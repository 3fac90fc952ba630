/* The JSON file beside a NIfTI file, with the keys of fUSI-BIDS and some of our own. */
#ifndef SONO_FORMATS_WRITERS_SIDECAR_H
#define SONO_FORMATS_WRITERS_SIDECAR_H

#include "formats/writers/export.h"

/* power.nii and power.nii.gz both give power.json. */
void sono_sidecar_name(char out[PATH_MAX], const char *nifti_path);

/* Refuses a path that cannot be written, or that holds a config. */
sono_status sono_sidecar_check(const sono_export_request *request, sono_error *err);

/* The time from each of the logged frames to the next, or 0 unless it is known and even. */
double sono_sidecar_spacing_s(const sono_export *e);

/* Writes into an empty file. */
sono_status sono_sidecar_write(const sono_export *e, int fd, sono_error *err);

#endif
