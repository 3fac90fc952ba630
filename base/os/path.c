#include "base/os/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *sono_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool sono_path_is_absolute(const char *path) { return *path == '/'; }

int sono_path_canonical(char out[PATH_MAX], const char *path)
{
    return realpath(path, out) ? 0 : errno;
}

char *sono_path_create_canonical(const char *path) { return realpath(path, NULL); }

int sono_path_of_program(char folder[PATH_MAX])
{
    char program[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return errno;
    sono_path_split(folder, program);
    return 0;
}

bool sono_path_exists(const char *path) { return access(path, F_OK) == 0; }
int sono_path_check_writable(const char *path) { return access(path, W_OK) ? errno : 0; }
int sono_path_rename(const char *from, const char *to) { return rename(from, to) ? errno : 0; }
int sono_path_remove(const char *path) { return unlink(path) ? errno : 0; }
int sono_path_empty_file(const char *path) { return truncate(path, 0) ? errno : 0; }

int sono_folder_check_writable(const char *folder)
{
    return access(folder, W_OK | X_OK) ? errno : 0;
}

/* A folder that may be written but not read cannot be synced. */
int sono_folder_sync(const char *folder)
{
    int fd = open(folder, O_RDONLY | O_CLOEXEC | O_DIRECTORY);
    if (fd < 0)
        return errno == EACCES ? 0 : errno;
    int errnum = fsync(fd) && errno != EINVAL ? errno : 0;
    close(fd);
    return errnum;
}

void sono_folder_visit(const char *folder, sono_path_visitor *visit, void *context)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries)) && visit(context, entry->d_name);)
        continue;
    closedir(entries);
}

int sono_path_visit_matches(const char *pattern, sono_path_visitor *visit, void *context)
{
    glob_t found = {0};
    int errnum = glob(pattern, GLOB_NOSORT, NULL, &found) == GLOB_NOSPACE ? ENOMEM : 0;
    for (size_t i = 0; !errnum && i < found.gl_pathc && visit(context, found.gl_pathv[i]); i++)
        continue;
    globfree(&found);
    return errnum;
}
