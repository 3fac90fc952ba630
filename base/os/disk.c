#include "base/os/disk.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

int sono_disk_read_alone(int fd, void *to, size_t bytes, size_t offset)
{
    for (size_t at = 0; at < bytes;) {
        ssize_t n = pread(fd, (char *)to + at, bytes - at, (off_t)(offset + at));
        if (n > 0)
            at += (size_t)n;
        else if (n == 0 || errno != EINTR)
            return n == 0 ? ENODATA : errno;
    }
    return 0;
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
