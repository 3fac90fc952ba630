/* A writer holds a record lock on its file, under whichever of the two names it has. That kind of
 * lock is apart from the flock that HDF5 takes, so readers are not kept out; but NFS makes
 * one kind of the other. */
#include "formats/recorder/output_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct flock writer_lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};

sono_status sono_path_resolve(char resolved[PATH_MAX], const char *path, sono_error *err)
{
    struct stat info;
    if (lstat(path, &info) == 0 && S_ISLNK(info.st_mode) && realpath(path, resolved))
        return SONO_OK;
    return snprintf(resolved, PATH_MAX, "%s", path) < PATH_MAX
               ? SONO_OK
               : sono_fail_errno(err, ENAMETOOLONG, "path", path);
}

const char *sono_path_split(char folder[PATH_MAX], const char *path)
{
    const char *slash = strrchr(path, '/');
    snprintf(folder, PATH_MAX, "%.*s", slash ? (int)(slash + 1 - path) : 2, slash ? path : "./");
    return slash ? slash + 1 : path;
}

/* A folder that may be written but not read cannot be synced. */
sono_status sono_path_sync_folder(const char *path, sono_error *err)
{
    char folder[PATH_MAX];
    sono_path_split(folder, path);
    int fd = open(folder, O_RDONLY | O_CLOEXEC | O_DIRECTORY);
    if (fd < 0)
        return errno == EACCES ? SONO_OK : sono_fail_errno(err, errno, "path", path);
    int errnum = fsync(fd) && errno != EINVAL ? errno : 0;
    close(fd);
    return errnum ? sono_fail_errno(err, errnum, "path", path) : SONO_OK;
}

static sono_status refuse_busy(const char *path, sono_error *err)
{
    return sono_refuse(err, "path", "\"%s\": is being written by another run or stage", path);
}

static sono_status refuse_existing(const char *path, sono_error *err)
{
    return sono_refuse(err, "path", "\"%s\": exists; to replace it, set overwrite (--overwrite)",
                       path);
}

static bool is_locked(const char *path)
{
    struct flock lock = writer_lock;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool locked = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(fd);
    return locked;
}

sono_status sono_output_lock_check_idle(const char *path, sono_error *err)
{
    return is_locked(path) ? refuse_busy(path, err) : SONO_OK;
}

static sono_status check_target(const sono_output_lock *c, sono_error *err)
{
    struct stat info;
    if (lstat(c->path, &info))
        return errno == ENOENT ? SONO_OK : sono_fail_errno(err, errno, "path", c->path);
    if (!S_ISREG(info.st_mode))
        return sono_refuse(err, "path", "\"%s\": is not a regular file", c->path);
    if (is_locked(c->path))
        return refuse_busy(c->path, err);
    if (!c->overwrite)
        return refuse_existing(c->path, err);
    return access(c->path, W_OK) ? sono_fail_errno(err, errno, "path", c->path) : SONO_OK;
}

static sono_status prepare(sono_output_lock *c, const char *path, bool overwrite, sono_error *err)
{
    char folder[PATH_MAX];
    *c = (sono_output_lock){.overwrite = overwrite};
    SONO_TRY(sono_path_resolve(c->path, path, err));
    const char *name = sono_path_split(folder, c->path);
    if (!*name)
        return sono_refuse(err, "path", "\"%s\": names no file", path);
    if (access(folder, W_OK | X_OK))
        return sono_fail_errno(err, errno, "path", path);
    if (snprintf(c->draft, sizeof c->draft, "%s.%.240s.draft", folder, name) >= PATH_MAX)
        return sono_fail_errno(err, ENAMETOOLONG, "path", path);
    return check_target(c, err);
}

sono_status sono_output_lock_check(const char *path, bool overwrite, sono_error *err)
{
    sono_output_lock c;
    SONO_TRY(prepare(&c, path, overwrite, err));
    return is_locked(c.draft) ? refuse_busy(c.path, err) : SONO_OK;
}

