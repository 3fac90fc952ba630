/* matio opens files by itself, so it is given paths in the form that may be of any length. */
#ifndef SONO_BASE_OS_WINDOWS_MATIO_H
#define SONO_BASE_OS_WINDOWS_MATIO_H

#include_next <matio.h>

/* Returns `out`, or else `path` if that is not valid. */
const char *sono_libc_long_path(char out[PATH_MAX], const char *path);

#define SONO_LONG_PATH(path) sono_libc_long_path((char[PATH_MAX]){0}, path)
#define Mat_Open(path, mode) Mat_Open(SONO_LONG_PATH(path), mode)
#define Mat_CreateVer(path, header, version) Mat_CreateVer(SONO_LONG_PATH(path), header, version)

#endif
