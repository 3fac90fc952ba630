/* For LD_PRELOAD: notes each change to a file or a name, and each sync, in the file that DISK_LOG
 * names. Nothing is really synced; a sync takes 3 ms, and stalls while the file "stall" exists. */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { WRITE, RESIZE, SYNC_BEGINS, SYNC_ENDS, RENAME, UNLINK };

static void note(uint64_t kind, uint64_t inode, uint64_t number, const void *data, size_t bytes)
{
    uint64_t head[] = {kind, inode, number, bytes};
    struct iovec pieces[] = {{head, sizeof head}, {(void *)data, bytes}};
    const char *path = getenv("DISK_LOG");
    int log = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (log < 0 || writev(log, pieces, 2) != (ssize_t)(sizeof head + bytes))
        abort();
    close(log);
}

static uint64_t inode_of(int fd, const char *path)
{
    struct stat info;
    return fstatat(fd, path, &info, AT_EMPTY_PATH) ? 0 : info.st_ino;
}

/* A file that is kept open cannot pass its inode on to a later one. */
static void keep_inode(const char *path) { open(path, O_PATH | O_CLOEXEC); }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved
ssize_t pwrite(int fd, const void *data, size_t bytes, off_t offset)
{
    note(WRITE, inode_of(fd, ""), (uint64_t)offset, data, bytes);
    return syscall(SYS_pwrite64, fd, data, bytes, offset);
}

int ftruncate(int fd, off_t length)
{
    note(RESIZE, inode_of(fd, ""), (uint64_t)length, NULL, 0);
    return (int)syscall(SYS_ftruncate, fd, length);
}

int fsync(int fd)
{
    note(SYNC_BEGINS, inode_of(fd, ""), (uint64_t)gettid(), NULL, 0);
    do
        usleep(3000);
    while (access("stall", F_OK) == 0);
    note(SYNC_ENDS, inode_of(fd, ""), (uint64_t)gettid(), NULL, 0);
    return 0;
}

int rename(const char *from, const char *to)
{
    note(RENAME, inode_of(AT_FDCWD, from), 0, to, strlen(to));
    keep_inode(to);
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlink(const char *path)
{
    note(UNLINK, inode_of(AT_FDCWD, path), 0, NULL, 0);
    keep_inode(path);
    return unlinkat(AT_FDCWD, path, 0);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
