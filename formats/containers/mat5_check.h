#ifndef SONO_FORMATS_CONTAINERS_MAT5_CHECK_H
#define SONO_FORMATS_CONTAINERS_MAT5_CHECK_H

#include "formats/containers/store.h"

/* matio takes the sizes in a MAT v5 file on trust, ignores zlib's checksums and leaves what it
 * could not read as zeros. This walks the file first, in constant memory, and fails unless every
 * element lies within its parent and every array has the values that its shape promises. */
sono_status sono_mat5_check(size_t *n_variables, const sono_store *file, sono_error *err);

#endif