static sono_status lock_draft(const sono_output_lock *c, int fd, sono_error *err)
{
    struct flock lock = writer_lock;
    struct stat opened, named;
    if (fcntl(fd, F_OFD_SETLK, &lock))
        return errno == EAGAIN || errno == EACCES ? refuse_busy(c->path, err)
                                                  : sono_fail_errno(err, errno, "path", c->path);
    /* Its last holder may have published it between our opening and locking it. */
    if (fstat(fd, &opened) || lstat(c->draft, &named) || opened.st_ino != named.st_ino)
        return refuse_busy(c->path, err);
    if (!S_ISREG(opened.st_mode) || opened.st_nlink != 1)
        return sono_refuse(err, "path", "\"%s\": is in the way of the draft", c->draft);
    return SONO_OK;
}

static sono_status refuse_stale_draft(const sono_output_lock *c, int errnum, sono_error *err)
{
    if (errnum != EACCES && errnum != EPERM)
        return sono_fail_errno(err, errnum, "path", c->draft);
    if (is_locked(c->draft))
        return refuse_busy(c->path, err);
    return sono_refuse(
        err, "path",
        "\"%s\": its draft \"%s\" belongs to another user, and is stale unless their "
        "run is still going; have them remove it, or choose another path",
        c->path, c->draft);
}

/* One that a killed run left is not used again, since it has that run's owner and permissions. */
static sono_status remove_stale_draft(const sono_output_lock *c, sono_error *err)
{
    int fd = open(c->draft, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT ? SONO_OK : refuse_stale_draft(c, errno, err);
    sono_status status = lock_draft(c, fd, err);
    int errnum = status == SONO_OK && unlink(c->draft) ? errno : 0;
    close(fd);
    return errnum ? refuse_stale_draft(c, errnum, err) : status;
}

sono_status sono_output_lock_take(sono_output_lock *claim, const char *path, bool overwrite,
                                  sono_error *err)
{
    sono_permissions permissions = sono_permissions_of(path);
    return sono_output_lock_take_with(claim, path, overwrite, &permissions, err);
}

sono_status sono_output_lock_take_with(sono_output_lock *claim, const char *path, bool overwrite,
                                       const sono_permissions *permissions, sono_error *err)
{
    SONO_TRY(prepare(claim, path, overwrite, err));
    claim->permissions = *permissions;
    SONO_TRY(remove_stale_draft(claim, err));
    claim->fd = open(claim->draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                     sono_permissions_first_mode(permissions));
    if (claim->fd < 0)
        return errno == EEXIST ? refuse_busy(claim->path, err)
                               : sono_fail_errno(err, errno, "path", claim->path);
    sono_status status = lock_draft(claim, claim->fd, err);
    if (status != SONO_OK) {
        close(claim->fd);
        return status;
    }
    sono_permissions_give(permissions, claim->fd);
    claim->is_held = true;
    /* Shared, as HDF5's readers take it: it only keeps HDF5 from opening the file for writing. */
    flock(claim->fd, LOCK_SH | LOCK_NB);
    /* Again, since another writer may have published before we had the draft. */
    status = check_target(claim, err);
    if (status != SONO_OK)
        sono_output_lock_release(claim);
    return status;
}

sono_status sono_output_lock_publish(sono_output_lock *claim, sono_error *err)
{
    if (claim->is_published)
        return SONO_OK;
    if (fsync(claim->fd))
        return sono_fail_errno(err, errno, "path", claim->path);
    /* Other writers of ours are kept out by the draft; this is for other programs. */
    if (!claim->overwrite && access(claim->path, F_OK) == 0)
        return refuse_existing(claim->path, err);
    if (rename(claim->draft, claim->path))
        return sono_fail_errno(err, errno, "path", claim->path);
    claim->is_published = true;
    return sono_path_sync_folder(claim->path, err);
}

void sono_output_lock_release(sono_output_lock *claim)
{
    if (!claim->is_held)
        return;
    if (!claim->is_published)
        unlink(claim->draft);
    /* Closing would leave both locks with any child that the host has forked meanwhile. */
    fcntl(claim->fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK, .l_whence = SEEK_SET});
    flock(claim->fd, LOCK_UN);
    close(claim->fd);
    claim->is_held = false;
}
