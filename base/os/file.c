#include "base/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

int sono_file_open(int *fd, const char *path, sono_file_mode mode)
{
    static const int flags[] = {[SONO_FILE_READ] = O_RDONLY | O_NONBLOCK,
                                [SONO_FILE_UPDATE] = O_RDWR | O_NOFOLLOW | O_NONBLOCK,
                                [SONO_FILE_CREATE] = O_RDWR | O_CREAT | O_EXCL,
                                [SONO_FILE_CREATE_PRIVATE] = O_RDWR | O_CREAT | O_EXCL};
    *fd = open(path, flags[mode] | O_CLOEXEC, mode == SONO_FILE_CREATE_PRIVATE ? 0600 : 0666);
    return *fd < 0 ? errno : 0;
}

int sono_file_close(int fd) { return close(fd) ? errno : 0; }

static int describe(sono_file_info *out, int result, const struct stat *entry)
{
    *out = (sono_file_info){0};
    if (result)
        return errno;
    out->type = S_ISREG(entry->st_mode)    ? SONO_FILE_REGULAR
                : S_ISDIR(entry->st_mode)  ? SONO_FILE_FOLDER
                : S_ISLNK(entry->st_mode)  ? SONO_FILE_LINK
                : S_ISSOCK(entry->st_mode) ? SONO_FILE_SOCKET
                                           : SONO_FILE_OTHER;
    out->bytes = (size_t)entry->st_size;
    out->volume = entry->st_dev;
    out->id = entry->st_ino;
    out->n_names = entry->st_nlink;
    out->owner = entry->st_uid;
    out->is_private = !(entry->st_mode & (S_IRWXG | S_IRWXO));
    return 0;
}

int sono_file_inspect(sono_file_info *out, int fd)
{
    struct stat entry;
    return describe(out, fstat(fd, &entry), &entry);
}

int sono_file_inspect_path(sono_file_info *out, const char *path)
{
    struct stat entry;
    return describe(out, stat(path, &entry), &entry);
}

int sono_file_inspect_link(sono_file_info *out, const char *path)
{
    struct stat entry;
    return describe(out, lstat(path, &entry), &entry);
}

int sono_file_sync(int fd) { return fsync(fd) ? errno : 0; }

int sono_file_resize(int fd, size_t bytes) { return ftruncate(fd, (off_t)bytes) ? errno : 0; }

int sono_file_reserve(int fd, size_t bytes)
{
    int errnum = EINTR;
    while (errnum == EINTR)
        errnum = posix_fallocate(fd, 0, (off_t)bytes);
    return errnum;
}

size_t sono_file_free_bytes(int fd)
{
    struct statvfs disk;
    return fstatvfs(fd, &disk) ? 0 : disk.f_bavail * disk.f_frsize;
}

/* Lock n is a record lock on byte n. Record locks are independent of the flock that HDF5 takes, so
 * readers are not kept out, except on NFS, which implements one kind with the other. */
static struct flock record_lock(unsigned number)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = number, .l_len = 1};
}

int sono_file_lock(int fd, unsigned number)
{
    struct flock lock = record_lock(number);
    return fcntl(fd, F_OFD_SETLK, &lock) == 0 ? 0 : errno == EACCES ? EAGAIN : errno;
}

bool sono_file_is_locked_by_another(int fd, unsigned number)
{
    struct flock lock = record_lock(number);
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* This is the shared lock that HDF5's readers take. */
void sono_file_keep_writers_out(int fd) { flock(fd, LOCK_SH | LOCK_NB); }

void sono_file_unlock(int fd)
{
    fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK, .l_whence = SEEK_SET});
    flock(fd, LOCK_UN);
}
