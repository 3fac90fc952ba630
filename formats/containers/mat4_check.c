#include "formats/containers/mat4_check.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/os/disk.h"

enum { MOST_NAME_BYTES = 256, MOST_VARIABLES = 1 << 16 };

/* The decimal digits of `type` are the byte order, 0, the number type and the kind of matrix. */
typedef struct {
    uint32_t type, n_rows, n_columns, is_complex, name_bytes;
} header;

static bool read_at(sono_store *file, void *to, size_t bytes, size_t at)
{
    const int errnum = sono_disk_read(file->fd, to, bytes, at, NULL);
    if (errnum && errnum != ENODATA)
        sono_disk_fail(&file->fault, errnum);
    return !errnum;
}

/* The size of the variable at an offset, or 0 if there is none. */
static double measure_variable(sono_store *file, size_t at)
{
    static const double number_bytes[] = {8, 4, 4, 2, 2, 1};
    header h;
    char name[MOST_NAME_BYTES];
    if (!read_at(file, &h, sizeof h, at))
        return 0;
    if (h.name_bytes > MOST_NAME_BYTES)
        sono_scalar_swap_bytes(&h, sizeof h / sizeof h.type, sono_scalar_find('u', sizeof h.type));
    const size_t number_type = h.type % 1000 / 10;
    if (h.type >= 2000 || number_type >= SONO_COUNT(number_bytes) || h.type % 10 > 2 ||
        h.n_rows > INT32_MAX || h.n_columns > INT32_MAX || h.is_complex > 1 || h.name_bytes < 2 ||
        h.name_bytes > MOST_NAME_BYTES || !read_at(file, name, h.name_bytes, at + sizeof h) ||
        name[h.name_bytes - 1] || !isalpha((unsigned char)*name))
        return 0;
    for (const char *c = name; *c; c++)
        if (!isprint((unsigned char)*c))
            return 0;
    return (double)(sizeof h + h.name_bytes) +
           number_bytes[number_type] * h.n_rows * h.n_columns * (1 + h.is_complex);
}

bool sono_mat4_is_found(sono_store *file) { return measure_variable(file, 0) > 0; }

sono_status sono_mat4_check(size_t *n_variables, const sono_store *file, sono_error *err)
{
    sono_store own = *file;
    *n_variables = 0;
    for (size_t at = 0; at < own.file_bytes; ++*n_variables) {
        const double bytes = measure_variable(&own, at);
        SONO_TRY(sono_store_check(&own, SONO_OK, err));
        if (bytes == 0 || bytes > (double)(own.file_bytes - at))
            return sono_refuse(err, NULL, "this MAT v4 file is truncated or damaged at byte %zu",
                               at);
        if (*n_variables == MOST_VARIABLES)
            return sono_refuse(err, NULL, "holds more than %d variables", MOST_VARIABLES);
        at += (size_t)bytes;
    }
    return SONO_OK;
}
