/* The sole right to write a path. The file is drafted under a hidden name beside it, and takes the
 * path in one step. Errors name the key "path" and the file. */
#ifndef SONO_FORMATS_RECORDER_OUTPUT_LOCK_H
#define SONO_FORMATS_RECORDER_OUTPUT_LOCK_H

#include "base/error.h"
#include "base/os/path.h"
#include "base/os/permissions.h"

typedef struct {
    bool is_held, is_published, overwrite;
    int fd;
    sono_permissions permissions;
    char path[PATH_MAX]; /* of the file itself, where the user's was a symbolic link */
    char draft[PATH_MAX + 16];
} sono_output_lock;

/* Copies path, less any symbolic links if it exists. */
sono_status sono_path_resolve(char resolved[PATH_MAX], const char *path, sono_error *err);

/* Puts the names in the folder that path lies in on the disk. */
sono_status sono_path_sync_folder(const char *path, sono_error *err);

/* Finds what would make sono_output_lock_take fail, and touches nothing. */
sono_status sono_output_lock_check(const char *path, bool overwrite, sono_error *err);

/* Refuses a file that a writer has locked and published. */
sono_status sono_output_lock_check_idle(const char *path, sono_error *err);

/* Gives an empty draft, with the permissions of any file that it is to replace. The lock lasts
 * until it is released or the process ends. */
sono_status sono_output_lock_take(sono_output_lock *lock, const char *path, bool overwrite,
                                  sono_error *err);

/* The same, with these permissions. */
sono_status sono_output_lock_take_with(sono_output_lock *lock, const char *path, bool overwrite,
                                       const sono_permissions *permissions, sono_error *err);

/* Puts the draft on the disk, and only then gives it the path, so a power cut leaves either it or
 * the file that it replaces. The new name is then synced too. */
sono_status sono_output_lock_publish(sono_output_lock *lock, sono_error *err);

/* Removes a draft that was never published. A zeroed lock may be released. */
void sono_output_lock_release(sono_output_lock *lock);

#endif
