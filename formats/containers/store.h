/* A file of named arrays: HDF5, MAT of any version, or .npz. A name is a path with dots or slashes.
 * Shapes are slowest first, so the reverse of MATLAB's. Errors name no key. */
#ifndef SONO_FORMATS_CONTAINERS_STORE_H
#define SONO_FORMATS_CONTAINERS_STORE_H

#include "formats/containers/lazy_array.h"

typedef struct sono_store sono_store;

typedef void sono_name_visitor(void *context, const char *name);

/* The entries of a MATLAB cell, or one field of each entry of a struct array. Any other variable
 * counts as a single entry. Each kind of store puts this at the start of one block of memory. */
typedef struct sono_entries {
    size_t count;
    /* Text opens as its character codes. */
    sono_status (*open)(sono_lazy_array **out, const struct sono_entries *entries, size_t index,
                        sono_error *err);
} sono_entries;

typedef struct {
    bool (*has)(sono_store *store, const char *name);
    /* Reads no values. The store outlives the array. */
    sono_status (*open)(sono_lazy_array **out, sono_store *store, const char *name,
                        sono_error *err);
    /* Names everything that may be an array. */
    void (*visit)(sono_store *store, sono_name_visitor *visitor, void *context);
    /* A string or integer as text for the caller to free, or NULL. With an empty name, it is the
     * string that the object itself holds. Only HDF5 has this call. */
    char *(*attribute)(sono_store *store, const char *object, const char *name);
    void (*release)(sono_store *store);
    /* Sets *out, for the caller to free after a failure too, unless the name is absent. */
    sono_status (*list)(sono_entries **out, sono_store *store, const char *name, sono_error *err);
} sono_store_class;

/* Each kind of store puts this at the start of its own record. */
struct sono_store {
    const sono_store_class *class;
    const char *kind; /* "HDF5", "MAT v7.3", "MAT v5", "MAT v4" or "NumPy .npz" */
    int fd;
    size_t file_bytes;

    /* The error of a call that failed but could only answer "absent". Until there is one, its
     * status is SONO_OK. */
    sono_error fault;
};

/* Opens a regular file for reading. */
sono_status sono_store_open_file(int *fd, size_t *file_bytes, const char *path, sono_error *err);

/* Whether the file has this signature, of at most 16 bytes, at the offset. Only the store's fd is
 * used. */
bool sono_store_holds_at(sono_store *file, size_t offset, const char *signature, size_t bytes);

/* Returns the status of work with a store, unless the store has a fault, on which that work may
 * have relied. Then it fails with the fault. The store may be NULL. */
sono_status sono_store_check(const sono_store *store, sono_status status, sono_error *err);

/* Sets *out to NULL, and succeeds, if the file is of no kind above. */
sono_status sono_store_create(sono_store **out, const char *path, sono_error *err);
void sono_store_destroy(sono_store **store);

bool sono_store_has(sono_store *store, const char *name);
sono_status sono_store_open(sono_lazy_array **out, sono_store *store, const char *name,
                            sono_error *err);
char *sono_store_attribute(sono_store *store, const char *object, const char *name);

/* Lists the largest arrays with their shapes. Returns text. */
char *sono_store_list(char *text, size_t size, sono_store *store);

typedef struct {
    double *values; /* the caller frees them */
    size_t count;
} sono_numbers;

/* Every value of a real array, in the order in which they are stored. */
sono_status sono_numbers_read(sono_numbers *out, sono_lazy_array *array, sono_error *err);

/* The same for an array that may be larger than a file's settings ever are. */
sono_status sono_numbers_read_up_to(sono_numbers *out, sono_lazy_array *array, size_t most,
                                    sono_error *err);

/* A row, column or scalar of any real type. One that is absent has count 0. */
sono_status sono_store_numbers(sono_numbers *out, sono_store *store, const char *name,
                               sono_error *err);

/* A single finite number, or NAN if it is absent or empty. */
sono_status sono_store_number(double *out, sono_store *store, const char *name, sono_error *err);

/* One function for each kind of store. Each fills a zeroed record, which *out points to after a
 * failure too. */
sono_status sono_hdf5_store_create(sono_store **out, const sono_store *file, sono_error *err);
sono_status sono_mat5_store_create(sono_store **out, const sono_store *file, const char *path,
                                   sono_error *err);
sono_status sono_npz_store_create(sono_store **out, const sono_store *file, sono_error *err);

#endif
