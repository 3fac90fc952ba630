/* The number types of files. There are more of them than of the dtypes of frames. */
#ifndef SONO_FORMATS_CONTAINERS_SCALAR_H
#define SONO_FORMATS_CONTAINERS_SCALAR_H

#include "base/dtype.h"

typedef struct {
    const char *name; /* NumPy's */
    char kind;        /* 'i', 'u' or 'f' */
    size_t bytes;
    sono_dtype dtype; /* the narrowest of ours that holds it */
    bool is_widened;  /* dtype is another type */
    /* Copies n numbers as dtype. Steps count numbers. */
    void (*gather)(void *to, size_t to_step, const void *from, size_t from_step, size_t n);
} sono_scalar;

/* NULL if there is none. */
const sono_scalar *sono_scalar_find(char kind, size_t bytes);
const sono_scalar *sono_scalar_from_name(const char *name, bool *is_complex);

/* The scalar of a real dtype, or of each part of a complex one. */
static inline const sono_scalar *sono_scalar_of_dtype(sono_dtype dtype)
{
    return sono_scalar_find(sono_dtype_is_integer(dtype) ? 'i' : 'f',
                            sono_dtype_bytes(sono_dtype_real(dtype)));
}

/* NumPy's name for the number or, if it has one, for a complex pair of them. */
const char *sono_scalar_name(const sono_scalar *scalar, bool is_complex);

void sono_scalar_swap_bytes(void *numbers, size_t n, const sono_scalar *scalar);

#endif
