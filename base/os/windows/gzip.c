/* In a file of its own, so that only a program that calls it needs zlib. */
#include <zlib.h>

#include "base/os/windows/system.h"

gzFile sono_libc_gzopen(const char *path, const char *mode)
{
    wchar_t name[PATH_MAX];
    return sono_wide_path(name, path) ? NULL : gzopen_w(name, mode);
}
