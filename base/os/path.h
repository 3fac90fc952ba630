/* Paths and folders. A function that returns an int returns 0 or an errno value. */
#ifndef SONO_BASE_OS_PATH_H
#define SONO_BASE_OS_PATH_H

#include <limits.h>

#include "base/common.h"

/* The part of the path after its last folder. It is empty if the path ends in a separator. */
const char *sono_path_name(const char *path);

/* Copies the folder that the path lies in, with its separator, and returns sono_path_name. */
const char *sono_path_split(char folder[PATH_MAX], const char *path);

bool sono_path_is_absolute(const char *path);

/* The absolute path, free of symbolic links, of something that exists. */
int sono_path_canonical(char out[PATH_MAX], const char *path);

/* The same in memory that the caller frees. It returns NULL and sets errno on failure. */
char *sono_path_create_canonical(const char *path);

/* The folder of the running program's file, with its separator. */
int sono_path_of_program(char folder[PATH_MAX]);

/* It follows symbolic links. */
bool sono_path_exists(const char *path);
int sono_path_check_writable(const char *path);

/* Replaces any file named `to` in one step. Either file may be open. */
int sono_path_rename(const char *from, const char *to);
int sono_path_remove(const char *path);
int sono_path_empty_file(const char *path);

/* Whether this user may create files in it. */
int sono_folder_check_writable(const char *folder);

/* Puts the folder's names on the disk. It succeeds where the user or the disk cannot do that. */
int sono_folder_sync(const char *folder);

/* A visitor returns false to end the visit. Names come in no particular order. */
typedef bool sono_path_visitor(void *context, const char *name);

/* Visits the names in a folder, or none if it cannot be read. */
void sono_folder_visit(const char *folder, sono_path_visitor *visit, void *context);

/* Visits the paths that match a pattern. In it, * stands for any part of a name, and a backslash
 * must precede each *, ?, [ or backslash that stands for itself. It fails only with ENOMEM. */
int sono_path_visit_matches(const char *pattern, sono_path_visitor *visit, void *context);

#endif
