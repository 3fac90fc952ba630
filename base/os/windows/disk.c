#include "base/os/disk.h"

#include "base/os/windows/overlapped.h"

static int transfer(int fd, char *data, size_t bytes, size_t offset, bool writes)
{
    const size_t most_bytes = 1 << 26;
    HANDLE file = sono_handle(fd);
    for (size_t at = 0; at < bytes;) {
        OVERLAPPED call;
        DWORD n = 0, wanted = (DWORD)SONO_MIN(bytes - at, most_bytes);
        int errnum = sono_overlapped_begin(&call, offset + at);
        if (!errnum)
            errnum = sono_overlapped_end(&call, fd,
                                         writes ? WriteFile(file, data + at, wanted, &n, &call)
                                                : ReadFile(file, data + at, wanted, &n, &call),
                                         &n);
        if (errnum || !n)
            return errnum ? errnum : writes ? ENOSPC : ENODATA;
        at += n;
    }
    return 0;
}

int sono_disk_read_alone(int fd, void *to, size_t bytes, size_t offset)
{
    return transfer(fd, to, bytes, offset, false);
}

int sono_disk_write(int fd, const void *from, size_t bytes, size_t offset)
{
    return transfer(fd, (char *)from, bytes, offset, true);
}

size_t sono_disk_size_limit(void) { return INT64_MAX; }
