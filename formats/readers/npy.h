#ifndef SONO_FORMATS_READERS_NPY_H
#define SONO_FORMATS_READERS_NPY_H

#include "formats/containers/lazy_array.h"

/* The array of an open .npy file, which borrows fd. *out is left as it is for any other file. */
sono_status sono_npy_open(sono_lazy_array **out, int fd, size_t file_bytes, sono_error *err);

#endif
