/* A writer holds a lock on its file, under whichever of the two names it has. Readers are not kept
 * out. */
#include "formats/recorder/output_lock.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WRITER_LOCK };

static sono_status check(int errnum, const char *path, sono_error *err)
{
    return errnum ? sono_fail_errno(err, errnum, "path", path) : SONO_OK;
}

sono_status sono_path_resolve(char resolved[PATH_MAX], const char *path, sono_error *err)
{
    sono_file_info info;
    if (sono_file_inspect_link(&info, path) == 0 && info.type == SONO_FILE_LINK &&
        sono_path_canonical(resolved, path) == 0)
        return SONO_OK;
    return snprintf(resolved, PATH_MAX, "%s", path) < PATH_MAX
               ? SONO_OK
               : sono_fail_errno(err, ENAMETOOLONG, "path", path);
}

sono_status sono_path_sync_folder(const char *path, sono_error *err)
{
    char folder[PATH_MAX];
    sono_path_split(folder, path);
    return check(sono_folder_sync(folder), path, err);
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
    int fd;
    if (sono_file_open(&fd, path, SONO_FILE_READ))
        return false;
    bool locked = sono_file_is_locked_by_another(fd, WRITER_LOCK);
    sono_file_close(fd);
    return locked;
}

sono_status sono_output_lock_check_idle(const char *path, sono_error *err)
{
    return is_locked(path) ? refuse_busy(path, err) : SONO_OK;
}

static sono_status check_target(const sono_output_lock *c, sono_error *err)
{
    sono_file_info info;
    int errnum = sono_file_inspect_link(&info, c->path);
    if (errnum)
        return errnum == ENOENT ? SONO_OK : check(errnum, c->path, err);
    if (info.type != SONO_FILE_REGULAR)
        return sono_refuse(err, "path", "\"%s\": is not a regular file", c->path);
    if (is_locked(c->path))
        return refuse_busy(c->path, err);
    if (!c->overwrite)
        return refuse_existing(c->path, err);
    return check(sono_path_check_writable(c->path), c->path, err);
}

static sono_status prepare(sono_output_lock *c, const char *path, bool overwrite, sono_error *err)
{
    char folder[PATH_MAX];
    *c = (sono_output_lock){.overwrite = overwrite};
    SONO_TRY(sono_path_resolve(c->path, path, err));
    const char *name = sono_path_split(folder, c->path);
    if (!*name)
        return sono_refuse(err, "path", "\"%s\": names no file", path);
    SONO_TRY(check(sono_folder_check_writable(folder), path, err));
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
    sono_file_info opened, named;
    int errnum = sono_file_lock(fd, WRITER_LOCK);
    if (errnum)
        return errnum == EAGAIN ? refuse_busy(c->path, err) : check(errnum, c->path, err);
    /* Its last holder may have published it between our opening and locking it. */
    if (sono_file_inspect(&opened, fd) || sono_file_inspect_link(&named, c->draft) ||
        opened.id != named.id)
        return refuse_busy(c->path, err);
    if (opened.type != SONO_FILE_REGULAR || opened.n_names != 1)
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
    int fd, errnum = sono_file_open(&fd, c->draft, SONO_FILE_UPDATE);
    if (errnum)
        return errnum == ENOENT ? SONO_OK : refuse_stale_draft(c, errnum, err);
    sono_status status = lock_draft(c, fd, err);
    errnum = status == SONO_OK ? sono_path_remove(c->draft) : 0;
    sono_file_close(fd);
    return errnum ? refuse_stale_draft(c, errnum, err) : status;
}

sono_status sono_output_lock_take(sono_output_lock *lock, const char *path, bool overwrite,
                                  sono_error *err)
{
    sono_permissions permissions = sono_permissions_of(path);
    return sono_output_lock_take_with(lock, path, overwrite, &permissions, err);
}

sono_status sono_output_lock_take_with(sono_output_lock *lock, const char *path, bool overwrite,
                                       const sono_permissions *permissions, sono_error *err)
{
    SONO_TRY(prepare(lock, path, overwrite, err));
    lock->permissions = *permissions;
    SONO_TRY(remove_stale_draft(lock, err));
    int errnum = sono_file_open(&lock->fd, lock->draft, sono_permissions_first_mode(permissions));
    if (errnum)
        return errnum == EEXIST ? refuse_busy(lock->path, err) : check(errnum, lock->path, err);
    sono_status status = lock_draft(lock, lock->fd, err);
    if (status != SONO_OK) {
        sono_file_close(lock->fd);
        return status;
    }
    sono_permissions_give(permissions, lock->fd);
    lock->is_held = true;
    sono_file_keep_writers_out(lock->fd);
    /* Again, since another writer may have published before we had the draft. */
    status = check_target(lock, err);
    if (status != SONO_OK)
        sono_output_lock_release(lock);
    return status;
}

sono_status sono_output_lock_publish(sono_output_lock *lock, sono_error *err)
{
    if (lock->is_published)
        return SONO_OK;
    SONO_TRY(check(sono_file_sync(lock->fd), lock->path, err));
    /* Other writers of ours are kept out by the draft; this is for other programs. */
    if (!lock->overwrite && sono_path_exists(lock->path))
        return refuse_existing(lock->path, err);
    SONO_TRY(check(sono_path_rename(lock->draft, lock->path), lock->path, err));
    lock->is_published = true;
    return sono_path_sync_folder(lock->path, err);
}

void sono_output_lock_release(sono_output_lock *lock)
{
    if (!lock->is_held)
        return;
    if (!lock->is_published)
        sono_path_remove(lock->draft);
    sono_file_unlock(lock->fd);
    sono_file_close(lock->fd);
    lock->is_held = false;
}
