#ifndef SONO_FORMATS_READERS_NPY_H
#define SONO_FORMATS_READERS_NPY_H

#include "formats/containers/lazy_array.h"

/* The array of an open .npy file, which borrows fd. *out is left as it is for any other file. */
sono_status sono_npy_open(sono_lazy_array **out, int fd, size_t file_bytes, sono_error *err);

typedef struct {
    sono_lazy_array layout; /* its type and shape; a single number has the shape [1] */
    size_t values_at;
    bool big_endian;
} sono_npy_header;

/* Describes a .npy file of file_bytes from its first start_bytes, which must hold its header. */
sono_status sono_npy_parse(sono_npy_header *out, const char *start, size_t start_bytes,
                           size_t file_bytes, sono_error *err);

#endif
