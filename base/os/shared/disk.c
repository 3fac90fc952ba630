#include "base/os/disk.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

enum { PIECE_BYTES = 1 << 19 };

typedef struct {
    int fd;
    char *to;
    size_t bytes, offset;
    atomic_int errnum;
} transfer;

static void read_piece(void *context, size_t item, size_t worker)
{
    transfer *t = context;
    size_t at = item * PIECE_BYTES, end = SONO_MIN(t->bytes, at + PIECE_BYTES);
    (void)worker;
    int errnum = t->errnum ? 0 : sono_disk_read_alone(t->fd, t->to + at, end - at, t->offset + at);
    if (errnum)
        t->errnum = errnum;
}

int sono_disk_read(int fd, void *to, size_t bytes, size_t offset, sono_threads *threads)
{
    transfer t = {fd, to, bytes, offset, 0};
    sono_threads_for(threads, sono_ceil_div(bytes, PIECE_BYTES), read_piece, &t);
    return t.errnum;
}

sono_status sono_disk_fail(sono_error *err, int errnum)
{
    char buffer[128];
    if (errnum == ENODATA)
        return sono_fail(err, SONO_ERR_IO, NULL, "the file is truncated");
    return sono_fail(err, SONO_ERR_IO, NULL, "%s", strerror_r(errnum, buffer, sizeof buffer));
}
