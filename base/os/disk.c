#include "base/os/disk.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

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
    while (at < end && !t->errnum) {
        ssize_t n = pread(t->fd, t->to + at, end - at, (off_t)(t->offset + at));
        if (n > 0)
            at += (size_t)n;
        else if (n == 0 || errno != EINTR)
            t->errnum = n == 0 ? ENODATA : errno;
    }
}

int sono_disk_read(int fd, void *to, size_t bytes, size_t offset, sono_threads *threads)
{
    transfer t = {fd, to, bytes, offset, 0};
    sono_threads_for(threads, sono_ceil_div(bytes, PIECE_BYTES), read_piece, &t);
    return t.errnum;
}

int sono_disk_write(int fd, const void *from, size_t bytes, size_t offset)
{
    for (size_t at = 0; at < bytes;) {
        ssize_t n = pwrite(fd, (const char *)from + at, bytes - at, (off_t)(offset + at));
        if (n > 0)
            at += (size_t)n;
        else if (n == 0 || errno != EINTR)
            return n == 0 ? ENOSPC : errno;
    }
    return 0;
}

size_t sono_disk_size_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur > INT64_MAX)
        return INT64_MAX;
    return limit.rlim_cur;
}

sono_status sono_disk_fail(sono_error *err, int errnum)
{
    char buffer[128];
    if (errnum == ENODATA)
        return sono_fail(err, SONO_ERR_IO, NULL, "the file is truncated");
    return sono_fail(err, SONO_ERR_IO, NULL, "%s", strerror_r(errnum, buffer, sizeof buffer));
}
